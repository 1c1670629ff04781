"""Masking of one string."""

import hashlib
from collections.abc import Iterable
from typing import Any

from tracefence.masking import scanner
from tracefence.masking.custom import CustomRules
from tracefence.masking.key import load_key
from tracefence.masking.known import Known, environment_secrets, find_known, raw_environment
from tracefence.masking.loose import is_loose_number
from tracefence.masking.masks import MASK, NUMBER_KINDS, SENSITIVE, canonical, partial
from tracefence.masking.rule import Regex, Span
from tracefence.settings import Settings

Masked = tuple[str, frozenset[str]]

_NO_KINDS: frozenset[str] = frozenset()
SHORT = 200
CACHE_SIZE = 4096
_MOST_PASSES = 3
_LONGEST_MASK = 64
_NEIGHBOUR_AFTER = Regex(r"""[.('"]?[\w+@/-]|[０-９（]|(?<=\d) \d{3} \d{3} """)
_NEIGHBOUR_BEFORE = Regex(r"""(?<=[\w+@/-])(?<!\\.)|(?<=[\w+@-]['"])""")
_JSON_KEY = Regex(r"""(\\*["']): ?$""")


class Masker:
    """The rules in force and the key that tags their masks.

    Threads and forks share one without a lock: its caches change only in single, atomic steps.
    """

    def __init__(self, settings: Settings) -> None:
        key = hashlib.sha256(load_key()).digest()
        self.key_id = hashlib.blake2s(key=key, digest_size=6, person=b"key id").hexdigest()
        self.custom = CustomRules(settings.masking)
        self.clean: set[str] = set()  # short strings with nothing to mask
        # As walks learn them: keys that say nothing of their values, keys that name an id, and both.
        self.plain_keys: set[str] = set()
        self.reference_keys: set[str] = set()
        self.easy_keys: set[str] = set()
        self._hash = hashlib.blake2s(key=key, digest_size=6, person=b"tag")
        self._partial = settings.mask == "partial"
        self._environment: dict[Any, Any] = {}
        self._secrets: Known = {}
        self._results: dict[str, Masked] = {}
        self.notice_environment()

    def notice_environment(self) -> None:
        """Learn the secrets set since the last call, as by a load_dotenv() that ran after record()."""
        if raw_environment() != self._environment:
            environment = raw_environment().copy()
            self._secrets = self._secrets | environment_secrets()
            self._results.clear()
            self.clean.clear()
            self._forget_keys()
            self._environment = environment

    def learn_key(self, key: str, is_reference: bool) -> None:
        if not self.text(key)[1]:
            if len(self.easy_keys) >= CACHE_SIZE:
                self._forget_keys()
            (self.reference_keys if is_reference else self.plain_keys).add(key)
            self.easy_keys.add(key)

    def _forget_keys(self) -> None:
        for keys in (self.easy_keys, self.plain_keys, self.reference_keys):
            keys.clear()

    def text(self, text: str) -> Masked:
        """`text` masked, and the kinds that this call masked. With none, it is the same object."""
        if len(text) > SHORT:
            return self.text_with(text, ())
        if text in self.clean:
            return text, _NO_KINDS
        if result := self._results.get(text):
            return result
        result = self.text_with(text, ())
        if len(self.clean) + len(self._results) >= CACHE_SIZE:
            self.clean.clear()
            self._results.clear()
        if result[1]:
            self._results[text] = result
        elif text.isascii() or text.isprintable():  # so never a lone surrogate
            self.clean.add(text)
        return result

    def text_with(self, text: str, also: Iterable[Span]) -> Masked:
        """`text` masked where the rules say, and `also` at these spans."""
        spans = scanner.find(text)
        if self._secrets:
            spans += find_known(text, self._secrets)
        spans += also
        if not spans and not self.custom.finds:
            return text, _NO_KINDS
        fields: dict[tuple[int, int], str] = {}
        if self.custom.finds:
            fields = {(start, end): name for start, end, name in self.custom.find_fields(text)}
            spans += [*self.custom.find(text), *((*place, SENSITIVE) for place in fields)]
        masked, kinds = self._replace(text, spans, fields)
        # A value that ran into its neighbour hid where that one starts or ends. Its mask does not.
        for _ in range(_MOST_PASSES):
            if len(text) > SHORT and not _touch_neighbours(text, spans):
                break
            text, spans = masked, scanner.find(masked)
            masked, more = self._replace(text, spans, {})
            if not more:
                break
            kinds |= more
        return masked, kinds

    def mask(self, kind: str, value: str) -> str:
        """What stands in for `value`."""
        value = canonical(kind, value)
        if self._partial:
            return partial(kind, value)
        tag = self._hash.copy()
        tag.update(value.encode("utf-8", "surrogatepass"))
        return f"[{kind}:{tag.hexdigest()}]"

    def kind_by_shape(self, value: str) -> str | None:
        """The kind of `value` if a rule knows the whole of it, so that it gets one mask everywhere."""
        spans = _merged(scanner.find(value))
        return spans[0][2] if spans and spans[0][:2] == (0, len(value)) else None

    def needles(self, value: str) -> list[str]:
        """The strings that stand for `value` in a log masked with this key, however it was spelled.

        The first is `value` as it would be logged alone, and then come the masks that a label would give
        it. A field can give it any kind, so last come the ends of its masks, from the colon on.
        """
        bare = value.strip()
        shape = self.kind_by_shape(bare)
        kinds = (
            [shape]
            if shape
            else [kind for kind in ("phone", *sorted(NUMBER_KINDS)) if is_loose_number(kind, bare)]
        )
        needles = [self.text(bare if shape else value)[0]]
        needles += [mask for kind in kinds if (mask := self.mask(kind, bare)).strip("*")]
        if bare and not self._partial:
            needles += [
                self.mask(kind, bare).removeprefix(f"[{kind}") for kind in (*kinds, shape or SENSITIVE)
            ]
        return list(dict.fromkeys(needles))

    def _replace(self, text: str, spans: list[Span], fields: dict[tuple[int, int], str]) -> Masked:
        if self.custom.allowed:
            spans = [span for span in spans if not self.custom.allows(span[2], text[span[0] : span[1]])]
        pieces: list[str] = []
        kinds = set()
        position = 0
        for start, end, kind in _merged_with_earlier_masks(text, spans):
            if not kind or (end - start <= 8 and text.startswith("****", end)):  # part of a mask already
                continue
            value = text[start:end]
            mask = self.mask(kind, value)
            if fields and (name := fields.get((start, end))):
                mask = str(self.custom.apply(name, value, mask.__str__))
            if text[end : end + 1] in ",}\n" and value.isdigit():
                mask = _quoted_if_json(mask, text, start)
            pieces += (text[position:start], mask)
            kinds.add(kind)
            position = end
        if not kinds:
            return text, _NO_KINDS
        pieces.append(text[position:])
        return "".join(pieces), frozenset(kinds)


