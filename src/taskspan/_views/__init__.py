"""A task as text and as HTML."""
