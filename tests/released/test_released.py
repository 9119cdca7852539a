"""What each release stored must open, replay and finish. The folders here never change."""

import base64
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import tercet
from tercet._journal.entries import Kind
from tercet.graph import Command
from tercet.testing import open_test_engine
from tests.released import programs
from tests.support import servers
from tests.support.waiting import emits

HERE = Path(__file__).parent
#: By release, the kinds of entry that it did not write.
NEWER_KINDS = {"0.1": {Kind.PUBLISHED, Kind.NOTED, Kind.EMITS_REPLACED}, "0.2": set()}
RELEASES = [HERE / name for name in NEWER_KINDS]
since_0_2 = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(params=["plain", "encrypted", "postgres", "redis"])
def stored(request, release, tmp_path, monkeypatch):
    """The URL of a copy of one of a release's stores."""
    programs.executed.clear()
    if request.param == "postgres":
        server = request.getfixturevalue("postgres_server")
        server.sql("DROP SCHEMA IF EXISTS released CASCADE")
        restore = [servers.program("psql"), "-v", "ON_ERROR_STOP=1", server.url]
        subprocess.run([*restore, "-f", release / "postgres.sql"], check=True, capture_output=True)
        return f"{server.url}?schema=released"
    if request.param == "redis":
        server = request.getfixturevalue("redis_server")
        with pytest.importorskip("redis").from_url(server.url) as client:
            for key in client.keys("*released*"):
                client.delete(key)
            for key, value in json.loads((release / "redis.json").read_text()).items():
                client.restore(key, 0, base64.b64decode(value))
        return f"{server.url}?prefix=released"
    if request.param == "encrypted":
        pytest.importorskip("cryptography")
        monkeypatch.setenv("TERCET_KEYS", programs.KEYS)
    return str(shutil.copy(release / f"{request.param}.sqlite", tmp_path))


@pytest.mark.trio
async def test_every_run_replays_and_together_they_have_every_kind_of_entry(stored, release):
    workflows = {each.name: each for each in programs.WORKFLOWS}
    kinds = set()
    async with tercet.open_client(stored) as client:
        for run in await client.list(limit=None):
            kinds |= {entry.kind for entry in await run.history()}
            if run.workflow in workflows:
                replay = await client.replay(workflows[run.workflow], run.id)
                assert replay.finished == (
                    await run.status() in ("completed", "failed", "cancelled")
                )
        finished = await client.get("finished")
        assert await finished.result() == programs.TOUR_RESULT
        assert await emits(finished) == [programs.VALUES, "token", "token"]
    assert kinds == set(Kind) - NEWER_KINDS[release.name]


@pytest.mark.trio
async def test_every_half_finished_run_finishes_and_repeats_nothing(stored, release):
    soon_after = datetime.fromtimestamp(int((release / "recorded-at.txt").read_text()) + 60, UTC)
    async with open_test_engine(stored, programs.WORKFLOWS, start=soon_after) as engine:
        runs = {run.id: run for run in await engine.list(limit=None)}
        await engine.unschedule("yearly")
        await runs["waiting task"].send(programs.numbers, 0)
        await runs["message"].send("late", 9, message_id="first")
        await runs["message"].send("late", 2)
        (question,) = await runs["question"].questions()
        assert question.payload == programs.VALUES
        await runs["question"].answer(question.id, True)
        for stop in programs.STOPS:
            assert await runs[stop].result() == programs.TOUR_RESULT, stop
        *_, key_then, key_now = (each for each in await emits(runs["task"]) if each != "token")
        assert key_then == key_now

        for run_id in ("failed", "forked"):
            with pytest.raises(programs.Refused, match="500"):
                await runs[run_id].result()
        for run_id in ("failed", "forked", "held"):
            await runs[run_id].retry()
        for run_id in ("failed", "forked", "held", "pending"):
            assert await runs[run_id].result() == "mended"
        for run_id in ("cancelled", "clean-up"):
            with pytest.raises(tercet.RunCancelled):
                await runs[run_id].result()

    # Only what each run had not reached.
    assert sorted((run_id.partition(".")[0], label) for run_id, label in programs.executed) == [
        *[("at most once", label) for label in ("child", "inner", "outer")],
        ("child", "child"),
        ("nested workflow", "child"),
        ("pending", "before"),
        *[("task", label) for label in ("child", "inner", "outer")],
        ("waiting task", "child"),
    ]


