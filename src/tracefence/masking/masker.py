"""Masking of one string."""

import hashlib
from collections.abc import Iterable
from typing import Any

from tracefence.masking import scanner
from tracefence.masking.custom import CustomRules
from tracefence.masking.key import load_key
from tracefence.masking.known import Known, environment_secrets, find_known, raw_environment
from tracefence.masking.masks import MASK, NUMBER_KINDS, SENSITIVE, canonical, partial
from tracefence.masking.numbers import is_loose_number
from tracefence.masking.rule import Regex, Span
from tracefence.settings import Settings

Masked = tuple[str, frozenset[str]]

_NO_KINDS: frozenset[str] = frozenset()
_SHORT = 200
CACHE_SIZE = 4096
_JSON_KEY = Regex(r"""(\\*["']): ?$""")


class Masker:
    """The rules in force and the key that tags their masks.

    Threads and forks share one without a lock: its caches are only ever added to or replaced.
    """

    def __init__(self, settings: Settings) -> None:
        key = hashlib.sha256(load_key()).digest()
        self.key_id = hashlib.blake2s(key=key, digest_size=6, person=b"key id").hexdigest()
        self.custom = CustomRules(settings.masking)
        self.plain_keys: set[str] = set()  # the keys that say nothing of their values, as walks learn them
        self._hash = hashlib.blake2s(key=key, digest_size=6, person=b"tag")
        self._partial = settings.mask == "partial"
        self._environment: dict[Any, Any] = {}
        self._secrets: Known = {}
        self._results: dict[str, frozenset[str] | Masked] = {}
        self.notice_environment()

    def notice_environment(self) -> None:
        """Learn the secrets set since the last call, as by a load_dotenv() that ran after record()."""
        if raw_environment() != self._environment:
            environment = raw_environment().copy()
            self._secrets = self._secrets | environment_secrets()
            self._results = {}
            self._environment = environment

    def text(self, text: str) -> Masked:
        """`text` masked, and the kinds that this call masked. With none, it is the same object."""
        if len(text) > _SHORT:
            return self.text_with(text, ())
        results = self._results
        result = results.get(text)
        if result is _NO_KINDS:
            return text, _NO_KINDS
        if not isinstance(result, tuple):
            result = self.text_with(text, ())
            if len(results) >= CACHE_SIZE:
                results.clear()
            results[text] = result if result[1] else _NO_KINDS
        return result

    def text_with(self, text: str, also: Iterable[Span]) -> Masked:
        """`text` masked where the rules say, and `also` at these spans."""
        spans = scanner.built_in().scan(text)
        if self._secrets:
            spans += find_known(text, self._secrets)
        spans += also
        fields: dict[tuple[int, int], str] = {}
        if self.custom.finds:
            fields = {(start, end): name for start, end, name in self.custom.find_fields(text)}
            spans += [*self.custom.find(text), *((*place, SENSITIVE) for place in fields)]
        return self._replace(text, spans, fields) if spans else (text, _NO_KINDS)

    def mask(self, kind: str, value: str) -> str:
        """What stands in for `value`."""
        value = canonical(kind, value)
        return partial(kind, value) if self._partial else f"[{kind}:{self._tag(value)}]"

    def kind_by_shape(self, value: str) -> str | None:
        """The kind of `value` if a rule knows the whole of it, so that it gets one mask everywhere."""
        spans = _merged(scanner.built_in().scan(value))
        return spans[0][2] if spans and spans[0][:2] == (0, len(value)) else None

    def needles(self, value: str) -> list[str]:
        """The strings that stand for `value` in a log masked with this key, however it was spelled.

        The first is `value` as it would be logged alone. The others are for where a label or a field
        had it masked: the ends of those masks, from the colon on, as their kind depends on the label.
        """
        alone, bare = self.text(value)[0], value.strip()
        if self.kind_by_shape(bare):
            alone = self.text(bare)[0]
        kinds = [kind for kind in ("phone", *sorted(NUMBER_KINDS)) if is_loose_number(kind, bare)]
        if self._partial:
            others = [mask for kind in kinds if (mask := self.mask(kind, bare)).strip("*")]
        else:
            tags = [self._tag(canonical(kind, bare)) for kind in (*kinds, SENSITIVE)]
            others = [f":{tag}]" for tag in tags if bare and tag not in alone]
        return list(dict.fromkeys([alone, *others]))

    def _tag(self, value: str) -> str:
        tag = self._hash.copy()
        tag.update(value.encode("utf-8", "surrogatepass"))
        return tag.hexdigest()

    def _replace(self, text: str, spans: list[Span], fields: dict[tuple[int, int], str]) -> Masked:
        spans = [span for span in spans if not self.custom.allows(span[2], text[span[0] : span[1]])]
        # Masks that are there already take part, with no kind, so that nothing is found inside them.
        earlier = [(*mask.span(), "") for mask in MASK.finditer(text)] if "[" in text else []
        pieces: list[str] = []
        kinds = set()
        position = 0
        for start, end, kind in _merged(earlier + spans):
            if not kind:
                continue
            value = text[start:end]
            mask = self.mask(kind, value)
            if fields and (name := fields.get((start, end))):
                mask = str(self.custom.apply(name, value, mask.__str__))
            if value.isdigit() and text[end : end + 1] in ",}\n":
                mask = _quoted_if_json(mask, text, start)
            pieces += (text[position:start], mask)
            kinds.add(kind)
            position = end
        return ("".join([*pieces, text[position:]]), frozenset(kinds)) if kinds else (text, _NO_KINDS)


# Where two rules find the same span, a shape knows its kind better than a label does.
_VAGUE_KINDS = {"": -1, "token": 1, "secret": 2, "password": 2, "cookie": 2, "account": 2, SENSITIVE: 3}


def _merged(spans: list[Span]) -> list[Span]:
    """The spans in order, with those that overlap joined."""
    if len(spans) < 2:
        return spans
    merged: list[Span] = []
    reach = 0
    for span in sorted(spans):
        start, end, kind = span
        if start >= reach:
            merged.append(span)
        else:
            first, _, first_kind = merged[-1]
            if end > reach:
                merged[-1] = (first, end, kind if start == first else first_kind or kind)
            elif (start, end) == (first, reach) and _VAGUE_KINDS.get(kind, 0) < _VAGUE_KINDS.get(
                first_kind, 0
            ):
                merged[-1] = span
        reach = max(reach, end)
    return merged


def _quoted_if_json(mask: str, text: str, start: int) -> str:
    """JSON in which a number was masked stays JSON."""
    key = _JSON_KEY.search(text, max(start - 10, 0), start)
    return f"{key[1]}{mask}{key[1]}" if key else mask
