"""Masks JSON data: its strings, keys and numbers, and whatever a key, a pair or a table's header gives away."""

import copy
import json
import re
from functools import partial
from typing import Any

from taskspan._content.blobs import without_base64
from taskspan._content.long_text import NO_CUTS, ReadLimits, masked_ends
from taskspan._content.marks import WITHHELD
from taskspan._content.masker import Masker, text_masker_of
from taskspan._content.parts import is_opaque, size_of, unique
from taskspan._content.rules import harmless
from taskspan._content.rules.decoration import may_be_decorated, readings
from taskspan._content.rules.key_names import NAMING_KEYS, VALUE_KEYS
from taskspan._content.rules.learned import LearnedValues
from taskspan._content.rules.people import name_keys_inside
from taskspan._content.rules.syntax.commands import in_arguments
from taskspan._content.rules.tables.columns import column_kinds, pair_kind
from taskspan._content.rules.tables.rows import LONGEST_HEADER, header_in
from taskspan._content.snapshot import items_in

_LONGEST_HASHED = 16_384
_MOST_PASSES = 8
# The keys under which a query's result lists its columns.
_HEADER_KEYS = ("columns", "column_names", "cols", "header", "headers", "fields")
_SMALLEST_BARCODE = 10**11
_VERSION_KEYS = ("version", "Version", "VERSION")
_VERSION = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3,4}")

# JSON Schema's keywords, by what they hold: schemas by name, schemas, numbers or text.
_SCHEMAS_BY_NAME = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
_SCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"}
    | {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
)
_LIMITS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    | {"minItems", "maxItems", "minProperties", "maxProperties"}
)
_PROSE = frozenset({"title", "description", "pattern", "format", "$ref", "$schema", "$id", "$comment"})
_KEYWORDS = (
    _SCHEMAS_BY_NAME | _SCHEMAS | _LIMITS | _PROSE | {"type", "required", "enum", "const", "default", "examples"}
)
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")


def mask_whole(data: Any, masker: Masker, sensitive: tuple[str, ...] = ()) -> Any:
    """A masked copy of JSON data of any size, in which nothing is cut, and images and signatures stay as they are.

    One value has one pseudonym throughout, and masking the copy again changes nothing.
    """
    data_filter = DataFilter(masker, sensitive, LearnedValues(bounded=False), None)
    # The first pass finds the names, which may stand in prose before the key that gives them away.
    data_filter.data(data)
    masked = data_filter.data(data)
    # In malformed text, masking one value can change how its neighbours are read.
    for _ in range(_MOST_PASSES):
        previous = masked
        masked = data_filter.data(previous)
        if masked == previous:
            break
    return masked


