"""Answers to questions about tasks."""
