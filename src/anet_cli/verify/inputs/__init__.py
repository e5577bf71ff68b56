"""From the command line's values to what the library takes."""
