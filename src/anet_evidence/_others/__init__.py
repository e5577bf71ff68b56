"""One module for each other kind of evidence: its table, and its own rules."""
