"""Who may use the server, its limits, and how it starts and ends."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from http.client import HTTPResponse

import pytest
import requests
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

import facesig as fs
from cli_runner import run
from facesig.server import Access, listener
from serving import serving

KEY = "sésame"
LIST = b"POST /v1/vision/face/list HTTP/1.1\r\nHost: localhost\r\n"
FORM = b"Content-Type: application/x-www-form-urlencoded\r\n"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A server with a key, and with limits that are quickly reached."""
    limits = {"MAX_BODY": 10**5, "MAX_HELD": 1.5e5, "MAX_WAITING": 2, "SEND_SECONDS": 2}
    with serving(tmp_path_factory.mktemp("strict") / "g", KEY, WRITE_SECONDS=2, **limits) as server:
        yield server


def status_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status


@pytest.mark.parametrize(
    "host", ["0.0.0.0", "::", "", "192.0.2.1", "door.example", "127.0.0.1.example"]
)
def test_another_address_needs_a_key(host, tmp_path, monkeypatch):
    monkeypatch.setenv("FACESIG_API_KEY", "")
    monkeypatch.setattr(listener, "_listening", lambda *_: pytest.fail("it would have listened"))
    result = run("serve", tmp_path / "g", "--host", host)
    assert (result.code, list(tmp_path.iterdir())) == (1, [])
    assert "FACESIG_API_KEY" in result.err
    assert Access(host, KEY).host == host


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"host": "localhost:5000"}, True),
        ({"host": "[::1]:5000"}, True),
        ({"host": "127.0.0.1", "origin": "http://127.0.0.1"}, True),
        ({}, False),
        ({"host": "localhost.example:5000"}, False),
        ({"host": "site.example", "origin": "http://site.example"}, False),
        ({"host": "localhost:5000", "origin": "null"}, False),
        ({"host": "localhost:5000", "origin": "http://localhost:8000"}, False),
    ],
)
def test_without_a_key_a_foreign_host_or_origin_is_refused(headers, allowed):
    with nullcontext() if allowed else pytest.raises(HTTPException, match="FACESIG_API_KEY"):
        Access("localhost", None).check_source(Headers(headers))
    Access("localhost", KEY).check_source(Headers(headers))


@pytest.mark.parametrize("headers", [{"Origin": "http://site.example"}, {"Host": "site.example"}])
def test_a_web_page_cannot_use_the_server(server, headers):
    assert server.post("/delete", userid="Ada", headers=headers)[0] == 403
    assert requests.get(f"{server.url}/docs", headers=headers, timeout=60).status_code == 403


@pytest.mark.parametrize("route", ["", "/recognize", "/register", "/list", "/delete", "/match"])
def test_every_route_needs_the_key(strict, route):
    statuses = [strict.post(route, api_key=key)[0] for key in (None, "", "sesame", KEY)]
    assert statuses == [401, 401, 401, 200 if route == "/list" else 400]


def test_health_needs_no_key(strict):
    assert requests.get(f"{strict.url}/health", timeout=60).json()["status"] == "ok"


def test_a_large_body_is_refused_unread_or_at_the_limit(strict):
    assert strict.post("", bytes(10**6))[0] == 413
    with strict.connect() as declared, strict.connect() as chunked:
        declared.sendall(LIST + b"Content-Length: 100001\r\n\r\n")
        chunked.sendall(
            LIST + FORM + b"Transfer-Encoding: chunked\r\n\r\nfffff\r\n" + b"a" * 100001
        )
        assert (status_on(declared), status_on(chunked)) == (413, 413)


def test_slow_senders_are_cut_off_and_keep_nobody_out(strict):
    with strict.connect() as silent, strict.connect() as header, strict.connect() as body:
        header.sendall(LIST)
        body.sendall(LIST + FORM + b"Content-Length: 9\r\n\r\na=")
        assert strict.post("/list", api_key=KEY)[0] == 200
        assert status_on(body) == 408
        assert silent.recv(1) == header.recv(1) == b""


def test_the_bytes_of_all_requests_are_limited_together(strict):
    with strict.connect() as first, strict.connect() as second:
        for connection in (first, second):
            connection.sendall(LIST + FORM + b"Content-Length: 90000\r\n\r\n" + b"a" * 80000)
        assert sorted([status_on(first), status_on(second)]) == [408, 429]
    assert strict.post("/list", bytes(90000), api_key=KEY)[0] == 200


def test_waiting_requests_are_limited_and_a_change_gives_up_on_a_busy_gallery(strict):
    with fs.Gallery.open(strict.gallery) as gallery, gallery.exclusive():
        assert strict.post("/list", api_key=KEY)[0] == 200
        with ThreadPoolExecutor(3) as clients:
            sent = [
                clients.submit(strict.post, "/delete", userid="A", api_key=KEY) for _ in range(3)
            ]
            assert [job.result()[0] for job in as_completed(sent)] == [429, 503, 503]
    assert strict.post("/delete", userid="A", api_key=KEY)[0] == 200


def test_sigterm_lets_a_request_finish(tmp_path):
    with serving(tmp_path / "g") as server, server.connect() as busy, server.connect() as idle:
        busy.sendall(LIST + FORM + b"Content-Length: 3\r\n\r\na=")
        server.post("/list")  # by when it has read that
        server.process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        busy.sendall(b"1")
        assert status_on(busy) == 200
        assert server.process.wait(60) == 0
        assert server.process.stdout.read() == ""


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(fs.FacesigError, match=f"port {port}.*in use"):
            listener._listening("127.0.0.1", port)
