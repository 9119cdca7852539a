"""What the server works out for the inspector's pages other than a run's own."""

import base64
import json
import operator
from typing import Annotated, TypedDict

import pydantic
import pytest
from langchain_core.messages import RemoveMessage

import tercet
from tercet.func import entrypoint
from tercet.graph import START, SqliteSaver, StateGraph
from tercet.server._views import front_page, inbox, runs
from tests.cli.apps import vault
from tests.server import apps, chats


def read(site, path, **query):
    reply = site.get(path, params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def ids(page):
    return [run["id"] for run in page["runs"]]


def store_runs(site, *names, **options):
    for name in names:
        site.post("runs", json={"workflow": "echo", "run_id": name, **options}).raise_for_status()


def turns_of(site):
    return read(site, "inspector/-/conversation", run=ids(read(site, "runs"))[0])["turns"]


def said(turn):
    return [(it["role"], *(text["text"] for text in it["texts"])) for it in turn["messages"]]


def test_the_front_page_says_when_it_has_read_only_the_newest_failures(site, monkeypatch):
    monkeypatch.setattr(front_page, "_NEWEST", 3)
    for name in ("old", "disk 1", "disk 22", "the fan"):
        site.start("breakable", name, run_id=name, until="failed")
    page = read(site, "views/front")
    groups = [(group["pattern"], ids(group)) for group in page["failed"]["groups"]]
    assert groups == [
        ("disk … is broken", ["disk 22", "disk 1"]),
        ("the fan is broken", ["the fan"]),
    ]
    assert (page["failed"]["cut_at"], page["counts"]["failed"]) == (3, 4)
    assert page["problems"][0]["text"] == "At least 3 runs failed in the last 24 hours."


def test_the_front_page_names_what_no_worker_serves(open_site):
    site = open_site(None)
    assert read(site, "views/front")["problems"] == []
    store_runs(site, "first", "second")
    site.put("schedules/nightly", json={"workflow": "echo", "cron": "0 3 * * *"})
    assert [each["text"] for each in read(site, "views/front")["problems"]] == [
        "No live worker can take 2 runs of echo on the queue default.",
        "No live worker serves the schedule nightly.",
    ]


def test_paging_a_search_by_part_of_a_name_finds_every_run(open_site, monkeypatch):
    monkeypatch.setattr(runs, "_PAGE", 2)
    monkeypatch.setattr(runs, "_SCANNED", 4)
    site = open_site(None)
    store_runs(site, "Cat", "a-cat", *"bcdefg", "x-cat", "y-cat", "z-cat", *"hijk")
    pages = [read(site, "views/runs", text="Cat")]
    assert (ids(pages[0]), pages[0]["scanned"]) == (["Cat"], 4)
    while after := pages[-1]["next"]:
        pages.append(read(site, "views/runs", text="Cat", after=after))
    found = [run for page in pages[1:] for run in ids(page)]
    assert found == ["z-cat", "y-cat", "x-cat", "a-cat", "Cat"]
    assert ids(read(site, "views/runs", text="Cat", status="failed")) == []


def test_attributes_are_searched_as_they_are_typed_and_shown(open_site):
    site = open_site(None)
    store_runs(site, "number", attributes={"order": 7, "city": "New York", "paid": True})
    store_runs(site, "text", attributes={"zip": "10001", "city": "Oslo, NO"})
    for typed in ("order=7", " city = 'New York',order=7 ", 'city="New York" paid=true'):
        assert ids(read(site, "views/search", attributes=typed)) == ["number"]
    assert ids(read(site, "views/search", attributes="zip=10001")) == ["text"]
    for run in read(site, "views/search")["runs"]:
        assert ids(read(site, "views/search", attributes=" ".join(run["attributes"]))) == [
            run["id"]
        ]
    refusal = site.get("views/search", params={"attributes": "city=New York"}).json()["error"]
    assert refusal["message"].startswith("'York' is not an attribute")
    store_runs(site, "both", attributes={"order": "7"})
    assert 'order="7"' in read(site, "views/search", attributes="order=7")["notes"][0]


def test_acting_on_all_that_match_leaves_out_later_runs(open_site):
    site = open_site(None)
    store_runs(site, "seen")
    targets = read(site, "views/search", status="pending")["targets"]
    assert list(targets) == ["cancel"]
    store_runs(site, "later", args=[])
    assert site.post("bulk/cancel", json=targets["cancel"]).json()["done"] == 1
    assert read(site, "runs/later")["status"] == "pending"


def test_the_inbox_pages_past_runs_that_ask_nothing(site, monkeypatch):
    for name, number in {"_RUNS": 2, "_SCANNED": 4, "_AT_ONCE": 2}.items():
        monkeypatch.setattr(inbox, name, number)
    for name in "abc":
        site.start("asking_many", 7, run_id=name, until="waiting")
    for name in "wxyz":
        site.start("total", 1, run_id=name, until="waiting")
    first = read(site, "views/inbox")
    second = read(site, "views/inbox", after=first["next"])
    third = read(site, "views/inbox", after=second["next"])
    assert [ids(page) for page in (first, second, third)] == [[], ["c", "b"], ["a"]]
    assert [page["is_partial"] for page in (first, third)] == [True, False]
    [run] = third["runs"]
    assert (len(run["questions"]), run["more"], third["next"]) == (5, 2, None)
    assert ids(read(site, "views/inbox", keep="a")) == ["a"]


def test_a_turn_has_the_messages_that_it_added_and_then_removed(open_site, sqlite_url):
    def forget(state):
        return {"messages": [RemoveMessage(id=each.id) for each in state["messages"][:-1]]}

    with SqliteSaver.from_conn_string(sqlite_url) as saver:
        app = chats.weather(forget, checkpointer=saver)
        chats.say(app, "And Oslo?")
        checkpoint = app.get_state({"thread_id": "t"}).config["configurable"]["checkpoint_id"]
        chats.say(app, "And Rome?")
        app.update_state({"thread_id": "t"}, {"city": "Bern"})
        chats.say(app, "And Lima?", checkpoint_id=checkpoint)
        turns = turns_of(open_site([app]))
    assert said(turns[1]) == [
        ("user", "And Rome?"),
        ("assistant",),
        ("tool", "12 degrees"),
        ("assistant", "It is mild in Rome."),
    ]
    assert [each["goes_back_to"] for each in turns] == [None, None, None, checkpoint]
    assert [each["is_edit"] for each in turns] == [False, False, True, False]
    assert (said(turns[2]), [key for key, _ in turns[2]["changes"]]) == ([], ["Set city"])
    assert said(turns[3])[0] == ("user", "And Lima?")
    assert "no graph named 'weather'" in turns_of(open_site(None))[0]["problem"]


def test_plain_messages_are_read_as_their_apis_write_them(open_site, sqlite_url):
    class State(TypedDict):
        history: Annotated[list, operator.add]

    call = {"id": "1", "function": {"name": "add", "arguments": '{"a": 1}'}}
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    blocks = [{"type": "text", "text": "Next."}, {"type": "tool_use", "name": "sub", "input": {}}]
    replies = [
        {"role": "assistant", "content": None, "tool_calls": [call], "usage": usage},
        {"role": "assistant", "content": [*blocks, {"type": "image", "source": "x"}]},
    ]
    graph = StateGraph(State).add_node("model", lambda state: {"history": replies})
    with SqliteSaver.from_conn_string(sqlite_url) as saver:
        app = graph.add_edge(START, "model").compile(name="plain", checkpointer=saver)
        for _ in range(2):
            app.invoke({"history": [{"role": "user", "content": "yes"}]}, {"thread_id": "t"})
        _, turn = turns_of(open_site([app]))
    assert said(turn) == [("user", "yes"), ("assistant",), ("assistant", "Next.")]
    calls = [(it["name"], it["arguments"]["text"]) for m in turn["messages"] for it in m["calls"]]
    assert calls == [("add", '{"a": 1}'), ("sub", "{}")]
    assert [each["kind"] for each in turn["messages"][2]["others"]] == ["image"]
    assert (turn["usage"], turn["changes"]) == ({"input_tokens": 9, "output_tokens": 2}, [])


def test_an_entrypoints_turn_has_its_input_and_its_result(open_site, sqlite_url):
    with SqliteSaver.from_conn_string(sqlite_url) as saver:

        @entrypoint(checkpointer=saver)
        def tally(number, *, previous=None):
            return entrypoint.final(value=f"it was {previous}", save=number)

        for number in (5, 0):
            tally.invoke(number, {"configurable": {"thread_id": "t"}})
        _, turn = turns_of(open_site([tally]))
    [(title, result)] = turn["changes"]
    assert (turn["input"]["text"], title, result["text"]) == ("0", "Result", "it was 5")


def test_a_forked_turn_that_says_the_same_does_not_differ(open_site, sqlite_url):
    with SqliteSaver.from_conn_string(sqlite_url) as saver:
        app = chats.weather(checkpointer=saver)
        chats.say(app, "And Oslo?")
        site = open_site([app])
        [turn] = turns_of(site)
        site.post(f"runs/{turn['id']}/fork", json={"at": 2, "run_id": "fork"}).raise_for_status()
        site.reach("completed", "fork")
        page = read(site, "inspector/fork/comparison")
        assert said(turns_of(site)[0]) == said(turn)
    assert [pair["verdict"] for pair in page["pairs"]] == ["same but for ids"] * 2
    assert (page["counts"]["differ"], page["fork"]["result"]) == (0, None)


def test_no_view_has_a_secret_or_a_hidden_field(open_site, sqlite_url, monkeypatch):
    class State(pydantic.BaseModel):
        token: str = pydantic.Field("", repr=False)
        database: vault.Database | None = None
        private: list = pydantic.Field([], repr=False)

    def node(state):
        return {"token": "hush 2", "private": [{"role": "user", "content": "hush"}]}

    monkeypatch.setenv("TERCET_KEYS", base64.b64encode(b"k" * 32).decode())
    database = {"host": "db", "password": "hush"}
    with SqliteSaver.from_conn_string(sqlite_url) as saver:
        graph = StateGraph(State).add_node(node).add_edge(START, "node")
        app = graph.compile(name="private", checkpointer=saver)
        app.invoke({"token": "hush", "database": database}, {"thread_id": "t"})
        site = open_site([app, vault.job, vault.unlock])
        sent = turns_of(site)
    assert "<hidden>" in sent[0]["input"]["text"] and sent[0]["changes"]
    site.start("job", database, until="waiting")
    site.post("runs/r/send", json={"channel": "logins", "value": {"user": "a", "password": "hush"}})
    site.start("unlock", "hush", run_id="unlock", until="waiting")
    site.post("runs/unlock/fork", json={"at": 1, "run_id": "fork"}).raise_for_status()
    site.reach("waiting", "fork")
    sent += [
        read(site, path) for path in ("views/inbox", "views/front", "inspector/fork/comparison")
    ]
    assert "hush" not in json.dumps(sent)


@tercet.task
async def long_report() -> str:
    return "x" * 500 + str(len(apps.mended))


@tercet.workflow
async def reporting() -> None:
    await apps.double(1)
    await apps.double(2)
    if (await long_report()).endswith("1"):
        await apps.double(3)


@pytest.mark.parametrize(("at", "shared"), [(1, 0), (2, 1)])
def test_a_fork_is_compared_by_whole_outcomes(open_site, at, shared):
    site = open_site([reporting])
    site.start("reporting", until="completed")
    apps.mended.add("it")
    site.post("runs/r/fork", json={"at": at, "run_id": "fork"}).raise_for_status()
    site.reach("completed", "fork")
    page = read(site, "inspector/fork/comparison")
    verdicts = ["same"] * (2 - shared) + ["another outcome", "only in the fork"]
    assert ([pair["verdict"] for pair in page["pairs"]], page["counts"]["shared"]) == (
        verdicts,
        shared,
    )
    assert "is not a fork" in site.get("inspector/r/comparison").text
    site.post("bulk/purge", json={"prefix": "r"}).raise_for_status()
    site.start("reporting", until="completed")
    assert "no longer has" in site.get("inspector/fork/comparison").text
