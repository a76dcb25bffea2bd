"""`taskspan diff`."""

from itertools import takewhile
from typing import Annotated, Any

import typer

from taskspan._cli import options
from taskspan._reading.analysis.compare import (
    Change,
    Divergence,
    Side,
    changes,
    first_divergence,
    narrowed,
    pseudonyms_of,
)
from taskspan._reading.tree.nodes import steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import units, wording
from taskspan._views.as_json import describe_task
from taskspan._views.terminal.console import Terminal, TerminalReport

_MAX_DETAILS = 20
_BEFORE, _LENGTH = 40, 280
_STYLES = {"-": "red", "+": "green"}
_OTHER_KEY = (
    "Masked values were not compared: the runs have no pseudonym in common. If one process or one TASKSPAN_MASK_KEY "
    "masked both, then those values differ."
)


def command(
    first: Annotated[str, typer.Argument(metavar="RUN_A", help=options.RUN_HELP)],
    second: Annotated[str, typer.Argument(metavar="RUN_B", help="The run to compare it with.")],
    as_json: options.Json = False,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """Compare two runs: model, prompt and tools, the first step at which they part, and their totals."""
    with TerminalReport() as diagnostics:
        a, b = options.read_runs([first, second], where, headers, service, diagnostics)
        whole, (a, b) = (a, b), (narrowed(a, b), narrowed(b, a))
        if (a, b) != whole:
            diagnostics.note(f"only the agent {a.agent} is compared, since the other run is that agent alone")
    left, right = map(pseudonyms_of, whole)
    # A span does not say which key masked it, but two keys give no pseudonym in common.
    same_key = bool(left & right) or not (left and right)
    sides = Side(a, steps_of(a), same_key), Side(b, steps_of(b), same_key)
    changed, divergence = list(changes(*sides)), first_divergence(*sides)
    has_content = wording.has_content(a) and wording.has_content(b)
    out = Terminal()
    if as_json:
        out.json(
            {
                "changes": [{field: getattr(each, field) for field in each.__struct_fields__} for each in changed],
                "parting": divergence and _divergence_as_json(divergence),
                "content_compared": has_content,
                "masked_values_compared": same_key,
                "a": describe_task(a),
                "b": describe_task(b),
                "warnings": diagnostics.warnings,
            }
        )
        return
    for name, task, style in (("A", a, "red"), ("B", b, "green")):
        out.say((name, f"bold {style}"), f" {wording.title(task)}")
        out.say((wording.subtitle(task), "dim"), indent="  ")
        for caution in wording.cautions(task):
            out.say((caution, "yellow"), indent="  ")
    out.row()
    _print_changes(out, changed)
    out.row()
    _print_divergence(out, divergence)
    if not has_content:
        out.say(("Content was off, so only the order of steps, stop reasons and errors were compared.", "yellow"))
    if not same_key:
        out.say((_OTHER_KEY, "yellow"))
    out.row()
    _print_totals(out, a, b)


def _divergence_as_json(divergence: Divergence) -> dict[str, Any]:
    return {
        "what": divergence.what,
        "a": divergence.step_a and divergence.step_a.reference() | {"value": divergence.a},
        "b": divergence.step_b and divergence.step_b.reference() | {"value": divergence.b},
    }


def _print_changes(out: Terminal, changed: list[Change]) -> None:
    if not changed:
        out.say("No difference in the recorded model, prompt and tools.")
    for change in changed:
        values = " → ".join(", ".join(side) or "none" for side in (change.a, change.b))
        out.say(
            (change.what, "bold"),
            f" of {change.agent}" if change.agent else "",
            f": {values}" if change.a or change.b else ":",
        )
        for line in change.details[:_MAX_DETAILS]:
            out.say((line, _STYLES.get(line[0], "yellow")), indent="  ")
        if len(change.details) > _MAX_DETAILS:
            out.say((f"{len(change.details) - _MAX_DETAILS:,} more lines; --json has them all", "dim"), indent="  ")


def _print_divergence(out: Terminal, divergence: Divergence | None) -> None:
    if not divergence or not (step := divergence.step_a or divergence.step_b):
        out.say("The runs take the same steps, with no difference in what is recorded of them.")
        return
    if divergence.a is None or divergence.b is None:
        out.say((f"The runs part at {step.label} ({step.id})", "bold"), f", which is {divergence.what}.")
        return
    out.say((f"The runs part at {step.label}", "bold"), f", in its {divergence.what}:")
    same = takewhile(lambda pair: pair[0] == pair[1], zip(divergence.a, divergence.b, strict=False))
    start = max(0, sum(1 for _ in same) - _BEFORE)
    for name, each, value, style in (
        ("A", divergence.step_a, divergence.a, "red"),
        ("B", divergence.step_b, divergence.b, "green"),
    ):
        excerpt = "…" * (start > 0) + value[start : start + _LENGTH] + "…" * (len(value) > start + _LENGTH)
        out.say((name, f"bold {style}"), (f" {each.id if each else ''}", "dim"), indent="  ")
        out.block(excerpt, style, indent="    ")


def _print_totals(out: Terminal, a: TaskTree, b: TaskTree) -> None:
    left, right = a.totals(), b.totals()
    priced = not (left.is_lower_bound or right.is_lower_bound)
    rows = [
        ("cost", units.cost(left), units.cost(right), _change(left.cost_usd, right.cost_usd) if priced else ""),
        ("duration", units.duration(a.seconds), units.duration(b.seconds), _change(a.seconds, b.seconds)),
    ]
    for name in ("turns", "tool_calls", "tool_errors", "input_tokens", "cache_read_tokens", "output_tokens"):
        before, after = getattr(left, name), getattr(right, name)
        rows.append(
            (name.replace("_", " "), f"{before:,}", f"{after:,}", f"{after - before:+,}" if before != after else "")
        )
    out.table(("", ">A", ">B", ">change"), rows)


def _change(before: float, after: float) -> str:
    return f"{after / before - 1:+.0%}" if before and abs(after / before - 1) >= 0.005 else ""
