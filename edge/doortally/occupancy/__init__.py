"""From passages to visits, counts and events. Nothing here does I/O or reads a clock. Start at `site.py`."""
