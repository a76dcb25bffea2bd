"""Connects one tool call of a framework with the call's span, and with record and replay.

A framework's values hold ids, timers and progress events, which no tape could give back. So the hooks of record and
replay are not given the framework's function. They get `_Ending`, which only gives the call's plain result. A replay
puts its own function in the place of that. A recorder wraps it, and it is called once the real tool has ended.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from taskspan._base.guard import guarded
from taskspan._records.steps import NOTHING
from taskspan._replay.stubs import of_same_kind
from taskspan._sources.frameworks.descriptions import ReadOutcome, ToolCall
from taskspan._tracing.agents import returned_streams
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.tools.decorators import ToolWrapper, begin_function
from taskspan._tracing.wrapping import CallWrapper

_follow_stream = guarded(returned_streams.follow)


class _Ending:
    """A function that returns or raises what the real tool did. It has the signature of the application's function."""

    def __init__(self, function: Any) -> None:
        if function is not None:
            self.__wrapped__ = function
        self.result: Any = NOTHING
        self.error: BaseException | None = None

    def __call__(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


class FrameworkTool(CallWrapper):
    """Passes on to a tool's wrapper what the adapter reads in the tool's values. A real value is never changed."""

    def __init__(self, tool: ToolWrapper, call: ToolCall, ending: _Ending) -> None:
        super().__init__(tool.context)
        self._tool = tool
        self._call = call
        self._ending = ending
        self._tell_hooks: Callable[[], Any] | None = None
        self._result: Any = NOTHING
        self._pieces: list[str] = []
        self._has_finished = False

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return `function`, unless a replay answers the call. A recorder's wrapper is kept until the call ends."""
        record = self._tool.call.record
        if self._call.always_runs:
            record.is_intercepted = True
        substitute = self._tool.body(self._ending)
        if substitute is self._ending:
            return function
        if record.played_back:
            return self._playing(function, substitute)
        self._tell_hooks = substitute
        return function

    def _playing(self, function: Callable[..., Any], answer: Callable[[], Any]) -> Callable[..., Any]:
        """Make a function of the same kind as `function`, which gives the answer of a tape or a stub."""
        restore = self._call.restore

        def plain(*_: Any, **__: Any) -> Any:
            result = answer()
            return restore(result) if restore else result

        async def coroutine(*_: Any, **__: Any) -> Any:
            return plain()

        def generator(*_: Any, **__: Any) -> Iterator[Any]:
            yield plain()

        async def async_generator(*_: Any, **__: Any) -> AsyncIterator[Any]:
            yield plain()

        return of_same_kind(function, False, plain, coroutine, generator, async_generator)

    def yielded(self, item: object) -> None:
        self._note(self._call.read_item, item)

    def returned(self, result: Any) -> Any:
        """End the call, unless `result` is a stream, with whose end the call then ends."""
        stream = _follow_stream(self, result)
        if stream is not None:
            return stream
        self._note(self._call.read, result)
        if self._call.restore is None:
            self._ending.result = result
        self.finish(result, None)
        return result

    @guarded
    def _note(self, read: ReadOutcome, value: object) -> None:
        outcome = read(value)
        span = self._tool.call
        if outcome.result is not NOTHING:
            self._result = outcome.result
        if outcome.text:
            self._pieces.append(outcome.text)
        if outcome.failure:
            span.fail(outcome.failure)
        if outcome.is_paused:
            span.pause()

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        if self._has_finished:
            return
        self._has_finished = True
        plain_result = self._result
        if plain_result is NOTHING and self._pieces:
            plain_result = "".join(self._pieces)
        try:
            if self._tell_hooks:
                self._record(self._tell_hooks, plain_result, error)
        finally:
            self._tool.finish(plain_result, error)

    def _record(self, tell_hooks: Callable[[], Any], result: Any, error: BaseException | None) -> None:
        """Have the hooks see the call end as the real one did. The application's exception keeps its traceback."""
        if self._ending.result is NOTHING:
            self._ending.result = "" if result is NOTHING else result
        self._ending.error = error
        traceback = error.__traceback__ if error is not None else None
        try:
            tell_hooks()
        except BaseException as raised:
            if raised is not error:
                raise
            raised.__traceback__ = traceback


def begin(call: ToolCall) -> CallWrapper | None:
    """Start measuring the call, or join the one that an outer layer has started for it."""
    ending = _Ending(call.function)
    wrapper = begin_function(call.name, Invocation(ending, call.arguments), call.id, is_dispatcher=True)
    if isinstance(wrapper, ToolWrapper):
        return FrameworkTool(wrapper, call, ending)
    return wrapper
