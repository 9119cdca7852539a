"""Connections that share a SQLite file: waiting for its lock, and hearing of each other."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager

import pytest

from tercet._errors import StoreError
from tercet.stores import SqliteStore
from tercet.stores._protocol import WORK, Append, Create, Fence, Lease, Post, StoreBusy
from tests.stores.children import child, hear, output
from tests.stores.shorthand import Listener, add, apply, attempt, get, ids, row, take, whole
from tests.support.servers import wait_until


@contextmanager
def write_locked(path):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield db


def watchers():
    return [thread for thread in threading.enumerate() if thread.name == "tercet-sqlite-watcher"]


def test_processes_that_open_one_new_locked_file_all_wait(path):
    code = """
        print("opening")
        store = SqliteStore(path)
        add(store, sys.argv[2])
        store.close()
    """
    with ExitStack() as stack:
        with write_locked(path):
            children = [stack.enter_context(child(code, path, name)) for name in "abcd"]
            assert [hear(process) for process in children] == ["opening"] * 4
            # Longer than the 5 s after which sqlite3 would give up by default.
            time.sleep(5.2)
            assert [process.poll() for process in children] == [None] * 4
        assert [process.wait() for process in children] == [0] * 4
    with closing(SqliteStore(path)) as store:
        assert sorted(ids(store.runs())) == list("abcd")


def test_a_new_file_that_another_program_takes_first_is_refused(path):
    with ThreadPoolExecutor() as pool:
        with write_locked(path) as db:
            opening = pool.submit(SqliteStore, path)
            assert not wait([opening], 0.05).done
            db.execute("PRAGMA busy_timeout = 30000")
            db.execute("PRAGMA application_id = 7")
            db.execute("COMMIT")
        with pytest.raises(StoreError, match="another program's"):
            opening.result()


def test_only_writes_wait_for_the_lock(sqlite, path):
    created = add(sqlite, "a", owner="w")
    with ThreadPoolExecutor() as pool:
        with write_locked(path):
            for batch in ([Create(row("b"))], [Fence("a", "w", 0), Append("a", 0, ["e"])]):
                with pytest.raises(StoreBusy):
                    sqlite.write([batch], wait=False)
            waiting = pool.submit(attempt, sqlite, Post("a", "m", 1))
            assert not wait([waiting], 0.05).done
            with pytest.raises(StoreBusy):
                sqlite.write([[Create(row("b"))]], wait=False)
            with closing(SqliteStore(path)) as other:
                for store in (sqlite, other):
                    assert store.runs() == [whole(store, "a").row] == [created]
                    assert store.documents("") == take(store) == []
                    assert store.purge(100) == 0
                    store.subscribe(Listener())()
        assert waiting.result() is None
    page = whole(sqlite, "a")
    assert (page.entries, page.messages, get(sqlite, "b")) == ([], [(1, "m")], None)


def test_closing_ends_the_calls_that_wait(sqlite, path):
    add(sqlite, "due", wake_at=1)
    with ThreadPoolExecutor() as pool, write_locked(path):
        calls = [pool.submit(add, sqlite, "a"), pool.submit(take, sqlite)]
        assert not wait(calls, 0.05).done
        sqlite.close()
        for call in [*calls, pool.submit(get, sqlite, "a")]:
            with pytest.raises(StoreError, match="is closed"):
                call.result()


def test_an_interrupted_claim_frees_the_lock(sqlite):
    add(sqlite, "a", wake_at=1)
    answers = iter([True])
    with pytest.raises(StopIteration):
        take(sqlite, wanted=lambda lane: next(answers))
    with closing(SqliteStore(sqlite.url)) as other:
        assert other.write([[Post("a", "m", 1)]], wait=False) == [None]
    assert take(sqlite) == ["a"]


def test_own_writes_are_reported_at_once_exactly_and_never_as_anything(sqlite):
    listener = Listener()
    sqlite.subscribe(listener)
    add(sqlite, "a", owner="w")
    apply(sqlite, Lease("w", 60))
    assert attempt(sqlite, Post("a", "m", 1), Fence("a", "v", 0)) == "fenced"
    apply(sqlite, Fence("a", "w", 0), Append("a", 0, ["e"]))
    add(sqlite, "b", wake_at=1)
    time.sleep(0.1)
    assert listener == [{"a"}, {"a"}, {"b", WORK}]


def test_another_process_is_heard_through_a_stream_of_own_writes(sqlite, path):
    add(sqlite, "a")
    listener = Listener()
    sqlite.subscribe(listener)
    with child("add(SqliteStore(path), 'b')", path) as process:
        seq = 0
        while None not in listener:
            assert not process.poll()
            apply(sqlite, Fence("a", None, 0), Append("a", seq, ["e"]))
            seq += 1
        assert get(sqlite, "b") == row("b")


def test_one_thread_watches_and_only_while_there_are_subscribers(sqlite):
    others = len(watchers())
    first, second = sqlite.subscribe(Listener()), sqlite.subscribe(Listener())
    first()
    assert len(watchers()) == others + 1
    second()
    assert len(watchers()) == others
    sqlite.subscribe(Listener())
    sqlite.close()
    sqlite.subscribe(Listener())
    assert len(watchers()) == others


def test_a_subscriber_that_fails_harms_neither_the_write_nor_the_others(sqlite, path, caplog):
    listener = Listener()
    sqlite.subscribe(lambda topics: 1 / 0)
    sqlite.subscribe(listener)
    add(sqlite, "a")
    with closing(SqliteStore(path)) as other:
        add(other, "b")
    wait_until(lambda: listener == [{"a"}, None], "both calls")
    assert "ZeroDivisionError" in caplog.text


def test_a_forked_child_keeps_its_commits_when_the_parent_closes(path):
    SqliteStore(path).close()
    code = """
        store = SqliteStore(path)
        add(store, "parent")
        (hear_child, tell_parent), (hear_parent, tell_child) = os.pipe(), os.pipe()
        if os.fork() == 0:
            own = SqliteStore(path)
            add(store, "inherited")
            os.write(tell_parent, b".")
            os.read(hear_parent, 1)
            add(own, "late")
            os._exit(0)
        os.read(hear_child, 1)
        add(store, "parent again")
        store.close()
        os.write(tell_child, b".")
        os.wait()
        print(ids(SqliteStore(path).runs()))
    """
    assert output(code, path) == [str(["late", "parent again", "inherited", "parent"])]
