"""Answering an agent's model, tool and retriever calls from a recording. No framework is imported here."""

from tracefence.replaying.errors import ReplayError, ReplayMismatch

__all__ = ["ReplayError", "ReplayMismatch"]