# Where two rules find the same span, a shape knows its kind better than a label does.
_VAGUENESS = {"": -1, "token": 1, "secret": 2, "password": 2, "cookie": 2, "account": 2, SENSITIVE: 3}


def _merged_with_earlier_masks(text: str, spans: list[Span]) -> list[Span]:
    """Masks that are there already take part, with no kind, so that nothing is found inside them."""
    merged = _merged(spans) if len(spans) > 1 else spans
    if merged:
        start, end = merged[0][0] - _LONGEST_MASK, merged[-1][1]
        if "[" in text[start if start > 0 else 0 : end]:
            masks = [(*mask.span(), "") for mask in MASK.finditer(text, start, end + _LONGEST_MASK)]
            return _merged(masks + spans) if masks else merged
    return merged


def _merged(spans: list[Span]) -> list[Span]:
    """The spans in order, with those that overlap joined."""
    merged: list[Span] = []
    reach = 0
    for span in sorted(spans):
        start, end, kind = span
        if start >= reach:
            merged.append(span)
            reach = end
            continue
        first, _, first_kind = merged[-1]
        if end > reach:
            merged[-1] = (first, end, kind if start == first else first_kind or kind)
            reach = end
        elif (start, end) == (first, reach) and _VAGUENESS.get(kind, 0) < _VAGUENESS.get(first_kind, 0):
            merged[-1] = span
    return merged


def _touch_neighbours(text: str, spans: list[Span]) -> bool:
    for start, end, _ in spans:
        if text[end : end + 1] not in "\n," and _NEIGHBOUR_AFTER.match(text, end):
            return True
        if text[start - 1] != " " and _NEIGHBOUR_BEFORE.match(text, start):
            return True
    return False


def _quoted_if_json(mask: str, text: str, start: int) -> str:
    """JSON in which a number was masked stays JSON."""
    key = _JSON_KEY.search(text, max(start - 10, 0), start)
    return f"{key[1]}{mask}{key[1]}" if key else mask
