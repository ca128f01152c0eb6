"""Connections, TLS and shutdown."""

import json
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from reid_sdk import Gallery
from reid_sdk.service.connection import TimeoutHttpProtocol
from reid_sdk.service.middleware import MAX_ACCEPTED_REQUESTS
from reid_sdk.service.server import HttpServer
from reid_sdk.service.tokens import TokenStore

HEALTH_REQUEST = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"


def format_request(path, token, body):
    headers = f"POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n"
    headers += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return (headers + body).encode()


def read_until_closed(connection):
    with connection, connection.makefile("rb") as stream:
        try:
            return stream.read()
        except ConnectionResetError:
            return b""


def is_listening(address):
    with socket.socket() as connection:
        return connection.connect_ex(address) == 0


def test_full_queue_gives_429_and_sigterm_finishes_accepted_requests(
    serve, gsc, crop_paths, encode_images, wait_until, tmp_path
):
    """Each request stays in progress because the last byte of its body is withheld."""
    with serve(tmp_path / "a.db", "--sketch-model", "") as service, ExitStack() as stack:
        url = httpx.URL(service.url)
        assert url.host == "127.0.0.1"
        address, connections = (url.host, url.port), []
        for track in range(MAX_ACCEPTED_REQUESTS):
            body = json.dumps({"images": encode_images(crop_paths[0]), "track": track})
            connections.append(stack.enter_context(socket.create_connection(address, 60)))
            connections[-1].sendall(format_request("/add", service.write, body)[:-1])
        headers = {"Authorization": f"Bearer {service.read}"}
        reader = stack.enter_context(httpx.Client(base_url=url, headers=headers, trust_env=False))
        expected_metric = f"reid_accepted_requests {MAX_ACCEPTED_REQUESTS + 1}.0"
        wait_until(lambda: expected_metric in reader.get("/metrics").text)
        response = reader.post("/embed", json={"text": "red coat"})
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")

        service.process.terminate()
        wait_until(lambda: not is_listening(address))
        for connection in connections:
            connection.sendall(b"}")
        assert {connection.recv(12) for connection in connections} == {b"HTTP/1.1 200"}
        assert service.process.wait(30) == 0
    with Gallery.open(tmp_path / "a.db", gsc) as gallery:
        assert len(gallery) == MAX_ACCEPTED_REQUESTS


@pytest.fixture
def tls_files(tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -out cert.pem -keyout key.pem"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True
    )
    return tmp_path / "cert.pem", tmp_path / "key.pem"


def test_tls_and_no_new_tokens_on_later_start(serve, tls_files, tmp_path):
    token = TokenStore(tmp_path / "a.db-service").issue_token("desk", "read")
    options = "--sketch-model", "", "--certificate", tls_files[0], "--key", tls_files[1]
    with serve(tmp_path / "a.db", *options) as service:
        assert not hasattr(service, "read")
        response = httpx.get(
            f"{service.url}/cameras",
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=tls_files[0]),
            trust_env=False,
        )
        assert (response.url.scheme, response.json()) == ("https", [])


def test_connection_without_tls_handshake_is_closed(service, tls_files, monkeypatch):
    monkeypatch.setattr("reid_sdk.service.connection.TLS_HANDSHAKE_TIMEOUT_SECONDS", 0.2)
    server = HttpServer(service.site, "127.0.0.1", 0, *tls_files)
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        pool.submit(server.run)
        stack.callback(server.stop)
        connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), 10)
        assert read_until_closed(connection) == b""


@pytest.mark.parametrize(
    "data",
    [
        b"",
        HEALTH_REQUEST[:-2],
        HEALTH_REQUEST + HEALTH_REQUEST[:-2],
        format_request("/add", "invalid", "{}")[:-1],
    ],
    ids=["nothing", "partial headers", "partial second request", "partial rejected body"],
)
def test_idle_connection_is_closed(service, monkeypatch, data):
    monkeypatch.setattr(TimeoutHttpProtocol, "idle_timeout_seconds", 0.2)
    connection = socket.create_connection(service.address, timeout=4)  # under uvicorn's keep-alive
    connection.sendall(data)
    assert read_until_closed(connection).count(b"HTTP/1.1") == data.count(b"\r\n\r\n")


def test_idle_timeout_does_not_apply_to_request_in_progress(service, monkeypatch):
    monkeypatch.setattr(TimeoutHttpProtocol, "idle_timeout_seconds", 0.5)
    request = format_request("/embed", service.read_token, '{"text": "red coat"}')
    with socket.create_connection(service.address, 30) as connection:
        connection.sendall(request[:-1])
        read_until_closed(socket.create_connection(service.address, 30))  # lasts one timeout
        connection.sendall(request[-1:])
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_oldest_idle_connection_is_closed_at_connection_limit(empty_service, monkeypatch):
    monkeypatch.setattr(TimeoutHttpProtocol, "max_connections", 3)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection(empty_service.address, 10))
            for _ in range(3)
        ]
        assert empty_service.reader.get("/health").status_code == 200
        assert read_until_closed(connections[0]) == b""
        connections[1].sendall(HEALTH_REQUEST)
        assert connections[1].recv(12) == b"HTTP/1.1 200"


def test_oversized_headers_are_rejected(service):
    with socket.create_connection(service.address, 10) as connection:
        connection.sendall(HEALTH_REQUEST[:-2] + b"Cookie: " + b"a" * 66_000)
        assert connection.recv(12) == b"HTTP/1.1 400"
