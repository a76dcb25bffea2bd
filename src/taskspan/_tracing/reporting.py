"""How a source reports an agent, a model call or a tool call that it is told of, and does not wrap.

The source fills in a record, and passes it with a destination and the context that holds the parent. What it gets
back has `fail(failure)` and `end(at=None)`, and `end` takes the `result` of an agent or a tool. Until the end, the
source may add to the record. The steps beneath an agent or a tool begin in its `context`.

Cost, totals, masking, symptoms and metrics follow from the record. These functions can raise, so a source calls them
from an entry that is `guarded`.
"""

from opentelemetry.context import Context

from taskspan._records.steps import AgentRecord, Attributes, ModelRecord, ToolRecord
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.models.model_span import ModelSpan
from taskspan._tracing.spans import Destination
from taskspan._tracing.tools.reported import IsHandler, ReportedTool


def begin_agent(record: AgentRecord, destination: Destination, parent_context: Context) -> AgentSpan:
    """Begin a task, or a subagent if the context holds an agent."""
    return AgentSpan(record, destination, parent_context)


def begin_model_call(
    record: ModelRecord, destination: Destination, parent_context: Context, attributes: Attributes
) -> ModelSpan:
    """Begin a turn. `attributes` are on the span from its start, where a sampler sees them."""
    call = ModelSpan(record, destination, parent_context)
    call.start(attributes)
    return call


def begin_tool_call(
    record: ToolRecord, destination: Destination, parent_context: Context, is_handler: IsHandler
) -> ReportedTool:
    """Begin a tool call, linked to the `tool_use` block with its id or, if it has none, with its arguments."""
    return ReportedTool(record, destination, parent_context, is_handler)
