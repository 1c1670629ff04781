"""Tool calls in LangChain: those that run, and those that fire no callback because they never do."""

import re
from typing import Any

from langchain_core.agents import AgentAction
from langchain_core.messages import AIMessage, ToolMessage

from tracefence.events.lines import Phase
from tracefence.events.messages import reasoning_of, text_of
from tracefence.langchain.objects import message_data
from tracefence.recorder.model_span import Reply
from tracefence.recorder.run import MAX_OPEN_REQUESTS
from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.tool_span import Request, ToolSpan, claim
from tracefence.recorder.unrun_calls import is_unknown, start_inferred

_BAD_STRUCTURED_OUTPUT = "Error: Failed to parse structured output"  # sent with the status of a success
_REACT_KEYWORD = re.compile(r"^[ \t]*(?:Action\s*\d*|Final Answer|Invoking)\s*[:：]", re.MULTILINE)


def note_requests(span: LiveSpan, message: AIMessage, reply: Reply | None) -> None:
    """Remember the calls that `message` asks for, until a tool takes them up."""
    if reply:
        thought = reply.reasoning or reply.text
        if len(span.run.asked) > MAX_OPEN_REQUESTS:
            span.run.asked.clear()
        span.run.asked.update({call.get("id"): (message.id, call["args"]) for call in message.tool_calls})
    else:
        data = message_data(message)
        thought = reasoning_of(data) or text_of(data)
    resumed_in = None if reply else (span.parent or span).span_id
    span.run.ask(
        [Request(c.get("id"), c["name"], c["args"], thought, reply, resumed_in) for c in message.tool_calls]
    )
    for broken in message.invalid_tool_calls if reply else ():
        request = Request(
            broken.get("id"), broken.get("name") or "unknown", broken.get("args"), thought, reply
        )
        tool = start_inferred(span.parent or span, request)
        tool.outcome.fail(broken.get("error") or "The arguments are not valid JSON.", phase="parameters")
        tool.end(duration_ms=0)


def note_resumed_requests(span: LiveSpan, state: Any) -> None:
    """A resumed graph or subgraph carries out calls that a model asked for in an earlier run."""
    messages = (state if isinstance(state, dict) else getattr(state, "__dict__", {})).get("messages")
    if isinstance(messages, list) and messages and isinstance(last := messages[-1], AIMessage):
        ids = [call.get("id") for call in last.tool_calls]
        if ids and _calls_known_to(span).isdisjoint(ids) and not _asked_in_this_run(span, last):
            note_requests(span, last, None)


def _asked_in_this_run(span: LiveSpan, message: AIMessage) -> bool:
    """Even in a graph that has ended. A call's id alone does not tell, as models reuse them."""
    return any(
        (asked := span.run.asked.get(call.get("id")))
        and ((message.id and asked[0] == message.id) or asked[1] == call["args"])
        for call in message.tool_calls
    )


def _calls_known_to(span: LiveSpan) -> set[str | None]:
    """The ids of the calls that it is inside, or that were asked for in a graph around it."""
    above = {each.span_id: each for each in span.ancestors()}
    asked = [*span.run.requests, *span.run.taken.copy().values()]
    return {request.call_id for request in asked if request.graph_id in (None, *above)} | {
        each.call_id for each in above.values() if isinstance(each, ToolSpan)
    }


def note_action(span: LiveSpan, action: AgentAction) -> None:
    """An AgentExecutor's decision. With native tool calls, the model's reply has already told of it."""
    call_id, reply = getattr(action, "tool_call_id", None), span.run.last_reply
    if known := call_id and claim(span.run, action.tool, call_id, action.tool_input):
        request = known
    else:
        thought = (reply and reply.reasoning) or react_thought(action.log)
        request = Request(call_id, action.tool, action.tool_input, thought, reply)
    span.run.ask([request])


def react_thought(log: str) -> str | None:
    """The text before `Action:` or `Final Answer:`."""
    keyword = _REACT_KEYWORD.search(log)
    return log[: keyword.start()].strip().removeprefix("Thought:").strip() if keyword else None


