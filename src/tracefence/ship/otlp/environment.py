"""The standard OTEL_* variables."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from tracefence.errors import SettingsError
from tracefence.settings.shipping import ShippingSettings, Url, parse_url
from tracefence.ship.http import Tls, basic

DEFAULT_ENDPOINT = "http://localhost:4318"
_PREFIX, _PATH = "OTEL_EXPORTER_OTLP_", "/v1/traces"
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Exporting(NamedTuple):
    url: Url
    headers: dict[str, str]
    tls: Tls
    timeout: float
    as_json: bool
    gzip: bool
    resource: dict[str, str]
    with_content: bool


def read_environment(given_url: str | None, settings: ShippingSettings) -> Exporting:
    url = _endpoint(given_url)
    headers = _pairs(_option("HEADERS"), f"{_PREFIX}HEADERS")
    if url.credentials:
        headers["Authorization"] = basic(*url.credentials)
    resource = _pairs(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""), "OTEL_RESOURCE_ATTRIBUTES")
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        resource["service.name"] = service
    timeout = _option("TIMEOUT") or "10000"
    if not timeout.isdecimal() or int(timeout) < 100:  # Python's own exporter takes seconds
        raise SettingsError(f"{_PREFIX}TIMEOUT is in milliseconds, and must be 100 or more, as in 10000.")
    return Exporting(
        url=url,
        headers=headers,
        tls=Tls(
            _option("CERTIFICATE") or settings.ca_file,
            _option("CLIENT_CERTIFICATE"),
            _option("CLIENT_KEY") or None,
        ),
        timeout=int(timeout) / 1000,
        as_json=_choice("PROTOCOL", "http/protobuf", "http/json") == "http/json",
        gzip=_choice("COMPRESSION", "none", "gzip") == "gzip",
        resource=resource,
        with_content=os.environ.get(_CAPTURE, "").strip().lower() in ("true", "span_only", "span_and_event"),
    )


def _endpoint(given: str | None) -> Url:
    """The variable for traces is the whole URL. Any other is a base, unless it already ends in the path."""
    if given is None and (whole := os.environ.get(f"{_PREFIX}TRACES_ENDPOINT", "").strip()):
        return parse_url(whole)
    base = parse_url(given if given is not None else _option("ENDPOINT") or DEFAULT_ENDPOINT)
    url = Url(base.removesuffix(_PATH) + _PATH)
    url.credentials = base.credentials
    return url


def _option(name: str) -> str:
    return os.environ.get(f"{_PREFIX}TRACES_{name}", "").strip() or os.environ.get(_PREFIX + name, "").strip()


def _choice(name: str, *choices: str) -> str:
    value = _option(name).lower() or choices[0]
    if value not in choices:
        raise SettingsError(f"{_PREFIX}{name} is {value!r}, and tracefence has only {' and '.join(choices)}.")
    return value


def _pairs(text: str, variable: str) -> dict[str, str]:
    """No error quotes `text`, which may be secret."""
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    if not all(equals and re.fullmatch(r"[\w.%/-]+", name.strip(), re.ASCII) for name, equals, _ in pairs):
        raise SettingsError(f"{variable} must be a list of the form name=value,name=value.")
    return {name.strip(): unquote(value).strip() for name, _, value in pairs}
