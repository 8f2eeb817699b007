"""Training of the person detector: its network, the scenes that it learns from, and its loss."""
