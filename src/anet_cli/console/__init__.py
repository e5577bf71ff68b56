"""A local page on which a person drives the node."""
