"""Nothing lost and nothing twice, whatever happens on the way. It restarts a server, so it has its own."""

import random
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import urllib3

import tracefence
from tests.ship.cluster import Cluster, required, wait_until
from tests.ship.servers import HANG_UP, forward, free_port, refuse_items
from tests.support import ROOT, cli, raw_log, start_python

HOSTS, SHAPES, STAGES = ("a", "b", "c"), 1002, 4

WRITER = """
    import sys, tracefence

    host, shapes, stages = map(int, sys.argv[2:])
    values = [1, "one", 1.5, None, True, [1, "a", {}], {"": {"a.b": 1, "a": 2}}]
    values += ["2027-01-01", 10**30, "中" * 20_000]
    tracefence.record(sys.argv[1], segment_size="100kB")
    numbers = range(host, shapes, 3)
    for stage in range(stages):
        input()
        for number in numbers[stage::stages]:
            arguments = {f"field_{number}": number, "shared": values[number % 10]}
            arguments["_id"] = {"." * (number % 3): []}
            with tracefence.span("agent"), tracefence.span("tool", kind="tool", input=arguments) as step:
                step.output = str(number)
        print(flush=True)
"""


class OwnServer:
    def __init__(self):
        self._home, self._port = required("TEST_OPENSEARCH_HOME"), free_port()
        self._state = Path(tempfile.mkdtemp())  # pytest's folder is closed to the user that it runs as
        self.url = f"http://127.0.0.1:{self._port}"

    def start(self):
        command = [ROOT / ".ci/opensearch", self._home, self._state, str(self._port)]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self._is_up, 300)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def remove(self):
        self.kill()
        shutil.rmtree(self._state)

    def _is_up(self):
        assert self._process.poll() is None, "OpenSearch did not start"
        with suppress(urllib3.exceptions.HTTPError):
            path = "_cluster/health?wait_for_status=green&timeout=1s"
            return urllib3.request("GET", f"{self.url}/{path}", retries=False).status == 200


@pytest.fixture
def server():
    server = OwnServer()
    try:
        server.start()
        yield server
    finally:
        server.remove()


def test_three_writers_and_their_shippers_survive_everything(server, serve):
    cluster, dice, met = Cluster(server.url), random.Random(8), Counter()
    cluster.configure(flush_interval="0.1s", batch_records=100, retry_for="5min")
    victims = []

    def meddle(request):
        fault = dice.choice(["none"] * 3 + ["lost reply", "429", "some 429"]) if request.is_bulk else "none"
        if victims and request.is_bulk and b"-log-lines-" in request.body and victims[0][0] in request.body:
            forward(server.url, request)
            victims.pop()[1].kill()  # after the cluster has the batch, and before the checkpoint does
            return HANG_UP
        met[fault] += 1
        if fault == "429":
            return 429, b""
        if fault == "some 429":
            return refuse_items(server.url, request, lambda _: dice.random() < 0.3, 429, "rejected_execution")
        answer = forward(server.url, request)
        met["server away"] += answer == HANG_UP
        return HANG_UP if fault == "lost reply" else answer

    proxy = serve(meddle)
    with ExitStack() as exits:

        def start(code, *arguments, **options):
            process = exits.enter_context(start_python(code, *arguments, **options))
            exits.callback(process.kill)
            return process

        def start_shipper(host):
            return start(
                "from tracefence.cli.main import main; main()", "ship", "-f", "--dir", host, proxy.url
            )

        def write_a_stage():
            for writer in writers:
                print(file=writer.stdin, flush=True)
            for writer in writers:
                assert writer.stdout.readline(), writer.stderr.read()

        writers = [start(WRITER, h, n, SHAPES, STAGES, stdin=subprocess.PIPE) for n, h in enumerate(HOSTS)]
        shippers = [start_shipper(host) for host in HOSTS]
        write_a_stage()
        wait_until(lambda: list(Path("a").glob("shipped-*")), 300)

        victims.append((tracefence.open_log("a").source.segments()[0].writer.encode(), shippers[0]))
        write_a_stage()
        assert shippers[0].wait(300) == -9
        start_shipper("a"), start_shipper("a")

        server.kill()
        write_a_stage()
        wait_until(lambda: met["server away"])
        server.start()

        write_a_stage()
        for host, writer in zip(HOSTS, writers, strict=True):
            assert writer.wait(60) == 0
            cli("ship", "--dir", host, proxy.url)

    assert all(met[fault] for fault in ("lost reply", "429", "some 429"))
    expected = {call["span_id"]: call for host in HOSTS for call in tracefence.open_log(host).calls()}
    arrived = cluster.calls()
    assert sorted(int(call["output_result"]) for call in arrived) == list(range(SHAPES))
    assert all(expected[call["span_id"]].items() <= call.items() for call in arrived)
    lines = [line for host in HOSTS for line in raw_log(host).splitlines()]
    assert Counter(cli("export", "--from", server.url).stdout_bytes.splitlines()) == Counter(lines)
    assert cluster.request("GET", f"{cluster.prefix}-log-lines-*/_count")["count"] == len(lines)
    assert len(cluster.hits("log-traces", {"term": {"status": "success"}})) == SHAPES
    cli("verify", "--from", server.url)
