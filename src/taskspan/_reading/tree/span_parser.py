"""Works out from a span's attributes what kind of step it is, and the facts that the reading commands use."""

from sys import intern

from taskspan import semconv as sc
from taskspan._reading.tree.dialects import TOOL_EXECUTION, translated
from taskspan._reading.tree.score import read_score
from taskspan._reading.tree.span import Kind, Span, is_true, strings
from taskspan._reading.tree.spend import Spend, has_usage, read_charges, read_spend, read_unattributed

_KINDS: dict[str, Kind] = {
    sc.SPAN_INVOKE_AGENT: "agent",
    "invoke_workflow": "agent",
    sc.SPAN_CHAT: "model",
    "text_completion": "model",
    "generate_content": "model",
    sc.SPAN_EXECUTE_TOOL: "tool",
}
_REMOTE_TURNS = ("anthropic.session.turn", "claude_code.interaction")


def parsed(span: Span) -> Span:
    """Fill in the fields of `span` that follow from its attributes and events, and return it."""
    if sc.TASKSPAN_TASK_ID not in span.attributes:
        span.attributes = translated(span.name, span.attributes)
    get = span.attributes.get
    if span.end < span.start:
        span.end = span.start
    if span.failed or get(sc.ERROR_TYPE) is not None:
        _mark_failed(span)
        span.fails_parent = span.name == TOOL_EXECUTION
    span.is_remote_turn = span.name in _REMOTE_TURNS
    span.unfinished = is_true(get(sc.TASKSPAN_UNFINISHED))
    if sc.TASKSPAN_PROVISIONAL in span.attributes:
        span.provisional = _interned(get(sc.TASKSPAN_PROVISIONAL))

    operation = get(sc.GEN_AI_OPERATION_NAME)
    span.kind = _kind_of(span, operation)
    if span.kind == "other":
        return span
    _read_task(span)
    if span.kind == "score":
        span.score = read_score(span.id, span.start, span.attributes)
    if span.kind == "model":
        _read_model_call(span)
    elif span.kind == "tool":
        _read_tool_call(span)
    elif span.kind == "agent":
        _read_agent(span)
    elif operation == "embeddings":
        span.spend = _read_spend(span, expects_usage=not span.failed)
    if sc.TASKSPAN_CHARGE_USD in span.attributes:
        names = strings(get(sc.TASKSPAN_CHARGE_NAMES))
        amounts = strings(get(sc.TASKSPAN_CHARGE_AMOUNTS))
        span.charges = read_charges(get(sc.TASKSPAN_CHARGE_USD), names, amounts)
    if span.events:
        from_events = [name for name, _ in span.symptom_events()]
        span.symptoms = (*span.symptoms, *from_events)
    return span


def _kind_of(span: Span, operation: object) -> Kind:
    """Tell the kind from `gen_ai.operation.name` where it is known, and otherwise from the other attributes."""
    if type(operation) is str and operation in _KINDS:
        return _KINDS[operation]
    if sc.GEN_AI_EVALUATION_NAME in span.attributes:
        return "score"
    if type(operation) is str:
        return "gen_ai"
    return _guess_kind(span)


def _mark_failed(span: Span) -> None:
    raised = (event.attributes.get(sc.EXCEPTION_TYPE) for event in span.events)
    span.failed = True
    first_raised = next(filter(None, raised), "error")
    span.error_type = _interned(span.attributes.get(sc.ERROR_TYPE) or first_raised)


def _read_task(span: Span) -> None:
    """Read the fields that every kind of step may have: its task, its agent, its user and its conversation."""
    get = span.attributes.get
    span.task_id = _interned(get(sc.TASKSPAN_TASK_ID))
    span.agent = _interned(get(sc.GEN_AI_AGENT_NAME))
    span.user_id = _interned(get(sc.USER_ID))
    span.conversation_id = _interned(get(sc.GEN_AI_CONVERSATION_ID))
    span.played_back = is_true(get(sc.TASKSPAN_REPLAY_PLAYED_BACK))


def _read_model_call(span: Span) -> None:
    get = span.attributes.get
    span.subject = _interned(get(sc.GEN_AI_RESPONSE_MODEL) or get(sc.GEN_AI_REQUEST_MODEL)) or "unknown model"
    span.ours = span.task_id is not None or get(sc.TASKSPAN_COST_STATUS) is not None
    span.prompt_hash = _interned(get(sc.TASKSPAN_PROMPT_HASH))
    span.prompt_version = _interned(get(sc.GEN_AI_PROMPT_VERSION))
    span.spend = _read_spend(span, expects_usage=not (span.ours or span.failed))
    span.call_id = span.text(sc.GEN_AI_RESPONSE_ID)
    if get(sc.ANTHROPIC_RESPONSE_SERVICE_TIER) == "batch":
        span.is_batch_result = bool(span.call_id) and not span.played_back


def _read_tool_call(span: Span) -> None:
    get = span.attributes.get
    span.subject = _interned(get(sc.GEN_AI_TOOL_NAME) or span.name.removeprefix("execute_tool ")) or "tool"
    span.call_id = span.text(sc.GEN_AI_TOOL_CALL_ID)
    span.paused = is_true(get(sc.TASKSPAN_TOOL_PAUSED))
    is_error = get(sc.TASKSPAN_TOOL_IS_ERROR)
    span.ours = is_error is not None or span.task_id is not None
    if is_true(is_error):
        _mark_failed(span)


def _read_agent(span: Span) -> None:
    get = span.attributes.get
    if not span.agent:
        span.agent = _interned(span.name.removeprefix("invoke_agent ")) or "agent"
    span.subject = span.agent
    span.is_subagent = get(sc.TASKSPAN_AGENT_DEPTH) not in (None, 0, "0")
    span.counted_calls = span.number(sc.TASKSPAN_TOTAL_TURNS) + span.number(sc.TASKSPAN_TOTAL_TOOL_CALLS)
    span.symptoms = strings(get(sc.TASKSPAN_SYMPTOMS))
    span.prompt_version = _interned(get(sc.GEN_AI_PROMPT_VERSION))
    span.read_labels()
    span.paused = is_true(get(sc.TASKSPAN_AGENT_PAUSED))
    span.stopped = _interned(get(sc.TASKSPAN_AGENT_STOPPED))
    span.unattributed = read_unattributed(span.attributes)
    # Another library may report usage only on its agent. `duplicates` drops this if the calls below report it too.
    if span.task_id is None and has_usage(span.attributes):
        span.spend = _read_spend(span, expects_usage=False)


def _read_spend(span: Span, *, expects_usage: bool) -> Spend:
    if span.played_back:
        return Spend(usd=0.0)
    return read_spend(span.attributes, expects_usage=expects_usage)


def _guess_kind(span: Span) -> Kind:
    """Tell the kind from the other attributes, for libraries older than `gen_ai.operation.name`."""
    attributes = span.attributes
    # The SDK's spans for its other endpoints, such as counting tokens, name a model too.
    if span.name.startswith("anthropic.") and "gen_ai.system" not in attributes and not has_usage(attributes):
        return "other"
    if not any(key.startswith("gen_ai.") for key in attributes):
        return "other"
    if sc.GEN_AI_TOOL_NAME in attributes:
        return "tool"
    if sc.GEN_AI_REQUEST_MODEL in attributes or sc.GEN_AI_RESPONSE_MODEL in attributes:
        return "model"
    if has_usage(attributes):
        return "agent" if sc.GEN_AI_AGENT_NAME in attributes else "model"
    return "gen_ai"


def _interned(value: object) -> str | None:
    return None if value is None else intern(str(value))
