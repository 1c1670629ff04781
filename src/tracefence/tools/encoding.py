"""Telling UTF-8 text with a few stray bytes, which the file tools can use, from what they would spoil.

Text here is decoded with "surrogateescape", so each byte that is not UTF-8 is one lone surrogate.
"""

import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

_UTF16_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE)
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_SECOND_BYTE = re.compile("[0-9@-~]")  # the ASCII that can be half of a character in GBK, Big5 or Shift JIS
_NOTE = "[Bytes that are not UTF-8 are shown as \ufffd. Leave them out of an edit's old_text.]"


def is_binary(file: io.BufferedReader) -> bool:
    opening = _opening(file)
    return b"\0" in opening and not opening.startswith(_UTF16_MARKS)  # UTF-16 is told of


def is_other_encoding(file: io.BufferedReader) -> bool:
    """Going by its opening, whose last character may be cut off."""
    opening = _opening(file)
    bad = len(opening) - len(opening.decode(errors="ignore").encode())
    return opening.startswith(_UTF16_MARKS) or bad > max(3, len(opening) // 10)


def is_garbled(text: str) -> bool:
    """As the rest of a file may be after a clean opening. A line or two with bad bytes are not."""
    return _bad_bytes(text) > max(100, len(text) // 10)


def with_bad_bytes_marked(text: str) -> str:
    text, count = _BAD_BYTE.subn("\ufffd", text)
    return text.removesuffix("\n") + f"\n{_NOTE}" if count else text


def edit_would_spoil(text: str, old: str, new: str) -> bool:
    if not _BAD_BYTE.search(text):
        return False
    if "\0" in text or is_garbled(text):  # a PDF, say, whose offsets would shift
        return True
    if not _may_be_other_encoding(text):
        return False
    first_line = re.escape(re.split("[\r\n]", old)[0])
    splits_a_character = _SECOND_BYTE.match(old) and re.search(rf"[^\0-\x7f]{first_line}", text)
    return bool(splits_a_character) or not (old + new).isascii()


def _may_be_other_encoding(text: str) -> bool:
    """As code with a few comments in GBK, much of which passes for UTF-8 by chance."""
    try:
        text.encode(errors="surrogateescape").decode("gb18030")
    except UnicodeDecodeError:
        return 2 * _bad_bytes(text) >= len(text) - len(text.encode("ascii", "ignore"))
    return True


def _bad_bytes(text: str) -> int:
    return _BAD_BYTE.subn("", text)[1]


def _opening(file: io.BufferedReader) -> bytes:
    return file.peek(1024)[:1024]
