"""From frames to passages. Nothing here does I/O or reads a clock. Start at `pipeline.py`."""
