"""Masking of nested values."""

import sys
from typing import Any

import msgspec

from tracefence.masking.declared import (
    DECLARED,
    call_in,
    is_declared,
    nearest,
    spans_in_arguments,
    spans_in_text,
)
from tracefence.masking.fields import FieldMasking, name_of_invalid_input, name_of_pair
from tracefence.masking.known import Known, find_known, spellings
from tracefence.masking.masker import SHORT, Masker
from tracefence.masking.names import REFERENCE, field_named, spelling
from tracefence.masking.rule import Regex, Span

_VALUE_KEYS = frozenset({"value", "Value", "val", "ParameterValue"})
_ROW_KEYS = frozenset({"rows", "data", "values"})
# These name or hold what is beside them, or may hold an inline file.
_NEVER_EASY = _VALUE_KEYS | {"columns", "loc", "data", "base64"}
_LONGEST_COMMAND = 200
_MOST_REMEMBERED = 256
_LEAST_LONG_NUMBER = 10**10
# Messages are built of these words, so masking each repeat of one would make the trace unreadable.
_STRUCTURE = Regex(
    r"(?i)user|human|system|assistant|tool|function|text|content|messages?|role|name|type|args|input|output"
    r"|query|model|error|success|true|false|none|null"
)


class NotSmallError(Exception):
    """A walk met more than the `most` items that it was to take on."""


