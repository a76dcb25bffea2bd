"""Moved to `folder`."""

from taskspan._replay.folder import TAPES as TAPES
from taskspan._replay.folder import task_ids_on as task_ids_on
