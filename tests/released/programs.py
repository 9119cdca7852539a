"""The programs whose runs are kept beside this file. Do not edit them: add new ones.

While recording, `gate` never returns at the point where its run is to be left half finished.
"""

import dataclasses
import enum
import operator
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, TypedDict

import anyio
import trio

import tercet
from tercet import Channel, Retry, task, workflow
from tercet.graph import START, PostgresSaver, RedisSaver, Send, SqliteSaver, StateGraph, interrupt

recording = False
executed = []
#: For the encrypted store.
KEYS = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="

numbers = Channel("numbers", int)
pipe = Channel("pipe", str, 0)


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Parcel:
    weight: Decimal
    colour: Colour


class Refused(Exception):
    def __init__(self, *, code):
        super().__init__(f"refused with {code}")
        self.code = code


VALUES = [
    {(1, 2)},
    {1: "a", "1": b"\0"},
    2**70,
    "\ud800" + "long enough to be compressed " * 40,
    datetime(2030, 1, 1, tzinfo=UTC),
    Parcel(Decimal("1.50"), Colour.RED),
]


@task
async def once(label, value=None):
    executed.append((tercet.info().run_id, label))
    return value


@task
async def gate(point, stop):
    if point == stop:
        tercet.emit(tercet.info().idempotency_key)
    if recording and point == stop:
        await trio.sleep_forever()


@task(at_most_once=True)
async def risky(stop):
    await gate.function("at most once", stop)


@task(retry=Retry(attempts=2, initial=0.01))
def flaky():
    tercet.emit("token")
    raise Refused(code=tercet.info().attempt)


@task(retry=Retry(attempts=2, initial=7200, max_delay=7200, jitter=False))
async def slow_to_retry():
    if tercet.info().attempt == 1:
        raise Refused(code=0)


@workflow
async def inner(stop):
    first = await once("inner", 1)
    await trio.sleep(0.001)
    await gate("nested workflow", stop)
    return first


@task
async def outer(stop):
    total = await once("outer", 2) + await inner(stop)
    if stop == "waiting task":
        await numbers.receive()
    return total


@workflow
async def child(stop):
    await gate("child", stop)
    return await once("child", 4)


async def scheduling():
    """An order that depends on every rule of the scheduler, and that the journal pins."""
    order, lock, event = [], trio.Lock(), trio.Event()
    send, receive = trio.open_memory_channel(1)

    async def branch(name):
        try:
            async with lock:
                await send.send(name)
            await event.wait()
            order.append(name)
            await trio.sleep_forever()
        finally:
            order.append(name.upper())

    async with anyio.create_task_group() as group:
        for name in "abcd":
            group.start_soon(branch, name)
        order += [await receive.receive() for _ in range(4)]
        event.set()
        await trio.sleep(0.001)
        group.cancel_scope.cancel()
    return await once("scheduling", ["".join(order), tercet.random().random(), tercet.uuid4()])


@workflow
async def tour(stop, lap=0):
    if lap == 0:
        await numbers.send(-1)
        await tercet.restart(stop, 1, keep_history=True)
    log = [await numbers.receive(), await once("values", VALUES), tercet.patched("a change")]
    tercet.note("a note")
    tercet.emit(VALUES)
    await scheduling()
    await tercet.gather(once("left"), gate("task", stop), once("right"))
    try:
        await flaky()
    except Refused as error:
        log.append(error.code)
    try:
        await risky(stop)
        log.append(stop == "at most once")
    except tercet.TaskInterrupted:
        log.append(stop != "at most once")
    log.append(await outer(stop))
    log.append((await tercet.gather(pipe.send("handed over"), pipe.receive()))[1])
    pipe.close()
    with trio.move_on_after(0.01):
        await task(trio.sleep_forever)()
    log.append(await (await tercet.spawn(child, stop)).result())
    if stop == "retry":
        await slow_to_retry()
    if stop == "sleep":
        await trio.sleep(30 * 86400)
    if stop == "question":
        assert await tercet.ask(VALUES, bool)
    if stop == "message":
        updates = []

        async def add(item):
            updates.append(await once("update", item))

        async with tercet.open_rpc(add):
            received = await tercet.wait_for(Channel("late", int), count=2)
        assert (updates, received) == (["item"], [1, 2])
    return log


