"""What is particular to Redis: durability settings, memory, rights and housekeeping."""

import pytest

from tercet._errors import StoreError
from tercet.stores import open_store
from tercet.stores._network import sizes
from tercet.stores._protocol import (
    Append,
    BatchesRejected,
    Consume,
    Create,
    Lease,
    Post,
    Publish,
    Put,
    Retire,
    Trim,
)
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


VOLATILE = "?require_persistence=false"


def restricted(server, *rules):
    """The URL of a user who has every right to a store but those that `rules` take away."""
    with server.connect() as client:
        client.execute_command("ACL", "SETUSER", "app", "on", ">p", "~tercet:*", "+@all", *rules)
    return server.url.replace("//", "//app:p@")


@pytest.mark.parametrize("denied", [[], ["-config"], ["-info"]], ids=str)
@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_a_server_that_evicts_is_refused_and_left_empty(policy, denied):
    with Redis(maxmemory_policy=policy) as server, server.connect() as client:
        for option in "", VOLATILE:
            with pytest.raises(StoreError, match=f"evicts keys.*{policy}.*noeviction"):
                open_store(restricted(server, *denied) + option)
        assert client.keys() == []


@pytest.mark.parametrize("denied", [[], ["-config"], ["-info"]], ids=str)
def test_a_server_that_does_not_persist_is_refused_unless_that_is_wanted(denied, opened, caplog):
    with Redis(appendonly="no", save="3600 1") as server:
        url = restricted(server, *denied)
        with pytest.raises(StoreError, match=r"does not persist.*require_persistence=false"):
            open_store(url)
        with pytest.raises(StoreError, match="true or false, not 'never'"):
            open_store(url + "?require_persistence=never")
        store = opened(url + VOLATILE)
        assert add(store, "a") == get(opened(store.url), "a")
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("denied", "cause"),
    [
        ([], "appendfsync is everysec, not always"),
        (["-@dangerous"], "it does not show its maxmemory-policy, which must be noeviction"),
    ],
)
def test_a_server_that_may_lose_work_draws_one_warning(denied, cause, opened, caplog):
    with Redis(appendfsync="everysec") as server:
        url = restricted(server, *denied)
        assert add(opened(url), "a") == get(opened(url), "a")
    assert caplog.messages == [f"Redis at {server.url} may lose committed work: {cause}"]


def everything(client, prefix):
    """Each key's contents, but for the counter and the receipts, which a failed call may change."""
    kinds = {"zset": lambda key: client.zrange(key, 0, -1, withscores=True), "hash": client.hgetall}
    keys = [key for key in client.keys(f"{prefix}:*") if client.type(key) in kinds]
    return {key: kinds[client.type(key)](key) for key in keys}


def busy_run(store):
    """Makes a run, and returns a batch that changes each kind of thing that it has."""
    add(store, "a", key="k", wake_at=1)
    apply(store, Append("a", 0, ["e", "f"]), Post("a", "m", 1, "d"), Put("doc", "old", run="a"))
    return [
        *(Append("a", 2, ["g"]), Trim("a", 2), Consume("a", [1]), Post("a", "n", 1, "e")),
        *(Put("doc", "new"), Create(row("b", key="k", wake_at=1)), finish("a"), Lease("w", 9)),
    ]


@pytest.mark.parametrize("taken", ["emits/a", "workers/"])
def test_a_script_that_fails_midway_changes_nothing(redis_server, redis_url, prefix, opened, taken):
    store = opened(redis_url)
    batch = [*busy_run(store), Publish("a", 1, "c")]
    with redis_server.connect() as client:
        client.set(f"{prefix}:{taken}", "another program's")
        before = everything(client, prefix)
        with pytest.raises(StoreError, match="WRONGTYPE"):
            apply(store, *batch)
        assert everything(client, prefix) == before
        client.delete(f"{prefix}:{taken}")
    apply(store, *batch)
    assert whole(store, "a").entries == [(2, "g")]


def test_a_missing_right_leaves_no_half_batch(opened):
    with Redis() as server, server.connect() as client:
        batch = busy_run(opened(server.url))
        before = everything(client, "tercet")
        for command in "zadd", "zrem", "hset", "hdel", "incr", "set", "zremrangebyrank", "time":
            with pytest.raises(StoreError, match=r"may not run|can't run"):
                apply(opened(restricted(server, f"-{command}")), *batch)
            assert everything(client, "tercet") == before


def test_a_batch_that_does_not_fit_frees_its_parts_and_fails_alone(opened, monkeypatch):
    monkeypatch.setattr(sizes, "REQUEST_SIZE", 200_000)
    with Redis(maxmemory="4mb") as server, server.connect() as client:
        store = opened(server.url)
        large = [Create(row("large")), Append("large", 0, ["x" * 100_000] * 60)]
        with pytest.raises(BatchesRejected, match="out of memory"):
            store.write([large, [Create(row("small"))]])
        assert ids(store.runs()) == ["small"]
        assert client.keys("*staged*") == []


def test_a_server_that_came_back_empty_is_not_taken_for_an_empty_store(opened):
    with Redis(appendonly="no") as server:
        store = opened(server.url + VOLATILE)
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
    assert lasting == {f"{prefix}:{kind}/" for kind in ("version", "counter")}
