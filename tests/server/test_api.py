"""The routes, over real connections."""

import concurrent.futures
import json
from urllib.parse import quote

import httpx
import pytest

import tercet
from tests.server import apps
from tests.support.servers import wait_until


def refused(reply, status, type, words):
    error = reply.json()["error"]
    assert (reply.status_code, error["type"]) == (status, type), error
    assert words in error["message"]


def test_a_run_is_started_and_its_result_awaited(open_site, store_url):
    site = open_site(store=store_url)
    reply = site.post("runs", json={"workflow": "weekday", "args": ["2024-02-29"]})
    assert reply.status_code == 201
    result = site.get(reply.headers["location"] + "/result")
    assert result.json() == {"status": "completed", "result": ["2024-02-29", 4]}


def test_starting_again_attaches_and_other_arguments_conflict(site):
    site.start("echo", 1)
    again = {"workflow": "echo", "args": [1], "run_id": "r"}
    assert site.post("runs", json=again).status_code == 200
    refused(site.post("runs", json=again | {"args": [2]}), 409, "RunConflict", "other arguments")


def test_a_busy_key_is_refused_unless_the_run_may_queue(site):
    body = {"workflow": "total", "args": [1], "key": "k"}
    assert site.post("runs", json=body).json()["key"] == "k"
    refused(site.post("runs", json=body), 409, "RunBusy", "'k'")
    assert site.post("runs", json=body | {"on_busy": "enqueue"}).json()["status"] == "pending"


def test_a_server_without_the_code_gives_the_same_replies(open_site):
    worker, bare = open_site(), open_site(workflows=())
    assert bare.get("workflows").json() == {"workflows": []}
    assert {"name": "weekday"} in worker.get("workflows").json()["workflows"]
    bare.start("weekday", "2024-02-29")
    assert bare.result() == worker.result() == ["2024-02-29", 4]


def test_runs_are_filtered_and_paged(site):
    for number in range(5):
        site.start("echo", number, run_id=f"e{number}", until="completed")
    site.start("total", 1, run_id="t", until="waiting")

    def ids(**query):
        page = site.get("runs", params=query).json()
        return [run["id"] for run in page["runs"]], page["next"]

    assert ids(status="waiting") == (["t"], None)
    first, cursor = ids(workflow="echo", limit=3)
    assert (first, ids(workflow="echo", after=cursor)) == (["e4", "e3", "e2"], (["e1", "e0"], None))
    assert ids(workflow="echo", limit=2, after="e2") == (["e1", "e0"], None)
    assert site.get("runs/t").json()["waits_for"] == ["numbers"]


def test_a_run_id_may_hold_any_printable_character(site):
    for run_id in [
        "a/b",
        "a",
        "a/result",
        "50%2F",
        "?x=1#y",
        "..",
        ".",
        "-",
        "/",
        " é+🙂 ",
        "a\\b",
    ]:
        body = {"workflow": "echo", "args": [run_id], "run_id": run_id}
        assert site.get(site.post("runs", json=body).headers["location"]).json()["id"] == run_id
        assert site.result(run_id) == run_id
        if run_id.strip("."):
            assert site.get(f"runs/{quote(run_id, safe='')}/result").json()["result"] == run_id


def test_the_result_says_when_it_is_not_there_yet(site):
    site.start("total", 1, until="waiting")
    for wait in (0, 0.05):
        reply = site.get("runs/r/result", params={"wait": wait})
        assert (reply.status_code, reply.json()) == (202, {"status": "waiting"})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        result = pool.submit(site.result)
        site.post("runs/r/send", json={"channel": "numbers", "value": 4})
        assert result.result() == 8


def test_a_failed_run_gives_its_error_and_can_be_retried(site):
    site.start("breakable", "pump")
    reply = site.get("runs/r/result")
    refused(reply, 409, "ValueError", "pump is broken")
    assert reply.json()["status"] == "failed"
    assert "in fragile" in reply.json()["error"]["traceback"]
    apps.mended.add("pump")
    assert site.post("runs/r/retry").status_code == 202
    assert site.result() == "pump works"
    refused(site.post("runs/r/retry"), 409, "UsageError", "completed")


def test_a_held_run_is_cancelled_only_by_force(held_site):
    refused(held_site.post("runs/r/cancel"), 409, "RunHeld", "double")
    refused(held_site.post("runs/r/cancel", json={"force": 1}), 400, "InvalidArgument", "true or")
    assert held_site.post("runs/r/cancel", json={"force": True}).json()["status"] == "cancelled"


