"""A request to the Messages API, as plain data that nobody changes afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from taskspan._base.recent import Recent
from taskspan._messages.hashes import prompt_hash, tools_hash

Block = dict[str, Any]

# A result follows its call at once. Looking no further back keeps a turn's cost flat in a long history.
_MESSAGES_SEARCHED_FOR_RESULTS = 16


@dataclass(slots=True)
class Request:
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
        system, tools = body.get("system"), _list(body.get("tools"))
        previous = field(body, "thread", "previous_message_id")
        model, messages = str(body.get("model") or ""), _list(body.get("messages"))
        return cls(body, model, system, tools, messages, prompt_hash(system), tools_hash(tools), previous, not previous)

    @classmethod
    def unseen(cls, model: str) -> "Request":
        """For a source that sees only responses."""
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
        self._by_response = Recent[Request](1024, 24 * 3600)

    def complete(self, request: Request) -> Request:
        """The request as the model sees it, as far as this process saw the earlier turns."""
        earlier = self._by_response.get(request.previous_message_id) if request.previous_message_id else None
        if earlier is None:
            return request
        request = replace(request, messages=earlier.messages + request.messages, whole=earlier.whole)
        if not request.system:
            request.system, request.prompt_hash = earlier.system, earlier.prompt_hash
        if not request.tools:
            request.tools, request.tools_hash = earlier.tools, earlier.tools_hash
        return request

    def remember(self, request: Request, response_id: str, content: list[Block] | None) -> None:
        """With no `content`, which is when none is recorded, the messages are not kept either."""
        if content is None:
            kept = replace(request, body={}, messages=[], whole=False)
        else:
            kept = replace(request, body={}, messages=[*request.messages, {"role": "assistant", "content": content}])
        self._by_response.put(response_id, kept)


def field(data: Any, *path: str) -> Any:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def blocks(message: Any) -> list[Block]:
    content = message.get("content") if isinstance(message, dict) else None
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
