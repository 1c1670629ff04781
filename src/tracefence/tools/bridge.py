"""The one place where these layers reach up to LangChain, and only when handed one of its tools."""

from importlib import import_module
from typing import Any


def is_langchain_tool(tool: Any) -> bool:
    kinds = type(tool).__mro__
    return any(k.__name__ == "BaseTool" and k.__module__.startswith("langchain_core") for k in kinds)


def langchain() -> Any:
    return import_module("tracefence.langchain.conversion")
