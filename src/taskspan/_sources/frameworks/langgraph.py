"""The adapter for LangGraph. Every run of a graph passes through `stream` or `astream`, and tools are LangChain's."""

import dataclasses
import functools
import json
from collections.abc import Callable, Hashable
from typing import Any

from taskspan._base.guard import guarded
from taskspan._records.steps import TOOL_ERROR, Failure
from taskspan._sources.frameworks import steps
from taskspan._sources.frameworks.adapter import Patch
from taskspan._sources.frameworks.steps import AgentRun, Outcome, ToolCall

_Method = Callable[..., Any]

_UNNAMED = "LangGraph"

_agent_run = functools.partial(AgentRun, framework="langgraph")


def _describe_run(graph: Any, input: Any, config: Any = None, **_: Any) -> AgentRun:
    """Describe a graph's run. An input of `None` or a `Command` resumes the thread's paused run, if there is one."""
    from langchain_core.runnables import ensure_config

    config = ensure_config(config)
    name = graph.name or _UNNAMED
    if name == _UNNAMED:
        name = steps.running_tool_name() or config["metadata"].get("langgraph_node") or name
    resumes = []
    if input is None or steps.comes_from(input, "langgraph.types"):
        resumes = _thread_ids(graph, config) or _thread_ids(graph, graph.config or {})
    # The shape of a chunk depends on the stream's mode, so the outcome is taken from the loop, in `_report_end`.
    return _agent_run(name, _brief_of(input), read=lambda _: Outcome(), owner=_Run(graph), resumes=resumes)


@dataclasses.dataclass
class _Run:
    """The owner of one run. It is not the graph itself, since a graph's node may call that graph again."""

    graph: Any


def _thread_ids(graph: Any, config: Any) -> list[Hashable]:
    """Return the id under which a pause of this graph is kept, in a list that is empty if there is no thread."""
    thread_id = config.get("configurable", {}).get("thread_id")
    if thread_id is None:
        return []
    return [(graph.name, str(thread_id))]


def _brief_of(input: Any) -> Any:
    """The text of an input that is only a user's message, and otherwise the whole input."""
    if not isinstance(input, dict) or list(input) != ["messages"]:
        return input
    message = input["messages"]
    if isinstance(message, list) and len(message) == 1:
        message = message[0]
    match message:
        case str(text) | ("user" | "human", str(text)) | {"role": "user" | "human", "content": str(text)}:
            return text
    if steps.comes_from(message, "langchain_core.messages.human") and isinstance(message.content, str):
        return message.content
    return input


def _wrap_end_of_loop(original: _Method) -> _Method:
    """Patch the method that ends a graph's loop, and that returns true if an interrupt ended it."""

    @functools.wraps(original)
    def end(loop: Any, *args: Any, **kwargs: Any) -> Any:
        is_interrupted = original(loop, *args, **kwargs)
        _report_end(loop, bool(is_interrupted))
        return is_interrupted

    return end


@guarded
def _report_end(loop: Any, is_interrupted: bool) -> None:
    """Give the current run its result or its pause, unless the loop belongs to another graph."""
    run = steps.running_owner()
    if not isinstance(run, _Run) or run.graph.nodes is not loop.nodes:
        return
    if is_interrupted:
        steps.report(Outcome(is_paused=True, pause_ids=_thread_ids(run.graph, loop.config)))
    elif loop.output is not None:
        steps.report(Outcome(_result_of(loop.output)))


def _result_of(state: Any) -> Any:
    """The structured response or the model's last text, if the state ends with one, and otherwise the whole state."""
    if not isinstance(state, dict):
        return state
    if state.get("structured_response") is not None:
        return state["structured_response"]
    messages = state.get("messages")
    if isinstance(messages, list) and messages and steps.comes_from(messages[-1], "langchain_core.messages.ai"):
        return str(messages[-1].text)
    return state


def _describe_call(tool: Any, tool_input: Any, *_: Any, tool_call_id: str | None = None, **__: Any) -> ToolCall:
    """Describe a tool call without the arguments that LangChain injects, which the model never sent."""
    arguments = {"input": tool_input}
    if isinstance(tool_input, dict):
        arguments = tool._filter_injected_args(tool_input)
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    restore = functools.partial(_restore, tool.name, tool_call_id)
    return ToolCall(tool.name, arguments, tool_call_id, _read_call, restore, function)


def _read_call(output: Any) -> Outcome:
    """A `ToolMessage` becomes its content or, if it has more to say, a dict. Neither holds the call's id."""
    from langchain_core.messages import ToolMessage

    if not isinstance(output, ToolMessage):
        return Outcome(output)
    if output.status == "success" and output.artifact is None:
        return Outcome(output.content)
    fields = {"status": output.status, "content": output.content, "artifact": output.artifact}
    if output.status == "error":
        return Outcome(fields, Failure(TOOL_ERROR, str(output.text)))
    return Outcome(fields)


def _restore(name: str, call_id: str | None, result: Any) -> Any:
    """Make a played result answer the call with this id, which a live model has made up anew."""
    from langchain_core.messages import ToolMessage

    if call_id is None:
        return result
    if steps.comes_from(result, "langgraph.types"):
        return _answering(result, call_id)
    if isinstance(result, list) and result and all(steps.comes_from(item, "langgraph.types") for item in result):
        return [_answering(command, call_id) for command in result]
    if isinstance(result, dict) and result.keys() == {"status", "content", "artifact"}:
        return ToolMessage(**result, name=name, tool_call_id=call_id)
    if not isinstance(result, str | list):
        result = json.dumps(result, ensure_ascii=False, default=str)
    return ToolMessage(result, name=name, tool_call_id=call_id)


def _answering(command: Any, call_id: str) -> Any:
    """Give the last tool message in a `Command` this id. Any before it are history that the command passes on."""
    messages = command.update.get("messages") if isinstance(command.update, dict) else command.update
    for message in reversed(messages if isinstance(messages, list) else []):
        if isinstance(message, dict) and "tool_call_id" in message:
            message["tool_call_id"] = call_id
            break
        if hasattr(message, "tool_call_id"):
            message.tool_call_id = call_id
            break
    return command


PATCHES = (
    steps.agent_patch("langgraph.pregel", "Pregel.stream", _describe_run),
    steps.agent_patch("langgraph.pregel", "Pregel.astream", _describe_run),
    Patch("langgraph.pregel._loop", "PregelLoop._suppress_interrupt", _wrap_end_of_loop),
    steps.tool_patch("langchain_core.tools.base", "BaseTool.run", _describe_call),
    steps.tool_patch("langchain_core.tools.base", "BaseTool.arun", _describe_call),
)
