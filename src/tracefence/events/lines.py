"""Every kind of line in the log. docs/log.schema.json is generated from these classes.

A field may be added with a default. Anything else needs a new FORMAT and a reader for the old one.
"""

from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import msgspec

FORMAT = 1

Kind: TypeAlias = Literal["chain", "llm", "tool", "retriever"]
Status: TypeAlias = Literal["success", "failure", "timeout", "denied", "cancelled", "interrupted"]
Phase: TypeAlias = Literal["intent", "parameters", "selection", "execution", "parsing", "injection"]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Milliseconds: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]

FAILED = frozenset({"failure", "timeout", "denied"})


class TokenUsage(msgspec.Struct, omit_defaults=True, frozen=True):
    """Tokens spent. The cache counts are part of `input`, and `reasoning` is part of `output`."""

    input: Count
    output: Count
    cached: Count = 0
    cache_write: Count = 0
    reasoning: Count = 0

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return TokenUsage(*map(sum, pairs))

    @property
    def total(self) -> int:
        return self.input + self.output


class Line(msgspec.Struct, tag_field="event", omit_defaults=True, kw_only=True):
    seq: int = -1  # the writer fills in all three
    ts: str = ""
    prev: str = ""

    @property
    def event(self) -> str:
        return str(self.__struct_config__.tag)


class SegmentHeader(Line, kw_only=True):
    format: int
    writer: str
    segment: int
    host: str
    pid: int
    key_id: str
    version: str
    settings: dict[str, Any]


class SegmentStart(SegmentHeader, tag="segment_start"):
    """The first line of a segment: who wrote it, under which settings and masking key."""


class SegmentEnd(SegmentHeader, tag="segment_end"):
    """The last line of a segment that was closed in good order."""


class Gap(Line, tag="gap", kw_only=True):
    """`lost` events could not be written between `since` and this line."""

    lost: int
    since: str
    reason: str


class Extract(Line, tag="extract", kw_only=True):
    """Opens an export of some traces. The lines after it are copies, and form no chain."""

    format: int
    key_ids: list[str] = []


class Tombstone(Line, tag="tombstone", kw_only=True):
    """Stands in for a pruned segment: the lines `first_seq` to `last_seq`. The last one's hash is `head`.

    It is no link of a chain itself. `lost` sums the segment's gaps, and `breaks` counts its bad lines.
    """

    file: str
    writer: str
    segment: int
    first_seq: int
    first_prev: str
    first_ts: str
    last_seq: int
    head: str
    last_ts: str
    rule: str
    archive: str | None = None
    lost: int = 0
    breaks: int = 0
    signer: str = ""
    signature: str = ""


class Content(Line, tag="content", kw_only=True):
    """One full, masked `value`; or a history, which is the history `base` followed by `items`."""

    hash: str
    base: str | None = None
    items: list[str] = []
    value: msgspec.Raw = msgspec.Raw()


class Event(Line, kw_only=True):
    """Something that happened in a run. Its text fields are previews, and `full` has the whole values."""

    trace_id: str | None
    span_id: str | None
    masked: list[str] = []
    clipped: dict[str, int] = {}
    truncated: list[str] = []
    full: dict[str, Any] = {}


class SpanEvent(Event, kw_only=True):
    kind: ClassVar[Kind]

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str


class SpanStart(SpanEvent, kw_only=True):
    run_id: str | None = None
    upstream_span_id: str | None = None
    question: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    tags: list[str] = []
    metadata: dict[str, Any] = {}


class SpanEnd(SpanEvent, kw_only=True):
    status: Status
    start_time: str
    duration_ms: Milliseconds
    error: str | None
    answer: str | None = None
    metadata: dict[str, Any] = {}
    replayed: bool = False


class ChainStart(SpanStart, tag="chain_start", kw_only=True):
    """An agent, a graph, a node, a chain or a span of the user's own began."""

    kind = "chain"

    node: bool = False
    input: Any = None


class ChainEnd(SpanEnd, tag="chain_end", kw_only=True):
    """It ended. A streamed chain learns its `input`, and so its `question`, only now."""

    kind = "chain"

    question: str | None = None
    input: Any = None
    output: Any = None


