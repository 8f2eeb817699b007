"""Finds what is worth following in a frame."""
