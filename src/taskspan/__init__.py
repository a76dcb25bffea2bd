"""OpenTelemetry tracing, cost and replay for agents on the anthropic SDK.

In come the application's calls to the SDK. Out go one span for each agent, model call and tool call, with metrics.

    to set up       `instrument` with your own OpenTelemetry, or `configure` without; `flush`, `uninstrument`
    to sample       `TaskSampler`
    to trace        `agent`, `tool`, `call_tool`, `label`, `score`, `carrier`, `LogFilter`
    to count more   `model_call` for another provider's model, `charge` for a cost of your own
    to mask         `Masker`, `mask`
    to export       `OTLPExporter`, `JSONLExporter`, `TaskSpanProcessor`
    to read back    `read`, which gives `Task` objects
    to test         `capture`, `record`, `replay`

These names and `semconv` are public, and every module that begins with an underscore is private. To read the source,
start with `_setup.py` and then `_tracing`.

The names load on first use, so that the command line starts without importing `anthropic`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taskspan._content.masker import Masker as Masker
    from taskspan._content.masker import mask as mask
    from taskspan._export.jsonl import JSONLExporter as JSONLExporter
    from taskspan._export.otlp.exporter import OTLPExporter as OTLPExporter
    from taskspan._export.processor import TaskSpanProcessor as TaskSpanProcessor
    from taskspan._reading.read import read as read
    from taskspan._records.task import ModelCall as ModelCall
    from taskspan._records.task import NotRecordedError as NotRecordedError
    from taskspan._records.task import Task as Task
    from taskspan._records.task import ToolCall as ToolCall
    from taskspan._records.totals import Totals as Totals
    from taskspan._replay.misses import ReplayMiss as ReplayMiss
    from taskspan._sampler import TaskSampler as TaskSampler
    from taskspan._setup import configure as configure
    from taskspan._setup import flush as flush
    from taskspan._setup import instrument as instrument
    from taskspan._setup import uninstrument as uninstrument
    from taskspan._tapes import capture as capture
    from taskspan._tapes import record as record
    from taskspan._tapes import replay as replay
    from taskspan._tracing.agents.agent import agent as agent
    from taskspan._tracing.carrier import carrier as carrier
    from taskspan._tracing.context import LogFilter as LogFilter
    from taskspan._tracing.labels import label as label
    from taskspan._tracing.models.charges import charge as charge
    from taskspan._tracing.models.model_call import model_call as model_call
    from taskspan._tracing.run import Run as Run
    from taskspan._tracing.scores import score as score
    from taskspan._tracing.tools.decorators import call_tool as call_tool
    from taskspan._tracing.tools.decorators import tool as tool

_MODULES = {
    "JSONLExporter": "_export.jsonl",
    "LogFilter": "_tracing.context",
    "Masker": "_content.masker",
    "ModelCall": "_records.task",
    "NotRecordedError": "_records.task",
    "OTLPExporter": "_export.otlp.exporter",
    "ReplayMiss": "_replay.misses",
    "Run": "_tracing.run",
    "Task": "_records.task",
    "TaskSampler": "_sampler",
    "TaskSpanProcessor": "_export.processor",
    "ToolCall": "_records.task",
    "Totals": "_records.totals",
    "agent": "_tracing.agents.agent",
    "call_tool": "_tracing.tools.decorators",
    "capture": "_tapes",
    "carrier": "_tracing.carrier",
    "charge": "_tracing.models.charges",
    "configure": "_setup",
    "flush": "_setup",
    "instrument": "_setup",
    "label": "_tracing.labels",
    "mask": "_content.masker",
    "model_call": "_tracing.models.model_call",
    "read": "_reading.read",
    "record": "_tapes",
    "replay": "_tapes",
    "score": "_tracing.scores",
    "tool": "_tracing.tools.decorators",
    "uninstrument": "_setup",
}

# Hidden from type checkers, which would otherwise accept any misspelled name.
if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name == "semconv":
            return import_module("taskspan.semconv")
        if name not in _MODULES:
            raise AttributeError(f"module 'taskspan' has no attribute {name!r}")
        module = import_module(f"taskspan.{_MODULES[name]}")
        value = getattr(module, name)
        # Python asks this function only for names that the module lacks, so each name is looked up once.
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "semconv"]
