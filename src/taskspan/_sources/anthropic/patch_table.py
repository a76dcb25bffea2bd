"""The names in the SDK that taskspan patches. Most are private, so each is looked for, and none is assumed."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from taskspan._base.guard import warn_once
from taskspan._base.patching import Patches
from taskspan._sources.anthropic import batches, calls, other_tracers, runner, sessions, streams, tracer

_CLIENTS = "anthropic._base_client"
_STREAMS = "anthropic._streaming"
_RUNNERS = "anthropic.lib.tools._beta_runner"
_TOOLS = "anthropic.lib.tools._beta_functions"


class Patch(NamedTuple):
    """One attribute of the SDK that is patched, with what is lost if a version of the SDK lacks it."""

    module: str
    attribute: str
    wrappers: dict[str, Callable[[Any], Any]]
    """By the name of the class that has the attribute: the sync one and the async one."""

    loses: str
    """What is no longer traced without the patch, in the words of the warning."""

    since_sdk_tracing: bool = False
    """Whether only an SDK with tracing of its own is expected to have the attribute."""

    stops_calls: bool = False
    """Whether the hooks need it to keep a tool or a request from running."""

    @property
    def name(self) -> str:
        return f"{self.module}.{next(iter(self.wrappers))}.{self.attribute}"

    def owners(self) -> dict[type, Callable[[Any], Any]] | None:
        """Return each class to patch with its wrapper, or `None` if any class or its attribute is missing."""
        try:
            module = importlib.import_module(self.module)
            owners = {getattr(module, name): wrap for name, wrap in self.wrappers.items()}
        except (ImportError, AttributeError):
            return None
        if all(self.attribute in vars(owner) for owner in owners):
            return owners
        return None


def _batch_patches(module: str) -> tuple[Patch, Patch]:
    return (
        Patch(
            module,
            "create",
            {"Batches": batches.wrap_create, "AsyncBatches": batches.wrap_async_create},
            "the link from a batch's results to its sender",
        ),
        Patch(
            module,
            "results",
            {"Batches": batches.wrap_results, "AsyncBatches": batches.wrap_async_results},
            "the cost of Message Batches",
        ),
    )


PATCHES = (
    Patch(
        _CLIENTS,
        "request",
        {"SyncAPIClient": calls.wrap_request, "AsyncAPIClient": calls.wrap_async_request},
        "model calls: they have no cost, and are in no totals",
        stops_calls=True,
    ),
    Patch(
        _CLIENTS,
        "_attempt_request",
        {"SyncAPIClient": calls.wrap_attempt, "AsyncAPIClient": calls.wrap_async_attempt},
        "the cost of each request that middleware makes; replay refuses to start",
        stops_calls=True,
    ),
    Patch(
        _CLIENTS,
        "_tracer",
        {"BaseClient": tracer.wrap_tracer},
        "what taskspan adds to the SDK's own spans, masking included; totals and metrics still count",
        since_sdk_tracing=True,
    ),
    Patch(
        _CLIENTS,
        "_copy_and_prepare",
        {"SyncAPIClient": calls.wrap_prepare, "AsyncAPIClient": calls.wrap_async_prepare},
        "messages and tools that are passed as generators",
        since_sdk_tracing=True,
    ),
    Patch(
        _STREAMS,
        "_iter_events",
        {"Stream": streams.wrap_events, "AsyncStream": streams.wrap_events},
        "streams as they are read: they are counted from their bytes when they end, with no time to first chunk",
    ),
    Patch(
        _STREAMS,
        "raw_events",
        {"Stream": streams.wrap_raw_events, "AsyncStream": streams.wrap_raw_events},
        "streams that middleware reads: they are counted from their bytes when they end",
    ),
    Patch(
        _CLIENTS,
        "_process_response",
        {"SyncAPIClient": sessions.wrap_response, "AsyncAPIClient": sessions.wrap_async_response},
        "the models of managed sessions, and so their cost",
    ),
    Patch(
        _STREAMS,
        "__init__",
        {"Stream": sessions.wrap_stream, "AsyncStream": sessions.wrap_stream},
        "the usage of managed sessions",
    ),
    Patch(
        _RUNNERS,
        "__run__",
        {"BaseSyncToolRunner": runner.wrap_run, "BaseAsyncToolRunner": runner.wrap_async_run},
        "a tool runner as an agent, and its max_iterations",
    ),
    Patch(
        _RUNNERS,
        "generate_tool_call_response",
        {"BaseSyncToolRunner": runner.wrap_tool_turn, "BaseAsyncToolRunner": runner.wrap_tool_turn},
        "the agent of tools that are run from the body of a runner's loop",
    ),
    Patch(
        _TOOLS,
        "call",
        {"BetaFunctionTool": runner.wrap_tool_call, "BetaAsyncFunctionTool": runner.wrap_tool_call},
        "the exceptions of beta_tool functions, and their record and replay",
        stops_calls=True,
    ),
    *_batch_patches("anthropic.resources.messages.batches"),
    *_batch_patches("anthropic.resources.beta.messages.batches"),
    Patch(
        "anthropic._decoders.jsonl",
        "__decode__",
        {"JSONLDecoder": batches.wrap_decode, "AsyncJSONLDecoder": batches.wrap_async_decode},
        "the cost of Message Batches",
    ),
)


def missing() -> list[Patch]:
    """Return the patches that the installed SDK should have a place for, and does not."""
    expected = (patch for patch in PATCHES if not patch.since_sdk_tracing or calls.SDK_HAS_TRACING)
    return [patch for patch in expected if patch.owners() is None]


def apply(patches: Patches) -> None:
    """Apply every patch that has a place in the installed SDK, and warn once of each that is missing."""
    calls.patched.clear()
    other_tracers.forget()
    for patch in PATCHES:
        owners = patch.owners()
        if owners is None:
            continue
        for owner, wrap in owners.items():
            patches.apply(owner, patch.attribute, wrap)
            calls.patched.add(patch.attribute)
    for patch in missing():
        warn_once(patch.name, "This version of anthropic has no %s. No longer traced: %s.", patch.name, patch.loses)
