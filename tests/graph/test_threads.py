"""Turns, history, forks, busy threads, and what a thread costs to store and to open."""

import operator
import random
import sqlite3
from pathlib import Path
from typing import Annotated, TypedDict

import anyio
import pytest

import tercet
from tercet.checkpoint import PostgresSaver, RedisSaver, SqliteSaver
from tercet.graph import END, Command, InvalidUpdateError
from tercet.stores import MemoryStore
from tests.graph.support import THREAD, asks, graph, logs, stored_bytes, until


def test_a_thread_goes_on_in_a_new_saver_on_every_store(store_url):
    kind = {"post": PostgresSaver, "redi": RedisSaver}.get(store_url[:4], SqliteSaver)

    def call(method, *args):
        with kind.from_conn_string(store_url) as saver:
            return getattr(graph("> a > ask", ask=asks("?")).compile(saver), method)(*args)

    call("invoke", {}, THREAD)
    call("update_state", THREAD, {"x": 1})
    call("invoke", Command(resume=1), THREAD)
    call("invoke", {"log": ["two"]}, THREAD)
    assert call("invoke", Command(resume=2), THREAD) == {"log": ["a", 1, "two", "a", 2], "x": 1}
    assert len(list(call("get_state_history", THREAD))) == 9


def test_a_sqlite_connection_stands_for_its_file(sqlite_url):
    connection = sqlite3.connect(sqlite_url)
    with SqliteSaver(connection) as saver:
        graph("> a").compile(saver).invoke({}, THREAD)
    connection.close()
    assert graph("> a").compile(sqlite_url).get_state(THREAD).values == {"log": ["a"]}


def test_threads_are_apart_and_need_an_id(saver):
    app = graph("> a").compile(saver)
    assert [len(app.invoke({}, {"thread_id": each})["log"]) for each in (1, 2, "1")] == [1, 1, 2]
    assert (app.get_state(THREAD).values, list(app.get_state_history(THREAD))) == ({}, [])
    with pytest.raises(tercet.InvalidArgument, match="thread_id"):
        app.invoke({})
    with pytest.raises(InvalidUpdateError, match="nothing to continue"):
        app.invoke(None, THREAD)
    theirs = app.get_state({"thread_id": 1}).config["configurable"]["checkpoint_id"]
    for checkpoint_id in ("nonsense", theirs):
        config = {"thread_id": 2, "checkpoint_id": checkpoint_id}
        for call in (app.get_state, lambda config: app.invoke(None, config)):
            with pytest.raises(LookupError, match="Thread '2' has no checkpoint"):
                call(config)


def test_history_has_a_checkpoint_for_each_step(saver, scheduler):
    app = graph("> a > b").compile(saver, scheduler=scheduler)
    app.invoke({"x": 1}, THREAD)
    app.invoke({"x": 2}, {**THREAD, "metadata": {"user": "ann"}})
    history = list(app.get_state_history(THREAD))
    assert [(s.metadata["step"], s.next, "".join(s.values["log"])) for s in history[::-1]] == [
        (-1, ("__start__",), ""),
        (0, ("a",), ""),
        (1, ("b",), "a"),
        (2, (), "ab"),
        (3, ("__start__",), "ab"),
        (4, ("a",), "ab"),
        (5, ("b",), "aba"),
        (6, (), "abab"),
    ]
    assert [s.parent_config for s in history] == [*(s.config for s in history[1:]), None]
    assert [app.get_state(s.config) for s in history] == history
    assert history[0] == app.get_state(THREAD)
    assert history[1].tasks[0].result == {"log": ["b"]}
    assert list(app.get_state_history(THREAD, before=history[2].config, limit=2)) == history[3:5]
    assert list(app.get_state_history(THREAD, filter={"user": "ann"})) == history[:4]


def test_replaying_and_forking_move_the_head_and_keep_the_past(saver, scheduler):
    runs = []
    nodes = {name: lambda s, name=name: runs.append(name) or {"log": [s["x"]]} for name in "ab"}
    app = graph("> a > b", **nodes).compile(saver, scheduler=scheduler)
    app.invoke({"x": 1}, THREAD)
    past = list(app.get_state_history(THREAD))
    before_b = past[1].config
    assert app.invoke(None, before_b)["log"] == [1, 1]
    assert app.invoke(None, app.update_state(before_b, {"x": 2}))["log"] == [1, 2]
    assert runs == ["a", "b", "b", "b"]
    assert app.invoke({"x": 3}, THREAD)["log"] == [1, 2, 3, 3]
    assert app.invoke({"x": 4}, past[0].config)["log"] == [1, 1, 4, 4]
    fresh = graph("> a > b").compile(saver)
    assert fresh.get_state(THREAD).values["log"] == [1, 1, 4, 4]
    assert list(fresh.get_state_history(THREAD))[-4:] == past


