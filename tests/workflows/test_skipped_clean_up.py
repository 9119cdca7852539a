"""A body that was cut short in its clean-up does not go on as if nothing had been undone."""

import anyio
import pytest

import tercet
from tercet import task, workflow
from tercet.stores import MemoryStore
from tests.support.waiting import until

pytestmark = pytest.mark.trio
REFUSED = "after it had called task 'release'.*may have undone task 'reserve'"


class Shop:
    """Its bank raises each of the errors in turn, and its first release never ends."""

    def __init__(self, errors=(OSError,), then=None, reserves=True, in_thread=False):
        self.effects, self.store = [], MemoryStore()
        outcomes = iter(errors)

        @task
        async def reserve():
            self.effects.append("reserve")

        @task
        async def release():
            self.effects.append("release")
            if self.effects.count("release") == 1:
                await anyio.sleep_forever()

        @task
        async def ship():
            self.effects.append("ship")

        def charge():
            if error := next(outcomes, None):
                raise error("the bank is down")

        @task(retry=tercet.Retry(initial=0))
        async def book():
            if reserves:
                await reserve()
            try:
                charge()
            except OSError:
                await release()
                raise
            if then == "ship":
                await ship()

        @task
        def book_in_thread():
            reserve()
            try:
                charge()
            except OSError:
                release()
                raise

        @workflow
        async def order():
            await (book_in_thread if in_thread else book)()

        self.order = order

    def open(self):
        return tercet.open_engine(self.store, [self.order], grace=0)

    async def stop_in_the_clean_up(self):
        async with self.open() as engine:
            await engine.start(self.order, run_id="r")
            await until(lambda: "release" in self.effects)


@pytest.mark.parametrize("options", [{}, {"then": "ship"}, {"in_thread": True}], ids=str)
async def test_a_body_that_does_not_fail_again_cannot_go_on(options):
    shop = Shop(**options)
    await shop.stop_in_the_clean_up()
    async with shop.open() as engine:
        run = await engine.get("r")
        with pytest.raises(tercet.TaskInterrupted, match=REFUSED):
            await run.result()
        with pytest.raises(tercet.UsageError, match="cannot be retried"):
            await run.retry()
    assert shop.effects == ["reserve", "release"]


async def test_a_fork_from_after_the_clean_up_cannot_go_on_either():
    shop = Shop(errors=[OSError, OSError])
    await shop.stop_in_the_clean_up()
    async with shop.open() as engine:
        run = await engine.get("r")
        with pytest.raises(OSError, match="the bank is down"):
            await run.result()
        assert shop.effects == ["reserve", "release", "release"]
        released = [each.seq for each in await run.history() if each.kind == "returned"][-1]
        with pytest.raises(tercet.TaskInterrupted, match=REFUSED):
            await (await run.fork(at=released)).result()


async def test_a_body_that_fails_in_another_way_is_not_retried():
    shop = Shop(errors=[OSError, KeyError])
    await shop.stop_in_the_clean_up()
    async with shop.open() as engine:
        with pytest.raises(KeyError, match="called task 'release' as it failed"):
            await (await engine.get("r")).result()


async def test_a_body_that_had_nothing_to_undo_goes_on():
    shop = Shop(then="ship", reserves=False)
    await shop.stop_in_the_clean_up()
    async with shop.open() as engine:
        await (await engine.get("r")).result()
    assert shop.effects == ["release", "ship"]
