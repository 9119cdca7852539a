"""The front page, search, the inbox, schedules, a conversation, and a fork beside its source."""

import contextlib
import datetime
import re

import pytest
from playwright.sync_api import expect

from tercet.graph._threads.savers import Saver
from tercet.server._views import comparison, conversation, inbox, runs
from tests.server import apps, chats
from tests.server.browser.pages import PHONE, press, visit

MARKUP = "<img src=x><b>&amp;"


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.every_store
@pytest.mark.sampled("site_store")
def test_an_operator_finds_what_is_wrong_and_mends_it(site, page):
    for name in ("disk 1", "disk 2"):
        site.start("breakable", name, run_id=name, until="failed")
    site.start("asking", "bool", MARKUP, run_id="asker", until="waiting")
    page.goto(site.url)
    expect(page.locator(".problems")).to_have_text("2 runs failed in the last 24 hours.")
    expect(page.locator(".workers")).to_contain_text("1 worker · 1 live run")
    page.locator("summary", has_text="ValueError disk … is broken").click()
    apps.mended.update(["disk 1", "disk 2"])
    press(page, "Retry these…")
    press(page, "Retry 2 runs")
    expect(page.get_by_label("Nothing needs attention")).to_be_visible()
    follow(page, "2 completed")
    expect(page.locator(".found strong")).to_have_text(["disk 2", "disk 1"])
    follow(page, "Inbox")
    expect(page.locator(".question")).to_contain_text(MARKUP)
    press(page, "Yes")
    expect(page.locator("main")).to_contain_text("No question is open.")
    assert site.result("asker") == "True"


def test_the_front_page_gives_the_cause_of_a_held_run_and_a_pending_one(held_site, page):
    held_site.post("runs", json={"workflow": "echo", "queue": "gpu", "run_id": "stuck"})
    page.set_viewport_size(PHONE)
    page.goto(held_site.url)
    expect(page.locator(".problems li").first).to_have_text("1 run is held.")
    expect(page.get_by_label("Oldest pending run")).to_contain_text("echo on the queue gpu")
    follow(page, "stuck")
    expect(page.locator(".waits")).to_contain_text("no live worker serves echo on the queue gpu")
    page.go_back()
    page.get_by_label("Held runs").locator("summary", has_text="double").press("Enter")
    assert fits(page)
    press(page, "Cancel these…")
    press(page, "Cancel 1 run")
    expect(page.locator("dialog .problem")).to_contain_text("1 run refused:\nr: ")
    page.get_by_label("End held runs too").check()
    press(page, "Cancel 1 run")
    held_site.reach("cancelled")


@pytest.mark.slow
def test_the_list_keeps_its_page_in_the_address(open_site, page, monkeypatch):
    monkeypatch.setattr(runs, "_PAGE", 2)
    site = open_site(None)
    for number in range(5):
        site.start("echo", 1, run_id=f"run-{number}")
    page.goto(f"{site.url}#search=UN-")
    ids = page.locator(".row strong")
    expect(page.locator("nav .pages")).to_contain_text("2 runs. There are more.")
    press(page, "Older")
    expect(ids).to_have_text(["run-2", "run-1"])
    ids.first.click()
    press(page.locator("nav"), "Older")
    expect(ids).to_have_text(["run-0"])
    page.go_back()
    expect(ids).to_have_text(["run-2", "run-1"])
    page.reload()
    expect(ids).to_have_text(["run-2", "run-1"])
    press(page, "Newest")
    expect(ids).to_have_text(["run-4", "run-3"])


