"""Each kind of span, filled in from attributes. Most instrumentation sets them only as the span ends."""

from typing import Any

from tracefence.events.codec import as_text
from tracefence.events.lines import Kind, SpanEnd
from tracefence.events.messages import as_message, calls_of, is_message
from tracefence.otel import content
from tracefence.otel.attributes import Attributes
from tracefence.otel.libraries import deferred_calls
from tracefence.otel.runs import AgentRun
from tracefence.recorder import unrun_calls
from tracefence.recorder.chain_span import ChainSpan
from tracefence.recorder.draft import Draft
from tracefence.recorder.model_span import ModelSpan
from tracefence.recorder.retriever_span import RetrieverSpan
from tracefence.recorder.spans import LiveSpan
from tracefence.recorder.tool_span import Request, ToolSpan, claim

_USAGE = ("input_tokens", "output_tokens", "cached_tokens", "cache_write", "reasoning_tokens")


class Step(LiveSpan):
    """`open` writes the start. `close` prepares the end, and `closed` follows it."""

    run: AgentRun
    missing: tuple[str, ...] = ()  # the log's fields of which the instrumentation did not give all
    is_waiting = False  # a call inside it has stopped for an approval, or for a result from outside

    def can_open(self, attributes: Attributes) -> bool:
        """Whether enough is known for the start, while the span still runs."""
        return True

    def open(self, attributes: Attributes) -> None:
        raise NotImplementedError

    def close(self, attributes: Attributes, succeeded: bool) -> None:
        raise NotImplementedError

    def closed(self) -> None:
        pass

    def _end_event(self, draft: Draft, fields: dict[str, Any]) -> SpanEnd:
        event = super()._end_event(draft, fields)
        draft.truncated += [field for field in self.missing if field not in draft.truncated]
        return event

    def tell_ancestors(self, is_waiting: bool) -> None:
        for span in self.ancestors():
            if isinstance(span, Step):
                span.is_waiting = is_waiting

    def lacks(self, **fields: bool) -> None:
        self.missing += tuple(field for field, is_missing in fields.items() if is_missing)
        if self.missing:
            self.run.note_missing_content()


class ChainStep(Step, ChainSpan):
    def open(self, attributes: Attributes) -> None:
        self.raw_name = attributes["agent"] or self.raw_name
        self._input = _input_of(attributes)
        self.tell_ancestors(is_waiting=False)
        self.start(self._input)

    def close(self, attributes: Attributes, succeeded: bool) -> None:
        run, question, output = self.run, _input_of(attributes), content.answer_of(attributes)
        is_outermost = self.parent is None or self.parent.run is not run
        if succeeded and ((deferred := deferred_calls(output)) or self.is_waiting):
            self.outcome.status, output, succeeded = "interrupted", None, False
            self.outcome.details["interrupt"] = deferred or "ApprovalRequired"
        if is_outermost or not succeeded:
            unrun_calls.settle_unknown(self, self.outcome.error or "")
        if is_outermost:
            question = run.question if question is None else question
            if run.answer and isinstance(output, dict) and "messages" in output:  # a graph's whole state
                self.outcome.details["state"], output = output, None
            output = run.answer if output is None and succeeded else output
            if run.last_reply and output is not None:
                self.finish = output, run.last_reply.reasoning
            if run.lacks_content:
                self.outcome.metadata["content_missing"] = True
        self.outcome.output = output
        if self._input is None:
            self.late_input = question


class ModelStep(Step, ModelSpan):
    def can_open(self, attributes: Attributes) -> bool:
        return attributes["prompt"] is not None

    def open(self, attributes: Attributes) -> None:
        prompt = content.prompt_of(attributes)
        messages = prompt if isinstance(prompt, list) and all(map(is_message, prompt)) else []
        if self.run.question is None:
            asked = [message for message in map(as_message, messages) if message["role"] == "user"]
            self.run.question = asked[-1] if asked else prompt
        self.tell_ancestors(is_waiting=False)
        if self.run.requests:
            self._settle_answered(messages)
        self.model, self.provider = attributes["model"], attributes["provider"]
        parameters = attributes.json("parameters")
        if isinstance(parameters, dict):
            parameters = {key: value for key, value in parameters.items() if key not in ("model", "tools")}
        self.start(prompt, content.tools_of(attributes), parameters)
        is_given = prompt and all(map(_has_content, messages[-1:]))
        self.lacks(prompt=not is_given or attributes.is_partial("prompt", "input"))

    def close(self, attributes: Attributes, succeeded: bool) -> None:
        replies, outcome = content.replies_of(attributes), self.outcome
        outcome.output = replies[0] if replies else None
        if replies[1:]:
            outcome.details["alternatives"] = replies[1:]
        outcome.token_usage = {name: attributes[name] for name in _USAGE}
        self.model, self.provider = attributes["model"] or self.model, attributes["provider"] or self.provider
        reason = attributes["finish_reason"]
        self.finish_reason = next(iter(reason), None) if isinstance(reason, list) else reason
        if isinstance(seconds := attributes["first_token_seconds"], int | float):
            self.first_token_ms = round(seconds * 1e3, 3)
        is_given = replies and "prompt" not in self.missing
        self.lacks(message=(succeeded and not is_given) or attributes.is_partial("reply", "output"))

    def closed(self) -> None:
        reply, message = self.reply, as_message(self.outcome.output, "assistant")
        if reply and self.outcome.output is not None:
            thought, calls = reply.reasoning or reply.text, calls_of(message)
            self.run.ask([Request(call["id"], call["name"], call["args"], thought, reply) for call in calls])
            self.run.answer, self.run.last_caller = None if calls else message, self.parent

    def _settle_answered(self, messages: list[Any]) -> None:
        """Record the open requests that the prompt answers. No span told of them."""
        parent, newest = self.run.last_caller or self.parent, []
        for message in map(as_message, reversed(messages)):
            if message["role"] == "assistant":
                break
            newest.append(message)
        for message in reversed(newest):
            if message["role"] == "tool" and isinstance(parent, Step) and parent.run is self.run:
                _settle(parent, message)


