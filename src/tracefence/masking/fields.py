"""Masks the value of a field because of its name, whatever that value is."""

import datetime
from typing import TYPE_CHECKING, Any

from tracefence.masking import scanner
from tracefence.masking.arguments import credentials_in_each
from tracefence.masking.columns import secret_columns
from tracefence.masking.contexts import cookie_spans
from tracefence.masking.known import is_distinctive
from tracefence.masking.loose import is_loose_number
from tracefence.masking.masks import SENSITIVE, is_mask
from tracefence.masking.names import CODE, PERSONAL_KINDS, REFERENCE, Field, field_named, is_descriptive
from tracefence.masking.values import (
    Doubt,
    is_common_word,
    is_value_of,
    is_weak_password,
    is_words,
    scheme_length,
)

if TYPE_CHECKING:
    from tracefence.masking.walk import Walk

_CHOSEN = Field(SENSITIVE)
_NAME_KEYS = ("name", "key", "Name", "Key", "field", "header", "label", "ParameterKey")
_SCHEMA_KEYS = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf", "description", "title", "properties"})
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null", "secret")
_COLLECTIONS = (list, tuple, set, frozenset)
_MOST_DEPTH = 16


def name_of_pair(mapping: dict[Any, Any]) -> Any:
    """The name in {"name": "DB_PASSWORD", "value": ...}. A cookie jar's entries are named anything."""
    if "domain" in mapping and "path" in mapping and "name" in mapping:
        return "cookie"
    return next((mapping[key] for key in _NAME_KEYS if key in mapping), None)


def name_of_invalid_input(error: dict[Any, Any]) -> str | None:
    """The field in Pydantic's {"loc": ["body", "password"], "input": ...}. A missing one's input is all."""
    place = error.get("loc")
    if type(place) in (list, tuple) and place and type(error.get("input")) in (str, int):
        return place[-1] if type(place[-1]) is str else None
    return None


def is_schema(value: Any) -> bool:
    """Whether `value` describes a field instead of filling it."""
    if not isinstance(value, dict) or _SCHEMA_KEYS.isdisjoint(value) or "value" in value:
        return False
    kind = value.get("type")
    if type(kind) is list and kind:
        kind = kind[0]
    return (type(kind) is str and kind in _SCHEMA_TYPES) or any(
        key in value for key in ("$ref", "anyOf", "oneOf", "allOf")
    )


