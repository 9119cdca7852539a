"""Listing and counting runs, and retrying, cancelling or purging all that match."""

from datetime import timedelta

import pytest
import trio

import tercet
from tercet import InvalidArgument, task, workflow
from tercet._engine.client import bulk
from tercet.checkpoint.sqlite import SqliteSaver
from tercet.graph import START, StateGraph
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine

pytestmark = pytest.mark.anyio

broken, log = set(), []


@pytest.fixture
def anyio_backend():
    return "trio"


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(bulk, "_PAGE", 2)
    monkeypatch.setattr(bulk, "_AT_ONCE", 3)
    broken.clear()
    log.clear()


@task
async def work(name):
    if name in broken:
        raise ConnectionError(name)
    log.append(name)


@workflow
async def job(name, compensates=False):
    try:
        await work(name)
    except ConnectionError:
        if compensates:
            await work("refund")
        raise


@workflow
async def tree(depth, detach=False):
    if not depth:
        await trio.sleep(60)
    elif (child := await tercet.spawn(tree, depth - 1, kwargs={}, detach=detach)) and not detach:
        await child.result()


def ids(runs):
    return " ".join(run.id for run in runs)


async def test_list_and_count_take_the_same_filters(store_url):
    async with tercet.open_client(store_url) as client:
        runs = [
            await client.start(job, "x", run_id=run_id, attributes=attributes)
            for run_id, attributes in (("a1", {"n": 1}), ("a2", {"n": "1"}), ("b1", {"n": 1}))
        ]
        await runs[0].cancel()
        for filters, expected in (
            ({"attributes": {"n": 1}}, "b1 a1"),
            ({"attributes": {"n": 1}, "status": ["pending", "held"]}, "b1"),
            ({"prefix": "a", "workflow": job}, "a2 a1"),
            ({"since": runs[1].created}, "b1 a2"),
            ({"until": runs[1].created.timestamp()}, "a1"),
            ({"until": timedelta(hours=1)}, ""),
        ):
            assert ids(await client.list(**filters)) == expected
            assert await client.count(**filters) == len(expected.split())
        page = await client.list(limit=2)
        rest = await client.list(limit=1, after=page.next)
        assert (ids(page), ids(rest), rest.next) == ("b1 a2", "a1", None)
        with pytest.raises(InvalidArgument, match="a timedelta for that long ago"):
            await client.list(since=3600)


async def test_each_bulk_call_does_what_its_dry_run_said(store_url):
    broken.add("x")
    async with tercet.open_engine(store_url) as engine:
        for n in range(7):
            attributes = {"tenant": "acme" if n else "other"}
            run = await engine.start(job, "x", n == 3, run_id=f"r{n}", attributes=attributes)
            await run.wait_idle()
    acme = {"attributes": {"tenant": "acme"}}
    async with tercet.open_client(store_url) as client:
        for dry_run in (True, False):
            seen = []
            result = await client.retry_all(**acme, dry_run=dry_run, progress=seen.append)
            assert (result.matched, result.done, result.refused) == (6, 5, 1)
            assert "cannot be taken back" in str(result.errors["r3"])
            assert [each.matched for each in seen] == [3, 6]
            assert await client.count("pending", job) == (0 if dry_run else 5)
        for n in range(5):
            await client.start(job, "y", run_id=f"new{n}")
        for dry_run in (True, False):
            assert (await client.cancel_all(prefix="new", dry_run=dry_run)).done == 5
        for dry_run in (True, False):
            assert await client.purge(prefix="new", dry_run=dry_run) == 5
        assert await client.purge(3600, **acme) == 0
        assert await client.purge(**acme) == 1
        assert ids(await client.list()) == "r6 r5 r4 r2 r1 r0"


@pytest.mark.parametrize("method", ["retry_all", "cancel_all", "purge"])
@pytest.mark.parametrize(
    "filters",
    [{}, {"key": None}, {"prefix": ""}, {"attributes": {}}, {"status": [], "workflow": "job"}],
)
async def test_an_empty_filter_is_refused(method, filters):
    async with tercet.open_client(":memory:") as client:
        with pytest.raises(InvalidArgument, match=r"is empty|everything=True"):
            await getattr(client, method)(**filters)


async def test_a_parent_is_cancelled_before_its_children():
    async with open_test_engine() as engine:
        root = await engine.start(tree, 4)
        await engine.advance(1)
        result = await engine.cancel_all(everything=True)
        await engine.advance(1)
        assert result.done == await engine.count(status="cancelled") == 5
        with pytest.raises(tercet.RunCancelled, match=repr(root.id)):
            await root.result()


