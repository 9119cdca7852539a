"""Real servers on loopback, each on a thread of its own."""

import contextlib
import functools
import socket
import threading

import anyio.from_thread
import fastapi
import httpx
import pytest
import uvicorn

import tercet
from tercet.server import create_app, serve
from tests.server import apps
from tests.support.servers import wait_until


class Site(httpx.Client):
    """A client for one server, with shorthands for getting runs into a state."""

    def __init__(self, url):
        # There is no TLS here, and loading certificates takes longer than most of these tests.
        super().__init__(base_url=url, timeout=30, trust_env=False, verify=False)
        self.url = url

    def start(self, workflow, *args, run_id="r", until=None):
        reply = self.post("runs", json={"workflow": workflow, "args": args, "run_id": run_id})
        assert reply.status_code == 201, reply.text
        return self.reach(until, run_id) if until else reply.json()

    def reach(self, status, run_id="r"):
        def reached():
            run = self.get("runs/-", params={"run": run_id}).json()
            return run["status"] == status and run

        return wait_until(reached, f"run {run_id!r} to be {status}")

    def result(self, run_id="r"):
        return self.get("runs/-/result", params={"run": run_id}).json()["result"]


@contextlib.contextmanager
def serving(opening, **options):
    with (
        anyio.from_thread.start_blocking_portal("trio") as portal,
        portal.wrap_async_context_manager(opening) as client,
    ):
        task, url = portal.start_task(functools.partial(serve, client, **{"port": 0} | options))
        try:
            with Site(url) as site:
                site.portal, site.client = portal, client
                yield site
        finally:
            task.cancel()


@pytest.fixture
def site_store(sqlite_url):
    return sqlite_url


@pytest.fixture
def open_site(site_store):
    """Starts a server on the test's store. With no `workflows` it has only a client."""
    apps.mended.clear()
    with contextlib.ExitStack() as stack:

        def open_site(workflows=apps.ALL, store=site_store, **options):
            opening = (
                tercet.open_engine(store, workflows) if workflows else tercet.open_client(store)
            )
            return stack.enter_context(serving(opening, **options))

        yield open_site


@pytest.fixture
def site(open_site):
    return open_site()


@pytest.fixture
def held_site(open_site, site_store):
    """A server whose code no longer fits the journal of the run "r"."""

    @tercet.workflow(name="changing")
    async def before():
        await apps.double(1)
        await apps.numbers.receive()

    @tercet.workflow(name="changing")
    async def after():
        await apps.double(2)

    with serving(tercet.open_engine(site_store, [before])) as site:
        site.start("changing", until="waiting")
    site = open_site([after])
    site.post("runs/r/send", json={"channel": "numbers", "value": 1})
    site.reach("held")
    return site


@pytest.fixture
def mounted(site_store):
    """The app inside FastAPI, under a prefix, on uvicorn and asyncio."""

    @contextlib.asynccontextmanager
    async def lifespan(api):
        async with tercet.open_engine(site_store, apps.ALL) as api.state.engine:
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
