"""`taskspan replay`."""

import asyncio
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from opentelemetry import trace

from taskspan._cli import tapes
from taskspan._cli.errors import CODE, CommandError, load_function
from taskspan._cli.options import DEFAULT_FOLDER, Json
from taskspan._evals.briefs import UNCHANGED, arguments_for
from taskspan._evals.trials import Trial, TrialOutcome, as_text, finished
from taskspan._reading.query.text_search import folded
from taskspan._replay.options import ReplayOptions
from taskspan._replay.player import Player
from taskspan._replay.tape.reader import RecordedAgent, Tape, TapeError, listed
from taskspan._replay.tape.values import untagged
from taskspan._setup import configure, flush, install_hooks
from taskspan._tracing.run import Run
from taskspan._views.terminal import replay as view
from taskspan._views.terminal.console import Terminal
from taskspan._views.trials import TrialSummary
from taskspan._views.units import escaped

Judge = Callable[[Any, Trial], bool]


def command(
    tape: Annotated[Path, typer.Argument(metavar="TAPE")],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="The agent, as the listing names it.")] = None,
    entry: Annotated[str | None, typer.Option(metavar=CODE, help="The function that runs it.")] = None,
    brief: Annotated[Path | None, typer.Option(metavar="FILE", help="Another brief: JSON, or plain text.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Another model for this agent.")] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Play the model's recorded responses too.")] = False,
    live_tool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Let it run for real. Repeatable.")
    ] = None,
    stub: Annotated[
        list[str] | None,
        typer.Option(metavar=f"NAME={CODE}", help="Answers that tool's calls which the tape lacks. Repeatable."),
    ] = None,
    times: Annotated[int, typer.Option(min=1, metavar="N", help="Run it this many times.")] = 1,
    expect: Annotated[str | None, typer.Option(metavar="TEXT", help="Pass if the result has this text.")] = None,
    check: Annotated[str | None, typer.Option(metavar=CODE, help="Pass if it gives true for the result.")] = None,
    check_task: Annotated[str | None, typer.Option(metavar=CODE, help="Pass if it gives true for the Task.")] = None,
    min_pass: Annotated[str | None, typer.Option(metavar="RATE", help="Exit 1 under this, as 0.8 or 80%.")] = None,
    directory: Annotated[Path, typer.Option(help="Where to write the traces.")] = Path(DEFAULT_FOLDER),
    as_json: Json = False,
) -> None:
    """List the agents on a tape. With --agent, print one's brief. With --entry too, run it again."""
    recording, terminal = tapes.read_tape(tape), Terminal()
    if entry is None:
        if any((brief, model, offline, live_tool, stub, times > 1, expect, check, check_task, min_pass)):
            raise CommandError(f"to run an agent, name its function with --entry {CODE}")
        return _describe(terminal, recording, agent, as_json)
    if offline and model:
        raise CommandError("--model needs a live model, so it cannot go with --offline")
    node, least = _pick(recording, agent), None if min_pass is None else _rate(min_pass)
    changed = UNCHANGED if brief is None else _read_brief(brief)
    # With --json, whatever the user's code prints must stay out of the document.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        function, judge = load_function(entry), _judge(expect, check, check_task)
        options = _replay_options(offline, live_tool or [], stub or [])
        _arguments(function, node, changed)
        try:
            configure("taskspan-replay", directory=directory)
        except ValueError as error:
            raise CommandError(str(error)) from None
        install_hooks(must_stop_calls=True)
        recorded, judged = view.describe_agent(node), judge is not None
        plan = "from the tape" if offline else "live, with the tools answered from the tape"
        terminal.say(f"Recorded: {view.figures(recorded)}.")
        terminal.say(f"Running {node.label} {'once' if times == 1 else f'{times} times'}. The model is {plan}.")

        def work() -> Any:
            # Built anew each time, since an agent may change its brief.
            bound = _arguments(function, node, changed)
            return function(*bound.args, **bound.kwargs)

        trials: list[TrialOutcome] = []
        tool_names: set[str] = set()
        # All trials share one loop, since the user's module may hold one async client.
        with asyncio.Runner() as loop:
            for number in range(1, times + 1):
                player = Player(recording, options, agent=node.label, model_name=model)
                trials.append(_run_trial(Trial(player), lambda: finished(work(), loop), judge))
                tool_names |= player.tool_names
                view.print_trial(terminal, trials[-1], f"{number:>{len(str(times))}}/{times}", judged)
    flush()
    for warning in player.unknown_names(tool_names):
        print(f"warning: {escaped(warning)}", file=sys.stderr)
    summary = TrialSummary(trials)
    if as_json:
        terminal.json(summary.as_json() | {"recorded": recorded})
    else:
        view.print_summary(
            terminal, summary, recorded, judged, "" if str(directory) == DEFAULT_FOLDER else f" --from {directory}"
        )
    if least is not None and summary.pass_rate < least:
        raise CommandError(f"{summary.passed} of {times} passed, which is under --min-pass {min_pass}")
    if least is None and (any(trial.missed for trial in trials) or all(trial.error for trial in trials)):
        raise CommandError("the agent did not run to its end")


