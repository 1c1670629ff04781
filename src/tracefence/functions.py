"""Looking at a user's function without breaking on it."""

import inspect
import sys
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """From Python 3.14 an annotation may name what is not defined yet, or only for a type checker.

    All of them are then given as text, as under `from __future__ import annotations`.
    """
    try:
        return inspect.signature(function)
    except Exception:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.STRING)
        raise
