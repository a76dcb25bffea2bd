"""`taskspan replay`: list the agents on a tape, or run one again with its tools answered from the tape.

Each run is a trial, with a `Player` and a trace of its own. `--expect`, `--check` and `--check-task` judge the trials.
"""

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
from taskspan._cli.errors import CommandError
from taskspan._cli.options import DEFAULT_FOLDER, Json
from taskspan._cli.user_code import CODE, load_function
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
"""Says whether a trial passed, given the agent's result and the trial."""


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
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="With --offline, text that may differ from the tape. Repeatable."),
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
    recording = tapes.read_tape(tape)
    terminal = Terminal()
    if entry is None:
        if any((brief, model, offline, live_tool, stub, ignore, times > 1, expect, check, check_task, min_pass)):
            raise CommandError(f"to run an agent, name its function with --entry {CODE}")
        _describe(terminal, recording, agent, as_json)
        return
    if offline and model:
        raise CommandError("--model needs a live model, so it cannot go with --offline")
    if ignore and not offline:
        raise CommandError("--ignore applies to a recorded model, so it needs --offline")
    node = _pick(recording, agent)
    min_rate = None if min_pass is None else _parse_rate(min_pass)
    new_brief = UNCHANGED if brief is None else _read_brief(brief)

    # With --json, whatever the user's code prints must stay out of the document.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        function = load_function(entry)
        judge = _make_judge(expect, check, check_task)
        is_judged = judge is not None
        options = _replay_options(offline, live_tool or [], stub or [], ignore or [])
        # A brief that does not fit the function is refused before any trial starts.
        _arguments(function, node, new_brief)
        _start_tracing(directory)
        recorded = view.describe_agent(node)
        terminal.say(f"Recorded: {view.figures(recorded)}.")
        terminal.say(_announcement(node, times, offline))

        def call_agent() -> Any:
            # The arguments are built anew each time, since an agent may change its brief.
            bound = _arguments(function, node, new_brief)
            return function(*bound.args, **bound.kwargs)

        outcomes: list[TrialOutcome] = []
        tool_names: set[str] = set()
        number_width = len(str(times))
        # All trials share one loop, since the user's module may hold one async client.
        with asyncio.Runner() as loop:
            for number in range(1, times + 1):
                player = Player(recording, options, agent=node.label, model_name=model)
                outcome = _run_trial(Trial(player), lambda: finished(call_agent(), loop), judge)
                outcomes.append(outcome)
                tool_names |= player.tool_names
                view.print_trial(terminal, outcome, f"{number:>{number_width}}/{times}", is_judged)
    flush()

    for warning in player.unknown_names(tool_names):
        print(f"warning: {escaped(warning)}", file=sys.stderr)
    summary = TrialSummary(outcomes)
    if as_json:
        terminal.json(summary.as_json() | {"recorded": recorded})
    else:
        from_option = "" if str(directory) == DEFAULT_FOLDER else f" --from {directory}"
        view.print_summary(terminal, summary, recorded, is_judged, from_option)
    if min_rate is not None:
        if summary.pass_rate < min_rate:
            raise CommandError(f"{summary.passed} of {times} passed, which is under --min-pass {min_pass}")
    elif any(outcome.missed for outcome in outcomes) or all(outcome.error for outcome in outcomes):
        raise CommandError("the agent did not run to its end")


def _start_tracing(directory: Path) -> None:
    """Write the trials' traces to `directory`, and install the hooks through which a tape answers calls."""
    try:
        configure("taskspan-replay", directory=directory)
    except ValueError as error:
        raise CommandError(str(error)) from None
    install_hooks(must_stop_calls=True)


def _announcement(node: RecordedAgent, times: int, offline: bool) -> str:
    how_often = "once" if times == 1 else f"{times} times"
    if offline:
        return f"Running {node.label} {how_often}. The model is from the tape."
    return f"Running {node.label} {how_often}. The model is live, with the tools answered from the tape."


def _run_trial(trial: Trial, work: Callable[[], Any], judge: Judge | None) -> TrialOutcome:
    """Run `work` as one trial, and judge it. An exception of the agent fails the trial, and not the command."""
    tracer = trace.get_tracer("taskspan-replay")
    result = None
    error = None
    # This span gives the trial exactly one trace, even if the function opens no agent or several.
    with tracer.start_as_current_span("replay", record_exception=False, set_status_on_exception=False) as span:
        try:
            with trial.running():
                result = work()
        except Exception as raised:
            error = raised
    refusal = trial.refusal()
    if refusal:
        raise CommandError(f"{refusal}, so there is no pass rate")

    # The function may return its agent's result, the agent's `Run`, or nothing.
    if result is None:
        result = trial.first_result
    if isinstance(result, Run):
        result = result.result
    passed = None
    if judge is not None:
        passed = error is None and judge(result, trial)
    outcome = trial.conclude(passed, error)
    outcome.trace_id = f"{span.get_span_context().trace_id:032x}"
    outcome.result = None if error else as_text(result)
    return outcome


