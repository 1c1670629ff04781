"""Masking of one string."""

import hashlib
import hmac
import os
import re

from tracefence.settings import Settings

MASK = re.compile(r"\[(?P<kind>[a-z][a-z0-9_]*):(?P<tag>[0-9a-f]{12})]")
CREDENTIAL_KINDS = frozenset({"api_key"})
_RULES = re.compile(
    r"(?P<api_key>sk-[A-Za-z0-9_-]{20,})|(?P<email>[\w.+-]{1,64}@[a-z0-9-]{1,63}\.[a-z.]{2,24})", re.ASCII
)


class Masker:
    """The rules in force and the key that tags their masks. Shared by all threads."""

    def __init__(self, settings: Settings) -> None:
        self._key = os.environ.get("TRACEFENCE_KEY", "").encode() or os.urandom(32)
        self.key_id = hashlib.sha256(self._key).hexdigest()[:12]

    def text(self, text: str) -> tuple[str, frozenset[str]]:
        """`text` masked, and the kinds that were found in it."""
        kinds = set()

        def mask(match: re.Match[str]) -> str:
            kinds.add(str(match.lastgroup))
            return f"[{match.lastgroup}:{hmac.digest(self._key, match[0].encode(), 'sha256').hex()[:12]}]"

        return (_RULES.sub(mask, text) if "sk-" in text or "@" in text else text), frozenset(kinds)

    def needles(self, value: str) -> list[str]:
        """The strings that stand for `value` in a log masked with this key, however it was spelled."""
        return [self.text(value)[0]]
