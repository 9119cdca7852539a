"""Ordinary shapes of workflow. Each takes a store and a number of items, and checks its result."""

import dataclasses
import math

import trio

import tercet
from tercet import Channel, Limit, task, workflow
from tercet._engine.open import open_with
from tercet._engine.worker.settings import Settings
from tercet.testing import open_test_engine

go = Channel("go", int)
narrow = Channel("narrow", int, capacity=2)
SHAPES = []


def shape(function):
    SHAPES.append(function)
    return function


def patient_engine(store):
    """Nothing is to depend on how long the test takes."""
    return open_with(store, Settings(idle=math.inf, poll=1e6), execute=True)


def run_of(function):
    """A shape that is just a workflow, which returns its number of items."""
    flow = workflow(function)

    async def run(store, count):
        async with patient_engine(store) as engine:
            assert await engine.run(flow, count) == count

    run.__name__ = function.__name__
    return shape(run)


@dataclasses.dataclass
class Message:
    text: str
    calls: list


@task
async def one(*arguments) -> int:
    await trio.lowlevel.checkpoint()
    return 1


@run_of
async def chain(count):
    return sum([await one(n) for n in range(count)])


@run_of
async def tasks_in_a_nursery(count):
    return sum(await tercet.gather(*map(one, range(count))))


@run_of
async def tasks_under_a_limit(count):
    limited = one.options(limit=Limit("few", concurrent=2))
    return sum(await tercet.gather(*map(limited, range(count))))


@run_of
async def tasks_that_lose_races(count):
    return sum([await tercet.race(one(n), go.receive()) for n in range(count)])


@task(retry=tercet.Retry(2, 0))
async def flaky(number) -> int:
    if tercet.info().attempt == 1:
        raise ConnectionError
    return 1


@run_of
async def tasks_that_are_retried(count):
    return sum(await tercet.gather(*map(flaky, range(count))))


@task
async def forever(number):
    await trio.sleep_forever()


@run_of
async def tasks_that_are_cancelled(count):
    await tercet.race(*map(forever, range(count)), one())
    return count


@task
async def call_in_turn(count) -> int:
    return sum([await one(n % 2) for n in range(count)])


@task
async def call_together(count) -> int:
    return sum(await tercet.gather(*map(one, range(count))))


@run_of
async def nested_tasks_in_turn(count):
    return await call_in_turn(count)


@run_of
async def nested_tasks_together(count):
    return await call_together(count)


@run_of
async def tasks_that_each_call_one(count):
    return sum(await tercet.gather(*(call_in_turn(1) for _ in range(count))))


@task(retry=tercet.Retry(2, 0))
async def call_then_fail(count) -> int:
    total = await call_together.function(count)
    if tercet.info().attempt == 1:
        raise ConnectionError
    return total


@run_of
async def nested_tasks_of_a_retried_task(count):
    return await call_then_fail(count)


@workflow
async def inner(number) -> int:
    return await one(number)


@task
async def call_workflows(count) -> int:
    return sum(await tercet.gather(*map(inner, range(count))))


@run_of
async def workflows_that_a_task_calls(count):
    return await call_workflows(count)


@run_of
async def messages_between_branches(count):
    async def send():
        for _ in range(count):
            await narrow.send(1)

    async def receive():
        return sum([await narrow.receive() for _ in range(count)])

    return (await tercet.gather(send(), receive()))[1]


@run_of
async def many_senders_on_a_bounded_channel(count):
    async def receive():
        return sum([await narrow.receive() for _ in range(count)])

    return (await tercet.gather(*(narrow.send(1) for _ in range(count)), receive()))[-1]


@run_of
async def many_receivers_on_a_channel(count):
    async def send():
        for _ in range(count):
            await go.send(1)
        return 0

    return sum(await tercet.gather(*(go.receive() for _ in range(count)), send()))