TOUR_RESULT = [-1, VALUES, True, 2, False, 3, "handed over", 4]
STOPS = [
    "task",
    "at most once",
    "nested workflow",
    "waiting task",
    "child",
    "retry",
    "sleep",
    "question",
    "message",
]


@task
async def fails_while_recording():
    if recording:
        raise Refused(code=500)


@workflow
async def fragile():
    await once("before")
    await fails_while_recording()
    return "mended"


@workflow
async def spinning():
    await once("before")
    while recording:
        await trio.sleep(0)
    return "mended"


@workflow
async def tidy(stop):
    try:
        await trio.sleep_forever()
    finally:
        with trio.CancelScope(shield=True):
            await gate("clean-up", stop)


WORKFLOWS = [tour, child, fragile, spinning, tidy]


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    ask: bool


def graph(scheduler, url):
    """A fan-out, a join, and a subgraph that calls a task and may be interrupted."""

    async def review(state):
        await once("review")
        return {"log": [interrupt("approve?") if state.get("ask") else "unasked"]}

    async def work(item):
        return {"log": [await once(item, item)]}

    sub = StateGraph(State).add_node("review", review).add_edge(START, "review").compile()
    builder = StateGraph(State)
    builder.add_node("work", work)
    builder.add_node("sub", sub)
    builder.add_conditional_edges(START, lambda state: [Send("work", x) for x in "xy"], ["work"])
    builder.add_edge("work", "sub")
    return builder.compile(checkpointer=saver_for(url), scheduler=scheduler, name=scheduler)


def saver_for(url):
    kinds = {"postgresql": PostgresSaver, "redis": RedisSaver}
    return kinds.get(url.split(":")[0], SqliteSaver)(url)


# The programs from here on have runs only from version 0.2.


@task
async def pack():
    tercet.publish_status("packing")
    await trio.sleep(0.3)


@workflow(limit=tercet.Limit("orders", concurrent=1, key=lambda tenant: tenant))
async def order(tenant):
    made = await once("made", [uuid.uuid4(), datetime.now(UTC)])
    tercet.set_attributes({"stage": "packed"})
    await pack()
    await tercet.ask("Ship?", bool, id="ship")
    return made


@task
async def speak():
    tercet.emit(str(uuid.uuid4()))
    await once("spoken")
    await tercet.ask("Go on?", id="go on")


@workflow
async def speech():
    await speak()


def tally(url, adding=operator.add):
    """Reducers whose results are recorded, and a node that calls a graph which asks twice."""

    class Tally(TypedDict, total=False):
        total: Annotated[int, adding]
        seen: Annotated[dict, operator.or_]
        latest: Annotated[list, lambda old, new: (old + new)[-2:]]

    async def count(state):
        number = await once("count", interrupt("How many?"))
        return {"total": number, "seen": {str(number): True}, "latest": [number]}

    async def call(state):
        return await counting.ainvoke({})

    counting = StateGraph(Tally).add_sequence([("first", count), ("second", count)])
    counting = counting.add_edge(START, "first").compile()
    builder = StateGraph(Tally).add_node(call).add_edge(START, "call")
    return builder.compile(checkpointer=saver_for(url), name="tally")


def uneven(url, adding=operator.add):
    """One branch's update is not yet folded, while the other has called a task and asks twice."""

    class Total(TypedDict, total=False):
        total: Annotated[int, adding]

    async def quick(state):
        return {"total": 3}

    async def slow(state):
        first = await once("slow", interrupt("How many?"))
        return {"total": first + interrupt("How many more?")}

    builder = StateGraph(Total).add_node(quick).add_node(slow)
    builder.add_edge(START, "quick").add_edge(START, "slow")
    return builder.compile(checkpointer=saver_for(url), name="uneven")


def memory_in(url):
    from tercet.store.postgres import PostgresStore
    from tercet.store.redis import RedisStore
    from tercet.store.sqlite import SqliteStore

    kinds = {"postgresql": PostgresStore, "redis": RedisStore}
    return kinds.get(url.split(":")[0], SqliteStore).from_conn_string(url)
