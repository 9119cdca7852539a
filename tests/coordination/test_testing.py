import itertools
from datetime import UTC, datetime, timedelta

import anyio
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


@pytest.mark.sampled("anyio_backend")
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


@workflow
async def impatient():
    answers = []
    for number in range(2):
        with trio.move_on_after(86400):
            answers.append(await tercet.ask(number, int))
    return answers


async def answer_each(run):
    async with run.stream() as events:
        async for event in events:
            if event.kind == "question":
                await run.answer(event.data["id"], event.data["payload"] + 10)


@pytest.mark.sampled("anyio_backend")
async def test_a_driver_sees_a_question_before_its_timeout_runs_out():
    assert (await check_recovery(impatient, drive=answer_each)).result == [10, 11]


@pytest.mark.parametrize("store", [":memory:", "runs.db"])
async def test_a_reader_sees_a_question_while_another_task_awaits_the_result(store, tmp_path):
    place = store if store == ":memory:" else tmp_path / store
    async with open_test_engine(place) as engine, anyio.create_task_group() as group:
        run = await engine.start(impatient)
        group.start_soon(answer_each, run)
        assert await run.result() == [10, 11]


@pytest.mark.sampled("anyio_backend")
async def test_time_jumps_for_an_update_that_sleeps_and_not_for_a_query():
    @workflow
    async def oven():
        began = tercet.now()

        def hours():
            return (tercet.now() - began) // timedelta(hours=1)

        async def bake():
            await trio.sleep(3600)

        async with tercet.open_rpc(hours, bake):
            await trio.sleep(86400)

    async def drive(run):
        with anyio.fail_after(30):
            assert await run.call("hours") == 0
            await run.call("bake")
            assert await run.call("hours") == 1

    async with open_test_engine() as engine:
        await drive(await engine.start(oven))
    await check_recovery(oven, drive=drive)


async def refuse(result):
    return False


@pytest.mark.parametrize("check", [refuse, lambda result: False, lambda result: result])
async def test_a_check_fails_with_any_false_value(check):
    with pytest.raises(AssertionError, match="fails the check"):
        await check_recovery(impatient, check=check)


@pytest.mark.sampled("anyio_backend")
async def test_a_check_that_only_asserts_passes():
    def check(result):
        assert result == []

    assert (await check_recovery(impatient, check=check)).crashes > 0


@pytest.mark.parametrize(
    ("stand_ins", "cause"),
    [({dunning: print}, "a task or"), ({print: print}, "a task or"), ({"x": 1}, "a function")],
)
async def test_a_stand_in_that_could_never_run_is_refused(stand_ins, cause):
    with pytest.raises(tercet.InvalidArgument, match=cause):
        await check_recovery(dunning, stand_ins=stand_ins)


async def test_a_result_that_differs_in_every_run_is_not_blamed_on_a_crash():
    @workflow
    async def new_id():
        return tercet.uuid4()

    with pytest.raises(AssertionError, match=r"Even with no crash.*pass `check=`"):
        await check_recovery(new_id)
    await check_recovery(new_id, check=lambda made: made.version == 4, hash_seeds=0)
