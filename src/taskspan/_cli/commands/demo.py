"""`taskspan demo`: run the agents of `_demo` under real tracing, for one task or for a whole day."""

import asyncio
import os
import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from rich.progress import Progress

from taskspan import Run, configure, flush, record
from taskspan._cli.commands.show import print_tree
from taskspan._cli.errors import CommandError
from taskspan._demo import agents
from taskspan._demo.clock import Clock
from taskspan._demo.day import Day
from taskspan._files.folder import DEFAULT_FOLDER
from taskspan._sources.anthropic.transport import ClientError
from taskspan._views import units
from taskspan._views.terminal.console import Terminal
from taskspan._views.units import escaped

SERVICE = "taskspan-demo"
MAX_TASKS = 100_000

_DAY_EXAMPLES = (
    "stats --by version --html report.html",
    "cost --by release",
    "stats --by label:tenant",
    "list --worst 10",
)
_NOT_DELIVERED = "the endpoint did not take all the spans, which wait in the spool; `taskspan doctor` says why"


def command(
    directory: Annotated[Path, typer.Option(help="Where to write the trace.")] = Path(DEFAULT_FOLDER),
    endpoint: Annotated[str | None, typer.Option(help="Also send it to this OTLP base URL.")] = None,
    jaeger: Annotated[str, typer.Option(help="Jaeger's UI, for the link.")] = "http://localhost:16686",
    tape: Annotated[Path | None, typer.Option("--record", help="Also write a new tape here, to replay.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Use the real API, which costs a few cents.")] = False,
    tasks: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MAX_TASKS, help="Make a day of N varied tasks instead of one task."),
    ] = None,
) -> None:
    """Run a support agent with two parallel subagents and a planted fault, and show its trace."""
    if tasks is not None:
        if live or tape:
            raise CommandError("--tasks makes a scripted day, and goes with neither --live nor --record")
        _make_day(tasks, directory, endpoint, jaeger)
        return
    if live and not (os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
        raise CommandError("--live needs ANTHROPIC_API_KEY")
    try:
        configure(SERVICE, endpoint=endpoint, directory=directory, content="masked")
    except ValueError as error:
        raise CommandError(str(error)) from None
    agents.live = live
    if not live:
        print("The model is scripted: no key, no network, made-up tokens. The client is real.\n")
    print(f"Question: {agents.QUESTION}")
    run = _run_support_agent(tape)
    print(f"Answer:   {escaped(run.result)}\n")
    delivered = flush()
    path = _trace_file(directory, run)
    print_tree(str(path), run.trace_id)
    print(f"\nTrace: {path}")
    if tape:
        print(f"Tape:  {tape}")
    print("A subagent learned that the parcel is held at customs. To see who dropped that:")
    print(f"  taskspan find last customs{_source_option(directory)}")
    if endpoint and not delivered:
        raise CommandError(_NOT_DELIVERED)
    if endpoint:
        print(f"Jaeger: {jaeger.rstrip('/')}/trace/{run.trace_id}")


def _run_support_agent(tape: Path | None) -> Run:
    """Run the demo's one task, and record it on `tape` if a path is given."""
    try:
        with record(tape) if tape else nullcontext():
            return asyncio.run(agents.support(agents.QUESTION))
    except FileExistsError:
        raise CommandError(f"{tape} exists: delete it, or choose another path") from None
    except OSError as error:
        raise CommandError(f"cannot write {tape}: {error.strerror}") from None
    except ClientError as error:
        raise CommandError(f"the API call failed: {error}") from None


def _make_day(tasks: int, directory: Path, endpoint: str | None, jaeger: str) -> None:
    """Run `tasks` scripted tasks on a provider whose clock spreads their spans over the past 24 hours."""
    clock = Clock()
    provider = TracerProvider(resource=Resource.create({SERVICE_NAME: SERVICE}), active_span_processor=clock)
    try:
        configure(
            SERVICE,
            endpoint=endpoint,
            directory=directory,
            content="masked",
            tracer_provider=provider,
            metric_labels=("tenant",),
        )
    except ValueError as error:
        raise CommandError(str(error)) from None
    print("The model is scripted: no key, no network, made-up tokens and times. The client is real.\n")

    async def run_day() -> None:
        stderr = Terminal(stderr=True)
        progress = Progress(console=stderr, transient=True)
        with progress if stderr.is_terminal else nullcontext():
            bar = progress.add_task("Running", total=tasks)
            async for run in Day(clock).run(tasks):
                # A folder that cannot be written shows after the first task, not after the last.
                if not progress.tasks[0].completed:
                    _trace_file(directory, run)
                progress.advance(bar)

    asyncio.run(run_day())
    delivered = flush(timeout=30)
    print(f"Wrote {units.counted(tasks, 'task')} of the past day to {directory}. Try:")
    for example in _DAY_EXAMPLES:
        print(f"  taskspan {example}{_source_option(directory)}")
    if endpoint and not delivered:
        raise CommandError(_NOT_DELIVERED)
    if endpoint:
        print(f"Jaeger: {jaeger.rstrip('/')}/search?service={SERVICE}&lookback=1d")


def _trace_file(directory: Path, run: Run) -> Path:
    """Return the path of the run's trace file, and fail if the file was not written."""
    path = directory / f"{run.trace_id}.jsonl"
    if not path.exists():
        raise CommandError(
            f"no trace was written to {directory}: check that folder, OTEL_TRACES_SAMPLER and OTEL_SDK_DISABLED"
        )
    return path


def _source_option(directory: Path) -> str:
    """Return the `--from` that a suggested command needs, which is nothing for the default folder."""
    return "" if directory == Path(DEFAULT_FOLDER) else f" --from {shlex.quote(str(directory))}"
