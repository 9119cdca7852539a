"""Ordinary shapes of graph. Each takes a store and a number of items, and checks its result."""

import operator
from typing import Annotated, TypedDict
from unittest import mock

import tercet
from tercet import func
from tercet.graph import END, START, Command, Send, StateGraph, add_messages, interrupt
from tercet.graph._threads import paused_calls, restarts
from tercet.prebuilt import create_react_agent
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


async def converse(app, count):
    result = await app.ainvoke({"messages": ["Go."]} if "tools" in app.nodes else {}, THREAD)
    # So that a few answers have their share of restarts and snapshots too.
    with mock.patch.object(paused_calls, "_ENTRIES_BETWEEN_RESTARTS", 12):
        for _ in range(count):
            assert result["__interrupt__"]
            result = await app.ainvoke(Command(resume=1), THREAD)
    assert "__interrupt__" not in result


@shape
async def answers_to_a_chat(store, count):
    await converse(loop(ask_for_one, count).compile(store), count)


@shape
async def answers_to_a_subgraph(store, count):
    await converse(only(loop(ask_for_one, count).compile()).compile(store), count)


@shape
async def answers_to_a_called_graph(store, count):
    inner = loop(ask_for_one, count).compile()

    async def call(state):
        return await inner.ainvoke({})

    await converse(only(call).compile(store), count)


@shape
async def answers_to_a_graph_called_after_a_task(store, count):
    inner = loop(ask_for_one, count).compile()

    async def call(state):
        await one()
        return await inner.ainvoke({})

    await converse(only(call).compile(store), count)


@shape
async def answers_to_a_called_graph_that_calls_tasks(store, count):
    async def ask(state):
        await one()
        return {"total": interrupt("?")}

    inner = loop(ask, count).compile()

    async def call(state):
        return await inner.ainvoke({})

    await converse(only(call).compile(store), count)


@shape
async def answers_to_a_called_graph_beside_another_node(store, count):
    inner = loop(ask_for_one, count).compile()

    async def call(state):
        await inner.ainvoke({})
        await tercet.send("done", None)

    async def wait(state):
        await tercet.wait_for("done")

    await converse(only(call).add_node(wait).add_edge(START, "wait").compile(store), count)


@shape
async def answers_to_a_graph_that_a_tool_calls(store, count):
    inner = loop(ask_for_one, count).compile()

    async def look_up() -> str:
        """Ask a person."""
        return str(await inner.ainvoke({}))

    await converse(agent(store, 1, 1, look_up), count)
