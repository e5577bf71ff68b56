"""Ed25519, key histories, and the one rule by which a signature counts."""
