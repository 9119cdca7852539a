"""A graph's picture, and its slider."""

import pytest
from playwright.sync_api import expect

from tercet.graph._threads.savers import Saver
from tests.server import graphs
from tests.server.browser.pages import press, visit


def node(page, name):
    return page.locator(".drawing").get_by_label(name, exact=True)


@pytest.mark.every_store
@pytest.mark.sampled("site_store")
def test_the_slider_shows_each_checkpoint_of_a_thread(open_site, site_store, page):
    with Saver(site_store) as saver:
        app = graphs.build(checkpointer=saver)
        for topic in ("bats", "owls"):
            app.invoke({"topic": topic}, {"thread_id": "t"})
        history = list(app.get_state_history({"thread_id": "t"}))
    site = open_site([graphs.build()])
    visit(page, site, site.get("runs").json()["runs"][0]["id"])
    state, slider = page.locator(".state"), page.get_by_label("Checkpoint")
    expect(node(page, "review: waiting")).to_be_visible()
    expect(state).to_contain_text("from 6 notes")
    expect(slider).to_have_attribute("max", str(len(history)))

    slider.fill("2")
    for come_back in (tuple, page.reload):
        come_back()
        expect(page.locator(".caption")).to_have_text("step 1, after plan, in an earlier turn")
        for name in ("plan: finished", "<b>recall</b>: running", "write: not run"):
            expect(node(page, name)).to_be_visible()
        expect(state).to_contain_text("about bats")
        expect(state).not_to_contain_text("papers")

    slider.press("End")
    page.get_by_label("The answer").fill("yes")
    press(page, "Answer")
    expect(state).to_contain_text('"verdict": "yes"')
    expect(node(page, "review to end (yes): taken")).to_have_text("yes")
    expect(node(page, "review to write (no): not taken")).to_have_text("no")


def test_nodes_say_what_happened_in_words(open_site, page):
    site = open_site([graphs.fanning(), graphs.looping(), graphs.nesting()])
    for name in ("fanning", "looping", "nesting"):
        site.start(name, {"log": []}, run_id=name)
    visit(page, site, "fanning")
    counts = node(page, "research: failed").locator(".counts")
    expect(counts).to_have_text(["1 failed", "2 cancelled"])
    expect(page.get_by_role("list", name="Legend")).to_contain_text("cancelled")
    visit(page, site, "looping")
    expect(node(page, "think to act: taken 2 times")).to_have_text("\xd72")
    expect(node(page, "think: finished").locator(".unknown")).to_have_text("?")
    visit(page, site, "nesting")
    expect(node(page, "team: waiting").get_by_label("write: finished")).to_be_visible()
    expect(node(page, "write: not run")).to_be_visible()
