"""The promise to the host: whatever goes wrong in tracing, the application gets what it would have got."""

import _thread
import contextlib
import ctypes
import functools
import gc
import inspect
import itertools
import signal
import sys
import threading
import time

import pytest
from anthropic import beta_tool
from anthropic.resources.messages import Messages
from opentelemetry.sdk.trace import SpanProcessor
from support.api import HELLO, SDK_TRACES, Api, ask, message, request, tool_use
from support.telemetry import Telemetry

import taskspan
from taskspan._sources.anthropic import patch_table


def application():
    @beta_tool
    @taskspan.tool
    def double(n: int) -> str:
        """Doubles."""
        return str(2 * n)

    api = Api(message(tool_use("double", "a", n=2)), message("Four"), message("Bye"))
    with taskspan.agent("a"):
        answer = api.client().beta.messages.tool_runner(**request(tools=[double])).until_done()
        with api.client().messages.stream(**request()) as stream:
            return answer.content[0].text, api.bodies[1]["messages"][-1]["content"][0]["content"], *stream.text_stream


def fail(*_, **__):
    raise RuntimeError("ana@example.com")


@pytest.mark.parametrize(
    "part",
    [
        "_messages.request.Request.read",
        "_messages.reply.Reply.feed",
        "_pricing.prices.Prices.cost",
        "_messages.cache_breaks.CacheWatch.see",
        "_content.encoder.ContentEncoder.messages",
        "_content.encoder.ContentEncoder.value",
        "_tracing.metrics.Metrics._record",
        "_tracing.run.RunState.count",
        "_tracing.agents.agent_span.AgentSpan.__init__",
        "_tracing.tools.tool_span.ToolSpan.__init__",
        "_tracing.tools.pending.add",
    ],
)
def test_a_fault_of_ours_is_logged_once_and_harms_nothing(monkeypatch, caplog, faults, part):
    Telemetry().instrument(content="masked")
    monkeypatch.setattr(f"taskspan.{part}", fail)

    assert application() == ("Four", "4", "Bye")
    logged = list(caplog.messages)
    assert application() == ("Four", "4", "Bye")

    assert logged and caplog.messages == logged
    assert "example.com" not in caplog.text
    faults.clear()


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_span_processor_that_raises(faults, hook):
    otel = Telemetry().instrument()
    otel.provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: fail})())
    with taskspan.agent("outer") as run:
        assert application() == ("Four", "4", "Bye")

    assert run.totals.turns == 3
    faults.clear()


@pytest.mark.parametrize("patch", patch_table.PATCHES, ids=lambda patch: patch.attribute)
def test_a_patched_name_that_is_gone_costs_one_warning(monkeypatch, caplog, patch):
    if patch.since_sdk_tracing and not SDK_TRACES:
        pytest.skip("this anthropic never had that name")
    # As after a rename: the SDK works as before, and the name that we look for is not there.
    renamed = patch._replace(attribute=f"{patch.attribute}_of_old")
    monkeypatch.setattr(patch_table, "PATCHES", [renamed if each is patch else each for each in patch_table.PATCHES])
    otel = Telemetry().instrument()

    assert application() == ("Four", "4", "Bye")
    (warning,) = caplog.messages
    assert patch.name in warning and patch.loses in warning
    assert otel.named("invoke_agent a").attributes["taskspan.total.turns"] == (0 if patch.attribute == "request" else 3)


def test_another_tracing_library_is_named_once_and_totals_count_once(otel, monkeypatch, caplog):
    other = {"__name__": "openinference.instrumentation.anthropic", "create": Messages.create}
    exec("def wrapper(*args, **kwargs): return create(*args, **kwargs)", other)
    monkeypatch.setattr(Messages, "create", functools.wraps(Messages.create)(other["wrapper"]))
    with taskspan.agent("a") as run:
        ask(Api().client())
        ask(Api().client())

    assert ["openinference-instrumentation-anthropic" in warning for warning in caplog.messages] == [True]
    assert run.totals.turns == 2


