"""The spans of model calls."""
