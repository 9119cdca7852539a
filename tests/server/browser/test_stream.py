"""The stream strikes out exactly what was taken back."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.server import apps
from tests.server.browser.pages import has_status, press, visit
from tests.server.conftest import Site
from tests.support.processes import ROOT


def has_blocks(page, *texts):
    """Text that is struck out has a ~ in front."""
    expect(page.locator(".block .value")).to_have_text([each.lstrip("~") for each in texts])
    struck = [each[1:] for each in texts if each.startswith("~")]
    expect(page.locator(".block.void .value")).to_have_text(struck)


TOLD = ["before", '{"tool":1}', "after"]
TAKEN_BACK = [f"~{each}" for each in TOLD]


def test_tokens_join_up_and_a_failed_attempt_is_struck_out(site, page):
    site.start("talk", ["Good ", "morning, ", "world"])
    visit(page, site)
    expect(page.locator(".block .value")).to_have_text(["Good morning,", "Good morning, world"])
    expect(page.locator(".block.void")).to_contain_text("failed, and tried again")
    page.locator(".step").first.click()
    expect(page.locator(".attempt")).to_contain_text("ConnectionError: cut off")


@pytest.mark.slow
def test_a_retry_that_fails_again_shows_the_new_error_and_strikes_out_both_tries(site, page):
    apps.errors.clear()
    site.start("story", "tale")
    visit(page, site)
    for tries in (1, 2):
        expect(page.locator(".error")).to_contain_text(f"ValueError failure {tries}")
        has_blocks(page, "title", *TAKEN_BACK * tries)
        apps.mended.update(["tale"] if tries == 2 else [])
        press(page, "Retry…")
        press(page, "Retry")
    has_blocks(page, "title", *TAKEN_BACK * 2, *TOLD)


@pytest.mark.parametrize(
    ("durability", "expected"),
    [
        ("sync", ["title", "before", *TAKEN_BACK[1:], *TOLD[1:]]),
        ("exit", ["~title", *TAKEN_BACK, "title", *TOLD]),
    ],
)
@pytest.mark.sampled
def test_a_page_that_is_open_across_a_crash(open_site, site_store, page, durability, expected):
    command = [sys.executable, "-m", "tercet", "serve", "tests.server.apps", "--port", "0"]
    options = {"cwd": ROOT, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--store", site_store], **options) as server:
        try:
            with Site(server.stdout.readline().split()[-1]) as site:
                run = {"workflow": "story", "args": ["hang"], "run_id": "r"}
                site.post("runs", json=run | {"durability": durability})
                visit(page, site)
                has_blocks(page, "title", *TOLD)
        finally:
            server.kill()
    apps.mended.add("hang")
    open_site(port=site.base_url.port)
    has_status(page, "completed")
    has_blocks(page, *expected)
