"""Writes a day's log of many tool calls, about 3 KB each, through the real recorder.

python -m benchmarks.big_log DIR --calls 2000000
python -m benchmarks.big_log DIR --calls 100000 --runs-per-process 1     # 20,000 small segments
python -m benchmarks.big_log DIR --calls 10000 --calls-per-run 10000     # one long trace
"""

import argparse
import random
import time
from unittest import mock

from tracefence.recorder.chain_span import ChainSpan
from tracefence.recorder.core import Recorder
from tracefence.recorder.labels import Labels
from tracefence.recorder.model_span import ModelSpan
from tracefence.recorder.tool_span import Request, ToolSpan
from tracefence.settings import load_settings
from tracefence.store.compress import compress
from tracefence.store.housekeeping import Housekeeper, uncompressed_closed_segments

TOOLS = [
    f"{verb}_{noun}" for verb in ("get", "find", "list", "update") for noun in ("order", "user", "refund")
]
RARE_WORD = "鹦鹉"  # in one result of every 20,000


def corpus(rng):
    words = ["".join(rng.choices("etaoinshrdlcumwfgypb", k=rng.randint(2, 9))) for _ in range(5000)]
    words += [
        "".join(rng.choices("订单用户退款查询物流地址金额状态时间商品发票客服", k=2)) for _ in range(300)
    ]
    return " ".join(rng.choices(words, k=2_000_000))


def write_run(recorder, rng, text, number, calls):
    session = number // 3
    question = {"role": "user", "content": f"Where is order {number}? 订单到哪里了？"}
    root = ChainSpan(recorder, None, "support", Labels(f"chat-{session}", f"user-{session % 100_000}"))
    root.start({"messages": [question]})
    model = ModelSpan(recorder, root, "ChatOpenAI")
    model.model, model.provider = rng.choice(["gpt-4o", "deepseek-chat"]), "openai"
    model.start([{"role": "system", "content": text[:3000]}, question], TOOLS)
    model.outcome.output = {"role": "assistant", "content": "I will look it up."}
    model.outcome.token_usage = {"input": rng.randint(800, 12_000), "output": rng.randint(10, 300)}
    model.end(duration_ms=round(rng.lognormvariate(6.5, 0.5), 3))
    for index in range(calls):
        tool = ToolSpan(recorder, root, rng.choice(TOOLS))
        tool.call_id, tool.version = f"call_{index}", rng.choice(["1.0", "1.1"])
        arguments = {"order": f"A{number}", "page": index}
        tool.start(
            arguments, Request(tool.call_id, tool.raw_name, arguments, "I will look it up.", model.reply)
        )
        start = rng.randrange(len(text) - 3000)
        tool.outcome.output = text[start : start + rng.randint(300, 1700)]
        if rng.random() < 1 / 20_000:
            tool.outcome.output += RARE_WORD
        if rng.random() < 0.02:
            tool.outcome.fail("The order service is unavailable.")
        tool.end(duration_ms=round(rng.lognormvariate(3.5, 0.8), 3))
    root.outcome.output = f"Order {number} arrives tomorrow."
    root.end()


def write_log(folder, calls, calls_per_run=5, runs_per_process=None):
    rng, runs = random.Random(0), calls // calls_per_run
    text, settings = corpus(rng), load_settings(dir=folder)
    recorder, real_time, day = Recorder(settings), time.time_ns, 86_400 * 10**9
    lag = 0
    with (
        mock.patch.dict(vars(time), time_ns=lambda: real_time() - lag),
        mock.patch.object(Housekeeper, "wake"),  # done once, below
    ):
        for number in range(runs):
            lag = day - day * (number + 1) // runs
            write_run(recorder, rng, text, number, calls_per_run)
            if runs_per_process and (number + 1) % runs_per_process == 0:
                recorder.close()
                recorder = Recorder(settings)
        recorder.close()
    for segment in uncompressed_closed_segments(settings.dir)[:-1]:
        compress(segment)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--calls", type=int, default=2_000_000)
    parser.add_argument("--calls-per-run", type=int, default=5)
    parser.add_argument("--runs-per-process", type=int)
    write_log(**vars(parser.parse_args()))
