"""The four kinds of index and their mappings. Later releases must go on reading what these describe."""

import re
from typing import Any, NamedTuple

from tracefence.traces.calls import DECISION

TEMPLATE_VERSION = 1
LONGEST_WORD = 1000  # a longer run of letters and digits is not indexed
KEY_LENGTH = 16  # of a content hash, to find its line by

_KEYWORD = {"type": "keyword", "ignore_above": 8000}  # Lucene takes 32 kB, and a character may be 4 bytes
_ID = {"type": "keyword", "ignore_above": 8000, "doc_values": False}
_LONG = {"type": "long"}
_AMOUNT = {"type": "long", "ignore_malformed": True}  # a figure that is absurd must not cost its line
_FLAG = {"type": "boolean"}
_PROSE = {"type": "text", "analyzer": "english_and_chinese"}
_KEPT = {"type": "object", "enabled": False}  # any shape: mapped, a million arguments would conflict


class Indices(NamedTuple):
    prefix: str

    def calls(self, day: str = "*") -> str:
        return f"{self.prefix}-tool-calls-{day}"

    def lines(self, day: str = "*") -> str:
        return f"{self.prefix}-log-lines-{day}"

    @property
    def traces(self) -> str:
        return f"{self.prefix}-log-traces"

    @property
    def segments(self) -> str:
        return f"{self.prefix}-log-segments"

    @property
    def patterns(self) -> tuple[str, ...]:
        """With a wildcard each, so that it is no error for an index not to exist yet."""
        return self.calls(), self.lines(), f"{self.traces}*", f"{self.segments}*"

    def templates(self) -> dict[str, dict[str, Any]]:
        """By name. Unlike making each index, a template also covers one that is dropped and written again."""
        kinds = {self.calls(): _CALLS, self.lines(): _LINES, self.traces: _TRACES, self.segments: _SEGMENTS}
        return {
            pattern.removesuffix("-*"): {
                "index_patterns": [pattern],
                "version": TEMPLATE_VERSION,
                "priority": 200,
                "template": {
                    "settings": {"codec": "best_compression", "auto_expand_replicas": "0-1", **settings},
                    "mappings": {"dynamic": False, "properties": properties},
                },
            }
            for pattern, (settings, properties) in kinds.items()
        }


def day_of(time_or_segment_name: str) -> str:
    """The UTC day that either begins with, as in 2027.01.31."""
    digits = time_or_segment_name.replace("-", "")
    return f"{digits[:4]}.{digits[4:6]}.{digits[6:8]}"


def day_in(index: str, pattern: str) -> str | None:
    """None for an index that merely begins like ours."""
    match = re.fullmatch(pattern.removesuffix("*") + r"(\d{4}\.\d\d\.\d\d)", index)
    return match[1] if match else None


def _fields(mapping: dict[str, Any], names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), mapping)


_CALLS = (
    {
        "analysis": {
            # With unigrams, since the `cjk` analyzer alone finds no word of one character.
            "filter": {"pairs_and_singles": {"type": "cjk_bigram", "output_unigrams": True}},
            "analyzer": {
                "english_and_chinese": {
                    "type": "custom",
                    "tokenizer": "standard",
                    "filter": ["cjk_width", "lowercase", "pairs_and_singles"],
                }
            },
        }
    },
    {
        **_fields({"type": "date"}, "@timestamp start_time end_time"),
        **_fields(_KEYWORD, "trace_id span_id parent_span_id tool_name tool_version status failed_phase"),
        **_fields(_KEYWORD, "session_id user_id tags host"),
        **_fields(_PROSE, "input_text output_result error_detail thought"),
        **_fields(_KEPT, "input_params metadata"),
        "duration_ms": {"type": "double"},
        "token_usage": {"properties": _fields(_AMOUNT, "input output")},
        "phases": {
            "properties": _fields(
                {"type": "double"}, f"{DECISION} intent parameters selection execution parsing injection"
            )
        },
    },
)

# The hashes that chain and name lines would be most of the dictionary, and nobody searches for them.
_ENVELOPE = (
    r'^\{"event":"\w+","seq":\d+,"ts":"[^"]+","prev":"\w+"'
    r'(,"trace_id":"\w+","span_id":"\w+"|,"hash":"\w+"(,"base":"\w+")?(,"items":[^\]]+)?)?'
)

_LINES = (
    {
        "analysis": {
            "char_filter": {
                "no_envelope": {"type": "pattern_replace", "pattern": _ENVELOPE, "replacement": ""},
                "no_references": {
                    "type": "pattern_replace",
                    "pattern": r'\{"\$content":"\w{32}"\}',
                    "replacement": "",
                },
            },
            # A word is cut the same way whatever surrounds it, so any part of a line can be asked for.
            "tokenizer": {"words": {"type": "simple_pattern", "pattern": "[A-Za-z0-9]+|[^\x00-\x7f]"}},
            "filter": {"not_too_long": {"type": "length", "max": LONGEST_WORD}},
            "analyzer": {
                "log_line": {
                    "type": "custom",
                    "char_filter": ["no_envelope", "no_references"],
                    "tokenizer": "words",
                    "filter": ["not_too_long", "lowercase"],
                }
            },
        }
    },
    {
        "line": {"type": "text", "analyzer": "log_line", "norms": False},
        "base64": {"type": "binary"},
        **_fields(_KEYWORD, "segment trace_id key problem"),
        "uses": _ID,
        **_fields(_LONG, "offset length"),
        **_fields(_FLAG, "unended unindexed"),
        "call": {
            "properties": {
                **_fields(_KEYWORD, "kind tool version model provider session user"),
                **_fields(_AMOUNT, "began slot tier failed duration band input output cached cache_write"),
            }
        },
    },
)

_TRACES: tuple[dict[str, Any], dict[str, Any]] = (
    {},
    {**_fields(_KEYWORD, "trace_id status labels days"), **_fields(_LONG, "first last")},
)

_SEGMENTS: tuple[dict[str, Any], dict[str, Any]] = (
    {},
    {
        **_fields(_KEYWORD, "segment writer key_id"),
        **_fields(_LONG, "size last live_until"),
        **_fields(_FLAG, "closed pruned"),
    },
)
