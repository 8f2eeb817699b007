"""Which exit ends which visit."""
