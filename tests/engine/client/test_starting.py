"""The options of `start`: keyword arguments, priority, delay and deadline."""

import math
import time
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import anyio
import pytest
import trio

import tercet
from tercet import Channel, DeadlineExceeded, InvalidArgument, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import check_recovery, open_test_engine
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

go = Channel("go", str)
log = []


@pytest.fixture
def anyio_backend():
    return "trio"


@pytest.fixture(autouse=True)
def _empty_log():
    log.clear()


@task
async def record(text):
    log.append(text)


@workflow
async def job(name="job"):
    await record(name)
    return name


@workflow
async def saga(name="saga"):
    await record(name)
    try:
        if await go.receive() == "fail":
            raise ValueError("told to")
    except trio.Cancelled:
        with trio.CancelScope(shield=True):
            await record(f"undo {name}")
        raise
    return name


# Keyword arguments.


@workflow
async def greet(name: str, mark: str = "!", *, times: int = 1):
    return (name + mark) * times


@workflow
async def ticket(title: str, priority: str = "low"):
    return priority


@workflow
async def delegate():
    return await (await tercet.spawn(greet, name="a", times=2, detach=True)).result()


async def test_every_way_of_starting_takes_keyword_arguments():
    async with open_test_engine() as engine:
        assert await engine.run(greet, "a", times=2, run_id="r") == "a!a!"
        assert await engine.run(delegate) == "a!a!"
        run = await engine.start_or_send(saga, name="b", key="k", channel=go, value="on")
        assert await run.result() == "b"
    assert (await check_recovery(greet, "a", kwargs={"times": 2}, hash_seeds=0)).result == "a!a!"
    assert tercet.run(greet, name="a", times=3, store=":memory:") == "a!a!a!"


async def test_position_and_keyword_make_the_same_start_even_without_the_code():
    store = MemoryStore()
    async with tercet.open_client(store) as client:
        await client.start("greet", name="a", mark="?", run_id="r")
        async with tercet.open_engine(store, [greet]) as engine:
            assert await engine.run(greet, "a", "?", run_id="r") == "a?"
        assert (await client.start("greet", "a", mark="?", run_id="r")).ended
        with pytest.raises(tercet.RunConflict):
            await client.start("greet", "?", mark="a", run_id="r")
        with pytest.raises(TypeError, match="'prioirty' is neither a parameter"):
            await client.start("greet", "a", prioirty=1)


async def test_a_keyword_that_is_both_an_option_and_a_parameter_is_refused():
    store = MemoryStore()
    async with tercet.open_engine(store, [ticket]) as engine, tercet.open_client(store) as client:
        for starter, target in ((engine, ticket), (client, "ticket")):
            with pytest.raises(InvalidArgument, match="'priority' is both an option"):
                await starter.start(target, "t", priority=0)
        runs = [
            await engine.start(ticket, "t", "high", priority=1),
            await engine.start(ticket, "t", kwargs={"priority": "high"}, priority=2),
            await engine.start(ticket, "t", kwargs={}, priority=3),
        ]
        outcomes = [(await run.result(), run.priority) for run in runs]
        assert outcomes == [("high", 1), ("high", 2), ("low", 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priority": 1001}, "from -1000 to 1000"),
        ({"priority": True}, "whole number"),
        ({"delay": -1}, "not negative"),
        ({"delay": math.inf}, "finite"),
        ({"deadline": time.time() + 60}, "over 30 years"),
        ({"deadline": datetime(2040, 1, 1)}, "time zone"),
        ({"delay": 60, "deadline": 60}, "could never begin"),
        ({"attributes": {"a": ["b"]}}, "printable text, a finite number or a bool"),
        ({"attributes": {"a": math.nan}}, "finite"),
        ({"attributes": {"a": None}}, "got None"),
        ({"attributes": {1: "a"}}, "an attribute's name"),
        ({"attributes": {"a": "b" * 501}}, "limits.name_length"),
        ({"attributes": dict.fromkeys(map(str, range(33)), 1)}, "limits.attributes"),
    ],
)
async def test_a_bad_option_starts_nothing(options, message):
    async with tercet.open_client(":memory:") as client:
        with pytest.raises(ValueError, match=message):
            await client.start(job, **options)
        assert await client.count() == 0


# Priority.


async def test_a_run_that_the_engine_starts_does_not_jump_the_queue(store_url):
    async with tercet.open_client(store_url) as client:
        for name, priority in (("c", None), ("a", 9), ("d", 0), ("b", 5)):
            await client.start(job, name, priority=priority)
    async with tercet.open_engine(store_url, [job], max_runs=1) as engine:
        low = [await engine.start(job, "low", priority=-1)]
        while len(log) < 4:
            low.append(await engine.start(job, "low", priority=-1))
        await engine.cancel_all(workflow=job, status="pending")
    assert log[:4] == ["a", "b", "c", "d"]


@workflow
async def family():
    for options in ({}, {"priority": 0}):
        await (await tercet.spawn(job, **options)).result()


