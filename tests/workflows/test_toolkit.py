"""What workflow code calls besides tasks: shorthands, time, randomness, patches and logs."""

import logging
import time
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import trio

import tercet
from tercet import entrypoint, functional, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.ci import check_recovery
from tests.workflows.helpers import calling, echo, reaches

pytestmark = pytest.mark.anyio
go = tercet.Channel("go", int)


@task
async def after(minutes, value):
    await tercet.sleep(timedelta(minutes=minutes))
    if isinstance(value, Exception):
        raise value
    return value


@pytest.fixture(params=["workflow", "task"])
def timed(request, fast):
    """Runs a function as workflow code or as a task's body; gives its result and its minutes."""

    async def run(function):
        began = fast.now()
        result = await fast.run(
            calling(function if request.param == "workflow" else task(function))
        )
        return result, (fast.now() - began) // timedelta(minutes=1)

    return run


@pytest.mark.parametrize(("limit", "minutes"), [(None, 30), (9, 30), (2, 30), (1, 60)])
async def test_gather_gives_results_in_argument_order(timed, limit, minutes):
    async def main():
        return await tercet.gather(after(30, "a"), after(10, "b"), after(20, "c"), limit=limit)

    assert await timed(main) == (["a", "b", "c"], minutes)


async def test_a_failure_in_gather_cancels_the_rest_and_is_raised_bare(timed):
    async def main():
        try:
            await tercet.gather(after(30, "a"), after(10, KeyError("b")), after(5, "c"), limit=2)
        except KeyError as error:
            return error.args

    assert await timed(main) == (("b",), 10)


async def test_except_catches_gathers_failure_even_when_several_fail_together(timed):
    @task
    def fail(number):
        raise ConnectionError(number)

    async def main():
        try:
            await tercet.gather(*map(fail, range(5)))
        except ConnectionError:
            return "caught"

    assert await timed(main) == ("caught", 0)


async def test_race_gives_the_first_outcome_and_cancels_the_rest(timed):
    async def main():
        first = await tercet.race(after(30, "slow"), after(10, "fast"), go.receive())
        try:
            await tercet.race(after(30, "slow"), after(5, KeyError()))
        except KeyError:
            return first

    assert await timed(main) == ("fast", 15)


async def test_gather_and_race_work_outside_any_run_and_refuse_what_is_no_call():
    assert await tercet.gather() == []
    assert await tercet.gather(echo(1), echo(2)) == [1, 2]
    assert await tercet.race(echo(1), anyio.sleep_forever()) == 1
    with pytest.raises(TypeError, match=r"gather\(\*calls\); got list"):
        await tercet.gather([])
    with pytest.raises(tercet.InvalidArgument, match="at least one"):
        await tercet.race()


async def test_sleep_takes_seconds_a_timedelta_or_a_time(timed):
    async def main():
        await tercet.sleep(60)
        await tercet.sleep(timedelta(minutes=2))
        await tercet.sleep_until(tercet.now() + timedelta(minutes=4))
        await tercet.sleep_until(tercet.now() - timedelta(days=1))
        with pytest.raises(tercet.InvalidArgument, match="time zone"):
            await tercet.sleep_until(datetime(2030, 1, 1))
        with pytest.raises(tercet.InvalidArgument, match="not negative"):
            await tercet.sleep(-1)

    assert await timed(main) == (None, 7)


async def test_time_and_randomness_are_the_same_in_a_replay_and_differ_between_runs(engine):
    @workflow
    async def main():
        before = tercet.now(), tercet.random().random(), tercet.uuid4()
        await echo(before)
        assert tercet.now() == datetime.fromtimestamp(trio.current_time(), UTC)
        return *before, tercet.now(), tercet.random().random(), tercet.uuid4()

    began = time.time()
    first, second = await engine.run(main, run_id="first"), await engine.run(main)
    assert (await engine.replay(main, "first")).result == first
    assert began - 1 < first[0].timestamp() <= first[3].timestamp() < time.time() + 1
    assert len({*first[1:3], *first[4:], *second[1:3], *second[4:]}) == 8
    assert first[2].version == 4


