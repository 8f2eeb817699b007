"""From the messages of many nodes to one stream of passages in order of time."""
