"""HTTP to the one server that the user named: TLS verified, no redirect followed, no credential shown."""

import base64
import ssl
from collections.abc import Mapping
from contextlib import suppress
from http.client import BadStatusLine
from pathlib import Path
from typing import Any, NamedTuple

import urllib3

from tracefence import __version__
from tracefence.errors import SettingsError, TracefenceError
from tracefence.events.text import one_line
from tracefence.settings.shipping import Url
from tracefence.ship.patience import Unavailable

CONNECT_SECONDS = 5
LONGEST_RETRY_AFTER = 600
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # which of them depends on OpenSSL's version


class Tls(NamedTuple):
    ca_file: str | Path | None = None
    certificate: str | None = None
    key: str | None = None


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: float


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


class Server:
    """Threads may share it. Every one of `headers` is taken for a secret."""

    def __init__(self, url: Url, headers: Mapping[str, str], tls: Tls, timeout: float) -> None:
        self.url, self._is_tls, self._has_answered = url, url.startswith("https"), False
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise SettingsError(f"The {name} header cannot be sent: its value is not one line of ASCII.")
        self._headers = {"User-Agent": f"tracefence/{__version__}", **headers}
        self._secrets = [secret for value in headers.values() for secret in _secrets_in(value)]
        self._pool = urllib3.PoolManager(
            maxsize=4,
            retries=False,
            timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
            ssl_context=_context(tls) if self._is_tls else None,
        )

    def request(self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        try:
            reply = self._pool.request(
                method, self.url + path, body=body, headers={**self._headers, **headers}, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            raise self._failure(error) from None
        self._has_answered, wait = True, 0.0
        with suppress(urllib3.exceptions.InvalidHeader):
            wait = urllib3.Retry().get_retry_after(reply) or 0
        return Reply(reply.status, reply.data, min(wait, LONGEST_RETRY_AFTER))

    def quote(self, said: Any) -> str:
        """What the server said, fit to show. A gateway's error page may echo the request's headers."""
        text = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return one_line(text, 400).rstrip(".")

    def close(self) -> None:
        self._pool.clear()

    def _failure(self, error: Exception) -> TracefenceError:
        cause = error.__cause__ or error.__context__ or error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return TracefenceError(
                f"The certificate of {self.url} is not trusted: {cause.verify_message.rstrip('.')}. "
                "If your own CA signed it, name that CA's file as ca_file in [shipping]."
            )
        if isinstance(cause, ssl.SSLError) and cause.reason in _NOT_TLS and not self._has_answered:
            return TracefenceError(f"{self.url} does not answer in TLS. Is it http://, or on another port?")
        if type(cause) is BadStatusLine and not self._has_answered:
            return TracefenceError(f"{self.url} does not answer in HTTP. Is it https://, or on another port?")
        reason = self.quote(getattr(cause, "strerror", None) or cause)
        if isinstance(cause, ConnectionResetError) and not (self._has_answered or self._is_tls):
            reason += ", as a server does that expects https://"
        return Unavailable(f"Cannot reach {self.url}: {reason}", answered=False)


def _secrets_in(value: str) -> list[str]:
    scheme, _, token = value.rpartition(" ")
    found = [token]
    with suppress(ValueError):
        if scheme == "Basic":
            found.append(base64.b64decode(token).decode().partition(":")[2])
    return [secret for secret in found if len(secret) >= 4]


def _context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key)
    except OSError as error:
        files = " or ".join(str(file) for file in tls if file)
        raise SettingsError(f"{files} cannot be used for TLS: {error.strerror}.") from None
    return context
