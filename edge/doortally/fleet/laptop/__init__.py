"""`doortally site`: what an installer does from a laptop."""
