"""Listing, pausing, triggering and backfilling schedules, and their overlap policies."""

import contextlib
import itertools
from datetime import UTC, date, datetime, timedelta

import anyio
import pytest

import tercet
from tercet import task, workflow
from tercet._engine.state import schedule as stored
from tercet._engine.state.cron import Cron
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.processes import Script
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

NEW_YEAR = datetime(2030, 1, 1, 0, 0, 30, tzinfo=UTC)
HOUR, HOURLY = 3600, "0 * * * *"


def at(hour):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=hour)


@task
async def when():
    return tercet.info().scheduled_at


@workflow
async def child():
    return tercet.info().scheduled_at


@workflow
async def report(*, team="all"):
    return (
        team,
        tercet.info().scheduled_at,
        await when(),
        await (await tercet.spawn(child)).result(),
    )


@workflow
async def slow(hours=1.5):
    began = tercet.now()
    await tercet.sleep(hours * HOUR)
    return began


def hours(runs):
    return sorted(int(run.id.partition("T")[2][:2]) for run in runs)


async def test_schedules_are_listed_with_their_next_times_and_whether_they_are_served():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("b", report, cron="0 9 * * *", tz="Asia/Tokyo", overlap="skip")
        await engine.schedule("a", "other", cron=HOURLY)
        await engine.advance(25 * HOUR)
        a, b = await engine.schedules()
        assert b == await engine.get_schedule("b")
    assert (a.name, a.served, b.served) == ("a", False, True)
    assert (b.workflow, b.cron, b.tz, b.overlap) == ("report", "0 9 * * *", "Asia/Tokyo", "skip")
    assert b.next_times == tuple(at(24 * day) for day in range(2, 7))
    assert b.last_run == "b@2030-01-02T00:00:00Z"
    assert a.next_times[:2] == (at(25), at(26))


async def test_a_pause_outlasts_setting_the_schedule_again_and_missed_times_stay_missed():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", slow, 0, cron=HOURLY)
        await engine.advance(HOUR)
        await engine.pause_schedule("job")
        for cron in (HOURLY, "0 */1 * * *"):
            await engine.schedule("job", slow, 0, cron=cron)
            await engine.advance(HOUR)
        found = await engine.get_schedule("job")
        assert (found.paused, found.next_times) == (True, ())
        await engine.resume_schedule("job")
        await engine.advance(HOUR)
        assert hours(await engine.list()) == [1, 4]
        await engine.purge(0)
        assert hours(await engine.backfill_schedule("job", at(0))) == [0, 2, 3]


@pytest.mark.parametrize(
    ("overlap", "expected"),
    [
        ("allow", {1: 1, 2: 2, 3: 3}),
        ("skip", {1: 1, 3: 3}),
        ("enqueue", {1: 1, 2: 2.5, 3: 4}),
        ("interrupt", {1: None, 2: None, 3: 3}),
    ],
)
async def test_the_overlap_policy_decides_what_starts_beside_a_live_run(overlap, expected, caplog):
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", slow, cron=HOURLY, overlap=overlap)
        await engine.advance(3 * HOUR)
        await engine.unschedule("job")
        began = {}
        for run in await engine.list():
            began[hours([run])[0]] = None
            with contextlib.suppress(tercet.RunCancelled):
                began[hours([run])[0]] = round((await run.result() - at(0)).seconds / HOUR, 1)
    assert began == expected
    assert ("skips 2030-01-01T02:00:00Z" in caplog.text) == (overlap == "skip")


async def test_skip_sees_a_run_that_was_started_before_it_was_the_policy():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", slow, cron=HOURLY)
        await engine.advance(HOUR)
        await engine.schedule("job", slow, cron=HOURLY, overlap="skip")
        await engine.advance(2 * HOUR)
        assert hours(await engine.list()) == [1, 3]


async def test_a_trigger_starts_one_run_under_the_policy_even_while_paused():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", slow, cron=HOURLY, overlap="skip")
        await engine.pause_schedule("job")
        first = await engine.trigger_schedule("job", run_id="once")
        assert (await engine.trigger_schedule("job", run_id="once")).id == "once"
        with pytest.raises(tercet.RunBusy, match="'once'"):
            await engine.trigger_schedule("job")
        await engine.schedule("job", slow, cron=HOURLY, overlap="interrupt")
        second = await engine.trigger_schedule("job")
        assert second.id.startswith("job@2030-01-01T00:00:30Z-")
        await second.result()
        assert await first.status() == "cancelled"
        await engine.run(child, run_id="taken")
        with pytest.raises(tercet.RunConflict):
            await engine.trigger_schedule("job", run_id="taken")


