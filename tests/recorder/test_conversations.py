"""A session's history is carried from one run to the next, and the log must not show it."""

import gc
import weakref

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

import tracefence
from tests.support import Scripted, ask, events, latest
from tracefence.recorder import conversations, snapshot


def turn(messages, session="s"):
    """The prompt that the log has for one model call."""
    with tracefence.context(session_id=session), tracefence.span("chat", kind="llm", input=messages):
        pass
    return latest().roots[0].value("prompt")


def history(first="Hello."):
    return [HumanMessage(first), AIMessage("Hi."), HumanMessage("Go on.")]


@pytest.fixture
def worked_through(monkeypatch):
    """The text of each message that is masked and stored afresh."""
    seen, render = [], snapshot.render
    monkeypatch.setattr(
        snapshot, "render", lambda message: seen.append(message["content"]) or render(message)
    )
    return seen


def test_a_turn_works_only_through_the_newest_messages(recording, worked_through):
    model = Scripted(replies=[f"answer {number}" for number in range(4)])
    agent = create_agent(model, [], system_prompt="Be brief.", checkpointer=InMemorySaver())

    for number in range(4):
        worked_through.clear()
        agent.invoke(ask(f"question {number}"), {"configurable": {"thread_id": "t"}})

    assert set(worked_through) == {"answer 2", "question 3", "answer 3"}
    prompt = next(span for span in latest().spans if span.kind == "llm").value("prompt")
    said = [f"{word} {number}" for number in range(4) for word in ("question", "answer")]
    assert [message["content"] for message in prompt] == ["Be brief.", *said[:-1]]


def test_a_message_that_was_edited_between_turns_is_recorded_as_it_now_is(recording):
    messages = history()
    turn(messages)
    messages[0].content = "Edited."

    assert turn(messages)[0]["content"] == "Edited."


def test_any_field_that_was_edited_in_place_is_recorded_as_it_now_is(recording):
    messages = [{"role": "assistant", "content": "", "function_call": {"name": "old"}}, *history()]
    turn(messages)
    messages[0]["function_call"]["name"] = "new"

    assert "old" not in str(turn(messages)[0])


def test_what_a_recognizer_has_learned_between_turns_is_masked_in_the_older_messages():
    names, messages = [], history("Hello. " * 40 + "I am Wei.")

    def recognizer(text):
        return [(text.index(name), text.index(name) + len(name), "name") for name in names if name in text]

    with tracefence.record(masking={"recognizers": [recognizer]}):
        turn(messages)
        names.append("Wei")
        assert "Wei" not in turn(messages)[0]["content"]


def test_a_history_that_holds_itself_is_recorded(recording):
    messages = history()
    messages.insert(1, messages)
    with tracefence.span("node", input=messages):
        pass

    assert "<cycle>" in str(latest().roots[0].value("input"))


def test_a_secret_that_was_loaded_between_turns_is_masked_in_the_older_messages(recording, monkeypatch):
    messages = history("It is Zq8xv41Lmw0pT.")
    turn(messages)
    monkeypatch.setenv("SHOP_SECRET", "Zq8xv41Lmw0pT")

    assert "Zq8xv41Lmw0pT" not in turn(messages)[0]["content"]


def test_a_secret_that_the_new_run_has_met_is_masked_in_the_older_messages(recording):
    messages = history("It is Zq8xv41Lmw0pT.")
    turn(messages)

    login = tracefence.span("login", input={"password": "Zq8xv41Lmw0pT"})
    with tracefence.context(session_id="s"), login, tracefence.span("chat", kind="llm", input=messages):
        pass

    assert "Zq8xv41Lmw0pT" not in events("llm_start")[-1]["prompt"]


def test_an_artifact_is_not_kept_alive_after_its_run(recording):
    class Table(dict):
        pass

    table = Table()
    alive = weakref.ref(table)
    turn([*history(), ToolMessage("done", tool_call_id="1", artifact=table)])
    del table
    gc.collect()

    assert alive() is None


def test_the_oldest_sessions_are_forgotten_first(recording, worked_through, monkeypatch):
    monkeypatch.setattr(conversations, "MAX_BYTES", 60_000)
    histories = {session: history(session) for session in "abc"}
    for session, messages in histories.items():
        turn(messages, session)
    worked_through.clear()

    turn(histories["c"], "c")
    turn(histories["a"], "a")

    assert worked_through == ["a", "Hi.", "Go on."]
