"""`taskspan doctor`: check the set-up. Each `_check_*` function looks at one topic, and gives its findings."""

import importlib.util
import logging
import os
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import metadata
from importlib.machinery import PathFinder
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Literal, NamedTuple

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import SpanContext, TraceFlags

from taskspan import _sampler
from taskspan._base.environment import retention, variable
from taskspan._base.guard import log
from taskspan._cli import options, sending
from taskspan._cli.errors import CommandError
from taskspan._export.otlp import config, spool
from taskspan._export.otlp.config import Endpoint
from taskspan._export.otlp.http_transport import ADVICE, Outcome
from taskspan._export.otlp.sender import connect
from taskspan._export.otlp.sqlite import DISK_ERRORS, cause, is_damage
from taskspan._pricing.prices import price_file, read_prices
from taskspan._records.values import as_number
from taskspan._setup import describe
from taskspan._sources.anthropic import clients, other_tracers, patch_table
from taskspan._tracing.settings import FRAMEWORKS
from taskspan._views import units
from taskspan._views.terminal.console import Terminal

SERVICE = "taskspan-doctor"

_PACKAGES = ("taskspan", "anthropic", "opentelemetry-sdk", "opentelemetry-exporter-otlp", "genai-prices")
_STYLES = {"ok": "green", "note": "yellow", "fault": "bold red"}


class Check(NamedTuple):
    """One finding, with what to do about it. Only a fault makes the command fail."""

    topic: str
    status: Literal["ok", "note", "fault"]
    finding: str
    remedy: str | None = None

    def as_json(self) -> dict[str, str | None]:
        return {"topic": self.topic, "status": self.status, "finding": self.finding, "cure": self.remedy}


def command(
    as_json: options.Json = False,
    url: sending.Url = None,
    protocol: sending.Protocol = None,
    headers: sending.Headers = None,
) -> None:
    """Check versions, settings, the SDK, the spool and the endpoint, to which it sends one test span.

    It sees this shell's variables, and not the arguments that your program passes. The exit status is 1 on a fault.
    """
    with _captured_warnings() as warnings:
        endpoint = sending.endpoint_of("traces", url, protocol, headers)
        for_metrics = sending.endpoint_of("metrics", url, protocol, headers)
        exporters = config.exporters("traces")
        # These two are read only for the warning that a wrong value logs.
        config.exporters("metrics")
        _sampler.from_variables()
        settings = {**describe(), **_delivery_settings(endpoint)}
    versions = {"python": platform.python_version(), **{name: metadata.version(name) for name in _PACKAGES}}
    checks = []
    for warning in warnings:
        checks.append(Check("settings", "fault", warning.getMessage(), "Correct the variable, or unset it."))
    checks += _check_variables(exporters)
    checks += _check_sampler()
    checks += _check_sdk()
    checks += _check_frameworks(settings["frameworks"].split(", "))
    checks += _check_agents(settings["agents"].split(", "))
    checks += _check_prices()
    checks += _check_spools(endpoint)
    if endpoint:
        checks += _check_endpoint(endpoint, for_metrics)
    else:
        checks += _check_trace_folder()
    faults = sum(check.status == "fault" for check in checks)
    if as_json:
        findings = [check.as_json() for check in checks]
        Terminal().json({"ok": not faults, "versions": versions, "settings": settings, "checks": findings})
    else:
        _print({"Versions": versions, "Settings": settings}, checks)
    if faults:
        raise CommandError(f"found {units.counted(faults, 'fault')}")


@contextmanager
def _captured_warnings() -> Iterator[list[logging.LogRecord]]:
    """Collect what taskspan logs inside the block, which is how a wrong setting is reported."""
    handler = BufferingHandler(capacity=1000)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


def _delivery_settings(endpoint: Endpoint | None) -> dict[str, str]:
    where = {"endpoint": "none"}
    if endpoint:
        where = {
            "endpoint": endpoint.label,
            "protocol": endpoint.protocol,
            # Their values are credentials.
            "header_names": ", ".join(endpoint.headers) or "none",
            "compression": endpoint.compression,
            "timeout": f"{endpoint.timeout:g} s",
        }
    return {
        **where,
        "spool_dir": str(spool.default_directory()),
        "spool_caps": _caps_text(*spool.caps()),
        "file_retention": _caps_text(*retention()) or "for good",
    }


def _caps_text(max_bytes: float | None, max_days: float | None) -> str:
    caps = []
    if max_bytes:
        caps.append(f"{max_bytes:,.0f} bytes")
    if max_days:
        caps.append(f"{max_days:g} days")
    return ", ".join(caps)


def _check_variables(exporters: set[str]) -> Iterator[Check]:
    """Look for OpenTelemetry variables that lose traces, or that `configure()` ignores."""
    if variable("OTEL_SDK_DISABLED").lower() == "true":
        yield Check("settings", "fault", "OTEL_SDK_DISABLED turns all tracing off.", "Unset it.")
    if "none" in exporters:
        finding = "OTEL_TRACES_EXPORTER is none, so configure() exports no spans unless its arguments say where."
        yield Check("settings", "note", finding, "Unset it to have traces.")
    ignored = sorted(name for name in os.environ if config.UNSUPPORTED.fullmatch(name))
    if ignored:
        finding = f"configure() does not support {', '.join(ignored)}."
        yield Check("settings", "note", finding, "They apply to a provider that your program builds itself.")


