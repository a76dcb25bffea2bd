"""The SDK's objects as plain values."""

from collections.abc import Mapping
from typing import Any

import anthropic
import pydantic

from taskspan._content.snapshot import snapshot
from taskspan._messages.reply import Reply
from taskspan._messages.request import field
from taskspan._records.steps import Failure

_SCALARS = frozenset({str, int, float, bool, type(None)})
_AFTER_SENDING = ("ReadTimeout", "ReadError", "RemoteProtocolError", "DecodingError")


def message_data(value: Any) -> Any:
    """A copy of a response as the API sent it. `to_dict` would do, but builds a serializer on the first call."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple):
        return [message_data(item) for item in value]
    if isinstance(value, Mapping):
        return {key: message_data(item) for key, item in value.items() if not _is_left_out(item)}
    if isinstance(value, pydantic.BaseModel):
        # A field named as a Python keyword, such as `from`, has an underscore added.
        extra = value.__pydantic_extra__
        fields = {**vars(value), **extra} if extra else vars(value)
        return {
            name.strip("_"): item if type(item) in _SCALARS else message_data(item)
            for name, item in fields.items()
            if item is not None and name[0] != "_" and name != "parsed_output"
        }
    return snapshot(value)


def request_data(options: Any) -> Any:
    """A copy of a request's body, for an SDK that makes none. It reads no generator, which would empty it."""
    return message_data({**(options.json_data or {}), **(options.extra_json or {})})


def _is_left_out(value: object) -> bool:
    return type(value) not in _SCALARS and isinstance(value, anthropic.NotGiven | anthropic.Omit)


def failure_of(error: BaseException) -> Failure | None:
    """Return the failure with the `error.type` that the SDK's own tracing gives. A cancellation is no failure."""
    if not isinstance(error, Exception):
        return None
    kinds = {base.__name__ for base in type(error).__mro__}
    if kinds & {"APITimeoutError", "TimeoutException"}:
        return Failure("client_timeout_error", error)
    if kinds & {"APIConnectionError", "TransportError"}:
        return Failure("connection_error", error)
    if isinstance(error, anthropic.APIStatusError):
        return Failure(str(field(error.body, "error", "type") or error.status_code), error)
    return Failure("client_error", error)


def is_lost(error: BaseException) -> bool:
    """Whether `error` came after the request had left: the connection broke, or the application stopped waiting."""
    return not isinstance(error, Exception) or type(error.__cause__).__name__ in _AFTER_SENDING


def failure_in(reply: Reply | None) -> Failure | None:
    """Return an error that came with HTTP 200, as a stream's event or as a gateway's body."""
    if reply is None or reply.error is None:
        return None
    return Failure(str(reply.error.get("type") or "api_error"), reply.error.get("message"))
