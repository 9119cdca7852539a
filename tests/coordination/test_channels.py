import anyio
import attrs
import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.testing import open_test_engine
from tests.support.ci import check_recovery
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

numbers = Channel("numbers", int)
approval = Channel("approval", bool)


@attrs.frozen
class Order:
    item: str
    count: int = 1


orders = Channel("orders", Order)


async def test_a_message_sent_before_the_receive_is_received_once(survives):
    async def late_reader():
        await tercet.sleep(60)
        first = await numbers.receive()
        ready = await tercet.wait_any(numbers, tercet.after(5))
        return first, ready[numbers]

    async def drive(run):
        await run.send(numbers, 7)

    assert await survives(late_reader, drive=drive) == (7, [])


@pytest.mark.sampled("anyio_backend")
async def test_messages_from_outside_arrive_once_and_in_order(survives):
    async def collect():
        return [number async for number in numbers]

    async def drive(run):
        for number in range(5):
            await run.send(numbers, number)
            await run.wait_idle()
        await run.close(numbers)

    assert await survives(collect, drive=drive) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("capacity", [0, 2, None])
@pytest.mark.sampled("anyio_backend")
async def test_a_sender_within_a_run_gets_no_further_ahead_than_the_capacity(capacity, survives):
    pipe = Channel("pipe", int, capacity)

    async def pump():
        sent = []

        async def produce():
            for number in range(4):
                await pipe.send(number)
                sent.append(number)
            pipe.close()

        async def consume():
            return [number async for number in pipe]

        async def consume_later():
            await tercet.sleep(10)
            return len(sent), await consume()

        return (await tercet.gather(produce(), consume_later()))[1]

    ahead = {0: 0, 2: 2, None: 4}[capacity]
    async with open_test_engine() as engine:
        assert await engine.run(workflow(pump)) == (ahead, [0, 1, 2, 3])
    await survives(pump, check=lambda result: result[1] == [0, 1, 2, 3])


@pytest.mark.sampled("anyio_backend")
async def test_a_task_and_its_workflow_share_channels():
    pipe = Channel("pipe", int, 0)

    @task
    async def produce():
        for number in range(3):
            await pipe.send(number)
        await pipe.close()

    @task
    def consume_in_a_thread():
        return [tercet.from_thread(numbers.receive) for _ in range(3)]

    @workflow
    async def relay():
        async def forward():
            async for number in pipe:
                await numbers.send(10 * number)

        return (await tercet.gather(consume_in_a_thread(), produce(), forward()))[0]

    assert (await check_recovery(relay)).result == [0, 10, 20]


@pytest.mark.parametrize("capacity", [0, 2])
@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_sender_outside_waits_for_room(capacity, by_name, store_url):
    pipe = Channel("pipe", int, capacity)

    @workflow
    async def slow_reader():
        await approval.receive()
        return await tercet.gather(*(pipe.receive() for _ in range(4)), limit=1)

    sent = []

    async def produce(run):
        for number in range(4):
            await run.send("pipe" if by_name else pipe, number)
            sent.append(number)

    async with (
        tercet.open_engine(store_url) as engine,
        tercet.open_client(store_url) as client,
        anyio.create_task_group() as group,
    ):
        run = await engine.start(slow_reader)
        group.start_soon(produce, await client.get(run.id))
        await until(lambda: engine._access.store.get([run.id])[run.id].seen == capacity + 1)
        assert len(sent) == capacity
        await run.send(approval, True)
        assert await run.result() == [0, 1, 2, 3]
    assert sent == [0, 1, 2, 3]


