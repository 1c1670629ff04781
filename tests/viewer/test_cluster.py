import urllib3

import tracefence
from tests.ship.conftest import cluster  # noqa: F401 - a fixture
from tests.support import cli
from tests.viewer.runs import record_refund


def test_every_page_also_shows_a_log_in_a_cluster(cluster, serve):  # noqa: F811
    with tracefence.record():
        a, b = (record_refund(order, session_id="chat").trace_id for order in ("A1024", "A1025"))
    cli("ship", cluster.url)
    cluster.hits("tool-calls")  # makes what was shipped searchable
    viewer = serve(cluster.url)
    expected = {
        "/?grouped=1": "2 turns",
        "/?q=A1025": "<mark>A1025</mark>",
        f"/runs/{b}?step=8": f'href="{viewer.access.home}/runs/{a}"',
        f"/runs/{b}/pane?step=8": "你是售后客服。",
        f"/runs/{b}/export?": "Denied by the guard",
        f"/compare?run={a}&run={b}": "2 differences",
        "/overview?since=24h": "$0.0228",
        "/pulse?": "2 ",
    }

    for path, text in expected.items():
        page = urllib3.request("GET", f"{viewer.origin}{path}&token={viewer.access.token}")
        assert page.status == 200, path
        assert text in page.data.decode(), path
