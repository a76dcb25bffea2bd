"""Little more is read and masked than is recorded, and no cut leaves half of a value in clear."""

import base64
import dataclasses
import json
import random
import re
import textwrap

import pytest

from taskspan import Masker
from taskspan._content.encoder import ContentEncoder

pytestmark = pytest.mark.any_version

MARK = re.compile(r"\[taskspan cut (at least )?(\d+) (bytes|items)\]")
MASKER = Masker()


def encoded(rng, size):
    return base64.b64encode(rng.randbytes(size)).decode()


def planted(rng):
    """A text, and the part of it of which nothing may show."""
    lines = textwrap.wrap(encoded(rng, rng.choice([300, 2400, 30_000])), 64)
    begin, end = "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"
    token = encoded(rng, rng.choice([90, 3000, 30_000])).replace("+", "-").replace("/", "_")
    phrase = " ".join(rng.choices(["ZQXJ", "JXQZ", "QZJX"], k=rng.choice([3, 500])))
    simple = ["ZQXJ.JXQZ@QZJX.com", "4111 1111 1111 1111", "ES91 2100 0418 4502 0005 1332", "+34 612 34 56 78"]
    return rng.choice(
        [
            *((value, value) for value in [*simple, f"sk-ant-{token}", "ZQXJ QUILLFEATHER"]),
            *((gap.join([begin, *lines, end]), " ".join(lines)) for gap in ("\n", "\\n", "\r\n    ")),
            ("\n".join([begin, *lines]) + "\n...", " ".join(lines)),
            (f"eyJhbGciOiJIUzI1NiJ9.{token}.{token[:43]}", token),
            (f'"password": "{phrase}"', phrase),
            (f'"credentials": {{"a": "{phrase}"}}', phrase),
            ('"last_name": "ZQXJ"', "ZQXJ"),
            ("postgres://app:ZQXJ!JXQZ@db/shop", "ZQXJ!JXQZ"),
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_no_cut_leaves_a_part_of_a_value_in_clear(seed):
    rng = random.Random(seed)
    for _ in range(60):
        value, secret = planted(rng)
        limit, size = rng.choice([300, 3000, 60_000]), 150_000
        # The value lies across a place where the text is cut, or where a margin ends.
        edge = limit // 2 + rng.choice([0, 1024]) if rng.random() < 0.5 else size - limit // 2 - rng.choice([0, 16_384])
        start = min(max(edge - rng.randint(0, len(value)) + rng.randint(-30, 30), 1), size - len(value) - 1)
        # Pseudonyms that are longer or shorter than their values move the cut over the value.
        filler = rng.choice(["so on ", "así é ", "so on and on and on a@b.co ", f"{'a' * 60}@example.com "]) * 25_000
        text = f"{filler[: start - 1]} {value} {filler[: size - start - len(value) - 1]}"
        content = ContentEncoder(MASKER, limit, ("ZQXJ Quillfeather",))
        block = {"type": "tool_result", "tool_use_id": "a", "content": text}
        recorded = rng.choice([content.text, content.value, lambda _: content.messages([{"content": [block]}])])(text)  # noqa: B023

        assert len(recorded.encode()) <= limit and MARK.search(recorded)
        shown = re.sub(
            r"<[A-Z_]+:[0-9a-f]{6}>|<[A-Z_]*:?\w*\[|\]\w*:?\w*>|BEGIN|END|PRIVATE", "", MARK.sub("[]", recorded)
        )
        assert not re.findall(r"[A-Z]|\d{3}", shown), (secret[:40], limit, start, shown[:80])


def test_the_tail_of_a_long_table_is_masked_by_its_header():
    rows = [["id", "password", "total"], *([number, "hunter", 12] for number in range(30_000))]
    lines = "\n".join(",".join(map(str, row)) for row in rows)

    for table in (rows, json.dumps(rows), lines, json.dumps({"csv": lines}), {"columns": rows[0], "rows": rows[1:]}):
        recorded = ContentEncoder(MASKER, 4000).value(table)
        assert "hunter" not in recorded and "29999" in recorded


def test_the_tail_of_a_secret_that_opens_in_the_head_is_left_out():
    assert "hunter" not in ContentEncoder(MASKER, 4000).text(json.dumps({"secrets": ["hunter two"] * 30_000}))


@pytest.mark.parametrize(
    "make",
    [
        lambda count: "so on " * 10 * count,
        lambda count: [{"id": number, "note": f"note {number}"} for number in range(count)],
        lambda count: {f"key {number}": "so on " * 200 for number in range(count)},
    ],
)
def test_a_larger_value_is_no_more_to_mask(make):
    def masked_characters(count):
        seen = []
        content = ContentEncoder(Masker(function=lambda text: seen.append(len(text)) or text), 20_000)
        value = make(count)
        content.value(value)
        content.messages([{"role": "user", "content": [{"type": "tool_result", "content": value}]}])
        return sum(seen)

    assert 10_000 < masked_characters(100_000) < 1.1 * masked_characters(10_000) < 250_000


def test_what_stands_beside_a_huge_list_is_recorded_and_the_cut_counts_its_items():
    value = {"rows": [{"id": number} for number in range(100_000)], "total": 7, "next": {"page": 2}}
    recorded = json.loads(ContentEncoder(MASKER, 60_000).value(value))

    rows = recorded.pop("rows")
    (mark,) = [MARK.fullmatch(row) for row in rows if isinstance(row, str)]
    assert recorded == {"total": 7, "next": {"page": 2}}
    assert (rows[0], rows[-1]) == ({"id": 0}, {"id": 99_999}) and len(rows) > 3000
    assert (int(mark[2]) + len(rows) - 1, mark[3]) == (100_000, "items")


@pytest.mark.parametrize("limit", [200, 2000, 60_000])
def test_a_cut_says_how_many_messages_it_stands_for(limit):
    messages = [{"role": "user", "content": f"Message {number}"} for number in range(20_000)]
    recorded = json.loads(ContentEncoder(MASKER, limit).messages(messages))

    assert sum(message["parts"][0].get("messages", 1) for message in recorded) == 20_000


@pytest.mark.parametrize(("piece", "is_exact"), [("so on ", True), ("así é ", False)])
def test_the_size_of_a_cut_is_exact_or_says_that_it_is_not(piece, is_exact):
    text = piece * 400_000
    head, at_least, missing, _, tail = MARK.split(ContentEncoder(MASKER, 1000).text(text))

    counted = len(head.encode()) + int(missing) + len(tail.encode())
    assert text.startswith(head) and text.endswith(tail) and min(len(head), len(tail)) > 300
    assert (not at_least, counted == len(text.encode())) == (is_exact, is_exact)
    assert len(text) <= counted <= len(text.encode())


def test_an_image_takes_no_room_from_the_text_beside_it():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 4_000_000}}
    text = "so on " * 9000
    (message,) = json.loads(
        ContentEncoder(MASKER, 60_000).messages([{"content": [image, {"type": "text", "text": text}]}])
    )

    assert (message["parts"][0]["bytes"], message["parts"][1]["content"]) == (3_000_000, text)


def test_objects_that_all_refer_to_each_other_are_read_within_the_budget():
    @dataclasses.dataclass
    class Node:
        number: int
        others: list

    nodes = [Node(number, []) for number in range(40)]
    for node in nodes:
        node.others = nodes[:]

    assert json.loads(ContentEncoder(MASKER, 60_000).value(nodes[0]))["number"] == 0
