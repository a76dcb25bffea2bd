"""The earlier name of `other_tracers`."""

from taskspan._anthropic.other_tracers import installed as installed
