"""Long-term memory that lasts: other processes, races, workflows, encryption and exports."""

import base64
import contextlib
import pickle
import signal
import sqlite3
import subprocess
import sys

import anyio
import pytest
from pydantic import SecretStr

import tercet
from tercet import stores
from tercet._cli import main
from tercet.store.base import PutOp
from tercet.store.postgres import PostgresStore
from tercet.store.sqlite import SqliteStore
from tercet.store.sqlite.aio import AsyncSqliteStore

KEY = base64.b64encode(bytes(32)).decode()
WRITER = """
import importlib, itertools, sys
from tercet.store.base import PutOp
kind, url, me = sys.argv[1:]
store = getattr(importlib.import_module(f"tercet.store.{kind}"), f"{kind.title()}Store")(url)
for n in itertools.count():
    pair = [PutOp(("shared",), key, {"by": me, "n": n}) for key in "ab"]
    store.batch([*pair, PutOp((me,), str(n), {})])
    print(n, flush=True)
"""


@pytest.mark.sampled("reopen")
def test_killed_writers_lose_nothing_and_leave_no_half_batch(reopen):
    with contextlib.ExitStack() as stack:
        writers = {}
        for name in "pq":
            command = [sys.executable, "-c", WRITER, reopen.kind, str(reopen.url), name]
            writers[name] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(writers[name].send_signal, signal.SIGKILL)
        for writer in writers.values():
            assert [int(writer.stdout.readline()) for _ in range(20)] == list(range(20))
    store = reopen()
    first, second = store.search(("shared",))
    assert first.value == second.value
    for name in writers:
        assert {int(each.key) for each in store.search((name,), limit=10**6)} >= set(range(20))


@pytest.mark.parametrize("late", ["refresh", "sweep"])
def test_a_late_refresh_or_sweep_leaves_a_newer_item_alone(reopen, clock, monkeypatch, late):
    slow, other = reopen(), reopen()
    slow.put(("a",), "k", {"v": "old"}, ttl=1)
    write = slow._store.write

    def write_late(batches):
        other.delete(("a",), "k")
        other.put(("a",), "k", {"v": "new"})
        return write(batches)

    monkeypatch.setattr(slow._store, "write", write_late)
    if late == "refresh":
        assert slow.get(("a",), "k").value == {"v": "old"}
    else:
        clock.minutes = 2
        assert slow.sweep_ttl() == 0
    assert other.get(("a",), "k").value == {"v": "new"}


def test_reads_cost_what_they_ask_for_and_not_what_the_store_holds(reopen, monkeypatch):
    store = reopen()
    store.batch(PutOp(("users", "big"), str(n), {"text": "x" * 1000}) for n in range(500))
    store.put(("users", "small"), "1", {})
    list_documents, read = store._store.list_documents, []

    def counting(*args):
        listing = list_documents(*args)
        read.extend(listing.items)
        return listing

    monkeypatch.setattr(store._store, "list_documents", counting)
    assert store.search(("users", "small")) and store.get(("users", "big"), "1")
    assert len(read) == 2
    assert store.list_namespaces() == [("users", "big"), ("users", "small")]
    assert len(read) < 25


def test_items_from_before_the_index_come_last_and_another_model_is_named(reopen):
    reopen().put(("a",), "plain", {})
    store = reopen(index={"embed": lambda texts: [[1, 0]] * len(texts)})
    store.put(("a",), "embedded", {})
    found = [(each.key, each.score) for each in store.search((), query="q")]
    assert found == [("embedded", 1), ("plain", None)]
    with pytest.raises(tercet.InvalidArgument, match="as 2 numbers, and the query as 3"):
        reopen(index={"embed": lambda texts: [[1, 0, 0]]}).search((), query="q")


