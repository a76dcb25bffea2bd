"""`taskspan case`: turn a task into a pytest test and a masked tape.

The tape's lines are cut from a recorded tape if there is one, and are otherwise rebuilt from the trace.
"""

import keyword
import os
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from taskspan._base.environment import recording_folder
from taskspan._cli import options, tapes
from taskspan._cli.errors import CommandError, writing
from taskspan._cli.user_code import CODE, load_function
from taskspan._content.marks import PSEUDONYM, WITHHELD_VALUE
from taskspan._content.masker import Masker
from taskspan._evals import case_file
from taskspan._evals.case_options import tools_with_subagents
from taskspan._evals.tape_excerpts import lines_from_tape, lines_from_trace
from taskspan._evals.tape_masking import masked_lines
from taskspan._files import suffixes
from taskspan._files.folder import own_files
from taskspan._reading.diagnostics import ReadError
from taskspan._reading.tree.nodes import steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._replay.recorder import as_line, header
from taskspan._replay.tape import entries
from taskspan._replay.tape.blank_files import BLANK_FILE
from taskspan._replay.tape.reader import RecordedAgent, Tape, TapeError, agent_labels, is_label, listed
from taskspan._replay.tape.tape_folder import TAPES, tapes_named
from taskspan._views.terminal.console import Terminal, TerminalReport
from taskspan._views.units import counted

_MASKING = "Masking"
# These mark binary data on a tape: the source of an image or a document, and Python's bytes or bytearray.
_BINARY_MARKS = ('"type":"base64"', '"$":"byte')


class _TapeExcerpt(NamedTuple):
    """The part of a tape that a case needs, before masking."""

    lines: list[entries.Entry]
    sensitive: list[str]
    """The values that the application declared sensitive."""
    missing: list[str]
    """Sentences that tell the user what the lines lack."""
    withheld_tools: Collection[str] = ()
    other_lines: Sequence[entries.Entry] = ()
    """The rest of the task, if one agent was picked."""


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help=f"{options.RUN_HELP} Or a tape's file.")],
    tape_folder: Annotated[
        Path | None,
        typer.Option(
            "--tapes", metavar="FOLDER", help="Where the service keeps tapes.", show_default="TASKSPAN_RECORD"
        ),
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent, such as researcher#2.")] = None,
    entry: Annotated[str | None, typer.Option(metavar=CODE, help="The function that the test is to call.")] = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write.")] = Path("cases"),
    force: Annotated[bool, typer.Option("--force", help="Replace the files if they exist.")] = False,
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Mask this too. Repeatable.", rich_help_panel=_MASKING)
    ] = None,
    masker: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="The service's own Masker.", rich_help_panel=_MASKING)
    ] = None,
    keep_data: Annotated[
        bool,
        typer.Option(
            "--keep-data", help="Keep images, documents, bytes and exceptions' attributes.", rich_help_panel=_MASKING
        ),
    ] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Do not mask the tape.", rich_help_panel=_MASKING)] = False,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """Write a pytest test and its masked tape from a task. With no tape of the task, the trace is used."""
    if raw and (sensitive or masker):
        raise CommandError("--raw masks nothing, so it cannot go with --sensitive or --masker")
    if entry is not None:
        entry = entry.strip()
        if not _is_function_name(entry):
            raise CommandError(f"write {entry!r} as module:function, as in app.agents:research")
    rules = load_function(masker) if masker else Masker()
    if not isinstance(rules, Masker):
        raise CommandError(f"{masker} is not a taskspan.Masker")
    if run.endswith(suffixes.TAPE) or os.path.isfile(run):
        excerpt = _from_tape(tapes.read_tape(Path(run)), None, agent)
    else:
        folders = _folders(tape_folder, where)
        try:
            with TerminalReport() as diagnostics:
                (task,) = options.read_runs([run], where, headers, service, diagnostics)
        except ReadError as error:
            excerpt = _without_trace(run.strip(), folders, agent, error)
        else:
            excerpt = _from_task(task, run, folders, agent)
    _check_is_enough(excerpt)
    lines = excerpt.lines if raw else _masked(excerpt, rules, sensitive or [], keep_data)

    name = _name(lines, agent)
    tape_path = out / f"{name}{suffixes.TAPE}"
    test_path = out / f"test_{case_file.identifier(name)}.py"
    for path in (test_path, tape_path):
        if not force and path.exists():
            raise CommandError(f"{path} exists: pass --force to replace it, or another --out")
    tape = b"".join(map(as_line, lines))
    text = tape.decode()
    # Even with --raw, lines that came from a masked trace or tape hold pseudonyms.
    has_pseudonyms = bool(PSEUDONYM.search(text))
    _write(tape_path, header(masked=has_pseudonyms or not raw) + tape, is_private=raw)
    test_source = case_file.source_of(name, tape_path.name, lines, entry, excerpt.missing)
    _write(test_path, test_source.encode(), is_private=raw)

    terminal = Terminal()
    terminal.row(f"Wrote {test_path}")
    terminal.row(f"Wrote {tape_path}")
    for line in [*excerpt.missing, *_live_tool_notes(lines), *_privacy_notes(text, raw, keep_data)]:
        terminal.say((line, "yellow"))
    terminal.say(f"The test fails until you write {'its assertion' if entry else 'the call and its assertion'}.")
    terminal.row(f"Run it with: python -m pytest {shlex.quote(str(test_path))}")


def _masked(excerpt: _TapeExcerpt, masker: Masker, also_sensitive: list[str], keep_data: bool) -> list[entries.Entry]:
    """Mask the excerpt. Refuse one that cannot play without an agent whose content is off."""
    try:
        lines = masked_lines(
            excerpt.lines,
            masker,
            excerpt.sensitive + also_sensitive,
            excerpt.withheld_tools,
            other_lines=excerpt.other_lines,
            keep_data=keep_data,
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CommandError(f"the tape has a damaged value that cannot be masked ({type(error).__name__})") from None
    for line in lines:
        if isinstance(line, entries.AgentLine) and line.content_off:
            raise CommandError(
                f'agent {line.name} ran under content="off", so a case to commit must not hold what it saw. Pick '
                "another agent with --agent, or pass --raw for a private case"
            )
    return lines


def _is_function_name(name: str) -> bool:
    """Return whether `name` has the form `module:function`. The name becomes Python source in the test."""
    if name.count(":") != 1:
        return False
    parts = re.split("[.:]", name)
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)


def _folders(given: Path | None, where: str | None) -> list[Path]:
    """Return the folders in which to look for a task's tape, in order."""
    if given:
        if not given.is_dir():
            raise CommandError(f"--tapes {given} is not a folder")
        return [given]
    usual = (recording_folder(), where or options.DEFAULT_FOLDER, "tapes")
    return [Path(folder).expanduser() for folder in usual if folder]


