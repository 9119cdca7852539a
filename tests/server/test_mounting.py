"""Inside FastAPI, under a prefix, on uvicorn and asyncio."""

import contextlib
import socket
import threading

import fastapi
import pytest
import uvicorn
from playwright.sync_api import expect

import tercet
from tercet.server import create_app
from tests.server import apps
from tests.server.conftest import Site
from tests.support.servers import wait_until


@pytest.fixture
def mounted(sqlite_url):
    @contextlib.asynccontextmanager
    async def lifespan(api):
        async with tercet.open_engine(sqlite_url, apps.ALL) as api.state.engine:
            yield

    api = fastapi.FastAPI(lifespan=lifespan)
    api.mount("/ops/tercet", create_app(lambda: api.state.engine))
    server = uvicorn.Server(uvicorn.Config(api, log_config=None, timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/ops/tercet/"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            wait_until(lambda: server.started, "uvicorn")
            with Site(url) as site:
                yield site
        finally:
            server.should_exit = True
            thread.join()


def test_the_api_works_under_a_prefix(mounted, caplog):
    reply = mounted.post("runs", json={"workflow": "total", "args": [1], "run_id": "a/b c"})
    assert reply.headers["location"] == "/ops/tercet/runs/a%2Fb%20c"
    assert (
        mounted.post("runs/a%2Fb%20c/call", json={"name": "add", "args": [1]}).json()["result"] == 1
    )
    with mounted.stream("GET", "runs/a%2Fb%20c/events") as abandoned:
        assert "event: run_started" in abandoned.iter_lines()
    with mounted.stream("GET", "runs/a%2Fb%20c/events") as stream:
        mounted.post("runs/a%2Fb%20c/send", json={"channel": "numbers", "value": 2})
        assert "event: run_completed" in list(stream.iter_lines())
    assert mounted.result("a/b c") == 5
    assert mounted.get("runs/nope").json()["error"]["type"] == "RunNotFound"
    assert mounted.get("runs", headers={"Host": "other.example"}).status_code == 403
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_the_inspector_works_under_a_prefix(mounted, page):
    mounted.start("asking", "bool")
    page.goto(mounted.url.rstrip("/"))
    page.locator(".row").click()
    page.get_by_role("button", name="Yes").click()
    expect(page.locator(".result .value")).to_have_text("True")
