"""From the shapes in which evidence is handed over to typed values. Nothing here gives a verdict."""
