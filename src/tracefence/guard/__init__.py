"""Keeps an agent's file access inside its workspace. It needs no framework and no recording."""

from tracefence.guard.refusal import Refused
from tracefence.guard.workspace import WorkspaceGuard

__all__ = ["Refused", "WorkspaceGuard"]
