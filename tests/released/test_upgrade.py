"""A store of 0.1 is upgraded only when that is safe, and then shuts out the processes of 0.1."""

import contextlib
import json
import sqlite3
import time
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from tercet import StoreError
from tercet._cli import main
from tercet.stores import open_store
from tercet.stores._protocol import LIVE, SetAttributes, Status
from tercet.stores._sqlite._liveness_lock import LivenessLock
from tests.released.test_released import HERE, stored  # noqa: F401
from tests.stores.shorthand import apply, ids, matches, race, take

# ruff: noqa: F811

#: Statements with which 0.1 begins, on SQLite, to claim, renew a lease, sign off, read a run, list
#: a thread's runs, create a run, purge, and write a document.
ROWS = (
    "SELECT runs.number, id, queue, workflow FROM runs {} CROSS JOIN lanes ON lanes.number = lane"
)
SQLITE_CALLS = [
    "SELECT name, expires, token FROM workers WHERE name != 'w' AND (token != '' OR expires <= 1)",
    "INSERT OR REPLACE INTO workers VALUES ('w', 1, '')",
    "DELETE FROM workers WHERE name = 'w'",
    ROWS.format("") + " WHERE id = 'task'",
    ROWS.format("INDEXED BY by_key") + " WHERE key = (SELECT number FROM names WHERE name = 'k')",
    "SELECT number FROM lanes WHERE queue = 'default' AND workflow = 'f' AND family = 'f'",
    "SELECT coalesce((SELECT name FROM names WHERE names.number = grp), id) FROM runs GROUP BY 1",
    "SELECT version FROM documents WHERE name = 'schedule'",
]


@pytest.fixture
def release():
    return HERE / "0.1"


@pytest.fixture
def server(request, stored):
    kind = request.node.callspec.params["stored"]
    return request.getfixturevalue(f"{kind}_server") if kind in ("postgres", "redis") else None


@pytest.mark.usefixtures("no_outage_grace")
def test_an_upgraded_store_can_be_searched_counted_and_claimed_from(stored, opened, monkeypatch):
    if stored.startswith("redis:"):
        monkeypatch.setattr("tercet.stores.redis._connection._UPGRADE_STEP", 2)
    store, *_ = race(3, lambda _: opened(stored))
    rows = store.runs()
    middle = sorted(row.created for row in rows)[len(rows) // 2]
    for filters in [
        {"since": middle},
        {"until": middle},
        {"prefix": "f"},
        {"workflow": "fragile"},
        {"statuses": LIVE, "since": middle},
        {"statuses": [Status.FAILED]},
    ]:
        expected = [row for row in rows if matches(row, **filters)]
        assert 0 < len(expected) < len(rows)
        assert (store.runs(**filters), store.count(**filters)) == (expected, len(expected))
    assert store.counts() == Counter((row.lane, row.status) for row in rows)
    apply(store, SetAttributes("finished", {"new": True}))
    assert ids(store.runs(attributes={"new": True})) == ["finished"]
    assert {"sleep", "retry", "task"} <= set(take(store, now=1e12))
    assert store.purge(1e12) > 0
    assert store.counts() == Counter((row.lane, row.status) for row in store.runs())


def test_the_upgrade_waits_for_a_worker_that_owns_runs(stored, server, opened, tmp_path):
    liveness = LivenessLock(tmp_path / Path(stored).name)

    def lease_ends_in(seconds):
        until = time.time() + seconds
        if stored.startswith("postgres"):
            server.sql("UPDATE released.workers SET expires = to_timestamp(%s)", [until])
        elif stored.startswith("redis"):
            with server.connect() as client:
                workers = client.zrange("released:workers/", 0, -1)
                client.zadd("released:workers/", dict.fromkeys(workers, until))
        else:
            with contextlib.closing(sqlite3.connect(stored)) as db, db:
                db.execute("UPDATE workers SET expires = ?, token = ?", (until, liveness.ensure()))

    lease_ends_in(3600)
    with pytest.raises(StoreError, match=r"workers of tercet 0\.1 are executing its runs"):
        open_store(stored)
    lease_ends_in(-1)
    assert opened(stored).count(prefix="finished") > 0
    liveness.release()


def test_a_command_that_adds_no_runs_leaves_the_store_to_0_1(stored, server):
    def tercet(*words):
        return CliRunner().invoke(main, [*words, "--store", stored], catch_exceptions=False)

    def version():
        if stored.startswith("redis"):
            with server.connect() as client:
                return int(client.get("released:version/"))
        if stored.startswith("postgres"):
            return server.sql("SELECT version FROM released.tercet_version")[0][0]
        with contextlib.closing(sqlite3.connect(stored)) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]

    for words in "ls", "show finished", "export --all", "workers", "cancel task", "schedules":
        ended = tercet(*words.split())
        assert ended.exit_code == 4 and "tercet upgrade" in ended.stderr
    assert version() == 1
    assert tercet("upgrade").exit_code == 0 and version() == 2
    assert "finished" in tercet("ls").stdout


def test_a_process_that_had_the_store_open_is_shut_out_and_told_why(stored, server, opened):
    if stored.startswith("postgres"):
        with server.connect() as old:
            old.execute("SELECT released.tercet_peek(%s)", [json.dumps({"worker": "w"})])
            opened(stored)
            for call in ["peek", "get", "read", "list", "write", "take", "reap", "purge"]:
                with pytest.raises(server.psycopg.Error, match="upgrade tercet"):
                    old.execute(f"SELECT released.tercet_{call}('{{}}')")
            # A write that was waiting for the upgrade's lock ends with this.
            with pytest.raises(server.psycopg.Error, match="upgrade tercet"):
                old.execute("SELECT released.sign('{}'::jsonb, '{}'::jsonb)")
    elif stored.startswith("redis"):
        opened(stored)
        with server.connect() as old:
            # Each script of 0.1 stops with "upgrade tercet" unless this is "1".
            assert old.get("released:version/") == "2"
    else:
        with contextlib.closing(sqlite3.connect(stored, isolation_level=None)) as old:
            old.execute(SQLITE_CALLS[0]).fetchall()
            opened(stored)
            for call in SQLITE_CALLS:
                with pytest.raises(sqlite3.Error, match="upgrade tercet"):
                    old.execute(call).fetchall()
