"""`taskspan find`."""

import re
import shlex
from collections import Counter
from itertools import groupby
from typing import Annotated, Any

import typer

from taskspan._cli import options
from taskspan._cli.errors import CommandError
from taskspan._reading.analysis.fact_trace import FactTrace, Sighting, trace_fact
from taskspan._reading.query.lookup import is_url
from taskspan._reading.query.text_search import TextSearch
from taskspan._reading.tree.nodes import Node, steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import units, wording
from taskspan._views.terminal.console import Terminal, TerminalReport

_MAX_NAMED = 5
_MAX_REPEATS = 3
_LOGIN = re.compile(r"(?<=://)[^/]*@")


def command(
    run: options.Run,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The fact. Case and accents do not count.")],
    as_json: options.Json = False,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """Follow a fact through a run, to the first step that received it and did not pass it on."""
    wanted = TextSearch(text)
    if not wanted.words:
        raise CommandError("give a text to look for")
    with TerminalReport() as diagnostics:
        (task,) = options.read_runs([run], where, headers, service, diagnostics)
    found = trace_fact(task, steps_of(task), wanted)
    verdict, remarks = _verdict(task, found, text), _remarks(task, found, bool(diagnostics.warnings))
    out = Terminal()
    if as_json:
        out.json(
            _as_json(task, found, text) | {"message": " ".join([verdict, *remarks]), "warnings": diagnostics.warnings}
        )
        return
    if found.sightings:
        first = found.sightings[0]
        out.say(f'"{text}" first appears in the {_place(first.where, first.step)} ({first.step.id}).')
        out.row()
        _print_sightings(out, found.sightings)
        out.row()
    out.say((verdict, {"dropped": "bold red", "answered": "bold green"}.get(found.verdict, "bold yellow")))
    for remark in remarks:
        out.say(remark)
    if found.verdict == "dropped":
        words = ["taskspan", "show", run if is_url(run) else task.trace.id[:12], "--step", found.drops[0].id]
        # Not wrapped, so that it can be pasted.
        out.row(("See it with: " + _LOGIN.sub("", shlex.join(words + (["--from", where] if where else []))), "dim"))


def _print_sightings(out: Terminal, sightings: list[Sighting]) -> None:
    """A fact stays in a conversation, so the later turns that have it in the same words are only named."""
    for _, group in groupby(sightings, key=lambda each: (each.where, each.step.owner, each.excerpt)):
        first, *rest = group
        for each in [first, *rest] if len(rest) < _MAX_REPEATS else [first]:
            out.say((each.step.id, "dim"), " ", (_place(each.where, each.step), "bold"))
        excerpt, indent = first.excerpt, " " * (len(first.step.id) + 1)
        out.say(excerpt.before.lstrip(), (excerpt.match, "bold yellow"), excerpt.after, indent=indent)
        if len(rest) >= _MAX_REPEATS:
            out.say((f"and likewise in {', '.join(each.step.id for each in rest)}", "dim"), indent=indent)


def _verdict(task: TaskTree, found: FactTrace, text: str) -> str:
    if found.verdict == "answered":
        return "It reached the final answer."
    if found.verdict == "dropped":
        step = found.drops[0]
        failure = f" It failed with {step.span.error_type}." if step.span.failed else ""
        cut = " Its response was cut by max_tokens." if step.span.stop_reason in ("max_tokens", "length") else ""
        return f"Dropped by {_named(step)}: it received the fact and did not pass it on.{failure}{cut}"
    if found.verdict == "never_returned":
        return f'Nothing ever returned "{text}": no brief, tool result, model input or output has it.'
    if not wording.has_content(task):
        return f"Cannot tell. {wording.CONTENT_OFF}"
    if found.sightings:
        return "Cannot tell whether it was passed on: the trace lacks what came next."
    cause = "hidden" if found.gaps else "masked" if found.may_be_masked else "missing"
    return f'Cannot tell whether "{text}" was there: some content is {cause}.'


def _remarks(task: TaskTree, found: FactTrace, damaged: bool) -> list[str]:
    remarks = []
    if found.not_sent_to:
        remarks.append(f"The agent then left it out of the input of {_named(found.not_sent_to)}.")
    if others := found.drops[found.verdict == "dropped" :]:
        remarks.append(
            f"{'Also left' if found.verdict == 'dropped' else 'On the way it was left'} out by {_some(others)}."
        )
    if found.uninformed and found.verdict != "answered":
        remarks.append(f"It was known by then, but is not in the brief of {_some(found.uninformed)}.")
    if wording.has_content(task) and found.verdict != "answered":
        for reason, count in Counter(gap.reason for gap in found.gaps).items():
            first = next(gap for gap in found.gaps if gap.reason == reason)
            remarks.append(
                f"Content is {reason} in {units.counted(count, 'place')}, "
                f"first in the {_place(first.where, first.step)} ({first.step.id})."
            )
    if found.masks and not found.sightings:
        advice = (
            "Look for the pseudonym, as `show --full` prints it." if found.may_be_masked else "These were not searched."
        )
        remarks.append(f"Values are masked in this run: {', '.join(found.masks)}. {advice}")
    if (damaged or not task.is_whole) and found.verdict != "answered":
        remarks.append("Some spans of this run may be missing, and were not searched.")
    return remarks


def _place(where: str, step: Node) -> str:
    return f"{where} of {step.label.removeprefix(where.split()[0] + ' ') if step.span.kind != 'model' else step.label}"


def _named(step: Node) -> str:
    return f"{step.label} ({step.id})"


def _some(steps: list[Node]) -> str:
    more = f" and {len(steps) - _MAX_NAMED:,} more" if len(steps) > _MAX_NAMED else ""
    return ", ".join(map(_named, steps[:_MAX_NAMED])) + more


def _as_json(task: TaskTree, found: FactTrace, text: str) -> dict[str, Any]:
    sightings = [
        each.step.reference() | {"where": each.where, "excerpt": str(each.excerpt)} for each in found.sightings
    ]
    dropped = found.verdict == "dropped"
    return {
        "text": text,
        "task_id": task.task_id,
        "trace_id": task.trace.id,
        "verdict": found.verdict,
        "dropped_by": found.drops[0].reference() if dropped else None,
        "first_seen": sightings[0] if sightings else None,
        "sightings": sightings,
        "also_left_out_by": [step.reference() for step in found.drops[dropped:]],
        "not_sent_to": found.not_sent_to and found.not_sent_to.reference(),
        "briefs_without_it": [step.reference() for step in found.uninformed],
        "gaps": [gap.step.reference() | {"where": gap.where, "reason": gap.reason} for gap in found.gaps],
        "masked": found.masks,
    }
