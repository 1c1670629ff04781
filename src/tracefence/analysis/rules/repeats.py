"""Calls that bring the agent nothing new."""

from bisect import bisect, bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from tracefence.analysis.case import Case
from tracefence.analysis.findings import Found, Phrase, Severity, rule
from tracefence.analysis.forks import left_behind_by
from tracefence.analysis.rules.effects import is_write, may_change, moves_on, went_wrong
from tracefence.analysis.rules.wording import called, say, times
from tracefence.events.lines import ToolEnd
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

LONGEST_CYCLE = 8
MAX_PER_TOOL = 3

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Call(NamedTuple):
    span: Span
    request: tuple[Any, ...]  # who asked, which tool, and its arguments
    result: tuple[Any, ...]
    reply: Span | None  # that asked for it
    tokens: int  # its share of that reply


_calls_by_trace: WeakKeyDictionary[Trace, list[Call]] = WeakKeyDictionary()


def _calls(trace: Trace) -> list[Call]:
    """Compared by their stored form, in which a long value is its hash, so no content is read."""
    if trace not in _calls_by_trace:
        ended = [(span, span.end) for span in trace.of_kind("tool") if isinstance(span.end, ToolEnd)]
        per_reply = Counter(span.action.decided_by for span, _ in ended if span.action)
        calls: dict[object, Call] = {}
        own = _own_contexts(trace)
        for span, end in ended:
            reply = trace.span(span.action.decided_by) if span.action else None
            usage = reply.field("token_usage") if reply else None
            arguments = _encode_sorted(end.full.get("tool_input", end.tool_input))
            output = _encode_sorted(end.full["tool_output"]) if "tool_output" in end.full else end.tool_output
            result = (end.status, end.error, output, end.clipped.get("tool_output"))
            tokens = usage.total // per_reply[reply.span_id] if reply and usage else 0
            if end.status not in ("interrupted", "cancelled"):
                asker = span.scope or (next((s for s in span.ancestors() if s in own), None) if own else None)
                person = span.label("session_id"), span.label("user_id")  # a batch serves many
                # A middleware's retries are one request of the model's, so the last stands for them.
                key = (reply, end.tool_call_id, arguments) if reply and end.tool_call_id else span
                calls[key] = Call(span, ((asker, *person), span.name, arguments), result, reply, tokens)
        _calls_by_trace[trace] = list(calls.values())
    return _calls_by_trace[trace]


def _own_contexts(trace: Trace) -> set[Span]:
    """Spans that do not see their neighbours' results: `Send`'s subgraphs."""
    workers = set()
    for span in trace.of_kind("chain"):
        for a, b in pairwise(span.children):
            if a.name == b.name and a.field("node") and any(inner.children for inner in a.children):
                workers |= {a, b}
    return workers


def _conversation(case: Case) -> tuple[list[Call], int]:
    """The calls of this turn after those of earlier ones, and where this turn's begin."""
    own = _calls(case.trace)
    earlier = [call for trace in case.earlier for call in _calls(trace)] if own else []
    if not {call.request for call in own}.isdisjoint(call.request for call in earlier):  # it reads prompts
        earlier = _on_this_branch(case)
    return earlier + own, len(earlier)


def _on_this_branch(case: Case) -> list[Call]:
    """The calls of earlier turns, without those that a fork from a checkpoint has left behind."""
    kept: list[Call] = []
    for turn, following in pairwise([*case.earlier, case.trace]):
        is_left = left_behind_by(following, case.earlier)
        kept = [call for call in kept + _calls(turn) if not is_left(call.span, call.reply)]
    return kept


@rule(
    "repeated-call",
    "warning",
    "The model did not use, or could not see, the first result. Check that it is in the next prompt and "
    "answers the need.",
)
def repeated_call(case: Case) -> Iterator[Found]:
    calls, first_own = _conversation(case)
    in_loops = {at for start, end, _ in _cycles(calls) for at in range(start, end)}
    positions: dict[tuple[Any, ...], list[int]] = {}
    for at, call in enumerate(calls):
        positions.setdefault(call.request, []).append(at)
    repeated = [same for same in positions.values() if len(same) > 1 and same[-1] >= first_own]
    history = _History(calls) if repeated else None
    by_tool: dict[tuple[str, bool], list[list[Call]]] = {}
    for streak in (streak for same in repeated if history for streak in history.streaks(same)):
        # A second look in a later turn is fair: the user asked again, or time has passed.
        if streak[-1] >= first_own and (
            len(streak) >= 3 or (streak[0] >= first_own and streak[0] not in in_loops)
        ):
            by_tool.setdefault((calls[streak[0]].span.name, len(streak) >= 3), []).append(
                [calls[at] for at in streak]
            )
    for (_, is_serious), streaks in by_tool.items():
        for group in [streaks] if len(streaks) > MAX_PER_TOOL else [[streak] for streak in streaks]:
            yield _repeats_found(group, "warning" if is_serious else "info")


