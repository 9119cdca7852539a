"""Many calls of one graph at once."""

import operator
from typing import Annotated, TypedDict

import anyio
import pytest

from tercet.graph import START, InMemorySaver, StateGraph
from tercet.graph._threads.admission import MAX_UNPACED_CALLS

pytestmark = pytest.mark.anyio


class State(TypedDict):
    seen: Annotated[list[int], operator.add]


def compiled(node, saver):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile(saver)


def call(app, thread, number, **options):
    return app.ainvoke({"seen": [number]}, {"configurable": {"thread_id": thread}}, **options)


async def test_a_burst_of_short_calls_is_not_all_under_way_at_once():
    saver, under_way = InMemorySaver(), []

    async def node(state):
        under_way.append(len(saver._calls))

    app = compiled(node, saver)
    async with anyio.create_task_group() as group:
        for number in range(3 * MAX_UNPACED_CALLS):
            group.start_soon(call, app, number, number)
    assert len(under_way) == 3 * MAX_UNPACED_CALLS and max(under_way) < 2 * MAX_UNPACED_CALLS


async def test_more_calls_than_make_a_crowd_can_wait_for_one_another():
    arrived, all_here = [], anyio.Event()

    async def node(state):
        arrived.extend(state["seen"])
        if len(arrived) == 2 * MAX_UNPACED_CALLS:
            all_here.set()
        await all_here.wait()

    app = compiled(node, InMemorySaver())
    async with anyio.create_task_group() as group:
        for number in range(2 * MAX_UNPACED_CALLS):
            group.start_soon(call, app, number, number)
    assert sorted(arrived) == list(range(2 * MAX_UNPACED_CALLS))
