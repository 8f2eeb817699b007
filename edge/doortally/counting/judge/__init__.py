"""Decides whether a track was a passage."""
