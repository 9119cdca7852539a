"""What the inspector page polls: only what has changed, and never a journal that is gone."""

import pytest

from tercet.graph import Command, SqliteSaver
from tercet.server import _inspector
from tests.server import graphs
from tests.support.servers import wait_until


def poll(site, last=None):
    query = {"view": last["view"], "since": last["version"]} if last else {}
    return site.get("inspector/r", params=query).json()


def doubled(overview):
    steps = sorted(overview["steps"], key=lambda step: step["number"])
    return [step.get("result") for step in steps if step["kind"] == "task"]


def send_and_settle(site, number):
    site.post("runs/r/send", json={"channel": "numbers", "value": number})
    run = site.portal.call(site.client.get, "r")
    site.portal.call(run.wait_idle)


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    monkeypatch.setattr(_inspector, "_PAGE", 2)


def test_a_poll_gets_only_the_steps_that_changed(site):
    site.start("total", 3)
    send_and_settle(site, 1)
    first = poll(site)
    assert doubled(first) == ["2"]
    assert "steps" not in poll(site, first)
    send_and_settle(site, 5)
    assert doubled(poll(site, first)) == ["10"]
    assert doubled(poll(site, first | {"view": "from another server"})) == ["2", "10"]


@pytest.mark.parametrize(("keep_history", "kept"), [(False, ["6"]), (True, ["2", "4", "6"])])
def test_a_restarted_run_shows_the_entries_that_it_still_has(site, keep_history, kept):
    site.start("again", 1, keep_history, until="waiting")
    for number in (2, 3):
        poll(site)
        send_and_settle(site, number)
    assert doubled(poll(site)) == kept


def test_an_id_that_is_used_again_shows_the_new_run(site):
    site.start("fan", 2, 1, until="completed")
    old = poll(site)
    wait_until(lambda: site.portal.call(site.client.purge, 0), "the purge")
    site.start("fan", 1, 1, until="completed")
    new = poll(site, old)
    assert (new["view"] != old["view"], doubled(new)) == (True, ["0"])


def test_a_huge_value_is_cut_short_and_says_so(site):
    site.start("echo", "ab" * 60_000, until="completed")
    result = poll(site)["run"]["result"]
    assert (len(result["text"]), result["omitted"]) == (100_000, 20_000)


def test_a_fork_of_a_threads_later_turn_goes_on_from_the_threads_state(open_site, sqlite_url):
    with SqliteSaver.from_conn_string(sqlite_url) as saver:
        app = graphs.build(checkpointer=saver)
        for input in ({"topic": "owls"}, Command(resume="yes"), {"topic": "bats"}):
            app.invoke(input, {"thread_id": "t"})
    site = open_site([graphs.build()])
    turn = site.get("runs").json()["runs"][0]
    assert [each[:9] for each in turn["waits_for"]] == ["an answer"]
    fork = {"url": f"runs/{turn['id']}/fork", "json": {"at": 2, "run_id": "r"}}
    assert site.post(**fork).json()["key"] == turn["key"] + "~fork~r"
    site.reach("waiting")
    graph = site.get("inspector/r/graph").json()
    states = {each["name"]: each["counts"] for each in graph["picture"]["nodes"]}
    assert (states["write"], states["review"]) == ([["finished", 1]], [["waiting", 1]])
    assert "from 6 notes" in graph["state"]["text"]
