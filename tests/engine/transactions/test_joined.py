"""`transaction=`: starts and sends that are part of an application's own transaction."""

import asyncio
import base64
import contextlib
import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

import psycopg
import pytest
import sqlalchemy
from click.testing import CliRunner
from sqlalchemy import orm

import tercet
from tercet._cli import main
from tercet._dsl.databases import enter
from tercet.checkpoint.sqlite import SqliteSaver
from tercet.graph import START, StateGraph
from tercet.stores._protocol import Put
from tercet.stores._sqlite._connection import Connection
from tests.engine.blocking.test_blocking import echo, words, worker
from tests.support.databases import ASYNC, BLOCKING, awaited, execute, on
from tests.support.servers import wait_until


async def story(app, client):
    """The same calls on either client, while a worker is running."""
    db = await awaited(app.opener()())
    for commits in (False, True):
        await awaited(execute(db, "INSERT INTO charges VALUES (1)"))
        run = await awaited(client.start(echo, 2, run_id="a", key="k", transaction=db))
        # Later calls see what earlier ones have done, and a refusal spoils nothing.
        await awaited(client.start(echo, 2, run_id="a", transaction=db))
        with pytest.raises(tercet.RunConflict):
            await awaited(client.start(echo, 3, run_id="a", transaction=db))
        with pytest.raises(tercet.RunBusy):
            await awaited(client.start(echo, 3, key="k", transaction=db))
        for _ in range(2):
            await awaited(run.send(words, f"one {commits}", message_id="1", transaction=db))
            message = {"key": "k", "channel": words, "value": "two", "message_id": "2"}
            taker = await awaited(client.start_or_send(echo, 9, **message, transaction=db))
            assert taker.id == "a"
        behind = await awaited(client.start(echo, 0, key="k", on_busy="enqueue", transaction=db))
        assert await awaited(client.list()) == []
        await awaited(db.commit() if commits else db.rollback())
    assert await awaited(run.result()) == ["one True", "two"]
    assert await awaited(behind.result()) == []
    with pytest.raises(tercet.RunFinished):
        await awaited(run.send(words, "late", transaction=db))
    await awaited(execute(db, "INSERT INTO charges VALUES (2)"))
    await awaited(db.commit())
    await awaited(db.close())
    assert (app.charges, len(await awaited(client.list()))) == ([1, 2], 2)


@on(*BLOCKING)
def test_runs_and_messages_exist_only_once_the_transaction_commits(app):
    with worker(app.store), tercet.connect(app.store) as client:
        asyncio.run(story(app, client))


@on(*ASYNC, "sqlite3")
def test_the_same_holds_for_an_engine_on_asyncio(app):
    async def main():
        async with tercet.open_engine(app.store) as engine:
            await story(app, engine)

    asyncio.run(main())


@on("sqlite3", "psycopg")
def test_an_encrypted_store_gets_no_plain_text(app, monkeypatch):
    monkeypatch.setenv("TERCET_KEYS", base64.b64encode(os.urandom(32)).decode())
    with tercet.connect(app.store) as client, contextlib.closing(app.opener()()) as db:
        run = client.start(echo, 1, transaction=db)
        run.send(words, "hunter2", transaction=db)
        if not app.is_sqlite:
            kept = db.execute(f"SELECT * FROM {app.store.rpartition('=')[2]}.tercet_joined")
            assert "e1." in (text := str(kept.fetchall())) and "hunter2" not in text
        db.commit()
        if app.is_sqlite:
            assert [text[:3] for text in app.sql("SELECT text FROM tercet_messages")] == ["e1."]
        with worker(app.store):
            assert run.result() == ["hunter2"]


@on("psycopg")
def test_an_open_transaction_holds_up_no_worker_and_fails_if_it_is_overtaken(app):
    with worker(app.store), tercet.connect(app.store) as client, app.opener()() as db:
        run = client.start(echo, 1, key="k")
        db.execute("INSERT INTO charges VALUES (1)")
        run.send(words, "slow", transaction=db)
        client.start(echo, 0, key="k", on_busy="enqueue", transaction=db)
        run.send(words, "quick", timeout=30)
        assert run.result(timeout=30) == ["quick"]
        with pytest.raises(psycopg.errors.SerializationFailure, match="sends to has ended"):
            db.commit()
        assert (app.charges, len(client.list())) == ([], 1)
        # A queued run needs no particular run in front of it.
        queued = client.start(echo, 0, key="k", on_busy="enqueue", transaction=db)
        client.run(echo, 0, key="k")
        assert client.purge(0, timeout=30) == 2
        db.commit()
        assert queued.result(timeout=30) == []


