"""The spans of agents."""
