"""Workers on a server leave a new run to one of them, and step in if that one does not take it."""

import contextlib

import attrs
import pytest

import tercet
from tercet import workflow
from tercet._engine.open import open_with, recover
from tercet._engine.storage import roster
from tercet._engine.worker import standby
from tercet._engine.worker.settings import Settings
from tercet._journal.records import dump_record
from tercet.stores._protocol import Put
from tests.support.waiting import until

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["trio"])]


@workflow
async def job() -> None:
    pass


@contextlib.asynccontextmanager
async def workers_that_never_poll(url, count):
    async with contextlib.AsyncExitStack() as stack:
        workers, connected = [], set()
        for n in range(count):
            settings = Settings(is_listed=True, poll=1e6, lease=1000)
            engine = await stack.enter_async_context(open_with(url, settings, execute=True))
            await recover(engine, [job])
            workers.append(engine._worker)
            engine._access.store.subscribe(lambda topics, n=n: connected.add(n))
        client = await stack.enter_async_context(tercet.open_client(url))
        while len(connected) < count:
            await client.start("unserved")
        await until(lambda: len(roster.read_all(client._access.store)) == count)
        for each in workers:
            await each.fleet.read_roster()
        yield workers, client


def wait_for_ever(monkeypatch):
    for name in "_WAIT", "_LONGEST_WAIT":
        monkeypatch.setattr(standby, name, 1e6)


async def test_one_worker_asks_for_a_new_run_and_the_others_stand_down(network_url, monkeypatch):
    wait_for_ever(monkeypatch)
    async with workers_that_never_poll(network_url, 3) as (workers, client):
        asked = []
        for each in workers:
            look = each._standby._look_for_work
            each._standby._look_for_work = lambda look=look: (asked.append(1), look())
        # Its own writes reach a worker directly, so it may hear later that its run had been due.
        runs, taken = set(), {each: set() for each in workers}
        for each in workers:

            def load(row, *args, load=each.load, own=taken[each], **options):
                own.add(row.id)
                load(row, *args, **options)

            each.load = load
        for _ in range(6):
            run = await client.start(job)
            await run.result()
            runs.add(run.id)
        await until(lambda: not any(it._standby._unclaimed & runs - taken[it] for it in workers))
    # Each may also ask for the runs by which the listeners were found to be connected.
    assert 1 <= len(asked) <= 6 + len(workers)


@pytest.mark.parametrize("others", ["are gone", "serve another queue"])
async def test_a_run_starts_with_no_poll_if_the_others(others, redis_url, monkeypatch):
    if others != "are gone":
        wait_for_ever(monkeypatch)
    async with workers_that_never_poll(redis_url, 1) as ([worker], client):
        [listed] = await client.workers()
        if others != "are gone":
            listed = attrs.evolve(listed, queues=["other"])
        copies = [attrs.evolve(listed, id=f"{n}") for n in range(50)]
        await client._access.write([Put(roster.PREFIX + it.id, dump_record(it)) for it in copies])
        await worker.fleet.read_roster()
        for _ in range(2):
            await client.run(job)
