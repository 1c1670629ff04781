"""The `[shipping]` table."""

from tracefence.settings.types import Table


class ShippingSettings(Table, frozen=True):
    pass
