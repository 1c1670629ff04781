"""Was it retrieval or generation? Follows a fact from the documents to the answer, by text matching alone."""

import heapq
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, TypeAlias

from tracefence.analysis.texts import unescaped
from tracefence.errors import TracefenceError
from tracefence.events.codec import as_text
from tracefence.events.messages import text_of
from tracefence.masking.masks import MASK
from tracefence.traces.span import Span
from tracefence.traces.trace import Trace

Verdict: TypeAlias = Literal["never-retrieved", "not-in-prompt", "not-in-answer", "in-answer"]

NEAREST = 3
MIN_OVERLAP = 0.3  # below this, two texts share little more than their language

_SENTENCE = re.compile(r"(?:[^.!?。！？；\n]|\.(?=\S))++[.!?。！？；]*")
_TOKEN = re.compile(r"[a-z]+|\d+(?:[.,]\d+)*|[^\W\d_]")
_NUMBER = re.compile(rf"{MASK.pattern}|\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?")
_LIST_MARKER = re.compile(r"^[(（]?\d{1,2}[)）、]")
_COMMON_WORD = re.compile("an?|and|are|a[st]|b[ey]|for|from|i[nst]|o[fnr]|that|the|this|to|was|with|your?")


@dataclass(frozen=True)
class Passage:
    """Text from one place in the run."""

    stage: Literal["retrieval", "prompt", "answer"]
    text: str
    span_id: str | None = None
    step: int | None = None
    source: str | None = None  # a document's source, a tool's name or a message's role
    chunk_id: str | None = None
    rank: int | None = None
    overlap: float = 1.0  # the share of the sought text's words that it has


@dataclass(frozen=True)
class Explanation:
    trace_id: str
    expected: str
    verdict: Verdict
    message: str
    hint: str
    retrieved: list[Passage]
    in_prompt: list[Passage]  # of the model call that gave the answer
    in_answer: list[Passage]
    nearest: list[Passage]  # at the stage where it was lost
    caveats: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Support:
    """A sentence of the answer, and the retrieved passages that share its words."""

    sentence: str
    passages: list[Passage]
    new_numbers: list[str]  # those of its numbers that are in no passage, nor in the question


def why(trace: Trace, expected: str, forms: Sequence[str]) -> Explanation:
    """`forms` are the ways that `expected` may stand in the log: as it is, or masked."""
    if not _normal(expected):
        raise TracefenceError("The expected text is empty.")
    last = _answering_call(trace)
    retrieval, answer = list(_retrieved(trace)), [Passage("answer", trace.answer or "")]
    prompt = [_prompt_passage(last, m["role"], text_of(m)) for m in last.messages] if last else []
    retrieved, in_prompt, in_answer = (_holding(stage, forms) for stage in (retrieval, prompt, answer))
    question = [Passage("prompt", trace.question or "")]
    verdict: Verdict
    if in_answer:
        verdict, lost_in, hint = "in-answer", [], ""
        message = "The text is in the answer"
        message += "." if retrieved or in_prompt else ", but in nothing that was retrieved or in the prompt."
    elif given := [passage for passage in in_prompt if retrieved or not _holding(question, forms)]:
        verdict, lost_in = "not-in-answer", answer
        message = f"The text was in the prompt of step {given[0].step} but is not in the answer: generation."
        hint = (
            "The answer may say it in other words; if not, look at the instructions and at what else the "
            "prompt held."
        )
    elif retrieved:
        verdict, lost_in = "not-in-prompt", prompt
        message = f"The text was retrieved ({describe(retrieved[0])}) but was not in the last prompt."
        hint = (
            "Look at what comes between: a cut to the top few, a reranker, a length limit or a trimmed "
            "history."
        )
    else:
        verdict, lost_in = "never-retrieved", retrieval
        message = f"The text is in none of the {len(retrieval)} retrieved chunks and tool results: retrieval."
        message = message if retrieval else "Nothing was retrieved in this run, and no tool gave a result."
        hint = (
            "Check that the fact is in the index, and look at the query, the chunking and the number of "
            "results."
        )
    nearest = _nearest(lost_in, expected)
    caveats = _caveats(trace, last)
    return Explanation(
        trace.trace_id, expected, verdict, message, hint, retrieved, in_prompt, in_answer, nearest, caveats
    )


def support(trace: Trace) -> list[Support]:
    passages = list(_retrieved(trace))
    sentences = [sentence for sentence in _sentences(trace.answer or "") if _terms(sentence)]
    candidates = list(_stretches(passages, {term for sentence in sentences for term in _terms(sentence)}))
    known = {n for text in (trace.question or "", *(p.text for p in passages)) for n in _numbers(text)}
    return [
        Support(
            sentence,
            _best(candidates, sentence),
            [n for n in _numbers(_LIST_MARKER.sub("", sentence)) if n not in known],
        )
        for sentence in sentences
    ]


def describe(passage: Passage) -> str:
    place = [
        passage.step and f"step {passage.step}",
        passage.rank and f"rank {passage.rank}",
        passage.source,
        passage.chunk_id and f"chunk {passage.chunk_id}",
    ]
    return ", ".join(str(part) for part in place if part) or passage.stage


