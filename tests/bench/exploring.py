"""The speed of `tercet.testing.explore`: `python -m tests.bench.exploring`."""

import operator
import time
from typing import Annotated, TypedDict

import anyio

import tercet
from tercet.graph import START, StateGraph
from tercet.testing import explore
from tests.bench.report import table
from tests.bench.trial import scaled

BRANCHES, STEPS = 4, 5


def workflow_of(step):
    async def branch(number):
        for index in range(STEPS):
            await step(number * STEPS + index)

    @tercet.workflow
    async def branches() -> int:
        await tercet.gather(*map(branch, range(BRANCHES)))
        return BRANCHES * STEPS

    return branches


@tercet.task
async def on_the_loop(number: int) -> int:
    return number


@tercet.task
def in_a_thread(number: int) -> int:
    return number


class State(TypedDict):
    total: Annotated[int, operator.add]


def graph():
    async def add(state):
        return {"total": 1}

    builder = StateGraph(State)
    for number in range(BRANCHES):
        names = [f"node {number} {index}" for index in range(STEPS)]
        builder.add_sequence([(name, add) for name in names]).add_edge(START, names[0])
    return builder.compile()


async def rate(target, *args):
    """Schedules for each second of CPU time, as the best of three explorations."""
    best = 0
    for _ in range(3):
        began = time.process_time()
        found = await explore(target, *args, schedules=scaled(100))
        best = max(best, found.schedules / (time.process_time() - began))
    assert found.result in (BRANCHES * STEPS, {"total": BRANCHES * STEPS})
    return f"{best:,.0f}"


def rows():
    for title, *call in [
        ("A workflow of `async def` tasks", workflow_of(on_the_loop)),
        ("A workflow of `def` tasks", workflow_of(in_a_thread)),
        ("A graph of `async def` nodes", graph(), {"total": 0}),
    ]:
        yield [title, *(anyio.run(rate, *call, backend=each) for each in ("trio", "asyncio"))]


if __name__ == "__main__":
    print(table(["Schedules a second", "trio", "asyncio"], [*rows()]))
