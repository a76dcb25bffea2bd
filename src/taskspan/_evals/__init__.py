"""Running an agent again as a test."""