def _run_trial(trial: Trial, work: Callable[[], Any], judge: Judge | None) -> TrialOutcome:
    tracer, result, error = trace.get_tracer("taskspan-replay"), None, None
    # One trace for each trial, even if the function opens no agent or several.
    with tracer.start_as_current_span("replay", record_exception=False, set_status_on_exception=False) as span:
        try:
            with trial.running():
                result = work()
        except Exception as raised:
            error = raised
    if refusal := trial.refusal():
        raise CommandError(f"{refusal}, so there is no pass rate")
    result = trial.first_result if result is None else result
    result = result.result if isinstance(result, Run) else result
    outcome = trial.conclude(None if judge is None else error is None and judge(result, trial), error)
    outcome.trace_id, outcome.result = f"{span.get_span_context().trace_id:032x}", None if error else as_text(result)
    return outcome


def _describe(terminal: Terminal, recording: Tape, agent: str | None, as_json: bool) -> None:
    if agent is not None:
        terminal.json(untagged(_pick(recording, agent).entry.brief))
    elif as_json:
        terminal.json([view.describe_agent(node) for node in recording.agents])
    else:
        view.print_agents(terminal, recording)


def _pick(recording: Tape, name: str | None) -> RecordedAgent:
    try:
        nodes = [node for node in recording.agents if node.parent is None] if name is None else recording.pick(name)
    except TapeError as error:
        raise CommandError(str(error)) from None
    if len(nodes) != 1:
        raise CommandError(f"name one agent with --agent; these match: {listed(nodes)}")
    return nodes[0]


def _rate(text: str) -> float:
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise CommandError(f"--min-pass must be a share such as 0.8, or a percentage such as 80%, not {text!r}")
    return rate


def _read_brief(path: Path) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CommandError(f"cannot read {path}: save it as UTF-8") from None
    if not text:
        raise CommandError(f"{path} is empty")
    try:
        return json.loads(text) if path.suffix.lower() == ".json" or text[0] in '{["' else text
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() != ".json" and text[0] != "{":
            return text
        raise CommandError(f"{path} is not valid JSON: {error}") from None


def _arguments(function: Callable[..., Any], node: RecordedAgent, changed: Any) -> Any:
    try:
        return arguments_for(function, node.entry.brief, changed)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _replay_options(offline: bool, live_tools: list[str], stub_flags: list[str]) -> ReplayOptions:
    stubs = {}
    for each in stub_flags:
        name, _, code = (part.strip() for part in each.partition("="))
        if not name or not code:
            raise CommandError(f"write --stub {each!r} as NAME={CODE}, as in find_order=stubs:find_order")
        stubs[name] = load_function(code)
    try:
        return ReplayOptions.checked(model="recorded" if offline else "live", live_tools=live_tools, stubs=stubs)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _judge(expect: str | None, check: str | None, check_task: str | None) -> Judge | None:
    of_result, of_task = (load_function(name) if name else None for name in (check, check_task))

    def judge(result: Any, trial: Trial) -> bool:
        if expect and folded(expect) not in folded(as_text(result)):
            return False
        if of_result and not _verdict("--check", of_result, result):
            return False
        if of_task and not trial.public.tasks:
            raise CommandError("--check-task needs a task, and the --entry function ran no taskspan.agent(...)")
        return of_task is None or bool(_verdict("--check-task", of_task, trial.task))

    return judge if expect or check or check_task else None


def _verdict(flag: str, check: Callable[[Any], Any], value: Any) -> Any:
    try:
        verdict = check(value)
        return asyncio.run(verdict) if asyncio.iscoroutine(verdict) else verdict
    except AssertionError:
        return False
    except Exception as error:
        raise CommandError(f"{flag} raised {type(error).__name__}: {error}") from None
