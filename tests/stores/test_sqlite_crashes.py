"""A worker whose process is gone is dead at once; one that is only slow has its lease."""

import os
import signal
from contextlib import closing

import pytest

from tercet.stores import SqliteStore
from tercet.stores._protocol import Lease, Retire, Status
from tests.stores.children import child, hear, output, tell
from tests.stores.shorthand import (
    HOUR,
    add,
    apply,
    claim,
    get,
    take,
    whole,
)
from tests.support.servers import wait_until

OWN_A = """
        store = SqliteStore(path)
        add(store, "a", owner="w", status=Status.RUNNING)
"""


def lock_files(path):
    return [file for file in path.parent.iterdir() if "-worker-" in file.name]


def test_a_killed_workers_run_is_taken_at_once_with_every_commit(sqlite, path):
    code = f"""{OWN_A}
        for seq in range(0, 10**9, 2):
            apply(store, Fence("a", "w", 0), Append("a", seq, ["x" * 3000, "y" * 30_000]))
            print(seq + 2)
    """
    with child(code, path) as process:
        acknowledged = [hear(process) for _ in range(30)]
        assert take(sqlite) == []
        process.kill()
        process.wait()
        acknowledged += process.stdout.read().split()
    (taken,) = claim(sqlite).rows
    assert (taken.status, taken.crashes, taken.epoch) == (Status.PENDING, 1, 2)
    assert len(whole(sqlite, "a").entries) - int(acknowledged[-1]) in (0, 2)
    sqlite.close()
    assert list(path.parent.iterdir()) == [path]


def test_a_frozen_worker_keeps_its_run_for_its_lease_and_is_then_fenced(sqlite, path):
    code = f"""{OWN_A}
        for seconds in (HOUR, 0.05):
            apply(store, Lease("w", seconds))
            print("leased")
            input()
        print(attempt(store, Fence("a", "w", 0), Append("a", 0, ["late"])))
        add(store, "b", owner="w")
        print("back")
        input()
    """
    with child(code, path) as process:
        for lease_is_long in (True, False):
            assert hear(process) == "leased"
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if lease_is_long:
                assert take(sqlite) == []
            else:
                assert wait_until(lambda: take(sqlite), "the takeover") == ["a"]
                # Its process lives, so its file stays beside ours.
                assert len(lock_files(path)) == 2
            process.send_signal(signal.SIGCONT)
            tell(process)
        assert [hear(process), hear(process)] == ["fenced", "back"]
        assert take(sqlite) == []
        process.kill()
        process.wait()
        assert take(sqlite) == ["b"]


def test_a_forked_child_neither_keeps_its_parent_alive_nor_ends_it(sqlite, path):
    code = f"""{OWN_A}
        if os.fork() == 0:
            print(take(store, "child"))
            store.close()
            os._exit(0)
        os.wait()
        if os.fork() == 0:
            print("forked")
            input()
            print(take(store, "child"))
            os._exit(0)
        time.sleep(60)
    """
    with child(code, path) as process:
        assert [hear(process), hear(process)] == ["[]", "forked"]
        assert take(sqlite) == []
        process.kill()
        process.wait()
        assert take(sqlite, limit=0) == []
        assert get(sqlite, "a").crashes == 1
        tell(process)
        assert hear(process) == "['a']"


@pytest.mark.parametrize("name", ["store.db", "link.db"])
def test_workers_in_one_process_live_until_their_store_object_closes(sqlite, path, name):
    path.with_name("link.db").symlink_to(path)
    with closing(SqliteStore(path.with_name(name))) as other:
        add(other, "a", owner="w")
        assert take(other, "v") == take(sqlite, "v") == []
        # Looking at a lock from within its process must not have let go of it.
        assert output("print(take(SqliteStore(path)))", path) == ["[]"]
    assert lock_files(path) == []
    assert take(sqlite) == ["a"]


def test_a_worker_follows_its_lease_to_another_store_object(sqlite, path):
    with closing(SqliteStore(path)) as first:
        add(first, "a", owner="w")
        apply(sqlite, Lease("w", HOUR))
    assert take(sqlite) == []
    assert len(lock_files(path)) == 1


def test_one_lock_file_serves_a_store_object_from_its_first_worker_until_it_closes(sqlite, path):
    add(sqlite, "a")
    assert take(sqlite) == lock_files(path) == []
    apply(sqlite, Lease("w", HOUR), Lease("v", HOUR), Lease("w", HOUR))
    [file] = lock_files(path)
    apply(sqlite, Retire("w"), Retire("v"))
    apply(sqlite, Lease("u", HOUR))
    assert lock_files(path) == [file]
    sqlite.close()
    assert lock_files(path) == []


def test_a_lock_file_that_someone_deleted_is_made_again(sqlite, path):
    add(sqlite, "a", owner="w")
    lock_files(path)[0].unlink()
    apply(sqlite, Lease("w", HOUR))
    assert output("print(take(SqliteStore(path)))", path) == ["[]"]


def test_the_next_worker_sweeps_up_after_a_crash_before_the_first_commit(sqlite, path):
    code = """
        def dying():
            yield Lease("w", HOUR)
            os._exit(0)

        SqliteStore(path).write([dying(), []])
    """
    output(code, path)
    assert len(lock_files(path)) == 1
    bystander = path.with_name("store.db-worker-notes.txt")
    bystander.touch()
    apply(sqlite, Lease("v", HOUR))
    sqlite.close()
    assert lock_files(path) == [bystander]
