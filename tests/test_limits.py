"""Real sizes work, and each limit refuses clearly and loses nothing."""

import random
import re
from pathlib import Path

import attrs
import pytest

import tercet
from tercet import Channel, task, workflow

pytestmark = pytest.mark.trio

blobs = Channel("blobs")


@task
async def same(value):
    return value


@pytest.mark.sampled("store_url")
async def test_a_5_mb_value_is_an_argument_a_result_a_message_and_an_emit(store_url):
    big = random.Random(1).randbytes(2_500_000).hex()

    @workflow
    async def carry(value):
        tercet.emit(await same(value))
        return await blobs.receive()

    async with tercet.open_engine(store_url) as engine:
        await (await engine.start(carry, big, run_id="r")).wait_idle()
    async with tercet.open_engine(store_url, [carry]) as engine:
        run = await engine.get("r")
        await run.send(blobs, big[::-1])
        assert await run.result() == big[::-1]
        async with run.stream() as events:
            assert [each.data == big async for each in events if each.kind == "emit"] == [True]


@pytest.mark.timeout(400)
@pytest.mark.slow
async def test_a_run_of_100_000_steps_recovers_and_finishes(sqlite_url):
    executed = 0

    @task
    async def step(number):
        nonlocal executed
        executed += 1
        return number

    @workflow
    async def long():
        total = 0
        for number in range(100_000):
            total += await step(number)
        return total + await blobs.receive()

    async with tercet.open_engine(sqlite_url) as engine:
        await (await engine.start(long, run_id="r", durability="async")).wait_idle()
    async with tercet.open_engine(sqlite_url, [long]) as engine:
        run = await engine.get("r")
        await run.send(blobs, 1)
        assert await run.result() == sum(range(100_000)) + 1
    assert executed == 100_000


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("limit", "setting", "value"), [("value_bytes", 1000, "x" * 2000), ("nesting", 10, nested(12))]
)
async def test_a_value_past_a_limit_is_refused_and_the_run_goes_on(
    limit, setting, value, monkeypatch
):
    monkeypatch.setattr(tercet.limits, limit, setting)

    @task
    async def too_much():
        return value

    @workflow
    async def main(_):
        for call in (too_much, lambda: same(value), lambda: blobs.send(value)):
            with pytest.raises(tercet.LimitExceeded, match=limit):
                await call()
        return await blobs.receive()

    async with tercet.open_engine(":memory:") as engine:
        with pytest.raises(tercet.LimitExceeded, match=limit):
            await engine.start(main, value)
        run = await engine.start(main, None)
        with pytest.raises(tercet.LimitExceeded, match=limit):
            await run.send(blobs, value)
        await run.send(blobs, "small")
        assert await run.result() == "small"
        assert len(await engine.list()) == 1


async def test_a_journal_past_its_limit_is_held_until_the_limit_is_raised(monkeypatch):
    monkeypatch.setattr(tercet.limits, "entries", 10)
    executed = []

    @task
    async def step(number):
        executed.append(number)

    @workflow
    async def main():
        for number in range(20):
            await step(number)

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(main)
        with pytest.raises(tercet.LimitExceeded, match=r"limits\.entries.*restart"):
            await run.result()
        assert await run.status() == "held"
        tercet.limits.entries = 100
        await run.retry()
        await run.result()
    assert executed == list(range(20))


async def test_a_name_past_its_limit_is_refused():
    @workflow
    async def main():
        pass

    async with tercet.open_engine(":memory:") as engine:
        await engine.run(main, run_id="é" * 500, key="é" * 500)
        with pytest.raises(tercet.InvalidArgument, match="name_length"):
            await engine.start(main, run_id="x" * 501)


async def test_the_manual_lists_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text("utf-8")
    listed = set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))
    assert listed == set(attrs.asdict(tercet.limits))
