"""The coordinator's service: it hears the nodes, stores what `occupancy` decides, and publishes it."""
