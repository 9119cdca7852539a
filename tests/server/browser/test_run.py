"""A run's page."""

import base64
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

import tercet
from tercet.graph._threads.savers import Saver
from tests.cli.apps import vault
from tests.server import apps, graphs
from tests.server.browser.pages import has_status, press, visit
from tests.server.conftest import serving

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;</b>'


def test_the_list_is_live_and_filters(site, page):
    page.goto(site.url)
    expect(page.locator(".rows")).to_have_text("No runs yet.")
    site.start("echo", 1, run_id="first", until="completed")
    site.start("total", 1, run_id="second", until="waiting")
    ids = page.locator(".row strong")
    expect(ids).to_have_text(["second", "first"])
    page.get_by_label("Status").select_option("waiting")
    expect(ids).to_have_text(["second"])
    page.get_by_label("Workflow", exact=True).select_option("echo")
    expect(page.locator(".rows")).to_have_text("No run matches.")
    page.get_by_label("Status").select_option("")
    expect(ids).to_have_text(["first"])
    page.get_by_label("Workflow", exact=True).select_option("")
    page.get_by_label("Run id, key or workflow").fill("SEC")
    expect(ids).to_have_text(["second"])
    page.locator(".row").click()
    expect(page.locator(".top h1")).to_have_text("second")
    page.reload()
    expect(page.get_by_label("Run id, key or workflow")).to_have_value("SEC")
    expect(ids).to_have_text(["second"])
    page.goto(f"{site.url}#run=third")
    expect(page.locator("main")).to_contain_text("There is no run with the id 'third'")


@pytest.mark.every_store
@pytest.mark.sampled("site_store")
def test_a_message_is_sent_and_the_page_follows(site, page):
    site.start("total", 2)
    visit(page, site)
    expect(page.locator(".waits")).to_contain_text("Waiting for numbers")
    press(page, "Send…")
    expect(page.get_by_label("Channel")).to_have_value("numbers")
    page.get_by_label("The message").fill("1,5")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_have_text("The message must be a whole number.")
    page.get_by_label("The message").fill(str(2**60 + 1))
    press(page, "Send")
    expect(page.locator("#done")).to_contain_text("the message", ignore_case=True)
    expect(page.locator(".block")).to_contain_text(str(2**61 + 2))
    site.post("runs/r/send", json={"channel": "numbers", "value": 0})
    expect(page.locator(".result .value")).to_have_text(str(2**61 + 2))
    has_status(page, "completed")


@pytest.mark.every_store
@pytest.mark.sampled("site_store")
def test_a_failed_run_is_retried_and_then_forked(site, page):
    site.start("breakable", "pump")
    visit(page, site)
    expect(page.locator(".error")).to_contain_text(re.compile("pump is broken.*in fragile", re.S))
    apps.mended.add("pump")
    press(page, "Retry…")
    press(page, "Retry")
    expect(page.locator(".result .value")).to_have_text("pump works")
    apps.mended.clear()
    page.locator(".step").click()
    press(page, "Fork before…")
    page.get_by_label("New run id").fill("r")
    press(page, "Fork")
    expect(page.get_by_role("alert")).to_contain_text("'r' already")
    page.get_by_label("New run id").fill("../again")
    press(page, "Fork")
    expect(page.locator(".top h1")).to_have_text("../again")
    has_status(page, "failed")


@pytest.mark.parametrize("workflow", ["breakable", "story"])
@pytest.mark.slow
def test_a_failed_run_is_forked_from_before_its_failure(site, page, workflow):
    site.start(workflow, "pump", until="failed")
    apps.mended.add("pump")
    visit(page, site)
    for source in ("r", "mended"):
        press(page, "Fork…")
        entry = page.get_by_label("Entry", exact=True).input_value()
        page.get_by_label("New run id").fill("mended" if source == "r" else "copy")
        press(page, "Fork")
        expect(page.locator(".top")).to_contain_text(f"Fork of{source}, at entry {entry} ")
        has_status(page, "completed")