@on("psycopg")
def test_two_transactions_with_one_key_take_turns(app):
    def start(db):
        return client.start(echo, 1, key="k", transaction=db)

    with tercet.connect(app.store) as client, ThreadPoolExecutor() as pool:
        with app.opener()() as second, app.opener()() as first:
            start(first)
            waiting = pool.submit(start, second)
            blocked = "SELECT 1 FROM pg_locks WHERE NOT granted"
            wait_until(lambda: app.sql(blocked), "the second to wait")
            first.commit()
            with pytest.raises(tercet.RunBusy):
                waiting.result()
            second.execute("INSERT INTO charges VALUES (1)")
        assert (app.charges, len(client.list())) == ([1], 1)


@on("psycopg")
def test_a_commit_is_announced_and_a_savepoint_is_respected(app):
    schema = app.store.rpartition("=")[2]
    with tercet.connect(app.store) as client, app.server.connect() as listener:
        listener.execute(f"LISTEN {schema}")
        with app.server.connect() as db, db.transaction():
            client.start(echo, 1, run_id="kept", transaction=db)
            with db.transaction(force_rollback=True):
                client.start(echo, 1, run_id="undone", transaction=db)
            assert db.execute("SHOW search_path").fetchone() == ('"$user", public',)
        heard = {each.payload for each in listener.notifies(timeout=30, stop_after=2)}
        assert heard == {'joined ["kept"]', 'joined ["", "kept"]'}
        assert [run.id for run in client.list()] == ["kept"]
        for table in ("tercet_joined", "tercet_joined_names"):
            assert app.sql(f"SELECT count(*) FROM {schema}.{table}") == [0]


@on("psycopg")
def test_a_serializable_transaction_can_start_a_run_that_has_no_key(app):
    with tercet.connect(app.store) as client, app.opener()() as db:
        db.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        with pytest.raises(tercet.UsageError, match="cannot be used in a SERIALIZABLE"):
            client.start(echo, 1, key="k", transaction=db)
        run = client.start(echo, 1, transaction=db)
        db.commit()
        assert run.status() == "pending"


@on("sqlite session")
def test_a_scoped_session_is_the_callers_and_a_full_channel_is_not_waited_for(app):
    session, narrow = orm.scoped_session(app.opener()), tercet.Channel("narrow", int, capacity=1)
    with tercet.connect(app.store) as client:
        run = client.start("anything", transaction=session)
        for number in range(3):
            run.send(narrow, number, transaction=session)
        session.commit()
        session.remove()
    assert app.sql("SELECT count(*) FROM tercet_messages") == [3]


@on("psycopg")
def test_a_connection_that_cannot_be_joined_is_refused(app, sqlite_url, redis_url, tmp_path):
    other_database = f"{app.server.url.rpartition('/')[0]}/template1"
    core = sqlalchemy.create_engine(f"sqlite:///{sqlite_url}", isolation_level="AUTOCOMMIT")
    for store, connection, cause in [
        (app.store, psycopg.connect(other_database), "is to the database 'template1'"),
        (app.store, sqlite3.connect(sqlite_url), "is to SQLite"),
        (app.store, app.server.connect(), "autocommit"),
        (sqlite_url, psycopg.connect(app.url), "is to PostgreSQL"),
        (sqlite_url, sqlite3.connect(tmp_path / "other.db"), "is to .*other.db"),
        (sqlite_url, sqlite3.connect(":memory:"), "is to a database in memory"),
        (sqlite_url, sqlite3.connect(sqlite_url, isolation_level=None), "autocommit"),
        (sqlite_url, core.connect(), "autocommit"),
        (sqlite_url, contextlib.ExitStack(), "got a ExitStack"),
        (redis_url, psycopg.connect(app.url), "store is on Redis"),
        (":memory:", sqlite3.connect(":memory:"), "store is in memory"),
    ]:
        with tercet.connect(store) as client, contextlib.closing(connection):
            with pytest.raises((tercet.InvalidArgument, tercet.UsageError), match=cause):
                client.start(echo, 1, transaction=connection)
            with pytest.raises(tercet.InvalidArgument, match="cannot wait for a run"):
                client.run(echo, 1, transaction=connection)
            assert client.list() == []
    core.dispose()


