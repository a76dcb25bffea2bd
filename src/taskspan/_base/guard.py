"""The promise to the host: after set-up, a fault in taskspan costs telemetry and nothing else.

Each way into taskspan from the application passes through `guarded`. It lets through what is the host's own:
cancellation, Ctrl-C, and the time limit of a job.
"""

import dis
import functools
import logging
import sys
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

log = logging.getLogger("taskspan")

faults: dict[str, str] = {}
"""The first fault of each site. The test suite fails any test that leaves one here."""

_MAX_WARNINGS = 1000
_RAISING = {dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"]}
_warned: set[Hashable] = set()


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """Make `function` give `None` where it would have raised, and log that once."""
    site = f"{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            # Looking at the error can fail too, when the stack is nearly full.
            with suppress(RecursionError, MemoryError):
                if is_interruption(error):
                    raise
                _report(site, error)
            return None

    return call


@contextmanager
def ignoring_errors() -> Iterator[None]:
    """Like `suppress(Exception)`, for code that runs in the host's thread."""
    try:
        yield
    except Exception as error:
        if is_interruption(error):
            raise


def is_interruption(error: Exception) -> bool:
    """Return whether the host raised `error` into whatever code was running, as a job's time limit does.

    That happens in two ways: a signal handler raises the error, or a timer thread sets it from outside.
    """
    last = error.__traceback__
    while last and last.tb_next:
        if _is_signal_handler(last.tb_next.tb_frame, last.tb_frame):
            return True
        last = last.tb_next
    # A timer thread sets its exception from outside, so that no `raise` statement stands where it appears.
    kind = type(error)
    is_limit = "Timeout" in kind.__name__ or "TimeLimit" in kind.__name__
    is_foreign = kind.__module__.partition(".")[0] not in sys.stdlib_module_names
    if not (is_limit and is_foreign and last):
        return False
    opcode = last.tb_frame.f_code.co_code[last.tb_lasti]
    return opcode not in _RAISING


def _is_signal_handler(frame: FrameType, interrupted: FrameType) -> bool:
    """Return whether `frame` was passed the frame that called it, which is how Python calls a signal handler."""
    code = frame.f_code
    # The one name after the positional parameters is `*args`, if the function has that.
    names = code.co_varnames[: code.co_argcount + 1]
    for value in map(frame.f_locals.get, names):
        if value is interrupted:
            return True
        if type(value) is tuple and any(item is interrupted for item in value[-2:]):
            return True
    return False


def _report(site: str, error: Exception) -> None:
    """Record and log the first fault of a guarded function."""
    if site in faults:
        return
    # Class and places only: an exception's text may quote the personal data that was being handled.
    places = [f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)]
    innermost_first = reversed(places[-4:])
    faults[site] = f"{type(error).__name__} at {' < '.join(innermost_first)}"
    with ignoring_errors():
        log.warning("taskspan lost some telemetry in %s; the application is not affected: %s", site, faults[site])


def warn_once(key: Hashable, message: str, *args: object) -> None:
    """Log a warning the first time that `key` is seen. Logging, since a host may turn `warnings` into errors."""
    if key not in _warned and len(_warned) < _MAX_WARNINGS:
        _warned.add(key)
        log.warning(message, *args)


def forget_warnings() -> None:
    _warned.clear()
