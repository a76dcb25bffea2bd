"""Turns taskspan on and off. This is the only place that wires the parts together."""

import importlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Unpack

from taskspan._base.environment import recording_folder
from taskspan._base.guard import forget_warnings, guarded
from taskspan._base.patching import Patches
from taskspan._content.masker import text_masker_of
from taskspan._export import foreign_content
from taskspan._pricing import catalogue
from taskspan._sources import agent_sdk, frameworks, listed_agents
from taskspan._sources.anthropic import other_tracers, patch_table, sessions
from taskspan._tracing import context, hooks, metric_queue, setting_checks, settings
from taskspan._tracing.settings import ConversationCaches, Settings, SettingsArguments
from taskspan._tracing.tools import pending

_lock = threading.RLock()
"""Held while the settings or the patches change, so that two threads cannot set taskspan up at once."""
_patches = Patches()
_given_settings: dict[str, Any] = {}
"""The settings given as arguments, over all calls so far."""

_default_settings: dict[str, Any] = {}
"""The defaults that `configure()` chose. Variables and arguments both win over them."""


def instrument(**chosen: Unpack[SettingsArguments]) -> None:
    """Trace every anthropic client, made before or after, through the service's own OpenTelemetry.

    It sets no global provider and starts no thread. A second call changes only the settings that it names. A setting
    with a plain value can also come from a variable, such as `TASKSPAN_CONTENT`, and an argument wins over that.

    Args:
        **chosen: Any of these settings.

            - `tracer_provider`, `meter_provider`: Where spans and metrics go. The global providers are the default.
            - `content`: Whether prompts, replies and tools' values are recorded: `"off"`, `"masked"` or `"raw"`.
            - `masker`: The `Masker` for masked content.
            - `max_content_bytes`: The cap on one recorded value, by default 60,000.
            - `full_history`: Whether each span gets the whole conversation, and not only the new messages.
            - `prices`: Your own rates, as a mapping or a TOML file.
            - `span_names`: `"semconv"` for the conventions' span names, or `"sdk"` for those of the SDK.
            - `loop_threshold`: How many equal tool calls in a row make a `tool_loop` symptom, by default 5.
            - `tool_failed`: A function of a tool's name and result that says whether the call failed. It gives `None`
              to leave that to the default rule, which knows an error by its text or its `error` field.
            - `propagate_threads`: Whether the current agent is carried into thread pools, as it is by default.
            - `metric_labels`: The names of the labels that also go on the cost, task and score metrics.
            - `control_flow`: Exception classes that mean a pause, and no failure.
            - `frameworks`: `True` to trace the agents and tools of every known framework, or the names of some.
            - `agents`: Functions to trace as agents, as `module:name` or `module:Class.method`.

    Raises:
        TypeError: If there is no setting of a given name.
        ValueError: If a setting has a value that is not allowed.

    Example:
        ```python
        taskspan.instrument(tracer_provider=provider, content="masked")
        ```
    """
    checked = setting_checks.from_arguments(chosen)
    with _lock:
        _given_settings.update(checked)
        _apply()


def configure(
    service_name: str | None = None,
    *,
    endpoint: str | None = None,
    directory: str | os.PathLike[str] | None = None,
    **chosen: Unpack[SettingsArguments],
) -> None:
    """Do what `instrument()` does, and also export the spans: over OTLP, to trace files, or both.

    With neither `endpoint` nor `directory`, and no `OTEL_EXPORTER_OTLP_*ENDPOINT`, it writes to `./traces`. If the
    service has set up a provider, it joins that provider and adds only the exporters named here. When spans go only to
    local files, `content` is `"masked"` by default.

    Args:
        service_name: The `service.name` of the spans.
        endpoint: The URL of an OTLP receiver, such as a Collector or Jaeger.
        directory: The folder for trace files.
        **chosen: The settings that `instrument()` takes.

    Raises:
        TypeError: If there is no setting of a given name.
        ValueError: If a setting has a value that is not allowed.

    Example:
        ```python
        taskspan.configure("support-bot", endpoint="http://localhost:4318")
        ```
    """
    # Imported late: a service that only instruments has no use for the exporters.
    from taskspan import _sampler
    from taskspan._export import pipeline

    checked = setting_checks.from_arguments(chosen)
    with _lock:
        given = {**_given_settings, **checked}
        built = pipeline.build(
            service_name,
            endpoint=endpoint,
            directory=directory,
            tracer_provider=given.get("tracer_provider"),
            meter_provider=given.get("meter_provider"),
            sampler=_sampler.from_variables(),
        )
        _given_settings.update(checked)
        _default_settings["content"] = "masked" if built.local_only else None
        _apply()


def uninstrument() -> None:
    """Put the SDK and the thread pools back as they were, and forget the settings.

    Raises:
        RuntimeError: If a replay is open, since its tools would then run for real.

    Example:
        ```python
        taskspan.instrument()
        try:
            run_agent()
        finally:
            taskspan.uninstrument()
        ```
    """
    if hooks.installed:
        from taskspan._replay import session

        if session.open_players:
            raise RuntimeError("uninstrument() inside a replay would let its tools run for real")
    with _lock:
        pending.end_held_outside()
        pending.forget()
        settings.active = None
        foreign_content.policy = None
        _patches.undo()
        agent_sdk.stop_waiting()
        frameworks.instrument(())
        listed_agents.instrument(())
        sessions.forget()
        metric_queue.watch_garbage_collection(False)
        _given_settings.clear()
        _default_settings.clear()
        forget_warnings()