def test_a_search_is_paged_and_its_selection_is_cancelled(site, page, monkeypatch):
    monkeypatch.setattr(runs, "_PAGE", 2)
    for name, tenant in zip("abcde", ["globex", *["acme"] * 4], strict=True):
        options = {"workflow": "total", "args": [1], "attributes": {"tenant": tenant}}
        site.post("runs", json={**options, "run_id": name}).raise_for_status()
    page.set_viewport_size(PHONE)
    page.goto(f"{site.url}#page=search")
    ids, results = page.locator(".found strong"), page.get_by_label("Results")
    page.get_by_label("Attributes").fill("acme")
    page.keyboard.press("Enter")
    expect(page.locator("main .problem")).to_contain_text("Write NAME=VALUE")
    page.get_by_label("Attributes").fill("tenant=acme")
    page.keyboard.press("Enter")
    expect(results.locator("h2")).to_have_text("4 runs")
    tomorrow = f"{datetime.date.today() + datetime.timedelta(2)}T00:00"
    page.get_by_label("Started from").fill(tomorrow)
    press(page, "Search")
    expect(results.locator("h2")).to_have_text("No run matches")
    page.reload()
    expect(page.get_by_label("Started from")).to_have_value(re.compile(tomorrow))
    page.go_back()
    expect(ids).to_have_text(["e", "d"])
    press(page.locator("main"), "Older")
    expect(ids).to_have_text(["c", "b"])
    assert fits(page)

    page.get_by_label("Select b").press("Space")
    page.get_by_role("button", name="Cancel…").press("Enter")
    press(page, "Cancel 1 run")
    site.reach("cancelled", "b")
    expect(page.locator("#done")).to_have_text("1 run was asked to cancel.")
    page.get_by_label("Select all on this page").check()
    press(page, "Select all 4")
    press(page, "Cancel…")
    press(page, "Cancel 3 runs")
    for name in "cde":
        site.reach("cancelled", name)
    site.post("runs/a/send", json={"channel": "numbers", "value": 1})
    assert site.result("a") == 2


@pytest.mark.slow
def test_a_search_holds_still_and_offers_newer_results(site, page):
    site.start("total", 1, run_id="a", until="waiting")
    page.goto(f"{site.url}#page=search")
    box, newer = page.get_by_label("Select a", exact=True), page.get_by_text("Show newer results")
    box.check()
    expect(newer).to_be_hidden()
    place = box.bounding_box()
    site.start("total", 1, run_id="b", until="waiting")
    expect(newer).to_be_visible()
    assert box.bounding_box() == place
    newer.click()
    expect(page.locator(".found strong")).to_have_text(["b", "a"])
    expect(box).to_be_checked()
    site.post("runs/a/send", json={"channel": "numbers", "value": 1})
    site.reach("completed", "a")
    newer.click()
    expect(page.locator(".found .pill")).to_have_text(["waiting", "completed"])


def test_the_inbox_keeps_typing_and_shows_a_refusal(site, page, monkeypatch):
    monkeypatch.setattr(inbox, "_RUNS", 1)
    site.start("asking", "payment", run_id="pay", until="waiting")
    page.goto(f"{site.url}#page=inbox")
    page.get_by_label("amount").fill("-1")
    site.start("asking_again", run_id="newer", until="waiting")
    expect(page.locator(".asker > header h2")).to_have_text(["pay", "newer"])
    expect(page.get_by_label("amount")).to_be_focused()
    press(page.get_by_label("pay", exact=True), "Answer")
    expect(page.locator(".question").first).to_contain_text("amount must be positive")
    page.get_by_label("amount").fill("1.10")
    press(page.get_by_label("pay", exact=True), "Answer")
    assert "Decimal('1.10')" in site.result("pay")


def test_a_schedule_is_paused_resumed_and_triggered(site, page):
    yearly = {"workflow": "echo", "args": [1], "cron": "0 0 1 7 *"}
    site.put("schedules/-", params={"schedule": MARKUP}, json=yearly).raise_for_status()
    site.put("schedules/lonely", json=yearly | {"queue": "gpu"}).raise_for_status()
    page.set_viewport_size(PHONE)
    page.goto(f"{site.url}#page=schedules")
    expect(page.locator(".schedule .pill")).to_have_text(["active", "not served"])
    card = page.locator(".schedule").first
    expect(card).to_contain_text(re.compile(f"{MARKUP}.*NextJu"))
    card.get_by_role("button", name="Pause").press("Enter")
    expect(card.locator(".pill")).to_have_text("paused")
    page.keyboard.press("Enter")
    expect(card.locator(".pill")).to_have_text("active")
    press(card, "Trigger…")
    press(page, "Trigger")
    expect(card).to_contain_text(", completed")
    assert fits(page)
    card.get_by_role("link", name="all", exact=True).click()
    expect(page.locator(".found li")).to_have_count(1)


