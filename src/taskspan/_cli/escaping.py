"""Moved to `_views.escaping`."""

from taskspan._views.escaping import escaped as escaped