class DataFilter:
    """The `ContentFilter` that masks. Without a masker it only takes out base64, and shortens long strings.

    A *kind* is what a key says that its value is, such as `SECRET` or `NAME`. Most keys have none. `is_part` marks
    a piece of a personal value, such as the postcode in an address, which is masked however it looks.

    Args:
        sensitive: Values to mask wherever they stand.
        learned: The values that keys have given away so far. The filter masks them, and adds to them.
        read_limits: How much to read of long strings. With `None`, they and base64 are left whole.
    """

    __slots__ = ("_cache", "_is_unfinished", "_keys", "_learned", "_masker", "_read_limits", "_sensitive")

    def __init__(
        self, masker: Masker | None, sensitive: tuple[str, ...], learned: LearnedValues, read_limits: ReadLimits | None
    ) -> None:
        text_masker = text_masker_of(masker) if masker else None
        self._masker = text_masker
        self._keys = None
        if text_masker:
            rules = text_masker.rules or text_masker.load_rules()
            self._keys = rules.keys
        self._sensitive = sensitive
        self._learned = learned
        self._read_limits = read_limits
        self._is_unfinished = False
        # `text` looks in the masker's cache directly, but only where the cached result would be the final one.
        is_usual = read_limits is not None and not sensitive
        self._cache = {}
        if text_masker and is_usual and text_masker.function is None:
            self._cache = text_masker.cache

    def for_unfinished_text(self) -> "DataFilter":
        """A filter for a block that was cut short, where half a card number passes no checksum."""
        data_filter = copy.copy(self)
        data_filter._is_unfinished = self._masker is not None
        data_filter._cache = {}
        return data_filter

    def kind_of(self, key: str) -> str:
        return self._keys.kind_of(key) if self._keys else ""

    def text(self, text: str, kind: str = "", is_part: bool = False) -> str:
        """Mask one string, which stood under a key of this `kind`."""
        read_limits = self._read_limits
        if read_limits is not None and len(text) > read_limits.longest_whole:
            whole = copy.copy(self)
            whole._read_limits = NO_CUTS
            rules = self._masker.load_rules() if self._masker else None
            return masked_ends(text, read_limits, partial(whole.text, kind=kind, is_part=is_part), rules)
        # Most texts are keys, or were masked a moment ago as an output or a result.
        revision = self._learned.revision
        cached = self._cache.get((text, revision) if revision else text)
        if cached:
            masked, values_to_learn = cached
            if not (values_to_learn or kind):
                return masked
        if items_in(text):
            return text
        masker = self._masker
        if masker is None:
            return without_base64(text)
        text = masker.mask(text, self._sensitive, self._learned, kind, is_part, keeps_base64=read_limits is None)
        if self._is_unfinished and (hit := masker.load_rules().unfinished(text)):
            return masker.replace(text, [hit])
        return text

    def data(self, value: Any, key: str = "") -> Any:
        """Mask JSON data that stood under `key`."""
        kind = self._keys.kind_of(key) if key and self._keys else ""
        if type(value) is str and not kind:
            # A version such as 1.2.3.4 would be taken for an IP address.
            is_version = key.endswith(_VERSION_KEYS) and _VERSION.fullmatch(value)
            if is_version and value not in self._sensitive and not key.lower().endswith("conversion"):
                return value
            masked = self.text(value)
            if masked != value and key.endswith(harmless.BARCODE_KEY_ENDINGS):
                return self._barcodes(value, key)
            return masked
        if not kind and self._keys:
            may_be_barcodes = type(value) is list or (type(value) is int and value >= _SMALLEST_BARCODE)
            if may_be_barcodes and key.endswith(harmless.BARCODE_KEY_ENDINGS):
                return self._barcodes(value, key)
            name_keys = name_keys_inside(key)
            if name_keys:
                return self._records(value, name_keys)
        return self._value(value, kind)

    def _barcodes(self, value: Any, key: str) -> Any:
        """Mask what stands under a key such as `ean`. The rules decide with the key, as they do in text."""
        if type(value) is list:
            return [self._barcodes(item, key) for item in value]
        masked = self._value(value, "")
        if masked != value and type(value) in (str, int) and str(value).isdigit():
            labelled = f"{key}: {value}"
            if self.text(labelled) == labelled:
                return value
        return masked

    def _records(self, value: Any, name_keys: frozenset[str]) -> Any:
        """Mask an object, or a list of objects, in which `name_keys` hold a person's name."""
        if type(value) is list and value and type(value[0]) is dict:
            return [self._records(item, name_keys) for item in value]
        if type(value) is dict:
            return self._object(value, "", name_keys)
        return self._value(value, "")

    def _value(self, value: Any, kind: str, is_part: bool = False) -> Any:
        """Mask any JSON value of this `kind`. A number stays a number, unless a rule finds something in its digits."""
        if value is None or value is True or value is False:
            return value
        if kind == "SECRET":
            return self.secret(value)
        if type(value) is str:
            return self.text(value, kind, is_part)
        if type(value) is dict:
            return self._object(value, kind)
        if type(value) is list:
            if kind:
                return [self._value(item, kind, is_part) for item in value]
            return self._list(value)
        written = repr(value)
        masked = self.text(written, kind, is_part)
        return value if masked == written else masked

    def _list(self, value: list[Any]) -> list[Any]:
        """Mask a list, which may be a pair of a name and a value, rows under a header, or the lines of a table."""
        first = value[0] if value else None
        if len(value) == 2 and type(first) is str and (kind := pair_kind(first, value[1], self.kind_of)):
            return [self.text(first), self._value(value[1], kind)]
        if type(first) is list:
            kinds = self._column_kinds(first)
            if kinds:
                return [self._list(first), *self._rows(value[1:], kinds)]
        if type(first) is str and len(value) > 1 and self._is_header(first):
            return [self.text(first), *(self._line(first.strip(), item) for item in value[1:])]
        if type(first) is str:
            return self._arguments(value)
        return [self._value(item, "") for item in value]

    def _is_header(self, line: str) -> bool:
        if len(line) <= LONGEST_HEADER and may_be_decorated(line):
            return any(header_in(reading.text, self.kind_of) for reading in readings(line))
        return header_in(line, self.kind_of) is not None

    def _arguments(self, value: list[Any], program: str = "") -> list[Any]:
        """Mask a list that may be the arguments of a command. `program` is the command, if it is named apart."""
        masked = [self._value(item, "") for item in value]
        if self._keys:
            for index, start in in_arguments(value, self._keys, program):
                argument = str(value[index])
                masked[index] = self.text(argument[:start]) + self.secret(argument[start:])
        return masked

    def _line(self, header: str, line: Any) -> Any:
        """Mask one line of a table as if it stood right under `header`."""
        if type(line) is not str or items_in(line):
            return self._value(line, "")
        _, line_break, masked = self.text(f"{header}\n{line}").partition("\n")
        if not line_break:
            # The header cannot be told from the line any more, as when the user's function failed.
            return WITHHELD
        return masked

    def _column_kinds(self, header: Any) -> list[str]:
        """Return the kind of each column, or an empty list if `header` is no header or no column has a kind."""
        if type(header) is not list:
            return []
        # A cursor's description starts each column with its name, and an API's is an object.
        names = []
        for column in header:
            if type(column) is dict:
                name = column.get("name")
            elif type(column) is list and len(column) > 2:
                name = column[0]
            else:
                name = column
            if type(name) is not str:
                return []
            names.append(name)
        return column_kinds(names, self.kind_of)

    def _rows(self, rows: list[Any], kinds: list[str]) -> list[Any]:
        masked = []
        for row in rows:
            if type(row) is list:
                masked.append(self._row(row, kinds))
            else:
                masked.append(self._value(row, ""))
        return masked

    def _row(self, row: list[Any], kinds: list[str]) -> list[Any]:
        """Mask each cell of `row` as the kind of its column, or all of a row that does not fit."""
        if len(row) == 2 and type(row[0]) is str and pair_kind(row[0], row[1], self.kind_of):
            # What looked like a header was the first of a list of pairs.
            return self._list(row)
        if row and sum(items_in(cell) or 1 for cell in row) != len(kinds):
            # It is not known which cell is missing or extra, so any of them may be the secret.
            return [self.secret(row)]
        masked = []
        column = 0
        for cell in row:
            # A mark stands for several cells, and the columns after it must still line up.
            cut_cells = items_in(cell)
            kind = "" if cut_cells else kinds[column]
            masked.append(self._value(cell, kind))
            column += cut_cells or 1
        return masked

    def _object(self, value: dict[str, Any], outer: str, name_keys: frozenset[str] = frozenset()) -> Any:
        """Mask an object's keys and values.

        `outer` is the kind of the key that the object stands under, and `name_keys` are its keys that hold a name.
        """
        is_typed = "type" in value
        if is_typed and value["type"] == "object" and type(value.get("properties")) is dict:
            return self.schema(value)
        if is_typed and value["type"] in _TYPES:
            # The schema of a property, and no address or name.
            outer = ""
        masked: dict[str, Any] = {}
        for key, item in value.items():
            name = self.text(key)
            if name in masked:
                name = unique(name, masked)
            if is_typed and is_opaque(value, key):
                masked[name] = size_of(item) if self._read_limits else item
            elif key in VALUE_KEYS and (kind := self._kind_by_name(value)):
                masked[name] = self._value(item, kind)
            elif key == "input" and (kind := self._kind_by_location(value.get("loc"))):
                masked[name] = self._refused(item, kind)
            elif name_keys and key.lower() in name_keys:
                masked[name] = self._value(item, "NAME")
            elif outer and self._keys:
                masked[name] = self._value(item, *self._keys.kind_inside(outer, key))
            elif type(item) is list and (kinds := self._kinds_by_header(value, key)):
                masked[name] = self._rows(item, kinds)
            elif key == "args" and type(item) is list and type(value.get("command")) is str:
                masked[name] = self._arguments(item, value["command"])
            elif key in harmless.OUTCOME_KEYS and self._is_test_count(value, key):
                masked[name] = item
            else:
                masked[name] = self.data(item, key)
        return masked

    def _is_test_count(self, value: dict[str, Any], key: str) -> bool:
        """Tell whether the number under `key` counts the tests that passed, as in `{"pass": 12}`."""
        if type(value[key]) not in (int, float) or (self._keys and self._keys.is_extra(key)):
            return False
        number = repr(value[key])
        return harmless.is_count(number, value) and self.text(number) == number

    def _kind_by_name(self, value: dict[str, Any]) -> str:
        """Return the kind that the name in `{"name": ..., "value": ...}` gives to the value."""
        for key, name in value.items():
            if type(name) is str and key.lower().endswith(NAMING_KEYS):
                kind = self.kind_of(name)
                if kind:
                    return kind
        return ""

    def _kind_by_location(self, location: Any) -> str:
        """Return the kind of the input in one of pydantic's errors, `{"loc": [...], "input": ...}`."""
        if self._keys and type(location) is list:
            return self._keys.kind_at(map(str, location))
        return ""

    def _refused(self, value: Any, kind: str) -> Any:
        """Mask a value that failed validation. If it does not look like its kind, it is masked as a secret.

        An object is masked by its own keys, since pydantic gives the whole object as the input of a missing field.
        """
        if type(value) is dict:
            return self._value(value, "")
        masked = self._value(value, kind)
        if masked == value:
            return self.secret(value)
        return masked

    def _kinds_by_header(self, value: dict[str, Any], key: str) -> list[str]:
        """Return the kinds of the columns, if `key` holds the rows of `{"columns": [...], "rows": [[...], ...]}`."""
        rows = value[key]
        if not rows or type(rows[0]) is not list:
            return []
        if key in _HEADER_KEYS or self.kind_of(key):
            return []
        for header_key in _HEADER_KEYS:
            kinds = self._column_kinds(value.get(header_key))
            if kinds:
                return kinds
        return []

    def secret(self, value: Any) -> Any:
        """Replace all of `value` with one pseudonym. Empty values and booleans hide nothing, so they stay."""
        if self._masker is None:
            return self._value(value, "")
        if value is None or isinstance(value, bool) or value in ("", [], {}):
            return value
        start = _start_of(value)
        if type(start) is not str:
            start = json.dumps(start, sort_keys=True)
        return self._masker.secret(start, self._sensitive)

    def schema(self, schema: Any, secret: bool = False) -> Any:
        """Mask a JSON Schema and keep it valid. Of a property such as `password`, only the sample values are secret."""
        if isinstance(schema, list):
            return [self._schema_in_list(item, secret) for item in schema]
        if not isinstance(schema, dict):
            if secret:
                return self.secret(schema)
            return self.data(schema)
        masked: dict[str, Any] = {}
        for key, value in schema.items():
            name = key if key in _KEYWORDS else unique(self.text(key), masked)
            masked[name] = self._keyword(key, value, secret)
        return masked

    def _schema_in_list(self, item: Any, secret: bool) -> Any:
        if items_in(item):
            # The mark for cut items is a string, which is no valid schema unless it is wrapped.
            return {"description": item}
        return self.schema(item, secret)

    def _keyword(self, key: str, value: Any, secret: bool) -> Any:
        """Mask the value of one keyword of a JSON Schema. `secret` says that the schema describes a secret."""
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            named: dict[str, Any] = {}
            for name, schema in value.items():
                is_secret = secret or self.kind_of(name) == "SECRET"
                named[unique(self.text(name), named)] = self.schema(schema, is_secret)
            return named
        if key in _SCHEMAS:
            return self.schema(value, secret)
        if key == "type":
            type_names = value if isinstance(value, list) else [value]
            if all(type_name in _TYPES for type_name in type_names):
                return value
        if key in _LIMITS and type(value) in (int, float):
            return value
        if key in _PROSE and isinstance(value, str):
            return self.text(value)
        if key == "required" and isinstance(value, list):
            return list(dict.fromkeys(self.text(str(name)) for name in value))
        if not secret:
            return self.data(value, key)
        if isinstance(value, list):
            return [self.secret(sample) for sample in value]
        return self.secret(value)


def _start_of(value: Any) -> Any:
    """Enough of a secret to make its pseudonym from."""
    if type(value) is dict:
        return {key[:_LONGEST_HASHED]: _start_of(item) for key, item in value.items()}
    if type(value) is list:
        return [_start_of(item) for item in value]
    if type(value) is str:
        return value[:_LONGEST_HASHED]
    return value