async def test_a_clock_that_is_set_back_does_not_move_a_workflows_time_back(sqlite_url):
    @workflow
    async def main():
        before = tercet.now()
        await go.receive()
        return tercet.now() >= before

    async with open_test_engine(sqlite_url, start=datetime(2031, 1, 1, tzinfo=UTC)) as engine:
        await reaches(await engine.start(main, run_id="r"), "waiting")
    async with open_test_engine(sqlite_url, [main], start=datetime(2030, 1, 1, tzinfo=UTC)) as e:
        await (await e.get("r")).send(go, 1)
        assert await e.run(main, run_id="r") is True


async def test_logs_are_not_repeated_in_a_replay_and_info_tells_which_it_is(caplog):
    store, replaying = MemoryStore(), []

    @workflow
    async def main():
        try:
            for word in "before", "after":
                logging.getLogger("shop").warning("%s %s", word, tercet.info().run_id)
                replaying.append(tercet.info().replaying)
                await go.receive()
        finally:
            logging.warning("finally")

    for _ in range(2):
        async with tercet.open_engine(store) as engine:
            run = await engine.start(main, run_id="r")
            await run.wait_idle()
            await run.send(go, 1)
            await run.wait_idle()
    assert caplog.messages == ["before r", "after r", "finally"]
    assert replaying == [False, False, True, True]


async def test_calls_that_need_a_run_say_so_outside_one():
    with pytest.raises(tercet.UsageError, match=r"tercet\.run\("):
        await calling(echo, 1)()
    for call in (tercet.info, lambda: tercet.patched("x")):
        with pytest.raises(tercet.UsageError, match="only inside a run"):
            call()


async def test_patched_is_false_only_for_runs_that_passed_the_place_before_the_change():
    @workflow(name="order")
    async def old():
        return await go.receive(), await echo("old"), await go.receive()

    @workflow(name="order")
    async def new():
        first = await go.receive()
        return first, await echo("new" if tercet.patched("v2") else "old"), await go.receive()

    store = MemoryStore()
    async with tercet.open_engine(store) as engine:
        runs = [await engine.start(old, run_id=name) for name in ("past", "short")]
        await runs[0].send(go, 1)
        for run in runs:
            await run.wait_idle()
    async with tercet.open_engine(store, [new]) as engine:
        results = {}
        for name, numbers in ("past", [2]), ("short", [1, 2]), ("fresh", [1, 2]):
            run = await engine.start(new, run_id=name)
            for number in numbers:
                await run.send(go, number)
            results[name] = (await run.result())[1]
            assert (await engine.replay(new, name)).result[1] == results[name]
    assert results == {"past": "old", "short": "new", "fresh": "new"}


@pytest.mark.sampled("anyio_backend")
async def test_an_entrypoint_runs_each_promise_as_soon_as_its_inputs_are_there(fast):
    @entrypoint
    def main(word):
        slow, quick = after(30, word), after(10, "b")
        return {"both": after(5, [slow, {"k": quick}]), "chain": (after(20, quick),), "plain": 1}

    expected = {"both": ["a", {"k": "b"}], "chain": ("b",), "plain": 1}
    began = fast.now()
    assert await fast.run(main, "a") == expected
    assert (fast.now() - began) // timedelta(minutes=1) == 35
    assert (await check_recovery(main, "a")).result == expected


async def test_an_entrypoint_runs_unused_promises_and_raises_their_failures(fast):
    @entrypoint(name="named")
    def main():
        after(1, KeyError("unused"))
        return echo(1)

    with pytest.raises(KeyError, match="unused"):
        await fast.run(main)


async def test_an_entrypoint_may_call_other_entrypoints_and_be_async(engine):
    @functional.entrypoint
    async def awaiting(value):
        return await echo(value) + 1

    @entrypoint
    def plain(value):
        return echo(value)

    @entrypoint
    def main():
        return echo([awaiting(echo(1)), plain(echo(5))])

    assert await engine.run(main) == [2, 5]


@pytest.mark.parametrize(
    "read", [bool, str, len, list, lambda p: p + 1, lambda p: f"{p}", lambda p: p.result()]
)
async def test_reading_a_promise_names_async_def(engine, read):
    with pytest.raises(tercet.UsageError, match=r"echo.*async def"):
        await engine.run(entrypoint(lambda: read(echo(1))))


async def test_a_forgotten_await_is_named(engine):
    @workflow
    async def main():
        calls.append(echo(1))
        return calls[0]

    calls = []
    with pytest.raises(tercet.CodecError, match="await"):
        await engine.run(main)
    calls[0].close()
