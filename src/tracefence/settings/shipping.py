"""The value of `ship`, and the `[shipping]` table."""

import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

import msgspec

from tracefence.errors import SettingsError
from tracefence.settings.types import Duration, Size, Table

_SCHEME = re.compile(r"(https?)://(.*)", re.IGNORECASE | re.DOTALL)
_PLACE = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?(/[\w.~%/-]*)?", re.ASCII)


class Url(str):
    """A server's address. Credentials typed into it are held apart, so the text is safe to show and log."""

    credentials: tuple[str, str] | None = None

    @classmethod
    def parse(cls, value: Any) -> Self:
        """No error quotes `value`: a URL that cannot be parsed may have a password anywhere in it."""
        if isinstance(value, cls):
            return value
        if value == "":  # turns off what a file or the environment has set
            return cls()
        parts = _SCHEME.fullmatch(str(value).strip())
        if not parts:
            raise ValueError("the URL must begin with http:// or https://, as in http://localhost:9200")
        login, _, place = parts[2].rpartition("@")  # also where a password has an unescaped / or #
        if "?" in place or "#" in place:
            raise ValueError("the URL cannot have a ? or # part. Credentials go in the environment")
        if not (address := _PLACE.fullmatch(place)):
            raise ValueError("the URL must name one host and perhaps a port, as in http://localhost:9200")
        if not 0 < int(address["port"] or 80) < 65536:
            raise ValueError("the URL's port must be from 1 to 65535")
        url = cls(f"{parts[1].lower()}://{place.rstrip('/')}")
        if login:
            user, _, password = login.partition(":")
            url.credentials = unquote(user), unquote(password)
        return url


def parse_url(text: str) -> Url:
    try:
        return Url.parse(text or None)
    except ValueError as error:
        raise SettingsError(f"Bad URL: {error}.") from None


class ShippingSettings(Table, frozen=True):
    index_prefix: str = "agent"
    ca_file: Path | None = None
    install_templates: bool = True
    batch_records: Annotated[int, msgspec.Meta(ge=1)] = 5000
    batch_size: Size = Size(5 * 1024**2)
    flush_interval: Duration = Duration(2)
    retry_for: Duration = Duration(30)
    exit_timeout: Duration = Duration(5)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}", self.index_prefix):
            raise ValueError('index_prefix must be lower-case letters, digits, "-" and "_", as in "agent"')
