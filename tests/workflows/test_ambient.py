"""A run's clock and chance stay the same through unloading, nesting, retries and forks."""

import functools
import os
import random
import subprocess
import sys
import time
import uuid
from datetime import UTC, date, datetime, timedelta

import numpy
import pydantic
import pytest

import tercet
from tercet import task, workflow
from tests.workflows.helpers import echo, reaches

pytestmark = pytest.mark.anyio


class Offer(pydantic.BaseModel):
    ends: datetime

    @pydantic.field_validator("ends")
    @classmethod
    def is_ahead(cls, ends):
        assert ends > datetime.now(UTC), "it has ended"
        return ends


def look():
    return time.time(), random.random(), uuid.uuid4()


async def test_an_offer_expires_though_its_run_was_unloaded(fast):
    @workflow
    async def offer():
        expires = datetime.now() + timedelta(hours=1)
        await tercet.wait_for("accept")
        return await echo("expired" if datetime.now() > expires else "honoured")

    early, late = await fast.start(offer), await fast.start(offer)
    await fast.advance(timedelta(minutes=59))
    await early.send("accept", True)
    assert await early.result() == "honoured"
    await fast.advance(timedelta(minutes=2))
    await late.send("accept", True)
    assert await late.result() == "expired"
    assert (await fast.replay(offer, early.id)).result == "honoured"


async def test_an_arguments_validator_gets_the_journals_time(engine):
    @workflow
    async def take(offer: Offer):
        await tercet.sleep_until(offer.ends)
        return await echo("ended")

    run = await engine.start(take, Offer(ends=datetime.now(UTC) + timedelta(seconds=1)))
    assert await run.result() == (await engine.replay(take, run.id)).result == "ended"


async def test_a_nested_workflow_replays_and_its_task_has_real_chance(engine):
    @workflow
    async def inner():
        seen = await echo(look())
        await flaky()
        return seen, look()

    @task
    async def flaky():
        if len(in_task) == 1:
            raise ConnectionError

    @task(retry=tercet.Retry(attempts=2, initial=0.001))
    async def outer():
        in_task.append((look(), os.urandom(8)))
        return await inner()

    @workflow
    async def main():
        return look(), *await outer()

    in_task = []
    seen = [*await engine.run(main), *(each for each, _ in in_task)]
    assert len({each[2] for each in seen}) == len({each[1] for each in seen}) == 5


async def test_a_fork_keeps_the_past_and_has_chance_of_its_own(engine):
    @workflow
    async def main():
        before = await echo(look())
        await echo(None)
        return before, look()

    run = await engine.start(main)
    original = await run.result()
    fork = await run.fork()
    forked = await fork.result()
    assert forked[0] == original[0]
    assert forked[1][1] != original[1][1]
    assert (await engine.replay(main, fork.id)).result == forked


async def test_a_changed_variable_holds_the_run_until_it_is_put_back(sqlite_url, monkeypatch):
    @workflow
    async def main():
        mode = os.environ["SHOP_MODE"]
        await tercet.wait_for("go")
        return mode == "first"

    monkeypatch.setenv("SHOP_MODE", "first")
    async with tercet.open_engine(sqlite_url) as engine:
        run = await engine.start(main)
        await run.wait_idle()
    monkeypatch.setenv("SHOP_MODE", "second")
    async with tercet.open_engine(sqlite_url, workflows=[main]) as engine:
        run = await engine.get(run.id)
        await run.send("go", None)
        with pytest.raises(tercet.NondeterminismError, match="SHOP_MODE had another value"):
            await run.result()
        monkeypatch.setenv("SHOP_MODE", "first")
        await run.retry()
        await reaches(run, "completed")
        assert await run.result() is True


