"""`taskspan find`: put into words what `_reading/analysis/fact_trace.py` finds out about one fact in a run."""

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
_VERDICT_STYLES = {"dropped": "bold red", "answered": "bold green"}
# This matches `ana:secret@` in `https://ana:secret@jaeger.example`.
_LOGIN = re.compile(
    r"""
    (?<=://)  # after the scheme
    [^/]* @   # the user and the password
    """,
    re.VERBOSE,
)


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
    fact = trace_fact(task, steps_of(task), wanted)
    verdict = _verdict(task, fact, text)
    remarks = _remarks(task, fact, damaged=bool(diagnostics.warnings))
    out = Terminal()
    if as_json:
        message = " ".join([verdict, *remarks])
        out.json(_as_json(task, fact, text) | {"message": message, "warnings": diagnostics.warnings})
        return
    if fact.sightings:
        first = fact.sightings[0]
        out.say(f'"{text}" first appears in the {_location(first.where, first.step)} ({first.step.id}).')
        out.row()
        _print_sightings(out, fact.sightings)
        out.row()
    out.say((verdict, _VERDICT_STYLES.get(fact.verdict, "bold yellow")))
    for remark in remarks:
        out.say(remark)
    if fact.verdict == "dropped":
        # The command is not wrapped, so that it can be pasted.
        out.row((f"See it with: {_show_command(run, task, fact.drops[0], where)}", "dim"))


def _show_command(run: str, task: TaskTree, step: Node, where: str | None) -> str:
    """Return the command line that shows `step`, without any password that a URL had."""
    run_name = run if is_url(run) else task.trace.id[:12]
    words = ["taskspan", "show", run_name, "--step", step.id]
    if where:
        words += ["--from", where]
    return _LOGIN.sub("", shlex.join(words))


def _print_sightings(out: Terminal, sightings: list[Sighting]) -> None:
    """Print each place that has the fact, with an excerpt.

    A fact stays in a conversation, so many later turns can have it in the same words. They are listed by id alone.
    """
    for _, group in groupby(sightings, key=lambda sighting: (sighting.where, sighting.step.owner, sighting.excerpt)):
        first, *repeats = group
        has_many_repeats = len(repeats) >= _MAX_REPEATS
        in_full = [first] if has_many_repeats else [first, *repeats]
        for sighting in in_full:
            out.say((sighting.step.id, "dim"), " ", (_location(sighting.where, sighting.step), "bold"))
        excerpt = first.excerpt
        indent = " " * (len(first.step.id) + 1)
        out.say(excerpt.before.lstrip(), (excerpt.match, "bold yellow"), excerpt.after, indent=indent)
        if has_many_repeats:
            step_ids = ", ".join(sighting.step.id for sighting in repeats)
            out.say((f"and likewise in {step_ids}", "dim"), indent=indent)


def _verdict(task: TaskTree, fact: FactTrace, text: str) -> str:
    """Say what became of the fact, or why the trace cannot tell."""
    if fact.verdict == "answered":
        return "It reached the final answer."
    if fact.verdict == "dropped":
        step = fact.drops[0]
        verdict = f"Dropped by {_named(step)}: it received the fact and did not pass it on."
        if step.span.failed:
            verdict += f" It failed with {step.span.error_type}."
        if step.span.stop_reason in ("max_tokens", "length"):
            verdict += " Its response was cut by max_tokens."
        return verdict
    if fact.verdict == "never_returned":
        return f'Nothing ever returned "{text}": no brief, tool result, model input or output has it.'
    if not wording.has_content(task):
        return f"Cannot tell. {wording.CONTENT_OFF}"
    if fact.sightings:
        return "Cannot tell whether it was passed on: the trace lacks what came next."
    if fact.gaps:
        cause = "hidden"
    elif fact.may_be_masked:
        cause = "masked"
    else:
        cause = "missing"
    return f'Cannot tell whether "{text}" was there: some content is {cause}.'


def _remarks(task: TaskTree, fact: FactTrace, damaged: bool) -> list[str]:
    """Return the sentences that follow the verdict: who else left the fact out, and what could not be searched."""
    remarks = []
    if fact.not_sent_to:
        remarks.append(f"The agent then left it out of the input of {_named(fact.not_sent_to)}.")
    other_drops = _other_drops(fact)
    if other_drops and fact.verdict == "dropped":
        remarks.append(f"Also left out by {_named_steps(other_drops)}.")
    elif other_drops:
        remarks.append(f"On the way it was left out by {_named_steps(other_drops)}.")
    if fact.uninformed and fact.verdict != "answered":
        remarks.append(f"It was known by then, but is not in the brief of {_named_steps(fact.uninformed)}.")
    if wording.has_content(task) and fact.verdict != "answered":
        for reason, count in Counter(gap.reason for gap in fact.gaps).items():
            first = next(gap for gap in fact.gaps if gap.reason == reason)
            remarks.append(
                f"Content is {reason} in {units.counted(count, 'place')}, "
                f"first in the {_location(first.where, first.step)} ({first.step.id})."
            )
    if fact.masks and not fact.sightings:
        advice = "These were not searched."
        if fact.may_be_masked:
            advice = "Look for the pseudonym, as `show --full` prints it."
        remarks.append(f"Values are masked in this run: {', '.join(fact.masks)}. {advice}")
    if (damaged or not task.is_whole) and fact.verdict != "answered":
        remarks.append("Some spans of this run may be missing, and were not searched.")
    return remarks


def _other_drops(fact: FactTrace) -> list[Node]:
    """Return the steps that left the fact out, apart from the step that the verdict names."""
    if fact.verdict == "dropped":
        return fact.drops[1:]
    return fact.drops


def _location(where: str, step: Node) -> str:
    """Name a part of a step, and say no word twice: `tool result of search`, not `tool result of tool search`."""
    label = step.label
    if step.span.kind != "model":
        first_word = where.split()[0]
        label = label.removeprefix(f"{first_word} ")
    return f"{where} of {label}"


def _named(step: Node) -> str:
    return f"{step.label} ({step.id})"


def _named_steps(steps: list[Node]) -> str:
    """Name the first few steps, and count the rest."""
    names = ", ".join(map(_named, steps[:_MAX_NAMED]))
    if len(steps) > _MAX_NAMED:
        names += f" and {len(steps) - _MAX_NAMED:,} more"
    return names


def _as_json(task: TaskTree, fact: FactTrace, text: str) -> dict[str, Any]:
    sightings = [
        sighting.step.reference() | {"where": sighting.where, "excerpt": str(sighting.excerpt)}
        for sighting in fact.sightings
    ]
    dropped = fact.verdict == "dropped"
    return {
        "text": text,
        "task_id": task.task_id,
        "trace_id": task.trace.id,
        "verdict": fact.verdict,
        "dropped_by": fact.drops[0].reference() if dropped else None,
        "first_seen": sightings[0] if sightings else None,
        "sightings": sightings,
        "also_left_out_by": [step.reference() for step in _other_drops(fact)],
        "not_sent_to": fact.not_sent_to and fact.not_sent_to.reference(),
        "briefs_without_it": [step.reference() for step in fact.uninformed],
        "gaps": [gap.step.reference() | {"where": gap.where, "reason": gap.reason} for gap in fact.gaps],
        "masked": fact.masks,
    }