@on("sqlite3")
def test_closing_a_store_leaves_the_applications_own_locks_alone(app):
    write = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    )
    with contextlib.closing(app.opener()()) as db:
        with tercet.connect(app.store) as client:
            client.start(echo, 1, transaction=db)
        other = subprocess.run([sys.executable, "-c", write, app.url], capture_output=True)
        assert b"database is locked" in other.stderr
        db.commit()
    with tercet.connect(app.store) as client:
        assert len(client.list()) == 1
    held = (os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())
    assert [each for each in held if each.startswith(app.url)] == []


@on("sqlite3")
def test_a_writer_that_waits_for_the_callers_transaction_does_not_hide_it(app, opened, monkeypatch):
    store, tries, call = opened(app.store), threading.Semaphore(0), Connection._call

    def slowly(self, work):
        if threading.current_thread() is writer:
            tries.release()
            time.sleep(0.05)
        return call(self, work)

    writer = threading.Thread(target=store.write, args=([[Put("name", "text")]],))
    with contextlib.closing(app.opener()()) as db:
        db.execute("INSERT INTO charges VALUES (1)")
        monkeypatch.setattr(Connection, "_call", slowly)
        writer.start()
        # The writer is now in its second try, and holds the store's own lock.
        assert tries.acquire(timeout=60) and tries.acquire(timeout=60)
        is_locked = store.is_locked_by_application()
    writer.join()
    assert is_locked


@on("sqlite3")
def test_a_write_beside_the_callers_own_transaction_is_refused(app, monkeypatch):
    monkeypatch.setattr("tercet.stores._borrowed.PATIENCE", 0.05)

    async def open_an_engine():
        async with tercet.open_engine(app.store, [echo]):
            pass

    with tercet.connect(app.store) as client, contextlib.closing(app.opener()()) as db:
        run = client.start(echo, 1)
        client.schedule("daily", echo, 1, cron="0 0 * * *")
        client.start(echo, 1, run_id="ended").cancel(force=True)
        db.execute("INSERT INTO charges VALUES (1)")
        for call in (
            lambda: client.start(echo, 1),
            lambda: run.send(words, "x"),
            lambda: client.start_or_send(echo, 1, key="k", channel=words, value="", message_id="1"),
            run.cancel,
            lambda: client.purge(0),
            lambda: client.purge(0, workflow=echo.name),
            lambda: client.schedule("hourly", echo, 1, cron="0 * * * *"),
            lambda: client.pause_schedule("daily"),
            lambda: client.trigger_schedule("daily"),
            lambda: client.unschedule("daily"),
            lambda: asyncio.run(open_an_engine()),
            lambda: tercet.run(echo, 1, store=app.store),
        ):
            with pytest.raises(tercet.StoreError, match="pass its connection as `transaction=`"):
                call()
        db.commit()
        run.send(words, "x")
        assert (client.count(), app.sql("SELECT count(*) FROM tercet_messages")) == (2, [1])
        assert [(each.name, each.paused) for each in client.schedules()] == [("daily", False)]


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_making_a_store_beside_the_callers_own_transaction_is_refused(mode, tmp_path, monkeypatch):
    monkeypatch.setattr("tercet.stores._borrowed.PATIENCE", 0.05)
    with contextlib.closing(sqlite3.connect(path := tmp_path / "app.db")) as db:
        db.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE charges (cents)")
        db.execute("INSERT INTO charges VALUES (1)")
        with pytest.raises(tercet.StoreError, match="has had a transaction open"):
            tercet.run(echo, 1, store=path)
        db.commit()
        assert db.execute("SELECT * FROM charges").fetchall() == [(1,)]
    tercet.connect(path).close()


@on("sqlite3")
def test_an_import_beside_the_callers_own_transaction_is_refused(app, tmp_path, monkeypatch):
    monkeypatch.setattr("tercet.stores._borrowed.PATIENCE", 0.05)
    other, export = str(tmp_path / "other.db"), str(tmp_path / "runs.json")
    with tercet.connect(other) as client, tercet.connect(app.store):
        client.start(echo, 1, run_id="r")
    assert CliRunner().invoke(main, ["export", "r", "-o", export, "--store", other]).exit_code == 0
    with contextlib.closing(app.opener()()) as db:
        db.execute("INSERT INTO charges VALUES (1)")
        refused = CliRunner().invoke(main, ["import", export, "--store", app.store])
    assert refused.exit_code and "transaction open" in refused.output


