"""Moved to `_views.units`."""

from taskspan._views.units import cost as cost
from taskspan._views.units import counted as counted
from taskspan._views.units import dollars as dollars
from taskspan._views.units import duration as duration
from taskspan._views.units import minute as minute
from taskspan._views.units import percent as percent
from taskspan._views.units import tokens as tokens