DRAWS = {
    "uuid": uuid.uuid4,
    "random": lambda: random.random(),
    "tercet": tercet.uuid4,
    "numpy": lambda: numpy.random.rand(),
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("change", ["cached", "added"])
async def test_a_replay_that_would_draw_other_values_is_held(engine, kind, change):
    @workflow
    async def main():
        before()
        code = DRAWS[kind]()
        await echo(None)
        return code

    before = functools.cache(DRAWS[kind]) if change == "cached" else lambda: None
    run = await engine.start(main)
    code = await run.result()
    if change == "added":
        before = DRAWS[kind]
    with pytest.raises(tercet.NondeterminismError, match="more or fewer random values"):
        await engine.replay(main, run.id)
    before = DRAWS[kind] if change == "cached" else lambda: None
    assert (await engine.replay(main, run.id)).result == code


async def test_a_cached_table_from_a_seeded_generator_changes_no_other_value(engine):
    table = functools.cache(lambda: random.Random(7).sample(range(9), 3))

    @workflow
    async def main():
        return table(), uuid.uuid4()

    run = await engine.start(main)
    assert await run.result() == (await engine.replay(main, run.id)).result


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
@pytest.mark.sampled("make")
def test_a_numpy_generator_from_outside_is_stopped_and_tasks_may_use_it(when, make):
    program = f"""
import numpy.random, tercet

@tercet.task
def in_task():
    return shared.random()

@tercet.workflow
async def main():
    return numpy.random.{make}(1).random(), await in_task()

@tercet.workflow
async def slip():
    return shared.random()

if {when == "after"}:
    tercet.run(tercet.entrypoint(lambda: None), store=":memory:")
shared = numpy.random.{make}(1)
first, second = tercet.run(main, store=":memory:")
assert first == second
tercet.run(slip, store=":memory:")
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "NotDurableError: Workflow code drew from a numpy generator" in errors
    assert "<string>:14, in slip" in errors


LOCAL = {
    "fromtimestamp": lambda: datetime.fromtimestamp(1e9),
    "date": lambda: date.fromtimestamp(1e9),
    "astimezone": lambda: datetime.now(UTC).astimezone(),
    "naive astimezone": lambda: datetime(2020, 1, 1).astimezone(UTC),
    "timestamp": lambda: datetime(2020, 1, 1).timestamp(),
    "localtime": lambda: time.localtime(1e9).tm_hour,
    "mktime": lambda: time.mktime((2020, 1, 1, 0, 0, 0, 0, 0, -1)),
    "none": lambda: datetime.fromtimestamp(1e9, tz=UTC).astimezone(tz=UTC).timestamp(),
}


@pytest.mark.parametrize("use", LOCAL)
async def test_each_use_of_local_time_holds_a_replay_in_another_zone(engine, monkeypatch, use):
    @workflow
    async def main():
        return LOCAL[use]()

    run = await engine.start(main)
    result = await run.result()
    try:
        monkeypatch.setenv("TZ", "ODD-5:07")
        time.tzset()
        if use == "none":
            assert (await engine.replay(main, run.id)).result == result
        else:
            with pytest.raises(tercet.NondeterminismError, match="Set TZ as it was"):
                await engine.replay(main, run.id)
    finally:
        monkeypatch.undo()
        time.tzset()


@functools.cache
def settings():
    return {"fee": os.environ["SHOP_FEE"]}


async def test_a_variable_behind_a_cache_is_checked_for_each_run(engine, monkeypatch):
    @workflow
    async def main():
        return settings()["fee"]

    monkeypatch.setenv("SHOP_FEE", "1")
    settings.cache_clear()
    for run_id in "first", "second":
        assert await engine.run(main, run_id=run_id) == "1"
    monkeypatch.setenv("SHOP_FEE", "2")
    settings.cache_clear()
    assert await engine.run(main) == "2"
    for run_id in "first", "second":
        with pytest.raises(tercet.NondeterminismError, match="SHOP_FEE had another value"):
            await engine.replay(main, run_id)


def test_a_datetime_can_be_stored_after_freezegun_was_at_work_for_the_first():
    program = """
import datetime, freezegun, tercet

@tercet.workflow
async def main():
    return datetime.datetime(2020, 1, 2)

with freezegun.freeze_time("2020-01-01", tick=True):
    print(tercet.run(main, store=":memory:"))
print(tercet.run(main, store=":memory:"))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "2020-01-02 00:00:00\n" * 2, done.stderr


def test_a_clock_and_a_generator_from_before_the_collector_was_frozen_are_found():
    program = """
import datetime, gc, numpy

now, generator = datetime.datetime.now, numpy.random.default_rng()
gc.freeze()
import tercet

@tercet.workflow
async def clock():
    return now(datetime.UTC) == datetime.datetime.now(datetime.UTC)

@tercet.workflow
async def draw():
    return generator.random()

print(tercet.run(clock, store=":memory:"))
try:
    print(tercet.run(draw, store=":memory:"))
except tercet.NotDurableError as error:
    print("made outside it" in str(error))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True\nTrue\n", done.stderr


async def test_a_predicate_that_waits_for_the_clock_is_stopped(fast):
    @workflow
    async def main():
        end = time.time() + 60
        await tercet.wait_until(lambda: time.time() > end)

    with pytest.raises(tercet.NotDurableError, match=r"(?s)read the clock.*wait_until\(lambda"):
        await fast.run(main)


async def test_a_query_sees_the_present_time(fast):
    @workflow
    async def offer():
        expires = time.time() + 60

        def has_expired():
            return time.time() > expires

        async with tercet.open_rpc(has_expired):
            await tercet.wait_for("accepted")

    run = await fast.start(offer)
    assert not await run.call("has_expired")
    await fast.advance(61)
    assert await run.call("has_expired")
