"""The spans in a file or a response, in any format that the readers know."""

import io
import json
from collections.abc import Iterator

import msgspec

from taskspan._files.json_documents import DocumentTooLargeError, read_documents
from taskspan._reading.errors import ReadError
from taskspan._reading.formats import Document, console_span
from taskspan._reading.report import Report
from taskspan._reading.span import Span

# OTLP writes 64-bit numbers as strings, which only the lax mode converts.
_DECODER = msgspec.json.Decoder(Document, strict=False)


class NoTraceError(ReadError):
    """Nothing in the file is a trace."""


def read_spans(file: io.BufferedReader | io.BufferedRandom, name: str, report: Report) -> Iterator[list[Span]]:
    """The spans of each document in the file. `name` is what messages call the file."""
    faults: list[str] = []
    found = False
    try:
        for spans, is_partial in read_documents(file, _parse, faults.append):
            found = True
            if is_partial:
                report.warn(f"{name}: the back end gave only part of the trace")
            yield spans
    except DocumentTooLargeError as error:
        raise ReadError(f"{name}: {error.strerror}") from None
    if not found:
        cause = faults[0] if faults else "it is empty"
        raise NoTraceError(
            f"{name} holds no trace in the JSON of OTLP, Jaeger, Tempo or the console exporter ({cause})"
        )
    for fault in faults:
        report.warn(f"{name}: {fault}, and was skipped")


def _parse(text: str) -> tuple[list[Span], bool]:
    try:
        try:
            document = _DECODER.decode(text)
        except msgspec.DecodeError:
            # Python's own writer emits NaN and lone surrogates, which only its own parser accepts.
            document = msgspec.convert(json.loads(text), Document, strict=False)
        spans = [console_span(json.loads(text))] if document.context else document.read()
    except ValueError as error:
        raise ValueError(f"is not a trace: {error}") from None
    if spans is None:
        raise ValueError("is not a trace")
    return spans, document.is_partial
