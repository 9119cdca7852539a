"""A turn does not end while a subgraph that it has spawned is still at work."""

import threading

import anyio
import pytest

import tercet
from tercet.graph import START, StateGraph
from tests.graph.support import THREAD, State, asks, graph, until

pytestmark = pytest.mark.anyio


def spawning(inner, **options):
    builder = StateGraph(State).add_subgraph("inner", inner.compile(), spawn=True, **options)
    return builder.add_edge(START, "inner")


@pytest.mark.sampled("anyio_backend")
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("how", ["cancel", "interrupt", "rollback", "failure"])
async def test_the_next_turn_waits_for_a_def_task_of_the_subgraph(saver, how, depth):
    effects, gate = [], threading.Event()

    @tercet.task
    def work(x):
        effects.append(f"start {x}")
        if x == 1:
            assert gate.wait(30)
        effects.append(f"end {x}")

    async def node(state):
        await work(state["x"])

    async def sibling(state):
        await until(lambda: effects)
        if how == "failure" and state["x"] == 1:
            raise ValueError

    builder = graph("> node", node=node)
    for _ in range(depth):
        builder = spawning(builder)
    app = builder.add_node(sibling).add_edge(START, "sibling").compile(saver)

    async def open_gate():
        await until(lambda: effects)
        # Long enough for a turn that does not wait to get ahead.
        await anyio.sleep(0.1)
        gate.set()

    async with anyio.create_task_group() as group:
        group.start_soon(open_gate)
        turn = await app.astart({"x": 1}, THREAD)
        await until(lambda: effects)
        if how == "cancel":
            await app.acancel(THREAD)
        elif how == "failure":
            with pytest.raises(ValueError):
                await turn.result()
        if how in ("cancel", "failure"):
            assert effects == ["start 1", "end 1"]
        on_busy = how if how in ("interrupt", "rollback") else "reject"
        await app.ainvoke({"x": 2}, THREAD, on_busy=on_busy)
    assert effects == ["start 1", "end 1", "start 2", "end 2"]


async def test_a_subgraph_whose_queue_has_no_worker_does_not_block_cancel(saver):
    app = spawning(graph("> a"), queue="unserved").compile(saver)
    turn = await app.astart({}, THREAD)
    await until(lambda: saver.store.runs(parent=turn.id))
    with anyio.fail_after(30):
        await app.acancel(THREAD)
    assert await turn.status() == "cancelled"


@pytest.mark.parametrize("context", [None, "ada"])
async def test_a_paused_subgraph_is_cancelled_with_or_without_its_context(saver, context):
    app = spawning(graph("> a", a=asks("ok?"))).compile(saver)
    await app.ainvoke({}, THREAD, context="ada")
    turn = await app.aget_turn(THREAD)
    await until(lambda: not any(row.owner for row in saver.store.runs()))
    with anyio.fail_after(30):
        await (app.ainvoke({}, THREAD, context=context) if context else app.acancel(THREAD))
    assert await turn.status() == "cancelled"
