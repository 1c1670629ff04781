"""The `[masking]` table: a user's own rules."""

from typing import Any

from tracefence.settings.types import Table


class MaskingSettings(Table, frozen=True):
    def describe(self) -> dict[str, Any]:
        """What the log may say of these rules. A pattern can spell out a secret, so only names go in."""
        return {}