def test_a_held_run_gives_what_holds_it(held_site):
    refused(held_site.get("runs/r/result"), 409, "NondeterminismError", "double")
    refused(held_site.post("runs/r/call", json={"name": "f"}), 409, "NondeterminismError", "double")


def test_messages_are_checked_and_taken_once(site):
    site.start("total", 2)

    def send(**body):
        return site.post("runs/r/send", json={"channel": "numbers", **body})

    refused(send(value="one"), 422, "CodecError", "expected int")
    refused(send(value=1, channel="numbres"), 404, "UnknownName", "Did you mean 'numbers'")
    for value, message_id in [(1, "a"), (1, "a"), (10, "b")]:
        assert send(value=value, message_id=message_id).status_code == 202
    assert site.result() == 22
    refused(send(value=1), 409, "RunFinished", "has ended")


def test_a_full_inbox_is_too_many_requests(open_site, monkeypatch):
    monkeypatch.setattr(tercet.limits, "unread_messages", 1)
    site = open_site(workflows=())
    site.start("total", 2)
    message = {"channel": "numbers", "value": 1}
    assert site.post("runs/r/send", json=message).status_code == 202
    refused(site.post("runs/r/send", json=message), 429, "LimitExceeded", "unread")


@pytest.mark.parametrize("ending", ["wait", "disconnect"])
def test_a_send_that_gives_up_on_a_full_channel_is_taken_back(site, ending):
    site.start("deaf", until="waiting")
    stale = {"channel": "handoff", "value": "stale"}
    if ending == "wait":
        refused(site.post("runs/r/send?wait=0.1", json=stale), 504, "Timeout", "taken back")
    else:
        with pytest.raises(httpx.ReadTimeout):
            site.post("runs/r/send?wait=100", json=stale, timeout=0.5)
    wait_until(lambda: not site.get("inspector/r").json()["run"]["unread"], "the retraction")
    site.post("runs/r/send", json={"channel": "numbers", "value": 0})
    site.post("runs/r/send", json={"channel": "handoff", "value": "fresh"})
    assert site.result() == "fresh"


def test_no_patience_is_needed_where_there_is_room(site):
    site.start("total", 1)
    reply = site.post("runs/r/send?wait=0", json={"channel": "numbers", "value": 3})
    assert (reply.status_code, site.result()) == (202, 6)


def test_a_question_is_listed_and_answered_once(site):
    site.start("asking", "record", {"order": 7}, until="waiting")
    [question] = site.get("runs/r/questions").json()["questions"]
    assert (question["payload"], question["type"]) == ({"order": 7}, "Refund")

    def answer(value, id=question["id"]):
        return site.post("runs/r/answer", json={"id": id, "value": value})

    refund = {"amount": 5, "reason": "late", "speed": "FAST"}
    refused(answer({"amount": 5}), 422, "CodecError", "reason")
    refused(answer(refund, id="other"), 404, "UnknownName", question["id"])
    assert answer(refund).status_code == 202
    assert "reason='late', speed=<Speed.FAST: 2>" in site.result()
    refused(answer(refund), 409, "RunFinished", "has ended")


def test_null_is_an_answer(site):
    site.start("asking", "optional", until="waiting")
    [question] = site.get("runs/r/questions").json()["questions"]
    site.post("runs/r/answer", json={"id": question["id"], "value": None})
    assert site.result() == "None"


def test_calls_return_values_and_errors(site):
    site.start("total", 1, until="waiting")

    def call(name, *args):
        return site.post("runs/r/call", json={"name": name, "args": args})

    assert call("add", 5).json() == {"result": 5}
    assert call("so_far").json() == {"result": 5}
    refused(call("add", -1), 422, "ValueError", "no negatives")
    refused(call("subtract"), 404, "UnknownName", "subtract")


def test_a_call_with_an_id_is_made_once(site):
    site.start("total", 1, until="waiting")

    def add(amount):
        return site.post("runs/r/call", json={"name": "add", "args": [amount], "call_id": "a"})

    assert [add(5).json() for _ in range(2)] == [{"result": 5}] * 2
    refused(add(6), 409, "RunConflict", "other arguments")


def test_a_call_that_no_worker_takes_times_out(open_site):
    site = open_site(workflows=())
    site.start("total", 1)
    reply = site.post("runs/r/call?wait=0.05", json={"name": "so_far"})
    refused(reply, 504, "Timeout", "has not replied")


def test_a_cancelled_run_has_no_result(site):
    site.start("total", 1, until="waiting")
    assert site.post("runs/r/cancel").status_code == 202
    refused(site.get("runs/r/result"), 409, "RunCancelled", "'r'")


