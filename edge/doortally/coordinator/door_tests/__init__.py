"""Walk tests and audits. Each is a window of time over one door's passages, which count as they always do."""
