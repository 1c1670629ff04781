"""The `[guard]` table: where the agent may go and which tools it may call."""

from tracefence.settings.types import Table


class GuardSettings(Table, frozen=True):
    pass
