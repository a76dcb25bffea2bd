"""Base64 inside text, such as a screenshot in a tool's result, as its type and size."""

import re
from collections.abc import Callable

from taskspan._content.parts import decoded_size

_STRETCH = 256
_STRETCH_OF_BASE64 = re.compile(rf"[0-9A-Za-z+/]{{{_STRETCH}}}")
_BASE64 = re.compile(rf"(?<![0-9A-Za-z+/])[0-9A-Za-z+/]{{{2 * _STRETCH},}}={{0,2}}")
_DATA_URI = re.compile(r"data:([\w.+-]{1,64}/[\w.+-]{1,64})(?:;[\w=-]{1,64}){0,3};base64,([0-9A-Za-z+/]+={0,2})")
_TYPE_BY_START = {
    "JVBERi0": "application/pdf",
    "iVBORw0KGgo": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "UEsDB": "application/zip",
}


def without_base64(text: str) -> str:
    """Replace each data URI and each long run of base64 with a note such as `<image/png, 5120 bytes>`."""
    if ";" in text and ";base64," in text:
        text = _DATA_URI.sub(lambda match: f"<{match[1]}, {decoded_size(match[2])} bytes>", text)
    # A run twice as long as the step covers a whole step, so clean text is only sampled.
    for position in range(0, len(text) - _STRETCH, _STRETCH):
        if _STRETCH_OF_BASE64.match(text, position):
            return _BASE64.sub(_described, text)
    return text


def replace_base64(text: str, replacement: Callable[[str], str]) -> str:
    """Apply `replacement` to the base64 that `without_base64` takes out, and keep the start of a data URI."""
    text = _DATA_URI.sub(lambda match: match[0].removesuffix(match[2]) + replacement(match[2]), text)
    return _BASE64.sub(lambda match: match[0] if _described(match) == match[0] else replacement(match[0]), text)


def _described(match: re.Match[str]) -> str:
    run = match[0]
    kind = next((kind for start, kind in _TYPE_BY_START.items() if run.startswith(start)), None)
    # A long number, a hex dump or a gene is spelled in base64's characters too, but in few of them.
    if kind is None:
        has_few_characters = len(set(run[:4096])) < 48
        has_base64_signs = "+" in run or "/" in run or run.endswith("=")
        if has_few_characters or not has_base64_signs:
            return run
    return f"<{kind or 'base64'}, {decoded_size(run)} bytes>"
