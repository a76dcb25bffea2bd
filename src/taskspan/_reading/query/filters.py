"""Which tasks a reader wants."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from taskspan import semconv as sc
from taskspan._reading.diagnostics import ReadError
from taskspan._reading.stores.store import Query, Term
from taskspan._reading.times import iso
from taskspan._reading.tree.dialects import SESSION_ID
from taskspan._reading.tree.score import Score, typed_score
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records.task import Value
from taskspan._records.values import TYPED_BOOLEANS, as_number, value_text

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}
_SCORE_TEST = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(<=|>=|<|>|==?)(.*)", re.DOTALL)


class ScoreTest(Struct, frozen=True):
    name: str
    comparison: str
    value: Value

    @classmethod
    def parse(cls, text: str) -> "ScoreTest":
        if not (found := _SCORE_TEST.fullmatch(text)):
            raise ReadError(f"--score takes NAME=VALUE, or 'NAME<NUMBER' or 'NAME>NUMBER' in quotes, not {text!r}")
        test = cls(found[1], found[2].replace("==", "="), typed_score(found[3]))
        if test.comparison != "=" and isinstance(test.value, str):
            raise ReadError(f"--score compares only numbers with {test.comparison}, and {test.value!r} is none")
        return test

    def __call__(self, score: Score) -> bool:
        if score.name != self.name:
            return False
        # The stored value may be a word that reads as a boolean or a number, such as "pass".
        value: Any = score.value
        if isinstance(value, str) and not isinstance(self.value, str):
            value = TYPED_BOOLEANS.get(value.lower(), as_number(value))
        if isinstance(self.value, str):
            return isinstance(value, str) and value.casefold() == self.value.casefold()
        return value is not None and bool(_COMPARISONS[self.comparison](value, self.value))


class Filter(Struct, frozen=True, kw_only=True):
    """A task must pass every condition that is set. Times are Unix nanoseconds, and apply to the task's start."""

    since: int | None = None
    until: int | None = None
    user: str | None = None
    conversation: str | None = None
    labels: Sequence[tuple[str, str]] = ()
    status: str | None = None
    agent: str | None = None
    """The task's own agent."""
    any_agent: str | None = None
    """The task's own agent, or a subagent."""
    symptom: str | None = None
    error: bool = False
    prompt: str | None = None
    text: str | None = None
    scores: Sequence[ScoreTest] = ()

    def __str__(self) -> str:
        """The conditions that are set, in words."""
        times = [
            f"{name} {iso(at)[:16].replace('T', ' ')} UTC" for name in ("since", "until") if (at := getattr(self, name))
        ]
        names = ("user", "conversation", "status", "agent", "any_agent", "symptom", "prompt", "text")
        named = [f"{name.removeprefix('any_')} {value}" for name in names if (value := getattr(self, name)) is not None]
        labels = [f"{name}={value}" for name, value in self.labels]
        scores = [f"score {test.name}{test.comparison}{value_text(test.value)}" for test in self.scores]
        return ", ".join([*named, *labels, *scores, *(["with an error"] if self.error else []), *times])

    def query(self, *, content: bool) -> Query:
        terms = [Term((f"{sc.TASKSPAN_LABEL}.{name}",), value) for name, value in self.labels]
        if self.conversation is not None:
            terms.insert(0, Term((sc.GEN_AI_CONVERSATION_ID, SESSION_ID), self.conversation))
        if self.user is not None:
            terms.insert(0, Term((sc.USER_ID,), self.user))
        return Query(
            since=self.since,
            until=self.until,
            terms=tuple(terms),
            failed=self.status == "failed",
            score=self.scores[0] if self.scores else None,
            content=content or self.text is not None,
        )

    def in_time(self, start: int) -> bool:
        return (self.since is None or start >= self.since) and (self.until is None or start < self.until)

    def accepts(self, task: TaskTree) -> bool:
        """All conditions but the time, the text and the scores, which the search tests at other stages."""
        return (
            (self.user is None or task.user_id == self.user)
            and (self.conversation is None or task.conversation_id == self.conversation)
            and all(_is_value(task.labels.get(name), value) for name, value in self.labels)
            and (self.status is None or task.status == self.status)
            and (self.agent is None or task.agent == self.agent)
            and (self.any_agent is None or any(span.agent == self.any_agent for span in task.spans))
            and (
                self.symptom is None
                or (task.symptoms != [] if self.symptom == "any" else self.symptom in task.symptoms)
            )
            and (not self.error or task.errors > 0)
            and (self.prompt is None or _has_prompt(task, self.prompt))
        )

    def accepts_scores(self, task: TaskTree) -> bool:
        return all(any(map(test, task.scores)) for test in self.scores)


def parse_label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals) or name.endswith(("!", "<", ">")):
        raise ReadError(f"--where takes a label as NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def with_labels(wanted: Filter, pairs: Iterable[tuple[str, str]]) -> Filter:
    """`user_id` and `conversation_id` may be given like labels."""
    for name, value in pairs:
        if name not in ("user_id", "conversation_id"):
            wanted = replace(wanted, labels=(*wanted.labels, (name, value)))
        elif (other := getattr(wanted, field := name.removesuffix("_id"))) in (None, value):
            wanted = replace(wanted, **{field: value})
        else:
            raise ReadError(f"a task has one {field}: give {other!r} or {value!r}")
    return wanted


def _is_value(value: Value | None, typed: str) -> bool:
    if value is None or isinstance(value, str):
        return value == typed
    if isinstance(value, bool):
        return value_text(value) == typed.lower()
    # A long id is compared by its digits, which a float would round.
    return str(value) == typed or (abs(value) < 2**53 and value == as_number(typed))


def _has_prompt(task: TaskTree, prompt: str) -> bool:
    return any(
        span.prompt_version == prompt or (span.prompt_hash or "").startswith(prompt.lower()) for span in task.spans
    )
