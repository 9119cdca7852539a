import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.stores import MemoryStore
from tercet.testing import open_test_engine
from tests.support.ci import check_recovery

pytestmark = pytest.mark.anyio

inbox = Channel("inbox", str)


class Refused(Exception):
    def __init__(self, *, code):
        super().__init__(f"refused with {code}")
        self.code = code


@workflow
async def square(number: int) -> int:
    await tercet.sleep(number)
    if number < 1:
        raise Refused(code=number)
    return number * number


@workflow
async def forever():
    await inbox.receive()


@pytest.mark.sampled("anyio_backend")
async def test_children_start_exactly_once_and_pass_back_results_and_errors(survives):
    async def parent():
        children = [await tercet.spawn(square, number) for number in (3, 2, 0)]
        with pytest.raises(Refused) as caught:
            await children[2].result()
        return [await children[0].result(), await children[1].result(), caught.value.code]

    async def drive(run):
        await run.result()
        assert len(await run._client.list(parent=run.id)) == 3

    assert await survives(parent, drive=drive) == [9, 4, 0]


async def test_parent_and_child_exchange_messages(survives):
    @workflow
    async def echo(parent_id):
        await inbox.send((await inbox.receive()).upper(), to=parent_id)

    async def parent():
        child = await tercet.spawn(echo, tercet.info().run_id)
        await child.send(inbox, "ping")
        return await inbox.receive()

    assert await survives(parent) == "PING"


@pytest.mark.sampled("anyio_backend")
async def test_a_cancelled_child_cleans_up_before_its_parent_hears(survives):
    @workflow
    async def careful(parent_id):
        try:
            await inbox.send("started", to=parent_id)
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await inbox.send("cleaned up", to=parent_id)

    async def parent():
        child = await tercet.spawn(careful, tercet.info().run_id)
        await inbox.receive()
        await child.cancel()
        with pytest.raises(tercet.RunCancelled):
            await child.result()
        return await tercet.wait_for(inbox, count=0, max_count=5)

    assert await survives(parent) == ["cleaned up"]


@pytest.mark.parametrize("how", ["return", "raise", "cancel"])
async def test_a_child_ends_with_its_parent_unless_it_is_detached(how):
    @workflow
    async def parent():
        await tercet.spawn(forever, run_id="bound")
        await tercet.spawn(forever, run_id="free", detach=True)
        if await inbox.receive() == "raise":
            raise Refused(code=1)

    async with open_test_engine() as engine:
        run = await engine.start(parent)
        await run.wait_idle()
        await (run.cancel() if how == "cancel" else run.send(inbox, how))
        with pytest.raises(tercet.RunCancelled):
            await (await engine.get("bound")).result()
        assert await (await engine.get("free")).wait_idle() == "waiting"


async def test_a_child_is_recovered_though_only_its_parent_is_listed():
    @workflow
    async def parent():
        return await (await tercet.spawn(forever, run_id="child")).result()

    store = MemoryStore()
    async with tercet.open_engine(store) as engine:
        await (await engine.start(parent, run_id="parent")).wait_idle()
    async with tercet.open_engine(store, [parent]) as engine:
        await (await engine.get("child")).send(inbox, "go")
        assert await (await engine.get("parent")).result() is None


async def test_a_child_on_another_queue_waits_for_a_worker_of_that_queue():
    @task
    async def where():
        return "elsewhere"

    @workflow
    async def heavy():
        return await where()

    @workflow
    async def parent():
        return await (await tercet.spawn(heavy, run_id="child", queue="gpu")).result()

    store = MemoryStore()
    async with tercet.open_engine(store) as engine:
        run = await engine.start(parent)
        await run.wait_idle()
        assert await (await engine.get("child")).status() == "pending"
        async with tercet.open_engine(store, [heavy], queues=["gpu"]):
            assert await run.result() == "elsewhere"


async def test_spawning_with_a_taken_id_or_wrong_arguments_raises_in_the_parent():
    @workflow
    async def parent():
        with pytest.raises(tercet.CodecError, match="number"):
            await tercet.spawn(square, "three")
        await tercet.spawn(square, 3, run_id=tercet.info().run_id)

    async with open_test_engine() as engine:
        with pytest.raises(tercet.RunConflict):
            await engine.run(parent)


async def test_tercet_run_executes_the_children_too(sqlite_url, anyio_backend_name):
    @workflow
    async def quick(number):
        return number + 1

    @workflow
    async def parent():
        children = [await tercet.spawn(quick, number) for number in range(3)]
        await tercet.wait_all(*children)
        return [await child.result() for child in children]

    assert tercet.run(parent, store=sqlite_url, backend=anyio_backend_name) == [1, 2, 3]


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.sampled("anyio_backend")
async def test_a_child_is_started_once_in_the_weaker_modes_too(durability):
    @workflow
    async def parent():
        return await (await tercet.spawn(square, 2)).result()

    async def drive(run):
        await run.result()
        assert len(await run._client.list(parent=run.id)) == 1

    assert (await check_recovery(parent, drive=drive, durability=durability)).result == 4


@pytest.mark.sampled("anyio_backend")
async def test_handles_and_channels_pass_between_a_workflow_and_its_tasks():
    @task
    async def launch(number: int) -> tercet.Child:
        return await tercet.spawn(square, number)

    @task
    async def report(child, channel):
        with pytest.raises(tercet.CodecError):
            await channel.send(0)
        await channel.send(str(await child.result()))

    @workflow
    async def parent():
        await report(await launch(3), inbox)
        return await inbox.receive()

    assert (await check_recovery(parent)).result == "9"
