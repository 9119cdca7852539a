"""Durable calls made by a task's body, which is run again and not replayed."""

import asyncio
import itertools

import anyio
import pytest
import trio

import tercet
from tercet import Channel, Retry, task, workflow
from tests.support.ci import check_recovery
from tests.support.waiting import until
from tests.workflows.helpers import calling, echo, reaches

pytestmark = pytest.mark.anyio
go = Channel("go", int)


@pytest.fixture
def charges():
    return []


@pytest.fixture
def charge(charges):
    @task
    async def charge(amount):
        charges.append(amount)
        return len(charges)

    return charge


@pytest.fixture
async def forgetful():
    """An engine that unloads a run as soon as it waits."""
    async with tercet.open_engine(":memory:", idle=0) as engine:
        yield engine


async def unloaded(engine, run):
    await reaches(run, "waiting")
    await until(lambda: not engine._worker.runs)


async def test_a_retry_reuses_recorded_successes_and_repeats_recorded_failures(
    fast, charge, charges
):
    tries = itertools.count(1)

    @task
    async def ship():
        if (number := next(tries)) < 3:
            raise OSError
        return number

    @task(retry=Retry(attempts=3))
    async def order():
        return await charge(5), await charge(5), await ship()

    assert await fast.run(calling(order)) == (1, 2, 3)
    assert charges == [5, 5]


