"""`@transaction`, within one process."""

import asyncio
import base64
import functools
import os
import sqlite3
import threading
from typing import TypedDict

import psycopg
import pytest
import trio
from pydantic import SecretStr

import tercet
from tercet._dsl.databases import drive
from tercet.checkpoint.memory import InMemorySaver
from tercet.graph import START, StateGraph
from tests.support.databases import ASYNC, BLOCKING, awaited, execute, on
from tests.support.proxy import Proxy
from tests.support.waiting import until


def charging(app, then=lambda db: None, opener=None, **options):
    """A task that inserts a charge and calls `then`, as a `def` or an `async def` to suit."""

    async def body(db, cents):
        await awaited(execute(db, f"INSERT INTO charges VALUES ({cents})"))
        await awaited(then(db))
        return cents

    def blocking(db, cents):
        return drive(body(db, cents))

    decorate = tercet.transaction(opener or app.opener(), name="charge", **options)
    return decorate(body if app.is_async else blocking)


def run(task, *args, store=":memory:", **options):
    @tercet.workflow
    async def order():
        return await task(*args)

    return tercet.run(order, store=store, **options)


@on(*BLOCKING, *ASYNC)
def test_returning_commits_and_raising_rolls_back(app):
    def fail_once(db):
        if tercet.info().attempt == 1:
            raise ConnectionError

    assert run(charging(app, fail_once, retry=tercet.Retry(2, initial=0)), 5) == 5
    with pytest.raises(ConnectionError):
        run(charging(app, fail_once), 7)
    assert app.charges == [5]
    assert app.sql("SELECT result FROM tercet_outcomes") == ["5"]


@on(*BLOCKING, *ASYNC)
def test_a_body_cannot_commit_or_roll_back(app):
    async def start_afresh(db):
        await awaited(db.rollback())
        await awaited(execute(db, "INSERT INTO charges VALUES (9)"))
        await awaited(db.commit())

    for ending in (lambda db: db.commit(), lambda db: db.rollback(), start_afresh):
        with pytest.raises(tercet.UsageError, match="must not commit or roll back"):
            run(charging(app, ending), 5)
    assert app.charges == []


@on(*BLOCKING, *ASYNC)
def test_a_body_cannot_commit_by_a_statement(app):
    for statement in "COMMIT", "/* and */ end", "ROLLBACK":
        with pytest.raises(tercet.UsageError, match="must not commit or roll back"):
            run(charging(app, functools.partial(execute, statement=statement)), 5)
    assert app.charges == []


@on("sqlite3", "psycopg", "postgres session", "psycopg async", "sqlite async session")
def test_a_timeout_interrupts_the_body_and_rolls_back(app):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"

    def linger(db):
        if app.is_sqlite and app.is_async:
            return asyncio.sleep(600)
        return execute(db, endless if app.is_sqlite else "SELECT pg_sleep(600)")

    with pytest.raises(tercet.TaskTimeout):
        run(charging(app, linger, timeout=0.2), 5)
    assert app.charges == []


@on("psycopg")
def test_serialization_failures_are_retried(app):
    app.sql("INSERT INTO charges VALUES (0)")
    both_have_read, reads = threading.Barrier(2), []

    def connect():
        connection = psycopg.connect(app.url)
        connection.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        return connection

    @tercet.transaction(connect)
    def add(db, cents):
        reads.append(total := db.execute("SELECT cents FROM charges").fetchone()[0])
        if len(reads) <= 2:
            both_have_read.wait(30)
        db.execute("UPDATE charges SET cents = %s", [total + cents])

    run(lambda: tercet.gather(add(1), add(2)))
    assert app.charges == [3]
    assert len(reads) > 2


@on("psycopg", "postgres async core")
@pytest.mark.parametrize(("fault", "bodies"), [("lose reply", 1), ("lose request", 2)])
def test_a_commit_that_gets_no_answer_is_looked_into(app, fault, bodies):
    with Proxy(app.url) as proxy:
        faults = []

        def arm(db):
            faults.append(None if faults else proxy.fault(fault, b"COMMIT"))

        assert run(charging(app, arm, app.opener(proxy.url)), 5) == 5
        assert faults[0].sprung.is_set()
    assert (app.charges, len(faults)) == ([5], bodies)


@on("psycopg")
def test_a_commit_that_is_refused_fails_the_task(app):
    app.sql("ALTER TABLE charges ADD UNIQUE (cents) DEFERRABLE INITIALLY DEFERRED")
    run(charging(app), 5)
    with pytest.raises(psycopg.errors.UniqueViolation):
        run(charging(app), 5)


@on("sqlite3")
def test_a_retry_repeats_no_write_and_a_fork_or_a_reused_id_is_new_work(app, sqlite_url):
    charge, problems = charging(app), [ConnectionError()]

    @tercet.task
    async def checkout() -> None:
        await charge(5)
        if problems:
            raise problems.pop()

    @tercet.workflow
    async def order() -> None:
        await checkout()

    async def main():
        async with tercet.open_engine(sqlite_url) as engine:
            first = await engine.start(order, run_id="order")
            assert await first.wait_idle() == "failed"
            await first.retry()
            await first.result()
            assert app.charges == [5]
            await (await first.fork(at=1)).result()
            assert app.charges == [5, 5]
            assert await engine.purge(0) == 2
            await engine.run(order, run_id="order")
            assert app.charges == [5, 5, 5]

    trio.run(main)


