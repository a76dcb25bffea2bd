"""Masking and size caps: what a value goes through before it reaches a span."""
