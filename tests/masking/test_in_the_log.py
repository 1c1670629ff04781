"""Real agents, recorded, and then the bytes of the log."""

import contextlib
import json
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_react_agent
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import ToolMessage
from langchain_core.prompts import PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import StructuredTool, tool

import tracefence
from tests.masking.cases import Values
from tests.support import Scripted, ai, ask, call, events, latest, raw_log
from tracefence.masking import MASK, redact
from tracefence.recorder.manual import guard_decision

PREVIEW = 60


def run_with_text_in_every_field(text):
    data = {text: [text, {"deep": (text,)}]}

    class Library(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document(text, id=text, metadata={"source": text, **data})]

    def look_up(query: str, extra: dict):
        Library(name=text).invoke(query)
        return ToolMessage(text, artifact=data, tool_call_id=text)

    calls = [
        call(text, text, query=text, extra=data),
        call(f"unknown {text}", "2", query=text),
    ]
    broken = [{"name": text, "args": "{" + text, "id": "3", "error": text}]
    reply = ai(text, *calls, invalid_tool_calls=broken, additional_kwargs={"reasoning_content": text})
    reply.response_metadata = {"model_name": text, "finish_reason": text}
    model = Scripted(replies=[reply, text], model_name=text)
    tools = [StructuredTool.from_function(look_up, name=text, description=text, metadata={"version": text})]
    with tracefence.context(session_id=text, user_id=text, tags=[text], extra=data):
        config = {"run_name": text, "tags": [text], "metadata": data, "configurable": {"thread_id": text}}
        create_agent(model, tools, system_prompt=text).invoke(ask(text), config)
        with contextlib.suppress(RuntimeError):
            Scripted(replies=[RuntimeError(text)]).invoke(text)
        described = dict.fromkeys(["version", "call_id", "thought", "model"], text) | {"metadata": data}
        for kind in ("chain", "llm", "tool", "retriever"):
            with contextlib.suppress(ValueError), tracefence.span(text, kind=kind, input=data, **described):
                tracefence.note(text)
                guard_decision("deny", "outside", "path", tool=text, path=text, reason=text, policy=data)
                raise ValueError(text) from OSError(text)
        tracefence.trace(lambda *given, **named: data)(text, named=text)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    lead=st.integers(PREVIEW - 40, PREVIEW) | st.integers(470, 520),
    capture=st.sampled_from(["full", "preview"]),
)
def test_no_part_of_a_secret_reaches_the_log_from_any_field_or_across_a_clip(seed, lead, capture):
    values = Values(seed)
    label, secret = values.choice(
        [
            ("", values.choice(values.shaped_credentials()[:20])),
            ("", values.choice([values.mobile(), values.id_number(), values.card(), values.email()])),
            (values.choice(["password=", "密码是"]), values.run(15) + "7"),
        ]
    )
    limits = dict.fromkeys(["prompt_chars", "thought_chars", "output_chars"], PREVIEW)
    with tempfile.TemporaryDirectory() as folder:
        with tracefence.record(folder, capture=capture, **limits):
            run_with_text_in_every_field(f"{'~' * lead} {label}{secret} end")
        log, lines = raw_log(folder).decode(), events(folder=folder)
    spans = {f"{kind}_{edge}" for kind in ("chain", "llm", "tool", "retriever") for edge in ("start", "end")}
    assert {line["event"] for line in lines} >= {*spans, "agent_action", "agent_finish", "note", "guard"}
    assert [part for start in range(len(secret) - 9) if (part := secret[start : start + 10]) in log] == []
    assert f"~ {label}{secret[:3]}" not in log
    assert any(line.get("masked") for line in lines)


def test_each_event_names_the_kinds_masked_in_it(values):
    with tracefence.record():
        tracefence.note(f"{values.api_key()} {values.mobile()}")
        tracefence.note("nothing")
    assert [note.get("masked") for note in events("note")] == [["api_key", "phone"], None]


def test_declared_fields_are_masked_in_calls_history_and_echoes_but_the_tool_gets_them():
    received = []

    @tracefence.sensitive("address")
    @tool
    def ship(address: str, item: str) -> str:
        """Ship an item."""
        received.append(address)
        return f"{item} is on its way to {address}"

    arguments = {"address": "12 Elm Street", "item": "kettle"}
    raw = {"id": "1", "type": "function", "function": {"name": "ship", "arguments": json.dumps(arguments)}}
    first = ai(
        "Sending to 12 Elm Street", call("ship", "1", **arguments), additional_kwargs={"tool_calls": [raw]}
    )
    agent = create_agent(Scripted(replies=[first, "Sent to 12 Elm Street.", "Bye"]), [ship])
    with tracefence.record():
        history = agent.invoke(ask("Send it home"))["messages"]
        agent.invoke({"messages": [*history, {"role": "user", "content": "Thanks"}]})
    assert received == ["12 Elm Street"]
    assert b"Elm" not in raw_log()
    logged = events("tool_end")[0]["tool_input"]
    assert (MASK.fullmatch(logged["address"])["kind"], logged["item"]) == ("sensitive", "kettle")


