"""The earlier name of `patches`."""

from taskspan._anthropic.patches import missing as missing
