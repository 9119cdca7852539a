"""Many calls of one graph at once."""

import operator
from typing import Annotated, TypedDict

import anyio
import pytest

from tercet.graph import START, InMemorySaver, StateGraph

pytestmark = pytest.mark.anyio


class State(TypedDict):
    seen: Annotated[list[int], operator.add]


def compiled(node, saver):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile(saver)


def call(app, thread, number, **options):
    return app.ainvoke({"seen": [number]}, {"configurable": {"thread_id": thread}}, **options)


@pytest.mark.slow
async def test_more_calls_than_an_engine_has_room_for_can_wait_for_one_another():
    arrived, all_here = [], anyio.Event()

    async def node(state):
        arrived.extend(state["seen"])
        if len(arrived) == 1100:
            all_here.set()
        await all_here.wait()

    app = compiled(node, InMemorySaver())
    async with anyio.create_task_group() as group:
        for number in range(1100):
            group.start_soon(call, app, number, number)
    assert sorted(arrived) == list(range(1100))
