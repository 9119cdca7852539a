"""The inspector shows the tokens of an agent's model calls."""

from playwright.sync_api import expect

import tercet
from tests.integrations.test_calls import run_agent


@tercet.workflow
async def shop():
    await run_agent("one")
    await run_agent("two")


def test_the_tokens_of_a_run_and_of_a_call_are_shown(open_site, page):
    site = open_site([shop])
    site.start("shop", until="completed")
    page.goto(f"{site.url}#run=r")
    expect(page.locator("body")).to_contain_text("2,400 in and 14 out")
    page.locator(".step", has_text="shop.model").first.click()
    expect(page.locator(".details .facts")).to_contain_text("ModelsmallTokens1,200 in and 7 out")
