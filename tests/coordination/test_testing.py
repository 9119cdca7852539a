import itertools
from datetime import UTC, datetime, timedelta

import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.testing import check_recovery, open_test_engine

pytestmark = pytest.mark.anyio

approval = Channel("approval", bool)
NEW_YEAR = datetime(2030, 1, 1, tzinfo=UTC)


@task
async def send_reminder(day: int) -> str:
    raise ConnectionError("a test must not reach the mail server")


@workflow
async def dunning():
    sent = []
    for day in range(37):
        with trio.move_on_after(86400):
            if await approval.receive():
                break
        sent.append(await send_reminder(day))
    return len(sent), tercet.now()


async def test_a_workflow_that_waits_37_days_is_tested_without_waiting():
    stand_ins = {send_reminder: lambda day: "sent"}
    async with open_test_engine(stand_ins=stand_ins, start=NEW_YEAR) as engine:
        count, ended = await engine.run(dunning)
        assert (count, (ended - NEW_YEAR).days) == (37, 37)
        assert (engine.now() - NEW_YEAR).days == 37


async def test_time_stands_while_the_test_acts_and_advances_when_asked():
    async def quiet(day):
        return "sent"

    async with open_test_engine(stand_ins={"send_reminder": quiet}, start=NEW_YEAR) as engine:
        run = await engine.start(dunning)
        assert await run.wait_idle() == "waiting"
        await engine.advance(timedelta(days=2, hours=1))
        await run.send(approval, True)
        count, ended = await run.result()
    assert (count, (ended - NEW_YEAR).days) == (2, 2)


async def test_check_recovery_crashes_once_for_each_commit():
    @task
    async def double(number):
        return 2 * number

    @workflow
    async def chain(steps):
        return [await double(number) for number in range(steps)]

    short, long = await check_recovery(chain, 2), await check_recovery(chain, 5)
    assert long.result == [0, 2, 4, 6, 8]
    assert long.crashes == short.crashes + 3


async def test_check_recovery_catches_code_that_does_not_replay():
    counter = itertools.count()

    @task
    async def ignore(number):
        pass

    @workflow
    async def impure():
        await ignore(next(counter))

    with pytest.raises(AssertionError, match=r"(?s)crash at commit 1.*does not replay"):
        await check_recovery(impure)


async def test_check_recovery_catches_a_result_that_changes():
    cache = {}

    @task
    async def remember():
        cache[tercet.info().idempotency_key] = "kept in memory"
        return tercet.info().idempotency_key

    @workflow
    async def leaky():
        found = cache.pop(await remember(), "lost")
        await tercet.sleep(1)
        return found

    with pytest.raises(AssertionError, match="gave 'lost'"):
        await check_recovery(leaky)
