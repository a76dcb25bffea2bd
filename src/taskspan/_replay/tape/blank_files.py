"""What stands on a masked tape for an image, a document or other bytes. All values here are base64.

A picture becomes one white pixel and a PDF one empty page, so that a request with them still has files of the types
that it names.
"""

import base64
import re

from taskspan._content.marks import WITHHELD_VALUE

_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
_JPEG = (
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////////////////////////////"
    "////////wAALCAABAAEBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAA//EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AR//Z"
)
_GIF = "R0lGODdhAQABAIEAAP///wAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw=="
_WEBP = "UklGRh4AAABXRUJQVlA4TBEAAAAvAAAAAAfQ//73v/+BiOh/AAA="
_PDF = (
    "JVBERi0xLjMKJeLjz9MKMiAwIG9iago8PAovVHlwZSAvUGFnZXMKL0NvdW50IDEKL0tpZHMgWyA0IDAgUiBdCj4+CmVuZG9iagozIDAgb2JqCjw8"
    "Ci9UeXBlIC9DYXRhbG9nCi9QYWdlcyAyIDAgUgo+PgplbmRvYmoKNCAwIG9iago8PAovVHlwZSAvUGFnZQovUmVzb3VyY2VzIDw8Cj4+Ci9NZWRp"
    "YUJveCBbIDAuMCAwLjAgNzIgNzIgXQovUGFyZW50IDIgMCBSCj4+CmVuZG9iagp4cmVmCjAgNQowMDAwMDAwMDAxIDY1NTM1IGYgCjAwMDAwMDAw"
    "MDAgMDAwMDEgZiAKMDAwMDAwMDAxNSAwMDAwMCBuIAowMDAwMDAwMDc0IDAwMDAwIG4gCjAwMDAwMDAxMjMgMDAwMDAgbiAKdHJhaWxlcgo8PAov"
    "U2l6ZSA1Ci9Sb290IDMgMCBSCj4+CnN0YXJ0eHJlZgoyMTUKJSVFT0YK"
)
_OTHER = base64.b64encode(WITHHELD_VALUE.encode()).decode()
_BY_START = {"iVBORw0KGgo": _PNG, "/9j/": _JPEG, "R0lGOD": _GIF, "UklGR": _WEBP, "JVBERi0": _PDF}

BLANK_FILE = re.compile("|".join(map(re.escape, [*_BY_START.values(), _OTHER])))


def blank_file(data: str) -> str:
    """Return a blank file of the same type as `data`. For an unknown type, the file holds `[taskspan withheld]`."""
    for start, blank in _BY_START.items():
        if data.startswith(start):
            return blank
    return _OTHER
