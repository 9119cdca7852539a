"""A reader that obeys `takes_back_after` is left with each emit once."""

import anyio
import pytest

import tercet
from tercet import Retry, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine

pytestmark = pytest.mark.anyio


async def standing(run):
    kept = []
    async with run.stream() as events:
        async for event in events:
            if (after := event.takes_back_after) is not None:
                kept = [
                    it for it in kept if it.cursor <= after or event.call not in (None, it.call)
                ]
            kept += [event] if event.kind == "emit" else []
    return [event.data for event in kept]


@task
async def nested():
    pass


@pytest.mark.parametrize("fails_first", [False, True])
async def test_a_task_that_is_cut_short_keeps_what_came_before_its_call(fails_first):
    stuck, store = anyio.Event(), MemoryStore()

    @task(retry=Retry(initial=0.001))
    async def speak():
        tercet.emit("before")
        await nested()
        tercet.emit("after")
        if fails_first and tercet.info().attempt == 1:
            raise ConnectionError
        if not stuck.is_set():
            stuck.set()
            await anyio.sleep_forever()

    @workflow
    async def main():
        await speak()

    async with tercet.open_engine(store, [main], grace=0) as engine:
        await engine.start(main, run_id="r")
        await stuck.wait()
    async with tercet.open_engine(store, [main]) as engine:
        assert await standing(await engine.get("r")) == ["before", "after"]


async def speak_across_stops(replies):
    """A task emits each reply in turn, with a durable call at each "|", and is cut short."""
    store, todo, stuck = MemoryStore(), list(replies), None

    @task
    async def speak():
        for letter in todo.pop(0):
            if letter == "|":
                await nested()
            else:
                tercet.emit(letter)
        if todo:
            stuck.set()
            await anyio.sleep_forever()

    @workflow
    async def main():
        await speak()

    for left in reversed(range(len(replies))):
        stuck = anyio.Event()
        async with tercet.open_engine(store, [main], grace=0) as engine:
            run = await engine.start(main, run_id="r")
            if left:
                await stuck.wait()
                continue
            async with run.stream() as events:
                raw = [event.data async for event in events if event.kind == "emit"]
            return "".join(await standing(run)), "".join(raw)


@pytest.mark.sampled("anyio_backend")
@pytest.mark.parametrize(
    "replies",
    [
        ["ab|", "xy|"],
        ["ab|c", "abx|c"],
        ["abc|", "ab|"],
        ["ab|", "|"],
        ["|", "ab|"],
        ["ab|", "x"],
        ["a|b|c", "a|x|c"],
        ["ab|", "xy|", "ab|"],
        ["ab|", "xy|z|", "xy|z|!"],
    ],
    ids=" ".join,
)
async def test_what_stands_is_what_the_last_run_of_a_task_emitted(replies):
    stands, _ = await speak_across_stops(replies)
    assert stands == replies[-1].replace("|", "")


async def test_emits_that_a_rerun_repeats_are_sent_once():
    assert await speak_across_stops(["a|b|", "a|b|c|", "a|b|c|d"]) == ("abcd", "abcd")


async def test_a_retry_of_the_run_emits_again_what_its_failure_took_back():
    broken, called = [True], anyio.Event()

    @task
    async def speak(name):
        tercet.emit(name)
        await nested()
        if broken and name == "culprit":
            await called.wait()
            raise ValueError
        called.set()
        await anyio.sleep(60 if broken else 0)

    @workflow
    async def main():
        await tercet.gather(speak("culprit"), speak("bystander"))

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(main)
        assert await standing(run) == []
        broken.clear()
        await run.retry()
        assert sorted(await standing(run)) == ["bystander", "culprit"]


async def test_a_failure_after_a_restart_spares_the_task_that_had_its_id_before():
    @task(retry=Retry())
    async def speak(lap):
        tercet.emit(lap)
        if lap and tercet.info().attempt == 1:
            raise ConnectionError

    @workflow
    async def main(lap):
        await speak(lap)
        if not lap:
            await tercet.restart(1, keep_history=True)

    async with open_test_engine() as engine:
        assert await standing(await engine.start(main, 0)) == [0, 1]
