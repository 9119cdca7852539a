"""A run's attributes and published status."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import trio

import tercet
from tercet import task, workflow
from tercet.graph import START, StateGraph
from tercet.stores import MemoryStore
from tercet.testing import check_recovery, open_test_engine
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

outage = []


@pytest.fixture
def anyio_backend():
    return "trio"


@pytest.fixture(autouse=True)
def _no_outage():
    outage.clear()


@task
async def pay():
    tercet.set_attributes({"receipt": 17})


@task
async def ship():
    if outage:
        raise ConnectionError(outage.pop())


@workflow
async def order():
    tercet.set_attributes({"stage": "new"})
    await pay()
    tercet.set_attributes({"stage": "paid", "draft": None})
    tercet.publish_status({"paid"})
    try:
        await ship()
    except ConnectionError:
        tercet.set_attributes({"stage": "lost", "problem": True})
        tercet.publish_status("lost")
        raise


async def told(run):
    return await run.published_status(), run.attributes


PAID = {"paid"}, {"tenant": "acme", "stage": "paid", "receipt": 17}


async def test_both_are_read_with_no_worker_and_follow_a_retry_or_a_fork(store_url):
    outage.append("down")
    async with tercet.open_engine(store_url) as engine:
        run = await engine.start(order, attributes={"tenant": "acme", "draft": True})
        with pytest.raises(ConnectionError):
            await run.result()
        assert run.attributes["stage"] == "lost"
    async with tercet.open_client(store_url) as client:
        [run] = await client.list(attributes={"problem": True, "receipt": 17})
        assert await run.published_status() == "lost"
        early = await run.fork(at=1)
        assert await told(early) == (None, {"tenant": "acme", "draft": True})
        await run.retry()
        assert await told(run) == PAID
        assert await client.count(attributes={"problem": True}) == 0
    async with tercet.open_engine(store_url, [order]) as engine:
        for each in await engine.list():
            await each.result()
            assert await told(each) == PAID


async def test_a_crash_after_any_commit_changes_neither():
    async def drive(run):
        await run.result()
        assert await told(run) == ({"paid"}, {"stage": "paid", "receipt": 17})

    assert (await check_recovery(order, drive=drive, hash_seeds=0)).crashes > 0


@workflow
async def laps(left):
    if left == 2:
        tercet.set_attributes({"first": True})
        tercet.publish_status("first lap")
    if left:
        await tercet.restart(left - 1)
    await trio.sleep(1)
    tercet.set_attributes({"last": True})


async def test_a_restart_keeps_both():
    async with open_test_engine() as engine:
        run = await engine.start(laps, 2, attributes={"n": 1})
        await run.result()
        fork = await run.fork(at=(await run.history())[0].seq)
        await fork.result()
        for each in (run, fork):
            assert await told(each) == ("first lap", {"n": 1, "first": True, "last": True})


async def test_a_task_s_progress_shows_while_it_works_and_takes_few_entries():
    done = anyio.Event()

    @task
    async def copy():
        for number in range(1, 1001):
            tercet.publish_status(number)
            await anyio.sleep(0)
        await done.wait()

    @workflow
    async def copying():
        await copy()

    async def is_all_copied():
        return await run.published_status() == 1000

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(copying)
        await until(is_all_copied)
        done.set()
        await run.result()
        assert len(await run.history()) < 200


@workflow
async def prepare():
    await staged()
    tercet.publish_status("asked")


@task(unload=True)
async def staged():
    tercet.set_attributes({"stage": 1})
    await tercet.sleep(1)
    tercet.set_attributes({"stage": 2})
    await tercet.ask("go on?")


async def test_a_body_that_runs_again_does_not_go_back_to_earlier_values():
    store = MemoryStore()
    async with open_test_engine(store) as engine:
        run = await engine.start(prepare)
        await engine.advance(2)
    async with open_test_engine(store, [prepare]) as engine:
        run = await engine.get(run.id)
        await run.answer((await run.questions())[0].id, True)
        await run.result()
        assert await told(run) == ("asked", {"stage": 2})
        assert [entry.kind for entry in await run.history()].count("published") == 2


@task
def crunch():
    tercet.set_attributes({"where": "executor"})
    tercet.emit("not a status")
    tercet.publish_status("crunched")


async def test_a_task_on_an_executor_may_set_both():
    @workflow
    async def crunching():
        await crunch.options(executor=pool)()

    with ThreadPoolExecutor(1) as pool:
        async with tercet.open_engine(":memory:") as engine:
            run = await engine.start(crunching)
            await run.result()
            assert await told(run) == ("crunched", {"where": "executor"})


async def test_what_a_thread_sets_after_its_engine_has_closed_is_kept():
    began, closed, store = threading.Event(), threading.Event(), MemoryStore()

    @task
    def slow():
        tercet.set_attributes({"early": True})
        began.set()
        closed.wait(30)
        tercet.set_attributes({"late": True})
        tercet.publish_status("done")

    @workflow
    async def outlasting():
        await slow()

    async with tercet.open_engine(store, grace=0) as engine:
        await engine.start(outlasting, run_id="r")
        await until(began.is_set)
    closed.set()
    async with tercet.open_engine(store, [outlasting]) as engine:
        run = await engine.get("r")
        await run.result()
        assert await told(run) == ("done", {"early": True, "late": True})
        assert await engine.count(attributes={"late": True}) == 1


async def test_a_graph_s_node_may_set_attributes():
    def node(state):
        tercet.set_attributes({"topic": state["topic"]})
        return {}

    app = StateGraph(dict).add_node(node).add_edge(START, "node").compile()
    async with open_test_engine() as engine:
        await engine.run(app, {"topic": "tides"}, attributes={"user": 1})
        assert await engine.count(attributes={"topic": "tides", "user": 1}) == 1
    assert app.invoke({"topic": "none"}) is not None


async def test_too_many_attributes_in_all_hold_the_run_with_nothing_lost(monkeypatch):
    async with open_test_engine() as engine:
        with monkeypatch.context() as patch:
            patch.setattr(tercet.limits, "attributes", 1)
            run = await engine.start(order, attributes={"tenant": "acme"})
            with pytest.raises(tercet.LimitExceeded, match=r"limits\.attributes"):
                await run.result()
        await run.retry()
        await run.result()
        assert await told(run) == PAID