def _answering_call(trace: Trace) -> Span | None:
    """The last model call whose reply is the answer; a grader may have been called after it."""
    calls, answer = trace.of_kind("llm"), _normal(trace.answer or "")
    for span in reversed(calls):
        if answer and answer[:200] in _normal(span.field("output") or ""):
            return span
    return calls[-1] if calls else None


def _retrieved(trace: Trace) -> Iterator[Passage]:
    """Chunks, and the results of the tools that have no retriever inside them."""
    wrappers = {span.scope for span in trace.of_kind("retriever")}
    for span in trace.spans:
        for chunk in span.chunks:
            yield Passage(
                "retrieval", chunk.text, span.span_id, span.number, chunk.source, chunk.id, chunk.rank
            )
        if span.kind == "tool" and span.status == "success" and span not in wrappers:
            yield Passage("retrieval", as_text(span.output), span.span_id, span.number, span.name)


def _prompt_passage(span: Span, role: str, text: str) -> Passage:
    return Passage("prompt", text, span.span_id, span.number, role)


def _holding(passages: list[Passage], forms: Sequence[str]) -> list[Passage]:
    """The passages that hold the text, each cut down to the part that does. "30" is not in "130"."""
    patterns = []
    for form in filter(None, map(_normal, forms)):
        spaced = r"\s*".join(map(re.escape, form))
        before, after = r"(?<!\d)(?<!\d[.,])" * form[0].isdigit(), r"(?![.,]?\d)" * form[-1].isdigit()
        if form[0].isascii() and form[0].isalpha():
            before = "(?<![a-z])"
        if form[-1].isascii() and form[-1].isalpha():
            after = "(?=s?(?![a-z]))"
        patterns.append(before + spaced + after)
    pattern, found = re.compile("|".join(patterns)), []
    for passage in passages:
        for text in dict.fromkeys((unescaped(passage.text), passage.text)):
            if match := pattern.search(folded := _folded(text)):
                shown = text if len(folded) == len(text) else folded
                found.append(_with_text(passage, shown[max(match.start() - 60, 0) : match.end() + 60]))
                break
    return found


def _nearest(passages: list[Passage], sought: str) -> list[Passage]:
    return _best(_stretches(passages, _terms(sought)), sought, least=0.01)


def _stretches(passages: list[Passage], wanted: set[str]) -> Iterator[tuple[Passage, str, set[str]]]:
    """The pieces of the passages that have any of the `wanted` terms, each with those that it has."""
    for passage in passages:
        for sentence in _sentences(unescaped(passage.text)):
            for start in range(0, max(len(sentence) - 150, 1), 150):  # JSON has no full stops
                if terms := wanted & _terms(text := sentence[start : start + 300]):
                    yield passage, text, terms


def _best(
    stretches: Iterable[tuple[Passage, str, set[str]]], sought: str, least: float = MIN_OVERLAP
) -> list[Passage]:
    """The best stretch of each of the few passages that share most with `sought`."""
    wanted = _terms(sought)
    best: dict[int, Passage] = {}
    for passage, text, terms in stretches:
        overlap = round(len(wanted & terms) / len(wanted), 2)
        if overlap >= least and (id(passage) not in best or overlap > best[id(passage)].overlap):
            best[id(passage)] = _with_text(passage, text, overlap)
    distinct = {passage.text: passage for passage in reversed(best.values())}  # the first of each
    return heapq.nlargest(NEAREST, reversed(distinct.values()), key=lambda passage: passage.overlap)


def _caveats(trace: Trace, last: Span | None) -> list[str]:
    steps = [*trace.of_kind("retriever"), *trace.of_kind("tool"), *filter(None, [last])]
    caveats = ["This is text matching: the same fact in other words is not seen."]
    if trace.contents.missing or trace.lost_beginning or not all(span.is_whole for span in steps):
        caveats.append(
            "Some values of this run are not in the log in full, and the text may be in what is missing."
        )
    if not trace.answer:
        caveats.append("This run gave no answer.")
    return caveats


def _with_text(passage: Passage, text: str, overlap: float = 1.0) -> Passage:
    return replace(passage, text=" ".join(text.split()), overlap=overlap)


def _sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(text) if sentence.strip()]


def _terms(text: str) -> set[str]:
    """Words and numbers; in Chinese, which has no spaces, pairs of characters."""
    tokens = _TOKEN.findall(_folded(text))
    terms = {
        token.removesuffix("s") for token in tokens if token.isascii() and not _COMMON_WORD.fullmatch(token)
    }
    pairs = {a + b for a, b in pairwise(tokens) if not (a.isascii() or b.isascii())}
    return terms | (pairs or {token for token in tokens if not token.isascii()})


def _numbers(text: str) -> list[str]:
    """Without separators and outer zeros, so that 1,280.00 is 1280 and 09 is 9. A mask counts as one."""
    found = (match[0].replace(",", "") for match in _NUMBER.finditer(_folded(unescaped(text))))
    short = (number.rstrip("0").rstrip(".") if "." in number else number for number in found)
    return list(dict.fromkeys(number.lstrip("0") or "0" if number.isdigit() else number for number in short))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _normal(text: str) -> str:
    return "".join(_folded(text).split())
