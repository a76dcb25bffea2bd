"""`taskspan show`: one run as a tree, a page or JSON, one step in full, or the tasks of a conversation.

`command` checks the flags, reads the run, and calls one function for each form of output. The plain form is
`_print_task`. A run is read as a `TaskTree`, and each of its steps (an agent, a model call or a tool call) is a `Node`.
"""

import time
from pathlib import Path
from typing import Annotated

import typer

from taskspan._cli import options
from taskspan._cli.errors import CommandError, writing
from taskspan._reading.diagnostics import Diagnostics
from taskspan._reading.query.filters import Filter
from taskspan._reading.times import use_zone
from taskspan._reading.tree import dialogue
from taskspan._reading.tree.inputs import Inputs
from taskspan._reading.tree.nodes import Node, find_step, steps_of, without_asgi_events
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import wording
from taskspan._views.as_json import describe_content, describe_score, describe_step, describe_task, unanswered_tools
from taskspan._views.terminal import tree
from taskspan._views.terminal.console import Terminal, TerminalReport

_FOLLOW_SECONDS = 1.0
# While a task runs, `--follow` leaves this many rows of the terminal for the heading, and shows at least so many steps.
_HEADING_ROWS = 14
_FEWEST_STEPS = 3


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
    zone: options.Zone = None,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """Show a run as a tree, with time, tokens, cost and stop reason on each step."""
    use_zone(zone)
    if follow:
        if as_json or html or step is not None or conversation is not None:
            raise CommandError("--follow redraws the tree: leave out --json, --html, --step and --conversation")
        _follow(run, where, headers, service, full)
        return
    if conversation is not None:
        if run != "last" or step is not None or html:
            raise CommandError("--conversation shows several tasks: leave out RUN, --step and --html")
        _show_conversation(conversation.strip(), where, headers, service, as_json)
        return
    if step is not None and html:
        raise CommandError("--html writes the whole run: leave out --step")

    # The report prints what went wrong in reading, such as a damaged line, on standard error.
    with TerminalReport() as diagnostics:
        (task,) = options.read_runs([run], where, headers, service, diagnostics)
    out = Terminal()
    steps = steps_of(task)
    if html:
        _write_html(out, html, task, _drawn(steps, full), diagnostics.warnings, as_json)
    elif step is not None:
        _show_step(out, task, find_step(steps, step), as_json)
    elif as_json:
        _print_json(out, task, steps, diagnostics.warnings, full)
    else:
        _print_task(out, task, _drawn(steps, full), full)


def _drawn(steps: list[Node], full: bool) -> list[Node]:
    """Return the steps that get a row in the tree or on the page."""
    return steps if full else without_asgi_events(steps)


def _write_html(
    out: Terminal, path: Path, task: TaskTree, steps: list[Node], warnings: list[str], as_json: bool
) -> None:
    # This is imported late, so that a plain `show` starts sooner.
    from taskspan._views.html.page import write_page

    with writing(path):
        write_page(path, task, steps, warnings)
    if as_json:
        out.json({"html": str(path), **describe_task(task), "warnings": warnings})
    else:
        out.say(f"Wrote {path}")


def _print_json(out: Terminal, task: TaskTree, steps: list[Node], warnings: list[str], full: bool) -> None:
    """Print the task with its scores and steps. With `full`, each step has its content too."""
    inputs = Inputs(task.trace)
    described_steps = []
    for step in steps:
        described = describe_step(step)
        if full:
            described = described | describe_content(step, inputs, whole=False)
        described_steps.append(described)
    scores = [describe_score(score) for score in task.scores]
    details = {"unanswered": unanswered_tools(steps), "score_details": scores, "warnings": warnings}
    out.json(describe_task(task) | details | {"steps": described_steps})


