"""The spans of a trace as a tree of tasks."""
