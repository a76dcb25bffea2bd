"""`taskspan replay`."""

import asyncio
import json
import pkgutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from taskspan._cli import tapes
from taskspan._cli.errors import CommandError
from taskspan._cli.options import DEFAULT_FOLDER, Json
from taskspan._reading.text_search import folded
from taskspan._replay.briefs import UNCHANGED, arguments_for
from taskspan._replay.player import Player
from taskspan._replay.tape import Node, Tape, TapeError, listed
from taskspan._replay.trials import Trial, as_text, run_trial
from taskspan._replay.values import bare
from taskspan._setup import configure, flush, install_hooks
from taskspan._views.terminal import Terminal

_CODE = "MODULE:FUNCTION"


def command(
    tape: Annotated[Path, typer.Argument(metavar="TAPE")],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="The agent, as the listing names it.")] = None,
    entry: Annotated[str | None, typer.Option(metavar=_CODE, help="The function that runs it.")] = None,
    brief: Annotated[Path | None, typer.Option(metavar="FILE", help="Another brief: JSON, or plain text.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Another model for this agent.")] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Play the model's recorded responses too.")] = False,
    live_tool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Let it run for real. Repeatable.")
    ] = None,
    times: Annotated[int, typer.Option(min=1, metavar="N", help="Run it this many times.")] = 1,
    expect: Annotated[str | None, typer.Option(metavar="TEXT", help="Pass if the result has this text.")] = None,
    check: Annotated[str | None, typer.Option(metavar=_CODE, help="Pass if it gives true for the result.")] = None,
    min_pass: Annotated[str | None, typer.Option(metavar="RATE", help="Exit 1 under this, as 0.8 or 80%.")] = None,
    directory: Annotated[Path, typer.Option(help="Where to write the traces.")] = Path(DEFAULT_FOLDER),
    as_json: Json = False,
) -> None:
    """List the agents on a tape. With --agent, print one's brief. With --entry too, run it again."""
    recording, terminal = _read(tape), Terminal()
    if entry is None:
        if any((brief, model, offline, live_tool, times > 1, expect, check, min_pass)):
            raise CommandError(f"to run an agent, name its function with --entry {_CODE}")
        return _describe(terminal, recording, agent, as_json)
    if offline and model:
        raise CommandError("--model needs a live model, so it cannot go with --offline")
    node, least = _pick(recording, agent), None if min_pass is None else _rate(min_pass)
    changed = UNCHANGED if brief is None else _read_brief(brief)
    # With --json, whatever the user's code prints must stay out of the document.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        function, judge = _import(entry), _judge(expect, _import(check) if check else None)
        _arguments(function, node, changed)
        try:
            configure("taskspan-replay", directory=directory)
        except ValueError as error:
            raise CommandError(str(error)) from None
        install_hooks(must_stop_calls=True)
        recorded, judged = tapes.describe_agent(node), bool(expect or check)
        plan = "from the tape" if offline else "live, with the tools answered from the tape"
        terminal.say(f"Recorded: {tapes.figures(recorded)}.")
        terminal.say(f"Running {node.label} {'once' if times == 1 else f'{times} times'}. The model is {plan}.")

        def work() -> Any:
            # Built anew each time, since an agent may change its brief.
            bound = _arguments(function, node, changed)
            return function(*bound.args, **bound.kwargs)

        trials: list[Trial] = []
        with asyncio.Runner() as loop:
            for number in range(1, times + 1):
                player = Player(recording, offline=offline, agent=node.label, live_tools=live_tool or (), model=model)
                trials.append(run_trial(player, work, judge, loop))
                tapes.print_trial(terminal, trials[-1], f"{number:>{len(str(times))}}/{times}", judged)
    flush()
    summary = tapes.summarize(trials, recorded)
    if as_json:
        terminal.json(summary)
    else:
        tapes.print_summary(
            terminal, summary, judged, "" if str(directory) == DEFAULT_FOLDER else f" --from {directory}"
        )
    if least is not None and summary["pass_rate"] < least:
        raise CommandError(f"{summary['passed']} of {times} passed, which is under --min-pass {min_pass}")
    if least is None and (any(trial.missed for trial in trials) or all(trial.error for trial in trials)):
        raise CommandError("the agent did not run to its end")


def _describe(terminal: Terminal, recording: Tape, agent: str | None, as_json: bool) -> None:
    if agent is not None:
        terminal.json(bare(_pick(recording, agent).entry.brief))
    elif as_json:
        terminal.json([tapes.describe_agent(node) for node in recording.agents])
    else:
        tapes.print_agents(terminal, recording)


def _read(tape: Path) -> Tape:
    try:
        return Tape(tape)
    except OSError as error:
        raise CommandError(f"cannot read {tape}: {error.strerror}") from None
    except TapeError as error:
        raise CommandError(str(error)) from None


def _pick(recording: Tape, name: str | None) -> Node:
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


def _arguments(function: Callable[..., Any], node: Node, changed: Any) -> Any:
    try:
        return arguments_for(function, node.entry.brief, changed)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _import(name: str) -> Callable[..., Any]:
    if ":" not in name or "/" in name or ".py:" in name:
        raise CommandError(f"write {name!r} as module:function, as in app.agents:research")
    # As `python -m` does, which a console script does not.
    sys.path.insert(0, str(Path.cwd()))
    try:
        found: object = pkgutil.resolve_name(name.strip())
    except Exception as error:
        raise CommandError(f"cannot load {name}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise CommandError(f"{name} is not a function")
    return found


def _judge(expect: str | None, check: Callable[[Any], Any] | None) -> Callable[[Any], bool]:
    def judge(result: Any) -> bool:
        if expect and folded(expect) not in folded(as_text(result)):
            return False
        try:
            verdict = check(result) if check else True
            return bool(asyncio.run(verdict) if asyncio.iscoroutine(verdict) else verdict)
        except AssertionError:
            return False
        except Exception as error:
            raise CommandError(f"--check raised {type(error).__name__}: {error}") from None

    return judge
