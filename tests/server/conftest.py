"""Real servers on loopback, each on a thread of its own, and a real browser."""

import contextlib
import functools
import shutil

import anyio.from_thread
import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import tercet
from tercet.server import serve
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
def open_site(sqlite_url):
    """Starts a server on the test's store. With no `workflows` it has only a client."""
    apps.mended.clear()
    with contextlib.ExitStack() as stack:

        def open_site(workflows=apps.ALL, store=sqlite_url, **options):
            opening = (
                tercet.open_engine(store, workflows) if workflows else tercet.open_client(store)
            )
            return stack.enter_context(serving(opening, **options))

        yield open_site


@pytest.fixture
def site(open_site):
    return open_site()


@pytest.fixture(scope="module")
def browser_tab():
    # No longer than a module: while Playwright is open, its loop counts as running on this thread.
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as driver,
        contextlib.closing(driver.chromium.launch(executable_path=path, args=quiet)) as browser,
    ):
        yield browser.new_page(viewport={"width": 1200, "height": 800})


@pytest.fixture
def page(browser_tab):
    """A page that fails its test on a script error, or on anything that the policy blocks."""
    problems = []

    def thrown(error):
        problems.append(error.stack or error.message)

    def logged(message):
        if "Security Policy" in message.text:
            problems.append(message.text)

    browser_tab.on("pageerror", thrown)
    browser_tab.on("console", logged)
    yield browser_tab
    browser_tab.goto("about:blank")
    browser_tab.remove_listener("pageerror", thrown)
    browser_tab.remove_listener("console", logged)
    assert problems == []


@pytest.fixture
def held_site(open_site, sqlite_url):
    """A server whose code no longer fits the journal of the run "r"."""

    @tercet.workflow(name="changing")
    async def before():
        await apps.double(1)
        await apps.numbers.receive()

    @tercet.workflow(name="changing")
    async def after():
        await apps.double(2)

    with serving(tercet.open_engine(sqlite_url, [before])) as site:
        site.start("changing", until="waiting")
    site = open_site([after])
    site.post("runs/r/send", json={"channel": "numbers", "value": 1})
    site.reach("held")
    return site
