"""Which tasks a reader wants."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from taskspan import semconv as sc
from taskspan._reading.diagnostics import ReadError
from taskspan._reading.query import clauses
from taskspan._reading.stores.store import Clause, Query, Term
from taskspan._reading.times import iso, zone_name
from taskspan._reading.tree.dialects import SESSION_ID
from taskspan._reading.tree.score import Score, typed_score
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records.task import Value
from taskspan._records.values import TYPED_BOOLEANS, as_number, value_text

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}
# Matches "helpful=true" or "accuracy >= 0.5".
_SCORE_TEST = re.compile(
    r"""
    \s* ([^<>=!]* [^<>=!\s])  # the name, without the space around it
    \s* (<=|>=|<|>|==?)       # the comparison
    (.*)                      # the value
    """,
    re.DOTALL | re.VERBOSE,
)


class ScoreTest(Struct, frozen=True):
    """One `--score` condition. Calling the test with a score tells whether that score passes."""

    name: str
    comparison: str
    value: Value

    @classmethod
    def parse(cls, text: str) -> "ScoreTest":
        match = _SCORE_TEST.fullmatch(text)
        if not match:
            raise ReadError(f"--score takes NAME=VALUE, or 'NAME<NUMBER' or 'NAME>NUMBER' in quotes, not {text!r}")
        name, comparison, value = match.groups()
        test = cls(name, comparison.replace("==", "="), typed_score(value))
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
        conditions = []
        for field in ("user", "conversation", "status", "agent", "any_agent", "symptom", "prompt", "text"):
            value = getattr(self, field)
            if value is not None:
                conditions.append(f"{field.removeprefix('any_')} {value}")
        conditions += [f"{name}={value}" for name, value in self.labels]
        conditions += [f"score {test.name}{test.comparison}{value_text(test.value)}" for test in self.scores]
        if self.error:
            conditions.append("with an error")
        for name, time in (("since", self.since), ("until", self.until)):
            if time:
                minute = iso(time)[:16].replace("T", " ")
                conditions.append(f"{name} {minute} {zone_name()}")
        return ", ".join(conditions)

    def query(self, *, content: bool) -> Query:
        """Return the conditions that a store can use to skip traces. `content` says that the caller needs content."""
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
            clauses=self._clauses(),
            score=self.scores[0] if self.scores else None,
            content=content or self.text is not None,
        )

    def _clauses(self) -> tuple[Clause, ...]:
        """Return the conditions that any span of a task can meet, the rarest first."""
        found: list[Clause | None] = []
        if self.symptom is not None:
            found.append(clauses.of_symptom(self.symptom))
        if self.status == "paused":
            found.append(clauses.PAUSED)
        if self.error:
            found.append(clauses.ERROR)
        # A clause is searched up to the present, which for a common one could read far more than the range holds.
        if self.until is None:
            if self.prompt is not None:
                found.append(clauses.of_prompt(self.prompt))
            found += [clauses.of_agent(name) for name in (self.agent, self.any_agent) if name]
        return tuple(clause for clause in found if clause)

    def in_time(self, start: int) -> bool:
        return (self.since is None or start >= self.since) and (self.until is None or start < self.until)

    def accepts(self, task: TaskTree) -> bool:
        """Test all conditions but the time, the text and the scores, which the search tests at other stages."""
        if self.user is not None and task.user_id != self.user:
            return False
        if self.conversation is not None and task.conversation_id != self.conversation:
            return False
        if not all(_is_value(task.labels.get(name), value) for name, value in self.labels):
            return False
        if self.status is not None and task.status != self.status:
            return False
        if self.agent is not None and task.agent != self.agent:
            return False
        if self.any_agent is not None and not any(span.agent == self.any_agent for span in task.spans):
            return False
        if self.symptom is not None and not _has_symptom(task, self.symptom):
            return False
        if self.error and not task.errors:
            return False
        return self.prompt is None or _has_prompt(task, self.prompt)

    def accepts_scores(self, task: TaskTree) -> bool:
        """Whether each score test is passed by at least one of the task's scores."""
        return all(any(map(test, task.scores)) for test in self.scores)


def parse_label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals) or name.endswith(("!", "<", ">")):
        raise ReadError(f"--where takes a label as NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def with_labels(wanted: Filter, pairs: Iterable[tuple[str, str]]) -> Filter:
    """Return the filter with these labels added. `user_id` and `conversation_id` may be given like labels."""
    for name, value in pairs:
        if name not in ("user_id", "conversation_id"):
            wanted = replace(wanted, labels=(*wanted.labels, (name, value)))
            continue
        field = name.removesuffix("_id")
        earlier = getattr(wanted, field)
        if earlier is not None and earlier != value:
            raise ReadError(f"a task has one {field}: give {earlier!r} or {value!r}")
        wanted = replace(wanted, **{field: value})
    return wanted


def _is_value(value: Value | None, typed: str) -> bool:
    """Whether a label's stored value is the one that the user typed as text."""
    if value is None or isinstance(value, str):
        return value == typed
    if isinstance(value, bool):
        return value_text(value) == typed.lower()
    # A long id is compared by its digits, which a float would round.
    return str(value) == typed or (abs(value) < 2**53 and value == as_number(typed))


def _has_symptom(task: TaskTree, symptom: str) -> bool:
    if symptom == "any":
        return bool(task.symptoms)
    return symptom in task.symptoms


def _has_prompt(task: TaskTree, prompt: str) -> bool:
    """Whether some span has `prompt` as its prompt's version, or as the start of its prompt's hash."""
    prefix = prompt.lower()
    return any(span.prompt_version == prompt or (span.prompt_hash or "").startswith(prefix) for span in task.spans)