def start_tool(span: ToolSpan, arguments: Any) -> None:
    """An AgentExecutor runs stand-in tools for an unknown name and for a reply that it cannot parse."""
    if span.raw_name == "invalid_tool" and isinstance(arguments, dict) and "requested_tool_name" in arguments:
        span.raw_name = arguments["requested_tool_name"]
        request = claim(span.run, span.raw_name, None)
        span.outcome.fail(f"{span.raw_name} is not a valid tool.", phase="selection")
        span.start(request.arguments if request else None, request)
    elif span.raw_name == "_Exception":
        span.outcome.fail(f"The model's reply could not be parsed: {arguments}", phase="intent")
        span.start(span.run.last_reply.text if span.run.last_reply else arguments)
    else:
        span.start(arguments)


def read_output(span: ToolSpan, output: Any) -> None:
    """A tool returns a plain value, a ToolMessage, or Commands that hold one."""
    outcome, message = span.outcome, output
    if any(map(_is_command, output)) if type(output) is list else _is_command(output):
        outcome.details["command"] = output
        message = next((m for m in _newest_results(output) if m.tool_call_id == span.call_id), None)
    if not isinstance(message, ToolMessage):
        outcome.output = message
        return
    outcome.output = message.content
    if message.artifact is not None:
        outcome.details["artifact"] = message.artifact
    if message.status == "error" and outcome.status is None:
        outcome.fail(message.text)


def failed_phase(error: BaseException) -> Phase | None:
    """`parameters` if the tool's own schema rejected them, before its body ran."""
    frame = error.__traceback__
    while frame:
        if frame.tb_frame.f_code.co_name == "_parse_input":
            return "parameters"
        frame = frame.tb_next
    return None


def settle_answered(span: LiveSpan, value: Any) -> None:
    """Record the open requests that `value` answers. No tool callback told of them."""
    for message in _newest_results(value):
        request = claim(span.run, message.name, message.tool_call_id, at=span)
        if request and not _has_structured_response(value):  # that is the answer's format, not a tool
            tool = start_inferred(span, request)
            if message.status == "error" and span.name.endswith(".after_model") and not is_unknown(request):
                tool.outcome.fail(message.text, status="denied", phase="selection")  # by a person or a limit
            elif message.text.startswith(_BAD_STRUCTURED_OUTPUT):
                tool.outcome.fail(message.text, phase="parameters")
            elif message.status == "error" or is_unknown(request):
                tool.outcome.fail(message.text, phase="selection" if is_unknown(request) else None)
            read_output(tool, message)
            tool.end(duration_ms=0)


def settle_stopped(node: LiveSpan, inputs: Any, error: BaseException) -> None:
    """A tools node failed, as in a middleware, before these calls of its own began."""
    own = [call.get("id") for call in inputs if type(call) is dict] if type(inputs) is list else None
    for request in node.run.requests.copy():
        if (own is None or request.call_id in own) and node.run.take(request):
            tool = start_inferred(node, request)
            tool.outcome.failed_phase = "selection" if is_unknown(request) else None
            tool.end(error, duration_ms=0)


def _has_structured_response(value: Any) -> bool:
    updates = [item.update for item in value[:4] if _is_command(item)] if type(value) is list else [value]
    return any(
        isinstance(update, dict) and update.get("structured_response") is not None for update in updates
    )


def _is_command(value: Any) -> bool:
    return type(value).__name__ == "Command" and hasattr(value, "goto")


def _newest_results(value: Any, depth: int = 0) -> list[ToolMessage]:
    """The ToolMessages after the last request for a tool. Earlier ones may carry the same call id."""
    kind = type(value)
    found: list[ToolMessage] = []
    if kind is list and depth < 4:
        for item in value[:-1000:-1]:
            if (item if type(item) is dict else getattr(item, "__dict__", {})).get("tool_calls"):
                break
            found[:0] = _newest_results(item, depth + 1)
    elif isinstance(value, dict) and depth < 4:
        for item in list(value.values())[:100]:
            found += _newest_results(item, depth + 1)
    elif _is_command(value):
        return _newest_results(value.update, depth)
    elif ToolMessage in kind.__mro__:  # Pydantic's isinstance is slow
        return [value]
    return found
