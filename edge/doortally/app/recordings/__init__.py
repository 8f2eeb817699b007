"""`doortally count`: one camera's recordings to totals, with no broker and no state."""
