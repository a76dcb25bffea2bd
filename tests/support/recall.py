"""How much of a labelled set the masker hides. A value counts only if none of its letters or digits is left."""

import json
from collections import Counter

from support import data_path
from taskspan import Masker
from taskspan._content.masker import text_masker_of

REGIONS = ["US", "GB", "DE", "FR", "IL", "IN", "CA", "BR", "JP", "CN"]


def rows():
    lines = data_path("pii/presidio-recognizer-cases.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def hidden_places(masker, text):
    return {at for hit in text_masker_of(masker).load_rules().hits(text, ()) for at in range(hit.start, hit.end)}


def measure(masker=None):
    """By type: values hidden, values labelled, near misses masked, near misses. Also the values left."""
    masker, counts, left = masker or Masker(), {}, []
    for row in rows():
        text, count = row["text"], counts.setdefault(row["labelled_for"], Counter())
        hidden = hidden_places(masker, text)
        for span in row["spans"]:
            is_hidden = all(at in hidden for at in range(span["start"], span["end"]) if text[at].isalnum())
            count.update(hidden=is_hidden, labelled=1)
            left += [] if is_hidden else [text[span["start"] : span["end"]]]
        if not row["spans"]:
            count.update(masked=bool(hidden), near=1)
    return {
        kind: tuple(count[name] for name in ("hidden", "labelled", "masked", "near")) for kind, count in counts.items()
    }, left
