"""In a chat that loops round `interrupt`, a new process reads no more for a late answer."""

import pytest
import trio

import tercet
from tercet.graph import START, Command, RetryPolicy, StateGraph, interrupt
from tercet.stores import MemoryStore
from tests.growth.graphs import THREAD, Sum, agent, ask_for_one, loop, only
from tests.growth.workflows import one

#: Functions that build a graph, given a store and the number of answers.
CHATS = []


def chat(build):
    CHATS.append(build)
    return build


def calling(inner):
    async def call(state):
        return await inner.ainvoke({})

    return call


def asking(count):
    return loop(ask_for_one, count).compile()


@chat
def a_graph(store, count):
    return loop(ask_for_one, count).compile(store)


@chat
def a_subgraph(store, count):
    return only(asking(count)).compile(store)


@chat
def a_subgraph_with_a_timeout(store, count):
    builder = StateGraph(Sum).add_node("node", asking(count), timeout=3600)
    return builder.add_edge(START, "node").compile(store)


@chat
def a_spawned_subgraph(store, count):
    inner = loop(ask_for_one, count).compile(name="inner")
    builder = StateGraph(Sum).add_subgraph("node", inner, spawn=True)
    return builder.add_edge(START, "node").compile(store)


@chat
def a_called_graph(store, count):
    return only(calling(asking(count))).compile(store)


@chat
def a_graph_that_a_called_graph_calls(store, count):
    return only(calling(only(calling(asking(count))).compile(name="middle"))).compile(store)


@chat
def the_subgraph_of_a_called_graph(store, count):
    return only(calling(only(asking(count)).compile(name="middle"))).compile(store)


@chat
def a_graph_called_after_a_task(store, count):
    inner = asking(count)

    async def call(state):
        await one()
        return await inner.ainvoke({})

    return only(call).compile(store)


@chat
def a_called_graph_that_calls_tasks(store, count):
    async def ask(state):
        await one()
        return {"total": interrupt("?")}

    return only(calling(loop(ask, count).compile())).compile(store)


@chat
def a_graph_that_a_tool_calls(store, count):
    inner = asking(count)

    async def look_up() -> str:
        """Ask a person."""
        return str(await inner.ainvoke({}))

    return agent(store, 1, 1, look_up)


@tercet.workflow
async def waits_for_the_end():
    await one()
    await tercet.wait_for("done")


@tercet.workflow
async def waits_for_ever():
    await tercet.wait_for("never")


async def a_wait(state):
    await tercet.wait_for("done")


async def a_question(state):
    await tercet.ask("Another question")


async def a_workflow(state):
    await waits_for_the_end()


async def a_child(state):
    await tercet.spawn(waits_for_ever)
    await tercet.wait_for("done")


async def a_second_attempt(state):
    if tercet.info().attempt == 1:
        raise OSError
    await tercet.wait_for("done")


async def a_spawned_graph(state):
    interrupt("Another question")


async def a_second_interrupt(state):
    await one()
    interrupt("First")
    interrupt("Another question")


def beside(other, is_called, place="turn"):
    """The chat and the other node are in the turn's own graph, or in a "call" or a "child"."""

    async def end(state):
        await tercet.send("done", None)

    def build(store, count):
        builder = only(calling(asking(count)) if is_called else asking(count))
        if other is a_spawned_graph:
            builder.add_subgraph("other", only(other).compile(name="other"), spawn=True)
        else:
            builder.add_node("other", other, retry_policy=AT_ONCE)
        builder.add_node(end).add_edge("node", "end").add_edge(START, "other")
        if place == "call":
            builder = only(calling(builder.compile(name="middle")))
        elif place == "child":
            inner = builder.compile(name="middle")
            builder = StateGraph(Sum).add_subgraph("node", inner, spawn=True).set_entry("node")
        return builder.compile(store)

    kind = "called_graph" if is_called else "subgraph"
    build.__name__ = f"a_{kind}_beside_{other.__name__}_in_a_{place}"
    return build


AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError)
OTHERS = a_wait, a_question, a_workflow, a_child, a_second_attempt, a_spawned_graph
for other in (*OTHERS, a_second_interrupt):
    for place in ["turn", *["call", "child"] * (other in (a_wait, a_second_interrupt))]:
        chat(beside(other, True, place))
        chat(beside(other, False, place))


class CountingStore(MemoryStore):
    bytes_read = 0

    def read(self, *args, **kwargs):
        page = super().read(*args, **kwargs)
        self.bytes_read += sum(len(text) for _, text in page.entries) if page else 0
        return page


async def bytes_read_for_each_answer(build, count):
    """A graph that is compiled afresh has read nothing of the thread, as in a new process."""
    store, reads = CountingStore(), []
    app = build(store, count)
    result = await app.ainvoke({"messages": ["Go."]} if "tools" in app.nodes else {}, THREAD)
    for first in [each for each in result["__interrupt__"] if each.value == "First"]:
        result = await app.ainvoke(Command(resume={first.id: 1}), THREAD)
    for _ in range(count):
        (asked,) = [each for each in result["__interrupt__"] if each.value == "?"]
        store.bytes_read = 0
        result = await build(store, count).ainvoke(Command(resume={asked.id: 1}), THREAD)
        reads.append(store.bytes_read)
    assert "?" not in [each.value for each in result.get("__interrupt__", ())]
    assert "tools" in app.nodes or "__interrupt__" in result or result["total"] == count
    return reads


@pytest.mark.slow
@pytest.mark.parametrize("build", CHATS)
def test_late_answers_read_no_more_than_early_ones(build):
    reads = trio.run(bytes_read_for_each_answer, build, 81)
    # Reading the whole chat would triple it. The last answer reads a subgraph's updates.
    assert 0 < sum(reads[56:80]) < 1.4 * sum(reads[8:32])