async def test_children_and_forks_inherit_the_priority():
    async with open_test_engine() as engine:
        run = await engine.start(family, priority=7)
        await run.result()
        assert [child.priority for child in await engine.list(parent=run.id)] == [0, 7]
        assert (await run.fork()).priority == 7


# Delay.


async def test_a_delayed_run_begins_on_time_whatever_it_is_sent():
    async with open_test_engine() as engine:
        run = await engine.start(saga, delay=timedelta(hours=1))
        await run.send(go, "on")
        await engine.advance(3590)
        assert (await run.wait_idle(), run.started, log) == ("pending", None, [])
        assert await run.result() == "saga"
        assert run.not_before - run.created == timedelta(hours=1)
        assert run.not_before <= run.started <= run.ended < run.not_before + timedelta(seconds=9)


@workflow
async def impatient():
    with trio.move_on_after(60):
        return await go.receive()


async def test_a_delayed_run_s_timers_count_from_the_end_of_its_delay():
    async with open_test_engine() as engine:
        run = await engine.start(impatient, delay=3600)
        await engine.advance(3630)
        await run.send(go, "in time")
        assert await run.result() == "in time"


async def test_a_delayed_run_is_cancelled_at_once():
    async with open_test_engine() as engine:
        run = await engine.start(saga, delay=3600)
        await run.send(go, "on")
        await engine.advance(1)
        await run.cancel()
        assert (await run.status(), run.started, log) == ("cancelled", None, [])


# Deadline.


async def test_a_deadline_cancels_a_run_with_its_clean_up():
    async with open_test_engine() as engine:
        run = await engine.start(saga, deadline=3600)
        with pytest.raises(DeadlineExceeded, match="deadline passed") as caught:
            await run.result()
        assert isinstance(caught.value, tercet.RunCancelled)
        assert (await run.status(), log) == ("cancelled", ["saga", "undo saga"])
        assert run.deadline <= run.ended < run.deadline + timedelta(seconds=9)
        assert (await engine.replay(saga, run.id)).finished


@workflow
async def forever(lap=0):
    await trio.sleep(100)
    await record(lap)
    await tercet.restart(lap=lap + 1)


async def test_a_deadline_outlasts_restarts():
    async with open_test_engine() as engine:
        with pytest.raises(DeadlineExceeded):
            await engine.run(forever, deadline=350)
        assert log == [0, 1, 2]


@task
async def endless():
    log.append("began")
    await anyio.sleep_forever()


@workflow
async def stuck():
    await endless()


async def test_a_deadline_interrupts_a_task():
    async with tercet.open_engine(":memory:") as engine:
        with pytest.raises(DeadlineExceeded):
            await engine.run(stuck, deadline=0.2)


async def test_a_deadline_that_passes_during_downtime_runs_only_the_clean_up():
    store = MemoryStore()
    async with tercet.open_engine(store, grace=0) as engine:
        waiting = await engine.start(saga, deadline=3600)
        busy = await engine.start(stuck, deadline=3600)
        await waiting.wait_idle()
        await until(lambda: "began" in log)
    async with tercet.open_client(store) as client:
        queued = await client.start(job, deadline=3600)
    async with open_test_engine(store) as engine:
        engine._clock.jump_to(time.time() + 7200)
        for each in (saga, stuck, job):
            engine._worker.serve(each)
        for run in (waiting, busy, queued):
            with pytest.raises(DeadlineExceeded):
                await (await engine.get(run.id)).result()
    assert sorted(log) == ["began", "saga", "undo saga"]


async def test_a_run_keeps_its_deadline_if_its_worker_stops_while_claiming_it(monkeypatch):
    store = MemoryStore()
    async with tercet.open_client(store) as client:
        run = await client.start(job, deadline=3600)
    [before], claim = store.runs(), store.claim

    def claim_and_stop(*args):
        engine._worker._begin_stopping()
        return claim(*args)

    async with tercet.open_engine(store) as engine:
        monkeypatch.setattr(store, "claim", claim_and_stop)
        engine._worker.serve(job)
        engine._worker.look_for_work()
        await until(lambda: store.get([run.id])[run.id].epoch == 2)
    assert (store.runs()[0].detail, log) == (before.detail, [])


@workflow
async def outsource():
    child = await tercet.spawn(job, queue="unserved", deadline=0.05)
    try:
        await child.result()
    except DeadlineExceeded:
        return "gave up"


async def test_a_run_that_cannot_be_reached_in_time_ends_without_beginning():
    async with open_test_engine() as engine:
        await engine.start(saga, key="k")
        await engine.start(job, key="k", on_busy="enqueue", deadline=30)
        await engine.advance(31)
        [late] = await engine.list("cancelled")
        assert (late.workflow, late.started) == ("job", None)
    async with tercet.open_engine(":memory:") as engine:
        assert await engine.run(outsource) == "gave up"
    assert log == ["saga"]


