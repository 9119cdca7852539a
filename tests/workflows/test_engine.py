"""Starting, finding, cancelling and recovering runs, with the engine on either backend."""

import contextlib
import gc
import itertools
import threading
import weakref
from datetime import timedelta

import anyio
import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.waiting import until
from tests.workflows.helpers import calling, echo, reaches

pytestmark = pytest.mark.anyio
go = Channel("go", int)


@workflow
async def add(first: int) -> int:
    return await echo(first) + await go.receive()


async def test_the_same_id_attaches_to_the_same_run_before_and_after_it_ends(engine):
    runs = await tercet.gather(*(engine.start(add, 1, run_id="r") for _ in range(5)))
    await runs[-1].send(go, 2)
    assert await tercet.gather(*(run.result() for run in runs)) == [3] * 5
    assert await engine.run(add, 1, run_id="r") == 3
    assert [run.id for run in await engine.list()] == ["r"]


async def test_an_id_reused_for_other_arguments_or_another_workflow_is_refused(engine):
    run = await engine.start(add, 1, run_id="r")
    with pytest.raises(tercet.RunConflict, match=r"'r'.*other arguments"):
        await engine.start(add, 2, run_id="r")
    with pytest.raises(tercet.RunConflict, match=r"'add'.*'calling echo'"):
        await engine.start(calling(echo, 1), run_id="r")
    await run.send(go, 2)
    assert await run.result() == 3


