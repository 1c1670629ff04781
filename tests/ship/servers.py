"""Servers on loopback that stand between the product and the cluster, or in place of a collector."""

import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

HANG_UP = (0, b"")


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def is_bulk(self):
        return self.path.startswith("/_bulk")

    def actions(self):
        """Those of a bulk request, each with its document."""
        lines, found = iter(self.body.splitlines(keepends=True)), []
        for line in lines:
            found.append(line if line.startswith(b'{"delete"') else line + next(lines))
        return found


def forward(url, request):
    headers = {"Content-Type": request.headers["Content-Type"]}
    try:
        reply = urllib3.request(
            request.method,
            url + request.path,
            body=request.body or None,
            headers=headers,
            retries=False,
            timeout=120,
        )
    except urllib3.exceptions.HTTPError:
        return HANG_UP
    return reply.status, reply.data


def refuse_items(url, request, is_refused, status, kind):
    """Pass on only some of a bulk request, and answer for the rest as a cluster that refuses them does."""
    actions = request.actions()
    refused = [is_refused(action) for action in actions]
    passed = b"".join(action for action, no in zip(actions, refused, strict=True) if not no)
    code, body = forward(url, request._replace(body=passed)) if passed else (200, b'{"items": []}')
    if code != 200:
        return code, body
    results = iter(json.loads(body)["items"])
    refusal = {"index": {"status": status, "error": {"type": kind, "reason": "not now"}}}
    return 200, json.dumps({"items": [refusal if no else next(results) for no in refused]}).encode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Loopback(ThreadingHTTPServer):
    """`answer(request)` gives the status, the body and perhaps headers."""

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests = answer, []
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        size = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, dict(self.headers), self.rfile.read(size))
        if len(request.body) < size:
            return
        self.server.requests.append(request)
        status, body, *headers = self.server.answer(request)
        if status:
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers[0] if headers else {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *arguments):
        pass
