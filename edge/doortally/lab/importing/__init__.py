"""Turns other people's networks into packs."""
