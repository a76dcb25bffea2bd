"""What masking costs: on prose, on long runs of one character, on a huge tool result, and on a tool loop's values.

    python benchmarks/masking.py

Each figure is the least CPU time of several interleaved rounds. The exit status is 1 if a target is missed.
"""

import json
import random
import re
import sys
import time
from functools import partial

from taskspan import Masker
from taskspan._content.encoder import ContentEncoder

MB = 1_000_000
DIGIT_RUNS = re.compile(r"[0-9]+")
MOST_SCANS = 10
MOST_GROWTH = 1.5
MOST_PAUSE = 2

ENGLISH = [
    "The parcel left the warehouse on the morning after the order was placed.",
    "I would like to know whether the refund covers the cost of delivery, too.",
    "There are two ways to fix this: send a new one, or give the money back.",
    "Nobody was at home, so the driver took it to the nearest collection point.",
    "Thanks for waiting (and sorry about the delay); here is what I found.",
]
FIGURES = [
    "Order 48213 was paid on 2025-03-14 and came to $1,249.50 with tax.",
    "It arrived at 10:45, about 3 days late, and 15% of the price was refunded.",
]
SPANISH = [
    "El envío salió del almacén al día siguiente — según el transportista, sin daños.",
    "¿Podría decirme si la devolución incluye “los gastos de envío”?",
]
CHINESE = ["包裹在下单后的第二天早上离开了仓库。", "请问退款是否包括运费？如果不包括，我该怎么办？"]
PROSE = {
    "English": ENGLISH,
    "English with figures": ENGLISH + FIGURES,
    "Spanish": SPANISH,
    "Chinese": CHINESE,
}
RUNS = {"digits": "1", "@": "@", "one letter": "a"}


def least_seconds(*jobs, rounds=7):
    def seconds(job):
        start = time.process_time()
        job()
        return time.process_time() - start

    return [min(times) for times in zip(*([seconds(job) for job in jobs] for _ in range(rounds)), strict=True)]


def mask_all(texts):
    # A new masker has remembered nothing.
    content = ContentEncoder(Masker(), 100 * MB)
    for text in texts:
        content.text(text)


def prose():
    print(f"Prose, in texts of 60 sentences, against one re scan for runs of digits (target: {MOST_SCANS} or less)")
    choices = random.Random(0).choices
    for name, sentences in PROSE.items():
        texts = [" ".join(choices(sentences, k=60)) for _ in range(500)]
        scan, masking = least_seconds(partial(DIGIT_RUNS.findall, "".join(texts)), partial(mask_all, texts))
        print(f"  {name:22}{masking / scan:6.1f} scans {sum(map(len, texts)) / MB / masking:6.0f} million characters/s")
        yield masking <= MOST_SCANS * scan


def runs():
    print(f"Runs: the time for a byte of 10 MB against a byte of 2 MB (1 is linear; target: {MOST_GROWTH} or less)")
    for name, character in RUNS.items():
        short, long = least_seconds(*(partial(mask_all, [character * size * MB]) for size in (2, 10)), rounds=3)
        print(f"  {name:22}{long / short / 5:6.2f} times {long * 1000:6.0f} ms for 10 MB")
        yield long / short / 5 <= MOST_GROWTH


def order(number):
    return {"order_id": f"A-{number}", "status": "shipped", "total": 49.9 + number, "items": 3, "day": "2025-03-14"}


def customer(number):
    contact = {"email": f"buyer{number}@example.com", "phone": f"+1 415 555 {number % 10_000:04d}"}
    return {"id": 100_000 + number, **contact, "last_name": "Ruiz", "order": order(number)}


def result_of(size):
    """The same result as text, as JSON text and as Python data. A row is a new object each time, as a query's are."""
    sentences = " ".join(random.Random(0).choices(ENGLISH + FIGURES + SPANISH, k=5000))
    rows = [customer(number) for number in range(size // len(json.dumps(customer(1000))))]
    return {
        "text": (sentences * (size // len(sentences) + 1))[:size],
        "JSON text": json.dumps(rows),
        "Python data": rows,
    }


def pauses():
    print(f"The pause for a tool result of 50 MB against one of 500 kB (target: {MOST_PAUSE} or less; aim: 1.2)")
    small, large = result_of(MB // 2), result_of(50 * MB)

    def in_request(result):
        blocks = result if isinstance(result, str) else [{"type": "text", "text": json.dumps(row)} for row in result]
        return [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": blocks}]}]

    def record(method, value):
        method(ContentEncoder(Masker(), 60_000), value)

    for name in small:
        for place, method, wrap in (
            ("result", ContentEncoder.value, lambda x: x),
            ("request", ContentEncoder.messages, in_request),
        ):
            short, long = least_seconds(*(partial(record, method, wrap(each[name])) for each in (small, large)))
            print(f"  {f'{name}, {place}':22}{long / short:6.2f} times {long * 1000:6.0f} ms for 50 MB")
            yield long / short <= MOST_PAUSE


def tool_turn(number):
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "find_order", "input": {"order_id": f"A-{number}"}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": json.dumps(order(number))}
    said = {"type": "text", "text": f"Let me look up order {number} for you."}
    return [{"role": "assistant", "content": [said, call]}, {"role": "user", "content": [result]}]


def small_values(count=2000):
    print("Small values that the masker has not seen before (no target)")
    cases = {
        "a question": (ContentEncoder.messages, lambda n: [{"role": "user", "content": f"Where is my order {n}?"}]),
        "a tool's arguments": (ContentEncoder.value, lambda n: {"order_id": f"A-{n}"}),
        "a tool's result": (ContentEncoder.value, order),
        "a turn with a tool": (ContentEncoder.messages, tool_turn),
        "an e-mail address": (ContentEncoder.text, lambda n: f"Write to ana{n}@example.com today."),
    }

    def record(method, values):
        masker = Masker()
        for value in values:
            method(ContentEncoder(masker, 60_000), value)

    jobs = [partial(record, method, list(map(make, range(count)))) for method, make in cases.values()]
    for name, seconds in zip(cases, least_seconds(*jobs), strict=True):
        print(f"  {name:22}{seconds / count * 1e6:6.1f} µs")


if __name__ == "__main__":
    met = [*prose(), *runs(), *pauses()]
    small_values()
    sys.exit(not all(met))