def _repeats_found(streaks: list[list[Call]], severity: Severity) -> Found:
    first, calls = streaks[0], [call for streak in streaks for call in streak]
    span, count = first[0].span, times(len(first))
    message = say("{call} was called {times} with the same result", call=called(span), times=count)
    if others := len(streaks) - 1:
        message = say("{message}, and {n:,} other calls of it were repeated too", message=message, n=others)
    message = _with_waste(message, calls, [call for streak in streaks for call in streak[1:]])
    return Found(message, [call.span for call in calls], _RETRY_HINT if went_wrong(span) else None, severity)


_RETRY_HINT = (
    "The model keeps retrying a call that fails. Make the error say what to change, or stop the loop "
    "with the guard."
)


@rule(
    "loop",
    "warning",
    "Give the agent a way out: a result that says what to do next, or a call budget in the guard.",
)
def loop(case: Case) -> Iterator[Found]:
    calls, first_own = _conversation(case)
    for start, end, period in _cycles(calls):
        rounds, cycle = (end - start) // period, calls[start:end]
        if end > first_own and (rounds >= 3 or start >= first_own):
            names = " → ".join(call.span.name for call in cycle[:period])
            message = say(
                "{names} went round {times} with the same arguments and results",
                names=names,
                times=times(rounds),
            )
            message, spans = _with_waste(message, cycle, cycle[period:]), [call.span for call in cycle]
            yield Found(message, spans, severity="error" if rounds >= 3 else None)


class _History:
    """Tells whether anything between two calls gave cause for the second."""

    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls
        self._writes = [at for at, call in enumerate(calls) if is_write(call.span)]
        firsts = {(call.request, call.result): at for at, call in reversed(list(enumerate(calls)))}
        self._news = sorted(firsts.values())

    def streaks(self, positions: list[int]) -> Iterator[list[int]]:
        """Among the calls with one request, the runs of two or more that had no reason to be repeated."""
        calls, streaks = self._calls, [positions[:1]]
        for previous, at in pairwise(positions):
            if calls[at].result != calls[previous].result or self._had_cause(previous, at):
                streaks.append([])
            streaks[-1].append(at)
        for streak in streaks:
            # Waiting for a result that did change in the end is polling.
            first = calls[streak[0]]
            if len(streak) > 1 and (first.result == calls[positions[-1]].result or went_wrong(first.span)):
                yield streak

    def _had_cause(self, previous: int, at: int) -> bool:
        span = self._calls[at].span
        if moves_on(span):
            return bisect(self._news, previous) < bisect_left(self._news, at)
        writes = self._writes[bisect(self._writes, previous) : bisect_left(self._writes, at)][-20:]
        return any(may_change(self._calls[write].span, span) for write in writes)


def _cycles(calls: list[Call]) -> Iterator[tuple[int, int, int]]:
    """(start, end, period) of each stretch in which two or more different calls repeat in order."""
    numbers: dict[tuple[Any, ...], int] = {}
    sequence = [numbers.setdefault((call.request, call.result), len(numbers)) for call in calls]
    final = {call.request: call.result for call in calls}
    start = 0 if len(numbers) < len(sequence) else len(sequence)
    while start < len(sequence):
        for period in range(2, LONGEST_CYCLE + 1):
            cycle = sequence[start : start + period]
            if cycle != sequence[start + period : start + 2 * period] or len(set(cycle)) < 2:
                continue
            if len({call.request[0] for call in calls[start : start + period]}) > 1:
                continue  # different askers who take turns
            end = start + 2 * period
            while end < len(sequence) and sequence[end] == sequence[end - period]:
                end += 1
            waited = (c for c in calls[start : start + period] if final[c.request] != c.result)
            if all(went_wrong(call.span) for call in waited):
                yield start, end, period
            start = end - 1
            break
        start += 1


def _with_waste(message: Phrase, calls: list[Call], needless: list[Call]) -> Phrase:
    turns = len({call.span.trace_id for call in calls})
    tokens = sum(call.tokens for call in needless)
    return say(
        "{message}{turns}{waste}.",
        message=message,
        turns=say(" over {n} turns", n=turns) if turns > 1 else "",
        waste=say(", wasting {n:,} tokens", n=tokens) if tokens else "",
    )
