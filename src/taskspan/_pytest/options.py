"""The `--trials-*` options. One whose name the project or another plugin has taken is neither added nor read."""

from __future__ import annotations

import os
from typing import Any

import pytest

_GROUP = "taskspan"
_OPTIONS = {
    "--trials-times": (int, "N", "Run N trials of each case, whatever its marker says."),
    "--trials-max-cost": (float, "USD", "Start no trial once more than this is spent, and fail."),
    "--trials-save": (str, "FILE", "Write each case's passes to FILE, as JSON."),
    "--trials-baseline": (str, "FILE", "Compare the pass rates with those that --trials-save wrote."),
}


def add(parser: pytest.Parser) -> None:
    """Add each option whose name and destination are free. pytest has no public way to list those that are taken."""
    taken: set[str] = set()
    for group in [parser._anonymous, *parser._groups]:
        for option in group.options:
            taken.update(option.names(), [option.dest])
    ours = parser.getgroup(_GROUP, "taskspan trials")
    for name, (kind, metavar, description) in _OPTIONS.items():
        destination = name.removeprefix("--").replace("-", "_")
        if name not in taken and destination not in taken:
            ours.addoption(name, type=kind, metavar=metavar, help=description)


def value(config: pytest.Config, name: str) -> Any:
    """Return the option's value, or `None` if it was not given or is not taskspan's."""
    for option in config._parser.getgroup(_GROUP).options:
        if name in option.names():
            return config.getoption(option.dest)
    return None


def remove_from(args: list[str]) -> list[str]:
    """Return the command line without each `--trials-* VALUE`."""
    remaining: list[str] = []
    for arg in args:
        follows_our_option = bool(remaining) and remaining[-1] in _OPTIONS
        if follows_our_option and _could_be_value(arg):
            remaining.pop()
        else:
            remaining.append(arg)
    return remaining


def _could_be_value(arg: str) -> bool:
    """Tell a value from an option or a test's path, which can follow a project's own flag of the same name."""
    path = arg.partition("::")[0]
    return not (arg.startswith("-") or path.endswith(".py") or os.path.isdir(path))
