"""From passages to visits, counts and events."""
