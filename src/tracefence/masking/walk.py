"""Masking of nested values."""

from typing import Any

from tracefence.masking.masker import Masker
from tracefence.settings import load_settings


class Walk:
    """One pass over nested values, which collects the kinds that it masks.

    The recorder extends it to turn any object into JSON in the same pass, so every child goes
    through `value`, every key through `key`, and all free text through `string`.
    """

    def __init__(self, masker: Masker, memory: dict[str, Any] | None = None) -> None:
        self.masker = masker
        self.kinds: set[str] = set()
        # Shared by the walks of one trace, for what one event teaches about the next.
        self.memory = {} if memory is None else memory

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self.string(value)
        if kind is dict:
            return self.mapping(value)
        if kind is list:
            return self.sequence(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return self.integer(value)
        return self.other(value)

    def text(self, text: str) -> str:
        """`text` masked, always as a plain string."""
        masked, kinds = self.masker.text(text)
        if kinds:
            self.kinds |= kinds
        return masked

    def string(self, text: str) -> Any:
        return self.text(text)

    def integer(self, number: int) -> Any:
        return number

    def key(self, key: Any) -> Any:
        return self.text(key) if isinstance(key, str) else key

    def mapping(self, mapping: dict[Any, Any]) -> Any:
        return {self.key(key): self.value(item) for key, item in mapping.items()}

    def sequence(self, items: list[Any]) -> Any:
        return [self.value(item) for item in items]

    def arguments(self, tool_name: str, arguments: dict[Any, Any]) -> Any:
        """A tool's arguments, with the fields that it declared sensitive masked too."""
        return self.mapping(arguments)

    def other(self, value: Any) -> Any:
        return value


def redact(value: Any) -> Any:
    """The default masking of a string or a nested value, in the same shape."""
    return Walk(Masker(load_settings())).value(value)
