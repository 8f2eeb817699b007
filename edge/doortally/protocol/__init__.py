"""What goes over the network: messages, events, the link to the broker, sealing and TLS."""