def _print_task(out: Terminal, task: TaskTree, steps: list[Node], full: bool) -> None:
    """Print the heading and the tree, which is all that a plain `show` prints."""
    tree.print_heading(out, task)
    out.row()
    tree.print_steps(out, task, steps, full=full)
    if full and not wording.has_content(task):
        out.say((wording.CONTENT_OFF, "yellow"))


def _follow(run: str, where: str | None, headers: list[str] | None, service: str | None, full: bool) -> None:
    """Read and print the run again and again, until it is known to be over.

    A terminal is redrawn each time. A pipe or a file gets the tree again only when a step has started or ended.
    """
    with TerminalReport() as diagnostics:
        (task,) = options.read_runs([run], where, headers, service, diagnostics)
    if run.strip() == "last":
        # `last` must go on meaning this task when newer ones start.
        run = task.task_id or task.trace.id
    out = Terminal()
    shown_state = None
    while True:
        state = (task.is_running, [(span.id, span.unfinished) for span in task.spans])
        # `is_running` is `None` where the trace cannot tell.
        is_over = task.is_running is False
        if out.is_terminal or state != shown_state:
            steps = _drawn(steps_of(task), full)
            # Inside `with`, the output is written in one piece.
            with out:
                if out.is_terminal:
                    out.clear()
                    if not is_over and not full:
                        # The heading says what the task waits on, so it must not scroll away.
                        visible_steps = max(_FEWEST_STEPS, out.height - _HEADING_ROWS)
                        steps = steps[-visible_steps:]
                elif shown_state:
                    out.row()
                _print_task(out, task, steps, full)
        if is_over:
            return
        shown_state = state
        time.sleep(_FOLLOW_SECONDS)
        # Only the first read prints its warnings, which would otherwise repeat each second.
        (task,) = options.read_runs([run], where, headers, service, Diagnostics())


def print_tree(source: str, run: str) -> None:
    """Print what `taskspan show RUN --from SOURCE` prints."""
    command(run, where=source)


def _show_conversation(
    conversation_id: str, where: str | None, headers: list[str] | None, service: str | None, as_json: bool
) -> None:
    """Print the question and the answer of each task in a conversation."""
    # Imported late, so that a plain `show` starts sooner.
    from taskspan._reading.query.search import find_whole_tasks
    from taskspan._views.terminal.listing import QuestionAndAnswer, print_conversation

    with TerminalReport() as diagnostics:
        store = options.store_of(where, headers, service, diagnostics)
        tasks = find_whole_tasks(store, Filter(conversation=conversation_id), diagnostics)
        exchanges = [QuestionAndAnswer(task, dialogue.question(task), dialogue.answer(task)) for task in tasks]
        diagnostics.drop_routine_notes()
    if not exchanges:
        raise CommandError(f"{store.name} has no conversation {conversation_id!r}{store.reach}")
    if as_json:
        described = [
            describe_task(exchange.task) | {"question": exchange.question, "answer": exchange.answer}
            for exchange in exchanges
        ]
        Terminal().json({"conversation_id": conversation_id, "tasks": described, "warnings": diagnostics.warnings})
    else:
        print_conversation(Terminal(), conversation_id, exchanges)


def _show_step(out: Terminal, task: TaskTree, step: Node, as_json: bool) -> None:
    """Print one step with all of its content. For a model call, that includes the whole input."""
    content = describe_content(step, Inputs(task.trace), whole=True)
    if as_json:
        out.json({"task_id": task.task_id, "trace_id": task.trace.id} | describe_step(step) | content)
        return
    out.say((f"{step.id} {step.label}", "bold"))
    model = step.span.subject if step.span.kind == "model" else ""
    figures = [model, *wording.columns(step)]
    out.say((", ".join(figure for figure in figures if figure), "dim"))
    if step.span.failed:
        out.say((f"✗ {wording.error_line(step)}", "red"))
    for name, detail in step.span.symptom_events():
        out.say((f"! {name}: {detail}", "yellow"))
    out.row()
    tree.print_sections(out, wording.sections(content, whole=True))
