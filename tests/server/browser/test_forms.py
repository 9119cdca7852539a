"""Forms and dialogs, which never lose typing or hide a refusal."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.server import apps, graphs
from tests.server.browser.pages import has_status, press, visit


def test_the_answer_form_fits_the_questions_type(site, page):
    cases = [
        ("bool", "No", False),
        ("literal", "green", "green"),
        ("str", {"The answer": "12"}, "12"),
        ("any", {"The answer": "go on"}, "go on"),
        ("optional", {}, None),
        ("list", {"The answer": "[1, 2]"}, [1, 2]),
        ("date", {"The answer": "2024-02-29"}, apps.date(2024, 2, 29)),
        ("model", {"city": "Oslo"}, apps.Address(city="Oslo")),
        ("decimal", {"The answer": "1.10000000000000000001"}, Decimal("1.10000000000000000001")),
        ("either", {"The answer": "two words"}, "two words"),
        ("prices", {"Key in": "tea", "An item of": "2.50"}, {"tea": Decimal("2.50")}),
    ]
    for type, *_ in cases:
        site.start("asking", type, run_id=type, until="waiting")
    for type, given, expected in cases:
        visit(page, site, type)
        for label, text in given.items() if isinstance(given, dict) else ():
            page.get_by_label(label).fill(text)
        press(page, "Answer" if isinstance(given, dict) else given)
        assert site.result(type) == repr(expected)


def test_a_refused_answer_keeps_what_was_typed(site, page):
    site.start("asking", "record")
    visit(page, site)
    page.get_by_label("amount").fill("9.5")
    page.get_by_label("reason").fill("late")
    press(page, "Answer")
    expect(page.get_by_role("alert")).to_have_text("speed needs a value.")
    # A change to the run redraws the page around the form.
    site.post("runs/r/send", json={"channel": "other", "value": 1})
    expect(page.locator(".top")).to_contain_text("1 on other")
    expect(page.get_by_label("speed").locator("option")).to_have_text(["Choose…", "SLOW", "FAST"])
    page.get_by_label("speed").select_option("FAST")
    press(page, "Answer")
    assert site.result() == repr(apps.Refund(9.5, "late", apps.Speed.FAST))


def test_a_double_click_answers_only_one_question(site, page):
    site.start("asking_twice")
    visit(page, site)
    cards = page.locator(".question")
    expect(cards).to_have_count(2)
    cards.first.get_by_role("button", name="Yes").click()
    expect(cards).to_have_count(1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "No")
    assert site.result() == [True, False]


#: Clicks Yes as a pointer does, a moment after the question "Second?" has come to the top.
CLICK_TOO_LATE = """() => void new MutationObserver((_, observer) => {
    if (!document.querySelector(".question")?.textContent.includes("Second?")) return;
    observer.disconnect();
    const click = new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1});
    setTimeout(() => document.querySelector(".question button").dispatchEvent(click), 100);
}).observe(document.body, {subtree: true, childList: true})"""


@pytest.mark.parametrize(
    ("where", "workflow"), [("page=inbox", "asking_twice"), ("run=r", "asking_in_turn")]
)
@pytest.mark.sampled
def test_a_question_that_takes_anothers_place_ignores_a_click(site, page, where, workflow):
    site.start(workflow, until="waiting")
    first = site.get("inspector/r").json()["run"]["questions"][0]
    page.goto(f"{site.url}#{where}")
    expect(page.locator(".question").first).to_contain_text("First?")
    page.evaluate(CLICK_TOO_LATE)
    site.post("runs/r/answer", json={"id": first["id"], "value": False}).raise_for_status()
    expect(page.locator("#done")).to_contain_text("your click was ignored")
    press(page, "No")
    assert site.result() == [False, False]


def test_a_date_field_gives_its_format(site, page):
    site.start("asking", "date")
    visit(page, site)
    expect(page.get_by_label("The answer")).to_have_attribute("placeholder", "date, as YYYY-MM-DD")


def test_a_list_of_records_has_a_row_of_fields_for_each(site, page):
    site.start("asking", "payments")
    visit(page, site)
    for _ in range(2):
        press(page, "Add to The answer")
    for box, amount in zip(page.get_by_label("amount").all(), ["1.10", "2", "3.0"], strict=True):
        box.fill(amount)
    page.get_by_label("Remove from").nth(1).click()
    press(page, "Answer")
    assert site.result() == repr([apps.Payment(Decimal(each)) for each in ("1.10", "3.0")])


@pytest.mark.parametrize(
    ("start", "field", "bad", "reason"),
    [
        (["asking", "payment"], "amount", "-1", "amount must be positive"),
        (["asking", "model"], "floor", "101", "floor: Input should be less than or equal to 100"),
        (["voting", {}], "stars", "9", "stars: Input should be less than or equal to 5"),
    ],
)
@pytest.mark.sampled
def test_an_answer_that_the_run_refuses_stays_editable(open_site, page, start, field, bad, reason):
    site = open_site([apps.asking, graphs.voting()])
    site.start(*start)
    visit(page, site)
    box = page.get_by_label(field)
    box.fill(bad)
    if field == "floor":
        page.get_by_label("city").fill("Oslo")
    press(page, "Answer")
    expect(page.get_by_role("alert")).to_have_text(f"The run refused the answer. {reason}")
    expect(page.locator("[aria-invalid=true]")).to_have_value(bad)
    box.fill("3")
    press(page, "Answer")
    has_status(page, "completed")
    assert re.search(rf"{field}=(Decimal\(')?3", str(site.result()))


@pytest.mark.slow
def test_a_message_that_the_run_refuses_later_can_be_mended(site, page):
    site.start("paying", True, until="waiting")
    visit(page, site)
    press(page, "Send…")
    page.get_by_label("Channel").fill("payments")
    page.get_by_label("amount").fill("-1")
    page.get_by_label("memo").fill("rent")
    press(page, "Send")
    expect(page.locator("#done")).to_have_text("The message is stored. r has not read it yet.")
    site.post("runs/r/send", json={"channel": "numbers", "value": 1})
    expect(page.locator(".refused")).to_contain_text("payments amount must be positive")
    press(page, "Send again…")
    page.get_by_label("amount").fill("1.50")
    press(page, "Send")
    assert site.result() == repr(apps.Payment(Decimal("1.50"), "rent"))


def test_a_message_that_is_refused_at_once_stays_in_its_dialog(site, page, monkeypatch):
    monkeypatch.setattr("tercet.server._inspector._VERDICT", 30)
    site.start("paying", until="waiting")
    visit(page, site)
    press(page, "Send…")
    page.get_by_label("amount").fill("-1")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_have_text("amount must be positive")
    expect(page.get_by_label("amount")).to_be_focused()
    page.get_by_label("amount").fill("1")
    press(page, "Send")
    expect(page.locator("#done")).to_have_text("r has read the message.")


def test_a_question_that_is_asked_again_gets_a_fresh_form(site, page):
    site.start("asking_again")
    visit(page, site)
    box = page.get_by_label("The answer")
    box.fill("one")
    with page.expect_request("**/answer?*") as first:
        press(page, "Answer")
    expect(box).to_have_value("")
    repeated = site.post("inspector/r/answer", content=first.value.post_data)
    assert "has asked again" in repeated.json()["error"]["message"]
    box.fill("two")
    press(page, "Answer")
    assert site.result() == ["one", "two"]


@pytest.mark.slow
def test_questions_are_paged_and_keep_what_was_typed(site, page):
    site.start("asking_many", 12, until="waiting")
    visit(page, site)
    page.get_by_label("The answer").first.fill("half a thought")
    expect(page.locator(".questions")).to_contain_text("Questions 1 to 10 of 12")
    press(page, "Next")
    expect(page.locator(".question .value")).to_have_text(["Number 10?", "Number 11?"])
    press(page, "Previous")
    expect(page.get_by_label("The answer").first).to_have_value("half a thought")


def lose_the_reply(route):
    route.fetch()
    route.abort()


def test_a_send_or_a_fork_that_is_repeated_after_a_lost_reply_happens_once(site, page):
    site.start("total", 2, until="waiting")
    visit(page, site)
    for verb in ("Send", "Fork"):
        page.route(f"**/{verb.lower()}?*", lose_the_reply, times=1)
        press(page, f"{verb}…")
        if verb == "Send":
            page.get_by_label("The message").fill("1")
        press(page, verb)
        expect(page.get_by_role("alert")).to_contain_text("may have been done")
        press(page, verb)
        expect(page.locator("dialog")).to_have_count(0)
    site.post("runs/r/send", json={"channel": "numbers", "value": 10})
    assert site.result() == 22
    assert len(site.get("runs").json()["runs"]) == 2


def test_a_full_channel_is_explained(site, page):
    site.start("deaf", until="waiting")
    visit(page, site)
    press(page, "Send…")
    page.get_by_label("Channel").fill("handoff")
    page.get_by_label("The message").fill("hello")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("handoff is full, so this was not sent")
    expect(page.get_by_label("The message")).to_have_value("hello")


def test_a_dialog_names_its_run_and_closes_on_back(site, page):
    for run_id in ("one", "two"):
        site.start("total", 1, run_id=run_id, until="waiting")
        visit(page, site, run_id)
    press(page, "Cancel…")
    expect(page.get_by_role("dialog", name="Cancel two?")).to_be_visible()
    page.go_back()
    expect(page.locator(".top h1")).to_have_text("one")
    expect(page.locator("dialog")).to_have_count(0)
