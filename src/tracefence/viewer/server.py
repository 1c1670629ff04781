"""The listening socket, and the server behind it."""

import socket

import uvicorn

from tracefence.errors import TracefenceError
from tracefence.log import Log
from tracefence.viewer.access import Access
from tracefence.viewer.routes import make_app

USUAL_PORT = 7433
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Viewer:
    """Listens from the moment that it is made, so its address can be opened before `serve` is called."""

    def __init__(self, log: Log, host: str = "127.0.0.1", port: int | None = None) -> None:
        self._socket = _listen(host, port)
        # asyncio sets this only on sockets of its own. Without it, each answer waits 40 ms for an ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = self._socket.getsockname()[1]
        name = _EVERY_ADDRESS.get(host, host)
        self.origin = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
        self.access = Access(make_app(log), host)
        config = uvicorn.Config(
            self.access,
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,  # it would hold the token
            proxy_headers=False,
            server_header=False,
        )
        self._server = uvicorn.Server(config)

    def url(self, path: str = "/", *, once: bool = False) -> str:
        return f"{self.origin}{path}?token={self.access.new_ticket() if once else self.access.token}"

    def serve(self) -> None:
        """Until `stop`, or a signal."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(host: str, port: int | None) -> socket.socket:
    if not host:
        raise TracefenceError("The host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        raise TracefenceError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from None
