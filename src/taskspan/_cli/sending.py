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
    """`None` if neither `--endpoint` nor a variable names one."""
    pairs = [re.split("[:=]", header, maxsplit=1) for header in headers or ()]
    if any(len(pair) != 2 for pair in pairs):
        raise CommandError("--header takes 'Name: value'")
    try:
        endpoint = config.resolve(signal, url, protocol, dict(pairs))
    except ValueError as error:
        raise CommandError(str(error)) from None
    return endpoint if url is not None or config.is_set(signal, protocol) else None