@pytest.mark.parametrize("capacity", [0, 1, None])
@pytest.mark.sampled("anyio_backend")
async def test_a_sender_in_another_run_waits_for_room(capacity, survives):
    pipe = Channel("pipe", int, capacity)

    @workflow
    async def reader():
        await tercet.sleep(1000)
        return [number async for number in pipe]

    async def writer():
        child = await tercet.spawn(reader)
        for number in range(3):
            await pipe.send(number, to=child.id)
        early = child not in await tercet.wait_any(child, tercet.after(500)) or None
        await pipe.close(to=child.id)
        return early, await child.result()

    @workflow
    async def timed_writer():
        child, began, times = await tercet.spawn(reader), trio.current_time(), []
        for number in range(3):
            await child.send(pipe, number)
            times.append(trio.current_time() - began > 900)
        return times

    assert await survives(writer) == (True, [0, 1, 2])
    async with open_test_engine() as engine:
        free = 3 if capacity is None else capacity
        assert await engine.run(timed_writer) == [False] * free + [True] * (3 - free)


@pytest.mark.sampled("anyio_backend")
async def test_a_cancelled_send_is_not_delivered():
    pipe = Channel("pipe", str, 0)

    @workflow
    async def reader():
        await approval.receive()
        return await pipe.receive()

    @workflow
    async def writer():
        child = await tercet.spawn(reader)
        with trio.move_on_after(5):
            await child.send(pipe, "gave up")
        with trio.move_on_after(5):
            await pipe.send("gave up")
        await child.send(approval, True)
        await child.send(pipe, "meant it")
        return await child.result(), (await tercet.wait_any(pipe, tercet.after(1)))[pipe]

    assert (await check_recovery(writer)).result == ("meant it", [])

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(reader)
        with anyio.move_on_after(0.05):
            await run.send(pipe, "gave up")
        await run.send(approval, True)
        await run.send(pipe, "meant it")
        assert await run.result() == "meant it"


@pytest.mark.sampled("anyio_backend")
async def test_a_reader_that_cancels_its_sender_does_not_unsend_the_message():
    pipe = Channel("pipe", int, 0)

    @workflow
    async def rendezvous():
        log = []

        async def offer():
            await pipe.send(1)
            log.append("sent")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(offer)
            log.append(await pipe.receive())
            nursery.cancel_scope.cancel()
        return log

    assert (await check_recovery(rendezvous)).result == [1, "sent"]


async def test_a_wait_blocks_only_its_own_branch_and_a_lost_race_consumes_nothing():
    @task
    async def one_second():
        await tercet.sleep(1)
        return "task"

    @workflow
    async def racing():
        began = trio.current_time()
        with trio.move_on_after(4 * 3600):
            winner = await tercet.race(one_second(), numbers.receive())
        return winner, round(trio.current_time() - began), await numbers.receive()

    async with open_test_engine() as engine:
        run = await engine.start(racing)
        await engine.advance(2)
        await run.send(numbers, 5)
        assert await run.result() == ("task", 1, 5)


async def test_a_message_id_is_taken_once_by_each_run(store_url):
    @workflow
    async def collect():
        return [number async for number in numbers]

    async with tercet.open_engine(store_url) as engine:
        one, two = await engine.start(collect), await engine.start(collect)
        await one.send(numbers, 1, message_id="m")
        await one.send(numbers, 2, message_id="m")
        await one.wait_idle()
        await one.send(numbers, 3, message_id="m")
        await two.send(numbers, 4, message_id="m")
        for run in (one, two):
            await run.close(numbers)
        assert (await one.result(), await two.result()) == ([1], [4])
        await one.send(numbers, 1, message_id="m")
        with pytest.raises(tercet.RunFinished):
            await one.send(numbers, 5)


async def test_a_closed_channel_refuses_sends_and_keeps_what_it_has(survives):
    async def closing():
        await numbers.send(1)
        numbers.close()
        with pytest.raises(tercet.ChannelClosed):
            await numbers.send(2)
        with pytest.raises(tercet.ChannelClosed):
            await tercet.wait_for(numbers, count=2)
        first = await numbers.receive()
        with pytest.raises(tercet.ChannelClosed):
            await numbers.receive()
        return first, list(await tercet.wait_any(numbers, approval))

    async def main():
        first, ready = await closing()
        return first, ready == [approval]

    async def drive(run):
        await run.wait_idle()
        with pytest.raises(tercet.ChannelClosed):
            await run.send(numbers, 3)
        await run.send(approval, True)

    assert await survives(main, drive=drive) == (1, True)


