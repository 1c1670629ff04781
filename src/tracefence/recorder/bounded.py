"""The snapshot of a value that may be cyclic, too deep or too large."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from tracefence.recorder.snapshot import MAX_DEPTH, Snapshot, is_history

MAX_ITEMS = 400_000  # in one field or message


class BoundedSnapshot(Snapshot, kw_only=True):
    most: int = sys.maxsize
    ancestors: set[int] = set()
    room: int = MAX_ITEMS

    def mapping(self, mapping: dict[Any, Any]) -> Any:
        return self._enter(mapping, self._mapping_that_fits)

    def sequence(self, items: list[Any]) -> Any:
        return self._enter(items, self._sequence_that_fits)

    def other(self, value: Any) -> Any:
        return self._enter(value, partial(Snapshot.other, self))

    def inner(self) -> Snapshot:
        return BoundedSnapshot(self.masker, self.memory, memo=self.memo, ancestors=self.ancestors)

    def _enter(self, value: Any, walk: Callable[[Any], Any]) -> Any:
        identity, ancestors = id(value), self.ancestors
        if identity in ancestors:
            return "<cycle>"
        if len(ancestors) >= MAX_DEPTH:
            self.cut = True
            return "<too deep>"
        ancestors.add(identity)
        try:
            return walk(value)
        finally:
            ancestors.discard(identity)

    def _mapping_that_fits(self, mapping: dict[Any, Any]) -> Any:
        if (size := self._make_room(len(mapping))) < len(mapping):
            mapping = dict(islice(mapping.items(), size)) | {"...": f"<{len(mapping) - size} more>"}
        return Snapshot.mapping(self, mapping)

    def _sequence_that_fits(self, items: list[Any]) -> Any:
        if not is_history(items) and (size := self._make_room(len(items))) < len(items):
            items = [*items[:size], f"<{len(items) - size} more>"]
        return Snapshot.sequence(self, items)

    def _make_room(self, size: int) -> int:
        """How many items a container may keep. Half of the room is held back for its neighbours."""
        if size > self.room >> 1:
            size, self.cut = self.room >> 1, True
        self.room -= size
        return size