def _check_sampler() -> Iterator[Check]:
    """Say whether the sampler that the variables choose drops tasks."""
    name = variable("OTEL_TRACES_SAMPLER").lower()
    if not name:
        return
    chosen = f"OTEL_TRACES_SAMPLER is {name}, which"
    if name == _sampler.NAME:
        yield Check("sampler", "ok", f"{chosen} keeps every task under configure() or opentelemetry-instrument.")
        return
    kept = _share_kept(name)
    if kept == 1:
        yield Check("sampler", "ok", f"{chosen} drops no task in a trace that this service begins.")
        return
    if kept is None:
        finding = f"{chosen} may drop tasks."
    elif kept == 0:
        finding = f"{chosen} drops all tasks."
    else:
        finding = f"{chosen} drops about {units.percent(1 - kept)} of tasks."
    remedy = (
        "Metrics count every task, but an alert's traces may be missing. To keep every task and sample the rest, "
        "set OTEL_TRACES_SAMPLER=taskspan, or wrap your sampler in taskspan.TaskSampler."
    )
    yield Check("sampler", "note", finding, remedy)


def _share_kept(sampler: str) -> float | None:
    """Return the share of new traces that one of the SDK's samplers keeps, or `None` for any other sampler."""
    kind = sampler.removeprefix("parentbased_")
    if kind != "traceidratio":
        return {"always_on": 1, "always_off": 0}.get(kind)
    ratio = as_number(variable("OTEL_TRACES_SAMPLER_ARG"))
    # The SDK keeps everything if the ratio is missing or wrong.
    if ratio is None or not 0 <= ratio <= 1:
        return 1
    return ratio


def _check_sdk() -> Iterator[Check]:
    """Check that the anthropic SDK has all that taskspan patches, and that no other library traces it too."""
    missing = patch_table.missing()
    for patch in missing:
        finding = f"This anthropic has no {patch.name}. Not traced: {patch.loses}."
        yield Check("sdk", "fault", finding, "Upgrade taskspan, or go back to an earlier anthropic.")
    if not missing:
        yield Check("sdk", "ok", "Every part of the anthropic SDK that taskspan attaches to was found.")
    others = other_tracers.installed()
    for name in others:
        finding = f"{name} is installed. If it traces anthropic, each call has two spans and token sums double."
        yield Check("libraries", "note", finding, "Turn its anthropic tracing off, or uninstall it.")
    if not others:
        yield Check("libraries", "ok", "No other library that is known to trace anthropic is installed.")


def _check_frameworks(traced: list[str]) -> Iterator[Check]:
    """Suggest the `frameworks` setting for the installed frameworks that it leaves out. None of them is imported."""
    installed = [name for name in FRAMEWORKS if importlib.util.find_spec(name)]
    untraced = [name for name in installed if name not in traced]
    if untraced:
        finding = f"These are installed, and the frameworks setting does not name them: {', '.join(untraced)}."
        remedy = "To trace their agents, tools and model calls, pass frameworks=True or set TASKSPAN_FRAMEWORKS=true."
        yield Check("framework", "note", finding, remedy)
    elif installed:
        yield Check("framework", "ok", f"The frameworks setting covers what is installed: {', '.join(installed)}.")


def _check_agents(entries: list[str]) -> Iterator[Check]:
    """Look for the module of each entry of the `agents` setting, which would wait in silence for a misspelled one."""
    for entry in entries:
        module, colon, _ = entry.partition(":")
        if colon and not _can_find(module):
            finding = f"The agents setting names {entry}, but no module {module} is installed or in this folder."
            remedy = "Check its spelling. If your program cannot import it by that name, the agent is not traced."
            yield Check("agents", "note", finding, remedy)


def _can_find(module: str) -> bool:
    """Return whether a module is installed or in the working folder, without running the packages above it."""
    if module in sys.modules:
        return True
    package, *names = module.split(".")
    spec = PathFinder.find_spec(package, [os.getcwd()]) or importlib.util.find_spec(package)
    for name in names:
        if spec is None:
            return False
        spec = PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    return spec is not None


def _check_prices() -> Iterator[Check]:
    try:
        prices = read_prices(price_file())
    except ValueError:
        # The check of the settings reports it.
        return
    models = prices.lacking(clients.sdk_models())
    if models:
        finding = f"These models of the anthropic SDK have no price, so their calls have no cost: {', '.join(models)}."
        yield Check("prices", "note", finding, "Upgrade genai-prices, or give their rates in TASKSPAN_PRICES.")
    else:
        yield Check("prices", "ok", "Every model that the anthropic SDK names has a price.")


