"""Exceptions that frameworks raise to steer a run. They are no failures."""

from taskspan._records.steps import Failure

# By package and class name, so that no framework is imported.
_PAUSES = {
    ("langgraph", "GraphInterrupt"),
    ("langgraph", "GraphDrained"),
    ("pydantic_ai", "ApprovalRequired"),
    ("pydantic_ai", "CallDeferred"),
    ("strands", "InterruptException"),
}
_EARLY_ENDS = {("langgraph", "ParentCommand"), ("agno", "StopAgentRun"), ("agno", "RunCancelledException")}


def is_pause(error: BaseException | None, also: tuple[type[BaseException], ...]) -> bool:
    """Whether `error` means that the run waits for something. `also` are the user's own classes of that meaning."""
    if error is None:
        return False
    if issubclass(type(error), also) or _is_one_of(error, _PAUSES):
        return True
    return isinstance(error, BaseExceptionGroup) and all(is_pause(inner, also) for inner in error.exceptions)


def failure_of(error: BaseException | None, pauses: tuple[type[BaseException], ...]) -> Failure | None:
    """The failure that `error` stands for, or `None` if it is a pause, a handoff or a request to stop."""
    if error is None or is_pause(error, pauses) or _is_one_of(error, _EARLY_ENDS):
        return None
    return Failure.of(error)


def _is_one_of(error: BaseException, names: set[tuple[str, str]]) -> bool:
    for kind in type(error).__mro__:
        package = kind.__module__.partition(".")[0]
        if (package, kind.__name__) in names:
            return True
    return False