class LlmStart(SpanStart, tag="llm_start", kw_only=True):
    """A model was called. `prompt` shows the newest messages, and `tools` names those on offer."""

    kind = "llm"

    model: str | None
    provider: str | None = None
    prompt: str
    tools: list[str] = []


class LlmEnd(SpanEnd, tag="llm_end", kw_only=True):
    """The model replied. `token_usage` is null when unknown, and zero for a `cached` reply."""

    kind = "llm"

    model: str | None
    provider: str | None = None
    output: str
    thought: str | None = None
    tool_calls: list[dict[str, Any]]
    token_usage: TokenUsage | None
    finish_reason: str | None = None
    first_token_ms: Milliseconds | None = None
    cached: bool = False
    session_id: str | None = None
    user_id: str | None = None
    in_tool: str | None = None
    in_tool_version: str | None = None


class ToolStart(SpanStart, tag="tool_start", kw_only=True):
    """A tool was called. A call is `inferred` when it was seen in the messages, but not seen to run."""

    kind = "tool"

    tool: str
    tool_version: str | None
    tool_call_id: str | None
    tool_input: dict[str, Any]
    inferred: bool = False


class FileChange(msgspec.Struct):
    """A file that a tool touched, with its SHA-256 before and after; null where it did not exist."""

    path: str
    operation: str
    before: str | None
    after: str | None


class ToolEnd(SpanEnd, tag="tool_end", kw_only=True):
    """The call ended. `phases` holds the milliseconds of the phases that the caller timed."""

    kind = "tool"

    tool: str
    tool_version: str | None
    tool_call_id: str | None
    tool_input: dict[str, Any]
    tool_output: str
    session_id: str | None = None
    user_id: str | None = None
    masked_in_output: list[str] = []
    token_usage: TokenUsage | None = None
    failed_phase: Phase | None = None
    phases: dict[Phase, float] = {}
    files: list[FileChange] = []


class ToolLateEnd(Event, tag="tool_late_end", kw_only=True):
    """A tool that was recorded as timed out went on running, and has now ended."""

    tool: str
    status: Status
    duration_ms: Milliseconds
    error: str | None
    tool_output: str
    files: list[FileChange] = []


class RetrieverStart(SpanStart, tag="retriever_start", kw_only=True):
    """A retriever was asked."""

    kind = "retriever"

    query: str


class Chunk(msgspec.Struct):
    """A retrieved document. `rank` counts from 1; `text` is its opening."""

    id: str
    source: str | None
    rank: int
    score: float | None
    text: str = ""


class RetrieverEnd(SpanEnd, tag="retriever_end", kw_only=True):
    """The retriever answered."""

    kind = "retriever"

    query: str
    documents: list[Chunk]


class AgentAction(Event, tag="agent_action", kw_only=True):
    """The decision behind the tool call `span_id`, made in the model call `decided_by`."""

    tool: str
    tool_input: dict[str, Any]
    thought: str | None
    decided_by: str | None = None
    decision_ms: Milliseconds | None = None


class AgentFinish(Event, tag="agent_finish", kw_only=True):
    """The agent `span_id` gave its answer."""

    final_output: str
    thought: str | None = None


class GuardDecision(Event, tag="guard", kw_only=True):
    """A guard decided. `rule` says why, and `level` says how firmly the decision is held."""

    decision: Literal["allow", "deny", "warn"]
    rule: str
    level: str
    operation: str | None = None
    tool: str | None = None
    path: str | None = None
    reason: str | None = None


class Note(Event, tag="note", kw_only=True):
    """A user's note."""

    text: str


AnyLine: TypeAlias = (
    SegmentStart
    | SegmentEnd
    | Gap
    | Extract
    | Tombstone
    | Content
    | ChainStart
    | ChainEnd
    | LlmStart
    | LlmEnd
    | ToolStart
    | ToolEnd
    | ToolLateEnd
    | RetrieverStart
    | RetrieverEnd
    | AgentAction
    | AgentFinish
    | GuardDecision
    | Note
)
