"""Shorthands for using the page."""

from playwright.sync_api import expect

DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 375, "height": 700}


def visit(page, site, run_id="r"):
    page.goto(f"{site.url}#run={run_id}")
    expect(page.locator(".top h1")).to_have_text(run_id)


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def has_status(page, status):
    # As a list, so that it waits out the second pill of a run that is being cancelled.
    expect(page.locator(".top .pill")).to_have_text([status])
