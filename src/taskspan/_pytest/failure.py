"""What a case prints when too few of its trials pass."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from taskspan._core.records import AgentRecord, ModelRecord, ToolRecord
from taskspan._core.task import NotRecorded
from taskspan._pytest.summary import cost_text, interval_text
from taskspan._replay.capture import CapturedStep, model_call
from taskspan._replay.trials import Outcome, Trial
from taskspan._views.escaping import escaped
from taskspan._views.units import counted

_MAX_CHARACTERS = 200
_MAX_STEPS = 60
_MAX_LISTED = 10


def failure_text(outcomes: list[Outcome], min_pass: float, shown: str) -> str:
    passed, runs = sum(each.passed for each in outcomes), len(outcomes)
    heading = f"{passed} of {runs} trials passed (95% interval {interval_text(passed, runs)}); min_pass is {min_pass:g}"
    paths = Counter(tuple(each.tool_path) for each in outcomes)
    lines = [heading, "", "Tool paths:"]
    for path, count in paths.most_common(_MAX_LISTED):
        passes = sum(each.passed for each in outcomes if tuple(each.tool_path) == path)
        lines.append(f"  {counted(count, 'run')}, {passes} passed: {escaped(' → '.join(path)) or 'no tools'}")
    if len(paths) > _MAX_LISTED:
        lines.append(f"  and {counted(len(paths) - _MAX_LISTED, 'other path')}")
    errors = Counter(each.error.partition("\n")[0] for each in outcomes if each.error)
    if len(errors) > 1:
        lines += ["", "Failures:"]
        lines += [f"  {counted(count, 'run')}: {_short(error)}" for error, count in errors.most_common(_MAX_LISTED)]
    return "\n".join([*lines, "", shown])


def trial_text(number: int, trial: Trial, outcome: Outcome, traceback: str) -> str:
    """A failed trial's tree, and how it failed."""
    tree = list(_lines(trial.tops, "  ", is_top=True)) or ["  (no agent, model call or tool call)"]
    if (extra := len(tree) - _MAX_STEPS) > 0:
        tree[_MAX_STEPS // 2 : -_MAX_STEPS // 2] = [f"  … {counted(extra, 'more line')}"]
    trace = f", trace {outcome.trace_id}" if outcome.trace_id.strip("0") else ""
    return "\n".join([f"Trial {number}{trace}:", *tree, "", *map(escaped, traceback.split("\n"))])


def _lines(steps: list[CapturedStep], stem: str, is_top: bool = False) -> Iterator[str]:
    for step in steps:
        guide, below = ("", "") if is_top else ("└ ", "  ") if step is steps[-1] else ("├ ", "│ ")
        failure = f"  ✗ {escaped(step.failure.type)}" if step.failure else ""
        yield f"{stem}{guide}{_label(step)}{failure}"
        yield from _lines(step.children, stem + below)


def _label(step: CapturedStep) -> str:
    record = step.record
    if isinstance(record, ModelRecord):
        call = model_call(step, record)
        cost = "played" if record.played_back else cost_text(call.cost_usd or 0.0, call.cost_usd is None)
        return escaped(f"{call.model}  {cost}  {call.stop_reason or ''}".rstrip())
    name = escaped(record.name) if isinstance(record, AgentRecord | ToolRecord) else ""
    returned = "" if step.failure else f" → {_value(step.returned)}"
    return f"{'agent' if isinstance(record, AgentRecord) else 'tool'} {name}({_value(step.received)}){returned}"


def _value(value: Any) -> str:
    return "?" if isinstance(value, NotRecorded) else _short(json.dumps(value, ensure_ascii=False))


def _short(text: str) -> str:
    return escaped(text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…")
