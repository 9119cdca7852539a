"""An async task that blocks the event loop is named, and is not taken for a crash."""

import time

import pytest

import tercet
from tercet import task
from tercet.stores._protocol import Lease
from tests.support.servers import wait_until
from tests.workflows.helpers import calling

pytestmark = pytest.mark.anyio


@pytest.mark.sampled("anyio_backend")
async def test_a_task_that_blocks_for_many_leases_keeps_its_run(sqlite_url, opened, caplog):
    rival, taken = opened(sqlite_url), []

    @task
    async def fetch():
        time.sleep(5 * 0.6)
        taken.extend(rival.claim(Lease("rival", 60), time.time(), bool, 1).rows)
        return list(caplog.messages)

    async with tercet.open_engine(sqlite_url, lease=0.6) as engine:
        (said,) = await engine.run(calling(fetch), run_id="r")
    assert not taken
    assert said.startswith("Task 'fetch' of 'r' has blocked the event loop")
    assert "time.sleep(5 * 0.6)" in said


async def test_one_that_blocks_past_the_limit_holds_its_run(sqlite_url, opened, monkeypatch):
    monkeypatch.setattr(tercet.limits, "blocked_loop_seconds", 0.3)
    store = opened(sqlite_url)

    @task
    async def fetch():
        wait_until(lambda: store.get(["r"])["r"].status == "held", "the hold")

    async with tercet.open_engine(sqlite_url, lease=0.6) as engine:
        with pytest.raises(tercet.RunHeld, match="Task 'fetch' of 'r' has blocked the event loop"):
            await engine.run(calling(fetch), run_id="r")