async def test_a_task_that_only_waits_is_unloaded_and_its_calls_are_not_made_again(
    forgetful, charge, charges
):
    starts = []

    @task
    async def refuse():
        charges.append("refused")
        raise KeyError("no")

    @task(unload=True)
    async def order():
        starts.append(tercet.info().attempt)
        with pytest.raises(KeyError, match="no"):
            await refuse()
        return await charge(5), await go.receive(), await charge(5), await go.receive()

    run = await forgetful.start(calling(order))
    for number in (10, 20):
        await until(lambda number=number: len(charges) > number // 10)
        await unloaded(forgetful, run)
        await run.send(go, number)
    assert await run.result() == (2, 10, 3, 20)
    assert charges == ["refused", 5, 5]
    assert len(starts) >= 3
    assert set(starts) == {1}


async def test_a_def_task_that_waits_is_unloaded_and_frees_its_thread(forgetful, charge, charges):
    log = []

    @task(unload=True)
    def order():
        try:
            return charge(5), tercet.from_thread(go.receive)
        finally:
            log.append("left")

    run = await forgetful.start(calling(order))
    await until(lambda: log)
    await run.send(go, 7)
    assert (await run.result(), charges) == ((1, 7), [5])


@pytest.mark.parametrize("options", [{}, {"unload": True, "at_most_once": True}])
async def test_a_task_that_waits_stays_loaded_unless_it_may_run_again(forgetful, options):
    starts = []

    @task(**options)
    async def order():
        starts.append(1)
        return await go.receive()

    run = await forgetful.start(calling(order))
    await reaches(run, "waiting")
    await anyio.sleep(0.05)
    await run.send(go, 7)
    assert (await run.result(), starts) == (7, [1])


async def test_calls_are_matched_by_arguments_whatever_their_order(fast, charge, charges):
    @task(retry=Retry(attempts=2))
    async def order():
        if tercet.info().attempt == 1:
            await charge(1), await charge(2)
            raise OSError
        return await charge(2), await charge(1), await charge(1)

    assert await fast.run(calling(order)) == (2, 1, 3)


async def test_a_rerun_that_would_charge_another_amount_holds_the_run(fast, charge, charges):
    @task(retry=Retry(attempts=2))
    async def order():
        await charge(100 + tercet.info().attempt)
        if tercet.info().attempt == 1:
            raise OSError

    run = await fast.start(calling(order))
    with pytest.raises(tercet.NondeterminismError, match=r"(?s)charge\(101\).*charge\(102\)"):
        await run.result()
    assert (await run.status(), charges) == ("held", [101])
    await run.retry()
    await run.result()
    assert charges == [101, 102]


async def test_branches_of_a_body_may_come_back_in_any_order(fast, charge, charges):
    @task(retry=Retry(attempts=2))
    async def order():
        if tercet.info().attempt == 1:
            await charge("old")
            raise OSError

        async def late():
            await anyio.sleep(0.02)
            return await charge("old")

        return await tercet.gather(charge("new"), late())

    assert await fast.run(calling(order)) == [2, 1]


@pytest.mark.parametrize("kind", ["async", "def"])
async def test_a_workflow_called_by_a_task_has_a_machine_of_its_own(fast, charge, charges, kind):
    @workflow
    async def inner(amount: int):
        began = trio.current_time()
        await charge(amount)
        await trio.sleep(86400)
        return (trio.current_time() - began) // 3600, await charge(amount)

    def check(result):
        if tercet.info().attempt == 1:
            raise OSError
        return result

    async def awaiting():
        return check(await inner(5))

    body = awaiting if kind == "async" else lambda: check(inner(5))
    assert await fast.run(calling(task(body, retry=Retry()))) == (24, 2)


async def test_a_retry_takes_a_failed_inner_workflow_up_where_it_failed(fast, charge, charges):
    tries = itertools.count()

    @task
    async def ship():
        return 1 / next(tries)

    @workflow
    async def inner():
        return await charge(5), await ship()

    @task(retry=Retry())
    async def outer():
        return await inner()

    assert (await fast.run(calling(outer)), charges) == ((1, 1.0), [5])


async def test_a_workflow_awaited_by_a_workflow_is_a_plain_call(engine):
    @workflow
    async def inner(items):
        items.append(await echo(1))

    @workflow
    async def outer():
        items = []
        await inner(items)
        return items

    assert await engine.run(outer) == [1]
    assert len(await engine.list()) == 1


async def test_cancelling_reaches_down_and_the_inner_clean_up_runs(engine, charge, charges):
    @task
    async def hang():
        charges.append("hanging")
        await anyio.sleep_forever()

    @workflow
    async def inner():
        try:
            await hang()
        finally:
            with trio.CancelScope(shield=True):
                await charge("refund")

    @task
    async def outer():
        await inner()

    run = await engine.start(calling(outer))
    await until(lambda: charges)
    await run.cancel()
    with pytest.raises(tercet.RunCancelled):
        await run.result()
    assert charges == ["hanging", "refund"]


async def test_stopping_the_engine_starts_no_clean_up_of_a_task_or_an_inner_workflow(
    sqlite_url, charge, charges
):
    @workflow
    async def inner():
        try:
            return await go.receive()
        finally:
            with trio.CancelScope(shield=True):
                await charge("inner")

    @task
    async def outer():
        try:
            return await inner()
        finally:
            with anyio.CancelScope(shield=True):
                await charge("outer")

    main = calling(outer)
    async with tercet.open_engine(sqlite_url) as engine:
        await reaches(await engine.start(main, run_id="r"), "waiting")
    assert charges == []
    async with tercet.open_engine(sqlite_url, [main]) as engine:
        run = await engine.get("r")
        await run.send(go, 1)
        assert (await run.result(), charges) == (1, ["inner", "outer"])


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.sampled("anyio_backend")
async def test_three_levels_of_calls_survive_a_crash_after_any_commit(durability):
    @task(retry=Retry(attempts=2))
    async def flaky(number):
        first = await echo(number)
        if tercet.info().attempt == 1:
            raise OSError
        return first

    @workflow
    async def inner(number):
        with trio.move_on_after(60):
            await go.receive()
        return await tercet.gather(flaky(number), echo(number))

    @task
    def middle(number):
        return tercet.from_thread(inner, number)

    @task
    async def outer():
        await tercet.sleep(10)
        return await tercet.gather(middle(1), inner(2), inner(2))

    recovery = await check_recovery(calling(outer), durability=durability)
    assert recovery.result == [[1, 1], [2, 2], [2, 2]]
    assert recovery.crashes > 2


async def test_a_task_that_catches_a_failure_and_calls_again_gets_a_fresh_call(engine):
    tries = itertools.count()

    @task
    async def divide():
        return 1 / next(tries)

    @task
    async def outer():
        try:
            return await divide()
        except ZeroDivisionError:
            return await divide()

    assert await engine.run(calling(outer)) == 1


async def test_a_timeout_in_a_body_cancels_the_call_that_it_surrounds(engine):
    ended = []

    @task
    async def hang():
        try:
            await anyio.sleep_forever()
        finally:
            ended.append(1)

    @task
    async def outer():
        async with anyio.create_task_group() as group:
            group.start_soon(hang)
            await echo(1), await echo(2)
            group.cancel_scope.deadline = anyio.current_time()
        return ended.copy(), await echo(3)

    assert await engine.run(calling(outer)) == ([1], 3)


async def test_a_def_task_may_run_a_loop_of_its_own_and_make_calls_from_it(engine):
    @task
    def outer():
        return [anyio.run(echo, backend, backend=backend) for backend in ("trio", "asyncio")]

    assert await engine.run(calling(outer)) == ["trio", "asyncio"]


async def test_asyncios_own_gather_and_timeout_work_around_calls_in_a_body(engine):
    @task(backend="asyncio")
    async def outer():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(go.receive(), 0.01)
        return await asyncio.gather(echo(1), asyncio.create_task(echo(2)))

    assert await engine.run(calling(outer)) == [1, 2]


def test_a_task_that_sets_its_workflows_event_is_told_why_it_cannot():
    @workflow
    async def main():
        event = trio.Event()

        async def wake():
            event.set()

        await tercet.gather(event.wait(), task(wake)())

    with pytest.raises(AssertionError, match=r"tercet\.Channel"):
        tercet.run(main, store=":memory:")