def test_in_a_workflow_each_call_is_a_task_that_a_replay_does_not_repeat(sqlite_url):
    memory, other = SqliteStore(sqlite_url), SqliteStore(":memory:")

    @tercet.workflow
    async def count() -> int:
        item, lacking = await tercet.gather(*(x.aget(("visits",), "n") for x in (memory, other)))
        assert lacking is None
        await memory.aput(("visits",), "n", {"n": item.value["n"] + 1})
        if failures:
            raise failures.pop()
        with pytest.raises(tercet.UsageError, match="Await `aget`"):
            memory.get(("visits",), "n")
        return (await memory.asearch(("visits",)))[0].value["n"]

    async def run_twice():
        async with tercet.open_engine(sqlite_url) as engine:
            run = await engine.start(count)
            with pytest.raises(OSError):
                await run.result()
            await run.retry()
            return await run.result()

    failures = [OSError()]
    with memory:
        memory.put(("visits",), "n", {"n": 0})
        assert anyio.run(run_twice) == 1


def test_a_pickled_store_reaches_the_same_items(reopen):
    store = reopen(ttl={"default_ttl": 5})
    with pickle.loads(pickle.dumps(store)) as copy:
        copy.put(("a",), "k", {"n": 1})
        assert copy.ttl_config == {"default_ttl": 5}
    assert store.get(("a",), "k").value == {"n": 1}


def test_encryption_hides_values_and_names_and_admits_secrets(tmp_path, monkeypatch):
    value = {"text": "Likes tea", "token": SecretStr("hunter2")}
    with SqliteStore(":memory:") as plain, pytest.raises(tercet.CodecError, match="encrypted"):
        plain.put(("a",), "k", value)
    monkeypatch.setenv("TERCET_KEYS", KEY)
    with SqliteStore(tmp_path / "m.db") as store:
        store.put(("Lovelace",), "beverage", value)
        assert store.get(("Lovelace",), "beverage").value == value
    saved = b"".join(each.read_bytes() for each in tmp_path.glob("m.db*"))
    assert not [word for word in (b"Lovelace", b"beverage", b"Likes", b"hunter2") if word in saved]


@pytest.mark.sampled("reopen")
def test_an_export_moves_memories_to_another_store(reopen, tmp_path, capsys):
    index = {"embed": lambda texts: [[len(text), 10] for text in texts]}
    source, file = str(tmp_path / "source.db"), str(tmp_path / "all.json")
    with SqliteStore(source, index=index) as store:
        store.batch(PutOp(("a",), str(n), {"text": "x" * n}) for n in range(300))
        before = [each.dict() for each in store.search(("a",), query="q", limit=300)]
    importing = ["import", file, "--store", str(reopen.url)]
    for command in [["export", "--all", "--store", source, "-o", file], importing, importing]:
        with pytest.raises(SystemExit) as exit:
            main(command)
        assert (exit.value.code, "300 memory items" in capsys.readouterr().out) == (0, True)
    found = reopen(index=index).search(("a",), query="q", limit=300)
    assert [each.dict() for each in found] == before


def test_the_async_spelling_awaits_what_langgraph_does(sqlite_url, clock):
    async def use():
        async with AsyncSqliteStore.from_conn_string(sqlite_url) as store:
            await store.setup()
            await store.start_ttl_sweeper()
            await store.aput(("a",), "k", {}, ttl=1)
            clock.minutes = 2
            return await store.sweep_ttl(), await store.stop_ttl_sweeper()

    assert anyio.run(use) == (1, True)


def test_a_store_is_named_by_a_connection_or_an_object_and_nothing_else(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "m.db")) as db, SqliteStore(db) as store:
        store.put(("a",), "k", {"n": 1})
    with contextlib.closing(stores.SqliteStore(tmp_path / "m.db")) as shared:
        with SqliteStore(shared) as store:
            assert store.get(("a",), "k").value == {"n": 1}
        assert shared.runs() == []
    with pytest.raises(tercet.InvalidArgument, match=r"starts with postgresql://$"):
        PostgresStore("host=db password=hunter2")
