from datetime import timedelta

import anyio
import pytest
import trio

import tercet
from tercet import Channel, after, messages, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.ci import check_recovery
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

numbers = Channel("numbers", int)
words = Channel("words", str)


def sending(*pairs):
    async def drive(run):
        for channel, value in pairs:
            await run.send(channel, value)
            await run.wait_idle()

    return drive


async def test_wait_for_takes_a_count_and_leaves_what_its_filter_refuses(survives):
    async def pick():
        even = await tercet.wait_for(numbers, count=2, where=lambda number: number % 2 == 0)
        return even, await tercet.wait_for("numbers", max_count=5)

    drive = sending(*((numbers, number) for number in (1, 2, 3, 4)))
    assert await survives(pick, drive=drive) == ([2, 4], [1, 3])


async def test_a_count_of_zero_takes_what_is_there_without_waiting(survives):
    async def poll():
        before = await tercet.wait_for(numbers, count=0, max_count=5)
        await numbers.send(1)
        return before, await tercet.wait_for(numbers, count=0, max_count=5)

    assert await survives(poll) == ([], [1])


@pytest.mark.sampled("anyio_backend")
async def test_a_cancelled_wait_for_several_consumes_none():
    @workflow
    async def impatient():
        with trio.move_on_after(60):
            await tercet.wait_for(numbers, count=3)
        return await tercet.wait_for(numbers, max_count=3)

    drive = sending((numbers, 1), (numbers, 2))
    assert (await check_recovery(impatient, drive=drive)).result == [1, 2]


async def test_a_filters_error_goes_to_the_waiter(survives):
    async def careless():
        await numbers.send(0)
        with pytest.raises(ZeroDivisionError):
            await tercet.wait_for(numbers, where=lambda number: 1 / number)
        return await numbers.receive()

    assert await survives(careless) == 0


@pytest.mark.sampled("anyio_backend")
async def test_branches_with_filters_each_get_their_own(survives):
    async def sort():
        def mine(rest):
            return tercet.wait_for(numbers, where=lambda number: number % 3 == rest)

        return await tercet.gather(*map(mine, range(3)))

    drive = sending((numbers, 5), (numbers, 3), (numbers, 4))
    assert await survives(sort, drive=drive) == [[3], [4], [5]]


@pytest.mark.sampled("anyio_backend")
async def test_wait_any_tells_which_conditions_were_met(survives):
    @workflow
    async def helper():
        await tercet.sleep(100)
        return "helped"

    async def select():
        child, timer, log = await tercet.spawn(helper), after(timedelta(seconds=70)), []
        for _ in range(3):
            ready = await tercet.wait_any(numbers, messages(words, 2), timer, child)
            log.append((ready[numbers], ready[words], timer in ready, child in ready))
        return log, await child.result()

    assert await survives(select, drive=sending((words, "a"), (words, "b"))) == (
        [([], ["a", "b"], False, False), ([], [], True, False), ([], [], False, True)],
        "helped",
    )


@pytest.mark.sampled("anyio_backend")
async def test_wait_all_takes_from_every_channel_at_once_or_from_none():
    @workflow
    async def both():
        with trio.move_on_after(60):
            await tercet.wait_all(numbers, words)
        await words.send("late")
        began = trio.current_time()
        ready = await tercet.wait_all(numbers, "words", after(30))
        return ready[numbers], ready[words], trio.current_time() - began >= 30

    assert (await check_recovery(both, drive=sending((numbers, 1)))).result == ([1], ["late"], True)


async def test_wait_until_wakes_when_a_variable_changes(survives):
    async def watch():
        seen = []

        async def read():
            for _ in range(2):
                seen.append(await numbers.receive())

        async def notice():
            await tercet.wait_until(lambda: len(seen) == 2)
            return sum(seen)

        return (await tercet.gather(notice(), read()))[0]

    async def drive(run):
        await run.send(numbers, 1)
        await run.send(numbers, 2)

    assert await survives(watch, drive=drive) == 3


async def test_a_bad_condition_is_named():
    @task
    async def nothing():
        pass

    @workflow
    async def confused():
        with pytest.raises(tercet.InvalidArgument, match="max_count"):
            await tercet.wait_for(numbers, count=3, max_count=2)
        with pytest.raises(KeyError):
            (await tercet.wait_any(after(0)))[numbers]
        await tercet.wait_any(nothing)

    async with open_test_engine() as engine:
        with pytest.raises(TypeError, match=r"tercet\.race"):
            await engine.run(confused)


async def test_a_task_that_only_waits_is_unloaded_and_goes_on_where_it_was():
    ran = []

    @task
    async def charge():
        ran.append("charge")

    @task(unload=True)
    async def checkout():
        ran.append("checkout")
        tercet.emit("charging")
        await charge()
        return await tercet.gather(numbers.receive(), words.receive())

    @workflow
    async def main():
        return await checkout()

    async with tercet.open_engine(":memory:", idle=0) as engine:
        run = await engine.start(main)
        await run.wait_idle()
        await until(lambda: not engine._worker.runs)
        await run.send(words, "go")
        await run.send(numbers, 1)
        assert await run.result() == [1, "go"]
        async with run.stream() as events:
            assert [each.data async for each in events if each.kind == "emit"] == ["charging"]
    assert ran.count("charge") == 1
    assert ran.count("checkout") > 1


async def test_a_task_with_a_timeout_or_other_work_of_its_own_stays_loaded():
    starts = []

    @task(unload=True)
    async def with_timeout():
        starts.append("timeout")
        with anyio.move_on_after(0.2):
            await numbers.receive()
        return "timed out"

    @task(unload=True)
    async def with_work():
        starts.append("work")
        return await tercet.race(numbers.receive(), anyio.sleep(0.2))

    @workflow
    async def main():
        return await with_timeout(), await with_work()

    async with tercet.open_engine(":memory:", idle=0) as engine:
        assert await engine.run(main) == ("timed out", None)
    assert starts == ["timeout", "work"]


async def test_cancelling_a_run_lets_an_unloaded_task_clean_up():
    released = []

    @task
    async def release():
        released.append(True)

    @task
    async def hold_something():
        try:
            await numbers.receive()
        finally:
            with anyio.CancelScope(shield=True):
                await release()

    @workflow
    async def main():
        await hold_something()

    store = MemoryStore()
    async with tercet.open_engine(store) as engine:
        run = await engine.start(main, run_id="r")
        await run.wait_idle()
    assert released == []
    async with tercet.open_client(store) as client:
        await (await client.get("r")).cancel()
    async with tercet.open_engine(store, [main]) as engine:
        with pytest.raises(tercet.RunCancelled):
            await (await engine.get("r")).result()
    assert released == [True]


async def test_a_run_is_not_idle_while_a_waiting_task_is_being_cancelled():
    @task
    async def fail_on_cue():
        raise ValueError(await words.receive())

    @workflow
    async def main():
        await tercet.gather(fail_on_cue(), task(numbers.receive)())

    async with open_test_engine() as engine:
        run = await engine.start(main)
        await run.wait_idle()
        await run.send(words, "now")
        assert await run.wait_idle() == "failed"


async def test_a_question_that_has_timed_out_can_be_asked_again_at_once():
    @workflow
    async def main():
        for _ in range(2):
            with anyio.move_on_after(60):
                await tercet.ask("ready?", id="ready")
        return "no answer"

    async with open_test_engine() as engine:
        assert await engine.run(main) == "no answer"
