"""Looks after a site's devices: the laptop's commands, their counterpart on a board, and the checks."""
