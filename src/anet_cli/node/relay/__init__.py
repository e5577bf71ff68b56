"""The link to the hub: registering, reading mail and draining the outbox."""
