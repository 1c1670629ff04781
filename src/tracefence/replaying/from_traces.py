"""The calls of recorded runs, taken from their traces."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

from tracefence.events.codec import as_text, decode_line
from tracefence.events.lines import Content, GuardDecision, LlmEnd
from tracefence.events.messages import calls_of
from tracefence.replaying.errors import ReplayError
from tracefence.replaying.people import masks_in
from tracefence.replaying.recording import REFUSAL_FIELDS, Call, CallKind, Place, Recording, title
from tracefence.replaying.requests import Request, model_request, plain_message, shape, tool_request
from tracefence.traces.contents import Contents
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

_DETAILS = ("artifact", "command", "interrupt", "alternatives", "response_metadata", "error_group")
_NOT_NEEDED = {"traceback", "metadata", "response_metadata", "parameters", "via", "error_group"}
_COMMAND_KEYS = {"graph", "update", "resume", "goto"}


def recording_of(traces: Sequence[Trace]) -> Recording:
    """`traces` are oldest first. Raises if a value that a replay needs is not in the log."""
    recording = Recording(traces[0].trace_id if traces else "")
    if len(traces) == 1:
        recording.is_one_trace, recording.session_id = True, traces[0].session_id
    else:
        pool_contents(traces)
    recording.key_ids = frozenset(key for trace in traces for key in trace.key_ids)
    runs = {trace.trace_id: number for number, trace in enumerate(traces)}
    replies = {span.span_id: span for trace in traces for span in trace.of_kind("llm")}
    try:
        spans, twins = _in_order([root for trace in traces for root in trace.roots], replies)
    except RecursionError:
        raise ReplayError("The run cannot be replayed: its steps are nested too deep.") from None
    positions: dict[Span, int] = {}
    for span in spans:
        maker = _made_by(span)
        if maker and (maker not in positions or _lack(span)):
            continue  # needed only if its maker runs live, and then it reads as a call that is new
        if lack := _lack(span):
            if span.kind == "llm" or not span.start or span.start.truncated:
                raise ReplayError(next(iter(recording.unanswerable.values()), _incomplete(span, lack)))
            recording.unanswerable[len(recording.calls)] = _incomplete(span, lack)
        call = _call(span)
        call.inside, call.twin = positions[maker] if maker else None, span in twins
        if span.contents.missing:
            raise ReplayError(_incomplete(span, "names content that is not in the log. Export the run again"))
        recording.calls.append(call)
        recording.places.append(Place(runs[span.trace_id], span.trace_id, span.number or 0))
        recording.has_partial_masks |= _has_partial_masks(span, call)
        positions[span] = len(recording.calls)
    return recording


def pool_contents(traces: Sequence[Trace]) -> None:
    """Read all of their values into one pool, each once: every turn of a conversation repeats the others."""
    pool, done = Contents(), set[str]()
    for trace in traces:
        for line in trace.contents.lines_named_by([event.full for event in trace.events], done):
            pool.add(cast(Content, decode_line(line)), line)
        trace.contents = pool
        for span in trace.spans:
            span.contents = pool


def _is_call(span: Span) -> bool:
    """Not so where a framework or a guard answered by itself, which it will do again."""
    if span.kind == "chain" or span.field("inferred"):
        return False
    phase = span.field("failed_phase")
    if span.field("run_id"):
        return not (span.status == "failure" and phase in ("intent", "selection"))
    return not (_is_own(span) and span.status == "denied" and phase in ("selection", "parameters"))


def _is_own(span: Span) -> bool:
    if span.field("run_id") or (span.end and "via" in (*span.end.full, *span.end.truncated)):
        return False
    return not (span.kind == "tool" and span.status == "timeout" and span.value("error_type") is None)


def _made_by(span: Span) -> Span | None:
    """The call whose code made this one. A chain of tools also nests, but each begins after the last."""
    for above in span.ancestors():
        follows = above.end and above.status == "success" and above.end.ts <= span.start_ts
        if _is_call(above) and not _is_own(above) and not (follows and not above.field("run_id")):
            return above
    return None


def _lack(span: Span) -> str | None:
    if span.start is None:
        return "has no start in the log: it was pruned or lost"
    if cut := sorted({*span.start.truncated, *(span.end.truncated if span.end else ())} - _NOT_NEEDED):
        if span.start.full or (span.end and span.end.full):
            return f"has only the beginning of its {cut[0]}, which was past a limit on size"
        return f'has only a preview of its {cut[0]}. Record with capture="full"'
    return None


def _incomplete(span: Span, lack: str) -> str:
    step = f"step {span.number} ({title(span.kind, span.name)})"
    return f"Trace {span.trace_id[:8]} cannot be replayed: {step} {lack}."


def _request(span: Span) -> Request:
    if span.kind == "llm":
        return model_request(span.input, span.value("tools"), span.value("parameters"))
    if span.kind == "retriever":
        return {"query": span.input}
    inputs = (above.input for above in span.ancestors() if above.kind == "chain" and _may_be_graph(above))
    commands = (value for value in inputs if isinstance(value, dict) and value.keys() <= _COMMAND_KEYS)
    return tool_request(span.input, next((c["resume"] for c in commands if "resume" in c), None))


def _may_be_graph(span: Span) -> bool:
    return bool(span.field("run_id")) and not span.field("node")


def _call(span: Span) -> Call:
    details = {name: value for name in _DETAILS if (value := span.value(name)) is not None}
    if refusals := [e for e in span.events if isinstance(e, GuardDecision) and e.decision == "deny"]:
        details["refusal"] = {name: getattr(refusals[-1], name) for name in REFUSAL_FIELDS}
    output = span.output
    if isinstance(span.end, LlmEnd):
        output = span.value("message")
        known = {"model_name": span.end.model, "finish_reason": span.end.finish_reason}
        if isinstance(metadata := details.get("response_metadata", {}), dict):
            details["response_metadata"] = metadata | {key: value for key, value in known.items() if value}
    return Call(
        kind=cast(CallKind, span.kind),
        name=span.field("model") or span.name,
        call_id=span.field("tool_call_id"),
        request=_request(span),
        status=span.status,
        output=output,
        error=None if span.error is None else as_text(span.value("error")),
        error_type=span.value("error_type"),
        failed_phase=span.field("failed_phase"),
        token_usage=span.field("token_usage"),
        details=details,
        masked=span.kind != "llm" and _is_masked(span),
        own=_is_own(span),
    )


def _has_partial_masks(span: Span, call: Call) -> bool:
    tagged = [f"[{kind}:" for event in (span.start, span.end) if event for kind in event.masked]
    previews = as_text([span.start, span.end]) if tagged else ""  # they often tell, and a prompt is long
    if not tagged or any(mask in previews for mask in tagged):
        return False
    text = as_text([call.request, call.output, call.error, call.details])
    return "****" in text and not any(mask in text for mask in tagged)


def _in_order(siblings: list[Span], replies: dict[str, Span]) -> tuple[list[Span], set[Span]]:
    """The calls, with parallel branches in an order that does not depend on which began first.

    Second come the calls that only their masked values tell from one in a parallel branch.
    """
    branches, twins = [], set()
    for span in siblings:
        inner, inner_twins = _in_order(span.children, replies)
        twins |= inner_twins
        if calls := [span] * _is_call(span) + inner:
            branches.append((span, calls))
    ordered: list[Span] = []
    for group in _parallel(branches):
        if len(group) > 1:
            shapes = {span: _shape(span) for _, calls in group for span in calls}
            group.sort(
                key=lambda b: (_place_in_reply(b[1][0], replies), b[0].name, [shapes[s] for s in b[1]])
            )
            branches_with = Counter(each for _, calls in group for each in {shapes[span] for span in calls})
            twins |= {span for span, each in shapes.items() if branches_with[each] > 1 and _is_masked(span)}
        ordered += [span for _, calls in group for span in calls]
    return ordered, twins


def _parallel(branches: list[tuple[Span, list[Span]]]) -> Iterator[list[tuple[Span, list[Span]]]]:
    """Branches that overlap in time, that one reply asked for, or that are parts of a parallel chain."""
    group: list[tuple[Span, list[Span]]] = []
    reach, decision = "", None
    for span, calls in branches:
        decided_by = calls[0].action and calls[0].action.decided_by
        by_design = span.parent and span.parent.name.startswith("RunnableParallel")
        if group and not (span.start_ts < reach or by_design or (decided_by and decided_by == decision)):
            yield group
            group = []
        group.append((span, calls))
        reach, decision = max(reach, span.end.ts if span.end else ""), decided_by
    if group:
        yield group


def _place_in_reply(call: Span, replies: dict[str, Span]) -> int:
    reply = replies.get(call.action.decided_by or "") if call.action else None
    ids = [asked.get("id") for asked in calls_of(reply.output)] if reply and reply.end else []
    return ids.index(call_id) if (call_id := call.field("tool_call_id")) in ids else len(ids)


def _shape(span: Span) -> str:
    asked: Any = [plain_message(message) for message in span.messages] if span.kind == "llm" else span.input
    return shape([span.kind, span.name, asked])


def _is_masked(span: Span) -> bool:
    """In what it was asked, and not only in its labels. A user's own function makes masks of any form."""
    kinds = span.start.masked if span.start else []
    return "sensitive" in kinds or bool(kinds and (masks_in(span.input) or "****" in as_text(span.input)))
