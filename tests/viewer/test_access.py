import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
from playwright.sync_api import expect

from tests.support import raw_log
from tests.viewer.runs import record_plain
from tracefence.errors import TracefenceError


def test_every_address_needs_the_token(recording, viewer, get):
    run = f"/runs/{record_plain('the question')}"

    for path in (
        "/",
        "/overview",
        "/compare",
        "/pulse",
        "/static/viewer.js",
        run,
        f"{run}/pane",
        f"{run}/export",
    ):
        for suffix in ("", "?token=", "?token=wrong", "?token=%E4%B8%AD"):
            refused = urllib3.request("GET", viewer.origin + path + suffix)
            assert refused.status == 401, path
            assert b"the question" not in refused.data
            assert "set-cookie" not in refused.headers
        assert get(path).status == 200, path


def test_the_token_is_traded_for_a_cookie_that_scripts_cannot_read(viewer):
    first = urllib3.request("GET", viewer.url())
    cookie, *attributes = first.headers["set-cookie"].split("; ")

    assert "HttpOnly" in attributes
    assert viewer.access.token.encode() not in first.data
    assert urllib3.request("GET", viewer.origin, headers={"cookie": cookie}).status == 200
    assert urllib3.request("GET", viewer.origin, headers={"cookie": cookie + "x"}).status == 401


def test_another_server_on_this_machine_is_not_sent_the_token(recording, viewer, visit):
    record_plain("the question")
    cookies = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers.get("cookie", ""))
            self.send_response(200)
            self.end_headers()

    page = visit()
    page.get_by_text("the question").click()
    page.reload()
    expect(page.locator("h1")).to_have_text("the question")

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever).start()
        try:
            page.context.new_page().goto(f"http://127.0.0.1:{neighbour.server_port}/runs/")
        finally:
            neighbour.shutdown()
    assert set(cookies) == {""}


def test_the_path_that_the_cookie_is_for_is_told_only_to_who_has_the_token(viewer):
    refused = urllib3.request("GET", viewer.origin, redirect=False)

    assert viewer.access.home not in f"{viewer.url(once=True)} {refused.headers} {refused.data}"
    assert urllib3.request("GET", viewer.origin + viewer.access.home + "/").status == 401


def test_the_address_for_the_browsers_command_line_works_once(viewer):
    once = viewer.url(once=True)

    assert viewer.access.token not in once
    assert [urllib3.request("GET", once).status for _ in range(2)] == [200, 401]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000"}, 200),  # the near end of an SSH tunnel
        ({"host": "[::1]:9000"}, 200),
        ({"host": "other.test"}, 403),
        ({"host": "localhost.other.test"}, 403),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec_fetch_site": "same-site", "sec_fetch_dest": "script"}, 403),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "iframe"}, 403),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}, 200),
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(get, headers, status):
    assert get("/", **headers).status == status


def test_on_every_address_it_answers_to_addresses_and_the_machines_name_only(viewer, get):
    viewer.access._host = "0.0.0.0"  # as after --host, while the test stays on loopback

    hosts = ("192.0.2.7:7433", socket.gethostname(), "other.test")
    assert [get("/", host=host).status for host in hosts] == [200, 200, 403]


def test_it_only_reads(recording, get):
    path = f"/runs/{record_plain('hello')}"
    before = raw_log()

    assert {get(path, method).status for method in ("POST", "PUT", "PATCH", "DELETE")} == {405}
    assert get(path).status == 200
    assert raw_log() == before


@pytest.mark.parametrize("path", ["/", "/nowhere", "/static/viewer.css", "/?status=wrong"])
def test_every_answer_has_a_strict_policy(get, path):
    headers = get(path).headers

    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["referrer-policy"] == "no-referrer"


def test_it_listens_on_loopback_and_each_start_has_its_own_token(serve):
    one, other = serve(port=None), serve(port=None)

    assert one.origin.startswith("http://127.0.0.1:")
    assert one.origin != other.origin
    assert urllib3.request("GET", f"{one.origin}/?token={other.access.token}").status == 401


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(serve):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(TracefenceError, match="already in use"),
    ):
        serve(port=taken.getsockname()[1])
