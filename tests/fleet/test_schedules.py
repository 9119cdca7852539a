import contextlib
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

import tercet
from tercet import workflow
from tercet._engine.state.cron import Cron
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

NEW_YEAR = datetime(2030, 1, 1, 0, 0, 30, tzinfo=UTC)


@workflow
async def report(what: str = ""):
    return what, tercet.now()


async def fired(engine):
    return sorted(run.id.partition("@")[2] for run in await engine.list(limit=None))


async def test_a_schedule_starts_a_run_at_each_of_its_times():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("daily", report, "sales", cron="0 9 * * *")
        await engine.advance(timedelta(days=3))
        assert await fired(engine) == [f"2030-01-0{day}T09:00:00Z" for day in (1, 2, 3)]
        what, when = await (await engine.get("daily@2030-01-02T09:00:00Z")).result()
    assert what == "sales"
    assert timedelta(0) <= when - datetime(2030, 1, 2, 9, tzinfo=UTC) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("start", "cron", "hours", "expected"),
    [
        # 02:30 does not exist on 10 March, and 01:30 comes twice on 3 November.
        ("03-09T00", "30 2 * * *", 72, ["03-09T07:30", "03-10T07:00", "03-11T06:30"]),
        ("11-02T00", "30 1 * * *", 72, ["11-02T05:30", "11-03T05:30", "11-04T06:30"]),
        ("11-03T05", "30 * * * *", 3, ["11-03T05:30", "11-03T06:30", "11-03T07:30"]),
        ("11-03T06", "30 1 * * *", 25, ["11-04T06:30"]),
    ],
)
@pytest.mark.parametrize("seconds", ["", "0", "15"])
async def test_daylight_saving_neither_skips_nor_doubles_a_run(
    start, seconds, cron, hours, expected
):
    async with open_test_engine(start=datetime.fromisoformat(f"2030-{start}:10Z")) as engine:
        zone = ZoneInfo("America/New_York")
        await engine.schedule("nightly", report, cron=f"{seconds} {cron}", tz=zone)
        await engine.advance(timedelta(hours=hours))
        assert await fired(engine) == [f"2030-{each}:{seconds:0>2}Z" for each in expected]


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/London", "03-31"),
        ("Europe/London", "10-27"),
        # These change at midnight, by half an hour, and by two hours.
        ("America/Havana", "03-10"),
        ("America/Havana", "11-03"),
        ("Australia/Lord_Howe", "04-07"),
        ("Australia/Lord_Howe", "10-06"),
        ("Antarctica/Troll", "03-31"),
        ("Antarctica/Troll", "10-27"),
    ],
)
@pytest.mark.parametrize("time", ["0 */24", "0 0 0", "20 45 1", "0 0 2", "59 15 2", "45 1"])
def test_a_daily_schedule_has_one_time_a_day_from_wherever_it_is_asked(zone, change, time):
    schedule = Cron(f"{time} * * *", zone)
    midnight = datetime.fromisoformat(f"2030-{change}").replace(tzinfo=ZoneInfo(zone))
    times = [midnight.timestamp() - 30 * 3600]
    for _ in range(4):
        times.append(schedule.nearest(times[-1]))
    days = [datetime.fromtimestamp(each, ZoneInfo(zone)).date() for each in times[1:]]
    assert days == [midnight.date() + timedelta(days=n) for n in range(-1, 3)]
    for now in range(int(times[2]) - 3 * 3600, int(times[2]) + 3 * 3600, 295):
        assert schedule.nearest(now) == min(each for each in times if each > now)
        assert schedule.nearest(now, earlier=True) == max(each for each in times if each <= now)


async def test_many_schedules_that_are_due_together_all_fire():
    async with open_test_engine(start=NEW_YEAR) as engine:
        for n in range(50):
            await engine.schedule(f"tenant/{n}", report, cron="0 * * * *")
        await engine.advance(timedelta(hours=1))
        assert await fired(engine) == ["2030-01-01T01:00:00Z"] * 50