def test_a_thread_reads_as_a_conversation(open_site, site_store, page, monkeypatch):
    monkeypatch.setattr(conversation, "_TURNS", 2)
    with Saver(site_store) as saver:
        app = chats.weather(checkpointer=saver)
        for text in (f"{MARKUP} Oslo?", "And Atlantis?", "And Mars?"):
            with contextlib.suppress(LookupError):
                chats.say(app, text)
    site = open_site([app])
    visit(page, site, site.get("runs").json()["runs"][-1]["id"])
    expect(page.get_by_label("This turn")).to_contain_text("It is mild in Oslo.")
    expect(page.get_by_label("Result", exact=True)).to_have_count(0)
    follow(page, "The whole conversation")
    expect(page.locator(".message")).to_have_text(
        [
            f"user{MARKUP} Oslo?",
            'assistant1,000 in and 7 outCalls forecast{"city": "Oslo"}',
            "tool · forecast12 degrees",
            "assistant200 in and 5 outIt is mild in Oslo.",
        ]
    )
    press(page.locator("main"), "Newest")
    expect(page.locator(".turn").first).to_contain_text("LookupError no such city")
    page.get_by_label("The answer").fill("yes")
    press(page, "Answer")
    expect(page.locator(".message").last).to_contain_text("It is mild in Mars.")
    expect(page.locator(".heading")).to_contain_text("2,200 in and 19 out")


@pytest.mark.slow
def test_a_fork_is_shown_beside_its_source(site, page, monkeypatch):
    monkeypatch.setattr(comparison, "_PAGE", 3)
    site.start("total", 3, until="waiting")

    def send(run, *numbers):
        for number in numbers:
            site.post(f"runs/{run}/send", json={"channel": "numbers", "value": number})
        site.reach("completed", run)

    send("r", 1, 2, 3)
    site.post("runs/r/fork", json={"at": 3, "run_id": "other"}).raise_for_status()
    send("other", 2, 50)
    visit(page, site, "other")
    follow(page, "compare")
    expect(page.locator("tfoot .value")).to_have_text(["12", "106"])
    expect(page.locator("main .pages")).to_contain_text("Steps 1 to 3 of 4")
    page.get_by_label("Only steps that differ").check()
    page.reload()
    expect(page.locator("tbody td:last-child")).to_have_text(["another outcome", "another call"])
    page.locator("tbody tr").last.get_by_role("link").first.click()
    expect(page.locator(".top h1")).to_have_text("r")
    expect(page.locator(".details")).to_contain_text("double")


@pytest.mark.slow
def test_a_retried_step_has_one_duration_on_both_pages(site, page):
    site.start("talk", ["a", "b"], until="waiting")
    site.post("runs/r/fork", json={"at": 1, "run_id": "other"}).raise_for_status()
    site.reach("waiting", "other")
    visit(page, site)
    took = page.locator(".step .took").first.inner_text()
    page.goto(f"{site.url}#page=fork&run=other")
    expect(page.locator("tbody tr").first).to_contain_text(f"completed · {took}")


#: Clicks as a pointer does, a moment after the button has become Resume.
CLICK_TOO_LATE = """button => void new MutationObserver((_, observer) => {
    observer.disconnect();
    const click = new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1});
    setTimeout(() => button.dispatchEvent(click), 100);
}).observe(button, {childList: true})"""


def test_a_click_on_pause_does_not_resume_what_another_has_just_paused(site, page):
    site.put("schedules/yearly", json={"workflow": "echo", "args": [1], "cron": "0 0 1 7 *"})
    page.goto(f"{site.url}#page=schedules")
    page.get_by_role("button", name="Pause").evaluate(CLICK_TOO_LATE)
    site.post("schedules/yearly/pause", json={}).raise_for_status()
    expect(page.locator("#done")).to_contain_text("your click was ignored")
    expect(page.locator(".schedule .pill")).to_have_text("paused")
    press(page, "Resume")
    expect(page.locator(".schedule .pill")).to_have_text("active")
