"""Lines to bytes and back, and the hashes that are part of the format."""

from hashlib import sha256
from typing import Any

import msgspec

from tracefence.events.lines import AnyLine

FIRST_PREV = "0" * 64
REFERENCE = "$content"

# What `decode_line` raises on a line that is not ours: bad JSON, bad UTF-8, a wrong field, endless nesting.
BAD_LINE = (ValueError, msgspec.DecodeError, RecursionError)

decode_line = msgspec.json.Decoder(AnyLine).decode
_encode = msgspec.json.Encoder().encode
_new_sha256 = sha256().copy  # OpenSSL looks the algorithm up each time that one is made afresh


def encode(value: Any) -> bytes:
    """Compact JSON on one line, even for readers that also break lines at U+0085, U+2028 and U+2029."""
    data = _encode(value)
    if data.isascii():
        return data
    if 0xC2 in data:
        data = data.replace(b"\xc2\x85", b"\\u0085")
    if 0xE2 in data:
        data = data.replace(b"\xe2\x80\xa8", b"\\u2028").replace(b"\xe2\x80\xa9", b"\\u2029")
    return data


def as_text(value: Any) -> str:
    """A string as it is, nothing for None, and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else _encode(value).decode()


def pretty(value: Any) -> str:
    """Indented JSON, also for a string that holds a JSON object or array. Other text as it is."""
    text = as_text(value)
    try:
        return msgspec.json.format(text) if text[:1] in ("{", "[") else text
    except BAD_LINE:
        return text


def line_hash(line: bytes) -> str:
    """The next line's `prev`: the SHA-256 of this one, without its newline."""
    digest = _new_sha256()
    digest.update(line)
    return digest.hexdigest()


def content_hash(encoded_value: bytes) -> str:
    return line_hash(encoded_value)[:32]


def history_hash(base: str | None, item: str) -> str:
    """Folds in one item at a time, so a history has one hash however it was split into lines."""
    return line_hash(f"{base or ''}+{item}".encode())[:32]


def is_reserved_key(key: str) -> bool:
    """A user's own `$content`, `$$content`, ... key is stored with one more `$`."""
    return key.endswith(REFERENCE) and key.lstrip("$") == "content"
