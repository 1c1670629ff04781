"""What a run would cost if looking at its steps were free.

This handler masks each tool's output, and then hashes, chains and writes lines that were made beforehand.
"""

import itertools
import json
import tempfile

from langchain_core.callbacks import BaseCallbackHandler

from tracefence.events.codec import content_hash, decode_line
from tracefence.langchain import AgentLogHandler
from tracefence.masking import Masker
from tracefence.settings import load_settings
from tracefence.store.writer import Writer


class Floor(BaseCallbackHandler):
    run_inline = True

    def __init__(self, path):
        settings = load_settings(dir=path)
        self.masker = Masker(settings)
        self.writer = Writer(settings, self.masker.key_id, {}, None)

    def prepare(self, workload):
        """Learn the lines that each callback writes, from the second of two recorded runs."""
        lines, appends = [], [[]]
        with tempfile.TemporaryDirectory() as folder:
            handler = AgentLogHandler(folder, sink=lines.append)
            workload.run([handler])
            lines.clear()
            workload.run([handler])
        for line in lines:
            appends[-1].append(decode_line(json.dumps(line, ensure_ascii=False, separators=(",", ":"))))
            if line["event"].endswith(("_start", "_end")):
                appends.append([])
        self.appends = itertools.cycle(appends[:-1])

    def write(self, *args, **kwargs):
        lines = next(self.appends)
        for line in lines:
            if value := getattr(line, "value", None):
                content_hash(value)
        self.writer.append(lines)

    def on_tool_end(self, output, **kwargs):
        self.masker.text(output.content)
        self.write()

    on_chain_start = on_chain_end = on_chat_model_start = on_llm_end = on_tool_start = write