def _check_spools(endpoint: Endpoint | None) -> list[Check]:
    """Check the spool's folder and every spool in it, including those for other endpoints."""
    directory = spool.default_directory()
    checks = []
    if endpoint and not _can_write(directory):
        finding = f"{directory} cannot be written, so spans wait only in memory."
        checks.append(Check("spool", "fault", finding, "Set TASKSPAN_SPOOL_DIR to a writable folder."))
    for path in spool.files_in(directory):
        checks += _check_spool_file(path, directory, endpoint)
    for path in spool.files_in(directory, spool.DAMAGED_SUFFIX):
        finding = f"A spool was damaged, so spans may have been lost. What is left of it is {path}"
        checks.append(Check("spool", "note", finding, "Check the disk, then delete that file."))
    return checks or [Check("spool", "ok", "No span waits in the spool.")]


def _check_spool_file(path: Path, directory: Path, endpoint: Endpoint | None) -> Iterator[Check]:
    """Report a spool that cannot be read, or in which spans wait."""
    try:
        with closing(spool.Spool(path)) as opened:
            opened.verify()
            backlog = opened.backlog()
    except DISK_ERRORS as error:
        remedy = "To give up its spans, delete the file."
        if is_damage(error):
            remedy = "Your program saves its intact spans when it meets the damage, and so does `taskspan push FILE`."
        yield Check("spool", "fault", f"{path} cannot be read: {cause(error)}.", remedy)
        return
    if not backlog.oldest:
        return
    age = units.duration(max(time.time() - backlog.oldest, 0))
    finding = f"{units.counted(backlog.spans, 'span')} ({backlog.size / 1e6:,.2f} MB, up to {age} old) in {path}"
    if endpoint and path == spool.path_for(endpoint, directory):
        remedy = "They go when your program next reaches the endpoint, or now with `taskspan push --spool`."
    else:
        remedy = "They wait for another endpoint or project. `taskspan push FILE --endpoint URL` sends them."
    yield Check("spool", "note", finding, remedy)


def _check_trace_folder() -> Iterator[Check]:
    folder = Path(options.DEFAULT_FOLDER).absolute()
    if _can_write(folder):
        remedy = "To check a collector, give --endpoint URL or set OTEL_EXPORTER_OTLP_ENDPOINT."
        yield Check("endpoint", "note", f"None is set, so configure() writes trace files to {folder}", remedy)
    else:
        remedy = "Set OTEL_EXPORTER_OTLP_ENDPOINT, or give configure() a directory."
        yield Check("endpoint", "fault", f"None is set, and {folder} cannot be written.", remedy)


def _can_write(folder: Path) -> bool:
    """Return whether `folder` can be written or, if it does not exist yet, created."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _check_endpoint(endpoint: Endpoint, for_metrics: Endpoint | None) -> Iterator[Check]:
    """Send one test span. If the endpoint takes it, see whether metrics are taken too."""
    ids = RandomIdGenerator()
    now = time.time_ns()
    context = SpanContext(ids.generate_trace_id(), ids.generate_span_id(), False, TraceFlags(TraceFlags.SAMPLED))
    span = ReadableSpan("doctor", context, resource=Resource({SERVICE_NAME: SERVICE}), start_time=now, end_time=now)
    result = connect(endpoint).send(encode_spans([span]).SerializeToString())
    if result.outcome is not Outcome.ACCEPTED or result.rejected:
        summary = "it was rejected" if result.outcome is Outcome.ACCEPTED else result.summary
        remedy = ADVICE.get(result.outcome, ADVICE[Outcome.REFUSED])
        yield Check("endpoint", "fault", f"{endpoint.label} did not take a test span ({summary}).", remedy)
        return
    yield Check(
        "endpoint", "ok", f"{endpoint.label} took a test span: service {SERVICE}, trace {context.trace_id:032x}"
    )
    if for_metrics and "none" not in config.exporters("metrics"):
        # An empty body is a valid request that holds no metrics.
        result = connect(for_metrics).send(b"")
        if result.outcome is Outcome.ACCEPTED:
            yield Check("metrics", "ok", f"{for_metrics.label} takes metrics.")
        else:
            remedy = "Alerts and dashboards need a Collector that takes them. OTEL_METRICS_EXPORTER=none sends none."
            yield Check("metrics", "note", f"{for_metrics.label} takes no metrics ({result.summary}).", remedy)


def _print(sections: dict[str, dict[str, str]], checks: list[Check]) -> None:
    out = Terminal()
    width = max(len(name) for values in sections.values() for name in values)
    for title, values in sections.items():
        out.row((title, "bold"))
        for name, value in values.items():
            out.row((f"  {name:{width}}  ", "dim"), value)
        out.row()
    out.row(("Checks", "bold"))
    for check in checks:
        # Not wrapped, so that a path or an id can be copied whole.
        out.row((f"  {check.status:5}  ", _STYLES[check.status]), (f"{check.topic:9}  ", "dim"), check.finding)
        if check.remedy:
            out.say(check.remedy, indent=" " * 20)
