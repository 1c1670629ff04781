"""Who may read the viewer: a browser that has the token, and no page of another site."""

import ipaddress
import secrets
import socket

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "tracefence_token"
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
_NO_TOKEN = (
    "Open the whole address that `tracefence view` printed, with its token. Each start has a new one.\n"
    "请打开 `tracefence view` 输出的完整地址（含 token）。每次启动的 token 都不同。\n"
)


class Access:
    """Wraps the app. The token in an address is traded for a cookie, so that later addresses are clean.

    A browser sends a host's cookies to all of its ports. So this one is only for the paths under `home`,
    which is random, and which only a page that was let in is told.
    """

    def __init__(self, app: ASGIApp, host: str) -> None:
        self._app = app
        self._host = host.lower()
        self.home = f"/{secrets.token_hex(8)}"
        self.token = secrets.token_urlsafe(24)
        self._ticket: str | None = None

    @property
    def is_local(self) -> bool:
        return _is_loopback(self._host)

    def new_ticket(self) -> str:
        """A token that works once, for a browser's command line, which other users can read."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                if refusal is None and "token" in request.query_params:
                    cookie = f"{COOKIE}={self.token}; Path={self.home}; HttpOnly; SameSite=Lax"
                    headers.append("set-cookie", cookie)
            await send(message)

        await (refusal or self._app)({**scope, "root_path": self.home}, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        if not self._answers_to(host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0]):
            return PlainTextResponse("The viewer does not answer to this host name. See --host.\n", 403)
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}") or (
            is_foreign and headers.get("sec-fetch-dest") != "document"  # a link may be followed
        ):
            return PlainTextResponse("The viewer does not answer pages of another site.\n", 403)
        given = request.query_params.get("token")
        if _is_same(given, self._ticket):
            self._ticket = None
        elif not (_is_same(given, self.token) or _is_same(request.cookies.get(COOKIE), self.token)):
            return PlainTextResponse(_NO_TOKEN, 401)
        return None

    def _answers_to(self, name: str) -> bool:
        """Any other name may be a stranger's, pointed at this machine to read the viewer as their own."""
        if name == self._host or _is_loopback(name):
            return True
        return not self.is_local and (_as_address(name) is not None or name == socket.gethostname().lower())


def _is_same(given: str | None, secret: str | None) -> bool:
    return bool(given and secret and secrets.compare_digest(given.encode(), secret.encode()))


def _is_loopback(name: str) -> bool:
    address = _as_address(name)
    return address.is_loopback if address else name == "localhost"


def _as_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
