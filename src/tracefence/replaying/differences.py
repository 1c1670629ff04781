"""Saying where a run parted from its recording."""

from itertools import takewhile
from operator import eq
from typing import Any

from tracefence.analysis.diff import Difference
from tracefence.events.codec import pretty
from tracefence.events.messages import render
from tracefence.events.text import one_line, plural, signature
from tracefence.masking import MASK
from tracefence.replaying.errors import ReplayMismatch
from tracefence.replaying.people import Comparison
from tracefence.replaying.recording import Recording, title
from tracefence.replaying.requests import Request

MAX_LINES = 40
WIDTH = 200
VOLATILE = "If such text changes from run to run, name it in `ignore`."


def likeness(recorded: Request, now: Request, comparison: Comparison) -> int:
    """Higher for the recorded request that `now` was more likely meant to be."""
    score = 0
    for aspect in recorded.keys() & now.keys():
        a, b = recorded[aspect], now[aspect]
        if isinstance(a, list) and isinstance(b, list) and aspect == "prompt":
            score += sum(map(comparison.same, a, b)) - abs(len(a) - len(b))
        elif isinstance(a, dict) and isinstance(b, dict):
            score += sum(comparison.same(item, b[key]) for key, item in a.items() if key in b)
    return score


def changed_request(
    recording: Recording, index: int, recorded: Request, now: Request, comparison: Comparison, hint: str = ""
) -> ReplayMismatch:
    aspects = dict.fromkeys([*recorded, *now])
    aspect = next(name for name in aspects if not comparison.same(recorded.get(name), now.get(name)))
    a, b = recorded.get(aspect), now.get(aspect)
    what = f"the {aspect} {'differ' if aspect.endswith('s') else 'differs'}"
    if aspect == "prompt" and isinstance(a, list) and isinstance(b, list):
        alike = (comparison.same(x, y) for x, y in zip(a, b, strict=False))
        first = next((i for i, same in enumerate(alike) if not same), min(len(a), len(b)))
        what += f" at message {first + 1}"
        if len(a) != len(b):
            what += f" (it had {plural(len(a), 'message')}, and now has {len(b)})"
        end = first + 1 if len(a) == len(b) else None
        sides = ["\n".join(map(_message_text, side[first:end])) for side in (a, b)]
    else:
        sides = [pretty(a), pretty(b)]
    blind = [MASK.sub(r"[\g<kind>]", side) for side in sides]
    if blind[0] == blind[1] and sides[0] != sides[1]:
        hint = "A masked value is not the one that the recording has there."
    else:
        sides = blind
    return mismatch(recording, index, aspect, what, sides[0], sides[1], hint or VOLATILE)


def other_call(
    recording: Recording, index: int | None, kind: str, name: str, now: Request, hint: str = ""
) -> ReplayMismatch:
    """`index` is that of the call that was due, if any was."""
    made = _call_text(kind, name, now)
    if index is None:
        message = f"The run made a call that the recording does not have:\n  + {made}\n{hint}".strip()
        return ReplayMismatch(message, now=made)
    call = recording.calls[index]
    due = _call_text(call.kind, call.name, call.request)
    return mismatch(recording, index, "call", "another call was made", due, made, hint)


def only_one_run(recording: Recording) -> str:
    """Advice for a program that seems to be making another run than the recorded one."""
    session = recording.session_id
    whole = "an export of them all" if session is None else f"its whole session, {session!r}"
    return (
        f"The recording is the one run {recording.name[:8]}. "
        f"If the program makes other runs, or goes on from them, replay {whole}."
    )


def unused(recording: Recording, indexes: list[int]) -> ReplayMismatch:
    calls = [recording.calls[index] for index in indexes[:10]]
    listed = "\n".join(_call_text(call.kind, call.name, call.request) for call in calls)
    return mismatch(
        recording, indexes[0], "unused", f"{plural(len(indexes), 'call')} went unused", listed, ""
    )


def mismatch(
    recording: Recording, index: int, aspect: str, what: str, recorded: str, now: str, hint: str = ""
) -> ReplayMismatch:
    heading = f"The run parts from its recording at {recording.describe(index)}: {what}."
    lines = ["  (- recorded, + now)", *_diff(recorded, now)] if recorded or now else []
    place = recording.places[index]
    message = "\n".join([heading, *lines, hint]).rstrip()
    return ReplayMismatch(message, aspect, place.step, place.trace_id, recorded, now)


def _diff(recorded: str, now: str) -> list[str]:
    lines = [line for line in Difference("", recorded, now).lines() if not line.startswith("@@")]
    if not lines:  # they differ in their line ends alone
        lines = [f"-{recorded[-WIDTH // 2 :]!r}", f"+{now[-WIDTH // 2 :]!r}"]
    # A long line may differ only far to the right.
    before, after = (next((line[1:] for line in lines if line[0] == sign), "") for sign in "-+")
    opening = before[: sum(takewhile(bool, map(eq, before, after)))]
    skip = len(opening) - 40 if len(opening) > WIDTH // 2 else 0
    shown = []
    for line in lines[:MAX_LINES]:
        text = "…" + line[1 + skip :] if skip and line.startswith(opening, 1) else line[1:]
        shown.append(f"  {line[0]} {text[:WIDTH]}{'…' * (len(text) > WIDTH)}")
    return shown + [f"  and {len(lines) - MAX_LINES} more lines"] * (len(lines) > MAX_LINES)


def _message_text(message: dict[str, Any]) -> str:
    notes = "".join(f" ({message[key]})" for key in ("name", "status") if key in message)
    return render(message | {"role": message["role"] + notes})


def _call_text(kind: str, name: str, request: Request) -> str:
    if kind != "llm":
        return signature(name, request.get("arguments", request.get("query")))
    prompt = request.get("prompt")
    newest = prompt[-1] if isinstance(prompt, list) and prompt else prompt
    text = render(newest) if isinstance(newest, dict) and "role" in newest else newest
    return f"{title(kind, name)} after {one_line(text, 120)!r}"