@pytest.mark.trio
async def test_a_stored_schedule_fires(stored, release):
    then = datetime.fromtimestamp(int((release / "recorded-at.txt").read_text()), UTC)
    async with open_test_engine(stored, [programs.fragile], start=then) as engine:
        before = len(await engine.list(workflow="fragile"))
        await engine.advance((datetime(then.year + 1, 1, 2, tzinfo=UTC) - then).total_seconds())
        assert len(await engine.list(workflow="fragile")) == before + 1


@pytest.mark.parametrize("scheduler", ["independent", "superstep"])
def test_every_thread_opens_and_goes_on(stored, scheduler):
    app = programs.graph(scheduler, stored)
    done, paused = ({"thread_id": f"{scheduler} {name}"} for name in ("done", "paused"))

    assert app.get_state(done).values["log"] == ["x", "y", "yes", "edited"]
    assert ["x", "y"] in [each.values.get("log") for each in app.get_state_history(done)]
    assert app.get_state(paused).next == ("sub",)
    resumed = app.invoke(Command(resume="at last"), paused)
    assert resumed["log"] == ["hello", "x", "y", "unasked", "x", "y", "at last"]
    assert programs.executed == []
    assert app.invoke({}, done)["log"] == ["x", "y", "yes", "edited", "x", "y", "unasked"]


@since_0_2
@pytest.mark.trio
async def test_runs_keep_their_attributes_and_their_places_in_line(stored, release):
    then = datetime.fromtimestamp(int((release / "recorded-at.txt").read_text()) + 60, UTC)
    async with open_test_engine(stored, [programs.order], start=then) as engine:
        assert await engine.count(attributes={"tenant": "acme"}) == 3
        for run_id in ("first", "urgent", "last"):
            run = await engine.get(run_id)
            await run.wait_idle()
            assert await run.published_status() == "packing"
            await run.answer("ship", True)
            await run.result()
        assert await engine.count(attributes={"stage": "packed"}) == 3
    assert programs.executed == [("urgent", "made"), ("last", "made")]


@since_0_2
def test_a_thread_keeps_what_its_reducers_computed_and_so_does_memory(stored):
    app, thread = programs.tally(stored, adding=max), {"thread_id": "tally"}
    seen = {"2": True, "3": True}
    assert app.get_state(thread).values == {"total": 6, "seen": seen, "latest": [2, 3]}
    seen |= {"4": True, "1": True}
    assert app.invoke(Command(resume=1), thread) == {"total": 6, "seen": seen, "latest": [4, 1]}
    assert [label for _, label in programs.executed] == ["count"]
    with programs.memory_in(stored) as memory:
        assert memory.get(("users", "ada"), "drink").value == {"likes": "tea"}


@since_0_2
def test_a_paused_turn_keeps_its_unfolded_updates_and_what_it_has_inherited(stored):
    app = programs.uneven(stored, adding=max)
    assert app.get_state({"thread_id": "unfolded"}).values == {"total": 8}
    assert app.invoke(Command(resume=2), {"thread_id": "cancelled"}) == {"total": 12}
    assert programs.executed == []


def test_an_export_imports_and_replays(release, sqlite_url):
    command = [sys.executable, "-m", "tercet", "import", release / "export.json"]
    subprocess.run([*command, "--store", sqlite_url], check=True, capture_output=True)
    assert tercet.replay(programs.tour, "finished", store=sqlite_url).result == programs.TOUR_RESULT
    assert not tercet.replay(programs.tour, "sleep", store=sqlite_url).finished
