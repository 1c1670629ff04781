"""A call to a retriever."""

from collections.abc import Callable
from typing import Any

import msgspec

from tracefence.events.codec import as_text, content_hash, encode
from tracefence.events.lines import Chunk, RetrieverEnd, RetrieverStart, SpanEnd
from tracefence.events.messages import document_text, is_scored
from tracefence.recorder.draft import MAX_LABEL, Draft
from tracefence.recorder.snapshot import Snapshot
from tracefence.recorder.spans import LiveSpan

MAX_CHUNKS = 1000
CHUNK_OPENING = 200
_SOURCE_KEYS = ("source", "file_path", "url", "path", "file_name", "title")
_SCORE_KEYS = ("score", "relevance_score", "similarity", "_score")


class RetrieverSpan(LiveSpan):
    """`outcome.output` is a list of documents: texts, or dicts with `text`, `id` and `metadata`."""

    forget: Callable[[], object] | None = None  # undoes whatever watches for the call being abandoned

    def start(self, query: Any) -> None:
        draft = self.draft()
        self._query = draft.capture(query)
        event = RetrieverStart(**self._start_fields(draft), query=self._query_preview(draft))
        if self.parent is None:
            event.question = event.query
        self._begin(draft, event)

    def _query_preview(self, draft: Draft) -> str:
        return draft.text("query", self._query, self.recorder.settings.prompt_chars)

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        if self.forget:
            self.forget()
        output = self.outcome.output
        documents = list(output) if isinstance(output, list | tuple) else [] if output is None else [output]
        captured = draft.capture(documents, _each_whole)
        if documents:
            draft.keep("documents", captured)
        found = captured.plain[:MAX_CHUNKS]
        chunks = [_chunk(document, rank) for rank, document in enumerate(found, 1)]
        return RetrieverEnd(**fields, query=self._query_preview(draft), documents=chunks)


def _each_whole(walk: Snapshot, documents: list[Any]) -> list[Any]:
    """Each is stored by itself, as it will turn up again in other lists."""
    stored = [walk.whole(document) for document in documents]
    walk.items += len(stored)
    return stored


def _chunk(document: Any, rank: int) -> Chunk:
    """The id is the document's own, or else comes from its source and its masked text."""
    if is_scored(document):
        return msgspec.structs.replace(_chunk(document[0], rank), score=float(document[1]))
    fields = document if isinstance(document, dict) else {}
    if isinstance(metadata := fields.get("metadata"), dict):
        fields = metadata | {key: value for key, value in fields.items() if value is not None}
    text = document_text(document)
    source = next((as_text(fields[key])[:MAX_LABEL] for key in _SOURCE_KEYS if fields.get(key)), None)
    score = next((float(fields[key]) for key in _SCORE_KEYS if type(fields.get(key)) in (int, float)), None)
    own_id = document.get("id") if isinstance(document, dict) else None
    chunk_id = as_text(own_id)[:MAX_LABEL] or content_hash(encode([source, text]))[:16]
    return Chunk(chunk_id, source, rank, score, text[:CHUNK_OPENING])
