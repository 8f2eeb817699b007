"""Follows detections from one frame to the next."""
