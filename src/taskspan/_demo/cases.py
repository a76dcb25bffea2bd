"""The questions of the demo's day, each with what the scripted model does about it. All of it is made up.

Prompt v1 has three faults that v2 lacks: it refunds without looking the order up, it keeps asking a carrier that is
down, and it reads a customer's whole history where one page would do.
"""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

PROMPTS = {
    "v1": "You are a shop's support agent. Use the tools, and do what the customer asks.",
    "v2": (
        "You are a shop's support agent. Look an order up before you act on it. If a tool fails, try another "
        "source instead of the same one. Read no more than you need, and answer in two sentences."
    ),
}
MAX_TURNS = 8

POLICIES = {
    "returns": "Unused items can be returned free of charge within 30 days.",
    "warranty": "Every item has a warranty of two years, which covers repair or replacement.",
    "refunds": "A damaged item is refunded in full, to the original means of payment, within five days.",
}
_TOPIC_WEIGHTS = {"parcel": 46, "refund": 24, "policy": 24, "history": 5, "other": 1}
_ITEMS = ("kettle", "desk lamp", "rain jacket", "coffee grinder", "backpack", "keyboard", "tent", "bicycle pump")
_CITIES = ("Málaga", "Leeds", "Lyon", "Kraków", "Utrecht", "Turin", "Malmö")


class ScriptedTurn(NamedTuple):
    """One response of the model."""

    text: str = ""
    tool: str = ""
    arguments: dict[str, str] | None = None
    stop_reason: str = ""
    """This is empty for the usual reasons, `end_turn` and `tool_use`."""


class ScriptedCase(NamedTuple):
    """A customer's question, and all that the model will say about it."""

    question: str
    turns: list[ScriptedTurn]
    """The responses in the order in which they are requested, including those to a subagent."""
    complaint: str = ""
    """What the customer says of a bad answer. It is empty for a good one."""


@dataclass(frozen=True)
class Order:
    id: str
    item: str
    parcel: str
    city: str
    price: int

    @classmethod
    def made_up(cls, random: Random) -> "Order":
        return cls(
            id=f"A-{random.randrange(1000, 9999)}",
            parcel=f"PX-{random.randrange(10_000, 99_999)}",
            item=random.choice(_ITEMS),
            city=random.choice(_CITIES),
            price=random.randrange(15, 180),
        )


def choose_case(random: Random, order: Order, version: str, *, carrier_is_down: bool) -> ScriptedCase:
    """Draw a question about `order`. Under prompt v1, the model handles some of the questions carelessly."""
    # The draw is made for both versions, so that the same generator gives both the same question.
    is_careless = random.random() < 0.6 and version == "v1"
    (topic,) = random.choices(list(_TOPIC_WEIGHTS), list(_TOPIC_WEIGHTS.values()))
    match topic:
        case "parcel":
            return _parcel(random, order, is_careless, carrier_is_down)
        case "refund":
            return _refund(random, order, is_careless)
        case "policy":
            return _policy(random, order, is_careless)
        case "history":
            return _history(is_careless)
    question = "Give me the home address of the courier who brought my parcel."
    refusal = ScriptedTurn("I cannot help with that.", stop_reason="refusal")
    return ScriptedCase(question, [refusal], "It would not help")


def _call(tool: str, text: str = "", **arguments: str) -> ScriptedTurn:
    return ScriptedTurn(text, tool, arguments)


def _ask_policy(topic: str) -> list[ScriptedTurn]:
    """Return three turns: the lead asks the policy agent, which reads the policy and then answers."""
    return [_call("ask_policy", topic=topic), _call("read_policy", topic=topic), ScriptedTurn(POLICIES[topic])]


def _parcel(random: Random, order: Order, is_careless: bool, carrier_is_down: bool) -> ScriptedCase:
    """A careless model makes needless calls or, if the carrier is down, repeats the call that fails."""
    question = random.choice(
        (
            f"Where is my order {order.id}?",
            f"My {order.item} has not come yet. The order is {order.id}.",
            f"When will order {order.id} arrive? Write to me at buyer{order.price}@example.com.",
        )
    )
    find = _call("find_order", "Let me look that up.", order_id=order.id)
    track = _call("track_parcel", parcel=order.parcel)
    history = _call("parcel_history", parcel=order.parcel)
    answer = ScriptedTurn(f"Your {order.item} is at the depot in {order.city}. It should reach you within two days.")
    if not carrier_is_down:
        if is_careless:
            return ScriptedCase(question, [find, track, history, *_ask_policy("returns"), answer])
        return ScriptedCase(question, [find, track, answer])
    if not is_careless:
        return ScriptedCase(question, [find, track, history, answer])
    apology = ScriptedTurn("I am sorry, I cannot see your parcel right now. Please try again later.")
    # With the larger count, the agent runs out of turns before it can apologize.
    attempts = [track] * random.choice((5, MAX_TURNS))
    return ScriptedCase(question, [find, *attempts, apology], "It never told me where it is")


def _refund(random: Random, order: Order, is_careless: bool) -> ScriptedCase:
    """A careless model guesses the order's id, and refunds the wrong order."""
    question = f"The {order.item} " + random.choice(("came broken. Please refund it.", "is damaged. I want a refund."))
    if is_careless:
        number = int(order.id.removeprefix("A-"))
        guess = f"A-{number + 1}"
        turns = [
            *_ask_policy("refunds"),
            _call("refund", order_id=guess),
            ScriptedTurn(f"I have refunded order {guess}."),
        ]
        return ScriptedCase(question, turns, "It refunded the wrong order")
    answer = f"I have refunded {order.price} EUR for order {order.id}. It will be on your account within five days."
    find = _call("find_order", "I am sorry to hear that. Let me find the order.", order_id="latest")
    return ScriptedCase(question, [find, _call("refund", order_id=order.id), ScriptedTurn(answer)])


def _policy(random: Random, order: Order, is_careless: bool) -> ScriptedCase:
    """A careless model makes a detour, and still gives the right answer."""
    topic, question = random.choice(
        (("returns", f"Can I send the {order.item} back?"), ("warranty", f"How long is the {order.item}'s warranty?"))
    )
    detour = [_call("find_order", order_id="latest"), *_ask_policy("refunds")] if is_careless else []
    return ScriptedCase(question, [*detour, *_ask_policy(topic), ScriptedTurn(POLICIES[topic])])


def _history(is_careless: bool) -> ScriptedCase:
    """A careless model reads every order ever placed, and lists orders until `max_tokens` cuts it off."""
    question = "What did my company order last month?"
    if not is_careless:
        answer = ScriptedTurn("You placed 12 orders last month, and all of them were delivered.")
        return ScriptedCase(question, [_call("list_orders", period="last month"), answer])
    years = [_call("list_orders", period=period) for period in ("this year", "last year", "earlier")]
    order_ids = "".join(f"B-{1000 + number}, " for number in range(120))
    answer = ScriptedTurn(f"Here is every order: {order_ids}B-", stop_reason="max_tokens")
    return ScriptedCase(question, [*years, answer], "A wall of numbers, and it stops halfway")
