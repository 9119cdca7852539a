"""Many runs of many kinds through one engine, with what the process holds measured on the way."""

import gc
import operator
import sys
import threading
from typing import Annotated, NamedTuple, TypedDict
from unittest import mock

import psutil
import trio

import tercet
from tercet import Channel, Limit, Retry, task, workflow
from tercet.graph import START, SqliteSaver, StateGraph
from tercet.graph._threads import checkpoints

#: Runs that are under way at once.
WAVE = 100
numbers = Channel("numbers", int)


@task
async def double(number: int) -> int:
    tercet.emit(number)
    return 2 * number


@task(retry=Retry(initial=0), limit=Limit("each", concurrent=1, key=str))
def stumble(number: int) -> int:
    if tercet.info().attempt == 1:
        raise OSError(number)
    return double(number)


@workflow
async def plain(number: int) -> int:
    return await double(number)


@workflow
async def busy(number: int) -> int:
    with trio.move_on_after(3600):
        child = await tercet.spawn(plain, number)
        return min(await tercet.gather(stumble(number), child.result()))


@workflow
async def listening(number: int) -> int:
    def known() -> int:
        return number

    async with tercet.open_rpc(known):
        return await numbers.receive() + await tercet.ask("more?", int, id="more")


@workflow
async def failing(number: int) -> int:
    raise KeyError(number)


async def run_plain(engine, app, number):
    return await engine.run(plain, number, durability=["sync", "async", "exit"][number % 3])


async def run_busy(engine, app, number):
    return await engine.run(busy, number, key=f"key {number}")


async def talk(engine, app, number):
    run = await engine.start(listening, number)
    await run.send(numbers, await run.call("known"), message_id="first")
    async with run.stream() as events:
        async for event in events:
            if event.kind == "question":
                await run.answer("more", number)
    return await run.result()


async def cancel(engine, app, number):
    run = await engine.start(listening, number)
    await run.wait_idle()
    await run.cancel()
    try:
        await run.result()
    except tercet.RunCancelled:
        return 2 * number


async def fail(engine, app, number):
    try:
        await engine.run(failing, number)
    except KeyError as error:
        return 2 * error.args[0]


async def take_a_turn(engine, app, number):
    return (await app.ainvoke({"total": number}, {"thread_id": number}))["total"]


KINDS = [run_plain] * 20 + [run_busy, talk, cancel, fail, take_a_turn]


class Total(TypedDict):
    total: Annotated[int, operator.add]


async def add_again(state):
    return {"total": state["total"]}


class Sample(NamedTuple):
    runs: int
    #: Python's allocated blocks, which show a leak of one small object a run.
    blocks: int
    resident: int
    threads: int
    files: int


def _sample(runs):
    # Python's cache of attribute lookups keeps up to 4,096 names alive, and fills slowly.
    getattr(sys, "_clear_internal_caches", lambda: sys._clear_type_cache())()
    gc.collect()
    process = psutil.Process()
    sizes = sys.getallocatedblocks(), process.memory_info().rss
    return Sample(runs, *sizes, threading.active_count(), process.num_fds())


async def soak(path, runs, every, report=lambda sample: None):
    """Start this many runs, not counting their children, and take a sample after `every`."""
    samples = []

    async def one(number):
        result = await KINDS[number % len(KINDS)](engine, app, number)
        assert result == 2 * number, (number, result)

    # The cache of threads' states is made small, so that it is full by the first sample.
    with SqliteSaver(path) as saver, mock.patch.object(checkpoints, "_CACHED_THREADS", 4):
        app = StateGraph(Total).add_node(add_again).add_edge(START, "add_again").compile(saver)
        async with tercet.open_engine(path) as engine:
            for first in range(0, runs, WAVE):
                await tercet.gather(*map(one, range(first, first + WAVE)))
                if (first + WAVE) % every == 0:
                    samples.append(_sample(first + WAVE))
                    report(samples[-1])
    return samples


def leaks(samples):
    """What grew from the first half of the samples to the last. The very first is the warm-up."""
    half = len(samples) // 2
    early, late = samples[1:half], samples[half:]
    runs = late[-1].runs - early[-1].runs
    # Pools of threads, each with its connection, grow and shrink with the load.
    allowed = {"blocks": 3000 + runs // 20, "resident": 8 * 2**20, "threads": 8, "files": 12}
    return [
        what
        for what, slack in allowed.items()
        if min(getattr(each, what) for each in late[-2:])
        > max(getattr(each, what) for each in early) + slack
    ]
