import threading

import tracefence
from tests.ship.cluster import wait_until
from tests.ship.sample import record_runs, run
from tests.ship.servers import HANG_UP
from tests.support import cli, raw_log, run_python


def test_runs_arrive_while_the_agent_goes_on_and_the_rest_when_it_stops(cluster):
    cluster.configure(flush_interval="0.1s", exit_timeout="60s")
    with tracefence.record(ship=cluster.url):
        run()
        wait_until(cluster.has_calls)
        run()
    assert cli("export", "--from", cluster.url).stdout_bytes == raw_log()
    assert "tracefence-shipper" not in [thread.name for thread in threading.enumerate()]


def test_a_script_and_its_forked_workers_ship_everything_as_they_exit(cluster):
    cluster.configure(flush_interval="0.2s", exit_timeout="60s")
    code = """
        import multiprocessing, sys, tracefence

        @tracefence.trace(kind="tool")
        def work(number):
            return number

        tracefence.record(ship=sys.argv[1])
        work(0)
        workers = [multiprocessing.get_context("fork").Process(target=work, args=(n,)) for n in (1, 2, 3)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    """
    assert "tracefence:" not in run_python(code, cluster.url).stderr
    assert sorted(call["output_result"] for call in cluster.calls()) == ["0", "1", "2", "3"]
    cli("verify", "--from", cluster.url)


def test_a_server_that_hangs_holds_up_neither_the_agent_nor_its_exit(cluster, proxy, caplog):
    cluster.configure(exit_timeout="0.2s")
    released = threading.Event()
    server = proxy(lambda request: released.wait(60) and HANG_UP)
    with tracefence.record(ship=server.url):
        run()
        wait_until(lambda: server.requests)
        run()
    assert "did not finish in time" in caplog.text
    released.set()
    wait_until(lambda: "tracefence-shipper" not in [thread.name for thread in threading.enumerate()])
    cli("ship", cluster.url)
    assert len(cluster.calls()) == 2


def test_a_server_that_is_gone_is_not_waited_for_at_exit(serve, caplog):
    record_runs(ship=serve(lambda request: HANG_UP).url, shipping={"exit_timeout": "1h"})
    assert "Cannot reach" in caplog.text
    assert "The log is safe" in caplog.text


def test_a_fault_in_the_settings_never_reaches_the_agent(serve, caplog, monkeypatch):
    monkeypatch.setenv("TRACEFENCE_CLUSTER_USER", "me")
    assert len(record_runs(2, ship=serve(lambda request: HANG_UP).url)) == 2
    assert caplog.text.count("Set both") == 1
