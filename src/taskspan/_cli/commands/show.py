"""`taskspan show`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from taskspan._cli import options
from taskspan._cli.errors import CommandError, writing
from taskspan._reading.diagnostics import Diagnostics
from taskspan._reading.query.filters import Filter
from taskspan._reading.tree import dialogue
from taskspan._reading.tree.inputs import Inputs
from taskspan._reading.tree.nodes import Node, find_step, steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import wording
from taskspan._views.as_json import describe_content, describe_score, describe_step, describe_task
from taskspan._views.terminal import tree
from taskspan._views.terminal.console import Terminal, TerminalReport

_FOLLOW_SECONDS = 1.0


def command(
    run: options.Run = "last",
    full: Annotated[bool, typer.Option("--full", help="Add briefs, messages, arguments and results.")] = False,
    step: Annotated[
        str | None, typer.Option("--step", metavar="ID", help="Show one step: for a turn, all that the model saw.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Write the run as one self-contained page.")
    ] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", metavar="ID", help="Show its tasks as questions and answers.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Redraw until the task ends, pauses or dies.")] = False,
    as_json: options.Json = False,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """Show a run as a tree, with time, tokens, cost and stop reason on each step."""
    if follow:
        if as_json or html or step is not None or conversation is not None:
            raise CommandError("--follow redraws the tree: leave out --json, --html, --step and --conversation")
        return _follow(run, where, headers, service, full)
    if conversation is not None:
        if run != "last" or step is not None or html:
            raise CommandError("--conversation shows several tasks: leave out RUN, --step and --html")
        return _show_conversation(conversation.strip(), where, headers, service, as_json)
    if step is not None and html:
        raise CommandError("--html writes the whole run: leave out --step")
    with TerminalReport() as diagnostics:
        (task,) = options.read_runs([run], where, headers, service, diagnostics)
    out, steps = Terminal(), steps_of(task)
    if html:
        from taskspan._views.html.page import write_page

        with writing(html):
            write_page(html, task, steps, diagnostics.warnings)
        if as_json:
            out.json({"html": str(html), **describe_task(task), "warnings": diagnostics.warnings})
        else:
            out.say(f"Wrote {html}")
    elif step is not None:
        _show_step(out, task, find_step(steps, step), as_json)
    elif as_json:
        inputs = Inputs(task.trace)
        described = [
            describe_step(each) | (describe_content(each, inputs, whole=False) if full else {}) for each in steps
        ]
        scores = [describe_score(score) for score in task.scores]
        out.json(describe_task(task) | {"score_details": scores, "warnings": diagnostics.warnings, "steps": described})
    else:
        _print_task(out, task, steps, full)


def _print_task(out: Terminal, task: TaskTree, steps: list[Node], full: bool) -> None:
    tree.print_heading(out, task)
    out.row()
    tree.print_steps(out, task, steps, full=full)
    if full and not wording.has_content(task):
        out.say((wording.CONTENT_OFF, "yellow"))


def _follow(run: str, where: str | None, headers: list[str] | None, service: str | None, full: bool) -> None:
    """A terminal is redrawn each time. Anything else gets the tree again whenever a step has started or ended."""
    with TerminalReport() as diagnostics:
        (task,) = options.read_runs([run], where, headers, service, diagnostics)
    # `last` must go on meaning this task when newer ones start.
    run = (task.task_id or task.trace.id) if run.strip() == "last" else run
    out, shown = Terminal(), None
    while True:
        state = (task.is_running, [(span.id, span.unfinished) for span in task.spans])
        is_over = task.is_running is False
        if out.is_terminal or state != shown:
            steps = steps_of(task)
            with out:
                if out.is_terminal:
                    out.clear()
                    # The heading says what the task waits on, so it must not scroll away.
                    steps = steps if is_over or full else steps[-max(3, out.height - 14) :]
                elif shown:
                    out.row()
                _print_task(out, task, steps, full)
        if is_over:
            return
        shown = state
        time.sleep(_FOLLOW_SECONDS)
        (task,) = options.read_runs([run], where, headers, service, Diagnostics())


def print_tree(source: str, run: str) -> None:
    command(run, where=source)


def _show_conversation(
    conversation_id: str, where: str | None, headers: list[str] | None, service: str | None, as_json: bool
) -> None:
    # Imported late, so that a plain `show` starts sooner.
    from taskspan._reading.query.search import find_whole_tasks
    from taskspan._views.terminal.listing import QuestionAndAnswer, print_conversation

    with TerminalReport() as diagnostics:
        store = options.store_of(where, headers, service, diagnostics)
        tasks = find_whole_tasks(store, Filter(conversation=conversation_id), diagnostics)
        exchanges = [QuestionAndAnswer(task, dialogue.question(task), dialogue.answer(task)) for task in tasks]
    if not exchanges:
        raise CommandError(f"{store.name} has no conversation {conversation_id!r}{store.reach}")
    if as_json:
        described = [
            describe_task(each.task) | {"question": each.question, "answer": each.answer} for each in exchanges
        ]
        Terminal().json({"conversation_id": conversation_id, "tasks": described, "warnings": diagnostics.warnings})
    else:
        print_conversation(Terminal(), conversation_id, exchanges)


def _show_step(out: Terminal, task: TaskTree, step: Node, as_json: bool) -> None:
    content = describe_content(step, Inputs(task.trace), whole=True)
    if as_json:
        out.json({"task_id": task.task_id, "trace_id": task.trace.id} | describe_step(step) | content)
        return
    out.say((f"{step.id} {step.label}", "bold"))
    model = step.span.subject if step.span.kind == "model" else ""
    out.say((", ".join(filter(None, (model, *wording.columns(step)))), "dim"))
    if step.span.failed:
        out.say((f"✗ {wording.error_line(step)}", "red"))
    for name, detail in step.span.symptom_events():
        out.say((f"! {name}: {detail}", "yellow"))
    out.row()
    tree.print_sections(out, wording.sections(content, whole=True))
