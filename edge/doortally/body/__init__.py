"""Crops of a person to a clothes vector, and two such vectors to a score."""