class ToolStep(Step, ToolSpan):
    def can_open(self, attributes: Attributes) -> bool:
        """A span's name need not be its tool's, so wait for that if the model asked for another."""
        asked = [request.tool for request in self.run.requests]
        return bool(attributes["tool"] or not asked or self.raw_name in asked)

    def open(self, attributes: Attributes) -> None:
        """Arguments that the span does not have yet are those of the model's first open request."""
        self.raw_name = attributes["tool"] or self.raw_name
        self.call_id, given = attributes["call_id"], attributes.json("arguments")
        if given is None and self.call_id is None:
            given = next((r.arguments for r in self.run.requests if r.tool == self.raw_name), None)
        self._alike = [request for request in self.run.requests if request.tool == self.raw_name]
        request = claim(self.run, self.raw_name, self.call_id, given)
        self._given = request.arguments if request and given is None else given
        self.start(self._given, request)

    def close(self, attributes: Attributes, succeeded: bool) -> None:
        outcome, arguments = self.outcome, attributes.json("arguments")
        if arguments not in (None, self._given) and not attributes.is_partial("arguments"):
            self._correct(arguments)
        self.call_id = attributes["call_id"] or self.call_id
        outcome.output = attributes.json("result")
        inner_waits = self.is_waiting and succeeded and outcome.output is None  # as an agent that is a tool
        if deferral := attributes["deferral"] or ("ApprovalRequired" if inner_waits else None):
            outcome.status, outcome.error, outcome.details["interrupt"] = "interrupted", None, deferral
        elif not succeeded and self._refused_arguments(attributes):
            outcome.failed_phase = outcome.failed_phase or "parameters"
        if outcome.status == "interrupted":
            self.tell_ancestors(is_waiting=True)
        # A tool may take nothing or return nothing. With neither on its span, content is not captured.
        is_bare = arguments is None and outcome.output is None
        self.lacks(
            tool_input=(is_bare and self._given is None) or attributes.is_partial("arguments"),
            tool_output=(is_bare and succeeded) or attributes.is_partial("result"),
        )

    def _refused_arguments(self, attributes: Attributes) -> bool:
        arguments = attributes.json("arguments")
        return (
            attributes["failure_stage"] == "validation"
            or (isinstance(arguments, str) and arguments.startswith("{"))  # and so, broken JSON
            or "Invalid JSON input for tool" in (self.outcome.error or "")  # the OpenAI Agents SDK
        )

    def _correct(self, arguments: Any) -> None:
        """The end has what the tool was really given, whatever the start supposed."""
        fields = arguments if isinstance(arguments, dict) else {"input": arguments}
        self._arguments = self.draft().capture_arguments(str(self.raw_name), fields)
        if answered := next((request for request in self._alike if request.arguments == arguments), None):
            self.call_id = answered.call_id
            if self.run.take(answered):  # then the request that the start took is still open
                self.run.ask([r for r in self._alike if r.arguments == self._given][:1])


class RetrieverStep(Step, RetrieverSpan):
    def can_open(self, attributes: Attributes) -> bool:
        return attributes["query"] is not None

    def open(self, attributes: Attributes) -> None:
        self.raw_name = attributes["data_source"] or self.raw_name
        self.start(attributes.json("query"))

    def close(self, attributes: Attributes, succeeded: bool) -> None:
        self.outcome.output = content.documents_of(attributes)
        is_bare = attributes["query"] is None
        self.lacks(
            query=is_bare or attributes.is_partial("query"),
            documents=(is_bare and self.outcome.output is None) or attributes.is_partial("documents"),
        )


STEPS: dict[Kind, type[Step]] = {
    "chain": ChainStep,
    "llm": ModelStep,
    "tool": ToolStep,
    "retriever": RetrieverStep,
}


def _input_of(attributes: Attributes) -> Any:
    return attributes.json("input") or content.prompt_of(attributes)


def _has_content(message: Any) -> bool:
    """With content off, Pydantic AI still sends each message's outline."""
    fields = as_message(message)
    said = fields.get("content")
    return said is not None if fields["role"] == "tool" else bool(said or fields.get("tool_calls"))


def _settle(parent: LiveSpan, message: dict[str, Any]) -> None:
    if request := claim(parent.run, message.get("name"), message.get("tool_call_id")):
        tool, result = unrun_calls.start_inferred(parent, request), message["content"]
        tool.outcome.output = result
        if unrun_calls.is_unknown(request):
            tool.outcome.fail(as_text(result) or f"{request.tool} is not a tool.", phase="selection")
        elif _is_validation_report(result):
            tool.outcome.fail(as_text(result), phase="parameters")
        tool.end(duration_ms=0)


def _is_validation_report(result: Any) -> bool:
    """Pydantic's list of errors, which is how an agent is told that its structured answer is wrong."""
    first = result[0] if isinstance(result, list) and result else None
    return isinstance(first, dict) and {"type", "loc", "msg"} <= first.keys()
