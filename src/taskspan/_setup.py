"""Turning taskspan on and off. The only place that wires the parts together."""

import importlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Unpack

from taskspan._base.environment import variable
from taskspan._base.guard import forget_warnings, guarded
from taskspan._base.patching import Patches
from taskspan._content.masker import text_masker_of
from taskspan._export import foreign_content
from taskspan._pricing import catalogue
from taskspan._sources import agent_sdk
from taskspan._sources.anthropic import other_tracers, patch_table, sessions
from taskspan._tracing import context, hooks, metrics, settings
from taskspan._tracing.settings import ConversationCaches, Settings, SettingsArguments
from taskspan._tracing.tools import pending

_RECORD = "TASKSPAN_RECORD"

_lock = threading.RLock()
_patches = Patches()
_named: dict[str, Any] = {}
"""The settings given as arguments, over all calls so far."""

_defaults: dict[str, Any] = {}


def instrument(**chosen: Unpack[SettingsArguments]) -> None:
    """Trace every anthropic client, made before or after, through the service's own OpenTelemetry.

    It sets no global provider and starts no thread. A second call changes only the settings that it names.
    """
    checked = settings.from_arguments(chosen)
    with _lock:
        _named.update(checked)
        _apply()


def configure(
    service_name: str | None = None,
    *,
    endpoint: str | None = None,
    directory: str | os.PathLike[str] | None = None,
    **chosen: Unpack[SettingsArguments],
) -> None:
    """`instrument()`, plus a way out of the process: OTLP to `endpoint`, trace files in `directory`, or both.

    With neither, and no `OTEL_EXPORTER_OTLP_*ENDPOINT`, it writes to `./traces`. If the service has set up a
    provider, it joins that one and adds only the exporters named here.
    """
    # Imported late: a service that only instruments has no use for the exporters.
    from taskspan._export import pipeline

    checked = settings.from_arguments(chosen)
    with _lock:
        named = {**_named, **checked}
        built = pipeline.build(
            service_name,
            endpoint=endpoint,
            directory=directory,
            tracer_provider=named.get("tracer_provider"),
            meter_provider=named.get("meter_provider"),
        )
        _named.update(checked)
        _defaults["content"] = "masked" if built.local_only else None
        _apply()


def uninstrument() -> None:
    """Put the SDK and the thread pools back as they were, and forget the settings."""
    if hooks.installed:
        from taskspan._replay import session

        if session.open_players:
            raise RuntimeError("uninstrument() inside a replay would let its tools run for real")
    with _lock:
        pending.end_held_outside()
        pending.forget()
        settings.active, foreign_content.mask = None, foreign_content.default
        _patches.undo()
        agent_sdk.stop_waiting()
        sessions.forget()
        metrics.watch_garbage_collection(False)
        _named.clear()
        _defaults.clear()
        forget_warnings()


def flush(timeout: float = 5.0) -> bool:
    """Send what is waiting. True only if all of it was delivered; returns within `timeout` seconds."""
    return bool(_flush(timeout))


@guarded
def _flush(timeout: float) -> bool:
    from taskspan._export import pipeline

    pending.end_held_outside()
    tracer_provider, meter_provider = _named.get("tracer_provider"), _named.get("meter_provider")
    return pipeline.flush(
        timeout,
        tracer_provider=tracer_provider,
        meter_provider=meter_provider,
        wait_until_recorded=metrics.wait_until_recorded,
    )


def install_hooks(*, must_stop_calls: bool) -> None:
    """Instrument, if nobody has. That stays, since another block may be open by the time that this one ends."""
    # Imported late, like all of `_replay`: most services never use a tape.
    from taskspan._replay import session

    if must_stop_calls and (gone := [patch.name for patch in patch_table.missing() if patch.stops_calls]):
        raise RuntimeError(f"this version of anthropic has no {gone[0]}, so a replay could not stop its calls")
    with _lock:
        if settings.active is None:
            _apply()
        hooks.installed = hooks.installed or session.Session()
        _patches.apply(threading.Thread, "start", session.carry_into_thread)
        _patches.apply(ThreadPoolExecutor, "submit", session.carry_into_pool)


def describe() -> dict[str, str]:
    """The settings in force, or those that `instrument()` would take from the environment."""
    chosen = settings.active or _resolve()
    shown = ("max_content_bytes", "full_history", "span_names", "loop_threshold", "propagate_threads")
    return {
        "content": chosen.content or "off",
        **{name: str(getattr(chosen, name)) for name in shown},
        "metric_labels": ", ".join(chosen.metric_labels) or "none",
        "prices": ", ".join(chosen.prices.own) or "list prices only",
        "record": variable(_RECORD) or "off",
    }


class Instrumentor:
    """The entry point that `opentelemetry-instrument` loads."""

    def instrument(self, **kwargs: Any) -> None:
        instrument(**{name: kwargs[name] for name in ("tracer_provider", "meter_provider") if kwargs.get(name)})

    def uninstrument(self, **_: Any) -> None:
        uninstrument()


def _resolve() -> Settings:
    caches = settings.active.conversation_caches if settings.active else ConversationCaches()
    return Settings(**{**_defaults, **settings.from_environment(_named), **_named}, conversation_caches=caches)


def _apply() -> None:
    chosen = _resolve()
    catalogue.load()
    if chosen.content in ("masked", "raw"):
        # Now, so that no call waits for it.
        importlib.import_module("taskspan._content.encoder")
    if chosen.content == "masked":
        text_masker_of(chosen.masker).load_rules()
    patch_table.apply(_patches)
    agent_sdk.instrument(_patches)
    if chosen.propagate_threads:
        _patches.apply(ThreadPoolExecutor, "submit", context.carry_into_pool)
    metrics.watch_garbage_collection(True)
    _record_each_task(variable(_RECORD))
    settings.active, foreign_content.mask = chosen, None if chosen.content == "raw" else chosen.masker
    other_tracers.warn_of_new()


def _record_each_task(folder: str) -> None:
    if folder or hooks.installed:
        from taskspan._replay import recorder, session

        recorder_for_task = recorder.tape_for_each_task(Path(folder).expanduser().absolute()) if folder else None
        hooks.installed = session.Session(recorder_for_task)
