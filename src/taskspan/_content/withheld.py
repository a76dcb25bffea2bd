"""Keeps the values of a tool with `content="off"` out of everything else that a task records.

They come back in two ways. A conversation holds them in `tool_use` and `tool_result` blocks, which are emptied. The
model or the application may also repeat one anywhere, and it is then replaced where it stands word for word.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from taskspan._base.clock import DAY_SECONDS
from taskspan._base.guard import ignoring_errors
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._content.choices import is_withheld_tool, withheld_tools
from taskspan._content.marks import CUT, PSEUDONYM, WITHHELD_VALUE

_MOST_PHRASES = 4096
_MOST_PHRASES_OF_A_VALUE = 1024
_MOST_CHARACTERS = 60_000
_MOST_CAUSES = 16
# The first two are the API's. The others are those of the frameworks whose messages may be an agent's brief.
_VALUE_KEYS = ("input", "content", "args", "arguments")
_WORD = re.compile(r"\w+")
# A line from its first word to its last, or about 200 characters of a longer line.
_PHRASE = re.compile(r"\w+(?:.{0,200}\b\w+)?")
_MARK = re.compile(f"{PSEUDONYM.pattern}|{CUT.pattern}|{re.escape(WITHHELD_VALUE)}")


class WithheldValues:
    """What one task has seen of its withheld tools: the ids of their calls, their values and their exceptions.

    The task's threads share it. When it is full, the older half of the values goes.

    Args:
        tools: The names of the withheld tools.
        placeholder: Gives what stands in a block for the arguments or the result that it is given.
    """

    def __init__(
        self, tools: Collection[str] = withheld_tools, placeholder: Callable[[Any], Any] = lambda _: WITHHELD_VALUE
    ) -> None:
        self._tools = tools
        self._placeholder = placeholder
        self._is_call_withheld = Recent[bool](_MOST_PHRASES, DAY_SECONDS)
        self._error_hashes: set[int] = set()
        self._objects = Recent[bool](_MOST_PHRASES, DAY_SECONDS)
        """Has the keys of each object that was a whole value, and those keys together with a hash of the object."""

        self._newer = _Phrases()
        self._older = _Phrases()

    def add_call(self, call_id: object, *, is_withheld: bool) -> None:
        # Some gateways give several calls the same id, and one withheld call among them decides.
        if not self._is_call_withheld.get(str(call_id)):
            self._is_call_withheld.put(str(call_id), is_withheld)

    def add_error(self, error: object) -> None:
        """Note an exception by a hash, since to keep it would keep its whole stack."""
        if not isinstance(error, BaseException):
            return
        if len(self._error_hashes) >= _MOST_PHRASES:
            self._error_hashes = set()
        self._error_hashes.add(_hash_of(error))

    def has_error(self, error: object) -> bool:
        """Whether `error` was noted, or has a noted exception among its causes or in its group."""
        if not self._error_hashes:
            return False
        errors = [error]
        for each in islice(errors, _MOST_CAUSES):
            if _hash_of(each) in self._error_hashes:
                return True
            if isinstance(each, BaseException):
                errors += filter(None, (each.__cause__, each.__context__))
            if isinstance(each, BaseExceptionGroup):
                errors += each.exceptions
        return False

    def add_value(self, data: Any) -> None:
        """Remember the texts and numbers in JSON data, and the data as a whole, which may have only short ones."""
        if type(data) is dict and data:
            self._objects.put(tuple(data), True)
            self._objects.put((tuple(data), hash(repr(data))), True)
        texts = chain(_texts_in(data), _spellings_of(data))
        phrases = (phrase for text in texts for phrase in _phrases_of(text))
        for phrase in islice(phrases, _MOST_PHRASES_OF_A_VALUE):
            with state_lock:
                if len(self._newer.texts) >= _MOST_PHRASES:
                    self._older = self._newer
                    self._newer = _Phrases()
                self._newer.add(phrase)

    def hide_values(self, text: str) -> str:
        """`text` with a mark in place of each remembered value."""
        return self._older.hide(self._newer.hide(text))

    def empty_blocks(self, data: Any, removed: list[Any]) -> Any:
        """Copy JSON data, with a mark for the values in withheld tools' blocks. Those values are added to `removed`."""
        if type(data) is list:
            return [self.empty_blocks(item, removed) for item in data]
        if type(data) is not dict:
            return data
        if self._objects.get(tuple(data)) and self._objects.get((tuple(data), hash(repr(data)))):
            return self._placeholder(data)
        if not self._is_withheld_block(data):
            return {key: self.empty_blocks(item, removed) for key, item in data.items()}
        keys = [key for key in _VALUE_KEYS if key in data]
        removed += [data[key] for key in keys]
        return data | {key: self._placeholder(data[key]) for key in keys}

    def _is_withheld_block(self, block: dict[str, Any]) -> bool:
        """Whether `block` is a call or a result of a withheld tool. The id of a call is noted for its result."""
        if "tool_use_id" in block:
            # A result whose call was never seen, as when it was cut from a long history, may be any tool's.
            return self._is_call_withheld.get(str(block["tool_use_id"])) is not False
        is_withheld = any(is_withheld_tool(block.get(key), self._tools) for key in ("name", "tool_name"))
        if "id" in block and "input" in block:
            self.add_call(block["id"], is_withheld=is_withheld)
        return is_withheld


