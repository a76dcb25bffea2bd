"""Splits a file into JSON documents, whether they are one to a line or pretty-printed, and plain or in gzip."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

T = TypeVar("T")

MAX_DOCUMENT_CHARACTERS = 256_000_000

_GZIP = b"\x1f\x8b"
_MAX_FAULTS = 1000
_SHORT_LINE = 40
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
# After a crash, the next batch is appended to the cut line itself.
_NEXT_START = re.compile(
    r"""
    ^(?=[{\ufeff])              # Before a brace or a byte order mark that starts a line,
    | (?=\{\s?"resourceSpans")  # or anywhere before {"resourceSpans"
    """,
    re.MULTILINE | re.VERBOSE,
)


class DocumentTooLargeError(OSError):
    """A document passes the size limit, so the rest of the file cannot be read. `strerror` says where."""


def read_documents(
    file: io.BufferedReader | io.BufferedRandom, parse: Callable[[str], T], on_fault: Callable[[str], None]
) -> Iterator[T]:
    """Yield what `parse` makes of each document's text. The items of a top-level array count as documents.

    `parse` raises `ValueError` for a text that it cannot use, with words that can follow "line 3", such as "is not a
    trace". It may be tried on a text that is not a whole document, so it must have no side effects. A damaged document
    is skipped and reported to `on_fault`, and the others are still read. The file is left open.
    """
    try:
        if file.peek(2).startswith(_GZIP):
            yield from _decoded(gzip.GzipFile(fileobj=file, mode="rb"), parse, on_fault)
        else:
            yield from _decoded(file, parse, on_fault)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        on_fault("the end of its gzip data is cut or damaged")


def _decoded(
    file: io.BufferedReader | io.BufferedRandom | gzip.GzipFile,
    parse: Callable[[str], T],
    on_fault: Callable[[str], None],
) -> Iterator[T]:
    """Yield the documents of a binary file, in whichever of JSON's encodings its first bytes show."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    try:
        yield from _by_line(text, parse, on_fault)
    except UnicodeError:
        on_fault(f"its end is not valid {encoding}")
    finally:
        # The wrapper would otherwise close the caller's file.
        if not file.closed:
            text.detach()


def _by_line(text: IO[str], parse: Callable[[str], T], on_fault: Callable[[str], None]) -> Iterator[T]:
    """Yield the documents of a text, a line at a time for as long as no document spans several lines.

    A line that is a whole document goes straight to `parse`. Any other line is searched by `_scan`, together with the
    rest of the text if it starts a pretty-printed document.
    """
    number = 0
    one_to_a_line = False
    while line := text.readline(MAX_DOCUMENT_CHARACTERS + 1):
        number += 1
        if line[0] == "{" and (line.isascii() or not _has_undecoded_byte(line)):
            try:
                document = parse(line)
            except (ValueError, RecursionError):
                pass
            else:
                one_to_a_line = True
                yield document
                continue
        # A line that stops at an opening starts a pretty-printed document, unless it is a long one that was cut there.
        stops_at_opening = line.rstrip().endswith(("{", "[", ",", ":"))
        was_cut = one_to_a_line and len(line) >= _SHORT_LINE
        if stops_at_opening and not was_cut:
            line += text.read(MAX_DOCUMENT_CHARACTERS + 1 - len(line))
        if len(line) > MAX_DOCUMENT_CHARACTERS:
            limit = MAX_DOCUMENT_CHARACTERS // 10**6
            raise DocumentTooLargeError(0, f"line {number} passes the limit of {limit} MB of JSON")
        for first_line, document_text in _scan(line, number, on_fault):
            try:
                document = parse(document_text)
            except ValueError as error:
                on_fault(f"line {first_line} {error}")
            except RecursionError:
                on_fault(f"line {first_line} is nested too deeply")
            else:
                yield document


def _scan(text: str, line: int, on_fault: Callable[[str], None]) -> Iterator[tuple[int, str]]:
    """Each document in `text` with the number of its first line. `line` is the number of the text's first line."""
    decode = json.JSONDecoder().raw_decode
    start = 0
    end = 0
    faults = 0
    while match := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = decode(text, start)
            has_items = isinstance(value, list) and len(value) > 0
            documents = list(map(json.dumps, value)) if has_items else [text[start:end]]
        except (ValueError, RecursionError):
            # Each failure costs a pass over the text before it, so give up on a file that holds nothing else.
            faults += 1
            following = _NEXT_START.search(text, start + 1) if faults < _MAX_FAULTS else None
            end = following.start() if following else len(text)
            last_line = line + text[start:end].rstrip().count("\n")
            place = f"line {line}"
            if last_line > line:
                place += f" to line {last_line}"
            on_fault(f"{place} is cut or is not JSON")
            continue
        if _has_undecoded_byte(text[start:end]):
            on_fault(f"line {line} is not UTF-8")
        else:
            for document in documents:
                yield line, document


def _has_undecoded_byte(text: str) -> bool:
    """Return whether the text has a byte that could not be decoded, which was read as a lone surrogate.

    Encoding the text finds such a byte several times faster than a search does.
    """
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False
