"""`taskspan score`: record a person's judgement as a span in the task's trace."""

import time
from pathlib import Path
from typing import Annotated

import typer
from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from taskspan import semconv as sc
from taskspan._cli import options, sending
from taskspan._cli.errors import CommandError
from taskspan._content.masker import mask
from taskspan._export.jsonl import JSONLExporter
from taskspan._export.otlp.exporter import OTLPExporter
from taskspan._reading.query.lookup import is_url
from taskspan._reading.tree.score import typed_score
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records import values
from taskspan._records.task import Value
from taskspan._views import wording
from taskspan._views.terminal.console import Terminal, TerminalReport

_MAX_COMMENT = 10_000
_SEND_MILLISECONDS = 10_000


def command(
    run: options.Run,
    name: Annotated[str, typer.Argument(metavar="NAME", help="What is judged, such as 'correct'.")],
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="true or false (or yes, no, pass, fail), a number or a word.")
    ],
    comment: Annotated[str | None, typer.Option("--comment", metavar="TEXT", help="Why. It is masked.")] = None,
    scorer: Annotated[str | None, typer.Option("--scorer", metavar="NAME", help="Who gives the score.")] = None,
    as_json: options.Json = False,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
    url: sending.Url = None,
    protocol: sending.Protocol = None,
) -> None:
    """Score a task by hand. A later score of the same name and scorer replaces it.

    The score goes into the folder that the task was read from. For a task in a back end, it goes to --endpoint.
    """
    name = name.strip()
    parsed_value = typed_score(value)
    longest = max(len(name), len(value), len(scorer or ""))
    if not name or longest > values.MAX_LENGTH or len(comment or "") > _MAX_COMMENT:
        raise CommandError(
            f"a score's name, value and scorer take 1 to {values.MAX_LENGTH} characters, "
            f"and its comment {_MAX_COMMENT:,}"
        )
    if not values.is_name(name):
        raise CommandError(f"the score {name!r} is not recorded: {values.NAME_RULE}")
    with TerminalReport() as diagnostics:
        (task,) = options.read_runs([run], where, headers, service, diagnostics)
    task = options.only_task(task, run)
    span = _score_span(task, name, parsed_value, comment, scorer)
    exporter, destination = _exporter(options.source_of(run, where), task, url, protocol)
    try:
        if exporter.export([span]) is not SpanExportResult.SUCCESS:
            raise CommandError(f"the score could not be written for {destination}")
        if not exporter.force_flush(_SEND_MILLISECONDS):
            raise CommandError(f"{destination} did not take the score, which waits for `taskspan push --spool`")
    finally:
        exporter.shutdown()
    if as_json:
        Terminal().json(
            {"task_id": task.task_id, "trace_id": task.trace.id, "name": name, "value": parsed_value, "to": destination}
        )
    else:
        Terminal().say(f"Scored {wording.title(task)}: {name}={values.value_text(parsed_value)}, in {destination}.")


def _score_span(task: TaskTree, name: str, value: Value, comment: str | None, scorer: str | None) -> ReadableSpan:
    """Make the score a child of the task's span, which names this run even if the task has several runs or no id.

    The span is dated with the task, since a back end would otherwise show a trace that lasts until now.
    """
    attributes = values.score_attributes(
        name,
        value,
        scorer=scorer,
        task_id=task.task_id,
        user_id=task.user_id,
        labels=task.labels,
        given_at=time.time_ns(),
    )
    if comment is not None:
        attributes[sc.GEN_AI_EVALUATION_EXPLANATION] = mask(comment)
    task_span = task.head or task.tops[0]
    parent = trace.SpanContext(int(task.trace.id, 16), int(task_span.id, 16), is_remote=True)
    provider = TracerProvider(ALWAYS_ON, Resource({SERVICE_NAME: "taskspan"}), shutdown_on_exit=False)
    span = provider.get_tracer("taskspan").start_span(
        f"{sc.SPAN_SCORE} {name}",
        trace.set_span_in_context(trace.NonRecordingSpan(parent)),
        attributes=attributes,
        start_time=task.start,
    )
    span.end(task.start)
    if not isinstance(span, ReadableSpan):
        raise CommandError("OTEL_SDK_DISABLED is set, so no score can be recorded")
    return span


def _exporter(source: str, task: TaskTree, url: str | None, protocol: str | None) -> tuple[SpanExporter, str]:
    """Return an exporter that puts the score beside its task, and the name of that folder or endpoint."""
    if url is None and not is_url(source):
        path = Path(source).expanduser()
        if path.name != f"{task.trace.id}.jsonl" and not path.is_dir():
            raise CommandError("a score cannot be added to this file: name its folder with --from, or give --endpoint")
        folder = path if path.is_dir() else path.parent
        return JSONLExporter(folder), str(folder)
    endpoint = sending.endpoint_of("traces", url, protocol, None)
    if endpoint is None:
        raise CommandError("say where to send the score, with --endpoint URL or OTEL_EXPORTER_OTLP_ENDPOINT")
    return OTLPExporter(url, protocol=protocol), endpoint.label
