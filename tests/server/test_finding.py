"""Starting runs with options over HTTP, finding them, and acting on all that match."""

import json

import pytest

import tercet


@tercet.workflow
async def ticket(title: str, priority: str = "low") -> str:
    tercet.publish_status({"title": title})
    return priority


def start(site, run_id, **fields):
    reply = site.post("runs", json={"workflow": "ticket", "args": ["t"], "run_id": run_id} | fields)
    assert reply.status_code == 201, reply.text
    return reply.json()


def test_a_run_has_the_options_that_it_was_started_with(open_site):
    site = open_site([ticket])
    start(site, "r", kwargs={"priority": "high"}, priority=2, deadline=60, attributes={"n": 1})
    assert site.result() == "high"
    run = site.get("runs/r").json()
    assert (run["priority"], run["attributes"]) == (2, {"n": 1})
    assert run["published_status"] == {"title": "t"}
    assert run["created"] <= run["started"] <= run["ended"] < run["deadline"]
    later = start(site, "later", delay=3600.5, pinned=True)
    assert later["pinned"] and not run["pinned"]
    assert later["not_before"] == pytest.approx(later["created"] + 3600.5, abs=0.001)


def test_a_missed_deadline_is_the_result_even_with_no_worker(open_site):
    site = open_site([])
    start(site, "r", deadline=0.05)
    assert site.get("runs/r/result").json()["error"]["type"] == "DeadlineExceeded"
    assert site.post("runs/r/fork").status_code == 409
    assert site.post("runs/r/fork", json={"deadline": 60}).status_code == 201


def test_filters_choose_what_is_listed_counted_and_acted_on(open_site):
    site = open_site([])
    runs = [start(site, f"r{n}", attributes={"odd": n % 2 == 1}) for n in range(7)]
    odd = {"attributes": {"odd": True}}
    for filters, expected in (
        ({"attributes": json.dumps(odd["attributes"]), "status": "pending,held"}, "r5 r3 r1"),
        ({"since": runs[5]["created"]}, "r6 r5"),
        ({"prefix": "r0", "since": "2020-01-31T00:00Z"}, "r0"),
    ):
        listed = site.get("runs", params=filters).json()["runs"]
        assert [run["id"] for run in listed] == expected.split()
        assert site.get("count", params=filters).json() == {"count": len(listed)}
    for action in ("cancel", "purge"):
        for dry_run in (True, False):
            replies = [{"more": True, "after": None}]
            while replies[-1]["more"]:
                body = odd | {"limit": 2, "after": replies[-1]["after"], "dry_run": dry_run}
                replies.append(site.post(f"bulk/{action}", json=body).json())
            assert [reply["done"] for reply in replies[1:]] == [2, 1]
    assert [run["id"] for run in site.get("runs").json()["runs"]] == ["r6", "r4", "r2", "r0"]


def test_a_doubtful_request_changes_nothing(open_site):
    site = open_site([])
    start(site, "r")
    for body in (
        {},
        {"workflow": "ticket", "key": None},
        {"workflow": "ticket", "prefix": ""},
        {"attributes": {}},
        {"workflow": 5},
        {"status": {"pending": 1}, "since": 60},
        {"since": "2020-01-31"},
        {"everything": True, "limit": 0},
    ):
        assert site.post("bulk/cancel", json=body).status_code == 400, body
    assert site.post("bulk/delete", json={"everything": True}).status_code == 404
    assert site.get("count", params={"attributes": "n=1"}).status_code == 400
    assert site.get("runs/r").json()["status"] == "pending"
