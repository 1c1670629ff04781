"""A call to a model."""

from collections.abc import Set as AbstractSet
from typing import Any

import msgspec

from tracefence.events.codec import encode
from tracefence.events.lines import LlmEnd, LlmStart, SpanEnd, TokenUsage
from tracefence.events.messages import as_message, calls_of, reasoning_of, text_of
from tracefence.masking.declared import recognise_renamed
from tracefence.recorder.draft import Draft
from tracefence.recorder.responses import message_of
from tracefence.recorder.snapshot import Snapshot
from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.tool_span import ToolSpan

MAX_TOOL_SETS = 64


class Reply(msgspec.Struct, frozen=True):
    """What later steps need to know of a model's reply. Its texts are masked."""

    span_id: str
    duration_ms: float
    reasoning: str
    text: str
    has_calls: bool
    tools_offered: list[str]
    kinds: AbstractSet[str]
    graph_id: str | None  # of the graph whose node made the call


class ModelSpan(LiveSpan):
    """`outcome.output` is the reply: a message or plain text."""

    model: Any = None
    provider: Any = None
    finish_reason: Any = None
    first_token_ms: float | None = None
    cached = False
    reply: Reply | None = None
    usage_inside: TokenUsage | None = None  # of the latest model call that this one wraps

    def start(self, prompt: Any, tools: Any = None, parameters: dict[str, Any] | None = None) -> None:
        draft = self.draft()
        preview = draft.prompt(prompt)
        model, provider = draft.label(self.model), draft.label(self.provider)
        event = LlmStart(**self._start_fields(draft), model=model, provider=provider, prompt=preview)
        if tools:
            definitions, event.tools = self._tool_definitions(draft, tools)
            draft.keep("tools", definitions)
        if parameters:
            draft.keep("parameters", draft.capture(parameters))
        if self.parent is None:
            event.question = draft.question("question", draft.capture(prompt))
        self._tools_offered = event.tools
        self._begin(draft, event)

    def _tool_definitions(self, draft: Draft, tools: Any) -> tuple[Snapshot, list[str]]:
        """The same tools are offered in call after call, so they are masked once per process."""
        known = self.recorder.tool_sets
        try:
            key = encode(tools)
        except (TypeError, ValueError, RecursionError):
            key = b""
        if key not in known or not key:
            captured = draft.capture(tools, Snapshot.whole)
            listed = captured.plain if isinstance(captured.plain, list) else []
            for tool in listed:
                for name in _tool_names(tool)[:1]:
                    recognise_renamed(name, _parameter_names(tool))
            if len(known) >= MAX_TOOL_SETS:
                known.clear()
            entry = known[key] = captured, [name for tool in listed for name in _tool_names(tool)]
            return entry
        return known[key]

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        self._unwrap_response(draft)
        message: dict[str, Any] = {}
        kinds: AbstractSet[str] = frozenset()
        if self.outcome.output is not None:
            captured = draft.capture(self.outcome.output, Snapshot.message)
            draft.keep("message", captured)
            message, kinds = as_message(captured.result.value, "assistant"), captured.kinds
        text, reasoning, calls = text_of(message), reasoning_of(message), calls_of(message)
        event = LlmEnd(
            **fields,
            model=draft.label(self.model),
            provider=draft.label(self.provider),
            output=draft.clip("output", text, draft.settings.output_chars),
            tool_calls=draft.shrink("tool_calls", calls),
            token_usage=self._own_usage(),
            finish_reason=draft.label(self.finish_reason),
            first_token_ms=self.first_token_ms,
            cached=self.cached,
            session_id=self.session_id,
            user_id=self.user_id,
        )
        if reasoning:
            event.thought = draft.clip("thought", reasoning, draft.settings.thought_chars) or None
        if self.parent is None:
            event.answer = event.output or None
        tool, graph_id = self._surroundings()
        if tool is not None:
            event.in_tool, event.in_tool_version = tool.name, draft.label(tool.version)
        self.run.last_reply = self.reply = Reply(
            self.span_id,
            event.duration_ms,
            reasoning,
            text,
            bool(calls),
            self._tools_offered,
            kinds,
            graph_id,
        )
        return event

    def _own_usage(self) -> TokenUsage | None:
        """A span around a call that is recorded anyway must not spend the same tokens again."""
        usage, inside = TokenUsage(0, 0) if self.cached else self.outcome.usage(), self.usage_inside
        if isinstance(self.parent, ModelSpan):
            self.parent.usage_inside = usage
        is_same = usage and inside and (usage.input, usage.output) == (inside.input, inside.output)
        return TokenUsage(0, 0) if is_same else usage

    def _surroundings(self) -> tuple[ToolSpan | None, str | None]:
        """The nearest tool that made this call, and the id of the nearest graph whose node did."""
        tool, graph_id, span = None, None, self.parent
        while span is not None:
            if tool is None and isinstance(span, ToolSpan):
                tool = span
            if graph_id is None and span.node and span.parent is not None:
                graph_id = span.parent.span_id
            span = span.parent
        return tool, graph_id

    def _unwrap_response(self, draft: Draft) -> None:
        """Code with no framework may hand over the whole response of OpenAI's or Anthropic's client."""
        outcome = self.outcome
        response = outcome.output if type(outcome.output) is dict else getattr(outcome.output, "__dict__", {})
        if "usage" not in response and "choices" not in response:
            return
        if rest := {key: response[key] for key in ("error", "citations") if response.get(key)}:
            draft.keep("response_metadata", draft.capture(rest))
        outcome.token_usage = outcome.token_usage or response.get("usage")
        self.model, self.finish_reason = response.get("model") or self.model, response.get("stop_reason")
        if type(choices := response.get("choices")) is list and choices:
            choice: Any = getattr(choices[0], "__dict__", choices[0])
            outcome.output, self.finish_reason = choice.get("message"), choice.get("finish_reason")
        elif response.get("object") == "response" and type(items := response.get("output")) is list:
            outcome.output = message_of(items)
            cut = response.get("incomplete_details") or {}
            self.finish_reason = getattr(cut, "__dict__", cut).get("reason")


def _tool_names(tool: Any) -> list[str]:
    """From a definition in OpenAI's, Anthropic's or Google's form."""
    if not isinstance(tool, dict):
        return [tool[:256]] if isinstance(tool, str) else []
    if isinstance(declarations := tool.get("function_declarations"), list):
        return [name for declaration in declarations for name in _tool_names(declaration)]
    return _tool_names(tool.get("function") or tool.get("name") or tool.get("title") or tool.get("type"))


def _parameter_names(definition: Any) -> list[str]:
    for key in ("function", "parameters", "input_schema"):
        if isinstance(definition, dict):
            definition = definition.get(key, definition)
    properties = definition.get("properties") if isinstance(definition, dict) else None
    return list(properties) if isinstance(properties, dict) else []
