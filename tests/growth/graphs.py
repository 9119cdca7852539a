"""Ordinary shapes of graph. Each takes a store and a number of items, and checks its result."""

import functools
import operator
from typing import Annotated, TypedDict
from unittest import mock

import tercet
from tercet import func
from tercet.graph import END, START, Command, Send, StateGraph, add_messages, interrupt
from tercet.graph._threads import restarts
from tercet.prebuilt import create_react_agent
from tercet.types import RetryPolicy
from tests.growth.workflows import one

THREAD = {"thread_id": "t", "recursion_limit": 10**6}
SHAPES = []


def shape(function):
    SHAPES.append(function)
    return function


class Sum(TypedDict):
    total: Annotated[int, operator.add]


class Chat(TypedDict):
    messages: Annotated[list, add_messages(format="dict")]


async def add_one(state):
    return {"total": 1}


async def ask_for_one(state):
    return {"total": interrupt("?")}


def only(node, schema=Sum):
    return StateGraph(schema).add_node("node", node).add_edge(START, "node")


def loop(node, count):
    async def again(state):
        return "node" if state["total"] < count else END

    return only(node).add_conditional_edges("node", again, ["node", END])


def sends(node, count):
    async def split(state):
        return [Send("node", {"total": 0})] * count

    return StateGraph(Sum).add_node("node", node).add_conditional_edges(START, split, ["node"])


def wide(count):
    builder, names = StateGraph(Sum), [str(n) for n in range(count)]
    for name in names:
        builder.add_node(name, add_one).add_edge(START, name)
    return builder.add_node("last", add_one), names


async def adds_up_to(count, app):
    assert (await app.ainvoke({}, THREAD))["total"] == count


@shape
async def a_loop(store, count):
    await adds_up_to(count, loop(add_one, count).compile(store))


@shape
async def a_long_chain_of_nodes(store, count):
    builder = StateGraph(Sum).add_sequence([(str(n), add_one) for n in range(count)])
    await adds_up_to(count, builder.add_edge(START, "0").compile(store))


@shape
async def a_wide_graph_with_a_barrier(store, count):
    builder, names = wide(count)
    await adds_up_to(count + 1, builder.add_edge(names, "last").compile(store))


@shape
async def a_wide_graph_with_a_join(store, count, scheduler="independent"):
    builder, names = wide(count)
    for name in names:
        builder.add_edge(name, "last")
    await adds_up_to(count + 1, builder.compile(store, scheduler=scheduler))


@shape
async def a_wide_graph_in_supersteps(store, count):
    await a_wide_graph_with_a_join(store, count, "superstep")


@shape
async def sends_with_max_parallel(store, count):
    async def node(state):
        return {"total": await one()}

    await adds_up_to(count, sends(node, count).compile(store, max_parallel=4))


@shape
async def sends_with_no_checkpointer(store, count):
    await adds_up_to(count, sends(add_one, count).compile(max_parallel=4))


@shape
async def sends_that_append(store, count):
    class Parts(TypedDict):
        parts: Annotated[list, operator.add]

    async def node(number):
        return {"parts": [{"number": number}]}

    builder = StateGraph(Parts).add_node(node)
    builder.add_conditional_edges(START, lambda _: [Send("node", n) for n in range(count)])
    assert len((await builder.compile(store).ainvoke({}, THREAD))["parts"]) == count


@shape
async def sends_that_each_go_on(store, count):
    async def node(state):
        return Command(goto=Send("next", {}))

    await adds_up_to(count, sends(node, count).add_node("next", add_one).compile(store))


@shape
async def sends_to_a_subgraph(store, count):
    await adds_up_to(count, sends(only(add_one).compile(), count).compile(store))


@shape
async def sends_that_call_a_graph(store, count):
    inner = only(add_one).compile()

    async def node(state):
        return await inner.ainvoke({})

    await adds_up_to(count, sends(node, count).compile(store))


@shape
async def a_streamed_fan_out(store, count):
    app = sends(add_one, count).compile(store)
    chunks = app.astream({}, THREAD, stream_mode=["updates", "values", "tasks"])
    assert sum([mode == "updates" async for mode, _ in chunks]) == count


@shape
async def a_streamed_loop(store, count):
    app = loop(add_one, count).compile(store)
    chunks = app.astream({}, THREAD, stream_mode=["updates", "values", "checkpoints"])
    assert sum([mode == "updates" async for mode, _ in chunks]) == count


@shape
async def a_long_history(store, count):
    app = loop(add_one, count).compile(store)
    await adds_up_to(count, app)
    assert len([each async for each in app.aget_state_history(THREAD)]) == count + 2


@shape
async def interrupts_answered_together(store, count):
    app = sends(ask_for_one, count).compile(store)
    asked = (await app.ainvoke({}, THREAD))["__interrupt__"]
    result = await app.ainvoke(Command(resume={each.id: 1 for each in asked}), THREAD)
    assert result["total"] == count


@shape
async def turns_of_a_thread(store, count):
    app = only(add_one).compile(store)
    for number in range(count):
        await adds_up_to(number + 1, app)
        assert (await app.aget_state(THREAD)).values["total"] == number + 1


@shape
async def edits_of_a_thread(store, count):
    app = only(add_one).compile(store)
    await adds_up_to(1, app)
    for _ in range(count):
        await app.aupdate_state(THREAD, {"total": 1})
    assert (await app.aget_state(THREAD)).values["total"] == count + 1


@shape
async def many_threads(store, count):
    app = only(add_one).compile(store)
    results = await tercet.gather(*(app.ainvoke({}, {"thread_id": n}) for n in range(count)))
    assert sum(each["total"] for each in results) == count


