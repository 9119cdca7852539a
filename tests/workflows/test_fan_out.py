"""The work for each item of a fan-out does not grow with their number. Work is function calls."""

import cProfile
import math
import operator
import pstats
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
import trio

import tercet
from tercet import Channel, Limit, task, workflow
from tercet._engine.open import open_with
from tercet._engine.worker.settings import Settings
from tercet.checkpoint.memory import InMemorySaver
from tercet.graph import START, StateGraph
from tercet.types import Send

go = Channel("go", bool)


@task
async def double(number: int) -> int:
    await trio.lowlevel.checkpoint()
    return 2 * number


class Sum(TypedDict):
    count: int
    total: Annotated[int, operator.add]


async def sends_with_max_parallel(count):
    async def node(state):
        return {"total": await double(state["count"])}

    graph = StateGraph(Sum).add_node(node)
    graph.add_conditional_edges(START, lambda _: [Send("node", {"count": 1})] * count)
    app = graph.compile(InMemorySaver(), max_parallel=4)
    assert (await app.ainvoke({"count": 0}, {"thread_id": "1"}))["total"] == 2 * count


@workflow
async def child() -> None:
    await go.receive()


@workflow
async def parent(count: int, is_one_wait: bool) -> None:
    children = [await tercet.spawn(child, run_id=str(n)) for n in range(count)]
    if is_one_wait:
        await tercet.wait_all(*children)
    else:
        await tercet.gather(*(each.result() for each in children))


async def children_in_branches(count, is_one_wait=False):
    # Nothing is to depend on how long the test takes.
    async with open_with(":memory:", Settings(idle=math.inf, poll=1e6), execute=True) as engine:
        run = await engine.start(parent, count, is_one_wait)
        await run.wait_idle()
        children = [await engine.get(str(n)) for n in range(count)]
        # Half end one by one, and the rest all at once.
        for each in children[::2]:
            await each.send(go, True)
            await each.result()
        await tercet.gather(*(each.send(go, True) for each in children[1::2]))
        await run.result()


async def children_in_one_wait(count):
    await children_in_branches(count, is_one_wait=True)


async def tasks_under_a_limit(count):
    @workflow
    async def many():
        limited = double.options(limit=Limit("few", concurrent=2))
        await tercet.gather(*map(limited, range(count)))

    async with tercet.open_engine(":memory:") as engine:
        await engine.run(many)


def calls_for_each(shape, count):
    """The calls that the code of a loaded run makes, leaving out the store's and the loop's."""
    profile = cProfile.Profile()
    profile.runcall(trio.run, shape, count)
    return (
        sum(
            calls
            for *_, callers in pstats.Stats(profile).stats.values()
            for (file, _, _), (calls, *_) in callers.items()
            if Path(file).parent.name in ("run", "state", "tasks", "limits")
        )
        / count
    )


@pytest.mark.parametrize(
    "shape",
    [sends_with_max_parallel, children_in_branches, children_in_one_wait, tasks_under_a_limit],
)
def test_the_work_for_each_item_stays_flat(shape):
    assert calls_for_each(shape, 150) < 1.1 * calls_for_each(shape, 30)