@pytest.mark.parametrize(
    ("args", "options", "words"),
    [
        ((add,), {}, "'add'.*missing.*'first'"),
        ((add, "one"), {}, "'first'.*'add'.*int"),
        ((add, threading.Lock()), {}, "'add' cannot be stored.*lock"),
        ((echo, 1), {}, "not a workflow"),
        ((add, 1), {"run_id": ""}, "run id"),
        ((add, 1), {"run_id": 7}, "run id"),
        ((add, 1), {"durability": "full"}, "'sync', 'async', 'exit'"),
    ],
)
async def test_a_wrong_start_is_refused_and_leaves_no_run(engine, args, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        await engine.start(*args, **options)
    assert await engine.list() == []


async def test_a_namesake_from_another_module_cannot_take_over_a_workflows_runs(engine):
    async def other(first): ...

    other.__module__ = "elsewhere"
    await engine.start(add, 1)
    with pytest.raises(tercet.InvalidArgument, match="Two workflows are named 'add'"):
        await engine.start(workflow(other, name="add"), 1)


async def test_status_follows_the_run():
    store, release = MemoryStore(), anyio.Event()

    @workflow
    async def main():
        await task(release.wait)()
        return 1 / await go.receive()

    async with tercet.open_client(store) as client:
        runs = [await client.start(main) for _ in range(3)]
        assert await runs[0].status() == "pending"
        async with tercet.open_engine(store, [main]):
            await reaches(runs[0], "running")
            release.set()
            await reaches(runs[0], "waiting")
            await runs[0].send(go, 1)
            await runs[1].send(go, 0)
            await runs[2].cancel()
            assert await runs[0].result() == 1
            with pytest.raises(ZeroDivisionError):
                await runs[1].result()
            with pytest.raises(tercet.RunCancelled):
                await runs[2].result()
        for run in runs:
            await run.cancel()
        assert [await run.status() for run in runs] == ["completed", "failed", "cancelled"]


async def test_history_shows_each_call_and_its_outcome(engine):
    run = await engine.start(add, 1)
    await run.send(go, 2)
    await run.result()
    history = await run.history()
    assert [entry.seq for entry in history] == list(range(5))
    assert [(entry.kind, *map(str, entry.calls)) for entry in history] == [
        ("created",),
        ("started", "task echo(1)"),
        ("returned", "wait go()"),
        ("received",),
        ("completed",),
    ]


async def test_list_filters_and_pages_newest_first(engine):
    for number in range(5):
        await reaches(await engine.start(add, number, run_id=f"add {number}"), "waiting")
    await engine.run(calling(echo, 1), run_id="echo")

    async def ids(**filters):
        return [run.id for run in await engine.list(**filters)]

    assert await ids(status="completed") == await ids(workflow="calling echo") == ["echo"]
    assert await ids(workflow=add, limit=2) == ["add 4", "add 3"]
    assert await ids(status=tercet.Status.WAITING, after="add 3") == ["add 2", "add 1", "add 0"]
    with pytest.raises(tercet.InvalidArgument, match="'completed'"):
        await ids(status="done")
    with pytest.raises(tercet.RunNotFound, match="'nothing'"):
        await engine.get("nothing")


async def test_opening_recovers_the_runs_of_the_listed_workflows_only(sqlite_url):
    started = []

    @task
    async def hang_once(name):
        started.append(name)
        if started.count(name) == 1:
            await anyio.sleep_forever()

    listed, other = (workflow(calling(hang_once, name).function, name=name) for name in "ab")
    async with tercet.open_engine(sqlite_url, grace=0) as engine:
        await engine.start(listed, run_id="a"), await engine.start(other, run_id="b")
        await until(lambda: len(started) == 2)
    async with tercet.open_engine(sqlite_url, [listed]) as engine:
        await until(lambda: len(started) == 3)
        await (await engine.get("a")).result()
        assert await (await engine.get("b")).status() == "pending"
    assert sorted(started) == ["a", "a", "b"]


@pytest.mark.parametrize("how", ["error", "cancellation"])
async def test_leaving_the_block_abruptly_stops_runs_and_does_not_cancel_them(sqlite_url, how):
    with anyio.CancelScope() as scope, contextlib.suppress(KeyError):
        async with tercet.open_engine(sqlite_url) as engine:
            run = await engine.start(add, 1, run_id="r", durability="exit")
            await reaches(run, "waiting")
            if how == "error":
                raise KeyError
            scope.cancel()
            await run.result()
    with pytest.raises(tercet.UsageError, match="closed"):
        await run.status()
    async with tercet.open_engine(sqlite_url, [add], lease=3600) as engine:
        await (await engine.get("r")).send(go, 2)
        assert await engine.run(add, 1, run_id="r") == 3


async def test_a_caller_that_gives_up_waiting_does_not_cancel_the_run(engine):
    run = await engine.start(add, 1)
    with anyio.move_on_after(0.01):
        await run.result()
    await run.send(go, 2)
    assert await run.result() == 3


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("place", ["in a task", "stopped"])
async def test_an_endless_loop_is_cancelled_at_every_position(times, place):
    for position in range(6):
        await cancel_at(position, times, place)


async def cancel_at(position, times, place):
    store, log, reached = MemoryStore(), [], anyio.Event()
    cancelled = anyio.Event()

    @task
    async def work(number):
        log.append(number)
        if number == position - 1:
            reached.set()
            # Whether it ends by itself or is cut short, no other may follow.
            with anyio.CancelScope(shield=place == "in a task" and number % 2 == 0):
                await cancelled.wait()

    @workflow
    async def main():
        try:
            for number in itertools.count():
                with contextlib.suppress(Exception):
                    await work(number)
        finally:
            with trio.CancelScope(shield=True):
                await work("clean-up")

    async with tercet.open_client(store) as client:
        run = await client.start(main)

        async def cancel(handle):
            for _ in range(times):
                await handle.cancel()
            cancelled.set()

        if position:
            async with tercet.open_engine(store, [main], grace=0) as engine:
                await reached.wait()
                if place == "in a task":
                    await cancel(await engine.get(run.id))
                    await run.wait_idle()
        await cancel(run)
        async with tercet.open_engine(store, [main]):
            with pytest.raises(tercet.RunCancelled):
                await run.result()
        assert await run.status() == "cancelled"
    assert log == [*range(position), *["clean-up"] * bool(position)]


@pytest.mark.parametrize("restarts", [False, True])
async def test_no_task_starts_once_cancel_has_returned(engine, restarts):
    log = []

    @task
    async def work():
        log.append("work")

    @workflow
    async def main():
        while True:
            await work()
            if restarts:
                await tercet.restart()

    for turns in range(12):
        run = await engine.start(main)
        for _ in range(turns):
            await anyio.sleep(0)
        await run.cancel()
        log.clear()
        with pytest.raises(tercet.RunCancelled):
            await run.result()
        assert log == []


async def test_a_thirty_day_sleep_holds_no_memory_or_thread_and_fires_after_a_restart(sqlite_url):
    class Ballast:
        pass

    alive = weakref.WeakSet()

    @workflow
    async def main():
        alive.add(ballast := Ballast())
        await trio.sleep(30 * 86400)
        return tercet.now(), ballast is not None

    async with tercet.open_engine(sqlite_url, idle=0) as engine:
        await engine.run(calling(echo, 1))
        threads = set(threading.enumerate())
        runs, hosts = [], weakref.WeakSet()
        for _ in range(30):
            runs.append(await engine.start(main))
            hosts.update(engine._worker.runs.values())
        for run in runs:
            await reaches(run, "waiting")
        await until(lambda: not engine._worker.runs)
        gc.collect()
        assert not alive
        assert len(hosts) <= 1, "only the last may linger, in a loop's variable"
        assert len(set(threading.enumerate()) - threads) < 10
        began = tercet.now()
    async with open_test_engine(sqlite_url, [main], start=began + timedelta(days=29)) as engine:
        await engine.advance(timedelta(hours=23))
        assert len(await engine.list(status="waiting")) == 30
        await engine.advance(timedelta(hours=1))
        assert len(await engine.list(status="completed", workflow=main)) == 30


async def test_an_unloaded_run_is_brought_back_by_its_timer_and_by_a_message(sqlite_url):
    loads = []

    @workflow
    async def main():
        loads.append(1)
        await trio.sleep(0.3)
        return await echo(await go.receive())

    async with tercet.open_engine(sqlite_url, idle=0) as engine:
        run = await engine.start(main)

        async def waits_unloaded():
            return len(await run.history()) == 3 and not engine._worker.runs

        await until(waits_unloaded)
        before = len(loads)
        await run.send(go, 7)
        assert (await run.result(), len(loads)) == (7, before + 1)


async def test_a_workflow_that_will_not_wait_is_held_and_other_runs_go_on(engine, monkeypatch):
    monkeypatch.setattr(tercet.limits, "switches", 1000)
    spins, ran = True, []

    @workflow
    async def main():
        await task(lambda: ran.append(1))()
        while spins:
            await trio.sleep(0)

    run = await engine.start(main)
    with pytest.raises(tercet.LimitExceeded, match=r"trio\.sleep\(0\)"):
        await run.result()
    assert await run.status() == "held"
    assert await engine.run(calling(echo, 1)) == 1
    spins = False
    await run.retry()
    assert (await run.result(), ran) == (None, [1])


async def test_many_runs_share_commits():
    class Counting(MemoryStore):
        writes = 0

        def write(self, batches, **options):
            self.writes += 1
            return super().write(batches, **options)

    @workflow
    async def main():
        return [await tercet.gather(echo(number), echo(number)) for number in range(5)]

    async with tercet.open_engine(store := Counting()) as engine:
        await tercet.gather(*(engine.run(main) for _ in range(50)))
    assert store.writes < 50


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
async def test_what_is_stored_when_a_task_starts_depends_on_the_mode(durability):
    store = MemoryStore()

    @task
    async def stored():
        return len(store.read("r", entries=0).entries)

    @workflow
    async def main():
        return [await stored() for _ in range(200)]

    async with tercet.open_engine(store) as engine:
        counts = await engine.run(main, run_id="r", durability=durability)
        assert len(store.read("r", entries=0).entries) == 203
    if durability == "async":
        assert len(set(counts)) < 100
    else:
        assert counts == (list(range(2, 202)) if durability == "sync" else [1] * 200)