class FieldMasking:
    """Returns copies with masks in them, which the walk then goes through as through any value."""

    def __init__(self, walk: "Walk") -> None:
        self._walk = walk
        self._masker = walk.masker
        self._seen: dict[int, Any] = {}

    def chosen(self, name: str, value: Any) -> Any:
        """A field that a user or a tool has named."""
        if value is None or is_schema(value):
            return value
        if name not in self._masker.custom.functions:
            return self.named(_CHOSEN, value)
        self._walk.kinds.add(SENSITIVE)
        return self._masker.custom.apply(name, value, lambda: self.named(_CHOSEN, value))

    def named(self, field: Field, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            return self._string(field, str.__str__(value))
        if value is None or (type(value) is bool and field is not _CHOSEN):
            return value
        if isinstance(value, bytes | bytearray):
            text = value.decode("utf-8", "replace")
            return value if (masked := self._string(field, text)) is text else masked
        if isinstance(value, int | float):
            return self._number(field, value)
        if isinstance(value, (dict, *_COLLECTIONS)):
            return self._container(field, value, depth)
        if field.doubt is Doubt.NONE and field.kind not in PERSONAL_KINDS:
            return self._object(field, value)
        return value

    def paired(self, field: Field, value: Any) -> Any:
        """The second of two items. That the first names it is less sure than in a dict."""
        if field is REFERENCE or not isinstance(value, str | bytes | int) or _is_name(value):
            return value
        if isinstance(value, str) and is_words(value):  # most often a list of names
            return self.named(field, value) if is_weak_password(value) else value
        return self.named(Field(field.kind, max(field.doubt, Doubt.SOME)), value)

    def item(self, item: Any) -> Any:
        """One of a list of (name, value) tuples, which is as plain as a dict."""
        if type(item) is not tuple or len(item) != 2 or not type(item[0]) is type(item[1]) is str:
            return item
        name, value = item
        field = field_named(name) if len(name) < 60 and " " not in name else None
        if not field or field is REFERENCE or is_common_word(value):
            return item
        return name, self.named(field, value)

    def rows(self, headings: list[Any], rows: Any) -> Any:
        """A query's result, whose columns are named apart from its rows."""
        columns = secret_columns(heading if type(heading) is str else "" for heading in headings)
        if not columns or type(rows) is not list:
            return rows
        return [self._row(columns, row) if type(row) in (list, tuple) else row for row in rows]

    def _row(self, columns: dict[int, Field], row: Any) -> Any:
        return type(row)(
            self.named(columns[at], cell) if at in columns else cell for at, cell in enumerate(row)
        )

    def in_command(self, items: list[Any]) -> list[Any]:
        """Masks the secrets among a command's arguments, by reading them as one line."""
        words = [item if type(item) is str and len(item) < 2000 else "" for item in items]
        masked = items.copy()
        for index, spans in enumerate(credentials_in_each(words, scanner.find)):
            if spans:
                masked[index], kinds = self._masker.text_with(items[index], spans)
                self._walk.kinds |= kinds
        return masked

    def _string(self, field: Field, value: str) -> str:
        kind = field.kind
        if kind in PERSONAL_KINDS:
            if not is_loose_number(kind, value.strip()):
                return value
            return self._mask("password" if kind == CODE.kind else kind, value.strip()) or value
        if field is _CHOSEN:
            if not value or is_mask(value):
                return value
            self._walk.remember(value, SENSITIVE)
            return self._mask(kind, value) or value
        if kind == "cookie" and (spans := cookie_spans(value, 0)):
            masked, kinds = self._masker.text_with(value, spans)
            self._walk.kinds |= kinds
            return masked
        start = scheme_length(value)
        secret = value[start:]
        doubt = Doubt.NONE if start and field.doubt is Doubt.SOME else field.doubt
        if not is_value_of(kind, secret, doubt, assigned=True) or not (mask := self._mask(kind, secret)):
            return value
        if is_distinctive(secret, field.doubt) and not self._masker.kind_by_shape(secret):
            self._walk.remember(secret, kind)
        return value[:start] + mask

    def _number(self, field: Field, number: float) -> Any:
        if isinstance(number, int):
            text = hex(number) if number.bit_length() > 256 else int.__repr__(number)
        else:
            text = float.__repr__(number).removesuffix(".0")  # pandas reads a phone column as floats
        counts = field.kind not in PERSONAL_KINDS and (field.doubt is not Doubt.NONE or len(text) < 4)
        if counts and field is not _CHOSEN:
            return number
        return number if (masked := self._string(field, text)) is text else masked

    def _container(self, field: Field, value: Any, depth: int) -> Any:
        if field is not _CHOSEN and is_schema(value):
            return value
        if id(value) in self._seen:
            return self._seen[id(value)]
        self._seen[id(value)] = self._masker.mask(SENSITIVE, "")  # for a cycle
        if depth >= _MOST_DEPTH:
            return self._object(field, value)
        copy: Any
        if isinstance(value, dict):
            copy = {
                key: item if _describes(field, key) else self.named(field, item, depth + 1)
                for key, item in value.items()
            }
        elif type(value) is tuple and len(value) == 2 and field.doubt is Doubt.MUCH:  # auth=(user, password)
            copy = (value[0], self.named(Field("password"), value[1], depth + 1))
        else:
            shape = next(shape for shape in _COLLECTIONS if isinstance(value, shape))
            copy = shape(self.named(field, item, depth + 1) for item in value)
        self._seen[id(value)] = copy
        return copy

    def _object(self, field: Field, value: Any) -> Any:
        """Any other object is masked whole. Its repr is never asked for: that is foreign code."""
        if type(value).__module__ in (datetime.__name__, "decimal", "uuid"):
            return self._string(field, str(value))
        try:
            attributes = object.__getattribute__(value, "__dict__").values()
        except AttributeError:
            attributes = ()
        texts = [each for each in attributes if type(each) is str]  # a SecretStr gets its value's tag
        self._walk.kinds.add(field.kind)
        return self._masker.mask(field.kind, "\n".join(texts))

    def _mask(self, kind: str, value: str) -> str | None:
        kind = self._masker.kind_by_shape(value) or kind
        if self._masker.custom.allows(kind, value):
            return None
        self._walk.kinds.add(kind)
        return self._masker.mask(kind, value)


def _describes(field: Field, key: Any) -> bool:
    if field is _CHOSEN or field.kind == "cookie" or type(key) is not str:
        return False
    return is_descriptive(key) or field_named(key) is not None


def _is_name(value: Any) -> bool:
    """["password", "password2"] is a list of names, not a pair."""
    return type(value) is str and value.isidentifier() and value[-2:-1].isalpha() and bool(field_named(value))
