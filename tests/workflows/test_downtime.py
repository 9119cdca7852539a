"""Whether a message beats a deadline depends on when it was stored, not on when it is read."""

import contextlib
import random
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.machine import programs
from tests.support.ci import check_recovery
from tests.workflows.helpers import echo

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(120 * programs.SCALE)]
HOUR = 3600


def engine_at(hours, store, *workflows):
    start = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
    return open_test_engine(store, workflows, start=start)


# Ways to take two messages from a channel, or as many as come within some seconds.


async def take_two(name, taken):
    for _ in range(2):
        taken.append(await Channel(name).receive())


async def move_on(name, seconds, taken):
    with trio.move_on_after(seconds):
        await take_two(name, taken)


async def fail(name, seconds, taken):
    with contextlib.suppress(trio.TooSlowError), trio.fail_after(seconds):
        await take_two(name, taken)


async def with_anyio(name, seconds, taken):
    with anyio.move_on_after(seconds):
        await take_two(name, taken)


async def one_deadline_twice(name, seconds, taken):
    deadline = trio.current_time() + seconds
    for _ in range(2):
        with trio.move_on_at(deadline):
            taken.append(await Channel(name).receive())


async def watching_the_scope(name, seconds, taken):
    with trio.move_on_after(seconds) as scope:
        while len(taken) < 2 and not scope.cancel_called:
            taken.append(await Channel(name).receive())
            await trio.sleep(0)


async def racing(name, seconds, taken):
    await tercet.race(take_two(name, taken), tercet.sleep(seconds))


async def around_a_task(name, seconds, taken):
    @task
    async def receive(name):
        got = []
        try:
            await take_two(name, got)
        except anyio.get_cancelled_exc_class():
            if not got:
                raise
        return got

    with trio.move_on_after(seconds):
        taken += await receive(name)


async def wait_any(name, seconds, taken):
    ready = await tercet.wait_any(tercet.messages(name, 2), tercet.after(seconds))
    taken += ready[name] or ["too few"]


def in_a_task(way, kind):
    async def body(name, seconds):
        await way(name, seconds, taken := [])
        return taken

    inner = workflow(body, name=way.__name__)
    call = {
        "async": task(body),
        "asyncio": task(body, backend="asyncio"),
        "def": task(lambda *args: tercet.from_thread(body, *args)),
        "workflow": task(lambda *args: inner(*args)),
    }[kind]

    async def outer(name, seconds, taken):
        # The task ends in time, so this later deadline must not be seen to pass.
        with trio.fail_after(seconds + HOUR / 2):
            taken += await call(name, seconds)
            await trio.sleep(0)

    outer.__name__ = f"{way.__name__} in {kind}"
    return outer


WAYS = {
    way.__name__: way
    for way in [
        *(move_on, fail, with_anyio, one_deadline_twice, watching_the_scope, racing, wait_any),
        around_a_task,
        *(in_a_task(way, "async") for way in (racing, wait_any)),
        *(in_a_task(racing, kind) for kind in ("asyncio", "def")),
        in_a_task(move_on, "workflow"),
    ]
}


@workflow
async def races(branches):
    taken = [[] for _ in branches]
    async with trio.open_nursery() as nursery:
        for index, (way, hours) in enumerate(branches):
            nursery.start_soon(WAYS[way], f"mail {index}", hours * HOUR, taken[index])
    return taken


async def check(branches, sends, uptimes):
    """`sends` are (hour, branch). The engine is down except for a moment at each of `uptimes`."""
    store = MemoryStore()
    async with engine_at(0, store) as engine:
        await (await engine.start(races, branches, run_id="r")).wait_idle()
    for hour, branch in sorted([*sends, *((hour, None) for hour in uptimes)], key=lambda e: e[0]):
        async with engine_at(hour, store, *[races] * (branch is None)) as engine:
            run = await engine.get("r")
            if branch is None:
                await run.wait_idle()
            else:
                with contextlib.suppress(tercet.RunFinished):
                    await run.send(f"mail {branch}", hour)
    async with engine_at(1000, store, races) as engine:
        taken = await (await engine.get("r")).result()
        assert (await engine.replay(races, "r")).result == taken
    for index, (way, deadline) in enumerate(branches):
        in_time = sorted(hour for hour, to in sends if to == index and hour < deadline)[:2]
        if way.startswith("wait_any") and len(in_time) < 2:
            in_time = ["too few"]
        assert taken[index] == in_time, (way, branches, sends, uptimes)


@pytest.mark.parametrize("way", WAYS)
async def test_messages_stored_before_a_deadline_win_and_those_after_it_lose(way):
    sends = [(1, 0), (2, 0), (3, 1), (11, 1), (12, 2)]
    await check([(way, 10)] * 3, sends, uptimes=[])


@pytest.mark.parametrize("batch", range(programs.SCALE))
async def test_random_downtime_changes_no_race(batch, anyio_backend):
    for seed in range(8 * batch, 8 * batch + 8):
        dice = random.Random(f"{seed} {anyio_backend}")
        hours = dice.sample(range(1, 40), 16)
        branches = [(dice.choice(list(WAYS)), hour) for hour in hours[:4]]
        sends = [(hour, dice.randrange(4)) for hour in hours[4:14]]
        await check(branches, sends, hours[14 : 14 + dice.randrange(3)])


@pytest.mark.parametrize("place", [workflow, task])
async def test_a_timeout_opened_after_waking_gets_its_full_length(place):
    @place
    async def wait():
        await tercet.sleep(HOUR)
        return await tercet.race(Channel("mail").receive(), tercet.sleep(10 * HOUR))

    @workflow
    async def main():
        return await wait(), await echo(tercet.now().day)

    store = MemoryStore()
    async with engine_at(0, store) as engine:
        await (await engine.start(main, run_id="r")).wait_idle()
    async with engine_at(48, store, main) as engine:
        run = await engine.get("r")
        await engine.advance(9 * HOUR)
        await run.send("mail", "in time")
        assert await run.result() == ("in time", 3)


@pytest.mark.parametrize("batch", range(programs.SCALE))
@pytest.mark.sampled("anyio_backend")
async def test_random_programs_recover_from_a_crash_after_any_commit(batch, anyio_backend):
    @workflow
    async def program(seed):
        return await programs.Interpreter(seed, []).main()

    def is_whole(trace):
        return trace[-1].startswith("/0 nursery")

    async def send(run):
        with contextlib.suppress(tercet.RunFinished):
            for number in range(4):
                await run.send(programs.MAIL[number % 2], number)

    seed = 2 * batch + (anyio_backend == "trio")
    recovery = await check_recovery(program, seed, drive=send, check=is_whole)
    assert recovery.crashes > 0
    async with open_test_engine() as engine:
        await send(run := await engine.start(program, seed))
        trace = await run.result()
        assert (await engine.replay(program, run.id)).result == trace
