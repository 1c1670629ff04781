"""What the tests share: a scripted model, the command line, and the log as plain JSON."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pyzstd
from click.testing import CliRunner
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

import tracefence
from tracefence.cli.main import main

ROOT = Path(__file__).parent.parent


class Scripted(BaseChatModel):
    """Gives the reply that follows those already in the prompt, so concurrent runs can share it."""

    replies: list
    model_name: str = "scripted"

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def next_reply(self, messages):
        reply = self.replies[sum(isinstance(message, AIMessage) for message in messages)]
        reply = reply(messages) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        return AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self.next_reply(messages))])


class Streaming(Scripted):
    """Word by word, with the calls and the usage on the last chunk."""

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self.next_reply(messages)
        words = reply.content.split(" ")
        for word in [word + " " for word in words[:-1]] + words[-1:]:
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        last = AIMessageChunk("", tool_calls=reply.tool_calls, usage_metadata=reply.usage_metadata)
        yield ChatGenerationChunk(message=last)


def call(name, call_id="call_1", /, **args):
    return {"name": name, "args": args, "id": call_id}


def ai(text="", *calls, tokens=(10, 5), **fields):
    usage = tokens and {"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)}
    return AIMessage(text, tool_calls=list(calls), **{"usage_metadata": usage} | fields)


def ask(question="What is the weather?"):
    return {"messages": [{"role": "user", "content": question}]}


def segment_paths(folder=".tracefence"):
    """Each segment once, though one that is being compressed exists in both forms."""
    names = {path.name.removesuffix(".zst") for path in Path(folder).glob("*.jsonl*") if path.name[0] != "."}
    return [Path(folder, name) for name in sorted(names)]


def raw_log(folder=".tracefence"):
    def read(path):
        try:
            return path.read_bytes()
        except FileNotFoundError:
            return pyzstd.decompress(Path(f"{path}.zst").read_bytes())

    return b"".join(map(read, segment_paths(folder)))


def strict_json(line):
    def refuse(constant):
        raise ValueError(constant)

    return json.loads(line, parse_constant=refuse)


def events(kind=None, folder=".tracefence"):
    lines = [strict_json(line) for line in raw_log(folder).decode().splitlines()]
    return [line for line in lines if kind in (None, line["event"])]


def latest(folder=None):
    return tracefence.open_log(folder).trace()


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return [strict_json(line) for line in cli(*arguments, status=status).stdout.splitlines()]


def start_python(code, *arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)], **pipes | options
    )


def run_python(code, *arguments, status=0, **options):
    with start_python(code, *arguments, **options) as process:
        try:
            stdout, stderr = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(code, status, stdout, stderr)