def test_an_update_can_seed_a_thread(saver, scheduler):
    app = graph("> a").compile(saver, scheduler=scheduler)
    app.update_state(THREAD, {"log": ["seed"]})
    assert app.get_state(THREAD).next == ("a",)
    assert app.invoke(None, THREAD)["log"] == ["seed", "a"]


class Busy:
    """A graph whose turns wait at a gate after their first node."""

    def __init__(self, saver):
        self.gate, self.waiting, self.ended = anyio.Event(), [], {}

        async def wait(state):
            self.waiting.append(state["x"])
            if state["x"] == 1:
                await self.gate.wait()
            return {"log": [state["x"]]}

        self.app = graph("> a > wait", wait=wait).compile(saver)

    async def turn(self, x, on_busy="reject"):
        try:
            self.ended[x] = (await self.app.ainvoke({"x": x}, THREAD, on_busy=on_busy))["log"]
        except tercet.TercetError as error:
            self.ended[x] = type(error)


@pytest.mark.parametrize(
    ("on_busy", "first", "second"),
    [
        ("reject", ["a", 0, "a", 1], tercet.RunBusy),
        ("interrupt", tercet.RunCancelled, ["a", 0, "a", "a", 2]),
        ("rollback", tercet.RunCancelled, ["a", 0, "a", 2]),
    ],
)
def test_on_busy(on_busy, first, second, saver, backend):
    async def main():
        busy = Busy(saver)
        await busy.turn(0)
        async with anyio.create_task_group() as group:
            group.start_soon(busy.turn, 1)
            await until(lambda: 1 in busy.waiting)
            await busy.turn(2, on_busy)
            busy.gate.set()
        assert (busy.ended[1], busy.ended[2]) == (first, second)

    anyio.run(main, backend=backend)


@pytest.mark.trio
async def test_enqueued_turns_run_in_order(saver):
    busy = Busy(saver)
    async with anyio.create_task_group() as group:
        for x in (1, 2, 3, 4):
            group.start_soon(busy.turn, x, "enqueue")
            await until(lambda x=x: len(saver.store.runs()) == x)
        busy.gate.set()
    assert busy.ended[4] == ["a", 1, "a", 2, "a", 3, "a", 4]


@pytest.mark.trio
async def test_a_queued_call_on_another_loop_executes_the_turn_of_one_that_left(saver):
    busy, leaving = Busy(saver), anyio.CancelScope()

    async def leaves():
        with leaving:
            await busy.turn(2, "enqueue")

    def on_another_loop():
        busy.ended[3] = busy.app.invoke({"x": 3}, THREAD, on_busy="enqueue")["log"]

    def calls():
        return len([row for row in saver.store.runs() if row.owner])

    async with anyio.create_task_group() as group:
        group.start_soon(busy.turn, 1, "enqueue")
        await until(lambda: 1 in busy.waiting)
        group.start_soon(leaves)
        await until(lambda: calls() == 2)
        group.start_soon(anyio.to_thread.run_sync, on_another_loop)
        await until(lambda: calls() == 3)
        leaving.cancel()
        await until(lambda: calls() == 2)
        busy.gate.set()
    assert busy.ended == {1: ["a", 1], 3: ["a", 1, "a", 2, "a", 3]}


@pytest.mark.trio
async def test_turns_that_race_for_a_thread_are_never_lost_or_doubled(saver):
    app, refused = graph("> a", a=logs("a", 0.001)).compile(saver), []

    async def turn(number):
        try:
            await app.ainvoke({"log": [number]}, THREAD)
        except tercet.RunBusy:
            refused.append(number)

    async with anyio.create_task_group() as group:
        for number in range(10):
            group.start_soon(turn, number)
    log = (await app.aget_state(THREAD)).values["log"]
    assert sorted(log[::2] + refused) == list(range(10))
    assert set(log[1::2]) == {"a"}


@pytest.mark.trio
async def test_an_update_to_a_running_thread_folds_at_once(saver):
    busy = Busy(saver)
    async with anyio.create_task_group() as group:
        group.start_soon(busy.turn, 1)
        await until(lambda: busy.waiting)
        await busy.app.aupdate_state(THREAD, {"log": ["outside"]})
        state = await busy.app.aget_state(THREAD)
        assert (state.values["log"], state.next) == (["a", "outside"], ("wait",))
        busy.gate.set()
    assert (busy.ended, busy.waiting) == ({1: ["a", "outside", 1]}, [1])


@pytest.mark.trio
async def test_a_cancelled_caller_leaves_a_thread_that_the_next_caller_can_finish(saver):
    busy = Busy(saver)
    async with anyio.create_task_group() as group:
        group.start_soon(busy.turn, 1)
        await until(lambda: busy.waiting)
        group.cancel_scope.cancel()
    assert (await busy.app.aget_state(THREAD)).next == ("wait",)
    busy.gate.set()
    assert (await busy.app.ainvoke(None, THREAD))["log"] == ["a", 1]


