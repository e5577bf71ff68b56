"""What answers for a node when no person does: auto-reply backends and capability providers."""
