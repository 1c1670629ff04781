"""Records real conversations, and replays them with the model server stopped and tools that fail if run.

    python -m benchmarks.replay RUNS.jsonl

RUNS.jsonl is as for benchmarks.conversations. Each conversation is replayed from the log, from the log
under another masking key, and from a test's file. Then each is replayed with one thing changed.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import tracefence
from benchmarks.conversations import calls_in, load, play, play_live
from tests.model_server import ModelServer
from tracefence.masking import MASK
from tracefence.replay_api import find_recording
from tracefence.replaying import ReplayMismatch, files
from tracefence.replaying.requests import Normaliser


def must_not_run(name, arguments):
    raise SystemExit(f"{name} ran")


def without_tags(answers):
    """A replayed answer is the recorded one, so it is masked."""
    return MASK.sub(r"[\g<kind>]", json.dumps(tracefence.redact(answers)))


def replay_all(title, conversations, answers, model, source, live_seconds):
    began, same = time.process_time(), 0
    for conversation, expected in zip(conversations, answers, strict=True):
        with tracefence.replay(**source(conversation)):
            same += without_tags(play(conversation, model, must_not_run)) == without_tags(expected)
    ratio = (time.process_time() - began) / live_seconds
    print(f"{title}: {same} of {len(answers)} give the same answers, in {ratio:.2f} of the recorded CPU time")


def with_another_prompt(conversation, model, traces):
    system, *rest = conversation["messages"]
    changed = conversation | {"messages": [system | {"content": system["content"] + "Be brief."}, *rest]}
    return changed, model, ("prompt", traces[0].of_kind("llm")[0])


def with_another_schema(conversation, model, traces):
    class Changed(type(model)):
        def bind_tools(self, tools, **options):
            schema = tools[-1].args_schema | {"properties": {"reason": {"type": "string"}}}
            return super().bind_tools(
                [*tools[:-1], tools[-1].model_copy(update={"args_schema": schema})], **options
            )

    changed = Changed(model="gpt-4o", base_url=model.openai_api_base, api_key="none")
    return conversation, changed, ("tools", traces[0].of_kind("llm")[0])


def with_another_argument(conversation, model, traces):
    """In the middle one of its tool calls, as by a middleware that rewrites arguments."""
    calls = [span for trace in traces for span in trace.of_kind("tool")]
    target, seen = calls[len(calls) // 2], []

    class Changed(type(model)):
        def invoke(self, *arguments, **options):
            reply = super().invoke(*arguments, **options)
            for call in reply.tool_calls:
                seen.append(call)
                if len(seen) == len(calls) // 2 + 1:
                    call["args"] = call["args"] | {next(iter(call["args"]), "note"): "changed"}
            return reply

    changed = Changed(model="gpt-4o", base_url=model.openai_api_base, api_key="none")
    return conversation, changed, ("arguments", target)


def change_all(change, conversations, model, folder):
    right, log = 0, tracefence.open_log(folder)
    for original in conversations:
        traces = list(log.traces(session=original["id"], oldest_first=True))
        conversation, changed_model, (aspect, span) = change(original, model, traces)
        try:
            with tracefence.replay(session=original["id"], dir=folder):
                play(conversation, changed_model, must_not_run)
        except ReplayMismatch as found:
            right += (found.aspect, found.trace_id, found.step) == (aspect, span.trace_id, span.number)
    print(f"{change.__name__.replace('_', ' ')}: {right} of {len(conversations)} stop at the right step")


def measure(conversations, folder):
    log = folder / "log"
    os.environ["TRACEFENCE_KEY"] = "the key of the first machine"
    began = time.process_time()
    with tracefence.record(log):
        answers = list(play_live(conversations))
    live_seconds = time.process_time() - began
    with ModelServer(None) as server:
        model = server.client(max_retries=0)

    def from_log(conversation):
        return {"session": conversation["id"], "dir": log}

    def from_file(conversation):
        return {"trace": folder / f"{conversation['id']}.json", "dir": log}

    for each in conversations:
        files.save(find_recording(None, each["id"], log), from_file(each)["trace"], Normaliser())
    ratio = sum(file.stat().st_size for file in folder.glob("*.json")) / len(json.dumps(conversations))
    print(f"the test files are {ratio:.2f} times the size of the conversations themselves")

    replay_all("from the log", conversations, answers, model, from_log, live_seconds)
    os.environ["TRACEFENCE_KEY"] = "the key of another machine"
    replay_all("under another key", conversations, answers, model, from_log, live_seconds)
    replay_all("from test files", conversations, answers, model, from_file, live_seconds)
    with_tools = [conversation for conversation in conversations if calls_in(conversation)]
    change_all(with_another_prompt, conversations, model, log)
    change_all(with_another_schema, with_tools, model, log)
    change_all(with_another_argument, with_tools, model, log)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs")
    conversations = load(parser.parse_args().runs)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        measure(conversations, Path(folder))


if __name__ == "__main__":
    main()