class Walk(msgspec.Struct, eq=False):
    """One pass over nested values, which collects the kinds that it masks.

    The recorder extends it to turn any object into JSON in the same pass, so it has a method for each
    type, and every key goes through `key`. Limits on cycles, depth and size are for the subclass to set.
    """

    masker: Masker
    # Shared by the walks of one trace, for what one event teaches about the next.
    memory: dict[str, Any] = {}
    kinds: set[str] = set()
    declared: frozenset[str] = frozenset()  # of the tool whose arguments the walk is inside
    items: int = 0
    most: int = sys.maxsize

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind is dict:
            return self.mapping(value)
        if kind is list:
            return self.sequence(value)
        if kind is str:
            return self.string(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return self.integer(value)
        return self.other(value)

    def text(self, text: str) -> str:
        """`text` masked, always as a plain string."""
        if (DECLARED or self.memory) and (spans := self._learned_spans(text)):
            masked, kinds = self.masker.text_with(text, spans)
        elif len(text) <= SHORT and text in self.masker.clean:
            return text
        else:
            masked, kinds = self.masker.text(text)
        if kinds:
            self.kinds |= kinds
        return masked

    def string(self, text: str) -> Any:
        return self.text(text)

    def integer(self, number: int) -> Any:
        """`number`, or its mask if it is a mobile, ID or card number."""
        if not _LEAST_LONG_NUMBER <= number < 10**19:
            return number
        masked = self.text(digits := str(number))
        return number if masked is digits else masked

    def key(self, key: Any) -> Any:
        if isinstance(key, str):
            return key if key in self.masker.clean and not self.memory else self.text(key)
        return self.integer(key) if type(key) is int else key

    def mapping(self, mapping: dict[Any, Any]) -> Any:
        self.items += len(mapping)
        if self.items > self.most:
            raise NotSmallError
        mapping, masker = mapping.copy(), self.masker  # another thread may be changing it
        if DECLARED or self.memory or not masker.easy_keys.issuperset(mapping):
            return self.mapping_with_care(mapping)
        for key, item in mapping.items():  # most dicts have only keys seen before, and many such values too
            kind = type(item)
            if kind is list:
                mapping[key] = self.sequence(item)
            elif kind is dict:
                mapping[key] = self.mapping(item)
            elif item in masker.clean if kind is str else kind is int and 0 <= item < _LEAST_LONG_NUMBER:
                continue
            elif item is not None and not (key in masker.reference_keys and self._is_reference_number(item)):
                mapping[key] = self.value(item)
        return mapping

    def mapping_with_care(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        """For a dict with a key that is new, or that has a bearing on its value."""
        named = self._named_fields(mapping)
        masked: dict[Any, Any] = {}
        for key, item in mapping.items():
            new_key = self.key(key)
            if new_key in masked:  # two spellings of one value
                new_key = f"{new_key}#{len(masked) + 1}"
                while new_key in masked:
                    new_key += "#"
            masked[new_key] = named[key] if named and key in named else self.value(item)
        return masked

    def sequence(self, items: list[Any]) -> Any:
        if 1 < len(items) < _LONGEST_COMMAND and type(first := items[0]) in (str, bytes):
            if len(items) == 2 and first not in self.masker.plain_keys:
                items = self._pair(*items)
            for item in items:
                if type(item) is str and item[:1] == "-":
                    items = FieldMasking(self).in_command(items)
                    break
        elif items and type(items[0]) is tuple and len(items[0]) == 2:
            items = [FieldMasking(self).item(each) for each in items]
        return list(map(self.value, items))

    def arguments(self, tool_name: str, arguments: dict[Any, Any]) -> Any:
        """A tool's arguments, with the fields that it declared sensitive masked too."""
        if not (DECLARED and is_declared(tool_name)):
            return self.value(arguments)
        outer, self.declared = self.declared, DECLARED[tool_name]
        try:
            # An agent that works in text gives its tool one string, which has no field's name.
            if len(arguments) == 1 and (key := next(iter(arguments))) in ("input", "__arg1"):
                arguments = {key: self._text_arguments(tool_name, arguments[key])}
            return self.value(arguments)
        finally:
            self.declared = outer

    def other(self, value: Any) -> Any:
        return value

    def remember(self, value: str, kind: str) -> None:
        """Mask `value` wherever the rest of the trace repeats it."""
        known: Known = self.memory.get("masked values", {})
        long_enough = len(value) >= (4 if value.isascii() else 2)
        if long_enough and value not in known and not _STRUCTURE.fullmatch(value):
            # Replaced, not changed, as another thread may be reading it.
            self.memory["masked values"] = dict(
                [*(known | spellings(value, kind)).items()][-_MOST_REMEMBERED:]
            )

    def _pair(self, name: str | bytes, value: Any) -> list[Any]:
        """As in a list of headers."""
        text = name if isinstance(name, str) else name.decode("latin-1")
        if len(text) < 60 and " " not in text and text[:1] != "-" and (field := field_named(text)):
            value = FieldMasking(self).paired(field, value)
        return [name, value]

    def _learned_spans(self, text: str) -> list[Span]:
        spans = spans_in_text(text) if DECLARED and len(text) > 12 else []
        for start, end, kind in spans:
            self.remember(text[start:end], kind)
        known = self.memory.get("masked values")
        return spans + find_known(text, known) if known else spans

    def _text_arguments(self, tool_name: str, text: Any) -> Any:
        if not isinstance(text, str) or not (spans := spans_in_arguments(tool_name, text)):
            return text
        for start, end, kind in spans:
            self.remember(text[start:end], kind)
        masked, kinds = self.masker.text_with(text, spans)
        self.kinds |= kinds
        return masked

    def _named_fields(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        """The values that their names pick out. They go first, so that no neighbour can repeat them."""
        named = self._calls(mapping) if DECLARED else {}
        plain = () if self.declared else self.masker.plain_keys
        for key in mapping:
            if key not in plain and key not in named:
                name = name_of_pair(mapping) if key in _VALUE_KEYS else key
                if isinstance(name, str | bytes) and (masked := self._named(name, mapping[key], mapping)):
                    named[key] = masked[0]
        name = None if "input" in named else name_of_invalid_input(mapping)
        if name and (masked := self._named(name, mapping["input"], mapping)):
            named["input"] = masked[0]
        if type(headings := mapping.get("columns")) is list:
            for key in (mapping.keys() - named.keys()) & _ROW_KEYS:
                named[key] = self.value(FieldMasking(self).rows(headings, mapping[key]))
        return named

    def _calls(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        """The tool calls in a message, or the arguments in a call of a tool with declared fields."""
        if "tool_calls" in mapping:
            return {"tool_calls": self.value(mapping["tool_calls"])}
        tool_name, keys = call_in(mapping) or ("", [])
        return {key: self._nested_arguments(tool_name, mapping[key]) for key in keys}

    def _nested_arguments(self, tool_name: str, arguments: Any) -> Any:
        """As `arguments`, but by way of `value`, where a subclass looks for cycles."""
        if isinstance(arguments, str):
            return self.value(self._text_arguments(tool_name, arguments))
        if type(arguments) is dict and len(arguments) == 1 and type(next(iter(arguments.values()))) is str:
            return self.arguments(tool_name, arguments)
        outer, self.declared = self.declared, DECLARED[tool_name]
        try:
            return self.value(arguments)
        finally:
            self.declared = outer

    def _named(self, key: str | bytes, item: Any, mapping: dict[Any, Any]) -> tuple[Any] | None:
        """The masked value in a tuple, if the name has a bearing on it."""
        name = key if isinstance(key, str) else key.decode("latin-1")
        if len(name) > 200:
            return None
        custom = self.masker.custom
        if (self.declared or custom.functions) and (
            (spelled := spelling(name)) in custom.functions or nearest(spelled, self.declared)
        ):
            return (self.value(FieldMasking(self).chosen(spelled, item)),)
        field = field_named(name)
        if field is None or field is REFERENCE:
            # A subclass may change odd keys, so those are never taken for known.
            if name is key and name not in _NEVER_EASY and name.isprintable() and name[:1] != "$":
                self.masker.learn_key(name, is_reference=field is REFERENCE)
            return (item,) if field is REFERENCE and self._is_reference_number(item) else None
        if name == "token" and "logprob" in mapping:
            return None
        return (self.value(FieldMasking(self).named(field, item)),)

    def _is_reference_number(self, item: Any) -> bool:
        """Under a name such as `order_id`, a long number is kept, whatever it looks like."""
        number = (type(item) is int and _LEAST_LONG_NUMBER <= item < 2**63) or (
            type(item) is str and 10 < len(item) < 20 and item.isdigit()
        )
        return number and not self.masker.custom.finds and not self.memory
