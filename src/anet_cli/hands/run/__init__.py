"""The hands of a node and their runs, each of which ends in a receipt."""