async def test_a_run_its_tasks_and_its_children_know_the_scheduled_time():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", report, cron=HOURLY, team="ops")
        (run,) = await engine.backfill_schedule("job", at(-5), at(-5))
        assert await run.result() == ("ops", at(-5), at(-5), at(-5))
        await engine.advance(HOUR)
        assert (await (await engine.get("job@2030-01-01T01:00:00Z")).result())[1] == at(1)
        assert await engine.run(report) == ("all", None, None, None)


async def test_each_run_gets_the_schedules_start_options():
    options = {"priority": 5, "deadline": timedelta(minutes=10), "attributes": {"~team": "ops"}}
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", slow, cron=HOURLY, **options)
        await engine.schedule("endless", slow, cron="0 0 1 1 *", deadline=float("inf"))
        assert (await engine.trigger_schedule("endless")).deadline is None
        stamped = (await engine.start(slow))._row.lane.version
        assert stamped and (await engine.trigger_schedule("job"))._row.lane.version == stamped
        await engine.backfill_schedule("job", at(0))
        await engine.advance(1.4 * HOUR)
        runs = await engine.list(prefix="job@", attributes={"~team": "ops"})
        assert [run.priority for run in runs] == [5, 5, 5]
        assert {round((run.deadline - run.created).total_seconds()) for run in runs} == {600}
        assert "waiting" not in [await run.status() for run in runs]


@pytest.mark.parametrize(("takes", "status"), [(0.4, "completed"), (0.6, "cancelled")])
async def test_each_run_of_a_backfill_gets_the_whole_deadline(takes, status):
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", slow, takes, cron=HOURLY, overlap="skip", deadline=HOUR / 2)
        await engine.pause_schedule("job")
        runs = await engine.backfill_schedule("job", at(-3))
        await engine.advance(3 * HOUR)
        assert [await run.status() for run in runs] == [status] * 4
        assert {round((run.deadline - run.started).total_seconds()) for run in runs} == {HOUR / 2}


async def test_a_backfill_starts_no_time_twice_after_a_purge_or_a_change_of_cron():
    async with open_test_engine(start=at(12.5)) as engine:
        await engine.schedule("job", slow, 0, cron="0 */2 * * *")
        assert hours(await engine.backfill_schedule("job", at(2), at(6))) == [2, 4, 6]
        await engine.advance(1)
        assert await engine.purge(0) == 3
        assert await engine.backfill_schedule("job", at(2), at(6)) == []
        await engine.schedule("job", slow, 0, cron=HOURLY)
        assert hours(await engine.backfill_schedule("job", at(1), at(7))) == [1, 3, 5, 7]
        assert hours(await engine.backfill_schedule("job", at(1), at(5), force=True)) == [2, 4]
        assert hours(await engine.backfill_schedule("job", at(10), at(99))) == [10, 11, 12]


async def test_an_overdue_time_that_has_been_backfilled_does_not_fire():
    store = MemoryStore()
    async with open_test_engine(store, start=NEW_YEAR) as engine:
        await engine.schedule("job", "slow", 0, cron=HOURLY)
        await engine.advance(2 * HOUR)
        for run in await engine.backfill_schedule("job", at(1)):
            await run.cancel()
    async with open_test_engine(store, start=at(2.5)) as engine:
        assert await engine.purge(0) == 2
        await engine.schedule("job", slow, 0, cron=HOURLY)
        await engine.advance(HOUR)
        assert hours(await engine.list()) == [3]


@pytest.mark.parametrize("overlap", ["skip", "interrupt"])
async def test_a_backfills_runs_take_turns_and_none_is_dropped(overlap):
    async with open_test_engine(start=at(3.5)) as engine:
        await engine.schedule("job", slow, 1, cron=HOURLY, overlap=overlap)
        runs = await engine.backfill_schedule("job", at(1))
        began = [round((await run.result() - at(0)).seconds / HOUR, 1) for run in runs]
    assert began == [3.5, 4.5, 5.5]


async def test_a_time_that_is_no_longer_remembered_is_refused_unless_forced(monkeypatch):
    monkeypatch.setattr(stored, "_MOST_PERIODS", 2)
    async with open_test_engine(start=at(12.5)) as engine:
        await engine.schedule("job", slow, 0, cron=HOURLY)
        for hour in (1, 3, 5):
            await (await engine.backfill_schedule("job", at(hour), at(hour)))[0].result()
        assert await engine.backfill_schedule("job", at(1), at(1)) == []
        await engine.advance(1)
        await engine.purge(0)
        with pytest.raises(tercet.UsageError, match="whether 2030-01-01T01:00:00Z had a run"):
            await engine.backfill_schedule("job", at(0), at(5))
        assert await engine.list() == []
        assert hours(await engine.backfill_schedule("job", at(2), at(5))) == [2, 4]
        assert hours(await engine.backfill_schedule("job", at(0), at(1), force=True)) == [0, 1]


