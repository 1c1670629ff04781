"""Runs that are interrupted, cancelled, concurrent, forked or killed."""

import asyncio
import contextvars
import gc
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListLLM
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import tracefence
from tests.support import ROOT, Scripted, Streaming, ai, ask, call, cli, events, latest, run_python
from tracefence.errors import RecordingError
from tracefence.events.lines import TokenUsage
from tracefence.langchain import AgentLogHandler
from tracefence.recorder.run import Run
from tracefence.recorder.spans import LiveSpan


@tool
def echo(text: str) -> str:
    """Says it back."""
    return text


def echo_agent():
    replies = [
        lambda messages: ai("", call("echo", text=messages[0].content)),
        lambda messages: ai(messages[-1].content),
    ]
    return create_agent(Scripted(replies=replies), [echo])


def live_objects():
    gc.collect()
    return sum(type(thing) is Run or LiveSpan in type(thing).__mro__ for thing in gc.get_objects())


def approval_graph(saver):
    graph = StateGraph(MessagesState)
    graph.add_node("approve", lambda state: {"messages": [("ai", interrupt({"amount": 500}))]})
    return graph.add_edge(START, "approve").compile(checkpointer=saver)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("pause", [{"interrupt_before": ["tools"]}, {"interrupt_after": ["model"]}])
def test_a_graph_that_pauses_between_nodes_is_interrupted_until_it_is_resumed(recording, pause, is_async):
    pay = tool("pay", description="Pays.")(lambda: "paid")
    model = Scripted(replies=[ai("I will pay.", call("pay")), "Done."])
    agent, config = (
        create_agent(model, [pay], checkpointer=InMemorySaver()),
        {"configurable": {"thread_id": "t"}},
    )

    if is_async:
        asyncio.run(agent.ainvoke(ask(), config, **pause))
    else:
        agent.invoke(ask(), config, **pause)
    assert (latest().status, latest().calls) == ("interrupted", [])

    agent.invoke(None, config)
    assert (latest().status, latest().answer, len(latest().calls)) == ("success", "Done.", 1)


def test_a_pause_after_the_last_node_is_the_end_of_the_run(recording):
    agent = create_agent(Scripted(replies=["Done."]), [], checkpointer=InMemorySaver())
    agent.invoke(ask(), {"configurable": {"thread_id": "t"}}, interrupt_after=["model"])

    assert (latest().status, latest().answer) == ("success", "Done.")


def test_an_interrupt_is_no_error_and_its_resumption_shares_the_session(recording):
    graph, config = approval_graph(InMemorySaver()), {"configurable": {"thread_id": "t9"}}
    graph.invoke(ask(), config)
    graph.invoke(Command(resume="granted"), config)

    resumed, paused = tracefence.open_log().traces(session="t9")
    assert (paused.status, paused.step(2).status, paused.error) == ("interrupted", "interrupted", None)
    assert paused.step(2).value("interrupt")[0]["value"] == {"amount": 500}
    assert tracefence.open_log().check(paused) == []
    assert (resumed.status, resumed.roots[0].input) == ("success", {"resume": "granted"})


def test_a_run_resumed_in_a_new_process_shares_the_session():
    script = f"""
        import pathlib, pickle, sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.langchain.test_lifecycle import *
        tracefence.record()
        saver, saved = InMemorySaver(), pathlib.Path("saved")
        if saved.exists():
            checkpoints, writes, blobs = pickle.loads(saved.read_bytes())
            saver.storage["t"][""].update(checkpoints), saver.writes.update(writes), saver.blobs.update(blobs)
        request = Command(resume="granted") if saved.exists() else ask()
        approval_graph(saver).invoke(request, {{"configurable": {{"thread_id": "t"}}}})
        saved.write_bytes(pickle.dumps((dict(saver.storage["t"][""]), dict(saver.writes), dict(saver.blobs))))
    """
    run_python(script)
    run_python(script)

    got = [(trace.status, trace.answer) for trace in tracefence.open_log().traces(session="t")]
    assert got == [("success", "granted"), ("interrupted", None)]


@pytest.mark.parametrize("where", ["model", "tool", "group", "retriever"])
def test_a_cancelled_run_leaves_no_span_open(recording, where):
    async def scenario():
        waiting = asyncio.Event()

        async def hang(*args, **kwargs):
            waiting.set()
            await asyncio.sleep(60)

        class HangingModel(Scripted):
            _agenerate = hang

        class HangingRetriever(BaseRetriever):
            _get_relevant_documents = _aget_relevant_documents = hang

        @tool
        async def slow() -> str:
            """Hangs."""
            await hang()

        runnable, request = {
            "model": (create_agent(HangingModel(replies=[])), ask()),
            "tool": (create_agent(Scripted(replies=[ai("", call("slow"))]), [slow]), ask()),
            "group": (
                RunnableParallel(a=HangingModel(replies=[]), b=RunnableLambda(hang), c=HangingRetriever()),
                "q",
            ),
            "retriever": (HangingRetriever(), "q"),
        }[where]
        task = asyncio.create_task(runnable.ainvoke(request))
        await waiting.wait()
        await asyncio.sleep(0.05)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await asyncio.sleep(0.05)

    asyncio.run(scenario())

    trace = latest()
    assert trace.status == trace.spans[-1].status == "cancelled"
    assert all(span.end for span in trace.spans)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_stream_closed_early_keeps_what_it_gave(recording, wrapped):
    before, model = live_objects(), Streaming(replies=[ai("one two three")])
    stream = ((lambda x: x) | model if wrapped else model).stream("q")
    next(stream)
    stream.close()
    del stream

    (span,) = latest().of_kind("llm")
    assert (latest().status, span.status) == ("cancelled", "cancelled")
    assert span.field("output") in ("one ", "one two ")
    assert live_objects() == before


