"""The files that people type, and the settings that are read from them."""
