"""`taskspan diff`: print what `_reading/analysis/compare.py` finds between two runs, which are called A and B."""

from typing import Annotated, Any

import typer

from taskspan._cli import options
from taskspan._reading.analysis.compare import (
    Change,
    Divergence,
    Side,
    TokenDivergence,
    changes,
    first_divergence,
    first_token_divergence,
    narrowed,
    pseudonyms_of,
)
from taskspan._reading.analysis.cost.calls import results_of
from taskspan._reading.times import use_zone
from taskspan._reading.tree.nodes import Node, steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import units, wording
from taskspan._views.as_json import describe_task
from taskspan._views.terminal.console import Terminal, TerminalReport

_MAX_DETAILS = 20
# An excerpt starts this many characters before the first difference, and is at most so long.
_EXCERPT_LEAD = 40
_EXCERPT_LENGTH = 280
_STYLES = {"-": "red", "+": "green"}
_OTHER_KEY = (
    "Masked values were not compared: the runs have no pseudonym in common. If one process or one TASKSPAN_MASK_KEY "
    "masked both, then those values differ."
)


def command(
    first: Annotated[str, typer.Argument(metavar="RUN_A", help=options.RUN_HELP)],
    second: Annotated[str, typer.Argument(metavar="RUN_B", help="The run to compare it with.")],
    as_json: options.Json = False,
    zone: options.Zone = None,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """Compare two runs: model, prompt and tools, the first step at which they part, and their totals."""
    use_zone(zone)
    with TerminalReport() as diagnostics:
        whole_a, whole_b = options.read_runs([first, second], where, headers, service, diagnostics)
        a = narrowed(whole_a, whole_b)
        b = narrowed(whole_b, whole_a)
        if (a, b) != (whole_a, whole_b):
            diagnostics.note(f"only the agent {a.agent} is compared, since the other run is that agent alone")
    same_key = _may_share_mask_key(whole_a, whole_b)
    side_a = Side(a, steps_of(a), same_key)
    side_b = Side(b, steps_of(b), same_key)
    changed = list(changes(side_a, side_b))
    divergence = first_divergence(side_a, side_b)
    tokens = first_token_divergence(side_a, side_b)
    has_content = wording.has_content(a) and wording.has_content(b)
    out = Terminal()
    if as_json:
        out.json(
            {
                "changes": [_change_as_json(change) for change in changed],
                "parting": _divergence_as_json(divergence) if divergence else None,
                "token_parting": _token_divergence_as_json(tokens) if tokens else None,
                "content_compared": has_content,
                "masked_values_compared": same_key,
                "a": describe_task(a),
                "b": describe_task(b),
                "warnings": diagnostics.warnings,
            }
        )
        return
    _print_heading(out, "A", a, "red")
    _print_heading(out, "B", b, "green")
    out.row()
    _print_changes(out, changed)
    out.row()
    if divergence or not tokens:
        _print_divergence(out, divergence)
    else:
        out.say("The runs take the same steps.")
    if tokens:
        _print_token_divergence(out, tokens)
    if not has_content:
        out.say(
            ("Content was off, so only the order of steps, tokens, stop reasons and errors were compared.", "yellow")
        )
    if not same_key:
        out.say((_OTHER_KEY, "yellow"))
    out.row()
    _print_totals(out, a, b)


def _may_share_mask_key(a: TaskTree, b: TaskTree) -> bool:
    """Guess whether one key masked both runs. No span names its key, but two keys give no pseudonym in common."""
    pseudonyms_a = pseudonyms_of(a)
    pseudonyms_b = pseudonyms_of(b)
    if not pseudonyms_a or not pseudonyms_b:
        return True
    return bool(pseudonyms_a & pseudonyms_b)


def _print_heading(out: Terminal, name: str, task: TaskTree, style: str) -> None:
    out.say((name, f"bold {style}"), f" {wording.title(task)}")
    out.say((wording.subtitle(task), "dim"), indent="  ")
    for caution in wording.cautions(task):
        out.say((caution, "yellow"), indent="  ")


def _change_as_json(change: Change) -> dict[str, Any]:
    return {field: getattr(change, field) for field in change.__struct_fields__}


def _divergence_as_json(divergence: Divergence) -> dict[str, Any]:
    """Describe where the runs part. A side is null if that run has no such step."""
    described: dict[str, Any] = {"what": divergence.what, "a": None, "b": None}
    if divergence.step_a:
        described["a"] = divergence.step_a.reference() | {"value": divergence.a}
    if divergence.step_b:
        described["b"] = divergence.step_b.reference() | {"value": divergence.b}
    return described


def _token_divergence_as_json(divergence: TokenDivergence) -> dict[str, Any]:
    """Describe the turn in each run, with the sizes of the tool results that it added, which may explain it."""
    described: dict[str, Any] = {"what": divergence.what}
    for name, step, count in (("a", divergence.step_a, divergence.a), ("b", divergence.step_b, divergence.b)):
        results = [{"tool": tool, "bytes": size and size.bytes} for tool, size in results_of(step.span)]
        described[name] = step.reference() | {"value": count, "new_results": results}
    return described


def _print_changes(out: Terminal, changed: list[Change]) -> None:
    if not changed:
        out.say("No difference in the recorded model, prompt and tools.")
    for change in changed:
        of_agent = f" of {change.agent}" if change.agent else ""
        values = ""
        if change.a or change.b:
            before = ", ".join(change.a) or "none"
            after = ", ".join(change.b) or "none"
            values = f" {before} → {after}"
        out.say((change.what, "bold"), of_agent, f":{values}")
        for line in change.details[:_MAX_DETAILS]:
            out.say((line, _STYLES.get(line[0], "yellow")), indent="  ")
        if len(change.details) > _MAX_DETAILS:
            out.say((f"{len(change.details) - _MAX_DETAILS:,} more lines; --json has them all", "dim"), indent="  ")


def _print_divergence(out: Terminal, divergence: Divergence | None) -> None:
    """Name the first step at which the runs differ, and quote both values around their first difference."""
    step = None
    if divergence:
        step = divergence.step_a or divergence.step_b
    if not divergence or not step:
        out.say("The runs take the same steps, with no difference in what is recorded of them.")
        return
    if divergence.a is None or divergence.b is None:
        out.say((f"The runs part at {step.label} ({step.id})", "bold"), f", which is {divergence.what}.")
        return
    out.say((f"The runs part at {step.label}", "bold"), f", in its {divergence.what}:")
    start = max(0, _common_prefix_length(divergence.a, divergence.b) - _EXCERPT_LEAD)
    for name, side_step, value, style in (
        ("A", divergence.step_a, divergence.a, "red"),
        ("B", divergence.step_b, divergence.b, "green"),
    ):
        step_id = side_step.id if side_step else ""
        out.say((name, f"bold {style}"), (f" {step_id}", "dim"), indent="  ")
        out.block(_excerpt(value, start), style, indent="    ")


def _print_token_divergence(out: Terminal, divergence: TokenDivergence) -> None:
    out.say((f"The tokens part at {divergence.step_a.label}", "bold"), f", in its {divergence.what}:")
    for name, step, count, style in (
        ("A", divergence.step_a, divergence.a, "red"),
        ("B", divergence.step_b, divergence.b, "green"),
    ):
        after = _new_results(step) if divergence.what == "input tokens" else ""
        out.say((name, f"bold {style}"), (f" {step.id}", "dim"), (f" {count:,}", style), after, indent="  ")


def _new_results(step: Node) -> str:
    """Name the tool results that a turn was the first to send, with their sizes."""
    results = []
    for tool, size in results_of(step.span)[:_MAX_DETAILS]:
        results.append(f"{tool} ({units.counted(size.bytes, 'byte')})" if size else tool)
    return f", with the result of {' and of '.join(results)}" if results else ""


def _common_prefix_length(a: str, b: str) -> int:
    for index, (character_a, character_b) in enumerate(zip(a, b, strict=False)):
        if character_a != character_b:
            return index
    return min(len(a), len(b))


def _excerpt(text: str, start: int) -> str:
    """Quote `text` from `start`, with an ellipsis at each end that is cut."""
    end = start + _EXCERPT_LENGTH
    excerpt = text[start:end]
    if start > 0:
        excerpt = "…" + excerpt
    if len(text) > end:
        excerpt += "…"
    return excerpt


def _print_totals(out: Terminal, a: TaskTree, b: TaskTree) -> None:
    """Print both runs' totals side by side. A change in cost is given only if both costs are exact."""
    totals_a = a.totals()
    totals_b = b.totals()
    cost_a = wording.task_cost(a)
    cost_b = wording.task_cost(b)
    cost_change = ""
    if not any(cost.is_lower_bound or cost.usd is None for cost in (cost_a, cost_b)):
        cost_change = _percent_change(totals_a.cost_usd, totals_b.cost_usd)
    rows = [
        ("cost", str(cost_a), str(cost_b), cost_change),
        ("duration", units.duration(a.seconds), units.duration(b.seconds), _percent_change(a.seconds, b.seconds)),
    ]
    for name in ("turns", "tool_calls", "tool_errors", "input_tokens", "cache_read_tokens", "output_tokens"):
        before = getattr(totals_a, name)
        after = getattr(totals_b, name)
        difference = f"{after - before:+,}" if before != after else ""
        rows.append((name.replace("_", " "), f"{before:,}", f"{after:,}", difference))
    out.table(("", ">A", ">B", ">change"), rows)


def _percent_change(before: float, after: float) -> str:
    """Format a change such as `+12%`. The text is empty if `before` is zero or the change rounds to 0%."""
    if not before:
        return ""
    change = after / before - 1
    return f"{change:+.0%}" if abs(change) >= 0.005 else ""
