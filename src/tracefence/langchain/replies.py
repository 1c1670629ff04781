"""What a model's result says: its reply, its usage and why it stopped."""

from typing import Any

from langchain_core.outputs import Generation, LLMResult

from tracefence.recorder.model_span import ModelSpan

_FINISH_KEYS = ("finish_reason", "stop_reason", "done_reason", "stopReason")
_NOT_PARAMETERS = ("tools", "functions", "model", "model_name", "_type")


def parameters_of(invocation: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in invocation.items() if value is not None and key not in _NOT_PARAMETERS
    }


def read_result(span: ModelSpan, result: LLMResult) -> None:
    candidates = result.generations[0] if result.generations else []
    if not candidates:
        return
    outcome, totals = span.outcome, result.llm_output or {}
    reply = outcome.output = _reply_in(candidates[0])
    if len(candidates) > 1:
        outcome.details["alternatives"] = list(map(_reply_in, candidates[1:]))
    metadata = {**(candidates[0].generation_info or {}), **getattr(reply, "response_metadata", {})}
    usage = getattr(reply, "usage_metadata", None)
    outcome.token_usage = usage or metadata.get("token_usage") or totals.get("token_usage")
    span.cached = bool(usage and usage.get("total_cost") == 0)  # how LangChain marks a hit in its own cache
    span.model = metadata.get("model_name") or metadata.get("model") or totals.get("model_name") or span.model
    for key in _FINISH_KEYS:
        if reason := metadata.get(key):
            span.finish_reason = reason
            break
    if isinstance(incomplete := metadata.get("incomplete_details"), dict):  # OpenAI's Responses API
        span.finish_reason = incomplete.get("reason") or span.finish_reason
    metadata.pop("model_name", None)  # these two have fields of their own
    metadata.pop("finish_reason", None)
    if metadata and (rest := {key: value for key, value in metadata.items() if value is not None}):
        outcome.details["response_metadata"] = rest


def _reply_in(candidate: Generation) -> Any:
    return getattr(candidate, "message", None) or candidate.text