class _Phrases:
    """A set of phrases that is searched in one pass over a text, however many it holds."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self._lengths: dict[str, tuple[int, ...]] = {}
        """For each first word, the lengths of the phrases that start with it, the longest first."""

    def add(self, phrase: str) -> None:
        first_word = _WORD.findall(phrase)[0]
        lengths = {len(phrase), *self._lengths.get(first_word, ())}
        self._lengths[first_word] = tuple(sorted(lengths, reverse=True))
        self.texts.add(phrase)

    def hide(self, text: str) -> str:
        if not self.texts:
            return text
        pieces: list[str] = []
        done = 0
        for word in _WORD.finditer(text):
            start = word.start()
            if start < done:
                continue
            for length in self._lengths.get(word[0], ()):
                end = start + length
                if text[start:end] in self.texts and not _WORD.match(text, end):
                    pieces += text[done:start], WITHHELD_VALUE
                    done = end
                    break
        return "".join(pieces) + text[done:]


def _hash_of(error: object) -> int:
    with ignoring_errors():
        return hash((id(type(error)), str(error)))
    return id(type(error))


def _texts_in(data: Any) -> Iterator[str]:
    """Yield each text and number in JSON data, and in JSON that a text holds."""
    if type(data) is dict:
        is_text_block = data.get("type") == "text" and "text" in data
        yield from _texts_in(data["text"] if is_text_block else list(data.values()))
    elif type(data) is list:
        for item in data:
            yield from _texts_in(item)
    elif type(data) is str:
        text = data[:_MOST_CHARACTERS]
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from _texts_in(json.loads(text))
                return
        yield text
        # An application often pastes a result into a prompt as JSON, with its escapes.
        escaped = json.dumps(text)[1:-1]
        if escaped != text:
            yield escaped
    elif type(data) in (int, float):
        yield repr(data)


def _spellings_of(data: Any) -> list[str]:
    """The ways in which an application pastes a whole value into a prompt."""
    if type(data) is str:
        return [data[:_MOST_CHARACTERS]]
    if type(data) in (dict, list):
        return [json.dumps(data)[:_MOST_CHARACTERS], repr(data)[:_MOST_CHARACTERS]]
    return []


def _phrases_of(text: str) -> Iterator[str]:
    """Yield the phrases to look for. A short one, such as "open" or 12, would be found where it means another thing."""
    for match in _PHRASE.finditer(_MARK.sub("\n", text)):
        phrase = match[0]
        shortest = 4 if any(map(str.isdigit, phrase)) else 6
        if len(phrase) >= shortest:
            yield phrase