def test_a_long_history_does_not_push_usage_off_the_span():
    otel = Telemetry().instrument(content="masked")
    ask(Api().client(), messages=HELLO * 70)

    assert (otel.chat.dropped_attributes, otel.chat.attributes["gen_ai.usage.input_tokens"]) == (0, 10)


class SoftTimeLimitExceeded(Exception):
    pass


def raise_limit(*_):
    raise SoftTimeLimitExceeded


def by_signal(*_, **__):
    signal.raise_signal(signal.SIGUSR1)


def by_timer_thread(*_, **__):
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(threading.get_ident()), ctypes.py_object(SoftTimeLimitExceeded)
    )
    time.sleep(0)


@pytest.mark.parametrize("interrupt", [by_signal, by_timer_thread])
@pytest.mark.parametrize(
    "part", ["_tracing.run.RunState.end", "_pricing.prices.Prices.cost", "_messages.request.Request.read"]
)
def test_a_jobs_time_limit_reaches_the_host_from_inside_tracing(otel, monkeypatch, part, interrupt):
    monkeypatch.setattr(f"taskspan.{part}", interrupt)
    before = signal.signal(signal.SIGUSR1, lambda number, frame: raise_limit())
    try:
        with pytest.raises(SoftTimeLimitExceeded), taskspan.agent("a"):
            ask(Api().client())
    finally:
        signal.signal(signal.SIGUSR1, before)

    assert taskspan.carrier() == {}


def with_block():
    with taskspan.agent("a"):
        pass


@pytest.mark.parametrize("job", [with_block, taskspan.agent("a")(lambda: None)], ids=["with", "decorator"])
def test_a_time_limit_in_any_function_leaves_no_agent_behind(otel, job, request):
    """Python runs a signal's handler as a function starts, or after a call of a built-in one."""

    def strike(frame, event, called):
        # Python 3.14 reports a lock's `__enter__` too. An exception there leaves any `with` block's lock held.
        if event == "c_return" and called.__name__ == "__enter__":
            return
        # Nothing can be done about one that strikes before the first line of a `with` block's `__exit__`.
        is_too_early = event == "call" and frame.f_code.co_qualname == "Agent.__exit__"
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        if event in ("call", "c_return") and not (is_too_early or is_generator) and next(countdown) == 0:
            raise KeyboardInterrupt

    # It would also strike in other libraries' finalizers.
    gc.disable()
    request.addfinalizer(gc.enable)
    job()
    for place in itertools.count():
        countdown = itertools.count(place, -1)
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(strike)
            job()
            sys.setprofile(None)
        assert taskspan.carrier() == {}
        if next(countdown) >= 0:
            break
    assert place > 100


def test_a_time_limit_that_expires_during_a_garbage_collection_reaches_the_host(otel):
    class Garbage:
        # This is no Python function, so the signal is still pending when the collection ends.
        __del__ = staticmethod(functools.partial(_thread.interrupt_main, signal.SIGUSR1))

    before = signal.signal(signal.SIGUSR1, raise_limit)
    others, gc.callbacks[:] = gc.callbacks[:], []
    try:
        otel.instrument()
        with pytest.raises(SoftTimeLimitExceeded):
            gc.collect()
            cycle = Garbage()
            cycle.itself, cycle = cycle, None
            gc.collect()
    finally:
        gc.callbacks[:] = others
        signal.signal(signal.SIGUSR1, before)


def test_the_same_exception_from_a_fault_of_ours_does_not(otel, monkeypatch, faults):
    monkeypatch.setattr("taskspan._pricing.prices.Prices.cost", lambda *_, **__: raise_limit())

    assert ask(Api().client()).content[0].text == "Hi"
    faults.clear()


def test_instrument_starts_no_thread_and_installs_no_signal_handler():
    def state():
        return set(threading.enumerate()), [signal.getsignal(number) for number in signal.valid_signals()]

    threads, handlers = state()
    Telemetry().instrument(content="masked")
    application()

    assert state()[0] <= threads and state()[1] == handlers
