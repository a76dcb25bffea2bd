"""taskspan beside other libraries that patch the same methods."""

import asyncio
import collections
import functools
import importlib
import importlib.util
import inspect
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import wrapt
from anthropic import Stream, beta_async_tool, beta_tool
from opentelemetry.instrumentation.threading import ThreadingInstrumentor
from opentelemetry.instrumentation.utils import unwrap
from support import agent_sdk, processes, require
from support.api import Api, ask, http, message, request, tool_use
from support.telemetry import Telemetry

import taskspan
from taskspan._sources.anthropic import patch_table

HAS_AGENT_SDK = importlib.util.find_spec("claude_agent_sdk") is not None


def patched_names():
    names = [(threading.Thread, "start"), (ThreadPoolExecutor, "submit")]
    names += [(owner, patch.attribute) for patch in patch_table.PATCHES for owner in patch.owners() or ()]
    if HAS_AGENT_SDK:
        from taskspan._sources.agent_sdk.patches import _PATCHES

        for module, owner, name, _ in _PATCHES:
            names.append((getattr(importlib.import_module(f"claude_agent_sdk.{module}"), owner), name))
    return names


@pytest.fixture(autouse=True)
def originals():
    """What each patched name holds at first, which is put back whatever the test did."""
    found = {(owner, name): vars(owner)[name] for owner, name in patched_names()}
    yield found
    taskspan.uninstrument()
    for (owner, name), original in found.items():
        setattr(owner, name, original)


class Neighbour:
    """Patches every name that taskspan does, and counts the calls. It undoes that by putting back what it found."""

    def __init__(self):
        self.calls = collections.Counter()
        self.found = {}

    def instrument(self):
        for owner, name in patched_names():
            found = self.found[owner, name] = vars(owner)[name]
            if isinstance(found, property):
                setattr(owner, name, property(self.wrap(found.fget, name)))
            else:
                self.patch(owner, name)

    def patch(self, owner, name):
        wrapper = self.wrap(getattr(owner, name), name)
        setattr(owner, name, staticmethod(wrapper) if isinstance(vars(owner)[name], staticmethod) else wrapper)

    def wrap(self, function, name):
        def wrapper(*args, **kwargs):
            self.calls[name] += 1
            return function(*args, **kwargs)

        return wrapper

    def uninstrument(self):
        for (owner, name), found in self.found.items():
            setattr(owner, name, found)


class WithFunctools(Neighbour):
    def wrap(self, function, name):
        return functools.wraps(function)(super().wrap(function, name))


class WithWrapt(WithFunctools):
    """As OpenTelemetry's instrumentations do it."""

    def patch(self, owner, name):
        def wrapper(function, _, args, kwargs):
            self.calls[name] += 1
            return function(*args, **kwargs)

        wrapt.wrap_function_wrapper(owner, name, wrapper)

    def uninstrument(self):
        for (owner, name), found in self.found.items():
            if isinstance(found, property):
                setattr(owner, name, found)
            else:
                unwrap(owner, name)


@beta_tool
def double(n: int) -> str:
    """Doubles."""
    return str(2 * n)


@beta_async_tool
async def triple(n: int) -> str:
    """Triples."""
    return str(3 * n)


def in_a_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


async def async_calls():
    client = Api(message(tool_use("triple", "b", n=2))).async_client()
    await client.beta.messages.tool_runner(**request(tools=[triple])).until_done()
    async with client.messages.stream(**request()) as stream:
        await stream.until_done()


async def agent_sdk_calls():
    import claude_agent_sdk as sdk

    def cli(id):
        return agent_sdk.FakeCli([agent_sdk.init(), agent_sdk.assistant(id), agent_sdk.result((100, 10))])

    async for _ in sdk.query(prompt="Hello", transport=cli("a")):
        pass
    async with sdk.ClaudeSDKClient(transport=cli("b")) as client:
        await client.query("Hello")
        async for _ in client.receive_response():
            pass


