"""The style sheet, the script and the icon. Each is the files of its kind in static/, joined."""

import base64
import hashlib
from functools import cache
from pathlib import Path

TYPES = {"viewer.css": "text/css", "viewer.js": "text/javascript", "viewer.svg": "image/svg+xml"}


@cache
def text_of(name: str) -> str:
    files = sorted(Path(__file__).with_name("static").glob(f"*{Path(name).suffix}"))
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


@cache
def digest_of(name: str) -> str:
    """In the form that a content security policy takes."""
    return base64.b64encode(hashlib.sha256(text_of(name).encode()).digest()).decode()
