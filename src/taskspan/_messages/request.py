"""A request to the Messages API, as plain data that nobody changes afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from taskspan._base.clock import DAY_SECONDS
from taskspan._base.recent import Recent
from taskspan._messages.hashes import prompt_hash, tools_hash

Block = dict[str, Any]

# A result follows its call at once. Looking no further back keeps a turn's cost flat in a long history.
_MESSAGES_SEARCHED_FOR_RESULTS = 16


@dataclass(slots=True)
class Request:
    """The body of a request, with the parts that tracing uses picked out and hashed."""

    body: dict[str, Any]
    """Empty if the request was not seen."""

    model: str
    system: Any
    tools: list[Any]
    messages: list[Any]
    prompt_hash: str | None
    tools_hash: str | None
    previous_message_id: str | None
    """The response that this request continues, in a thread held by the server."""

    whole: bool = True
    """False when the server holds earlier messages that are not in `messages`."""

    @classmethod
    def read(cls, body: dict[str, Any]) -> "Request":
        system = body.get("system")
        tools = _list_or_empty(body.get("tools"))
        previous_message_id = field(body, "thread", "previous_message_id")
        return cls(
            body=body,
            model=str(body.get("model") or ""),
            system=system,
            tools=tools,
            messages=_list_or_empty(body.get("messages")),
            prompt_hash=prompt_hash(system),
            tools_hash=tools_hash(tools),
            previous_message_id=previous_message_id,
            whole=not previous_message_id,
        )

    @classmethod
    def unseen(cls, model: str) -> "Request":
        """Make an empty request, for a source that sees only responses."""
        return cls({}, model, None, [], [], None, None, None)

    @property
    def forces_tool(self) -> bool:
        """Whether the model had no choice but one tool, which is a way to get structured output."""
        choice = field(self.body, "tool_choice", "type")
        return choice == "tool" or (choice == "any" and len(self.tools) == 1)

    def offers(self, name: str) -> bool:
        return any(field(tool, "name") == name for tool in self.tools)

    def tool_results(self) -> Iterator[Block]:
        """The latest `tool_result` blocks, from the last message backwards."""
        for message in self.messages[: -_MESSAGES_SEARCHED_FOR_RESULTS - 1 : -1]:
            for block in blocks(message):
                if block.get("type") == "tool_result":
                    yield block


class Threads:
    """What the server holds of its threads, whose later requests carry only new messages and no prompt or tools."""

    def __init__(self) -> None:
        self._by_response = Recent[Request](1024, DAY_SECONDS)

    def complete(self, request: Request) -> Request:
        """The request as the model sees it, as far as this process saw the earlier turns."""
        if not request.previous_message_id:
            return request
        earlier = self._by_response.get(request.previous_message_id)
        if earlier is None:
            return request
        request = replace(request, messages=earlier.messages + request.messages, whole=earlier.whole)
        if not request.system:
            request.system = earlier.system
            request.prompt_hash = earlier.prompt_hash
        if not request.tools:
            request.tools = earlier.tools
            request.tools_hash = earlier.tools_hash
        return request

    def remember(self, request: Request, response_id: str, content: list[Block] | None) -> None:
        """Keep a turn for the request that will continue it.

        `content` is the response's, or `None` when content is not recorded. The messages are then not kept either.
        """
        if content is None:
            remembered = replace(request, body={}, messages=[], whole=False)
        else:
            remembered = replace(
                request, body={}, messages=[*request.messages, {"role": "assistant", "content": content}]
            )
        self._by_response.put(response_id, remembered)


def field(data: Any, *path: str) -> Any:
    """Follow `path` through nested dicts. Return `None` where a key is missing or a value is not a dict."""
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def blocks(message: Any) -> list[Block]:
    """Return a message's content blocks. Content that is a plain string has none."""
    content = message.get("content") if isinstance(message, dict) else None
    if not isinstance(content, list):
        return []
    return [block for block in content if isinstance(block, dict)]


def _list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
