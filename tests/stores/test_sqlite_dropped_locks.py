"""Closing any descriptor of a file drops the POSIX locks that its process has on it.

So a task that only reads the working folder takes away all of SQLite's locks, at any moment.
"""

import contextlib
import os
import subprocess
import sys
import time

import pytest

from tercet.stores import SqliteStore
from tercet.stores._protocol import Append, StoreBusy
from tests.stores.children import child, hear, tell
from tests.stores.shorthand import add, apply, get, take, whole

SECONDS = float(os.environ.get("TERCET_TEST_SCALE", 1)) * 4

READ_FILES = """
        import glob, threading

        def read_files():
            for name in glob.glob(path + "*"):
                try:
                    with open(name, "rb") as file:
                        file.read(4096)
                except FileNotFoundError:
                    pass
"""


def in_another_program(path, statement):
    code = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))"
    return subprocess.check_output([sys.executable, "-c", code, path, statement], text=True).strip()


def test_processes_commit_and_checkpoint_while_their_threads_read_the_files(path):
    code = """
        name, deadline = sys.argv[2], time.monotonic() + float(sys.argv[3])

        def text(seq):
            return f"{seq:08}" + os.urandom(6000).hex()

        def without_pause():
            while True:
                read_files()

        def check_snapshots():
            with contextlib.closing(SqliteStore(path)) as reader:
                while time.monotonic() < deadline:
                    for run in reader.runs():
                        ((last, _),) = reader.read(run.id, entries=-1).entries
                        page = reader.read(run.id, entries=max(0, last - 20))
                        assert all(int(text[:8]) == seq for seq, text in page.entries)
                        assert not claim(reader, "idle", wanted=lambda lane: False).rows
                    time.sleep(0.002)

        import contextlib
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(0.0001)
        for _ in range(2):
            threading.Thread(target=without_pause, daemon=True).start()
        store = SqliteStore(path)
        apply(store, Lease(name, HOUR), Create(row(name, owner=name)), Append(name, 0, [text(0)]))
        # Many more checkpoints than the default of one in 1,000 pages.
        store._file.write(lambda db: db.execute("PRAGMA wal_autocheckpoint = 20").fetchall())
        seq = 1
        with ThreadPoolExecutor() as pool:
            checking = pool.submit(check_snapshots)
            while time.monotonic() < deadline or seq < 20:
                apply(store, Fence(name, name, 0), Append(name, seq, [text(seq), text(seq + 1)]))
                seq += 2
                if seq % 10 == 1:
                    SqliteStore(path).close()
            checking.result()
        print(seq)
        input()
        store.close()
    """
    SqliteStore(path).close()
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(child(READ_FILES + code, path, name, str(SECONDS)))
            for name in "abc"
        }
        counts = {name: int(hear(process)) for name, process in workers.items()}
        for process in workers.values():
            tell(process)
        assert [process.wait() for process in workers.values()] == [0, 0, 0]
    assert in_another_program(path, "PRAGMA integrity_check") == "('ok',)"
    with contextlib.closing(SqliteStore(path)) as store:
        for name, count in counts.items():
            stored = [int(text[:8]) for _, text in whole(store, name).entries]
            assert stored == list(range(count))


def test_another_program_does_not_take_itself_for_the_last_user(path):
    code = """
        store = SqliteStore(path)
        add(store, "before")
        read_files()
        print("read")
        input()
        add(store, "after")
        print("added")
        input()
    """
    with child(READ_FILES + code, path) as process:
        assert hear(process) == "read"
        assert in_another_program(path, "SELECT id FROM tercet_runs") == "('before',)"
        tell(process)
        assert hear(process) == "added"
        assert in_another_program(path, "SELECT count(*) FROM tercet_runs") == "(2,)"


def test_a_worker_that_has_read_its_own_lock_file_is_not_taken_for_dead(sqlite, path):
    code = """
        store = SqliteStore(path)
        add(store, "a", owner="w", wake_at=1.0)
        read_files()
        print("read")
        input()
    """
    with child(READ_FILES + code, path) as process:
        assert hear(process) == "read"
        assert take(sqlite, now=time.time()) == []
    assert take(sqlite, now=time.time()) == ["a"]


@pytest.mark.parametrize(
    "statement",
    ["BEGIN IMMEDIATE", "PRAGMA wal_checkpoint"],
    ids=["in a transaction", "in a checkpoint"],
)
def test_nobody_writes_beside_a_writer_whose_locks_are_dropped(sqlite, path, statement):
    code = """
        def work(db):
            db.execute(sys.argv[2]).fetchall()
            read_files()
            print("writing")
            input()

        SqliteStore(path)._file.write(work)
    """
    add(sqlite, "a")
    with child(READ_FILES + code, path, statement) as process:
        assert hear(process) == "writing"
        with pytest.raises(StoreBusy):
            sqlite.write([[Append("a", 0, ["e"])]], wait=False)
        with contextlib.closing(SqliteStore(path)) as reader:
            assert get(reader, "a").id == "a"
    apply(sqlite, Append("a", 0, ["e"]))


def test_a_reader_whose_locks_are_dropped_keeps_its_snapshot(sqlite, path):
    code = """
        def work(db):
            db.execute("BEGIN")
            db.execute("PRAGMA user_version")
            read_files()
            print("reading")
            input()
            return db.execute("SELECT count(*), sum(length(text)) FROM tercet_entries").fetchone()

        print(*SqliteStore(path)._file.read(work))
    """
    add(sqlite, "a")
    apply(sqlite, Append("a", 0, ["x" * 100] * 500))
    with child(READ_FILES + code, path) as process:
        assert hear(process) == "reading"
        for seq in (500, 1000):
            apply(sqlite, Append("a", seq, ["y" * 100] * 500))
            in_another_program(path, "PRAGMA wal_checkpoint")
        tell(process)
        assert hear(process) == "500 50000"


def test_a_reader_goes_on_after_a_writer_died_while_it_changed_the_index(sqlite, path):
    created = add(sqlite, "a")
    get(sqlite, "a")
    # The index starts with two copies of its header, and a writer changes one after the other.
    with open(f"{path}-shm", "r+b") as index:
        index.seek(48 + 8)
        index.write(b"torn")
    assert get(sqlite, "a") == created
