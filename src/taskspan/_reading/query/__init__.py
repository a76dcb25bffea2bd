"""Finding tasks in a store."""