def _describe(terminal: Terminal, recording: Tape, agent: str | None, as_json: bool) -> None:
    """Print the named agent's brief, or else list the tape's agents."""
    if agent is not None:
        terminal.json(untagged(_pick(recording, agent).entry.brief))
    elif as_json:
        terminal.json([view.describe_agent(node) for node in recording.agents])
    else:
        view.print_agents(terminal, recording)


def _pick(recording: Tape, name: str | None) -> RecordedAgent:
    """Return the agent that `name` picks out or, with no name, the tape's only top-level agent."""
    if name is None:
        nodes = [node for node in recording.agents if node.parent is None]
    else:
        try:
            nodes = recording.pick(name)
        except TapeError as error:
            raise CommandError(str(error)) from None
    if len(nodes) != 1:
        raise CommandError(f"name one agent with --agent; these match: {listed(nodes)}")
    return nodes[0]


def _parse_rate(text: str) -> float:
    """Read `0.8` or `80%` as a share from 0 to 1."""
    message = f"--min-pass must be a share such as 0.8, or a percentage such as 80%, not {text!r}"
    try:
        rate = float(text.strip().removesuffix("%"))
    except ValueError:
        raise CommandError(message) from None
    if "%" in text:
        rate /= 100
    if not 0 <= rate <= 1:
        raise CommandError(message)
    return rate


def _read_brief(path: Path) -> Any:
    """Read a brief as JSON if the file is named or starts like JSON, and otherwise as plain text."""
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CommandError(f"cannot read {path}: save it as UTF-8") from None
    if not text:
        raise CommandError(f"{path} is empty")
    must_be_json = path.suffix.lower() == ".json" or text.startswith("{")
    # Prose can start with a bracket or a quotation mark too.
    may_be_json = text.startswith(("[", '"'))
    if not must_be_json and not may_be_json:
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if must_be_json:
            raise CommandError(f"{path} is not valid JSON: {error}") from None
        return text


def _arguments(function: Callable[..., Any], node: RecordedAgent, new_brief: Any) -> Any:
    """Bind the recorded brief, or the one that replaces it, to the parameters of `function`."""
    try:
        return arguments_for(function, node.entry.brief, new_brief)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _replay_options(offline: bool, live_tools: list[str], stub_flags: list[str], ignore: list[str]) -> ReplayOptions:
    stubs = {}
    for flag in stub_flags:
        name, _, code = (part.strip() for part in flag.partition("="))
        if not name or not code:
            raise CommandError(f"write --stub {flag!r} as NAME={CODE}, as in find_order=stubs:find_order")
        stubs[name] = load_function(code)
    model = "recorded" if offline else "live"
    try:
        return ReplayOptions.checked(model=model, live_tools=live_tools, stubs=stubs, ignore=ignore)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _make_judge(expect: str | None, check: str | None, check_task: str | None) -> Judge | None:
    """Return a judge that passes a trial if all the given checks hold, or `None` if no check is given."""
    if not (expect or check or check_task):
        return None
    result_check = load_function(check) if check else None
    task_check = load_function(check_task) if check_task else None

    def judge(result: Any, trial: Trial) -> bool:
        if expect and folded(expect) not in folded(as_text(result)):
            return False
        if result_check and not _run_check("--check", result_check, result):
            return False
        if task_check is None:
            return True
        if not trial.public.tasks:
            raise CommandError("--check-task needs a task, and the --entry function ran no taskspan.agent(...)")
        return bool(_run_check("--check-task", task_check, trial.task))

    return judge


def _run_check(flag: str, check: Callable[[Any], Any], value: Any) -> Any:
    """Call the user's check, sync or async. A failed `assert` counts as false, and any other error ends the command."""
    try:
        verdict = check(value)
        return asyncio.run(verdict) if asyncio.iscoroutine(verdict) else verdict
    except AssertionError:
        return False
    except Exception as error:
        raise CommandError(f"{flag} raised {type(error).__name__}: {error}") from None
