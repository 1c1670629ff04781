"""Comparing masked values. Under another key one person has another tag, but never another person's."""

from typing import Any, TypeAlias

from tracefence.masking import CREDENTIAL_KINDS, MASK, Masker, Walk

Pairs: TypeAlias = dict[str, str]  # a recorded mask, and the mask that the same value has in this run

# A recorder learns these from the environment and from tools that ran, so a replay may see them bare.
_LEARNED = CREDENTIAL_KINDS | {"sensitive"}


class Comparison:
    """One attempt to show that a request is a recorded one. `new` has the pairs that this would take."""

    def __init__(self, known: Pairs, recorded_masks: set[str], masker: Masker, same_key: bool) -> None:
        self._known, self._recorded_masks = known, recorded_masks
        self._masker, self._same_key = masker, same_key
        self.new: Pairs = {}

    def same(self, recorded: Any, now: Any) -> bool:
        if recorded == now:
            return True
        before = dict(self.new)
        if self._alike(recorded, now):
            return True
        self.new = dict(before)
        if (masked := self._masked_again(recorded, now)) is not None and self._alike(masked, now):
            return True
        self.new = before
        return False

    def _alike(self, recorded: Any, now: Any) -> bool:
        if type(recorded) is not type(now):
            return False
        if type(now) is str:
            return self._same_text(recorded, now)
        if type(now) is list:
            return len(recorded) == len(now) and all(map(self.same, recorded, now))
        if type(now) is not dict or len(recorded) != len(now):
            return False
        shared = [key for key in recorded if key in now]
        others = (
            [item for item in a.items() if item[0] not in b] for a, b in [(recorded, now), (now, recorded)]
        )
        return all(self.same(recorded[key], now[key]) for key in shared) and all(
            self.same(list(a), list(b)) for a, b in zip(*others, strict=True)
        )

    def _masked_again(self, recorded: Any, now: Any) -> Any:
        """Today's rules may mask what those of the recording let through. None if they do not.

        A container is looked at only if a name or an argument in it may say what its neighbour is.
        """
        if type(recorded) is str:
            may_differ = type(now) is str and ("****" in now or bool(MASK.search(now)))
        elif type(recorded) is list:
            may_differ = bool(recorded) and type(recorded[0]) is str
        else:
            may_differ = type(recorded) is dict and not self._masker.easy_keys.issuperset(recorded)
        masked = Walk(self._masker).value(recorded) if may_differ else recorded
        return None if masked == recorded else masked

    def _same_text(self, recorded: str, now: str) -> bool:
        opening, *rest = MASK.split(recorded)
        if not now.startswith(opening):
            return False
        position = len(opening)
        for i in range(0, len(rest), 3):
            kind, tag, after = rest[i : i + 3]
            if (mask := MASK.match(now, position)) and mask["kind"] == kind:
                end, theirs = mask.end(), mask[0]
            elif kind in _LEARNED:
                end = len(now) - len(after) if i + 3 == len(rest) else now.find(after, position + 1)
                if end <= position or "\n" in now[position:end]:
                    return False
                theirs = self._masker.mask(kind, now[position:end])
            else:
                return False
            if not (now.startswith(after, end) and self._pair(f"[{kind}:{tag}]", theirs)):
                return False
            position = end + len(after)
        return position == len(now)

    def _pair(self, recorded: str, now: str) -> bool:
        if recorded == now:
            return True
        if self._same_key or now in self._recorded_masks:
            return False
        if known := self._known.get(recorded) or self.new.get(recorded):
            return known == now
        if now in self._known.values() or now in self.new.values():
            return False
        self.new[recorded] = now
        return True


def masks_in(value: Any) -> set[str]:
    """Each value is looked into once, however many prompts share it."""
    found: set[str] = set()
    seen, stack = set[int](), [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            if "[" in item:
                found.update(mask[0] for mask in MASK.finditer(item))
        elif isinstance(item, dict | list | tuple):
            inner = [*item, *item.values()] if isinstance(item, dict) else item
            by_id = dict(zip(map(id, inner), inner, strict=True))
            stack += [by_id[new] for new in set(by_id) - seen]
            seen.update(by_id)
    return found
