"""What other systems get: Home Assistant's discovery, schemas and exports. See docs/subscribers.md."""
