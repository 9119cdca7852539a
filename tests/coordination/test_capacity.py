"""A channel's capacity and type hold however it is named, and never make a wait hopeless."""

import enum
import functools

import anyio
import attrs
import pytest
import trio

import tercet
from tercet import Channel, messages, task, workflow
from tercet._dsl.discovery import channels_of
from tercet.graph import StateGraph
from tercet.testing import open_test_engine
from tests.coordination import elsewhere
from tests.support.ci import check_recovery

pytestmark = pytest.mark.anyio

go = Channel("go", bool)
by_purpose = {"work": [Channel("jobs", int, 0)]}


class Base:
    jobs = Channel("jobs", int, 0)


class Queues(Base):
    async def take(self):
        return await self.jobs.receive()


@attrs.frozen
class Settings:
    inbox: Channel


class Kinds(enum.Enum):
    JOBS = Channel("jobs", int, 0)


settings = Settings(Channel("jobs", int, 0))
take = functools.partial(tercet.wait_for, Channel("jobs", int, 0))


async def imports_late():
    from tests.coordination.elsewhere import jobs

    return await jobs.receive()


@workflow
async def called():
    return await elsewhere.next_job()


SPELLINGS = {
    "module": lambda: elsewhere.jobs.receive(),
    "helper in another module": lambda: elsewhere.next_job(),
    "class attribute": lambda: Queues.jobs.receive(),
    "method": lambda: Queues().take(),
    "dict": lambda: by_purpose["work"][0].receive(),
    "object": lambda: settings.inbox.receive(),
    "enum": lambda: Kinds.JOBS.value.receive(),
    "default": lambda channel=elsewhere.jobs: channel.receive(),
    "partial": lambda: take(),
    "late import": lambda: imports_late(),
    "called workflow": lambda: called(),
}


def reader(receive):
    @workflow
    async def main():
        await go.receive()
        return await receive()

    return main


async def is_a_rendezvous_of_ints(run):
    with pytest.raises(tercet.CodecError, match="jobs"):
        await run.send("jobs", "many")
    with anyio.move_on_after(0.05) as scope:
        await run.send("jobs", 1)
    return scope.cancelled_caught


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_a_client_without_the_code_knows_a_channel_before_the_run_starts(
    spelling, sqlite_url
):
    async with tercet.open_client(sqlite_url) as one, tercet.open_client(sqlite_url) as other:
        started = await one.start(reader(SPELLINGS[spelling]))
        assert await is_a_rendezvous_of_ints(await other.get(started.id))


async def test_a_run_started_by_name_has_the_channels_that_a_worker_told_of(store_url):
    async with tercet.open_engine(store_url, [called]):
        pass
    async with tercet.open_client(store_url) as client:
        assert await is_a_rendezvous_of_ints(await client.start("called"))


async def test_a_run_started_before_any_worker_gets_its_channels_from_the_first(sqlite_url):
    main = reader(elsewhere.next_job)
    async with tercet.open_client(sqlite_url) as client:
        run = await client.start("main")
        async with tercet.open_engine(sqlite_url, [main]):
            await run.wait_idle()
        assert await is_a_rendezvous_of_ints(run)


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_channel_that_the_code_makes_is_known_from_then_on(place, store_url):
    async def main(name):
        jobs = Channel(name, int, 0)
        await go.receive()
        return await jobs.receive()

    async with tercet.open_engine(store_url) as engine, tercet.open_client(store_url) as client:
        run = await client.get((await engine.start(place(main), "jobs")).id)
        await run.wait_idle()
        assert await is_a_rendezvous_of_ints(run)
        await run.send(go, True)
        await run.send("jobs", 2)
        assert await run.result() == 2


async def test_of_two_channels_with_one_name_the_one_in_use_counts():
    inboxes = {"text": Channel("jobs", str), "number": Channel("jobs", int, 0)}

    @workflow
    async def main(kind):
        wanted = messages(inboxes[kind])
        await go.receive()
        return await tercet.wait_any(wanted)

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(main, "number")
        await run.wait_idle()
        assert await is_a_rendezvous_of_ints(run)


