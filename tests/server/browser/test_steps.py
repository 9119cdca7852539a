"""Finding a step, in the list and on the timeline."""

import pytest
from playwright.sync_api import expect

from tests.server import graphs
from tests.server.browser.pages import PHONE, visit
from tests.support.servers import wait_until

#: How many of the timeline's pixels have the colour of a failure.
RED_PIXELS = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((_, i) => i % 4 === 0 && data[i] > 200 && data[i + 1] < 70).length;
}"""


def test_each_branch_has_a_lane_whose_steps_can_be_chosen(site, page):
    site.start("together", 3, until="completed")
    visit(page, site)
    canvas = page.get_by_role("img", name="3 steps in 3 lanes")
    details = page.locator(".details")
    canvas.click(position={"x": 450, "y": 26 + 2.5 * 26})
    expect(details.locator(".value")).to_have_text(["2", "4"])
    page.get_by_role("listbox").press("ArrowUp")
    expect(details.locator(".value")).to_have_text(["1", "2"])


def test_a_long_run_makes_few_elements_and_every_step_can_be_found(site, page):
    site.start("fan", 300, 4, until="completed")
    visit(page, site)
    expect(page.get_by_role("img", name="1,200 steps in 300 lanes")).to_be_visible()
    assert page.locator("main *").count() < 400
    page.get_by_role("listbox").press("End")
    expect(page.locator('.step[aria-selected="true"]')).to_have_attribute("data-number", "1199")
    page.get_by_label("Filter steps").fill("double(299)")
    expect(page.locator(".step .outcome")).to_have_text(["598"])


@pytest.mark.slow
def test_the_slow_and_the_failed_steps_are_found_and_the_address_keeps_them(site, page):
    site.start("batch", 300, until="completed")
    visit(page, site)
    calls = page.locator(".step .call")
    # Two failures, of a millisecond each, among steps that share their pixels.
    wait_until(lambda: page.locator("canvas").evaluate(RED_PIXELS) > 150, "red bars")
    page.get_by_label("Steps to show").select_option("With a failed attempt")
    expect(calls).to_have_text(["piece\xd727", "piece\xd73150"])
    page.get_by_label("Steps to show").select_option("ConnectionError")
    expect(calls).to_have_text(["piece\xd727"])
    page.get_by_label("Steps to show").select_option("All steps")
    page.get_by_label("Order of steps").select_option("Longest first")
    page.get_by_label("Filter steps").fill("piece(4")
    page.get_by_role("listbox").press("ArrowDown")
    page.get_by_role("link", name="tercet").click()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator(".steps header small")).to_have_text("11 of 300 steps")
        expect(calls.first).to_have_text("piece42")
        expect(page.locator(".details .value")).to_have_text(["42", "42"])


def test_only_time_in_which_no_task_works_is_folded(site, page):
    page.goto(site.url)
    folds = """async (steps) => {
        const {timeAxis} = await import("./static/layout.js");
        const folded = timeAxis(steps, 0, 9000, true).pieces.filter((each) => each.folded);
        return folded.map((each) => [each.time, each.length]);
    }"""
    task = {"number": 0, "kind": "task", "state": "completed", "started": 0, "ended": 9000}
    wait = task | {"number": 1, "kind": "wait", "parent": 0, "started": 100}
    assert page.evaluate(folds, [task]) == []
    assert page.evaluate(folds, [task, wait, wait | {"number": 2}]) == [[100, 8900]]
    assert page.evaluate(folds, [task, wait, wait | {"number": 2}, task | {"number": 3}]) == []


@pytest.mark.slow
def test_a_fork_has_its_own_durations_and_links_to_its_source(site, page):
    site.start("together", 2, until="completed")
    site.post("runs/r/fork", json={"at": 2, "run_id": "copy"})
    site.reach("completed", "copy")
    overview = site.get("inspector/copy").json()
    created = overview["run"]["created"]
    assert sorted(step["started"] >= created for step in overview["steps"]) == [False, True]
    visit(page, site, "copy")
    expect(page.locator(".top")).to_contain_text("Fork ofr, at entry 2")
    page.locator(".top").get_by_role("link", name="r", exact=True).click()
    expect(page.locator(".top h1")).to_have_text("r")


@pytest.mark.slow
def test_a_run_is_used_by_keyboard_on_a_phone(open_site, page):
    def tab_to(control):
        for _ in range(30):
            page.keyboard.press("Tab")
            if control.evaluate("control => control === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {control}")

    site = open_site([graphs.nesting()])
    site.start("nesting", {}, until="waiting")
    page.set_viewport_size(PHONE)
    page.goto(site.url)
    tab_to(page.locator(".row"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("check: waiting")).to_be_visible()
    tab_to(page.get_by_label("The answer"))
    page.keyboard.type("yes")
    tab_to(page.get_by_role("button", name="Answer"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("review: waiting")).to_be_visible()
    tab_to(page.get_by_label("Checkpoint"))
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".caption")).to_have_text("step 1, after team")
    tab_to(page.get_by_role("listbox"))
    page.keyboard.press("Home")
    expect(page.locator(".details h2")).to_have_text("write")
    overflowing = "[...document.querySelectorAll('html, main, .card')].filter(%s).length"
    assert page.evaluate(overflowing % "each => each.scrollWidth > each.clientWidth") == 0


def test_a_task_whose_calls_all_wait_is_not_shown_as_running(open_site, page):
    site = open_site([graphs.waiting()])
    site.start("waiting", {})
    visit(page, site)
    page.locator(".step", has_text="channel").first.click()
    expect(page.locator(".details .pill")).to_have_text("waiting")
    expect(page.locator(".step", has_text="timer").locator(".dot[title=waiting]")).to_be_visible()
    expect(page.locator(".step", has_text="busy").locator(".dot[title=running]")).to_be_visible()


def test_a_step_that_a_fork_takes_back_does_not_last_until_the_fork(site):
    site.start("together", 2, until="completed")
    begun = site.get("inspector/r").json()["steps"][0]["seq"]
    site.post("runs/r/fork", json={"at": begun, "run_id": "copy"})
    site.reach("completed", "copy")
    steps = site.get("inspector/copy").json()["steps"]
    assert [step["ended"] - step["started"] for step in steps if step.get("void")] == [0, 0]
