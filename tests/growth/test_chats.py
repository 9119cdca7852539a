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


def beside(other, is_called):
    async def end(state):
        await tercet.send("done", None)

    def build(store, count):
        builder = only(calling(asking(count)) if is_called else asking(count))
        if other is a_spawned_graph:
            builder.add_subgraph("other", only(other).compile(name="other"), spawn=True)
        else:
            builder.add_node("other", other, retry_policy=AT_ONCE)
        builder.add_node(end).add_edge("node", "end").add_edge(START, "other")
        return builder.compile(store)

    build.__name__ = f"a_{'called_' if is_called else 'sub'}graph_beside_{other.__name__}"
    return build


AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError)
for other in (a_wait, a_question, a_workflow, a_child, a_second_attempt, a_spawned_graph):
    chat(beside(other, is_called=True))
    chat(beside(other, is_called=False))


class CountingStore(MemoryStore):
    entries_read = 0

    def read(self, *args, **kwargs):
        page = super().read(*args, **kwargs)
        self.entries_read += len(page.entries) if page else 0
        return page


async def entries_read_for_each_answer(build, count):
    """A graph that is compiled afresh has read nothing of the thread, as in a new process."""
    store, reads = CountingStore(), []
    app = build(store, count)
    result = await app.ainvoke({"messages": ["Go."]} if "tools" in app.nodes else {}, THREAD)
    for _ in range(count):
        (asked,) = [each for each in result["__interrupt__"] if each.value == "?"]
        store.entries_read = 0
        result = await build(store, count).ainvoke(Command(resume={asked.id: 1}), THREAD)
        reads.append(store.entries_read)
    assert "?" not in [each.value for each in result.get("__interrupt__", ())]
    return reads


@pytest.mark.slow
@pytest.mark.parametrize("build", CHATS)
def test_late_answers_read_no_more_than_early_ones(build):
    reads = trio.run(entries_read_for_each_answer, build, 80)
    # Reading the whole chat would triple it. A subgraph has a little more state with each answer.
    assert 0 < sum(reads[56:]) < 2 * sum(reads[8:32])
