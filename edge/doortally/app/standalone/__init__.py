"""Nodes, broker and coordinator in one process, for `doortally run` and `doortally demo`."""
