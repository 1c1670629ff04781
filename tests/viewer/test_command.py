import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import urllib3

from tests.support import cli, run_python, start_python
from tests.viewer.runs import record_plain, record_refund

MAIN = """
    import signal
    from tracefence.cli.main import main
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    main()
"""


@contextmanager
def viewing(*arguments, **environment):
    with start_python(MAIN, "view", "--port", 0, *arguments, env=os.environ | environment) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_view_prints_an_address_that_works_and_stops_quietly():
    with viewing("--no-browser") as (process, url):
        assert b"No runs yet" in urllib3.request("GET", url).data
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=30)

    assert said.splitlines() == [f"tracefence: Showing {Path('.tracefence').resolve()}. Ctrl-C stops."]
    assert not Path(".tracefence").exists()


def test_ctrl_c_does_not_wait_for_a_page_that_is_still_being_made(recording):
    record_plain("hello")
    Path("tracefence.toml").write_text('[check]\nrules = ["endless.py"]\n')
    rule = "import time, tracefence\nendless = tracefence.rule('endless')(lambda case: time.sleep(600))\n"
    Path("endless.py").write_text(rule)

    with viewing("--no-browser") as (process, url):
        begun = urllib3.request("GET", f"{url}&q=hello", preload_content=False)
        assert b"<!doctype html>" in begun.read(100)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 130


def test_view_opens_the_named_run_in_the_browser(recording, tmp_path):
    trace_id = record_plain("the one")
    browser = tmp_path / "browser"
    browser.write_text(f"#!{sys.executable}\nimport sys\nprint(sys.argv[1], flush=True)\n")
    browser.chmod(0o700)

    with viewing(trace_id[:6], BROWSER=str(browser)) as (process, printed):
        opened = process.stdout.readline().strip()
        assert opened != printed
        assert opened.partition("?")[0].endswith(f"/runs/{trace_id}")
        assert b"the one" in urllib3.request("GET", opened).data


def test_a_run_that_is_not_there_stops_the_command(recording):
    record_plain("hello")

    assert "No trace id" in cli("view", "zzzz", "--no-browser", status=2).stderr


def test_the_first_page_does_not_wait_for_the_prices(recording):
    record_refund()

    run_python("""
        import sys, threading, tracefence, urllib3
        from tracefence.viewer.server import Viewer
        viewer = Viewer(tracefence.open_log(), port=0)
        threading.Thread(target=viewer.serve, daemon=True).start()
        assert b"data-pending" in urllib3.request("GET", viewer.url()).data
        assert "genai_prices" not in sys.modules
    """)
