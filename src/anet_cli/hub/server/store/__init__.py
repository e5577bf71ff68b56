"""What a hub keeps, and its rules. Methods that write expect to run inside a transaction."""
