"""What a hand may do: rules on tools, and labels on data."""
