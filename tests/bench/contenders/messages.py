"""tercet's streams, messages and waits. Run as a module, it is the sender for `wake`."""

import gc
import random
import statistics
import sys
import time

import trio

import tercet
from tercet import Channel, task, workflow
from tercet.testing import open_test_engine
from tests.bench.trial import ROOT, memory

DAY = 86400
mail = Channel("mail", float)


@task
async def speak(count: int, pause: float) -> None:
    for number in range(count):
        tercet.emit(time.perf_counter())
        if pause or number % 100 == 0:
            await trio.sleep(pause)


@workflow
async def speech(count: int, pause: float) -> None:
    await speak(count, pause)


async def _listen(trial, pause):
    """How long each emit took to reach a reader."""
    async with tercet.open_engine(trial.store) as engine:
        for size in trial.rounds():
            run = await engine.start(speech, size, pause)
            async with run.stream() as events:
                delays = [time.perf_counter() - e.data async for e in events if e.kind == "emit"]
    return delays


async def tokens(trial):
    delays = await _listen(trial, 0.002)
    trial.figures["delay"] = statistics.median(delays)
    return len(delays)


async def emits(trial):
    return len(await _listen(trial, 0))


@workflow
async def total(count: int) -> float:
    return sum([await mail.receive() for _ in range(count)])


async def sends(trial):
    async with tercet.open_engine(trial.store) as engine:
        for size in trial.rounds():
            run = await engine.start(total, size)
            for _ in range(size):
                await run.send(mail, 1.0)
            result = await run.result()
    return result


@task
async def since(moment: float) -> float:
    return time.time() - moment


@workflow
async def sleeper() -> float:
    with trio.move_on_after(30 * DAY):
        return await since(await mail.receive())
    return -1


async def _send_to_each(store, *run_ids):
    async with tercet.open_client(store) as client:
        for run_id in run_ids:
            # At random, so as not to fall in step with the engine's polling.
            await trio.sleep(random.uniform(0.03, 0.08))
            await (await client.get(run_id)).send("mail", time.time())


async def wake(trial):
    """From just before the send until a task of the run starts. The run is not loaded."""
    async with tercet.open_engine(trial.store, idle=0.01) as engine:
        runs = [await engine.start(sleeper) for _ in range(trial.size)]
        ids = [run.id for run in runs]
        await trio.run_process([sys.executable, "-m", __name__, trial.store, *ids], cwd=ROOT)
        delays = [await run.result() for run in runs]
    trial.figures["delay"] = statistics.median(delays)
    return sum(delay > 0 for delay in delays)


async def waiting(trial):
    """One engine starts the runs, and is weighed. Another opens on them, idles and wakes one."""

    async def start(numbers):
        for number in numbers:
            run = await engine.start(sleeper, run_id=f"{size}-{number}")
            await run.wait_idle()

    async with tercet.open_engine(trial.store, [sleeper]) as engine:
        empty = memory()
        for size in trial.rounds():
            async with trio.open_nursery() as nursery:
                for first in range(200):
                    nursery.start_soon(start, range(first, size, 200))
        gc.collect()
        trial.figures["held"] = memory() - empty
    began = time.perf_counter()
    async with tercet.open_engine(trial.store, [sleeper]) as engine:
        trial.figures["opening"] = time.perf_counter() - began
        pause = min(3, size / 2000)
        await trio.sleep(pause / 10)
        cpu = time.process_time()
        await trio.sleep(pause)
        trial.figures["idle"] = (time.process_time() - cpu) / pause
        run = await engine.get(f"{size}-0")
        await run.send(mail, time.time())
        assert await run.result() > 0
        return len(await engine.list("waiting", limit=None)) + 1 - sum(trial.sizes[:-1])


@workflow
async def reminders(days: int) -> int:
    began = tercet.now()
    for _ in range(days):
        await trio.sleep(DAY)
        await since(0)
    return (tercet.now() - began).days


async def long_wait(trial):
    for size in trial.rounds():
        async with open_test_engine() as engine:
            result = await engine.run(reminders, size)
    return result


if __name__ == "__main__":
    trio.run(_send_to_each, *sys.argv[1:])
