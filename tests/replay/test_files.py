"""A test's recording: small, masked, stable, and readable by every later release."""

import json
import random
import time
import uuid
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

import tracefence
from tests.model_server import ModelServer, calls, says
from tests.replay.agents import Policies, agent, answer, ran, recorded, saved
from tests.support import ROOT, ai, ask, call, cli, latest
from tracefence.replaying import ReplayError

FORMAT_1 = ROOT / "tests/fixtures/recording-1.json"


@tool
def look_up(phone: str) -> str:
    """Finds a customer."""
    time.sleep(random.random() / 50)
    return f"{phone} has the password: hunter2!x"


def in_parallel(request):
    if len(request["messages"]) > 1:
        return says("Both found.")
    functions = [
        {"name": "look_up", "arguments": json.dumps({"phone": p})} for p in ("13812345678", "13987654321")
    ]
    return says(
        None,
        tool_calls=[{"id": uuid.uuid4().hex, "type": "function", "function": f} for f in functions],
        usage={"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10},
    )


def test_the_same_behaviour_gives_the_same_bytes_under_any_key_and_no_tag_to_test_guesses_on(monkeypatch):
    versions = set()
    with ModelServer(in_parallel) as server:
        built = create_agent(server.client(), [look_up])
        for key in range(6):
            monkeypatch.setenv("TRACEFENCE_KEY", f"the key of machine {key}")
            versions.add(saved(recorded(lambda: answer(built, "Who are they?"))[0]).read_text())

    [text] = versions
    assert "[phone:000000000001]" in text
    assert not any(secret in text for secret in ("13812345678", "hunter2", tracefence.redact("13812345678")))
    with tracefence.replay("run.json"):
        assert answer(built, "Who are they?") == "Both found."


def test_each_text_of_a_long_conversation_is_in_the_file_once():
    replies = [*(ai(f"Thought {n}.", call("weather", city=f"town {n}")) for n in range(10)), "Done."]

    text = saved(recorded(lambda: answer(agent(replies)))[0]).read_text()

    assert [
        text.count(each) for each in ("Be brief.", "Thought 3.", "town 3: sunny", "weather in a city")
    ] == [1] * 4


def test_ignored_text_does_not_change_the_file():
    def bytes_on(day):
        trace, _ = recorded(lambda: answer(agent(system_prompt=f"It is day {day}.")))
        cli("replay", trace.trace_id, "--save", "run.json", "--ignore", r"day \d+")
        return Path("run.json").read_bytes()

    assert bytes_on(1) == bytes_on(2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_format_1_opens_however_an_editor_saved_it(encoding):
    Path("run.json").write_text(FORMAT_1.read_text("utf-8"), encoding, newline="\r\n")

    with tracefence.replay("run.json"):
        assert answer(agent()) == "It is sunny in both."
    assert ran == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "cannot be read as a recording: .* line"),
        (lambda text: "", "cannot be read as a recording"),
        (lambda text: "{}", "missing required field `tracefence_recording`"),
        (lambda text: text.replace('recording": 1', 'recording": 2'), "format 2. Upgrade"),
        (lambda text: text.replace('"of_call": 1', '"of_call": 9'), "names call 9"),
        (lambda text: text.replace('"kind": "tool"', '"kind": 3'), r"calls\[1\].kind"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(change, message):
    Path("run.json").write_text(change(FORMAT_1.read_text("utf-8")), "utf-8")

    with pytest.raises(ReplayError, match=message):
        tracefence.replay("run.json")


def test_an_export_that_lacks_lines_is_refused():
    trace, _ = recorded(lambda: answer(agent()))
    lines = cli("export", trace.trace_id).stdout.splitlines(keepends=True)

    for name, kept, message in [
        ("bare.jsonl", [line for line in lines if '"event":"content"' not in line], "not in the log"),
        ("torn.jsonl", [*lines[:5], lines[5][:40] + "\n", *lines[6:]], "damaged"),
    ]:
        Path(name).write_text("".join(kept), "utf-8")
        with pytest.raises(ReplayError, match=message):
            tracefence.replay(name)


def test_partial_masks_are_not_saved():
    trace, _ = recorded(lambda: answer(agent(), "I am 13812345678"), mask="partial")

    assert 'mask="partial"' in cli("replay", trace.trace_id, "--save", "run.json", status=2).stderr
    assert not Path("run.json").exists()


@pytest.mark.parametrize("mask", ["tag", "partial"])
@pytest.mark.parametrize(
    "given", ["Log in with the password Xk29!vq7", {"senha": "Xk29!vq7"}, ["http", "-a", "bob:Xk29!vq7"]]
)
def test_a_recording_replays_under_rules_that_mask_more_than_its_own_did(given, mask):
    run = tool("run", description="Runs.")(lambda given: "ok")
    built = agent([ai("", call("run", given=given)), "Done."], [run])
    with tracefence.record(mask=mask, masking={"allow": ["Xk29!vq7"]}):
        answer(built)
    trace = latest()
    assert "Xk29!vq7" in str(trace.calls)

    with tracefence.record(mask=mask), tracefence.replay(trace):
        assert answer(built) == "Done."
    assert "Xk29!vq7" not in str(latest().calls)


def test_a_tool_that_returns_an_image_replays():
    image = {"type": "image", "base64": "iVBO" * 200, "mime_type": "image/png"}
    shot = tool("shot", description="Takes a picture.")(lambda: [image])

    def reply(request):
        return says("A cat.") if len(request["messages"]) > 1 else calls("shot", {})

    with ModelServer(reply) as server:
        built = create_agent(server.client(), [shot])
        trace, _ = recorded(lambda: answer(built))
    with tracefence.replay(trace):
        assert answer(built) == "A cat."


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda reply: reply["tool_calls"][0].pop("name"), "name"),
        (lambda reply: reply["tool_calls"][0].update(name=None), "tool_calls.0.name"),
        (lambda reply: reply["tool_calls"][0].update(note="mine"), "note"),
        (lambda reply: reply["tool_calls"][0].update(args="Oslo"), "tool_calls.0.args"),
        (lambda reply: reply.update(tool_calls=["weather"]), "str"),
        (lambda reply: reply.update(content=7), "content"),
    ],
)
def test_a_reply_that_was_edited_out_of_shape_is_refused_with_the_cause(edit, cause, streams):
    data = json.loads(FORMAT_1.read_bytes())
    edit(data["calls"][0]["output"])
    Path("run.json").write_text(json.dumps(data))

    with (
        pytest.raises(ReplayError, match=rf"run.json.* step 1 \(model call\).*{cause}"),
        tracefence.replay("run.json"),
    ):
        list(agent().stream(ask(), stream_mode="messages" if streams else "values"))
    assert ran == []


def test_a_document_that_was_edited_out_of_shape_is_refused_with_the_cause():
    path = saved(recorded(lambda: Policies().invoke("refund"))[0])
    data = json.loads(path.read_bytes())
    data["calls"][0]["output"][0]["metadata"] = "faults.md"
    path.write_text(json.dumps(data))

    with pytest.raises(ReplayError, match=r"run.json.*metadata"), tracefence.replay(path):
        Policies().invoke("refund")