@pytest.mark.parametrize(
    ("start", "end", "days"),
    [
        (date(2029, 12, 1), date(2029, 12, 2), ["01", "02"]),
        ("2029-12-01", " 2029-12-02 ", ["01", "02"]),
        ("2029-12-01T18:00", "2029-12-02 17:59", ["01"]),
        ("2029-12-01T18:00Z", at(-29 * 24).timestamp(), ["02"]),
    ],
)
async def test_dates_and_text_are_read_in_the_schedules_zone(start, end, days):
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", "other", cron="0 18 * * *", tz="Asia/Tokyo")
        runs = await engine.backfill_schedule("job", start, end)
    assert [run.id for run in runs] == [f"job@2029-12-{day}T09:00:00Z" for day in days]


async def test_bad_calls_are_refused_and_start_nothing():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", "other", cron="* * * * * *")
        for start in (datetime(2029, 1, 1), "yesterday", "0001-01-01", float("nan"), None, True):
            with pytest.raises(tercet.InvalidArgument, match="must be from 1970 on"):
                await engine.backfill_schedule("job", start)
        for period in ((at(-1), at(-2)), (at(1),), (1e300,)):
            with pytest.raises(tercet.InvalidArgument, match="must not be after"):
                await engine.backfill_schedule("job", *period)
        with pytest.raises(tercet.LimitExceeded, match="can end at 1970-01-01T02:46:39Z"):
            await engine.backfill_schedule("job", 0)
        with pytest.raises(tercet.InvalidArgument, match="overlap"):
            await engine.schedule("job", "other", cron=HOURLY, overlap="buffer")
        with pytest.raises(TypeError, match="run_id"):
            await engine.schedule("job", report, cron=HOURLY, run_id="r")
        for method in ("get", "pause", "resume", "trigger"):
            with pytest.raises(tercet.UnknownName, match="no schedule named 'jog'"):
                await getattr(engine, f"{method}_schedule")("jog")
        assert await engine.list() == []


@pytest.mark.parametrize("cron", ["0,30 1,2 * * *", "*/20 * * * *"])
@pytest.mark.parametrize("day", ["2030-03-09", "2030-11-02"])
def test_a_backfill_has_the_same_times_as_the_clock_across_daylight_saving(cron, day):
    clock = Cron(cron, "America/New_York")
    start = datetime.fromisoformat(f"{day}T23:00Z").timestamp()
    times = [start, *itertools.islice(clock.times(start), 40)]
    assert times[1:] == [clock.nearest(each) for each in times[:-1]]


@pytest.mark.sampled("store_url")
async def test_rival_backfills_and_workers_run_each_time_once(store_url, monkeypatch):
    monkeypatch.setattr("tercet._engine.client.schedules._RUNS_AT_ONCE", 4)
    ran, started = [], []

    @task
    async def note():
        ran.append(tercet.info().scheduled_at)

    @workflow
    async def tick():
        await note()

    async def backfill(engine):
        started.extend(await engine.backfill_schedule("job", "2020-01-01", "2020-01-10"))
        await engine.purge(0)

    async with (
        tercet.open_engine(store_url, [tick]) as one,
        tercet.open_engine(store_url, [tick]) as two,
        tercet.open_client(store_url) as client,
    ):
        await client.schedule("job", "tick", cron="0 0 * 1 *", overlap="enqueue")
        await client.pause_schedule("job")
        async with anyio.create_task_group() as group:
            for each in (one, two, client):
                group.start_soon(backfill, each)
        await until(lambda: len(ran) >= 10)
        await backfill(client)
        await one.schedule("lost", tick, cron=HOURLY, queue="elsewhere")
        for each in (one, client):
            assert [it.served for it in await each.schedules()] == [True, False]
    assert len(started) == 10
    assert ran == [datetime(2020, 1, day, tzinfo=UTC) for day in range(1, 11)]


BACKFILL = """
import sys, tercet
from tercet.stores import open_store

store = open_store(sys.argv[1])
write = store.write

def write_and_mark(batches, **options):
    results = write(batches, **options)
    mark("written")
    return results

with tercet.connect(store) as client:
    client.schedule("job", "tick", cron="0 * * * *")
    store.write = write_and_mark
    client.backfill_schedule("job", "2020-01-01", "2020-01-20")
"""


@pytest.mark.sampled("store_url")
async def test_a_repeat_finishes_a_backfill_whose_process_was_killed(tmp_path, store_url):
    Script(tmp_path, BACKFILL).crash(store_url, at="written")
    async with tercet.open_client(store_url) as client:
        before = await client.list(limit=None)
        after = await client.backfill_schedule("job", "2020-01-01", "2020-01-20")
    assert 0 < len(before) < len({run.id for run in before + after}) == len(before + after) == 480
