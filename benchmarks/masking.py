"""How fast masking is: `python benchmarks/masking.py [FILE ...]`, where each FILE is more text to time.

If langsmith is installed, its secret anonymizer, which masks credentials only, is timed in the same run.
"""

import json
import os
import random
import sys
import sysconfig
import time
import uuid
from pathlib import Path
from pydoc_data.topics import topics

os.environ.setdefault("TRACEFENCE_KEY", "benchmark")

from tracefence.masking import Masker, Walk, redact
from tracefence.settings import Settings

SIZE = 2_000_000
CALL = 20_000  # characters a call, as in a large tool result
REPETITIVE = [
    *["a", "1", "123-", "a@b.", "sk-", "eyJ", "key=", "password=", "card", "密码是", "\\", "１"],
    '{"card":',
    "-----BEGIN " + "PRIVATE KEY-----",
]


def in_calls(text):
    return [text[start : start + CALL] for start in range(0, len(text), CALL)]


def samples():
    rng = random.Random(0)

    def digits(count):
        return "".join(rng.choices("0123456789", k=count))

    def record():
        return {
            "id": str(uuid.UUID(int=rng.getrandbits(128))),
            "sha": rng.randbytes(20).hex(),
            "created": int("17" + digits(11)),
            "updated_at": f"2025-03-{rng.randint(10, 28)}T10:{rng.randint(10, 59)}:07+00:00",
            "order_no": "2025" + digits(14),
            "url": f"https://api.example.com/v1/items/{digits(7)}",
            "price": round(rng.random() * 500, 2),
            "status": rng.choice(["paid", "shipped", "returned"]),
        }

    words = "我们 用户 订单 查询 系统 已经 可以 需要 处理 结果 数据 退款 物流 的 了 在 是 ， 。 3天 API"
    chinese = "".join(rng.choices([*words.split() * 20, "手机", "密码"], k=SIZE // 5))
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    customers = (
        {**record(), "name": "张伟", "mobile": "138" + digits(8), "email": f"user{digits(5)}@example.com"}
        for _ in range(SIZE // 350)
    )
    yield "prose", "\n".join(topics.values())
    yield "JSON full of ids", json.dumps([record() for _ in range(SIZE // 280)])
    yield "code", "".join(file.read_text("utf-8") for file in library)
    yield "Chinese", chinese
    yield "Chinese, escaped in JSON", [json.dumps(piece) for piece in in_calls(chinese)]
    yield "customer records", json.dumps(list(customers), ensure_ascii=False)
    for name in sys.argv[1:]:
        yield Path(name).name, Path(name).read_text("utf-8")


def seconds(function, inputs, rounds=5):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        for each in inputs:
            function(each)
        times.append(time.process_time() - start)
    return min(times)


def langsmith_anonymizer():
    try:
        from langsmith.anonymizer import create_secret_anonymizer
    except ImportError:
        return None
    return create_secret_anonymizer(cache=False)  # a cache would answer every round but the first


def main():
    masker, peer = Masker(Settings()), langsmith_anonymizer()
    print(f"{'':26}{'MB/s':>8}{'times LangSmith':>18}")
    for name, text in samples():
        calls = in_calls(text) if isinstance(text, str) else text
        megabytes = sum(len(call.encode()) for call in calls) / 1e6
        ours = seconds(masker.text, calls)
        ratio = f"{seconds(peer, calls, rounds=2) / ours:.1f}" if peer else "-"
        print(f"{name:26}{megabytes / ours:8.0f}{ratio:>18}")

    print(f"\n{'small values':26}{'µs':>8}")
    message = {"role": "user", "content": "Where is my order?", "id": "m1", "tags": ["a", "b"], "step": 3}
    walk = Walk(masker)
    key, prose = "sk-" + uuid.uuid4().hex, topics["while"].encode("ascii", "ignore").decode() * 5
    prose = prose[:2000]
    for name, function, inputs in [
        ("a string seen before", masker.text, ["langgraph_node"] * 20_000),
        ("a new UUID", masker.text, [str(uuid.uuid4()) for _ in range(20_000)]),
        ("2 KB with one key", masker.text, [f"run {n} key {key}\n{prose}" for n in range(2000)]),
        ("a dict of five keys", walk.value, [message] * 20_000),
        ("redact(a sentence)", redact, [f"Order {n} has shipped." for n in range(20_000)]),
    ]:
        print(f"{name:26}{seconds(function, inputs) / len(inputs) * 1e6:8.2f}")

    print(f"\n{'repeated':32}{'s for 10 MB':>12}{'times 1 MB':>12}")
    for unit in REPETITIVE:
        small, large = (unit * (size // len(unit.encode())) for size in (10**6, 10**7))
        time_of_large = seconds(masker.text, [large], rounds=1)
        print(
            f"{unit!a:32}{time_of_large:12.2f}{time_of_large / seconds(masker.text, [small], 1):12.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