def application():
    client = Api(message(tool_use("double", "a", n=2))).client()
    client.beta.messages.tool_runner(**request(tools=[double])).until_done()
    asyncio.run(async_calls())
    if HAS_AGENT_SDK:
        asyncio.run(agent_sdk_calls())
    with taskspan.agent("clerk"), ThreadPoolExecutor(1) as pool:
        pool.submit(ask, client).result()
        with client.messages.stream(**request()) as stream:
            stream.until_done()
    assert [event.data for event in Stream.raw_events(http.Response(200, content=b"data: 1\n\n"))] == ["1"]


class Tracing:
    """taskspan with all of its patches, which include those that a recording adds."""

    def __init__(self, folder):
        self.otel, self._tape = Telemetry(), folder / "a.tape.jsonl"

    def instrument(self):
        self.otel.instrument()
        with taskspan.record(self._tape, overwrite=True):
            pass

    def uninstrument(self):
        taskspan.uninstrument()

    def run(self):
        """Each span of one run of the application, with its parent and its totals."""
        self.otel.exporter.clear()
        application()
        return sorted(
            (span.name, getattr(self.otel.parent(span), "name", ""), span.attributes.get("taskspan.total.turns", 0))
            for span in self.otel.spans()
        )


@pytest.fixture
def tracing(tmp_path):
    return Tracing(tmp_path)


@pytest.fixture
def alone(tracing):
    """The spans that taskspan gives with no neighbour."""
    tracing.instrument()
    spans = tracing.run()
    tracing.uninstrument()
    assert ("invoke_agent clerk", "", 2) in spans and spans.count(("invoke_agent tool_runner", "", 2)) == 2
    return spans


@pytest.mark.parametrize("undone_first", ["taskspan", "neighbour"])
@pytest.mark.parametrize("first", ["taskspan", "neighbour"])
@pytest.mark.parametrize("kind", [Neighbour, WithFunctools, WithWrapt])
def test_both_work_and_both_are_undone_in_any_order(tracing, alone, kind, first, undone_first):
    neighbour = kind()
    both = {"taskspan": tracing, "neighbour": neighbour}
    for name in sorted(both, key=lambda name: name != first):
        both[name].instrument()
    assert tracing.run() == alone
    assert neighbour.calls["__run__"] == 2 and neighbour.calls["submit"] and neighbour.calls["raw_events"]

    for name in sorted(both, key=lambda name: name != undone_first):
        both[name].uninstrument()
    neighbour.calls.clear()
    assert tracing.run() == []
    assert not neighbour.calls

    tracing.instrument()
    assert tracing.run() == alone
    assert not neighbour.calls


@pytest.mark.parametrize("first", ["taskspan", "neighbour"])
@pytest.mark.parametrize("kind", [Neighbour, WithFunctools, WithWrapt])
def test_taskspan_goes_off_and_on_while_the_neighbour_stays(tracing, alone, kind, first):
    neighbour = kind()
    for each in (tracing, neighbour) if first == "taskspan" else (neighbour, tracing):
        each.instrument()
    tracing.uninstrument()
    assert tracing.run() == []
    tracing.instrument()
    tracing.instrument()
    assert tracing.run() == alone
    assert neighbour.calls["__run__"] == 4


def test_instrumenting_again_restores_the_patches_that_a_neighbour_took_with_its_own(tracing, alone):
    neighbour = WithFunctools()
    neighbour.instrument()
    tracing.instrument()
    neighbour.uninstrument()
    tracing.instrument()
    assert tracing.run() == alone


def test_taskspan_works_beneath_what_is_left_of_two_wrapt_wrappers(tracing, alone):
    lower, upper = WithWrapt(), WithWrapt()
    lower.instrument()
    upper.instrument()
    upper.uninstrument()
    tracing.instrument()
    assert tracing.run() == alone
    assert lower.calls["__run__"] == 2 and not upper.calls


def test_patches_keep_a_method_async_and_leave_nothing_behind(tracing, originals):
    tracing.otel.instrument(propagate_threads=False)
    tracing.instrument()
    taskspan.instrument(propagate_threads=True)
    for (owner, name), original in originals.items():
        assert vars(owner)[name] is not original
        assert inspect.iscoroutinefunction(vars(owner)[name]) == inspect.iscoroutinefunction(original)
    tracing.uninstrument()
    assert {(owner, name): vars(owner)[name] for owner, name in originals} == originals


