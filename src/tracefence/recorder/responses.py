"""Replies as OpenAI's client gives them, for code that uses no framework."""

from typing import Any

_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal", "arguments")


def message_of(items: list[Any]) -> dict[str, Any]:
    """The output of OpenAI's Responses API as one message."""
    content: list[Any] = []
    calls = []
    for given in items:
        item = getattr(given, "__dict__", given)
        if item.get("type") == "function_call":
            calls.append({"id": item.get("call_id"), "name": item.get("name"), "args": item.get("arguments")})
        else:
            content += item.get("content") or [] if item.get("type") == "message" else [item]
    return {"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {})


def are_completion_chunks(items: list[Any]) -> bool:
    choices = [fields_of(item).get("choices") for item in items]
    return all(type(each) is list for each in choices) and any(
        "delta" in fields_of(choice) for each in choices for choice in each or ()
    )


def completion_of(chunks: list[Any]) -> dict[str, Any]:
    """The response that OpenAI's chat protocol would have given without `stream`."""
    response: dict[str, Any] = {}
    choices: dict[Any, dict[str, Any]] = {}
    for chunk in map(fields_of, chunks):
        response |= {key: value for key, value in chunk.items() if value and key != "object"}
        for part in map(fields_of, chunk["choices"]):
            choice = choices.setdefault(part.get("index"), {"message": {"role": "assistant", "content": ""}})
            choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
            _extend(choice["message"], fields_of(part.get("delta")))
    for choice in choices.values():
        if calls := choice["message"].get("tool_calls"):
            choice["message"]["tool_calls"] = list(calls.values())
    return response | {"choices": list(choices.values())}


def _extend(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if value in (None, "", []) or key == "index":
            continue
        if key in _TEXT_FIELDS and type(value) is str and type(whole.get(key)) is list:
            if type(whole[key][-1]) is str:
                whole[key][-1] += value
            else:
                whole[key].append(value)
        elif key in _TEXT_FIELDS and type(value) is str:
            text = whole.pop(key, "")  # with no other reference to it, it grows in place
            text += value
            whole[key] = text
        elif key == "tool_calls":
            for call in map(fields_of, value):
                calls, place = whole.setdefault(key, {}), call.get("index")
                if place is None:  # Gemini's calls have only an id
                    place = call.get("id") or next(reversed(calls), None)
                _extend(calls.setdefault(place, {}), call)
        elif key in ("function", "function_call"):
            _extend(whole.setdefault(key, {}), fields_of(value))
        elif type(value) is list:
            if type(earlier := whole.get(key)) is not list:
                whole[key] = [earlier] if earlier else []
            whole[key] += value
        else:
            whole[key] = value


def fields_of(value: Any) -> dict[str, Any]:
    if type(value) is dict:
        return value
    if not hasattr(type(value), "__pydantic_fields__"):
        return {}
    return dict(vars(value), **(getattr(value, "__pydantic_extra__", None) or {}))
