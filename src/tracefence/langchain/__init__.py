"""LangChain and LangGraph. This is the only part of tracefence that imports them."""

from tracefence.langchain.handler import AgentLogHandler

__all__ = ["AgentLogHandler"]