async def test_the_same_name_replaces_and_unschedule_removes():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", report, "old", cron="0 9 * * *")
        await engine.schedule("job", report, "new", cron="0 12 * * *", tz="Asia/Tokyo")
        await engine.advance(timedelta(days=1))
        assert [await engine.unschedule("job") for _ in range(2)] == [True, False]
        await engine.advance(timedelta(days=3))
        (run,) = await engine.list()
        assert (run.id, (await run.result())[0]) == ("job@2030-01-01T03:00:00Z", "new")


async def test_missed_times_make_one_run_even_if_a_deployment_sets_the_schedule_again():
    store = MemoryStore()
    async with open_test_engine(store, start=NEW_YEAR) as engine:
        await engine.schedule("hourly", report, cron="0 * * * *")
    async with open_test_engine(store, start=NEW_YEAR + timedelta(hours=50.5)) as engine:
        await engine.schedule("hourly", report, cron=" 0  * * * *\n")
        await engine.advance(timedelta(hours=1))
        assert await fired(engine) == ["2030-01-03T02:00:00Z", "2030-01-03T03:00:00Z"]


async def test_a_purged_firing_is_not_repeated_by_a_worker_whose_clock_is_behind():
    store = MemoryStore()
    async with open_test_engine(store, start=NEW_YEAR) as engine:
        await engine.schedule("hourly", report, cron="0 * * * *")
        await engine.advance(timedelta(hours=1))
        assert await engine.purge(0) == 1
    async with open_test_engine(store, start=NEW_YEAR) as engine:
        await engine.schedule("hourly", report, cron="0 */1 * * *")
        await engine.advance(timedelta(hours=2))
        assert await fired(engine) == ["2030-01-01T02:00:00Z"]


async def test_a_run_that_has_a_firings_id_does_not_stop_the_schedule():
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.run(report, run_id="hourly@2030-01-01T01:00:00Z")
        await engine.schedule("hourly", report, cron="0 * * * *")
        await engine.advance(timedelta(hours=2))
        assert await fired(engine) == ["2030-01-01T01:00:00Z", "2030-01-01T02:00:00Z"]


@pytest.mark.sampled("store_url")
async def test_a_clients_schedule_fires_once_across_workers_while_runs_are_purged(store_url):
    ticks = []

    @tercet.task
    async def note():
        ticks.append(tercet.info().run_id)

    @workflow
    async def tick():
        await note()

    async with contextlib.AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(tercet.open_engine(store_url, [tick]))
        client = await stack.enter_async_context(tercet.open_client(store_url))
        await client.schedule("elsewhere", "tick", cron="* * * * * *", queue="other")
        await client.schedule("second", "tick", cron="* * * * * *")

        async def enough():
            await client.purge(0)
            return len(ticks) >= 2

        await until(enough)
    assert len(set(ticks)) == len(ticks)
    assert all(each.startswith("second@") for each in ticks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "@daily"}, "Wrong number of fields.*30 9"),
        ({"cron": "0 0 30 2 *"}, "day-of-month"),
        ({"cron": 60}, "cron must be a string"),
        ({"tz": "Mars/Olympus"}, "no time zone 'Mars/Olympus'"),
        ({"tz": "Europe"}, "no time zone 'Europe'"),
        ({"tz": ""}, "no time zone ''"),
        ({"tz": timezone(timedelta(hours=2))}, "tz must be a name"),
    ],
)
async def test_a_bad_schedule_is_refused_and_the_old_one_stays(options, message):
    async with open_test_engine(start=NEW_YEAR) as engine:
        await engine.schedule("job", report, cron="0 * * * *")
        with pytest.raises(tercet.InvalidArgument, match=message):
            await engine.schedule("job", report, **{"cron": "0 * * * *", **options})
        with pytest.raises(tercet.CodecError, match="what"):
            await engine.schedule("job", report, 5, cron="0 * * * *")
        await engine.advance(timedelta(hours=1))
        assert await fired(engine) == ["2030-01-01T01:00:00Z"]
