"""Who is let in, and how much they may send."""

import functools
import re
import socket

import httpx
import pytest
import trio

import tercet
from tercet.server import create_app, serve

ECHO = {"workflow": "echo", "args": [1]}


def test_only_the_servers_own_names_are_served(open_site):
    site = open_site(allowed_hosts=["Ops.example"])
    for host in ["localhost:1", "LOCALHOST", "127.0.0.1:8000", "[::1]:8000", "ops.example:443"]:
        assert site.get("runs", headers={"Host": host}).status_code == 200
    for host in [
        "other.example",
        "localhost.example",
        "127.0.0.1.example",
        "localhost@other.example",
    ]:
        for path in ("", "runs", "static/main.js"):
            reply = site.get(path, headers={"Host": host})
            assert reply.status_code == 403
            assert host in reply.json()["error"]["message"]


def test_pages_from_other_origins_change_nothing(open_site):
    site = open_site(allowed_hosts=["ops.example"])
    for origin in [
        "https://other.example",
        "null",
        "http://127.0.0.1:1",
        "http://ops.example:81",
        "",
    ]:
        assert site.post("runs", json=ECHO, headers={"Origin": origin}).status_code == 403
    assert site.get("runs").json()["runs"] == []
    for origin in [site.url.rstrip("/"), "https://ops.example"]:
        assert site.post("runs", json=ECHO, headers={"Origin": origin}).status_code == 201


def test_a_token_guards_every_route_but_the_page_and_the_health_check(open_site):
    site = open_site(token="sesame")
    public = "/", "/static", "/health"
    routes = [each for each in create_app(site.client).routes if each.path not in public]
    assert len(routes) > 10
    for route in routes:
        for given in [b"", b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer s\xe9same"]:
            headers = {"Authorization": given} if given else {}
            path = re.sub(r"{\w+}", "x", route.path)
            reply = site.request(min(route.methods), path, headers=headers)
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert site.get("runs", headers={"Authorization": "bearer sesame"}).status_code == 200
    assert "default-src 'none'" in site.get("").headers["content-security-policy"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_is_limited(site, monkeypatch, chunked):
    monkeypatch.setattr(tercet.limits, "request_bytes", 1000)

    def post(size):
        body = b'{"workflow": "echo", "args": [1]}'.ljust(size)
        return site.post("runs", content=iter([body[:600], body[600:]]) if chunked else body)

    reply = post(1001)
    assert ("transfer-encoding" in reply.request.headers) is chunked
    assert reply.status_code == 413
    assert "limits.request_bytes" in reply.json()["error"]["message"]
    assert post(1000).status_code == 201


def start(**options):
    async def main():
        async with tercet.open_client(":memory:") as client:
            await serve(client, **options)

    trio.run(main)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": "::"}, "needs a token"),
        ({"host": ""}, "needs a token"),
        ({"host": "localhost.example"}, "needs a token"),
        ({"host": "0.0.0.0", "token": ""}, "one or more"),
        ({"port": 70000}, "65535"),
        ({"allowed_hosts": ["https://ops.example"]}, "no scheme"),
        ({"allowed_hosts": ["*"]}, "wildcard"),
    ],
)
def test_an_unsafe_or_mistyped_server_does_not_start(monkeypatch, options, words):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    with pytest.raises(tercet.InvalidArgument, match=words):
        start(**options)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=f"127.0.0.1:{port}: .*in use"):
            start(port=port)


@pytest.mark.parametrize(
    ("options", "status"), [({}, 403), ({"token": "t"}, 200), ({"authenticated": True}, 200)]
)
def test_an_app_that_another_server_exposes_needs_a_token(options, status):
    async def main():
        async with tercet.open_client(":memory:") as client:
            app = create_app(client, **options)

            # No socket is involved: this only tells the app where the request arrived.
            async def exposed(scope, receive, send):
                await app(scope | {"server": ("192.0.2.1", 80)}, receive, send)

            connect = functools.partial(httpx.AsyncClient, headers={"Authorization": "Bearer t"})
            async with connect(transport=httpx.ASGITransport(exposed)) as http:
                return await http.get("http://localhost/runs")

    assert trio.run(main).status_code == status


def test_a_store_path_is_not_a_client():
    with pytest.raises(TypeError, match="open_engine"):
        create_app("runs.db")


def test_the_server_outlives_a_huge_body_and_callers_that_break_off(site, caplog):
    assert site.post("runs", content=b" " * (tercet.limits.request_bytes + 1)).status_code == 413
    site.start("total", 1)
    for text in [
        b"not HTTP\r\n\r\n",
        b"POST /runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 50\r\n\r\n{",
        b"GET /runs/r/events HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /runs/r/result HTTP/1.1\r\nHost: localhost\r\n\r\n",
    ]:
        with socket.create_connection(("127.0.0.1", site.base_url.port)) as caller:
            caller.sendall(text)
            assert site.get("runs/r").status_code == 200
    assert [run["id"] for run in site.get("runs").json()["runs"]] == ["r"]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
