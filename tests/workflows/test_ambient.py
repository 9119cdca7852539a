"""A run's clock and chance stay the same through unloading, nesting, retries and forks."""

import os
import random
import time
import uuid
from datetime import UTC, datetime, timedelta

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
