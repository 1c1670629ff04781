"""What a traced generator yields is put together before it is masked."""

import json

import openai
import pytest
from langchain_core.messages import AIMessageChunk

import tracefence
from tests.model_server import ModelServer, calls, in_turn
from tests.support import latest

QUESTION = [{"role": "user", "content": "q"}]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda token: {"type": "token", "content": token},
        lambda token: f"data: {token}\n\n",
        lambda token: f"event: token\ndata: {json.dumps({'text': token})}\n\n",
        lambda token: f"data: {json.dumps({'choices': [{'delta': {'content': token}}]})}\n\n",
        lambda token: (AIMessageChunk(token), {"langgraph_node": "model"}),
    ],
)
def test_tokens_in_any_usual_wrapping_are_joined_before_they_are_masked(recording, wrap):
    sent = [wrap(token) for token in ("号是13", "8123", "4567", "8。")]

    @tracefence.trace
    def stream():
        yield from sent

    assert list(stream()) == [wrap(token) for token in ("号是13", "8123", "4567", "8。")]
    assert tracefence.redact("号是13812345678。") in str(latest().step(1).output)


def test_records_that_a_generator_yields_stay_apart(recording):
    records = [{"text": "Call 13812345678"}, {"text": "Thanks"}]
    list(tracefence.trace("records")(lambda: (yield from records))())

    assert latest().step(1).output == tracefence.redact(records)


@pytest.mark.parametrize("library", ["openai", "langchain"])
def test_a_models_chunks_are_joined_before_they_are_masked(recording, library):
    @tracefence.trace(kind="llm" if library == "openai" else "chain")
    def stream(messages):
        if library == "langchain":
            yield from server.client(stream_usage=True).stream(messages)
        else:
            yield from openai.OpenAI(base_url=server.url, api_key="none").chat.completions.create(
                model="m", messages=messages, stream=True, stream_options={"include_usage": True}
            )

    with ModelServer(in_turn(calls("dial", {"line": 1}, "手机号是13812345678"))) as server:
        list(stream(QUESTION))

    reply = latest().step(1).output
    assert (reply["content"], len(reply["tool_calls"])) == (tracefence.redact("手机号是13812345678"), 1)
    assert latest().token_usage.total > 0


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["13812345678", "13912345678"], "13812345678\n13912345678"),
        (["Call 138", "1234", "5678", " or ", "13912345678", "."], "Call 13812345678 or 13912345678."),
    ],
)
def test_joining_what_a_generator_yields_hides_nothing_from_masking(recording, pieces, text):
    @tracefence.trace(kind="tool")
    def rows():
        yield from pieces

    list(rows())

    assert latest().step(1).output == tracefence.redact(text) != text


def recorded(items):
    list(tracefence.trace("stream")(lambda: (yield from items))())
    return latest().step(1).output


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (["data: Steps:\n1. open\n\n", "data: \n2. close\n\n"], "Steps:\n1. open\n2. close"),
        (["data: a\r\ndata: b\r\n\r\n"], "a\nb"),
        (['data: {"text": "a\u2028b"}\n\n'], [{"text": "a\u2028b"}]),
        (["id: 7\nname: tea\ndata: x\n"], "id: 7\nname: tea\ndata: x\n"),
        (
            ["event: token\ndata: Hi\n\n", "event: error\ndata: quota\n\n"],
            [{"event": "token", "data": "Hi"}, {"event": "error", "data": "quota"}],
        ),
    ],
)
def test_server_sent_events_keep_their_text_and_their_names(recording, sent, kept):
    assert recorded(sent) == kept


def test_the_replies_in_a_graphs_stream_stay_apart(recording):
    def chunk(task, text, position=None):
        return AIMessageChunk(text, chunk_position=position), {"langgraph_checkpoint_ns": task}

    sent = [chunk("a", "Tea"), chunk("b", "Milk"), chunk("a", " hot", "last"), chunk("b", " cold", "last")]

    assert [message["content"] for message in recorded(sent)] == ["Tea hot", "Milk cold"]


def test_a_completion_keeps_what_each_of_its_chunks_added(recording):
    def chunk(name):
        call = {"id": name, "function": {"name": name, "arguments": "{}"}}
        return {"choices": [{"delta": {"tool_calls": [call], "content": [{"type": "text", "text": name}]}}]}

    response = recorded([chunk("a"), chunk("b") | {"citations": ["c"]}])

    message = response["choices"][0]["message"]
    assert (len(message["tool_calls"]), len(message["content"]), response["citations"]) == (2, 2, ["c"])


@pytest.mark.parametrize("contents", [[[], "Hel", "lo"], ["", [], "Hel", [], "lo"], [[], [], "Hello", []]])
def test_a_chunk_with_no_blocks_takes_no_text_with_it(recording, contents):
    @tracefence.trace(kind="llm")
    def stream():
        yield from map(AIMessageChunk, contents)

    assert [chunk.content for chunk in stream()] == contents
    assert latest().answer == "Hello"
