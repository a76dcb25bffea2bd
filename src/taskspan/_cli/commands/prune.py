"""`taskspan prune`."""

from pathlib import Path
from typing import Annotated

import typer

from taskspan import semconv as sc
from taskspan._base.environment import variable
from taskspan._cli import options
from taskspan._cli.errors import CommandError
from taskspan._files.folder import TRACES, Kind, OwnFile, own_files, own_files_below
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.lookup import is_url, traces_named
from taskspan._reading.query.score_join import scores_of_traces
from taskspan._reading.stores.files import Files
from taskspan._reading.stores.store import Query, Term
from taskspan._reading.times import moment
from taskspan._replay.tape.tape_folder import TAPES, task_ids_on
from taskspan._views import units
from taskspan._views.terminal.console import Terminal, TerminalReport

_SHORTEST_PREFIX = 8


def command(
    older_than: Annotated[
        str | None,
        typer.Option("--older-than", metavar="AGE", help="Files last written before this age (30d) or UTC date."),
    ] = None,
    task: Annotated[
        str | None, typer.Option("--task", metavar="RUN", help="The files of this task id, or of one run.")
    ] = None,
    user: Annotated[
        str | None, typer.Option("--user", metavar="ID", help="The tasks of this user, with their scores and tapes.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")] = False,
    as_json: options.Json = False,
    where: Annotated[
        str, typer.Option("--from", metavar="PATH", help="A folder of trace files, or one file.")
    ] = options.DEFAULT_FOLDER,
    tapes: Annotated[
        Path | None,
        typer.Option(
            "--tapes",
            metavar="FOLDER",
            help="A folder of tapes to delete from too.",
            show_default="TASKSPAN_RECORD, with --user",
        ),
    ] = None,
) -> None:
    """Delete trace files, and the tapes of TASKSPAN_RECORD, by age, task or user. No other file is deleted."""
    if older_than is None and task is None and user is None:
        raise CommandError("say what to delete, with --older-than, --task or --user")
    if task is not None and user is not None:
        raise CommandError("give either --task or --user")
    if where == "-" or is_url(where):
        raise CommandError("prune deletes files: --from must be a folder or a file")
    before = moment(older_than, "--older-than")
    ours = _own_files(Path(where).expanduser())
    recorded = (
        Path(variable("TASKSPAN_RECORD")).expanduser() if user is not None and variable("TASKSPAN_RECORD") else None
    )
    if tapes := tapes or (recorded if recorded and recorded.is_dir() else None):
        known = {file.path.resolve() for file in ours}
        ours += [file for file in _own_files(tapes.expanduser(), (TAPES,)) if file.path.resolve() not in known]
    chosen = [file for file in ours if before is None or file.modified < before / 1e9]
    failures = []
    with TerminalReport() as diagnostics:
        if (name := (user if task is None else task)) is not None:
            files_of = _files_of_user if task is None else _files_of_task
            holding = files_of(name.strip(), where, [file.path for file in ours], diagnostics)
            chosen = [file for file in chosen if file.path in holding]
            foreign = sorted(holding - {file.path for file in ours})
            failures += [f"{path} holds spans of {name} too, but taskspan did not write it" for path in foreign]
    deleted = []
    for file in chosen:
        try:
            if not dry_run:
                file.delete()
            deleted.append(file)
        except OSError as error:
            failures.append(f"cannot delete {file.path}: {error.strerror}")
    _print(deleted, len(ours), dry_run, as_json)
    if failures:
        raise CommandError(failures[0] + (f" (and {len(failures) - 1:,} more)" if failures[1:] else ""))


def _own_files(path: Path, kinds: tuple[Kind, ...] = (TRACES, TAPES)) -> list[OwnFile]:
    if not path.exists():
        raise CommandError(f"there is no folder {path}")
    if not path.is_dir():
        return [file for kind in kinds for file in own_files(path.parent, kind) if file.path == path]
    return own_files_below(path, kinds)


def _files_of_task(task: str, where: str, ours: list[Path], diagnostics: Diagnostics) -> set[Path]:
    """A tape is named after its trace, which may be in another folder or already gone."""
    tapes = [path for path in ours if path.name.endswith(TAPES.suffix)]
    found = {tape for tape in tapes if task in task_ids_on(tape)}
    try:
        traces = _traces_of(task, where, diagnostics)
    except ReadError:
        by_id = {tape for tape in tapes if len(task) >= _SHORTEST_PREFIX and tape.name.startswith(task.lower())}
        if not found and len(by_id) != 1:
            raise
        return found or by_id
    found |= {tape for tape in tapes if tape.name.removesuffix(TAPES.suffix) in traces}
    return found | {Path(path) for paths in traces.values() for path in paths}


def _traces_of(task: str, where: str, diagnostics: Diagnostics) -> dict[str, list[str]]:
    files = Files(where, diagnostics)
    traces = traces_named(files, task)
    task_ids = sorted(set().union(*traces.values()))
    # Else a short task id that is not there, such as 42, would delete a trace whose id happens to start so.
    if task not in (*task_ids, "last") and len(task) < _SHORTEST_PREFIX:
        raise CommandError(f"{files.name} has no task {task!r}; of a trace id, give {_SHORTEST_PREFIX} digits or more")
    if len(task_ids) > 1:
        diagnostics.note(f"a file goes whole, and these hold several tasks: {', '.join(task_ids)}")
    scores = [span.trace_id for span in scores_of_traces(files, task_ids, traces)]
    return {trace_id: files.paths_of(trace_id) for trace_id in [*traces, *scores]}


def _files_of_user(user: str, where: str, ours: list[Path], diagnostics: Diagnostics) -> set[Path]:
    """Every trace with a span of the user, the scores that were given to its tasks by id, and their tapes."""
    files = Files(where, diagnostics)
    trace_ids, task_ids, others = set(), set(), set()
    for spans in files.search(Query(terms=(Term((sc.USER_ID,), user),))):
        if own := [span for span in spans if span.user_id == user]:
            trace_ids.add(own[0].trace_id)
            task_ids |= {span.task_id for span in own if span.task_id}
            others |= {span.user_id for span in spans if span.user_id} - {user}
    if not trace_ids:
        raise CommandError(f"{files.name} has no task of user {user!r}")
    if others:
        diagnostics.note(f"a file goes whole, and these also hold spans of: {', '.join(sorted(others))}")
    scores = {span.trace_id for span in scores_of_traces(files, task_ids, trace_ids) if span.user_id in (None, user)}
    tapes = {path: path.name.removesuffix(TAPES.suffix) for path in ours if path.name.endswith(TAPES.suffix)}
    # Another user's task may have the same id, so the ids on a tape decide only if its own trace is gone.
    traced = {path.stem for path in ours if path not in tapes}
    found = {
        tape
        for tape, name in tapes.items()
        if name in trace_ids or (name not in traced and task_ids & task_ids_on(tape))
    }
    return found | {Path(path) for trace_id in trace_ids | scores for path in files.paths_of(trace_id)}


def _print(deleted: list[OwnFile], ours: int, dry_run: bool, as_json: bool) -> None:
    out, size = Terminal(), sum(file.size for file in deleted)
    if as_json:
        out.json({"dry_run": dry_run, "files": [str(file.path) for file in deleted], "bytes": size})
        return
    for file in deleted:
        out.row(str(file.path))
    verb = "Would delete" if dry_run else "Deleted"
    out.say(f"{verb} {len(deleted):,} of {units.counted(ours, 'file')}, {size / 1e6:,.2f} MB.")