async def test_a_graph_has_the_channels_of_its_nodes():
    async def node(state):
        await elsewhere.next_job()

    graph = StateGraph().add_node(node).set_entry_point("node").compile()
    async with tercet.open_client(":memory:") as client:
        assert await is_a_rendezvous_of_ints(await client.start(graph, {}))


async def test_a_childs_channels_are_not_its_parents():
    @workflow
    async def parent():
        await tercet.spawn(called)

    assert channels_of(parent).described == {}


@pytest.mark.parametrize("within", [False, True])
async def test_a_run_that_sends_by_name_waits_for_room(within):
    child_workflow = reader(elsewhere.next_job)

    @workflow
    async def other_run():
        child = await tercet.spawn(child_workflow)
        with pytest.raises(tercet.CodecError, match="jobs"):
            await child.send("jobs", "many")
        with trio.move_on_after(5) as scope:
            await child.send("jobs", 1)
        return scope.cancelled_caught

    @task
    async def send_by_name():
        await tercet.send("made", 1)

    @workflow
    async def same_run():
        made = Channel("made", int, 0)
        with trio.move_on_after(5) as scope:
            await send_by_name()
        return scope.cancelled_caught and not await tercet.wait_for(made, count=0, max_count=1)

    async with open_test_engine() as engine:
        assert await engine.run(same_run if within else other_run) is True


async def four(a, b):
    return await tercet.wait_for(a, count=4)


async def filtered(a, b):
    return [*await tercet.wait_for(a, where=lambda n: n == 3), *await tercet.wait_for(a, count=3)]


async def both(a, b):
    ready = await tercet.wait_all(messages(a, count=3), b)
    return [*ready[a], *ready[b]]


#: What is waited for, the channel that each of the numbers 0 to 3 is sent on, and the result.
WAITS = [
    (four, "aaaa", [0, 1, 2, 3]),
    (filtered, "aaaa", [3, 0, 1, 2]),
    (both, "aaab", [0, 1, 2, 3]),
]


@pytest.mark.parametrize("capacity", [0, 2])
@pytest.mark.parametrize(("wait", "order", "expected"), WAITS)
@pytest.mark.parametrize("sender", ["branch", "task", "parent", "client"])
@pytest.mark.slow
async def test_a_wait_for_more_than_fits_is_met(
    sender, wait, order, expected, capacity, sqlite_url
):
    channels = {name: Channel(name, int, capacity) for name in "ab"}

    async def produce(to=None):
        for number, name in enumerate(order):
            await channels[name].send(number, to=to)

    @workflow
    async def consume():
        return await wait(*channels.values())

    @workflow
    async def main():
        if sender == "parent":
            child = await tercet.spawn(consume)
            await produce(child.id)
            return await child.result()
        return (await tercet.gather(consume(), (task(produce) if sender == "task" else produce)()))[
            0
        ]

    if sender != "client":
        assert (await check_recovery(main)).result == expected
        return
    async with tercet.open_engine(sqlite_url) as engine, tercet.open_client(sqlite_url) as client:
        run = await client.get((await engine.start(consume)).id)
        with anyio.fail_after(30):
            for number, name in enumerate(order):
                await run.send(name, number)
            assert await run.result() == expected


@pytest.mark.sampled("anyio_backend")
async def test_a_wait_makes_no_more_room_than_it_needs():
    a, b = Channel("a", int, 1), Channel("b", int)

    @workflow
    async def main():
        sent = []

        async def produce():
            for number in range(10):
                await a.send(number)
                sent.append(number)

        with trio.move_on_after(5):
            await tercet.gather(tercet.wait_all(messages(a, count=2), b), produce())
        return sent

    assert (await check_recovery(main)).result == [0, 1, 2]
