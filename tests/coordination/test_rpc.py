import anyio
import pytest

import tercet
from tercet import Channel, task, workflow
from tercet.testing import open_test_engine
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

done = Channel("done", bool)


@task
async def price(item: str) -> int:
    return {"tea": 3, "cake": 5}[item]


async def shop():
    cart = []

    def total() -> int:
        return sum(cart)

    def broken():
        raise ValueError("no")

    async def add(item: str) -> int:
        cart.append(await price(item))
        return len(cart)

    async with tercet.open_rpc(total, broken, add):
        await done.receive()
    return cart


async def test_updates_happen_once_and_queries_see_them(survives):
    async def drive(run):
        assert await run.call("add", "tea") == 1
        assert await run.call("add", "cake") == 2
        assert await run.call("total") == 8
        await run.send(done, True)

    assert await survives(shop, drive=drive) == [3, 5]


async def test_a_handlers_error_goes_to_its_caller_and_the_run_goes_on(place):
    async with open_test_engine() as engine:
        run = await engine.start(place(shop))
        with pytest.raises(KeyError, match="soup"):
            await run.call("add", "soup")
        with pytest.raises(ValueError, match="no"):
            await run.call("broken")
        with pytest.raises(tercet.CodecError, match="item"):
            await run.call("add", 7)
        with pytest.raises(TypeError, match="total"):
            await run.call("total", 1)
        with pytest.raises(tercet.UnknownName, match="add, broken, total"):
            await run.call("tota")
        await run.send(done, True)
        assert await run.result() == []
        with pytest.raises(tercet.RunFinished):
            await run.call("total")


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_client_calls_an_unloaded_run_and_a_query_leaves_no_entry(store_url, place):
    async with (
        tercet.open_engine(store_url, idle=0) as engine,
        tercet.open_client(store_url) as client,
    ):
        run = await client.get((await engine.start(place(shop))).id)
        await run.wait_idle()
        await until(lambda: not engine._worker.runs)
        assert await run.call("add", "cake") == 1
        await run.wait_idle()
        await until(lambda: not engine._worker.runs)
        before = await run.history()
        assert await run.call("total") == 5
        assert await run.history() == before


async def test_a_query_cannot_change_what_a_replay_sees():
    @workflow
    async def main():
        def sneaky():
            return tercet.random().random()

        async with tercet.open_rpc(sneaky):
            await done.receive()

    async with open_test_engine() as engine:
        with pytest.raises(tercet.UsageError, match="only reads"):
            await (await engine.start(main)).call("sneaky")


async def test_an_update_cut_short_by_cancellation_tells_its_caller():
    @workflow
    async def main():
        async def slow():
            await done.send(True)
            await tercet.sleep(1000)

        async def serve():
            async with tercet.open_rpc(slow):
                await tercet.sleep(1000)

        await tercet.race(serve(), done.receive())
        await tercet.sleep(1000)

    async with open_test_engine() as engine:
        with pytest.raises(tercet.RunCancelled, match="slow"):
            await (await engine.start(main)).call("slow")


@pytest.mark.sampled("anyio_backend")
async def test_a_call_id_runs_its_update_once_through_any_crash(survives):
    async def drive(run):
        replies = [await run.call("add", "tea", call_id=each) for each in "aaba"]
        assert replies == [1, 1, 2, 1]
        await run.send(done, True)

    assert await survives(shop, drive=drive) == [3, 3]


@pytest.mark.sampled("anyio_backend")
async def test_a_call_id_gives_one_reply_to_all_who_use_it_until_the_purge(store_url):
    main = workflow(shop)
    async with tercet.open_client(store_url) as client:
        run = await client.start(main)
        with anyio.move_on_after(0.1):
            await run.call("add", "cake", call_id="gave up")
        async with tercet.open_engine(store_url, [main]) as engine:
            assert await run.call("add", "cake", call_id="gave up") == 1
            handles = [run, await engine.get(run.id)] * 3
            calls = (each.call("add", "tea", call_id="raced") for each in handles)
            assert await tercet.gather(*calls) == [2] * 6
            with pytest.raises(KeyError, match="soup"):
                await run.call("add", "soup", call_id="failed")
            await run.send(done, True)
            assert await run.result() == [5, 3]
        assert await run.call("add", "tea", call_id="raced") == 2
        with pytest.raises(KeyError, match="soup"):
            await run.call("add", "soup", call_id="failed")
        with pytest.raises(tercet.RunConflict, match="other arguments"):
            await run.call("add", "cake", call_id="raced")
        with pytest.raises(tercet.RunFinished):
            await run.call("add", "tea", call_id="new")
        assert await client.purge(0) == 1
        assert [each for each in client._access.store.documents("") if each.run] == []


async def test_a_call_id_that_found_no_handler_can_be_used_again():
    @workflow
    async def opens_late():
        await done.receive()
        return await shop()

    async with open_test_engine() as engine:
        run = await engine.start(opens_late)
        with pytest.raises(tercet.UnknownName):
            await run.call("add", "tea", call_id="a")
        await run.send(done, True)
        assert [await run.call("add", "tea", call_id="a") for _ in range(2)] == [1, 1]
