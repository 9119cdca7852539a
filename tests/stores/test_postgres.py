"""What is particular to PostgreSQL: settings, locks, plans and housekeeping."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tercet._errors import StoreError
from tercet.stores import _paging, open_store
from tercet.stores._network import sizes, wire
from tercet.stores._protocol import LIVE, Append, Create, ExpectHead, Post, Put, Status
from tests.stores.shorthand import LANE, add, apply, claim, finish, get, ids, race, row, take, whole
from tests.support.servers import wait_until


@pytest.fixture
def schema(postgres_url):
    return postgres_url.rpartition("=")[2]


def test_a_newer_schema_is_refused(postgres_server, postgres_url, schema, opened):
    opened(postgres_url)
    postgres_server.sql(f"UPDATE {schema}.tercet_version SET version = 99")
    with pytest.raises(StoreError, match=r"version 99, from a newer tercet.*upgrade"):
        open_store(postgres_url)


def test_a_schema_with_another_programs_tables_is_left_alone(postgres_server, postgres_url, schema):
    postgres_server.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.documents ()")
    with pytest.raises(StoreError, match='"documents" already exists'):
        open_store(postgres_url)
    tables = postgres_server.sql("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
    assert tables == [("documents",)]


def test_owning_a_ready_made_schema_is_enough(postgres_server, postgres_url, schema, opened):
    postgres_server.sql(f"CREATE ROLE {schema} LOGIN PASSWORD 'p'")
    url = postgres_url.replace("tercet@", f"{schema}:p@")
    with pytest.raises(StoreError, match="permission denied"):
        open_store(url)
    postgres_server.sql(f"CREATE SCHEMA AUTHORIZATION {schema}")
    store = opened(url)
    assert add(store, "a") == get(store, "a")


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("local", "local")])
def test_commits_are_flushed_whatever_the_default(
    postgres_server, postgres_url, schema, opened, default, used
):
    store = opened(f"{postgres_url}&options=-csynchronous_commit%3D{default}")
    postgres_server.sql(f"""
        SET search_path = {schema};
        CREATE TABLE seen (setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO {schema}.seen VALUES (current_setting('synchronous_commit')); RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON runs INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()""")
    add(store, "a")
    assert postgres_server.sql(f"SELECT * FROM {schema}.seen") == [(used,)]


def test_a_head_has_one_winner_whatever_the_default_isolation(postgres_url, opened):
    store = opened(postgres_url + "&options=-cdefault_transaction_isolation%3Drepeatable%5C%20read")
    for key in map(str, range(20)):

        def create(n, key=key):
            return store.write([[ExpectHead(key, None), Create(row(f"{key}/{n}", key=key))]])

        assert race(4, create).count([None]) == 1


def test_a_write_that_loses_a_deadlock_is_retried(postgres_server, postgres_url, schema, opened):
    store = opened(postgres_url + "&options=-cdeadlock_timeout%3D1s")
    add(store, "a")
    add(store, "b")
    deadlocks = (postgres_server.folder / "log").read_text().count("deadlock detected")
    with ThreadPoolExecutor() as pool, postgres_server.connect() as rival:
        rival.execute("SET deadlock_timeout = '100s'")
        with rival.transaction():
            rival.execute(f"SELECT FROM {schema}.runs WHERE id = 'b' FOR UPDATE")
            write = pool.submit(apply, store, Post("a", "m", 1), Post("b", "m", 1))
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
            wait_until(lambda: rival.execute(waiting).fetchall(), "the write to block")
            rival.execute(f"SELECT FROM {schema}.runs WHERE id = 'a' FOR UPDATE")
        write.result()
    assert (postgres_server.folder / "log").read_text().count("deadlock detected") > deadlocks
    assert whole(store, "a").messages == whole(store, "b").messages == [(1, "m")]


def test_a_write_may_name_more_keys_than_the_server_has_locks(postgres_url, opened):
    store = opened(postgres_url)
    apply(store, *(Put(f"d{n}", "x", version=0) for n in range(15_000)))
    assert len(store.documents("d")) == 15_000


def test_counts_stay_exact_and_few_under_many_writers(
    postgres_server, postgres_url, schema, opened
):
    store = opened(postgres_url)

    def work(writer):
        for first in range(0, 400, 20):
            names = [f"{writer} {n}" for n in range(first, first + 20)]
            store.write([[Create(row(name))] for name in names])
            store.write([[finish(name)] for name in names[1:]])

    race(4, work)
    assert store.counts() == {(LANE, Status.PENDING): 80, (LANE, Status.COMPLETED): 1520}
    assert postgres_server.sql(f"SELECT count(*) < 1500 FROM {schema}.tercet_counts") == [(True,)]


def test_old_receipts_are_cleared(postgres_server, postgres_url, schema, opened):
    add(opened(postgres_url), "a")
    postgres_server.sql(f"UPDATE {schema}.receipts SET expires = now()")
    for id in "bc":
        add(opened(postgres_url), id)
    kept = postgres_server.sql(f"SELECT expires > now() + '1 day' FROM {schema}.receipts")
    assert kept == [(True,), (True,)]


def test_look_ups_read_few_rows_however_many_wait(postgres_server, postgres_url, schema, opened):
    store = opened(postgres_url)
    levels = [[{"lane": wire.dump_lane(LANE), "priority": 0, "status": "pending"}]]
    claim = {"worker": "w", "seconds": 9, "levels": levels, "limit": 1, "now": 1e9, "size": 9}
    listing = {"statuses": list(Status), "limit": 1}
    batch = [ExpectHead("thread", "turn"), Create(row("next", key="thread")), finish("turn")]
    calls = [
        ("peek", {"worker": "w"}),
        ("peek", {"worker": "w", "group": "none"}),
        ("peek", {"worker": "w", "group": "crowd"}),
        ("take", claim),
        ("take", claim | {"group": "none"}),
        ("take", claim | {"group": "crowd"}),
        ("list", listing),
        ("list", listing | {"statuses": ["held"]}),
        ("list", listing | {"key": "none"}),
        ("list", listing | {"parent": "none"}),
        ("list", {"statuses": list(LIVE), "key": "thread"}),
        ("list", listing | {"workflow": "none"}),
        ("list", listing | {"terms": [["0" * 32]]}),
        ("oldest_pending", {"now": 1e9}),
        ("documents", {"prefix": "none", "size": 9}),
        ("purge", {"group": "none", "before": 9}),
        ("write", {"batches": [wire.dump_batch(batch, set())]}),
    ]

    def rows_read(connection, procedure, arguments):
        counter = (
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
            f" WHERE relnamespace = '{schema}'::regnamespace"
        )
        ticket = {"writer": "x", "number": 1, "keep": 1}
        with connection.transaction(force_rollback=True):
            connection.execute(f"SET LOCAL search_path = {schema}")
            (before,) = connection.execute(counter).fetchone()
            connection.execute(
                f"SELECT {schema}.tercet_v2_{procedure}(%s)", [json.dumps(arguments | ticket)]
            )
            return connection.execute(counter).fetchone()[0] - before

    with postgres_server.connect() as connection:
        # These plans are made for empty tables, and kept until statistics arrive.
        for call in calls:
            rows_read(connection, *call)
        for n in range(300):
            store.write(
                [
                    [Create(row(f"sleeper {n}", wake_at=500 + n, parent="p"))],
                    [Create(row(f"child {n}", wake_at=900 + n, group="crowd"))],
                    [Create(row(f"queued {n}", wake_at=1, key="queue"))],
                    [Create(row(f"ended {n}", key="thread", status=Status.COMPLETED))],
                    [Put(f"doc {n}", "x")],
                ]
            )
        add(store, "turn", key="thread")
        for _ in "before and after", "ANALYZE":
            assert [call for call in calls if rows_read(connection, *call) > 40] == []
            connection.execute(f"ANALYZE {schema}.runs, {schema}.documents")


@pytest.mark.parametrize("encoding", ["LATIN1", "EUC_JP"])
def test_an_encoding_that_cannot_hold_every_id_is_refused(postgres_server, schema, encoding):
    postgres_server.sql(f"CREATE DATABASE {schema} ENCODING '{encoding}' TEMPLATE template0")
    with pytest.raises(StoreError, match=f"encoding is {encoding}.*UTF8"):
        open_store(postgres_server.url.removesuffix("postgres") + schema)


def test_a_database_with_no_encoding_holds_every_id(postgres_server, schema, opened):
    postgres_server.sql(f"CREATE DATABASE {schema} ENCODING 'SQL_ASCII' TEMPLATE template0")
    store, name = opened(postgres_server.url.removesuffix("postgres") + schema), "é 世界 🙂 $j"
    assert add(store, name, key=name, wake_at=1) == get(store, name)
    apply(store, Put(name, "x"))
    assert [each.name for each in store.documents("é 世")] == take(store) == [name]


def test_another_programs_function_is_not_replaced(postgres_server, postgres_url, schema):
    postgres_server.sql(f"CREATE SCHEMA {schema}")
    postgres_server.sql(f"CREATE FUNCTION {schema}.put(op jsonb) RETURNS text RETURN 'theirs'")
    with pytest.raises(StoreError, match='"put" already exists'):
        open_store(postgres_url)


def test_the_parts_of_a_large_batch_do_not_stay(
    postgres_server, postgres_url, schema, opened, monkeypatch
):
    store, staged = opened(postgres_url), f"{schema}.tercet_staged"
    postgres_server.sql(f"INSERT INTO {staged} VALUES ('abandoned', 1, now(), '[]')")
    monkeypatch.setattr(sizes, "REQUEST_SIZE", 1)
    batch = [Create(row("a")), Append("a", 0, ["e", "f"])]
    assert store.write([batch, batch]) == [None, "exists"]
    with pytest.raises(StoreError, match="duplicate key"):
        apply(store, batch[1])
    assert postgres_server.sql(f"SELECT * FROM {staged}") == []


def test_rows_with_large_details_come_in_several_replies(postgres_url, opened, monkeypatch):
    monkeypatch.setattr(_paging, "PAGE_BYTES", 200)
    store = opened(postgres_url)
    rows = [add(store, id, wake_at=9 - n, detail="x" * 100) for n, id in enumerate("abcde")]
    assert store.get([*"abcde", "nope"]) == {each.id: each for each in rows}
    assert store.runs() == rows[::-1]
    assert ids(store.runs(after="e", limit=3)) == ["d", "c", "b"]
    first = claim(store)
    assert (ids(first.rows), first.next_wake) == (["e", "d"], 7)
    assert [take(store), take(store)] == [["c", "b"], ["a"]]


@pytest.mark.parametrize("revived", [False, True])
def test_writers_go_on_while_a_purge_deletes_a_journal(
    postgres_server, postgres_url, schema, opened, revived
):
    store = opened(postgres_url + "&retry_for=10")
    add(store, "a", status=Status.FAILED)
    apply(store, Append("a", 0, ["e"]))
    with ThreadPoolExecutor() as pool, postgres_server.connect() as rival:
        with rival.transaction():
            # This keeps the purge at its deleting for as long as a huge journal would.
            rival.execute(f"SELECT FROM {schema}.entries FOR UPDATE")
            purge = pool.submit(store.purge, 10)
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
            wait_until(lambda: rival.execute(waiting).fetchall(), "the purge to block")
            apply(store, Append("a", 1, ["f"]))
            if revived:
                apply(store, finish("a", status=Status.PENDING))
        assert purge.result() == (0 if revived else 1)
    left = postgres_server.sql(f"SELECT text FROM {schema}.entries ORDER BY number")
    assert left == ([("e",), ("f",)] if revived else [])