def flush(timeout: float = 5.0) -> bool:
    """Send the spans and metrics that are waiting. Call it before the process may be frozen or killed.

    Args:
        timeout: The longest time to wait, in seconds.

    Returns:
        True only if everything was delivered in that time.

    Example:
        ```python
        def handler(event, context):
            try:
                return answer(event["question"])
            finally:
                taskspan.flush(timeout=2)
        ```
    """
    return bool(_flush(timeout))


@guarded
def _flush(timeout: float) -> bool:
    from taskspan._export import pipeline

    pending.end_held_outside()
    return pipeline.flush(
        timeout,
        tracer_provider=_given_settings.get("tracer_provider"),
        meter_provider=_given_settings.get("meter_provider"),
        wait_until_recorded=metric_queue.wait_until_recorded,
    )


def install_hooks(*, must_stop_calls: bool) -> None:
    """Install the hooks of record and replay, and instrument if nobody has.

    Neither is undone when the caller's block ends, since another block may be open by then. With `must_stop_calls`,
    an SDK that lacks one of the methods at which a replay stops a call is an error.
    """
    # Imported late, like all of `_replay`: most services never use a tape.
    from taskspan._replay import session

    if must_stop_calls:
        for patch in patch_table.missing():
            if patch.stops_calls:
                message = f"this version of anthropic has no {patch.name}, so a replay could not stop its calls"
                raise RuntimeError(message)
    with _lock:
        if settings.active is None:
            _apply()
        if not hooks.installed:
            hooks.installed = session.Session()
        session.when_players_change = _trace_frameworks
        _patches.apply(threading.Thread, "start", session.carry_into_thread)
        _patches.apply(ThreadPoolExecutor, "submit", session.carry_into_pool)


def describe() -> dict[str, str]:
    """The settings in force, or those that `instrument()` would take from the environment."""
    in_force = settings.active or _resolve()
    shown = ("max_content_bytes", "full_history", "span_names", "loop_threshold", "propagate_threads")
    return {
        "content": in_force.content or "off",
        **{name: str(getattr(in_force, name)) for name in shown},
        "metric_labels": ", ".join(in_force.metric_labels) or "none",
        "frameworks": ", ".join(in_force.frameworks) or "off",
        "agents": ", ".join(in_force.agents) or "none",
        "prices": ", ".join(in_force.prices.own) or "list prices only",
        "record": recording_folder() or "off",
    }


class Instrumentor:
    """The entry point that `opentelemetry-instrument` loads."""

    def instrument(self, **kwargs: Any) -> None:
        providers = {name: kwargs[name] for name in ("tracer_provider", "meter_provider") if kwargs.get(name)}
        instrument(**providers)

    def uninstrument(self, **_: Any) -> None:
        uninstrument()


def _resolve() -> Settings:
    """Merge the settings. Arguments win over variables, and variables win over the defaults."""
    caches = settings.active.conversation_caches if settings.active else ConversationCaches()
    from_variables = setting_checks.from_environment(_given_settings)
    merged = _default_settings | from_variables | _given_settings
    return Settings(**merged, conversation_caches=caches)


def _apply() -> None:
    """Put the settings in force, and apply the patches that are not in place yet."""
    resolved = _resolve()
    catalogue.load()
    if resolved.content in ("masked", "raw"):
        # It is slow to import, and no model call should wait for it.
        importlib.import_module("taskspan._content.encoder")
    if resolved.content == "masked":
        text_masker_of(resolved.masker).load_rules()
    patch_table.apply(_patches)
    agent_sdk.instrument(_patches)
    listed_agents.instrument(resolved.agents)
    if resolved.propagate_threads:
        _patches.apply(ThreadPoolExecutor, "submit", context.carry_into_pool)
    metric_queue.watch_garbage_collection(True)
    _record_each_task(recording_folder())
    settings.active = resolved
    _trace_frameworks()
    foreign_content.policy = foreign_content.Policy(resolved.content or "off", resolved.masker)
    other_tracers.warn_of_new()


def _trace_frameworks() -> None:
    """Trace the frameworks of the setting, and those with which the tapes of the open replays were recorded."""
    with _lock:
        names = set(settings.active.frameworks if settings.active else ())
        if hooks.installed:
            from taskspan._replay import session

            for player in list(session.open_players):
                for agent in player.tape.agents:
                    names.update(agent.entry.frameworks)
        frameworks.instrument([name for name in settings.FRAMEWORKS if name in names])


def _record_each_task(folder: str) -> None:
    """Record a tape of every task in `folder`, or stop doing so if `folder` is empty."""
    if not folder and not hooks.installed:
        return
    from taskspan._replay import recorder, session

    recorder_for_task = None
    if folder:
        recorder_for_task = recorder.tape_for_each_task(Path(folder).expanduser().absolute())
    hooks.installed = session.Session(recorder_for_task)
