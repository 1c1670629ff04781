"""What a verification found."""

from typing import Any, Literal, TypeAlias

import msgspec

from tracefence.events.text import plural, size

FaultKind: TypeAlias = Literal["tampered", "missing", "unconfirmed"]
NoticeKind: TypeAlias = Literal["torn", "gap", "pruned", "extract", "foreign"]


class Remark(msgspec.Struct, kw_only=True):
    """One thing that was found. `since` and `until` are the times that it concerns, where those are known."""

    kind: FaultKind | NoticeKind
    message: str
    writer: str | None = None
    file: str | None = None
    line: int | None = None
    since: str | None = None
    until: str | None = None
    count: int = 1  # a writer's faults, a gap's lost events, or pruned segments
    traces: list[str] = []

    @property
    def place(self) -> str:
        if self.file:
            return f"{self.file}:{self.line}" if self.line else self.file
        return f"writer {self.writer}" if self.writer else ""


class Verification(msgspec.Struct, kw_only=True):
    """`faults` has the first of each writer. `notices` are what an honest log may hold."""

    faults: list[Remark]
    notices: list[Remark]
    writers: int
    segments: int
    archived: int  # of those segments, how many were read in an archive
    lines: int
    bytes: int
    sealed_at: str | None = None  # the time of the seal that the log was compared with
    unsealed_lines: int | None = None  # written since that seal

    @property
    def ok(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok  # so that `assert log.verify()` can fail

    def summary(self) -> dict[str, Any]:
        return {"ok": self.ok, **msgspec.structs.asdict(self)}

    @property
    def extent(self) -> str:
        lines = f"{plural(self.lines, 'line')} ({size(self.bytes)})"
        if not self.writers:
            return lines
        archived = f" ({self.archived:,} archived)" if self.archived else ""
        return f"{lines} in {plural(self.segments, 'segment')}{archived} of {plural(self.writers, 'writer')}"
