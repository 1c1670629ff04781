import os
import shutil
import threading

import pytest
import urllib3
from playwright.sync_api import expect, sync_playwright

import tracefence
from tests.viewer.browser import launch
from tracefence.viewer.access import COOKIE
from tracefence.viewer.server import Viewer

PATIENCE = 20_000  # milliseconds; only a busy machine needs them

expect.set_options(timeout=PATIENCE)


@pytest.fixture
def serve():
    """Starts a viewer, by default of ./.tracefence."""
    started = []

    def serve(place=None, **options):
        log = tracefence.open_log(place)
        viewer = Viewer(log, **{"port": 0} | options)
        thread = threading.Thread(target=viewer.serve)
        thread.start()
        started.append((log, viewer, thread))
        return viewer

    yield serve
    for log, viewer, thread in started:
        viewer.stop()
        thread.join()
        log.close()


@pytest.fixture
def viewer(serve):
    return serve()


@pytest.fixture
def get(viewer):
    def get(path, method="GET", **headers):
        headers = {"cookie": f"{COOKIE}={viewer.access.token}"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        return urllib3.request(method, viewer.origin + path, headers=headers, redirect=False)

    return get


# Playwright keeps an event loop running in this thread, so it must not outlive the tests that use it.
@pytest.fixture(scope="package")
def browser():
    if not (shutil.which("chromium") or os.environ.get("CI")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def visit(browser, viewer):
    """Opens a page. The test fails on a console error, a dialog, or a request to anywhere else."""
    contexts, faults = [], []

    def visit(path="/", *, may_log=None, **options):
        is_file = path.startswith("file:")
        context = browser.new_context(
            **{"locale": "en-US", "viewport": {"width": 1280, "height": 720}} | options
        )
        contexts.append(context)
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        own = (path, "data:") if is_file else viewer.origin + "/"
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("console", lambda said: (may_log and may_log in said.text) or faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        token = f"{'&' if '?' in path else '?'}token={viewer.access.token}"
        page.goto(path if is_file else viewer.origin + path + token)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
