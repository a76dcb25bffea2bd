"""Moved to `_reading.text_search`."""

from taskspan._reading.text_search import folded as folded
