"""One browser for all of these tests, and the stores that their servers use.

A test runs on SQLite. One that is marked `every_store` also runs on PostgreSQL and Redis, as all do
if $EVERY_STORE is set. The browser is Chromium, or else the program that $FIREFOX names.
"""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.browser.pages import DESKTOP


def pytest_generate_tests(metafunc):
    is_wanted = os.environ.get("EVERY_STORE") or metafunc.definition.get_closest_marker(
        "every_store"
    )
    if is_wanted and "site_store" in metafunc.fixturenames:
        metafunc.parametrize("site_store", ["sqlite", "postgres", "redis"], indirect=True)


@pytest.fixture
def site_store(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


def launch(driver):
    if firefox := os.environ.get("FIREFOX"):
        # This channel drives an ordinary Firefox, through WebDriver BiDi.
        return driver.firefox.launch(channel="moz-firefox", executable_path=shutil.which(firefox))
    # The first has no interface of its own to draw, so it is much quicker.
    names = ["chromium-headless-shell", "chromium", "chromium-browser"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    return driver.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture(scope="package")
def browser_tab():
    # Not for the session: while Playwright is open, its loop counts as running on this thread.
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver, contextlib.closing(launch(driver)) as browser:
        yield browser.new_page(viewport=DESKTOP)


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
    browser_tab.unroute_all(behavior="ignoreErrors")
    browser_tab.set_viewport_size(DESKTOP)
    browser_tab.remove_listener("pageerror", thrown)
    browser_tab.remove_listener("console", logged)
    assert problems == []
