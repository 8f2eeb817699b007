"""Keeps each passage until the coordinator has confirmed it."""
