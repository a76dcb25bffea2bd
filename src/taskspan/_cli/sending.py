"""The options of the commands that send."""

import re
from typing import Annotated

import typer

from taskspan._cli.errors import CommandError
from taskspan._export.otlp import config

_PANEL = "Where to send"

Url = Annotated[
    str | None,
    typer.Option(
        "--endpoint",
        metavar="URL",
        help="The base URL of an OTLP receiver.",
        show_default="OTEL_EXPORTER_OTLP_ENDPOINT",
        rich_help_panel=_PANEL,
    ),
]
Protocol = Annotated[
    str | None,
    typer.Option(
        "--protocol",
        metavar="NAME",
        help="http/protobuf or grpc.",
        show_default="OTEL_EXPORTER_OTLP_PROTOCOL, else http/protobuf",
        rich_help_panel=_PANEL,
    ),
]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header",
        metavar="'NAME: VALUE'",
        help="Adds to OTEL_EXPORTER_OTLP_HEADERS. Repeatable.",
        rich_help_panel=_PANEL,
    ),
]


def endpoint_of(
    signal: config.Signal, url: str | None, protocol: str | None, headers: list[str] | None
) -> config.Endpoint | None:
    """Return where to send `signal`, or `None` if neither `--endpoint` nor an environment variable says."""
    header_values = dict(_parse_header(header) for header in headers or ())
    try:
        endpoint = config.resolve(signal, url, protocol, header_values)
    except ValueError as error:
        raise CommandError(str(error)) from None
    if url is None and not config.is_set(signal, protocol):
        return None
    return endpoint


def _parse_header(header: str) -> tuple[str, str]:
    """Split `Name: value` or `Name=value` at the first separator."""
    parts = re.split("[:=]", header, maxsplit=1)
    if len(parts) != 2:
        raise CommandError("--header takes 'Name: value'")
    name, value = parts
    return name, value
