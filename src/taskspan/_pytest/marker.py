"""Tells taskspan's `trials` marker from one of the same name that a project has for a purpose of its own."""

from __future__ import annotations

import difflib
import re
from typing import Any

import pytest

DECLARATION = (
    "trials(times=1, min_pass=1.0, tape=None, model='live', stubs=None, live_tools=(), ignore=()): taskspan runs the "
    "test several times, with its tools answered from a tape, and passes it if that share of the trials passes."
)
# These are the names before each `=` in the declaration, such as `times`.
_KEYWORDS = re.findall(r"(\w+)=", DECLARATION)
# This matches the start of a line of `markers`, such as `trials`, `trials: slow tests` or `trials(n): repeats`.
_DECLARES_TRIALS = re.compile(
    r"""
    \s* trials \s*
    ( [(:] | $ )  # arguments, a description, or nothing
    """,
    re.VERBOSE,
)
_DISTINCTIVE_KEYWORDS = {"min_pass", "tape", "stubs", "live_tools"}


def is_case(item: pytest.Item) -> bool:
    """Return whether taskspan is to run this test as trials."""
    markers = list(item.iter_markers("trials"))
    if not markers:
        return False
    # To pass over a test that has a tape would run its tools for real, so these count whoever declared the marker.
    has_our_keyword = any(_DISTINCTIVE_KEYWORDS & marker.kwargs.keys() for marker in markers)
    if has_our_keyword or _uses_our_fixture(item):
        return True
    if is_declared_by_project(item.config):
        return False
    return any(_could_be_ours(marker) for marker in markers)


def is_declared_by_project(config: pytest.Config) -> bool:
    """Return whether the project declares a `trials` marker of its own. A declaration that names taskspan is ours."""
    declarations = [line for line in config.getini("markers") if _DECLARES_TRIALS.match(line)]
    return any("taskspan" not in line.lower() for line in declarations)


def is_our_fixture(definition: Any) -> bool:
    return getattr(definition.func, "__module__", None) == "taskspan._pytest.plugin"


def _uses_our_fixture(item: pytest.Item) -> bool:
    """Return whether the test asks for `trial`, and no other fixture of that name overrides taskspan's."""
    fixture_info = getattr(item, "_fixtureinfo", None)
    definitions = fixture_info.name2fixturedefs.get("trial") if fixture_info else None
    if not definitions:
        return False
    return is_our_fixture(definitions[-1])


def _could_be_ours(marker: pytest.Mark) -> bool:
    """Return whether the arguments look like taskspan's. A misspelled keyword counts, so that it is reported."""
    if marker.kwargs:
        return any(difflib.get_close_matches(name, _KEYWORDS, cutoff=0.8) for name in marker.kwargs)
    return not marker.args or isinstance(marker.args[0], int)
