"""Reading chat messages as the log stores them.

A message is an object with `role` and `content` (text or a list of blocks), and where they apply
`name`, `tool_calls`, `invalid_tool_calls`, `tool_call_id`, `status`, `artifact` and `extra`.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from tracefence.events.codec import as_text

Message: TypeAlias = dict[str, Any]

_ROLE_NAMES = {"human": "user", "ai": "assistant"}
_USUAL_ROLES = ("assistant", "tool", "user", "system")
_ROLES = ("system", "developer", "user", "human", "assistant", "ai", "tool")
_REASONING_BLOCKS = ("thinking", "reasoning", "reasoning_content", "redacted_thinking")
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "invalid_tool_call")
_REASONING_FIELDS = ("thinking", "reasoning", "reasoning_content", "summary", "text")
_GIST_KEYS = {
    "user": ("messages", "input", "question", "query", "prompt", "resume", "update"),
    "assistant": (
        *("output", "answer", "final_answer", "result", "generation", "messages"),
        *("response", "reply", "final_report", "report"),
    ),
}


def is_message(value: Any) -> bool:
    """Whether `value` is a message, or the (role, content) pair that LangChain takes for one."""
    if type(value) is dict:
        return type(value.get("role")) is str and ("content" in value or "tool_calls" in value)
    return type(value) in (tuple, list) and len(value) == 2 and type(value[0]) is str and value[0] in _ROLES


def as_message(value: Any, role: str = "user") -> Message:
    if type(value) is dict and value.get("role") in _USUAL_ROLES and "content" in value:
        return value
    if not is_message(value):
        return {"role": role, "content": value}
    message = value if isinstance(value, dict) else {"role": value[0], "content": value[1]}
    name = _ROLE_NAMES.get(message["role"])
    return message | {"role": name} if name else message


def text_of(message: Message) -> str:
    """What the message says, without its reasoning."""
    content = message.get("content")
    if type(content) is str and (message.get("role") != "assistant" or "think>" not in content):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(_block_text, content)))
    return _split_think_tag(message)[1]


def reasoning_of(message: Message) -> str:
    """The model's reasoning, from wherever its provider puts it."""
    content, fields = message.get("content"), message.get("extra", message)
    if type(content) is list:
        blocks = [
            block for block in content if type(block) is dict and block.get("type") in _REASONING_BLOCKS
        ]
        if blocks:
            return "\n".join(_reasoning_texts(blocks))
    if type(fields) is dict and (found := fields.get("reasoning_content") or fields.get("reasoning")):
        return "\n".join(_reasoning_texts(found))
    return _split_think_tag(message)[0] if type(content) is str and "think>" in content else ""


def calls_of(message: Message) -> list[dict[str, Any]]:
    """The calls that the message asks for. A broken one has raw text as `args`, and an `error`."""
    found = []
    for key in ("tool_calls", "invalid_tool_calls"):
        if key in message and type(calls := message[key]) is list:
            for call in calls:
                if type(call) is dict:
                    found.append(_from_openai(call) if type(call.get("function")) is dict else call)
    return found


def render(message: Message) -> str:
    """The message as a line of a transcript."""
    text = f"{message['role']}: {text_of(message)}"
    for call in calls_of(message):
        text += f" -> {call.get('name')}({as_text(call.get('args'))})"
    return text


def gist(value: Any, role: str, last_reply: str = "", given: Any = None) -> str:
    """What `role` last said in a run's input or output: its question, or its answer.

    A state with no key that names an answer gives the model's `last_reply` if it holds that, or else itself.
    A text that the run was `given` under the same key, such as a report to sum up, is not its answer.
    """
    if is_message(value):
        return text_of(as_message(value))
    if isinstance(value, list) and any(map(is_message, value)):
        return _asked_in(value) if role == "user" else _answered_in(value)
    if isinstance(value, list) and len(value) == 1:
        return gist(value[0], role, last_reply)
    if not isinstance(value, dict):
        return "" if value == [] else as_text(value)
    return _gist_of_state(value, role, last_reply, given if isinstance(given, dict) else {})


def _gist_of_state(state: dict[str, Any], role: str, last_reply: str, given: dict[str, Any]) -> str:
    if role == "assistant" and state.get("structured_response") is not None:
        return as_text(state["structured_response"])
    keys = [key for key in _GIST_KEYS[role] if state.get(key) not in (None, [], {})]
    keys = [key for key in keys if type(state[key]) is not str or state[key] != given.get(key)]
    if keys[:1] == ["result"] and "messages" in keys and gist(state["messages"], role) == last_reply != "":
        return last_reply  # beside a conversation, `result` is working state, and may be an earlier turn's
    for key in keys:
        if found := gist(state[key], role):
            return found
    if last_reply and any(
        type(item) is str and item.strip() == last_reply.strip() for item in state.values()
    ):
        return last_reply
    if keys:
        return ""
    if len(state) == 1 and isinstance(only := next(iter(state.values())), str):
        return only
    return as_text(state or None) or last_reply


def _asked_in(messages: list[Any]) -> str:
    asked = (message for message in map(as_message, reversed(messages)) if message["role"] == "user")
    return text_of(next(asked, as_message(messages[-1])))


def _answered_in(messages: list[Any]) -> str:
    """Only the last word counts: a tool's may be it, but not the user's, nor a request for a tool."""
    last = as_message(messages[-1])
    return text_of(last) if last["role"] in ("assistant", "tool") and not calls_of(last) else ""


def is_scored(document: Any) -> bool:
    """Whether it is the (document, score) pair that a vector store gives."""
    return type(document) is list and len(document) == 2 and type(document[1]) in (int, float)


def document_text(document: Any) -> str:
    """The text of a retrieved document."""
    document = document[0] if is_scored(document) else document
    fields = document if isinstance(document, dict) else {}
    return as_text(next((fields[k] for k in ("text", "page_content", "content") if k in fields), document))


def _from_openai(call: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": call.get("id"),
        "name": call["function"].get("name"),
        "args": call["function"].get("arguments"),
    }


def _block_text(block: Any) -> str:
    if not isinstance(block, dict) or "type" not in block:
        return as_text(block)
    if block["type"] in _REASONING_BLOCKS or block["type"] in _CALL_BLOCKS:
        return ""
    return block["text"] if isinstance(block.get("text"), str) else as_text(block)


def _split_think_tag(message: Message) -> tuple[str, str]:
    """Qwen and DeepSeek-R1 open with <think>...</think>. A chat template may have taken the first tag."""
    text = as_text(message.get("content"))
    opens = text[:30].lstrip().startswith("<think>")
    if message.get("role") != "assistant" or not (opens or ("\n</think>" in text and "<think>" not in text)):
        return "", text
    reasoning, _, answer = text.replace("<think>", "", 1).partition("</think>")
    return reasoning.strip(), answer.lstrip()


def _reasoning_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _reasoning_texts(item)
    elif isinstance(value, dict):
        yield from _reasoning_texts([value[key] for key in _REASONING_FIELDS if value.get(key)])
