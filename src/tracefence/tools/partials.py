"""What a `functools.partial` has fixed, such as a key or a tenant. A model may neither see nor change it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tracefence.functions import layers, signature_of


def fixed_keywords(function: Callable[..., Any]) -> set[str]:
    return {
        name for each in layers(function) if isinstance(each, functools.partial) for name in each.keywords
    }


def offered_signature(function: Callable[..., Any]) -> inspect.Signature:
    parameters = signature_of(function).parameters.values()
    fixed = fixed_keywords(function)
    return inspect.Signature([parameter for parameter in parameters if parameter.name not in fixed])
