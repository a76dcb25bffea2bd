"""The service that wrote a span, as its OpenTelemetry resource names it."""

from collections.abc import Mapping
from sys import intern
from typing import Any, NamedTuple

SERVICE_NAME = "service.name"
SERVICE_VERSION = "service.version"


class Service(NamedTuple):
    name: str | None = None
    release: str | None = None

    @classmethod
    def of(cls, resource_attributes: Mapping[str, Any]) -> "Service":
        return cls(_text(resource_attributes.get(SERVICE_NAME)), _text(resource_attributes.get(SERVICE_VERSION)))


def _text(value: object) -> str | None:
    """Return the value as an interned string, since every span of a service has the same one."""
    if value is None or value == "":
        return None
    return intern(str(value))