@pytest.mark.parametrize("kind", [WithFunctools, WithWrapt])
def test_a_tape_replays_beside_a_neighbour_that_it_was_recorded_without(tmp_path, kind):
    Telemetry().instrument()
    with taskspan.record(tmp_path / "a.tape.jsonl"), taskspan.agent("clerk"):
        asyncio.run(async_calls())
    taskspan.uninstrument()
    kind().instrument()
    otel = Telemetry().instrument()
    with taskspan.replay(tmp_path / "a.tape.jsonl"), taskspan.agent("clerk"):
        asyncio.run(async_calls())
    (tool,) = otel.tools
    assert tool.attributes["taskspan.replayed"] and tool.status.is_ok


@pytest.fixture
def threading_instrumentor():
    instrumentor = ThreadingInstrumentor()
    instrumentor.instrument()
    yield instrumentor
    instrumentor.uninstrument()
    # It leaves on `Timer` a copy of what `Thread` had.
    del threading.Timer.start


def test_pools_and_threads_work_when_the_threading_instrumentation_patched_first(threading_instrumentor, tmp_path):
    Telemetry().instrument()
    ran = []
    with ThreadPoolExecutor() as pool:
        assert pool.submit(int, "1").result() == 1
        with taskspan.record(tmp_path / "a.tape.jsonl"), taskspan.agent("clerk"):
            assert pool.submit(int, "2").result() == 2
            in_a_thread(ran.append, 3)
    assert ran == [3]


BESIDE_SENTRY = """
import json, sys, threading
from concurrent.futures import ThreadPoolExecutor

import sentry_sdk
from sentry_sdk.integrations.anthropic import AnthropicIntegration
from sentry_sdk.integrations.threading import ThreadingIntegration
from support.api import Api, ask, request
from support.telemetry import Telemetry

import taskspan

first, tape = sys.argv[1:]
otel, client, items = Telemetry(), Api().client(), []


class Transport(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        items.extend((item.type, json.loads(item.get_bytes())) for item in envelope.items)


def start_sentry():
    sentry_sdk.init(
        dsn="http://key@127.0.0.1/1",
        transport=Transport,
        traces_sample_rate=1,
        default_integrations=False,
        integrations=[AnthropicIntegration(), ThreadingIntegration()],
    )


def work(where):
    ask(client)
    sentry_sdk.capture_message(where)


if first == "sentry":
    start_sentry()
otel.instrument()
with taskspan.record(tape):
    if first == "taskspan":
        start_sentry()
    sentry_sdk.set_tag("ticket", "7")
    with sentry_sdk.start_span(name="ticket"), taskspan.agent("clerk"), ThreadPoolExecutor(1) as pool:
        with client.messages.stream(**request()) as stream:
            list(stream)
        pool.submit(work, "pool").result()
        thread = threading.Thread(target=work, args=["thread"])
        thread.start()
        thread.join()
sentry_sdk.flush()
events = [(event.get("message"), event["tags"]["ticket"]) for kind, event in items if kind == "event"]
spans = [span["name"] for kind, batch in items if kind == "span" for span in batch["items"]]
turns = otel.named("invoke_agent clerk").attributes["taskspan.total.turns"]
print(json.dumps({"events": events, "spans": spans, "chats": len(otel.chats), "turns": turns}))
"""


@pytest.mark.any_version
@pytest.mark.parametrize("first", ["taskspan", "sentry"])
@pytest.mark.slow
def test_both_get_their_spans_beside_sentry(tmp_path, first):
    """In a process of its own, since sentry-sdk cannot be undone."""
    require(importlib.util.find_spec("sentry_sdk"), "the sentry-sdk package")
    done = processes.run(
        sys.executable, "-c", BESIDE_SENTRY, first, tmp_path / "a.tape.jsonl", cwd=Path(__file__).parents[1]
    )
    seen = json.loads(done.stdout)
    assert seen["events"] == [["pool", "7"], ["thread", "7"]]
    assert len([name for name in seen["spans"] if name.startswith("chat")]) == 3
    # A bare thread is not in the agent.
    assert (seen["chats"], seen["turns"]) == (3, 2)