@run_of
async def a_channel_for_each_branch(count):
    async def send():
        for number in range(count):
            await tercet.send(f"reply {number}", 1)
        return [0]

    waits = (tercet.wait_for(f"reply {number}") for number in range(count))
    return sum(each for (each,) in await tercet.gather(*waits, send()))


@run_of
async def notes_and_statuses(count):
    for number in range(count):
        tercet.note(number)
        tercet.publish_status(number)
        await one()
    return count


@run_of
async def children_in_turn(count):
    return sum([await (await tercet.spawn(inner, n)).result() for n in range(count)])


@run_of
async def a_growing_list_of_messages(count):
    messages = []
    for number in range(count):
        messages += [Message(f"{number}", [{"n": n}]) for n in range(4)]
        await one(messages)
    return count


@workflow
async def receiver(count) -> int:
    return sum([await go.receive() for _ in range(count)])


@shape
async def messages_from_outside(store, count):
    async with patient_engine(store) as engine:
        run = await engine.start(receiver, count)
        for _ in range(count):
            await run.send(go, 1)
        assert await run.result() == count


@shape
async def a_backlog_of_messages(store, count):
    @workflow
    async def late():
        await tercet.wait_for("begin")
        return await receiver(count)

    async with patient_engine(store) as engine:
        run = await engine.start(late)
        for _ in range(count):
            await run.send(go, 1)
        await run.send("begin", None)
        assert await run.result() == count


@shape
async def open_questions(store, count):
    @workflow
    async def asker():
        return sum(await tercet.gather(*(tercet.ask(n, int) for n in range(count))))

    async with patient_engine(store) as engine:
        run = await engine.start(asker)
        await run.wait_idle()
        for question in await run.questions():
            await run.answer(question.id, 1)
        assert await run.result() == count


@shape
async def rpc_calls(store, count):
    @workflow
    async def counter():
        calls = []

        async def add():
            calls.append(await one())

        async with tercet.open_rpc(add):
            await tercet.wait_until(lambda: len(calls) == count)

    async with patient_engine(store) as engine:
        run = await engine.start(counter)
        for _ in range(count):
            await run.call("add")
        await run.result()


@shape
async def timers(store, count):
    @workflow
    async def sleepers():
        await tercet.gather(*(tercet.sleep(1 + n / count) for n in range(count)))

    async with open_test_engine() as engine:
        await engine.run(sleepers)


@shape
async def a_long_stream(store, count):
    @task
    async def speak(number):
        tercet.emit(number)

    @workflow
    async def speaker():
        for number in range(count):
            await speak(number)

    async with patient_engine(store) as engine:
        run = await engine.start(speaker)
        async with run.stream() as events:
            assert sum([each.kind == "emit" async for each in events]) == count


@shape
async def runs_with_one_key(store, count):
    async with patient_engine(store) as engine:
        runs = [await engine.start(receiver, 1, key="k", on_busy="enqueue") for _ in range(count)]
        for run in runs:
            await run.send(go, 1)
            assert await run.result() == 1


@shape
async def runs_that_wait(store, count):
    async with patient_engine(store) as engine:
        runs = [await engine.start(receiver, 1) for _ in range(count)]
        for run in runs:
            await run.send(go, 1)
            assert await run.result() == 1


@workflow
async def parent(count: int, is_one_wait: bool) -> None:
    children = [await tercet.spawn(receiver, 1, run_id=str(n)) for n in range(count)]
    if is_one_wait:
        await tercet.wait_all(*children)
    else:
        await tercet.gather(*(each.result() for each in children))


@shape
async def children_in_branches(store, count, is_one_wait=False):
    async with patient_engine(store) as engine:
        run = await engine.start(parent, count, is_one_wait)
        await run.wait_idle()
        children = [await engine.get(str(n)) for n in range(count)]
        # Half end one by one, and the rest all at once.
        for each in children[::2]:
            await each.send(go, 1)
            await each.result()
        await tercet.gather(*(each.send(go, 1) for each in children[1::2]))
        await run.result()


@shape
async def children_in_one_wait(store, count):
    await children_in_branches(store, count, is_one_wait=True)