@pytest.mark.sampled("store_url")
async def test_a_deadline_is_kept_with_no_worker_and_by_a_full_one(store_url):
    async with tercet.open_client(store_url) as client:
        with pytest.raises(DeadlineExceeded):
            await client.run(job, deadline=0.05)
    async with tercet.open_engine(store_url, max_runs=1, grace=0) as engine:
        await engine.start(stuck)
        await until(lambda: log)
        await engine.start(job, deadline=0.05)

        async def both_have_ended():
            return await engine.count(status="cancelled") == 2

        await until(both_have_ended)
    assert log == ["began"]


@workflow(limit=tercet.Limit("one at a time", concurrent=1))
async def limited(name):
    return await saga(name)


async def test_a_deadline_ends_a_run_that_waits_for_a_limit():
    async with open_test_engine() as engine:
        await (await engine.start(limited, "first")).wait_idle()
        late = await engine.start(limited, "second", deadline=60)
        with pytest.raises(DeadlineExceeded):
            await late.result()
        assert (late.started, log) == (None, ["first"])


async def test_a_start_whose_deadline_has_passed_does_not_begin():
    async with open_test_engine() as engine:
        run = await engine.start(job, deadline=datetime.now(UTC) - timedelta(days=1))
        with pytest.raises(DeadlineExceeded):
            await run.result()
        assert (run.started, log) == (None, [])


async def test_a_retry_or_a_fork_keeps_the_deadline_unless_given_another():
    async with open_test_engine() as engine:
        run = await engine.start(saga, deadline=3600)
        await run.send(go, "fail")
        assert await run.wait_idle() == "failed"
        with pytest.raises(DeadlineExceeded):
            await (await run.fork(at=2)).result()
        for attempt in (run.retry, run.fork):
            with pytest.raises(tercet.UsageError, match=r"deadline of run .* has passed"):
                await attempt()
        assert (await run.fork(at=2, deadline=math.inf)).deadline is None
        await run.retry(deadline=60)
        assert await run.wait_idle() == "failed"
        assert run.deadline > engine.now()


async def test_a_run_that_is_held_past_its_deadline_only_cleans_up(monkeypatch):
    async with open_test_engine() as engine:
        with monkeypatch.context() as patch:
            patch.setattr(tercet.limits, "entries", 2)
            run = await engine.start(saga, deadline=60)
            assert await run.wait_idle() == "held"
        await engine.advance(120)
        await run.retry()
        with pytest.raises(DeadlineExceeded):
            await run.result()
        assert log == ["saga", "undo saga"]


@workflow
async def supervise():
    child = await tercet.spawn(saga, delay=10, deadline=60)
    try:
        await child.result()
    except DeadlineExceeded:
        return "late"


async def test_a_delay_and_a_deadline_hold_through_a_crash_after_any_commit():
    recovery = await check_recovery(supervise, hash_seeds=0)
    assert recovery.result == "late" and recovery.crashes > 3
    assert log.count("undo saga") > recovery.crashes


async def test_a_schedule_s_runs_have_its_options():
    async with open_test_engine() as engine:
        options = {"priority": 2, "attributes": {"n": 1}, "deadline": timedelta(minutes=1)}
        await engine.schedule("daily", saga, "a", cron="0 0 * * *", **options)
        await engine.schedule("other", job, cron="0 0 1 1 *", deadline=math.inf)
        run = await engine.trigger_schedule("daily")
        with pytest.raises(DeadlineExceeded):
            await run.result()
        assert (run.priority, run.attributes, log) == (2, {"n": 1}, ["a", "undo a"])
        with pytest.raises(InvalidArgument, match="durations, not datetimes"):
            await engine.schedule("fixed", job, cron="0 0 * * *", deadline=engine.now())


@workflow
async def reads_one():
    return await go.receive()


async def test_a_run_that_a_forwarded_message_starts_has_that_call_s_options():
    async with open_test_engine() as engine:
        send = {"key": "k", "channel": go}
        first = await engine.start_or_send(reads_one, value="a", delay=10, **send)
        options = {"priority": 3, "attributes": {"n": 2}, "deadline": 60}
        await engine.start_or_send(reads_one, value="b", **send, **options)
        await first.result()
        [second] = await engine.list(attributes={"n": 2})
        assert (await second.result(), second.priority) == ("b", 3)
        assert round((second.deadline - second.created).total_seconds()) == 60


async def test_a_run_that_ends_before_it_begins_is_logged_and_counted(caplog):
    caplog.set_level("INFO", "tercet")
    async with open_test_engine() as engine:
        meter = engine._access.meter = Mock()
        await engine.start(saga, run_id="begun", deadline=5)
        await engine.start(saga, run_id="queued", deadline=6, queue="unserved")
        await (await engine.start(saga, run_id="dropped", queue="unserved")).cancel()
        await engine.advance(10)
    assert [each for each in caplog.messages if "cancelled" in each] == [
        "Run 'dropped' of saga cancelled",
        "Run 'begun' of saga cancelled, because its deadline passed",
        "Run 'queued' of saga cancelled, because its deadline passed",
    ]
    assert [call.args for call in meter.run_ended.mock_calls] == [("saga", "cancelled")] * 3