@workflow
async def take_order():
    return await orders.receive()


@pytest.mark.parametrize("channel", [orders, "orders"])
async def test_a_sender_is_told_of_a_wrong_type_or_name_and_the_run_is_unharmed(
    channel, sqlite_url
):
    async with tercet.open_engine(sqlite_url) as engine, tercet.open_client(sqlite_url) as client:
        started = await engine.start(take_order)
        run = await client.get(started.id)
        with pytest.raises(tercet.CodecError, match="orders"):
            await run.send(channel, 42)
        with pytest.raises(tercet.UnknownName, match="Did you mean 'orders'"):
            await run.send("odrers", Order("tea"))
        await run.send(channel, Order("tea"))
        assert await run.result() == Order("tea")


async def test_a_run_is_told_of_a_misspelled_channel_of_another(survives):
    async def parent():
        child = await tercet.spawn(take_order)
        with pytest.raises(tercet.UnknownName, match="Did you mean 'orders'"):
            await child.send("odrers", Order("tea"))
        with pytest.raises(tercet.UnknownName, match="Did you mean 'orders'"):
            await Channel("odrers").close(to=child.id)
        await child.send("orders", Order("tea"))
        return await child.result()

    assert await survives(parent) == Order("tea")


async def test_a_client_is_told_that_it_closes_a_misspelled_channel():
    async with open_test_engine() as engine:
        run = await engine.start(take_order)
        with pytest.raises(tercet.UnknownName, match="Did you mean 'orders'"):
            await run.close("odrers")


async def test_plain_json_becomes_the_channels_type():
    async with open_test_engine() as engine:
        run = await engine.start(take_order)
        await run.send("orders", {"item": "tea", "count": 2})
        assert await run.result() == Order("tea", 2)


async def test_a_wrong_type_that_the_sender_could_not_know_is_set_aside(caplog):
    @workflow
    async def dynamic(name):
        await approval.receive()
        return await Channel(name, int).receive()

    async with open_test_engine() as engine:
        run = await engine.start(dynamic, "votes")
        await run.send("votes", "many")
        await run.send("votes", 3)
        await run.send(approval, True)
        assert await run.result() == 3
        (rejected,) = (entry for entry in await run.history() if entry.kind == "rejected")
    assert rejected.data[:2] == ["votes", "many"]
    assert "wrong type" in caplog.text


@pytest.mark.sampled("anyio_backend")
async def test_sending_to_a_missing_or_finished_run_raises_in_the_sender(survives):
    @workflow
    async def brief():
        pass

    async def sender():
        with pytest.raises(tercet.RunNotFound):
            await numbers.send(1, to="nobody")
        child = await tercet.spawn(brief)
        await child.result()
        with pytest.raises(tercet.RunFinished):
            await child.send(numbers, 1)
        return "unharmed"

    assert await survives(sender) == "unharmed"


async def test_too_many_unread_messages_are_refused_and_none_is_lost(monkeypatch):
    monkeypatch.setattr(tercet.limits, "unread_messages", 3)

    @workflow
    async def later():
        await tercet.sleep(60)
        return await tercet.wait_for(numbers, max_count=10)

    async with open_test_engine() as engine:
        run = await engine.start(later)
        for number in range(3):
            await run.send(numbers, number)
        with pytest.raises(tercet.LimitExceeded, match="unread_messages"):
            await run.send(numbers, 3)
        assert await run.result() == [0, 1, 2]


@pytest.mark.parametrize(
    "make", [lambda: Channel(""), lambda: Channel("$calls"), lambda: Channel("x", int, -1)]
)
async def test_a_bad_channel_is_refused(make):
    with pytest.raises(tercet.InvalidArgument, match="channel's"):
        make()
