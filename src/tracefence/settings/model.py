"""The top-level settings."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from tracefence.settings.analysis import CheckSettings, Price
from tracefence.settings.guard import GuardSettings
from tracefence.settings.masking import MaskingSettings
from tracefence.settings.retention import Keep
from tracefence.settings.shipping import ShippingSettings, Url
from tracefence.settings.types import Duration, Size, Table

Characters = Annotated[int, msgspec.Meta(ge=1)]


class Settings(Table, frozen=True):
    dir: Path = Path(".tracefence")
    capture: Literal["full", "preview"] = "full"
    mask: Literal["tag", "partial"] = "tag"
    write: Literal["direct", "background", "strict"] = "direct"
    sink: Any = None
    sink_format: Literal["events", "calls"] = "events"
    prompt_chars: Characters = 1000
    thought_chars: Characters = 1500
    output_chars: Characters = 2000
    segment_size: Size = Size(64 * 1024**2)
    segment_age: Duration = Duration(3600)
    keep: Keep | None = None
    max_size: Size | None = None
    archive: Path | None = None
    ship: Url | None = None
    shipping: ShippingSettings = ShippingSettings()
    check: CheckSettings = CheckSettings()
    prices: dict[str, Price] = msgspec.field(default_factory=dict)
    masking: MaskingSettings = MaskingSettings()
    guard: GuardSettings = GuardSettings()

    def __post_init__(self) -> None:
        if not (self.sink is None or self.sink == "stdout" or callable(self.sink)):
            raise ValueError(f'sink must be "stdout" or a callable, not {self.sink!r}')

    def describe(self) -> dict[str, Any]:
        """The settings in force, as plain data for the head of a segment."""
        values = msgspec.structs.asdict(self) | {"masking": self.masking.describe()}
        for name in ("dir", "check", "prices"):  # they do not bear on what is written
            del values[name]
        described: dict[str, Any] = msgspec.to_builtins(values, enc_hook=_plain, str_keys=True)
        return described


def _plain(value: Any) -> Any:
    if isinstance(value, int | float):
        return value + 0  # drops the subclass
    return str(value) if isinstance(value, Path | str) else getattr(value, "__name__", type(value).__name__)