@shape
async def a_chat_in_one_turn(store, count):
    async def reply(state):
        return {"messages": [("ai", state["messages"][-1]["content"])]}

    async def again(state):
        return "node" if len(state["messages"]) < count else END

    app = only(reply, Chat).add_conditional_edges("node", again, ["node", END]).compile(store)
    assert len((await app.ainvoke({"messages": ["Hi"]}, THREAD))["messages"]) == count


@shape
async def a_chat_of_many_turns(store, count):
    async def reply(state):
        return {"messages": [("ai", state["messages"][-1]["content"])]}

    app = only(reply, Chat).compile(store)
    for _ in range(count):
        result = await app.ainvoke({"messages": ["Hi"]}, THREAD)
    assert len(result["messages"]) == 2 * count


def agent(store, laps, calls, tool=None):
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableLambda

    async def look_up() -> str:
        """Look something up."""
        return "found"

    async def reply(messages):
        lap = len(messages) // (calls + 1)
        made = [{"name": "look_up", "args": {}, "id": f"{lap}.{n}"} for n in range(calls)]
        return AIMessage("", tool_calls=made if lap < laps else [])

    model = RunnableLambda(reply)
    return create_react_agent(lambda *_: model, [tool or look_up], checkpointer=store)


@shape
async def laps_of_the_prebuilt_agent(store, count):
    # So that a few laps have their share of restarts too.
    with mock.patch.object(restarts, "_STEPS_BETWEEN_RESTARTS", 8):
        result = await agent(store, count, 1).ainvoke({"messages": ["Go."]}, THREAD)
    assert len(result["messages"]) == 2 * count + 2


@shape
async def tool_calls_in_one_message(store, count):
    result = await agent(store, 1, count).ainvoke({"messages": ["Go."]}, THREAD)
    assert len(result["messages"]) == count + 3


@shape
async def futures_of_an_entrypoint(store, count):
    @func.task
    async def part(number):
        return 1

    @func.entrypoint(checkpointer=store)
    async def whole(count):
        return sum([await each for each in [part(n) for n in range(count)]])

    assert await whole.ainvoke(count, THREAD) == count


# Answers to a chat that loops round `interrupt`.


def chat(build):
    """Two shapes from a function that builds a graph: answers by one process, and by new ones.

    A graph that is compiled afresh has read nothing of the thread.
    """

    async def converse(store, count, is_rebuilt):
        app = build(store, count)
        result = await app.ainvoke({"messages": ["Go."]} if "tools" in app.nodes else {}, THREAD)
        for _ in range(count):
            (asked,) = [each for each in result["__interrupt__"] if each.value == "?"]
            app = build(store, count) if is_rebuilt else app
            result = await app.ainvoke(Command(resume={asked.id: 1}), THREAD)
        assert "?" not in [each.value for each in result.get("__interrupt__", ())]

    for is_rebuilt, ending in ((False, ""), (True, "_from_new_processes")):
        each = shape(functools.partial(converse, is_rebuilt=is_rebuilt))
        each.__name__ = build.__name__ + ending


def calling(inner):
    async def call(state):
        return await inner.ainvoke({})

    return call


def asking(count):
    return loop(ask_for_one, count).compile()


@chat
def answers_to_a_chat(store, count):
    return loop(ask_for_one, count).compile(store)


@chat
def answers_to_a_subgraph(store, count):
    return only(asking(count)).compile(store)


@chat
def answers_to_a_subgraph_with_a_timeout(store, count):
    builder = StateGraph(Sum).add_node("node", asking(count), timeout=3600)
    return builder.add_edge(START, "node").compile(store)


@chat
def answers_to_a_spawned_subgraph(store, count):
    inner = loop(ask_for_one, count).compile(name="inner")
    builder = StateGraph(Sum).add_subgraph("node", inner, spawn=True)
    return builder.add_edge(START, "node").compile(store)


@chat
def answers_to_a_called_graph(store, count):
    return only(calling(asking(count))).compile(store)


@chat
def answers_to_a_graph_that_a_called_graph_calls(store, count):
    return only(calling(only(calling(asking(count))).compile(name="middle"))).compile(store)


@chat
def answers_to_the_subgraph_of_a_called_graph(store, count):
    return only(calling(only(asking(count)).compile(name="middle"))).compile(store)


@chat
def answers_to_a_graph_called_after_a_task(store, count):
    inner = asking(count)

    async def call(state):
        await one()
        return await inner.ainvoke({})

    return only(call).compile(store)


@chat
def answers_to_a_called_graph_that_calls_tasks(store, count):
    async def ask(state):
        await one()
        return {"total": interrupt("?")}

    return only(calling(loop(ask, count).compile())).compile(store)


@chat
def answers_to_a_graph_that_a_tool_calls(store, count):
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


async def a_spawned_subgraph(state):
    interrupt("Another question")


def beside(other, is_called):
    async def end(state):
        await tercet.send("done", None)

    def build(store, count):
        builder = only(calling(asking(count)) if is_called else asking(count))
        if other is a_spawned_subgraph:
            builder.add_subgraph("other", only(other).compile(name="other"), spawn=True)
        else:
            builder.add_node("other", other, retry_policy=AT_ONCE)
        builder.add_node(end).add_edge("node", "end").add_edge(START, "other")
        return builder.compile(store)

    build.__name__ = (
        f"answers_to_a_{'called_' if is_called else 'sub'}graph_beside_{other.__name__}"
    )
    return build


AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError)
for other in (a_wait, a_question, a_workflow, a_child, a_second_attempt, a_spawned_subgraph):
    chat(beside(other, is_called=True))
    chat(beside(other, is_called=False))
