"""What is particular to Redis: durability settings, memory, rights and housekeeping."""

import pytest

from tercet._errors import StoreError
from tercet.stores import open_store
from tercet.stores._protocol import Append, Consume, Create, Post, Publish, Put, Retire
from tests.stores.shorthand import add, apply, claim, finish, get, ids, row, whole
from tests.support.servers import Redis


@pytest.fixture
def prefix(redis_url):
    return redis_url.rpartition("=")[2]


def test_a_newer_schema_is_refused(redis_server, redis_url, prefix, opened):
    store = opened(redis_url)
    with redis_server.connect() as client:
        client.set(f"{prefix}:version/", 99)
    with pytest.raises(StoreError, match=r"version 99, from a newer tercet.*upgrade"):
        open_store(redis_url)
    with pytest.raises(StoreError, match="version 99"):
        add(store, "a")


def test_a_database_that_is_not_a_number_is_refused(redis_url):
    with pytest.raises(StoreError, match="database is a number"):
        open_store(redis_url.replace("/0?", "/runs?"))


def test_a_password_in_the_place_of_the_user_is_not_shown(redis_url):
    password = "sEcReT"
    with pytest.raises(StoreError) as error:
        open_store(redis_url.replace("//", f"//{password}@"))
    assert password not in str(error.value)


def test_a_durable_server_draws_no_warning(redis_url, opened, caplog):
    opened(redis_url)
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"appendonly": "no"}, "appendonly is no, not yes"),
        ({"appendfsync": "everysec"}, "appendfsync is everysec, not always"),
        ({"maxmemory_policy": "volatile-lru"}, "maxmemory-policy is volatile-lru, not noeviction"),
    ],
)
def test_a_server_that_can_lose_work_draws_one_warning(settings, cause, opened, caplog):
    with Redis(**settings) as server:
        opened(server.url)
        opened(server.url + "?prefix=other")
    assert caplog.messages == [f"Redis at {server.url} can lose committed work: {cause}"]


@pytest.mark.parametrize(("denied", "warns"), [(["-config"], True), (["-@dangerous"], False)])
def test_a_user_with_few_rights_can_work(denied, warns, opened, caplog):
    with Redis(appendonly="no") as server, server.connect() as client:
        client.execute_command("ACL", "SETUSER", "app", "on", ">p", "~tercet:*", "+@all", *denied)
        store = opened(server.url.replace("//", "//app:p@"))
        assert add(store, "a") == get(store, "a")
    assert ("appendonly is no" in caplog.text) == warns


def test_a_server_that_came_back_empty_is_not_taken_for_an_empty_store(opened):
    with Redis(appendonly="no") as server:
        store = opened(server.url)
        add(store, "a")
        server.restart(kill=True)
        with pytest.raises(StoreError, match="restarted without its data"):
            get(store, "a")


def test_running_out_of_memory_leaves_no_half_batch_and_purging_recovers(opened):
    with Redis(maxmemory="4mb") as server:
        store = opened(server.url)
        add(store, "a")
        apply(store, Post("a", "m", 1))
        entries = ["x" * 100_000] * 10
        apply(store, Append("a", 0, entries))
        apply(store, finish("a"))
        add(store, "b")
        apply(store, Post("b", "m", 1))
        with server.connect() as client:
            client.config_set("maxmemory", client.info()["used_memory"] - 500_000)
        # A batch that starts by deleting is the kind that Redis would let through in part.
        with pytest.raises(StoreError, match="out of memory, so nothing was written"):
            apply(store, Consume("b", [1]), Create(row("c")), Append("b", 0, ["e"]))
        page = whole(store, "b")
        assert (page.messages, page.entries, ids(store.runs())) == ([(1, "m")], [], ["b", "a"])
        assert claim(store, wanted=lambda lane: False).rows == []
        assert store.purge(5) == 1
        # This request is small enough to be let in, and passes the limit as it runs.
        with server.connect() as client:
            client.config_set("maxmemory", client.info()["used_memory"] + 1_000_000)
        apply(store, Append("b", 0, ["e"] * 20_000), Create(row("c")))
        assert len(whole(store, "b").entries) == 20_000 and get(store, "c")
        with pytest.raises(StoreError, match="out of memory"):
            add(store, "d")


def test_a_purged_run_leaves_no_key_behind(redis_server, redis_url, prefix, opened):
    store = opened(redis_url)
    add(store, "a", key="k", parent="p", wake_at=1)
    claim(store)
    apply(store, Append("a", 0, ["e"]), Publish("a", 1, "c"), Post("a", "m", 1, dedupe="d"))
    apply(store, Put("doc", "x", run="a"), finish("a"), Retire("me"))
    assert store.purge(5) == 1
    with redis_server.connect() as client:
        lasting = {key for key in client.keys(f"{prefix}:*") if client.ttl(key) < 0}
    assert lasting == {f"{prefix}:{kind}/" for kind in ("version", "counter", "lanes")}
