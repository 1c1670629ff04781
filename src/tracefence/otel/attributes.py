"""What a span's attributes mean, under the GenAI conventions and under OpenInference."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tracefence.events.codec import BAD_LINE
from tracefence.events.lines import Kind

# By `gen_ai.operation.name` and by `openinference.span.kind`. Any other span is no step of a run.
KINDS: dict[str, Kind] = {
    "chat": "llm",
    "generate_content": "llm",
    "text_completion": "llm",
    "execute_tool": "tool",
    "retrieval": "retriever",
    "invoke_agent": "chain",
    "invoke_workflow": "chain",
    "LLM": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
    "RERANKER": "retriever",
    "AGENT": "chain",
    "CHAIN": "chain",
    "GUARDRAIL": "chain",
    "EVALUATOR": "chain",
}

# Where each fact is found, best first: GenAI, OpenInference, then a framework's own names.
# A name that ends in a dot is a list or an object, spread over the attributes that begin with it.
FIELDS: dict[str, tuple[str, ...]] = {
    "operation": ("gen_ai.operation.name", "openinference.span.kind"),
    "session_id": ("gen_ai.conversation.id", "session.id"),
    "user_id": ("user.id",),
    "tags": ("tag.tags",),
    "metadata": ("metadata",),
    "input": ("input.value",),
    "output": ("output.value", "final_result"),
    "error_type": ("error.type",),
    # An agent
    "agent": ("gen_ai.workflow.name", "gen_ai.agent.name", "agent.name"),
    # A model call
    "model": ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
    "provider": ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
    "instructions": ("gen_ai.system_instructions",),
    "prompt": ("gen_ai.input.messages", "llm.input_messages."),
    "reply": ("gen_ai.output.messages", "llm.output_messages."),
    "text_prompts": ("llm.prompts.",),
    "text_replies": ("llm.choices.",),
    "tools": ("gen_ai.tool.definitions", "llm.tools."),
    "parameters": ("llm.invocation_parameters", "gen_ai.request."),
    "candidates": ("gen_ai.request.choice.count",),
    "finish_reason": ("gen_ai.response.finish_reasons", "llm.finish_reason"),
    "first_token_seconds": ("gen_ai.response.time_to_first_chunk",),
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cached_tokens": ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    "cache_write": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
    # A tool call
    "tool": ("gen_ai.tool.name", "tool.name"),
    "call_id": ("gen_ai.tool.call.id", "tool.id", "tool_call.id"),
    "arguments": ("gen_ai.tool.call.arguments", "input.value", "tool_arguments"),
    "result": ("gen_ai.tool.call.result", "output.value", "tool_response"),
    "failure_stage": ("pydantic_ai.tool.failure_stage",),
    "deferral": ("pydantic_ai.tool.deferral.name",),
    # A retrieval
    "data_source": ("gen_ai.data_source.id",),
    "query": ("gen_ai.retrieval.query.text", "reranker.query", "input.value"),
    "documents": ("gen_ai.retrieval.documents", "retrieval.documents.", "reranker.output_documents."),
}

# An attribute outside these is the application's own, and is kept as metadata.
_NAMESPACES = frozenset(name.partition(".")[0] for names in FIELDS.values() for name in names) | {
    *("agent_name", "model_name", "model_request_parameters", "logfire", "operation"),  # Pydantic AI
    *("embedding", "graph", "openai", "server"),
}
_WITHHELD = "__REDACTED__"  # OpenInference's stand-in for content that it was told to hide


class Attributes:
    """A span's attributes at one moment, by the names in FIELDS. One that is absent is None."""

    def __init__(self, values: Mapping[str, Any], longest: int | None = None) -> None:
        """The provider cuts a text at `longest` characters."""
        self._values = dict(values)
        self._partial = [
            name
            for name, value in self._values.items()
            if type(value) is str and (value == _WITHHELD or len(value) == longest)
        ]

    def __getitem__(self, field: str) -> Any:
        for name in FIELDS[field]:
            value = self._gather(name) if name[-1] == "." else self._values.get(name)
            if value is not None and value != _WITHHELD:
                return list(value) if type(value) is tuple else value
        return None

    def json(self, field: str) -> Any:
        return parsed(self[field])

    def is_partial(self, *fields: str) -> bool:
        """Whether any of these was hidden or cut short."""
        return any(name.startswith(FIELDS[field]) for name in self._partial for field in fields)

    def own(self) -> dict[str, Any]:
        return {k: v for k, v in self._values.items() if k.partition(".")[0] not in _NAMESPACES}

    def _gather(self, prefix: str) -> Any:
        tree: dict[str, Any] = {}
        for name, value in self._values.items():
            if name.startswith(prefix):
                *path, leaf = name[len(prefix) :].split(".")
                branch = tree
                for key in path:
                    if type(branch.get(key)) is not dict:
                        branch[key] = {}
                    branch = branch[key]
                branch[leaf] = value
        return _with_lists(tree) or None


def kind_of(values: Mapping[str, Any]) -> Kind | None:
    """Asked of every span in the process, so it copies nothing."""
    for name in FIELDS["operation"]:
        if type(operation := values.get(name)) is str and operation in KINDS:
            return KINDS[operation]
    return None


def parsed(value: Any) -> Any:
    """The object or array in a JSON string, whose fields can then be masked by name. Else `value`."""
    if type(value) is str and value[:1] in ("{", "["):
        try:
            return msgspec.json.decode(value)
        except BAD_LINE:
            pass
    return value


def _with_lists(tree: Any) -> Any:
    if type(tree) is not dict:
        return tree
    if tree and all(map(str.isdecimal, tree)):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}
