import threading

import anyio
import pytest

import tercet
from tercet import Channel, Retry, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.waiting import emits, until

pytestmark = pytest.mark.anyio

go = Channel("go", bool)


async def test_each_emit_is_in_the_stream_once_across_a_crash(survives):
    async def count():
        for number in range(3):
            tercet.emit(number)
            await tercet.sleep(1)

    async def drive(run):
        assert await emits(run) == [0, 1, 2]

    await survives(count, drive=drive)


async def test_attempts_are_told_apart_by_a_retry_marker():
    @task(retry=Retry(initial=60))
    async def flaky():
        tercet.emit("a")
        if tercet.info().attempt == 1:
            tercet.emit("b")
            raise ConnectionError("lost")
        tercet.emit("c")

    @workflow
    async def main():
        await flaky()

    async with open_test_engine() as engine:
        run = await engine.start(main)
        async with run.stream() as events:
            live = [event async for event in events]
        async with run.stream() as events:
            assert [event async for event in events] == live
    assert [(e.kind, e.data if e.kind == "emit" else e.task, e.attempt) for e in live] == [
        ("run_started", None, None),
        ("task_started", "flaky", 1),
        ("emit", "a", 1),
        ("emit", "b", 1),
        ("retry", "flaky", 2),
        ("emit", "a", 2),
        ("emit", "c", 2),
        ("task_completed", "flaky", 2),
        ("run_completed", None, None),
    ]
    assert live[4].data["error"] == "ConnectionError: lost"


@pytest.mark.parametrize("in_thread", [False, True])
async def test_a_token_reaches_a_reader_while_its_task_runs_and_no_commit_can(in_thread):
    disk_works, finish = threading.Event(), threading.Event()

    class SlowDisk(MemoryStore):
        medium = "network"

        def write(self, batches, *, wait=True):
            disk_works.wait()
            return super().write(batches)

    def speak():
        disk_works.clear()
        tercet.emit({1, 2})
        finish.wait()

    async def speak_async():
        disk_works.clear()
        tercet.emit({1, 2})
        await until(finish.is_set)

    @workflow
    async def main():
        await task(speak if in_thread else speak_async)()

    disk_works.set()
    async with tercet.open_engine(SlowDisk()) as engine:
        run = await engine.start(main)
        async with run.stream() as events:
            async for event in events:
                if event.kind == "emit":
                    break
        assert (event.data, disk_works.is_set()) == ({1, 2}, False)
        disk_works.set()
        finish.set()
        await run.result()


@task
async def flood(count):
    for number in range(count):
        tercet.emit(number)
        if number % 100 == 0:
            await anyio.sleep(0)


@workflow
async def flooding(count):
    await flood(count)
    await go.receive()


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.sampled("anyio_backend")
async def test_a_slow_reader_neither_stalls_the_run_nor_keeps_its_events_in_memory(durability):
    async with tercet.open_engine(":memory:", idle=60) as engine:
        run = await engine.start(flooding, 20_000, durability=durability)
        async with run.stream() as events:
            await anext(events)
            assert await run.wait_idle() == "waiting"
            assert len(engine._local.view(run.id).stream_buffer._items) <= 2000
            await run.send(go, True)
            assert [e.data async for e in events if e.kind == "emit"] == list(range(20_000))


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_reader_elsewhere_resumes_from_any_cursor(store_url):
    @task
    async def step(number):
        tercet.emit(number)

    @workflow
    async def many():
        await tercet.gather(*map(step, range(300)), limit=50)
        await go.receive()

    async with tercet.open_engine(store_url) as engine, tercet.open_client(store_url) as client:
        run = await client.get((await engine.start(many)).id)
        everything = []
        async with run.stream() as events:
            async for event in events:
                everything.append(event)
                if len(everything) == 901:
                    await run.send(go, True)
        assert sorted(e.data for e in everything if e.kind == "emit") == list(range(300))
        cursors = [event.cursor for event in everything]
        assert cursors == sorted(set(cursors))
        for index in (0, 25, 450, 900, 901):
            async with run.stream(after=cursors[index]) as events:
                assert [event async for event in events] == everything[index + 1 :]


async def test_a_bad_cursor_or_value_is_refused():
    @workflow
    async def main():
        tercet.emit(threading.Lock())

    async with open_test_engine() as engine:
        run = await engine.start(main)
        with pytest.raises(tercet.CodecError, match="emitted"):
            await run.result()
        with pytest.raises(tercet.InvalidArgument, match="cursor"):
            await emits(run, after="start")


async def test_parallel_calls_of_one_task_are_told_apart():
    @task
    async def spell(word):
        for letter in word:
            tercet.emit(letter)
            await anyio.sleep(0)

    @workflow
    async def main():
        await tercet.gather(spell("left"), spell("right"))

    words = {}
    async with open_test_engine() as engine, (await engine.start(main)).stream() as events:
        async for event in events:
            if event.kind == "task_started":
                words[event.call] = ""
            elif event.kind == "emit":
                words[event.call] += event.data
    assert list(words.values()) == ["left", "right"]


async def test_a_run_unloaded_between_attempts_reports_no_task_as_cut_short():
    @task(retry=Retry(initial=0.3, jitter=False))
    async def flaky():
        assert tercet.info().attempt == 2

    @workflow
    async def main():
        await flaky()

    async with tercet.open_engine(":memory:", idle=0) as engine:
        async with (await engine.start(main)).stream() as events:
            kinds = [event.kind async for event in events]
        assert kinds == ["run_started", "task_started", "retry", "task_completed", "run_completed"]