def test_a_child_is_reached_from_its_parent_and_cancelled(site, page):
    site.start("family")
    visit(page, site)
    expect(page.locator(".family a")).to_have_text([re.compile("child-1"), re.compile("child-0")])
    page.locator(".family a").first.click()
    expect(page.locator(".top h1")).to_have_text("child-1")
    press(page, "Cancel…")
    press(page, "Cancel the run")
    has_status(page, "cancelled")
    page.locator(".top").get_by_role("link", name="r", exact=True).click()
    expect(page.locator(".error")).to_contain_text("RunCancelled")


def test_a_held_run_shows_why(held_site, page):
    visit(page, held_site)
    expect(page.get_by_role("region", name="Held")).to_contain_text("NondeterminismError")


def test_a_turn_that_needs_a_caller_says_so(open_site, site_store, page):
    with Saver(site_store) as saver:
        app = graphs.build(checkpointer=saver)
        app.invoke({"topic": "owls"}, {"thread_id": "t"}, context="ada")
    site = open_site([graphs.build()])
    visit(page, site, site.get("runs").json()["runs"][0]["id"])
    page.get_by_label("The answer").fill("yes")
    press(page, "Answer")
    expect(page.locator(".waits")).to_contain_text("Waiting for a caller, since its context")


def test_a_held_run_is_cancelled_only_by_force(held_site, page):
    visit(page, held_site)
    press(page, "Cancel…")
    press(page, "Cancel the run")
    expect(page.get_by_role("alert")).to_contain_text("skip its clean-up")
    page.get_by_label("End it with no clean-up").check()
    press(page, "Cancel the run")
    has_status(page, "cancelled")