@on("sqlite3")
def test_a_change_to_a_thread_beside_the_callers_own_transaction_is_refused(app, monkeypatch):
    monkeypatch.setattr("tercet.stores._borrowed.PATIENCE", 0.05)
    builder = StateGraph(TypedDict("State", {"n": int})).add_node("idle", lambda state: None)
    graph = builder.add_edge(START, "idle").compile(saver := SqliteSaver(app.store))
    config = {"configurable": {"thread_id": "1"}}
    graph.invoke({"n": 1}, config)
    with contextlib.closing(app.opener()()) as db:
        db.execute("INSERT INTO charges VALUES (1)")
        for call in (
            lambda: graph.invoke({"n": 2}, config),
            lambda: graph.update_state(config, {"n": 3}),
            lambda: saver.delete_thread("1"),
        ):
            with pytest.raises(tercet.StoreError, match="has had a transaction open"):
                call()
    assert graph.get_state(config).values == {"n": 1}


@on("sqlite3")
def test_a_clients_first_call_can_be_a_start_or_send_in_a_transaction(app):
    with tercet.connect(app.store) as client, contextlib.closing(app.opener()()) as db:
        db.execute("INSERT INTO charges VALUES (1)")
        run = client.start_or_send(echo, 1, key="k", channel=words, value="x", transaction=db)
        db.commit()
        assert run.status() == "pending"


@on("sqlite session", "sqlite async session")
@pytest.mark.parametrize("depth", [1, 2])
def test_a_savepoint_that_begins_the_transaction_does_not_commit_it(app, depth):
    async def main():
        async with tercet.open_client(app.store) as client:
            db = app.opener()()
            for name in ("rollback", "commit"):
                savepoints = [await awaited(db.begin_nested()) for _ in range(depth)]
                await awaited(execute(db, "INSERT INTO charges VALUES (1)"))
                await client.start(echo, 1, run_id=name, transaction=db)
                for savepoint in reversed(savepoints):
                    await awaited(savepoint.commit())
                undone = await awaited(db.begin_nested())
                await client.start(echo, 1, run_id="undone", transaction=db)
                await awaited(undone.rollback())
                assert await client.list() == []
                await awaited(getattr(db, name)())
            await awaited(db.close())
            return [run.id for run in await client.list()]

    assert (asyncio.run(main()), app.charges) == (["commit"], [1])


@on("sqlite3", "sqlite session")
def test_a_connections_own_factories_are_set_aside_and_put_back(app):
    with tercet.connect(app.store) as client, contextlib.closing(app.opener()()) as db:
        if app.kind == "sqlite3":
            db.text_factory, db.row_factory = bytes, lambda cursor, row: row[::-1]
        else:
            db.connection().connection.driver_connection.text_factory = bytes
        client.start(echo, 1, run_id="a", key="k", transaction=db).send(words, "é", transaction=db)
        assert execute(db, "SELECT 'a', 'a'").fetchone() == (b"a", b"a")
        db.commit()
        with worker(app.store):
            assert client.get("a").result() == ["é"]


@on("psycopg", "psycopg async")
def test_a_pipeline_is_joined_unless_it_has_no_transaction(app):
    async def start(client, db, run_id):
        async with contextlib.AsyncExitStack() as stack:
            await enter(stack, db.pipeline())
            await awaited(db.execute("SELECT 1"))
            run = await client.start(echo, 1, run_id=run_id, transaction=db)
            await run.send(words, "x", transaction=db)

    async def main():
        async with tercet.open_client(app.store) as client:
            db = await awaited(app.opener()())
            for name in ("rollback", "commit"):
                await start(client, db, name)
                await awaited(getattr(db, name)())
            await awaited(db.set_autocommit(True))
            with pytest.raises(tercet.UsageError, match="autocommit"):
                await start(client, db, "autocommit")
            await awaited(db.close())
            return [run.id for run in await client.list()]

    assert asyncio.run(main()) == ["commit"]
