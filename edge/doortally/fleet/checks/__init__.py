"""`doortally check`: what could stop a device counting, each with its remedy."""