def test_thousands_of_runs_leave_no_state():
    def sometimes(n):
        return 1 / (n % 7)

    before, chain, config = live_objects(), RunnableLambda(sometimes), {"callbacks": [AgentLogHandler()]}
    chain.batch(list(range(5000)), config | {"max_concurrency": 2}, return_exceptions=True)

    assert live_objects() == before
    assert Counter(end["status"] for end in events("chain_end")) == {"success": 4285, "failure": 715}


@pytest.mark.parametrize("passes_context", [False, True])
def test_a_model_called_from_a_thread_pool_is_never_under_a_wrong_parent(recording, passes_context):
    pool, model = ThreadPoolExecutor(1), Scripted(replies=["inner"])

    @tool
    def ask_model() -> str:
        """Uses the pool."""
        run = contextvars.copy_context().run if passes_context else lambda function, text: function(text)
        return pool.submit(run, model.invoke, "q").result().content

    with pool:
        ask_model.invoke({})
        ask_model.invoke({})

    shapes = Counter(tuple(span.kind for span in trace.spans) for trace in tracefence.open_log().traces())
    assert shapes == ({("tool", "llm"): 2} if passes_context else {("tool",): 2, ("llm",): 2})


def test_twenty_async_runs_share_one_handler():
    agent, config = echo_agent(), {"callbacks": [AgentLogHandler()]}
    asyncio.run(agent.abatch([ask(f"q{n}") for n in range(20)], config))

    traces = list(tracefence.open_log().traces())
    assert sorted(trace.question for trace in traces) == sorted(f"q{n}" for n in range(20))
    for trace in traces:
        assert [span.kind for span in trace.steps] == ["chain", "llm", "tool", "llm"]
        assert trace.calls[0]["output_result"] == trace.answer == trace.question


def test_recording_three_ways_at_once_records_once(recording):
    tracefence.record()
    agent = echo_agent().with_config(callbacks=[AgentLogHandler()])
    agent.invoke(ask(), {"callbacks": [AgentLogHandler(".tracefence", output_chars=99)]})

    assert Counter(event["event"] for event in events())["llm_end"] == 2
    assert (len(latest().spans), latest().token_usage) == (7, TokenUsage(20, 10))


def test_a_handler_for_another_folder_gets_a_whole_trace_of_its_own(recording):
    with tracefence.span("outer"):
        echo_agent().invoke(ask(), {"callbacks": [AgentLogHandler("other")]})

    assert (len(latest().spans), len(latest("other").spans)) == (8, 7)
    assert not latest("other").lost_beginning


def test_recording_ends_with_its_block():
    with tracefence.record():
        echo.invoke("in")
    echo.invoke("out")

    assert [end["tool_output"] for end in events("tool_end")] == ["in"]


def test_strict_mode_does_not_run_a_tool_whose_start_is_not_on_disk(tmp_path, caplog):
    ran = []
    (tmp_path / "file").touch()

    @tool
    def act() -> None:
        """Has an effect."""
        ran.append(True)

    with pytest.raises(RecordingError, match="Not a directory"):
        act.invoke({}, {"callbacks": [AgentLogHandler("file/log", write="strict")]})
    assert not ran


PRELUDE = f"""
        import multiprocessing, os, signal, sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.langchain.test_lifecycle import *
"""


@pytest.mark.parametrize("write", ["direct", "background"])
def test_forked_workers_write_every_line_once(write):
    run_python(f"""{PRELUDE}
        tracefence.record(write={write!r})
        agent = echo_agent()
        def work(n):
            agent.invoke(ask(f"q{{n}}"))
        work(20)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.map(work, range(20), chunksize=1)
        work(21)
    """)

    log = tracefence.open_log()
    assert sorted(trace.answer for trace in log.traces()) == sorted(f"q{n}" for n in range(22))
    assert Counter(event["event"] for event in events())["chain_end"] == 22 * 4
    assert log.problems() == []


@pytest.mark.parametrize(
    ("ending", "status"), [("os._exit(0)", 0), ("os.kill(os.getpid(), 9)", -signal.SIGKILL)]
)
def test_a_death_inside_a_tool_loses_nothing_before_it(ending, status):
    script = f"""{PRELUDE}
        tracefence.record()
        @tool
        def fatal(why: str):
            "Ends the process."
            {ending}
        replies = [ai("", call("echo", text="a")), ai("Risky.", call("fatal", why="test"))]
        create_agent(Scripted(replies=replies), [echo, fatal]).invoke(ask())
    """
    run_python(script, status=status)

    trace = latest()
    assert [span.status for span in trace.steps] == [
        "unfinished",
        "success",
        "success",
        "success",
        "unfinished",
    ]
    record = trace.calls[-1]
    assert (record["input_params"], record["thought"], record["end_time"]) == (
        {"why": "test"},
        "Risky.",
        None,
    )
    assert 'fatal(why="test") never ended' in cli("show").stdout


@pytest.mark.parametrize("inline", [False, True])
def test_other_handlers_still_see_a_text_model_start_in_async_code(recording, inline):
    seen = []

    class Theirs(BaseCallbackHandler):
        run_inline = inline

        def on_llm_start(self, serialized, prompts, **kwargs):
            seen.extend(prompts)

    class Extended(AgentLogHandler):
        def on_llm_start(self, *args, **kwargs):
            super().on_llm_start(*args, **kwargs)

    callbacks = [Theirs(), Extended("second"), AgentLogHandler("third")]
    asyncio.run(FakeListLLM(responses=["a"]).abatch(["p", "q"], {"callbacks": callbacks}))

    assert (sorted(seen), latest().answer) == (["p", "q"], "a")
