"""Reads and checks the arguments of `@pytest.mark.trials`."""

import inspect
import os
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from taskspan._pytest import options
from taskspan._replay.ignoring import Ignore
from taskspan._replay.options import ReplayOptions
from taskspan._replay.player import Player
from taskspan._replay.stubs import Stubs
from taskspan._replay.tape.reader import Tape


class TrialPlan(NamedTuple):
    """How a case is to be run."""

    times: int
    min_pass: float
    tape: Tape | None
    replay: ReplayOptions

    def new_player(self) -> Player | None:
        """Return a player for one trial, or `None` if the case has no tape."""
        if not self.tape:
            return None
        tops = [node for node in self.tape.agents if node.parent is None]
        agent = None
        # The only task on a tape is the one that the test stands for, whatever the test calls its agent.
        if len(tops) == 1 and not self.tape.outside.calls:
            agent = tops[0].label
        return Player(self.tape, self.replay, agent=agent)


def read_plan(item: pytest.Item) -> TrialPlan:
    """Merge a test's markers. Arguments on a parameter or a function override those on its class or module."""
    signature = inspect.signature(_plan)
    arguments: dict[str, Any] = {}
    for node in item.listchain():
        for marker in node.own_markers:
            if marker.name == "trials":
                arguments |= signature.bind_partial(item, *marker.args, **marker.kwargs).arguments
    return _plan(**arguments)


def _plan(
    item: pytest.Item,
    times: int = 1,
    min_pass: float = 1.0,
    tape: str | os.PathLike[str] | None = None,
    model: str = "live",
    stubs: Stubs | None = None,
    live_tools: tuple[str, ...] = (),
    ignore: Ignore = (),
) -> TrialPlan:
    """Check the arguments of `@pytest.mark.trials`, which are this function's parameters after `item`.

    Args:
        item: The marked test.
        times: How many trials to run. `--trials-times` overrides this.
        min_pass: The share of the trials that must pass, from 0 to 1.
        tape: The tape that answers the tools. A relative path is looked for beside the test, then in pytest's root
            folder, then where pytest was started. Without a tape, every tool runs for real.
        model: `"live"` calls the model, and `"recorded"` plays its responses from the tape.
        stubs: By tool name, what answers the calls that the tape lacks.
        live_tools: The names of the tools that run for real.
        ignore: Regular expressions for text that may differ from the tape when the model is recorded.

    Returns:
        The plan, with its tape read.

    Raises:
        ValueError: An argument is out of range, or needs a tape and has none.
        OSError: The tape cannot be read.
        TapeError: The file is not a valid tape.

    Example:
        ```python
        @pytest.mark.trials(times=10, min_pass=0.8, tape="refund.tape.jsonl", live_tools=("read_policy",))
        def test_refund(trial):
            assert "refunded" in trial.run(support)
        ```
    """
    if type(times) is not int or times < 1:
        raise ValueError(f"times must be a whole number of 1 or more, not {times!r}")
    if not isinstance(min_pass, int | float) or not 0 <= min_pass <= 1:
        raise ValueError(f"min_pass must be a share from 0 to 1, such as 0.8, not {min_pass!r}")
    replay = ReplayOptions.checked(model=model, live_tools=live_tools, stubs=stubs, ignore=ignore)
    if tape is None and (replay.stubs or replay.offline):
        raise ValueError("stubs and a recorded model need a tape; without one, every tool runs for real")
    recording = None
    if tape is not None:
        recording = Tape(_find_tape(item, Path(tape).expanduser()))
    times = options.value(item.config, "--trials-times") or times
    return TrialPlan(times, min_pass, recording, replay)


def _find_tape(item: pytest.Item, tape: Path) -> Path:
    """Return the first place that has the tape, or else the path beside the test, for the error to name."""
    test_folder = item.path.parent
    for folder in (test_folder, item.config.rootpath, item.config.invocation_params.dir):
        if (folder / tape).exists():
            return folder / tape
    return test_folder / tape