def test_users_text_stays_text_and_nothing_comes_from_elsewhere(site, page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(site.url)
    for workflow, args, place in [
        ("asking", ["str", MARKUP], ".question"),
        ("breakable", [MARKUP], ".error"),
        ("talk", [[MARKUP, "!"]], ".output"),
        ("echo", [MARKUP], ".result"),
    ]:
        site.start(workflow, *args, run_id=MARKUP + workflow)
        page.evaluate("id => location.hash = new URLSearchParams({run: id})", MARKUP + workflow)
        expect(page.locator(".top h1")).to_have_text(MARKUP + workflow)
        expect(page.locator(place)).to_contain_text(MARKUP)
        assert page.locator("main img, .rows img").count() == 0
    assert all(url.startswith(site.url) for url in urls)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_the_page_asks_for_the_token(open_site, page):
    site = open_site(token="sesame")
    site.headers["Authorization"] = "Bearer sesame"
    site.start("talk", ["open ", "up"])
    page.goto(f"{site.url}#run=r")
    page.get_by_label("The token that").fill("barley")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_have_text("That is not this server's token.")
    page.get_by_label("The token that").fill("sesame")
    press(page, "Continue")
    expect(page.locator(".block .value").last).to_have_text("open up")
    expect(page.locator("dialog")).to_have_count(0)


def test_the_page_outlives_its_server(site_store, open_site, page):
    with serving(tercet.open_engine(site_store, apps.ALL)) as site:
        site.start("total", 2)
        site.post("runs/r/send", json={"channel": "numbers", "value": 1})
        visit(page, site)
        expect(page.locator(".block")).to_have_count(1)
    expect(page.get_by_role("status")).to_contain_text("cannot be reached")
    site = open_site(port=site.base_url.port)
    site.post("runs/r/send", json={"channel": "numbers", "value": 2})
    expect(page.locator(".block .value")).to_have_text(['{"sum":2}', '{"sum":6}'])
    has_status(page, "completed")
    expect(page.get_by_role("status")).to_be_hidden()


class HalfAReply(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-length", "100")
        self.end_headers()
        self.wfile.write(b'{"view":')


@pytest.mark.slow
def test_a_reply_that_is_cut_short_is_asked_for_again(site, page):
    site.start("total", 2)
    with HTTPServer(("127.0.0.1", 0), HalfAReply) as dying:
        dying.timeout = 30

        def divert(route):
            route.continue_(url=f"http://127.0.0.1:{dying.server_port}/")

        answering = threading.Thread(target=dying.handle_request)
        answering.start()
        page.route(lambda url: "/inspector/-?" in url, divert, times=1)
        with page.expect_event("requestfailed", lambda sent: "LENGTH_MISMATCH" in sent.failure):
            visit(page, site)
        answering.join()
    has_status(page, "waiting")
    expect(page.get_by_role("status")).to_be_hidden()


def test_the_page_is_never_sent_a_secret_or_a_hidden_field(open_site, page, monkeypatch):
    monkeypatch.setenv("TERCET_KEYS", base64.b64encode(b"k" * 32).decode())
    site = open_site([vault.job, vault.unlock, vault.graph])
    site.start("job", {"host": "db", "password": "hush"}, run_id="job", until="waiting")
    site.start("graph", {"topic": "tea", "token": "hush"}, run_id="graph", until="waiting")
    site.start("unlock", "hush", until="waiting")
    site.post("runs/r/send", json={"channel": "keys", "value": {"name": "a", "key": "hush"}})
    visit(page, site)
    box = page.get_by_label("The answer")
    expect(box).to_have_attribute("type", "password")
    box.fill("hush")
    press(page, "Answer")
    has_status(page, "completed")
    assert site.result() == [["**********"] * 3, 12]
    sent = page.content() + site.get("runs/r/events").text
    for run_id in ("r", "job", "graph"):
        overview = site.get(f"inspector/{run_id}")
        entries = range(overview.json()["run"]["last_entry"] + 1)
        steps = [site.get(f"inspector/{run_id}/step", params={"seq": seq}) for seq in entries]
        sent += "".join(each.raise_for_status().text for each in (overview, *steps))
    state = site.get("inspector/graph/graph").json()["state"]["text"]
    assert "<hidden>" in state and "hush" not in sent + state


def test_the_inspector_works_under_a_prefix(mounted, page):
    mounted.start("asking", "bool")
    page.goto(mounted.url.rstrip("/"))
    page.locator(".row").click()
    page.get_by_role("button", name="Yes").click()
    expect(page.locator(".result .value")).to_have_text("True")


def test_a_read_that_fails_is_reported_and_tried_again(site, page):
    def refuse(route):
        route.fulfill(status=503, json={"error": {"type": "StoreError", "message": "It is down."}})

    site.start("fan", 1, 1, until="completed")
    visit(page, site)
    page.route("**/inspector/-/step?*", refuse)
    page.locator(".step").click()
    expect(page.get_by_role("status")).to_contain_text("It is down. What is shown may be out of")
    page.unroute_all()
    expect(page.locator(".details .value")).to_have_text(["0", "0"])
    expect(page.get_by_role("status")).to_be_hidden()


@pytest.mark.slow
def test_children_are_paged_and_those_that_failed_are_a_click_away(site, page):
    site.start("brood", 52, until="waiting")
    visit(page, site)
    family = page.locator(".family")
    expect(family.locator("a")).to_have_count(50)
    expect(family).to_contain_text(re.compile("52 in all.*There are more"))
    press(family, "Older")
    expect(family.locator("a")).to_have_text([re.compile("child-1e"), re.compile("child-0")])
    press(family, "1 failed")
    family.get_by_role("link", name="child-0").click()
    has_status(page, "failed")
    page.go_back()
    expect(family.locator("a")).to_have_text(["child-0breakable · failed"])


def test_what_a_run_publishes_and_when_it_begins_are_shown(open_site, page):
    @tercet.workflow
    async def packing():
        tercet.set_attributes({"tenant": "acme"})
        tercet.publish_status("half done")
        await apps.numbers.receive()

    site = open_site([packing])
    site.start("packing")
    visit(page, site)
    expect(page.locator(".published .value")).to_have_text("half done")
    expect(page.locator(".top")).to_contain_text("tenant='acme'")
    site.post("runs", json={"workflow": "packing", "run_id": "later", "delay": 3600})
    visit(page, site, "later")
    expect(page.locator(".waits p")).to_have_text([re.compile("^It begins at")])
