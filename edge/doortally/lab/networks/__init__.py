"""Describes networks, fetches their weights, and writes them as `.tflite` files."""
