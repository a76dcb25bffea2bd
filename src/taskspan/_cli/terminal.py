"""Moved to `_views.terminal`."""

from taskspan._views.terminal import Terminal as Terminal
from taskspan._views.terminal import TerminalReport as TerminalReport