def _from_task(task: TaskTree, run: str, folders: list[Path], agent: str | None) -> _TapeExcerpt:
    """Cut the excerpt from the task's tape, which is named after its trace. Without a tape, use the trace."""
    task = options.only_task(task, run)
    for folder in folders:
        path = folder / f"{task.trace.id}{suffixes.TAPE}"
        if os.path.isfile(path):
            tape = tapes.read_tape(path)
            if any(node.entry.task_id == task.task_id for node in tape.agents):
                return _from_tape(tape, task.task_id, agent)
    return _from_trace(task, agent)


def _without_trace(run: str, folders: list[Path], agent: str | None, error: ReadError) -> _TapeExcerpt:
    """Cut the excerpt from the newest tape of a run whose trace cannot be read, as when a sampler dropped it."""
    for folder in filter(os.path.isdir, folders):
        paths = tapes_named(run, [file.path for file in own_files(folder, TAPES)])
        if not paths:
            continue
        newest = max(paths, key=os.path.getmtime)
        if len(paths) > 1:
            Terminal().say(f"Task {run} has {len(paths)} tapes. This case is from the newest, {newest}.")
        tape = tapes.read_tape(newest)
        is_task_id = any(node.entry.task_id == run for node in tape.agents)
        return _from_tape(tape, run if is_task_id else None, agent)
    raise CommandError(f"{error}; no tape of it was found either (--tapes names their folder)")


def _check_is_enough(excerpt: _TapeExcerpt) -> None:
    """Refuse an excerpt that has nothing to start an agent with, and nothing to answer it with."""
    for line in excerpt.lines:
        if isinstance(line, entries.ToolLine | entries.ResponseLine):
            return
        if isinstance(line, entries.AgentLine) and line.brief is not None:
            return
    raise CommandError(
        "there is too little to make a test: no brief, tool result or model response of this task was recorded. Name "
        "the folder of its tape with --tapes. To record later tasks, set TASKSPAN_RECORD or turn content on. Neither "
        'records an agent with content="off"'
    )


