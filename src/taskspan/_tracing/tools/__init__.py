"""The spans of tool calls."""
