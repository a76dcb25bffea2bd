"""What stands for the trees' lines, the bars and the marks where the output's encoding lacks them."""

import codecs
import io

_HANDLER = "taskspan.ascii"
# Each stand-in is one cell wide, as the original is, so that columns stay aligned.
_STAND_INS = {
    "│": "|",
    "├": "+",
    "└": "`",
    "→": ">",
    "✗": "x",
    "×": "x",
    "…": "~",
    **dict.fromkeys("█▉▊▋▌▐▍▎▏", "#"),
}


def fall_back_to_ascii(stream: io.TextIOWrapper) -> None:
    """Make `stream` write ASCII for what it cannot encode. A character of a trace that has no stand-in becomes `?`."""
    codecs.register_error(_HANDLER, _replace)
    stream.reconfigure(errors=_HANDLER)


def _replace(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    characters = error.object[error.start : error.end]
    return "".join(_STAND_INS.get(character, "?") for character in characters), error.end