def test_a_declared_function_is_known_under_its_tools_other_name():
    @tool("send_parcel")
    @tracefence.sensitive("address")
    def ship(address: str, item: str) -> str:
        """Ship an item."""
        return "sent"

    replies = [ai("", call("send_parcel", address="12 Elm Street", item="kettle")), "Sent."]
    with tracefence.record():
        create_agent(Scripted(replies=replies), [ship]).invoke(ask("Send it home"))
    assert b"Elm" not in raw_log()
    assert events("tool_end")[0]["tool_input"]["item"] == "kettle"


@pytest.mark.parametrize(("name", "field"), [("shipp", "addr"), ("Ship", "addr"), ("ship", "address")])
def test_a_declared_field_is_masked_when_the_model_misspells_the_call(name, field):
    ship = tracefence.sensitive("addr")(tool("ship", description="Ships.")(lambda addr, item: "sent"))
    replies = [ai("", call(name, **{field: "12 Elm Street", "item": "kettle"})), "Sorry."]
    with tracefence.record():
        create_agent(Scripted(replies=replies), [ship]).invoke(ask("Send it home"))
    assert b"Elm" not in raw_log()
    assert events("tool_end")[0]["tool_input"]["item"] == "kettle"


def test_redact_follows_the_rules_given_to_record():
    with tracefence.record(mask="partial"):
        assert redact("13812345678") == "138****5678"
    assert MASK.fullmatch(redact("13812345678"))


def test_the_bare_input_of_a_text_agent_is_masked():
    @tool
    @tracefence.sensitive("patient")
    def chart(patient: str) -> str:
        """Read a chart."""
        return f"{patient} is well"

    model = FakeListLLM(responses=["Look.\nAction: chart\nAction Input: Ann Elmore", "Final Answer: well"])
    prompt = PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    with tracefence.record():
        AgentExecutor(agent=create_react_agent(model, [chart], prompt), tools=[chart]).invoke(
            {"input": "How?"}
        )
    assert events("tool_end")[0]["tool_output"].endswith("] is well")
    assert b"Elmore" not in raw_log()


@pytest.mark.parametrize(
    "written",
    [
        {"type": "tool_use", "name": "pay", "input": {"payee": {"note": "Elm"}, "currency": "EUR"}},
        {"name": "pay", "arguments": '{"currency": "EUR", "note": "Elm'},
        {"tool": "pay", "tool_input": {"Note": ["Elm"], "currency": "EUR"}},
        'Action: {"action": "pay", "action_input": {"note": "Elm", "currency": "EUR"}}',
        'pay(note="Elm", currency="EUR")',
    ],
)
def test_a_declared_field_is_known_in_every_form_of_call(written):
    tracefence.sensitive("note")(StructuredTool.from_function(lambda: None, name="pay", description="Pay."))
    masked = redact(written)
    assert "Elm" not in str(masked)
    assert "EUR" in str(masked)
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "harmless",
    [
        {"name": "other", "args": {"note": "Elm"}},
        {"name": "pay", "parameters": {"properties": {"note": {"type": "string"}}}},
        "pay(note: str) - Pay, args: {'note': {'title': 'Note', 'type': 'string'}}",
    ],
)
def test_a_declaration_spares_other_tools_and_the_tools_own_schema(harmless):
    tracefence.sensitive("note")(StructuredTool.from_function(lambda: None, name="pay", description="Pay."))
    assert redact(harmless) == harmless


def test_sensitive_without_names_is_refused():
    with pytest.raises(TypeError, match="Name the fields"):
        tracefence.sensitive(len)


def test_a_misspelt_field_is_refused():
    def ship(address: str): ...

    with pytest.raises(TypeError, match="Did you mean 'address'"):
        tracefence.sensitive("adress")(ship)


def test_a_declared_value_that_is_also_a_role_leaves_the_messages_readable():
    tracefence.sensitive("note")(StructuredTool.from_function(lambda: None, name="pay", description="Pay."))
    masked = redact([{"name": "pay", "args": {"note": "user"}}, {"role": "user"}])
    assert MASK.fullmatch(masked[0]["args"]["note"])
    assert masked[1] == {"role": "user"}


@pytest.mark.parametrize(
    "address", ["[Addr(street='1 Main St')]", "[('1 Main St', 'Oslo')]", "At(no=1, street=Main St)"]
)
def test_a_declared_field_that_holds_objects_is_masked_in_a_call_written_as_text(recording, address):
    @tracefence.sensitive("address")
    def ship(address): ...

    with tracefence.span("plan") as step:
        step.output = f"ship(address={address}) at noon"

    assert "Main" not in latest().roots[0].output
    assert latest().roots[0].output.endswith(") at noon")
