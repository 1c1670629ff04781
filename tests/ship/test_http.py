"""Addresses, credentials and TLS."""

import base64
import socket
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

import tracefence
from tests.ship.sample import record_runs
from tests.ship.servers import HANG_UP
from tests.support import cli
from tracefence.errors import SettingsError
from tracefence.settings.shipping import parse_url

SECRET = "tiger-lily"


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def echo(request):
    return 401, f"denied: {request.headers.get('Authorization')} {SECRET}".encode()


def everything_on_disk():
    return b"".join(file.read_bytes() for file in Path(".tracefence").iterdir())


@pytest.fixture(autouse=True)
def impatient():
    Path("tracefence.toml").write_text('[shipping]\nretry_for = "0.2s"\n')


@pytest.mark.parametrize(
    ("typed", "url", "credentials"),
    [
        (" HTTP://localhost:9200/ \n", "http://localhost:9200", None),
        ("https://[::1]:9200/search", "https://[::1]:9200/search", None),
        ("https://me:p%40ss@host", "https://host", ("me", "p@ss")),
        ("https://me:a/b#c?d@e@host:9200", "https://host:9200", ("me", "a/b#c?d@e")),
    ],
)
def test_a_url_is_read_as_it_was_meant(typed, url, credentials):
    assert (parse_url(typed), parse_url(typed).credentials) == (url, credentials)


@pytest.mark.parametrize(
    "typed",
    [
        f"me:{SECRET}@127.0.0.1",
        f"http://127.0.0.1/?key={SECRET}",
        f"ftp://{SECRET}",
        f"http://me:{SECRET}",
        f"http://me:{SECRET}@127.0.0.1:92000",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(typed, monkeypatch):
    record_runs()
    with pytest.raises(SettingsError, match="URL") as refusal:
        tracefence.record(ship=typed)
    outputs = [
        cli(*command, typed, status=2).output for command in (["ship"], ["ship", "--otlp"], ["ls", "--from"])
    ]
    monkeypatch.setenv("TRACEFENCE_SHIP", typed)
    for output in (*outputs, str(refusal.value), cli("ls", status=2).output):
        assert "URL" in output
        assert SECRET not in output


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({"API_KEY": f"{SECRET}\n"}, f"ApiKey {SECRET}"),
        ({"USER": "me", "PASSWORD": SECRET}, basic(f"me:{SECRET}")),
    ],
)
def test_credentials_come_from_the_environment_and_are_never_shown(serve, monkeypatch, variables, header):
    record_runs()
    for name, value in variables.items():
        monkeypatch.setenv(f"TRACEFENCE_CLUSTER_{name}", value)
    server = serve(echo)
    for command in (["ship"], ["ls", "--from"]):
        output = cli(*command, server.url, status=2).output
        assert "401" in output
        assert SECRET not in output
        assert header.split()[1] not in output
    assert {request.headers["Authorization"] for request in server.requests} == {header}


def test_a_password_in_the_url_is_used_and_reaches_neither_the_log_nor_any_output(serve, caplog):
    server = serve(echo)
    url = server.url.replace("//", f"//me:{SECRET}/#@")
    server.answer = lambda request: (401, request.headers["Authorization"].encode())
    record_runs(ship=url)
    outputs = [
        cli(*command, url, status=2).output for command in (["ship"], ["ship", "--otlp"], ["ls", "--from"])
    ]
    outputs += [cli("ship", "--status", url).output, caplog.text, everything_on_disk().decode()]
    assert all(server.url in output and SECRET not in output for output in outputs)
    assert {request.headers["Authorization"] for request in server.requests} == {basic(f"me:{SECRET}/#")}


@pytest.mark.parametrize(
    "variables",
    [{"USER": "me"}, {"PASSWORD": SECRET}, {"USER": "me", "API_KEY": SECRET}, {"API_KEY": f"a\n{SECRET}"}],
)
def test_credentials_that_cannot_work_are_refused(serve, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"TRACEFENCE_CLUSTER_{name}", value)
    server = serve(echo)
    assert SECRET not in cli("ls", "--from", server.url, status=2).output
    assert not server.requests


def test_a_url_in_place_of_a_folder_is_not_quoted():
    assert SECRET not in cli("ship", "--dir", f"http://me:{SECRET}@127.0.0.1:1", status=2).output


def test_an_empty_url_turns_the_setting_off_but_is_no_place_to_read_or_ship(serve, monkeypatch):
    server = serve(echo)
    monkeypatch.setenv("TRACEFENCE_SHIP", server.url)
    record_runs(ship="")
    assert "Bad URL" in cli("prune", "--from", "", "--keep", "1d", status=2).stderr
    assert "Bad URL" in cli("ship", "", status=2).stderr
    assert not server.requests


def test_a_redirect_is_not_followed(serve):
    record_runs()
    other = serve(echo)
    assert (
        "redirects" in cli("ship", serve(lambda r: (307, b"", {"Location": other.url})).url, status=2).stderr
    )
    assert not other.requests


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((200, b"<html>"), "does not answer like"),
        ((200, b"{}"), "does not answer like"),
        (HANG_UP, "Cannot reach"),
    ],
)
def test_a_server_that_is_no_cluster_is_named_and_holds_back_no_retention(serve, answer, said):
    record_runs()
    server = serve(lambda request: answer)
    assert said in cli("ship", server.url, status=2).stderr
    assert cli("ls", "--from", server.url, status=2).stderr.count(said) == 1
    assert not list(Path(".tracefence").glob("shipped-*"))


@pytest.fixture
def certificate():
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    return "ca.pem", "key.pem"


def test_a_receiver_that_asks_for_a_client_certificate_gets_it(serve, certificate, monkeypatch):
    record_runs()
    server = serve(lambda request: (200, b""), certificate=certificate)
    server.socket.context.load_verify_locations("ca.pem")
    server.socket.context.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem")
    cli("ship", "--otlp", server.url, status=2)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "ca.pem")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_KEY", "key.pem")
    cli("ship", "--otlp", server.url)
    assert len(server.requests) == 1


def test_tls_is_verified_and_a_ca_can_be_named(cluster, proxy, certificate):
    record_runs()
    server = proxy(certificate=certificate)
    assert "is not trusted" in cli("ship", server.url, status=2).stderr
    cluster.configure(ca_file="missing.pem")
    assert "missing.pem" in cli("ship", server.url, status=2).stderr
    assert not server.requests
    cluster.configure(ca_file="ca.pem")
    cli("ship", server.url)
    assert "Question 0" in cli("ls", "--from", server.url).stdout


def test_the_wrong_scheme_is_named(cluster, serve, certificate):
    record_runs()
    with_tls = serve(echo, certificate=certificate).url
    assert "Is it http://" in cli("ship", cluster.url.replace("http", "https"), status=2).stderr
    assert "https://" in cli("ls", "--from", with_tls.replace("https", "http"), status=2).stderr


def test_a_port_that_speaks_grpc_is_named_at_once():
    def greet():
        with listener.accept()[0] as connection:
            connection.sendall(bytes.fromhex("000000040000000000"))  # HTTP/2's opening frame
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(65536):
                pass

    record_runs()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert "on another port" in cli("ship", "--otlp", url, status=2).stderr


def test_an_index_in_the_url_is_named(cluster):
    record_runs()
    for command in (["ship"], ["ls", "--from"]):
        assert "index_prefix" in cli(*command, f"{cluster.url}/{cluster.prefix}", status=2).stderr
