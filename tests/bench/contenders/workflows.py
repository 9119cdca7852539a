"""tercet's workflows."""

import anyio
import trio

import tercet
from tercet import task, workflow
from tests.bench.contenders.floor import time_import
from tests.bench.contenders.messages import (  # noqa: F401
    emits,
    long_wait,
    sends,
    tokens,
    waiting,
    wake,
)
from tests.bench.trial import die
from tests.bench.workloads import BRANCHES, STEPS_A_RUN, checksum, message, question

_fatal_step = None


@task
async def add_one(number: int) -> int:
    if number == _fatal_step:
        # Time for the commits of `async` mode to catch up.
        await anyio.sleep(0.3)
        die()
    return number + 1


@task
async def reply(number: int) -> str:
    return message(number)


@task
async def nap(seconds: float) -> int:
    await anyio.sleep(seconds)
    return 1


@workflow
async def count(steps: int) -> int:
    number = 0
    for _ in range(steps):
        number = await add_one(number)
    return number


@workflow
async def spread(steps: int) -> int:
    return sum(await tercet.gather(*map(add_one, range(steps))))


@workflow
async def monologue(steps: int) -> int:
    return checksum([await reply(number) for number in range(steps)])


@task
async def model(messages: list[dict]) -> dict:
    return {"role": "assistant", "content": message(len(messages))}


@workflow
async def agent_loop(steps: int) -> int:
    messages = []
    for _ in range(steps):
        messages.append(await model(messages))
    return checksum(each["content"] for each in messages)


@workflow
async def dialogue() -> int:
    messages = []

    async def say(text: str) -> str:
        messages.extend([text, await reply(len(messages) // 2)])
        return messages[-1]

    async with tercet.open_rpc(say):
        await tercet.wait_for("goodbye")
    return checksum(messages)


@workflow
async def two_branches(steps: int) -> int:
    async def branch(naps):
        return sum([await nap(seconds) for seconds in naps[:steps]])

    return sum(await tercet.gather(*map(branch, BRANCHES)))


def _one_run(flow):
    async def measure(trial):
        async with tercet.open_engine(trial.store) as engine:
            for size in trial.rounds():
                result = await engine.run(flow, size, durability=trial.durability)
        return result

    return measure


chain, fan_out, chat, uneven = map(_one_run, (count, spread, monologue, two_branches))
agent = _one_run(agent_loop)


async def many(trial):
    async def one():
        results.append(await engine.run(count, STEPS_A_RUN))

    async with tercet.open_engine(trial.store) as engine:
        for size in trial.rounds():
            results = []
            async with trio.open_nursery() as nursery:
                for _ in range(size):
                    nursery.start_soon(one)
    return sum(results)


async def turns(trial):
    async with tercet.open_engine(trial.store) as engine:
        for size in trial.rounds():
            run = await engine.start(dialogue)
            for number in range(size):
                await run.call("say", question(number))
            await run.send("goodbye", None)
            result = await run.result()
    return result


async def crash(trial):
    global _fatal_step
    _fatal_step = trial.size - 1
    async with tercet.open_engine(trial.path(trial.size)) as engine:
        await engine.run(count, trial.size, run_id="it", durability="async")


async def recovery(trial):
    for size in trial.rounds():
        async with tercet.open_engine(trial.path(size), [count]) as engine:
            result = await (await engine.get("it")).result()
    return result


def importing(trial):
    return time_import(trial, "import tercet")