def test_a_fork_goes_its_own_way(site):
    site.start("total", 1)
    site.post("runs/r/send", json={"channel": "numbers", "value": 1})
    assert site.result() == 2
    reply = site.post("runs/r/fork", json={"at": 1, "run_id": "r/2"})
    assert (reply.status_code, reply.headers["location"]) == (201, "/runs/r%2F2")
    site.post("runs/r%2F2/send", json={"channel": "numbers", "value": 5})
    assert (site.result("r/2"), site.result()) == (10, 2)
    refused(site.post("runs/r/fork", json={"at": 99}), 400, "InvalidArgument", "99")
    refused(site.post("runs/r/fork", json={"run_id": "r/2"}), 409, "RunConflict", "r/2")


@pytest.mark.parametrize("has_code", [True, False])
def test_what_looks_like_a_tag_stays_plain_data(open_site, has_code):
    worker = open_site()
    site = worker if has_code else open_site(workflows=())
    value = [{"~tuple": [1]}, {"~error": {"class": "builtins:ValueError", "args": []}}, 2**70]
    site.start("describe", value, run_id="argument")
    site.start("echo", value, run_id="result")
    site.start("asking", "any", run_id="answer", until="waiting")
    [question] = site.get("runs/answer/questions").json()["questions"]
    site.post("runs/answer/answer", json={"id": question["id"], "value": value})
    assert site.result("argument") == site.result("answer") == repr(value)
    assert site.result("result") == value


def test_a_body_is_read_as_people_save_it(site):
    text = json.dumps({"workflow": "echo", "args": ["é\N{SNOWMAN}"]}, indent=2, ensure_ascii=False)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        run = site.post("runs", content=text.replace("\n", "\r\n").encode(encoding)).json()
        assert site.result(run["id"]) == "é\N{SNOWMAN}"
    run = site.post("runs", content=rb'{"workflow": "echo", "args": ["\ud800"]}').json()
    assert site.result(run["id"]) == "\ud800"


def test_a_bad_body_is_refused_with_its_cause_and_starts_nothing(site):
    echo = b'{"workflow": "echo", %b}'
    for body, status, words in [
        (b"", 400, "needs the field 'workflow'"),
        (b"{'workflow': 'echo'}", 400, "line 1 column 2"),
        (b"[]", 400, "must be a JSON object"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (echo % b'"args": ["\xe9"]', 400, "utf-8"),
        (echo % b'"args": [NaN]', 400, "NaN"),
        (echo % b'"args": [1e999]', 400, "1e999"),
        (echo % b'"args": [1], "args": [2]', 400, "'args' twice"),
        (echo % b'"arguments": [1]', 400, "Unknown field 'arguments'"),
        (echo % b'"args": "one"', 400, "'args' must be an array"),
        (echo % b'"args": [1], "run_id": "a\\nb"', 400, "printable"),
        (echo % b'"args": [1], "durability": "fast"', 400, "'fast'"),
        (echo % b'"args": []', 422, "missing a required argument"),
        (b'{"workflow": "weekday", "args": ["soon"]}', 422, "argument 'day'"),
        (b'{"workflow": "ecko", "args": [1]}', 404, "no workflow 'ecko'"),
    ]:
        reply = site.post("runs", content=body)
        assert reply.status_code == status, reply.text
        assert words in reply.json()["error"]["message"]
    assert site.get("runs").json()["runs"] == []


def test_a_bad_url_is_refused_with_its_cause(site):
    site.start("echo", 1)
    for url, status, type, words in [
        ("runs/nope", 404, "RunNotFound", "'nope'"),
        ("runs/nope/events", 404, "RunNotFound", "'nope'"),
        ("runs/r/outcome", 404, "NotFound", "GET /runs/r/outcome"),
        ("runs/r/cancel", 405, "MethodNotAllowed", "GET /runs/r/cancel"),
        ("runs/%00", 400, "InvalidArgument", "printable"),
        ("runs/r?run=other", 400, "InvalidArgument", "must be '-'"),
        ("runs/r/result?wait=nan", 400, "InvalidArgument", "seconds"),
        ("runs/r/events?after=-1", 400, "InvalidArgument", "whole number"),
        ("runs?state=held", 400, "InvalidArgument", "Unknown parameter 'state'"),
        ("runs?status=stuck", 400, "InvalidArgument", "'held'"),
        ("runs?status=held&status=failed", 400, "InvalidArgument", "more than once"),
        ("runs?limit=0", 400, "InvalidArgument", "from 1 to 1000"),
        ("runs?key=%00", 400, "InvalidArgument", "printable"),
        ("runs?after=nope", 404, "RunNotFound", "nope"),
    ]:
        refused(site.get(url), status, type, words)
