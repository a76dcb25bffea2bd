"""`taskspan prune`: delete trace files and tapes by age, task or user.

Only files that taskspan wrote are deleted, and always whole. Any other file that holds the task or the user is
reported as a failure, so that nobody takes the data for erased.
"""

from pathlib import Path
from typing import Annotated

import typer

from taskspan import semconv as sc
from taskspan._base.environment import recording_folder
from taskspan._cli import options
from taskspan._cli.errors import CommandError
from taskspan._files.folder import TRACES, Kind, OwnFile, own_files, own_files_below
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.lookup import is_url, traces_named
from taskspan._reading.query.score_join import scores_of_traces
from taskspan._reading.stores.files import Files
from taskspan._reading.stores.store import Query, Term
from taskspan._reading.times import moment, use_zone
from taskspan._replay.tape.tape_folder import SHORTEST_PREFIX, TAPES, tapes_named, task_ids_on, users_on
from taskspan._views import units
from taskspan._views.terminal.console import Terminal, TerminalReport

_OUT_OF_REACH = "This command cannot reach a back end, the spool, a case or a tape that you named yourself."


def command(
    older_than: Annotated[
        str | None,
        typer.Option("--older-than", metavar="AGE", help="Files last written before this age (30d) or date."),
    ] = None,
    task: Annotated[
        str | None, typer.Option("--task", metavar="RUN", help="The files of this task id, or of one run.")
    ] = None,
    user: Annotated[
        str | None, typer.Option("--user", metavar="ID", help="The tasks of this user, with their scores and tapes.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")] = False,
    as_json: options.Json = False,
    zone: options.Zone = None,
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
    use_zone(zone)
    before_ns = moment(older_than, "--older-than")
    if tapes is None and user is not None:
        tapes = _existing_tape_folder()
    if user is not None and tapes and where == options.DEFAULT_FOLDER and not Path(where).exists():
        # A service that sends its traces to a back end has only the folder of tapes.
        where = str(tapes)
    candidates = _candidates(Path(where), tapes)

    to_delete = candidates
    if before_ns is not None:
        to_delete = [file for file in candidates if file.modified < before_ns / 1e9]
    failures = []
    name = user if task is None else task
    with TerminalReport() as diagnostics:
        if name is not None:
            own_paths = [file.path for file in candidates]
            if task is None:
                matching = _files_of_user(name.strip(), where, own_paths, diagnostics)
                reach = _describe_reach(where, tapes, own_paths, matching)
                if not matching:
                    raise CommandError(f"found no task of user {name.strip()!r}. {reach}")
                diagnostics.note(reach)
            else:
                matching = _files_of_task(name.strip(), where, own_paths, diagnostics)
            to_delete = [file for file in to_delete if file.path in matching]
            for path in sorted(matching - set(own_paths)):
                failures.append(f"{path} holds spans of {name} too, but taskspan did not write it")

    deleted = []
    for file in to_delete:
        try:
            if not dry_run:
                file.delete()
            deleted.append(file)
        except OSError as error:
            failures.append(f"cannot delete {file.path}: {error.strerror}")
    _print(deleted, len(candidates), dry_run, as_json)
    if len(failures) > 1:
        raise CommandError(f"{failures[0]} (and {len(failures) - 1:,} more)")
    if failures:
        raise CommandError(failures[0])


def _existing_tape_folder() -> Path | None:
    """Return the folder of tapes that TASKSPAN_RECORD names, if it exists."""
    name = recording_folder()
    if not name:
        return None
    folder = Path(name).expanduser()
    return folder if folder.is_dir() else None


def _candidates(source: Path, tape_folder: Path | None) -> list[OwnFile]:
    """List all the files that may be deleted. A tape is listed once, even if the two folders overlap."""
    files = _own_files(source.expanduser())
    if tape_folder:
        listed = {file.path.resolve() for file in files}
        tapes = _own_files(tape_folder.expanduser(), (TAPES,))
        files += [tape for tape in tapes if tape.path.resolve() not in listed]
    return files


def _own_files(path: Path, kinds: tuple[Kind, ...] = (TRACES, TAPES)) -> list[OwnFile]:
    """List the files that taskspan wrote, at or below `path`."""
    if not path.exists():
        raise CommandError(f"there is no folder {path}")
    if not path.is_dir():
        return [file for kind in kinds for file in own_files(path.parent, kind) if file.path == path]
    return own_files_below(path, kinds)


def _files_of_task(task: str, where: str, own_paths: list[Path], diagnostics: Diagnostics) -> set[Path]:
    """Find a task's trace files and tapes. A tape is named after its trace, which may be elsewhere or already gone."""
    tapes = [path for path in own_paths if path.name.endswith(TAPES.suffix)]
    try:
        traces = _traces_of(task, where, diagnostics)
    except ReadError:
        matching = set(tapes_named(task, tapes))
        if not matching:
            raise
        return matching
    matching = {tape for tape in tapes if task in task_ids_on(tape)}
    matching |= {tape for tape in tapes if tape.name.removesuffix(TAPES.suffix) in traces}
    for paths in traces.values():
        matching.update(map(Path, paths))
    return matching


def _traces_of(task: str, where: str, diagnostics: Diagnostics) -> dict[str, list[str]]:
    """Map the id of each trace of the task, and of its scores, to the paths of that trace's files."""
    files = Files(where, diagnostics)
    traces = traces_named(files, task)
    task_ids = sorted(set().union(*traces.values()))
    # Otherwise a short task id that is not there, such as 42, would delete a trace whose id happens to start so.
    if task not in (*task_ids, "last") and len(task) < SHORTEST_PREFIX:
        raise CommandError(f"{files.name} has no task {task!r}; of a trace id, give {SHORTEST_PREFIX} digits or more")
    if len(task_ids) > 1:
        diagnostics.note(f"a file goes whole, and these hold several tasks: {', '.join(task_ids)}")
    scores = [span.trace_id for span in scores_of_traces(files, task_ids, traces)]
    return {trace_id: files.paths_of(trace_id) for trace_id in [*traces, *scores]}


def _files_of_user(user: str, where: str, own_paths: list[Path], diagnostics: Diagnostics) -> set[Path]:
    """Find the user's traces and tapes, and the scores that were given to those tasks by id."""
    users_by_tape = {path: users_on(path) for path in own_paths if path.name.endswith(TAPES.suffix)}
    matching = {tape for tape, users in users_by_tape.items() if user in users}
    trace_ids = {tape.name.removesuffix(TAPES.suffix) for tape in matching}
    task_ids: set[str] = set()
    other_users: set[str] = set()
    for tape in matching:
        other_users |= users_by_tape[tape] - {user}
        if users_by_tape[tape] == {user}:
            task_ids |= task_ids_on(tape)
    files = Files(where, diagnostics)
    for spans in files.search(Query(terms=(Term((sc.USER_ID,), user),))):
        user_spans = [span for span in spans if span.user_id == user]
        if user_spans:
            trace_ids.add(user_spans[0].trace_id)
            task_ids |= {span.task_id for span in user_spans if span.task_id}
            other_users |= {span.user_id for span in spans if span.user_id} - {user}
    if not trace_ids:
        return set()
    if other_users:
        diagnostics.note(f"a file goes whole, and these also hold spans of: {', '.join(sorted(other_users))}")
    scores = scores_of_traces(files, task_ids, trace_ids)
    score_trace_ids = {span.trace_id for span in scores if span.user_id in (None, user)}
    matching |= _tapes_of(trace_ids, task_ids, own_paths, users_by_tape)
    for trace_id in trace_ids | score_trace_ids:
        matching.update(map(Path, files.paths_of(trace_id)))
    return matching


def _tapes_of(
    trace_ids: set[str], task_ids: set[str], own_paths: list[Path], users_by_tape: dict[Path, set[str]]
) -> set[Path]:
    """Find the tapes of one user's traces and tasks.

    Another user's task may have the same id, so task ids decide only for a tape with no user whose own trace is gone.
    """
    stored_trace_ids = {path.stem for path in own_paths if path not in users_by_tape}
    matching = set()
    for tape, users in users_by_tape.items():
        trace_id = tape.name.removesuffix(TAPES.suffix)
        trace_is_gone = trace_id not in stored_trace_ids
        if trace_id in trace_ids or (trace_is_gone and not users and task_ids & task_ids_on(tape)):
            matching.add(tape)
    return matching


def _describe_reach(where: str, tape_folder: Path | None, own_paths: list[Path], matching: set[Path]) -> str:
    """Say where an erasure looked and what it cannot reach, so that nobody takes the rest for erased."""
    tapes = {path for path in own_paths if path.name.endswith(TAPES.suffix)}
    trace_ids = {path.stem for path in own_paths if path not in tapes}
    folders = where
    if tape_folder and tape_folder.resolve() != Path(where).resolve():
        folders += f" and {tape_folder}"
    counts = f"{units.counted(len(own_paths) - len(tapes), 'trace file')} and {units.counted(len(tapes), 'tape')}"
    sentences = [f"Looked at {counts} in {folders}.", _OUT_OF_REACH]
    if not tapes:
        sentences.append("If you record tapes, name their folder with --tapes.")
    without_trace = (tape for tape in tapes - matching if tape.name.removesuffix(TAPES.suffix) not in trace_ids)
    unknown = sum(1 for tape in without_trace if not users_on(tape))
    if unknown:
        sentences.append(f"It cannot tell the user of {units.counted(unknown, 'tape')} with no user id and no trace.")
    return " ".join(sentences)


def _print(deleted: list[OwnFile], total: int, dry_run: bool, as_json: bool) -> None:
    out = Terminal()
    size = sum(file.size for file in deleted)
    if as_json:
        out.json({"dry_run": dry_run, "files": [str(file.path) for file in deleted], "bytes": size})
        return
    for file in deleted:
        out.row(str(file.path))
    verb = "Would delete" if dry_run else "Deleted"
    out.say(f"{verb} {len(deleted):,} of {units.counted(total, 'file')}, {size / 1e6:,.2f} MB.")