def _live_tool_notes(lines: list[entries.Entry]) -> list[str]:
    """Warn that the test really runs the tools that start subagents, if the excerpt has any."""
    names = tools_with_subagents(lines)
    if not names:
        return []
    return [f"So that the subagents run, the test has these in live_tools, and runs them for real: {', '.join(names)}."]


def _from_trace(task: TaskTree, agent: str | None) -> _TapeExcerpt:
    """Rebuild the lines of the named agent, or of the task's first, from the spans."""
    steps = steps_of(task)
    agents = [step for step in steps if step.span.kind == "agent"]
    by_start = sorted(agents, key=lambda step: step.span.start)
    labels = agent_labels([step.span.subject for step in by_start])
    if agent:
        agents = [step for step, label in zip(by_start, labels, strict=True) if is_label(agent, label)]
    if not agents:
        raise CommandError(f"name one of this task's agents with --agent; it has {', '.join(labels) or 'none'}")
    lines, missing = lines_from_trace(steps, agents[0])
    no_tape = (
        "No tape of this task was found (--tapes names their folder), so this one is made from the trace. It has no "
        "requests or responses, so the model must be live, and its values are plain JSON, masked as in the trace."
    )
    return _TapeExcerpt(lines, [], [no_tape, *missing])


def _from_tape(tape: Tape, task_id: str | None, agent: str | None) -> _TapeExcerpt:
    """Cut out one agent, one task or, if neither is named, everything. Tasks that share a trace share its tape."""
    tops = [node for node in tape.agents if node.parent is None]
    if task_id is not None:
        tops = [node for node in tops if node.entry.task_id == task_id]
    nodes = [node for top in tops for node in top.and_below()]
    sensitive = [value for node in nodes for value in node.entry.sensitive]
    if task_id is None:
        tops.append(tape.outside)
    lines = lines_from_tape(tape, tops)
    other_lines = []
    if agent is not None:
        whole_task = lines
        lines = lines_from_tape(tape, [_pick(tape, nodes, agent)])
        picked = set(map(id, lines))
        other_lines = [line for line in whole_task if id(line) not in picked]
    inferred = sorted({line.name for line in lines if isinstance(line, entries.InferredLine)})
    missing = [f"Tool {name} had no @taskspan.tool or call_tool: add one, and give it a stub." for name in inferred]
    return _TapeExcerpt(lines, sensitive, missing, tape.withheld_tools, other_lines)


def _pick(tape: Tape, nodes: list[RecordedAgent], name: str) -> RecordedAgent:
    """Return the single agent among `nodes` that `name` picks out."""
    try:
        matching = [node for node in tape.pick(name) if node in nodes]
    except TapeError:
        matching = []
    if len(matching) != 1:
        raise CommandError(f"name one of this task's agents with --agent; it has {listed(nodes)}")
    return matching[0]


def _name(lines: list[entries.Entry], agent: str | None) -> str:
    """Name the case's files. The name comes from the masked lines, since a task's id may be someone's address."""
    task_ids = (line.task_id for line in lines if isinstance(line, entries.AgentLine))
    task_id = next(task_ids, None) or "task"
    words = task_id[:60]
    if agent:
        words += f"-{agent[:30]}"
    return re.sub("[^A-Za-z0-9_]+", "-", words).strip("-") or "task"


def _write(path: Path, data: bytes, is_private: bool) -> None:
    """Write a new file in place of any old one, so that a private file is never readable by others."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(0o600 if is_private else 0o666)
        path.write_bytes(data)


def _privacy_notes(tape: str, raw: bool, keep_data: bool) -> list[str]:
    """Return the warnings about personal data that the written files may still hold."""
    if raw:
        return ["Neither file is masked: do not commit them."]
    count = len({match.group() for match in PSEUDONYM.finditer(tape)})
    notes = [
        f"Masked {counted(count, 'value')}. A name or an address that stands only in prose is not found: read both "
        "files before you commit them, and name what is left with --sensitive."
    ]
    if WITHHELD_VALUE in tape:
        notes.append(
            f'{WITHHELD_VALUE} stands for what traces leave out: the values of a tool with content="off", a field '
            "that its class hides, or an exception's attribute. If the test needs such a value, give the tool a stub."
        )
    if BLANK_FILE.search(tape):
        notes.append("Images, documents and bytes were replaced by blank ones. If the test needs them: --keep-data.")
    if keep_data and any(mark in tape for mark in _BINARY_MARKS):
        notes.append("The tape holds images, documents or bytes. Those that are not text are not masked.")
    return notes
