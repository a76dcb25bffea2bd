"""What a case prints when too few of its trials pass: the rate, the tool paths, and the first failed trial."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from taskspan._evals.capture import CapturedStep, model_call
from taskspan._evals.trials import Trial, TrialOutcome
from taskspan._records.steps import AgentRecord, ModelRecord, ToolRecord
from taskspan._records.task import NotRecorded
from taskspan._views.trials import TrialSummary, interval_text, known_cost_text
from taskspan._views.units import counted, escaped

_MAX_CHARACTERS = 200
_MAX_STEPS = 60
_MAX_LISTED = 10


def failure_text(outcomes: list[TrialOutcome], min_pass: float, first_failure: str) -> str:
    """Return the whole message. `first_failure` is the `trial_text` of the first trial that failed."""
    summary = TrialSummary(outcomes)
    interval = interval_text(summary.passed, summary.runs)
    heading = f"{summary.passed} of {summary.runs} trials passed (95% interval {interval}); min_pass is {min_pass:g}"
    paths = summary.tool_paths
    lines = [heading, "", "Tool paths:"]
    lines += [f"  {path.text()}" for path in paths[:_MAX_LISTED]]
    if len(paths) > _MAX_LISTED:
        lines.append(f"  and {counted(len(paths) - _MAX_LISTED, 'other path')}")
    errors = Counter(outcome.error.partition("\n")[0] for outcome in outcomes if outcome.error)
    # A single kind of error is already in the traceback below.
    if len(errors) > 1:
        lines += ["", "Failures:"]
        lines += [f"  {counted(count, 'run')}: {_short(error)}" for error, count in errors.most_common(_MAX_LISTED)]
    return "\n".join([*lines, "", first_failure])


def trial_text(number: int, trial: Trial, outcome: TrialOutcome, traceback: str) -> str:
    """Return a failed trial's tree and its traceback. A long tree loses its middle."""
    tree = list(_tree_lines(trial.tops, "  ", is_top=True)) or ["  (no agent, model call or tool call)"]
    left_out = len(tree) - _MAX_STEPS
    if left_out > 0:
        half = _MAX_STEPS // 2
        tree[half:-half] = [f"  … {counted(left_out, 'more line')}"]
    heading = f"Trial {number}"
    # The id is all zeros when nothing is traced.
    if outcome.trace_id.strip("0"):
        heading += f", trace {outcome.trace_id}"
    traceback_lines = [escaped(line) for line in traceback.split("\n")]
    return "\n".join([f"{heading}:", *tree, "", *traceback_lines])


def _tree_lines(steps: list[CapturedStep], indent: str, is_top: bool = False) -> Iterator[str]:
    for step in steps:
        if is_top:
            branch, child_indent = "", ""
        elif step is steps[-1]:
            branch, child_indent = "└ ", "  "
        else:
            branch, child_indent = "├ ", "│ "
        line = f"{indent}{branch}{_label(step)}"
        if step.failure:
            line += f"  ✗ {escaped(step.failure.type)}"
        yield line
        yield from _tree_lines(step.children, indent + child_indent)


def _label(step: CapturedStep) -> str:
    """Describe a model call by its model, cost and stop reason, and another step as `tool name(input) → result`."""
    record = step.record
    if isinstance(record, ModelRecord):
        call = model_call(step, record)
        cost = "played" if record.played_back else known_cost_text(call.cost_usd or 0.0, call.cost_usd is None)
        return escaped(f"{call.model}  {cost}  {call.stop_reason or ''}".rstrip())
    kind = "agent" if isinstance(record, AgentRecord) else "tool"
    name = escaped(record.name) if isinstance(record, AgentRecord | ToolRecord) else ""
    label = f"{kind} {name}({_value_text(step.received)})"
    if not step.failure:
        label += f" → {_value_text(step.returned)}"
    return label


def _value_text(value: Any) -> str:
    if isinstance(value, NotRecorded):
        return "?"
    return _short(json.dumps(value, ensure_ascii=False))


def _short(text: str) -> str:
    if len(text) > _MAX_CHARACTERS:
        text = f"{text[:_MAX_CHARACTERS]}…"
    return escaped(text)
