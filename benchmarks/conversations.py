"""What masking leaves and what it hides in recorded support conversations, and the CPU time that it takes on them.

    python benchmarks/conversations.py [FILE]

FILE has one conversation on each line: `messages` in OpenAI's chat format, and the `customer` whom they are about. The
default is `conversations/airline.jsonl` in the folder that TASKSPAN_TEST_DATA names. Each conversation is one task.
"""

import json
import re
import sys
import time
from collections import Counter

from recorded import is_available, read

from taskspan import Masker
from taskspan._content.encoder import ContentEncoder
from taskspan._content.marks import PSEUDONYM
from taskspan._content.rules.learned import LearnedValues

ROUNDS = 15
NAME_IN_RECORD = re.compile(r'"(?:first|last)_name": ?"([^"]+)"')
WORD = re.compile(r"[^\W\d_]+")


def values_in(conversation):
    """Each message's text, and the arguments of each tool call, in the order in which a trace gets them."""
    for message in conversation["messages"]:
        if message.get("content"):
            yield message["content"]
        for call in message.get("tool_calls") or ():
            yield json.loads(call["function"]["arguments"])


def masked(values, masker):
    content = ContentEncoder(masker, 60_000, (), LearnedValues())
    return [content.value(value) for value in values]


def words_in(recorded):
    """How often each word stands in some recorded values, outside pseudonyms."""
    text = PSEUDONYM.sub(" ", " ".join(recorded))
    return Counter(WORD.findall(re.sub(r"\\+n", " ", text)))


def measure(conversations):
    """Count the customers' surnames that are left, and the words that are masked as a name and are in no record."""
    counts = Counter(conversations=len(conversations))
    for conversation in conversations:
        values = list(values_in(conversation))
        written = [value if isinstance(value, str) else json.dumps(value) for value in values]
        recorded = masked(values, Masker())
        name = conversation["customer"]["name"]
        surname = name["last_name"]
        left = words_in(recorded)
        counts["surnames"] += words_in(written)[surname]
        counts["surnames left"] += left[surname]
        counts["conversations with a surname left"] += bool(left[surname])
        counts["surnames left in lower case"] += left[surname.lower()]

        names = [*name.values(), *NAME_IN_RECORD.findall(" ".join(written))]
        known = {word.lower() for word in WORD.findall(" ".join(names))}
        for text, result in zip(values, recorded, strict=True):
            for hidden in hidden_as_names(text, json.loads(result)):
                counts["names masked"] += 1
                counts["names masked that no record has"] += not known.issuperset(WORD.findall(hidden.lower()))
    return counts


def hidden_as_names(text, result):
    """The stretches of a message's text in whose place `result` has a name's pseudonym."""
    if not isinstance(text, str):
        return []
    # The split gives the text between pseudonyms, and each pseudonym's label.
    pieces = PSEUDONYM.split(result)
    stretches = re.fullmatch("(.+?)".join(map(re.escape, pieces[::2])), text, re.DOTALL).groups()
    return [stretch for label, stretch in zip(pieces[1::2], stretches, strict=True) if label == "NAME"]


def least_seconds(conversations):
    """The least CPU time of several rounds, each with a masker that has remembered nothing."""
    tasks = [list(values_in(conversation)) for conversation in conversations]
    times = []
    for _ in range(ROUNDS):
        masker = Masker()
        start = time.process_time()
        for values in tasks:
            masked(values, masker)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    if len(sys.argv) == 1 and not is_available():
        sys.exit()
    conversations = read(*sys.argv[1:])
    for figure, count in measure(conversations).items():
        print(f"{figure:36}{count:6}")
    print(f"{'CPU time, ms':36}{least_seconds(conversations) * 1000:6.0f}")
