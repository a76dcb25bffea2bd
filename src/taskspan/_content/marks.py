"""The marks that stand in recorded content for what is not there. Writers and readers share them."""

import re

CUT = re.compile(r"\[taskspan cut (?:at least )?(\d+) (?:bytes|items)\]")
"""In place of the middle of a string, or as an item or key in place of the middle of a list or an object."""

CUT_PART = "taskspan.cut"
"""The type of a part, with `bytes` or `items`, in place of parts or tool definitions.

As the only part of a message it may also have `messages`: that one message then stands for so many.
"""

WITHHELD = "[taskspan withheld: masking failed]"

PSEUDONYM = re.compile(r"<([A-Z][A-Z0-9_]*):[0-9a-f]{6}>")


def cut(missing_bytes: int) -> str:
    return f"[taskspan cut {missing_bytes} bytes]"