def test_a_thread_is_deleted_whole_even_if_it_is_paused(saver):
    app = graph("> ask", ask=asks("?")).compile(saver)
    app.invoke({}, THREAD)
    app.invoke(Command(resume=1), THREAD)
    app.invoke({}, THREAD)
    saver.delete_thread("t")
    assert (saver.store.runs(), app.get_state(THREAD).values) == ([], {})


class Counting(MemoryStore):
    commits = entries_read = 0

    def write(self, batches, *, wait=True):
        self.commits += 1
        return super().write(batches)

    def read(self, *args, **kwargs):
        page = super().read(*args, **kwargs)
        self.entries_read += len(page.entries)
        return page


def counter(store, steps, pause=False, **options):
    async def count(state):
        return {"x": state["x"] + 1}

    builder = graph("> count, ask", count=count, ask=asks("?"))
    then = "ask" if pause else END
    builder.add_conditional_edges("count", lambda s: "count" if s["x"] % steps else then)
    return builder.compile(store, **options)


def test_durability_decides_how_often_a_turn_commits():
    commits = {}
    for durability in ("sync", "exit"):
        store = Counting()
        app = counter(store, 30, pause=True)
        app.invoke({"x": 0}, THREAD, durability=durability)
        commits[durability] = store.commits
        assert counter(store, 30).get_state(THREAD).values["x"] == 30
    assert commits["exit"] < 6 and commits["sync"] > 30


def test_a_call_that_resumes_has_its_own_durability():
    store = Counting()
    app = counter(store, 30)
    app.invoke({"x": 0}, THREAD, interrupt_before=["count"])
    store.commits = 0
    assert app.invoke(None, THREAD, durability="exit")["x"] == 30
    assert store.commits < 6


def test_a_long_turn_resumes_from_a_snapshot_and_keeps_its_history(scheduler):
    store = Counting()
    counter(store, 600, pause=True, scheduler=scheduler).invoke({"x": 0}, THREAD)
    store.entries_read = 0
    app = counter(store, 600, pause=True, scheduler=scheduler)
    assert app.invoke(Command(resume="!"), THREAD) == {"log": ["!"], "x": 600}
    assert store.entries_read < 200
    history = list(app.get_state_history(THREAD))
    assert [each.values.get("x") for each in history] == [600, *range(600, -1, -1), None]
    assert [each.parent_config for each in history[:-1]] == [each.config for each in history[1:]]
    assert app.get_state(history[300].config) == history[300]
    assert counter(store, 10).invoke(None, history[300].config)["x"] == 310


def test_a_thread_of_many_small_turns_opens_from_a_snapshot():
    store = Counting()
    app = counter(store, 1)

    async def main():
        for turn in range(200):
            await app.ainvoke({} if turn else {"x": 0}, THREAD)

    anyio.run(main, backend="trio")
    store.entries_read = 0
    assert counter(store, 1).get_state(THREAD).values["x"] == 200
    assert store.entries_read < 200


def test_a_chat_is_stored_once_and_opened_without_its_reducer(saver):
    calls = []

    def concatenate(left, right):
        calls.append(1)
        return [*left, *right]

    class Chat(TypedDict):
        messages: Annotated[list, concatenate]
        total: Annotated[int, operator.add]

    rng = random.Random(0)

    async def reply(state):
        return {"messages": [rng.randbytes(256).hex()], "total": 1}

    async def main():
        app = graph("> reply", Chat, reply=reply).compile(saver)
        for _ in range(100):
            result = await app.ainvoke({"messages": [rng.randbytes(256).hex()]}, THREAD)
        return result

    result = anyio.run(main, backend="trio")
    assert stored_bytes(saver.store) < 100 * 1900
    calls.clear()
    assert graph("> reply", Chat).compile(saver).get_state(THREAD).values == result
    assert (calls, result.total, len(result.messages)) == ([], 100, 200)


@pytest.mark.parametrize(
    "saver_for", [SqliteSaver, SqliteSaver.from_conn_string, lambda path: path]
)
@pytest.mark.parametrize("as_path", [str, Path])
@pytest.mark.parametrize(("given", "folder"), [(".", "work"), ("~", "home")])
def test_a_saver_makes_its_folder_and_expands_the_home_folder(
    saver_for, as_path, given, folder, tmp_path, monkeypatch
):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    app = graph("> a").compile(saver_for(as_path(f"{given}/state/chats/graph.db")))
    with app.checkpointer:
        app.invoke({}, THREAD)
    (file,) = tmp_path.rglob("graph.db")
    assert file == tmp_path / folder / "state/chats/graph.db"
    with SqliteSaver(file) as saver:
        assert graph("> a").compile(saver).get_state(THREAD).values == {"log": ["a"]}