async def test_a_held_run_refuses_to_be_cancelled_without_force(monkeypatch):
    async with open_test_engine() as engine:
        monkeypatch.setattr(tercet.limits, "entries", 2)
        assert await (await engine.start(tree, 1, kwargs={"detach": False})).wait_idle() == "held"
        for dry_run in (True, False):
            result = await engine.cancel_all(status="held", dry_run=dry_run)
            assert [type(each) for each in result.errors.values()] == [tercet.RunHeld]
        assert (await engine.cancel_all(status="held", force=True)).done == 1


async def test_runs_with_one_key_are_retried_oldest_first():
    broken.update("abcde")
    async with open_test_engine() as engine:
        for name in "abcde":
            await (await engine.start(job, name, key="k")).wait_idle()
        broken.clear()
        assert (await engine.retry_all(workflow=job)).done == 5
        await engine.advance(1)
        assert log == list("abcde")


async def test_a_retry_does_not_overlap_a_newer_run_with_its_key():
    broken.add("a")
    async with open_test_engine() as engine:
        old = await engine.start(job, "a", key="k")
        await old.wait_idle()
        await (await engine.start(tree, 0, key="k")).wait_idle()
        with pytest.raises(tercet.RunBusy, match="has the same key"):
            await old.retry()


async def test_purge_takes_whole_families_that_are_chosen_by_their_first_run():
    async with open_test_engine(MemoryStore()) as engine:
        await engine.run(tree, 3, run_id="whole")
        await engine.run(tree, 1, True, run_id="partly live")
        await engine.advance(1)
        assert await engine.purge(prefix="whole.") == 0
        for dry_run in (True, False):
            assert await engine.purge(workflow=tree, dry_run=dry_run) == 4
        assert await engine.count() == 2


async def test_purge_takes_a_thread_only_if_all_of_its_turns_match(sqlite_url):
    def node(state):
        tercet.set_attributes({"spam": state["spam"]})
        return {}

    with SqliteSaver.from_conn_string(sqlite_url) as saver:
        app = StateGraph(dict).add_node(node).add_edge(START, "node").compile(saver)
        for thread, turns in (("all", [1, 1, 1]), ("some", [1, 0, 1])):
            for spam in turns:
                await app.ainvoke({"spam": spam}, {"thread_id": thread})
    async with tercet.open_client(sqlite_url) as client:
        for dry_run in (True, False):
            assert await client.purge(attributes={"spam": 1}, dry_run=dry_run) == 3
        assert {run.key for run in await client.list()} == {"thread:some"}


@workflow
async def kid(name):
    await work(name)
    return name


@workflow
async def parent(*names):
    child = await tercet.spawn(kid, names[0], run_id="kid")
    for name in names[1:]:
        await tercet.spawn(kid, name, delay=100)
    return await child.result()


@pytest.mark.parametrize("how", ["one by one", "all"])
async def test_a_parent_that_its_child_failed_is_retried_after_that_child(how):
    broken.add("a")
    async with open_test_engine() as engine:
        run = await engine.start(parent, "a")
        with pytest.raises(ConnectionError):
            await run.result()
        with pytest.raises(tercet.UsageError, match=r"'kid'.*Retry that child first"):
            await run.retry()
        assert (await engine.retry_all(status="failed")).matched == 2
        with pytest.raises(ConnectionError):
            await run.result()
        broken.clear()
        if how == "all":
            assert (await engine.retry_all(status="failed")).done == 2
        else:
            child = await engine.get("kid")
            await child.retry()
            await child.result()
            await run.retry()
        assert await run.result() == "a"
        assert await (await run.fork()).result() == "a"
    assert log == ["a"]


async def test_a_parent_whose_failure_cancelled_other_children_is_told_where_to_fork():
    broken.add("a")
    async with open_test_engine() as engine:
        run = await engine.start(parent, "a", "b")
        with pytest.raises(ConnectionError):
            await run.result()
        with pytest.raises(tercet.UsageError, match=r"ended. Use `run.fork\(at=1\)`"):
            await run.retry()
        await run.fork(at=1)


async def test_a_list_goes_on_after_its_last_run_is_purged(store_url):
    async with tercet.open_client(store_url) as client:
        for number in range(5):
            await client.start("job", run_id=str(number))
        page, listed = await client.list(status="live", limit=2), []
        while page.next:
            listed += page
            await page[-1].cancel()
            assert await client.purge(status="ended") == 1
            page = await client.list(status="live", limit=2, after=f"{page.next}")
        assert [run.id for run in listed + page] == [*"43210"]
