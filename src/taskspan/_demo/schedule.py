"""Who writes during the demo's day, when, and which prompt version and release answer.

The versions and the releases run side by side all day, and their comparison is fair by design. Each situation is
played once for each pair of a version and a release, so all pairs get the same questions, the same faults and the
same share of the outage.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, product
from random import Random
from typing import Any

from taskspan._demo.cases import PROMPTS, Order

RELEASES = ("1.0", "1.1")
COSTLY_RELEASE = "1.1"
"""This release puts the time in the system prompt, and its `track_parcel` returns the carrier's whole log."""

_TENANT_WEIGHTS = {"acme": 5, "globex": 3, "initech": 2}
_USERS_PER_TENANT = 20

# In hours from the start of the day. The last conversation has to be over by now.
_OPENING = 0.2
_FIRST_START = 0.25
_BUSIEST = 14
_LAST_START = 23.6
# Between these hours, the carrier is mostly down.
_OUTAGE_START = 7
_OUTAGE_END = 10


@dataclass
class DemoConversation:
    """One customer's chat about one order. Each question in it is a task, which starts from the earlier `messages`."""

    tenant: str
    user_id: str
    version: str
    release: str
    hour: float
    order: Order
    question_seeds: list[int]
    """A seed for each question, from which its topic and its faults are drawn."""

    messages: list[Any] = field(default_factory=list)

    @property
    def is_in_outage(self) -> bool:
        return _is_in_outage(self.hour)


def conversations(random: Random) -> Iterator[DemoConversation]:
    """Yield conversations without end."""
    numbers = count()
    while True:
        (tenant,) = random.choices(list(_TENANT_WEIGHTS), list(_TENANT_WEIGHTS.values()))
        questions = random.choice((1, 1, 1, 2, 2, 3))
        seeds = [random.getrandbits(32) for _ in range(questions)]
        is_in_outage = _is_in_outage(_any_hour(random))
        for version, release in product(PROMPTS, RELEASES):
            hour = _hour(random, is_in_outage)
            if next(numbers) == 0:
                # Groups are listed in the order in which they first ran, so the older ones open the day.
                hour = _OPENING
                is_in_outage = False
            user_id = f"{tenant}-{random.randint(1, _USERS_PER_TENANT):02}"
            yield DemoConversation(tenant, user_id, version, release, hour, Order.made_up(random), seeds)


def _hour(random: Random, is_in_outage: bool) -> float:
    """Draw an hour within the outage, or one outside it."""
    hour = _any_hour(random)
    while _is_in_outage(hour) != is_in_outage:
        hour = _any_hour(random)
    return hour


def _any_hour(random: Random) -> float:
    if random.random() < 0.4:
        return random.triangular(_FIRST_START, _LAST_START, _BUSIEST)
    return random.uniform(_FIRST_START, _LAST_START)


def _is_in_outage(hour: float) -> bool:
    return _OUTAGE_START < hour < _OUTAGE_END
