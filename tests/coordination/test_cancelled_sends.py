"""Either a sender sees its cancellation and the message is never delivered, or it returns."""

import asyncio
import random
import threading

import anyio
import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.stores import MemoryStore
from tercet.stores._protocol import Post
from tercet.testing import open_test_engine
from tests.support.ci import check_recovery
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

go = Channel("go", bool)
handoff = Channel("handoff", int, 0)
numbers = Channel("numbers", int)


@workflow
async def collect(name: str, capacity: int | None = None, wait: bool = False):
    if wait:
        await go.receive()
    return [number async for number in Channel(name, int, capacity)]


async def gives_up(run, *message):
    """Send, and cancel once the offer is stored."""
    store = run._access.store
    before = store.get([run.id])[run.id].mail
    async with anyio.create_task_group() as group:
        group.start_soon(run.send, *message)
        await until(lambda: store.get([run.id])[run.id].mail > before)
        group.cancel_scope.cancel()


@pytest.mark.parametrize("capacity", [None, 0, 1])
@pytest.mark.sampled("anyio_backend")
async def test_exactly_the_sends_that_returned_are_delivered(capacity, store_url):
    rng, sent, channel = random.Random(0), [], Channel("pipe", int, capacity)
    async with tercet.open_engine(store_url) as engine, tercet.open_client(store_url) as client:
        run = await client.get((await engine.start(collect, "pipe", capacity)).id)
        for number in range(30):
            with anyio.move_on_after(rng.choice([0.002, 0.01, 0.05]) * rng.random()):
                await run.send(channel, number, rng.choice([None, str(number)]))
                sent.append(number)
        await run.close(channel)
        assert await run.result() == sent


async def test_a_cancelled_send_needs_no_worker_and_frees_its_id(store_url):
    async with tercet.open_client(store_url) as client:
        run = await client.start(collect, "handoff", 0)
        await gives_up(run, handoff, 1, "m")
        await gives_up(run, handoff, 2, "m")
        async with tercet.open_engine(store_url, [collect]):
            await run.send(handoff, 3, "m")
            await run.send(handoff, 4, "m")
            await run.close(handoff)
            assert await run.result() == [3]


async def test_a_sender_is_not_let_down_by_another_with_its_id_that_gives_up(sqlite_url):
    async with tercet.open_engine(sqlite_url) as engine, anyio.create_task_group() as group:
        run = await engine.start(collect, "handoff", 0, True)

        async def patient():
            await run.send(handoff, 1, "m")
            await run.close(handoff)

        group.start_soon(patient)
        await until(lambda: engine._access.store.get([run.id])[run.id].mail)
        with anyio.move_on_after(0.2) as scope:
            await run.send(handoff, 1, "m")
        assert scope.cancelled_caught
        await run.send(go, True)
        assert await run.result() == [1]


class SlowStore(MemoryStore):
    """Holds up each post until it is let through."""

    medium = "network"

    def __init__(self):
        super().__init__()
        self.posting, self.let_through = threading.Event(), threading.Event()

    def write(self, batches, *, wait=True):
        if any(isinstance(each, Post) for batch in batches for each in batch):
            self.posting.set()
            self.let_through.wait(30)
        return super().write(batches)


@pytest.mark.parametrize("how", ["send", "start_or_send"])
async def test_a_send_that_is_cancelled_during_its_write_returns(how):
    store, returned = SlowStore(), []
    async with tercet.open_client(store) as client, anyio.create_task_group() as group:
        run = await client.start(collect, "numbers", key="k")

        async def send():
            if how == "send":
                await run.send(numbers, 1)
            else:
                await client.start_or_send(collect, "numbers", key="k", channel=numbers, value=1)
            returned.append(True)
            await anyio.sleep_forever()

        group.start_soon(send)
        await until(store.posting.is_set)
        group.cancel_scope.cancel()
        threading.Timer(0.05, store.let_through.set).start()
    assert returned and len(store.read(run.id, messages=0).messages) == 1


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("how", ["cancel", "timeout"])
async def test_asyncios_own_cancellation_is_put_off_and_not_lost(how, anyio_backend):
    store, log = SlowStore(), []
    async with tercet.open_client(store) as client:
        run = await client.start(collect, "numbers")
        timeout = asyncio.timeout(None)

        async def send():
            async with timeout:
                await run.send(numbers, 1)
            log.append("sent")
            await asyncio.sleep(0.05)
            log.append("went on")

        sender = asyncio.create_task(send())
        await until(store.posting.is_set)
        sender.cancel() if how == "cancel" else timeout.reschedule(0)
        await asyncio.sleep(0.02)
        store.let_through.set()
        await asyncio.wait([sender])
    assert log == (["sent"] if how == "cancel" else ["sent", "went on"])
    assert sender.cancelled() == (how == "cancel")


async def test_a_send_that_ended_with_its_run_is_not_delivered_by_a_retry():
    attempts = []

    @task
    async def fails_once():
        attempts.append(1)
        if len(attempts) == 1:
            raise ValueError("not yet")

    @workflow
    async def main():
        await go.receive()
        await fails_once()
        return await handoff.receive()

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(main)

        async def send():
            with pytest.raises(tercet.RunFinished):
                await run.send(handoff, 1)

        async with anyio.create_task_group() as group:
            group.start_soon(send)
            await until(lambda: engine._access.store.get([run.id])[run.id].mail)
            await run.send(go, True)
        await run.retry()
        await run.send(handoff, 2)
        assert await run.result() == 2


async def test_a_send_that_a_failure_cancelled_is_made_again_by_a_retry():
    attempts = []

    @task
    async def fails_once():
        await tercet.sleep(5)
        attempts.append(1)
        if len(attempts) == 1:
            raise ValueError("not yet")

    @workflow
    async def main(to):
        await tercet.gather(handoff.send(1, to=to), fails_once())
        await handoff.close(to=to)

    async with open_test_engine() as engine:
        receiver = await engine.start(collect, "handoff", 0, True)
        sender = await engine.start(main, receiver.id)
        with pytest.raises(ValueError, match="not yet"):
            await sender.result()
        await sender.retry()
        await receiver.send(go, True)
        assert await receiver.result() == [1]


@pytest.mark.parametrize("to_child", [False, True])
@pytest.mark.sampled("anyio_backend")
async def test_a_task_that_is_cancelled_as_its_message_is_read_has_sent_it(to_child):
    sent = set()

    @task
    async def offer(to):
        for number in range(3):
            await handoff.send(number, to=to)
            sent.add(number)

    @workflow
    async def read_one(parent):
        got = [await handoff.receive()]
        await go.send(True, to=parent)
        await tercet.sleep(10)
        return got + await tercet.wait_for(handoff, count=0, max_count=3)

    @workflow
    async def main():
        me = tercet.info().run_id
        child = await tercet.spawn(read_one, me) if to_child else None

        async def offer_until_told():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(offer, child and child.id)
                await go.receive()
                nursery.cancel_scope.cancel()

        return (await tercet.gather(child.result() if child else read_one(me), offer_until_told()))[
            0
        ]

    assert (await check_recovery(main)).result == [0] == list(sent)


async def test_a_closed_channel_refuses_a_new_message_id_and_takes_a_repeat(store_url):
    @workflow
    async def main():
        await numbers.receive()
        numbers.close()
        await go.receive()

    async with tercet.open_engine(store_url) as engine:
        run = await engine.start(main)
        await run.send(numbers, 1, "first")
        await run.wait_idle()
        await run.send(numbers, 1, "first")
        with pytest.raises(tercet.ChannelClosed):
            await run.send(numbers, 2, "second")
