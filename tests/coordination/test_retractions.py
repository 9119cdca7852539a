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
