"""Writes `.tflite` files, and turns other people's networks into packs."""
