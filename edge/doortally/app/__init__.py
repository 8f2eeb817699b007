"""Wires the services to their pages and plug-ins, and runs them together for `run` and `demo`."""