@on("psycopg")
def test_a_resumed_call_that_waits_for_a_limit_can_be_cancelled(app, sqlite_url):
    charge = charging(app, opener=app.url, limit=tercet.Limit("slow", per_second=1 / 3600))

    @tercet.workflow
    async def order(cents: int) -> None:
        await charge(cents)

    async def main():
        async with tercet.open_engine(sqlite_url) as engine:
            await engine.run(order, 1)
            run = await engine.start(order, 2, run_id="waits")
            await until(lambda: engine.count(status="pending"))
        async with tercet.open_engine(sqlite_url, [order]) as engine:
            run = await engine.get("waits")
            await run.cancel()
            with pytest.raises(tercet.RunCancelled):
                await run.result()

    trio.run(main)
    assert app.charges == [1]


class Total(TypedDict):
    cents: int


@on("sqlite3", "psycopg async")
def test_it_works_in_a_node_and_outside_any_run(app):
    charge = charging(app)

    async def node(state):
        return {"cents": await charge(state["cents"])}

    graph = StateGraph(Total).add_node(node).add_edge(START, "node")
    thread = {"configurable": {"thread_id": "1"}}
    assert graph.compile(InMemorySaver()).invoke({"cents": 1}, thread) == {"cents": 1}
    assert graph.compile().invoke({"cents": 2}) == {"cents": 2}
    assert trio.run(charge, 3) == 3
    assert app.charges == [1, 2, 3]


@on("sqlite3")
def test_a_durable_call_in_the_body_is_refused(app):
    with pytest.raises(tercet.UsageError, match="cannot call a task"):
        run(charging(app, lambda db: tercet.task(print)()), 5)
    assert app.charges == []


@on("sqlite3")
def test_a_secret_result_is_encrypted_or_else_rolls_back(app, sqlite_url, monkeypatch):
    @tercet.transaction(app.url)
    def issue(db) -> SecretStr:
        db.execute("INSERT INTO charges VALUES (5)")
        return SecretStr("hunter2")

    with pytest.raises(tercet.CodecError, match="cannot be stored"):
        run(issue)
    assert app.charges == []
    monkeypatch.setenv("TERCET_KEYS", base64.b64encode(os.urandom(32)).decode())
    assert run(issue, store=sqlite_url).get_secret_value() == "hunter2"
    (result,) = app.sql("SELECT result FROM tercet_outcomes")
    assert result.startswith("e1.") and "hunter2" not in result


@on("sqlite3", "psycopg")
def test_old_rows_are_deleted_once_their_runs_cannot_need_them(app, sqlite_url):
    charge = charging(app)

    @tercet.workflow
    async def order(fail: bool) -> None:
        await charge(1)
        assert not fail

    tercet.run(order, False, store=sqlite_url, run_id="purged")
    with tercet.connect(sqlite_url) as client:
        assert client.purge(0) == 1
    tercet.run(order, False, store=sqlite_url, run_id="completed")
    tercet.run(order, False, store=":memory:", run_id="of another store")
    with pytest.raises(AssertionError):
        tercet.run(order, True, store=sqlite_url, run_id="may be retried")
    app.sql("UPDATE tercet_outcomes SET review = 0")
    run(charging(app), 1, store=sqlite_url, run_id="recent")
    kept = app.sql("SELECT run FROM tercet_outcomes ORDER BY run")
    assert kept == ["may be retried", "of another store", "recent"]


def test_mistakes_are_named(tmp_path):
    def charge(db): ...

    async def charge_async(db): ...

    path = tmp_path / "app.db"
    for database, function, options, cause in [
        (sqlite3.connect(":memory:"), charge, {}, "a connection of its own"),
        ("mysql://root:hunter2@db/app", charge, {}, "plain path of a SQLite file"),
        ("postgresql://app:hunter2@db/app?schema=runs", charge, {}, "such as `schema`"),
        (path, charge_async, {}, "sqlite3 blocks"),
        (path, charge, {"at_most_once": True}, "takes no `at_most_once`"),
        (path, lambda: None, {}, "must be for the connection"),
        (charge, charge, {}, "needs a database"),
    ]:
        with pytest.raises((tercet.InvalidArgument, TypeError), match=cause) as raised:
            tercet.transaction(database, **options)(function)
        assert "hunter2" not in str(raised.value)
    with pytest.raises(tercet.InvalidArgument, match="takes no `key`"):
        tercet.transaction(path)(charge).options(key="same")
    with pytest.raises(tercet.UsageError, match="blocks, so the task must be a `def`"):
        run(tercet.transaction(lambda: sqlite3.connect(path))(charge_async))
    with pytest.raises(tercet.UsageError, match="and got a int"):
        run(tercet.transaction(lambda: 1)(charge))
