"""What the tool's outputs are cut from. Prose is easy on a masker; real tool output looks like the others."""

import json
import random
import re
import sysconfig
import uuid
from pathlib import Path

SIZE = 1_000_000


def _repeat(make):
    rng, pieces, size = random.Random(0), [], 0
    while size < SIZE:
        pieces.append(make(rng))
        size += len(pieces[-1])
    return "".join(pieces)


def _record(rng):
    fields = {
        "id": str(uuid.UUID(int=rng.getrandbits(128))),
        "order_no": f"2027{rng.randrange(10**12):012d}",
        "created_at": rng.randrange(1_700_000_000_000, 1_800_000_000_000),
        "sku": f"SKU-{rng.randrange(10**6)}",
        "status": rng.choice(["paid", "shipped", "refunded"]),
        "amount": round(rng.uniform(1, 999), 2),
    }
    return json.dumps(fields) + ",\n"


def _chinese(rng):
    words = re.findall("..", "我们客户订单退款物流已经可以需要根据政策商品发票系统问题处理时间的话了解在于")
    number = f"{rng.randrange(1, 400)}天" * (rng.random() < 0.2)
    return "".join(rng.choices(words, k=rng.randint(4, 12))) + number + rng.choice("，，。；\n")


def _personal(rng):
    """A support desk's notes, with a phone number or an address about every 400 characters."""
    contact = rng.choice(
        [f"电话 138{rng.randrange(10**8):08d}", f"mail user{rng.randrange(10**5)}@example.com"]
    )
    return "".join(_chinese(rng) for _ in range(8)) + f" {contact} " + _record(rng)


def _code():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text(encoding="utf-8") for file in files)[:SIZE]


TEXTS = {
    "prose": lambda: "",  # the workload's own
    "json": lambda: _repeat(_record),
    "chinese": lambda: _repeat(_chinese),
    "code": _code,
    "personal": lambda: _repeat(_personal),
}
