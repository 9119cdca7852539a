"""langchain-core's models in nodes: on either loop, and token by token."""

import functools
import types

import anyio
import pytest
import sniffio
import trio
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

import tercet
from tercet.graph import Command, MessagesState, ToolNode, interrupt, tools_condition
from tests.graph.support import THREAD, graph, questions, until
from tests.support.chat import ScriptedModel, calling

MODEL = ScriptedModel(script=["you said {}"])


@tool
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_a_tool_calling_agent_streams_its_tokens(backend, maybe_saver):
    model = ScriptedModel(script=[calling(("add", {"a": 2, "b": 3})), "it is {}"]).bind_tools([add])

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = graph("> think, tools > think", MessagesState, think=think, tools=ToolNode([add]))
    app = builder.add_conditional_edges("think", tools_condition).compile(maybe_saver)

    async def main():
        stream = app.astream({"messages": "2 + 3?"}, THREAD, stream_mode="messages")
        return [(about["langgraph_node"], each.content) async for each, about in stream]

    said = [pair for pair in anyio.run(main, backend=backend) if pair[1]]
    assert said == [("tools", "5"), ("think", "it "), ("think", "is "), ("think", "5")]


async def directly(state):
    return {"messages": await MODEL.ainvoke(state["messages"])}


async def through_a_helper(state):
    return await directly(state)


async def through_the_context(state, runtime):
    return {"messages": await runtime.context.model.ainvoke(state["messages"])}


async def through_a_partial(model, state):
    return {"messages": await model.ainvoke(state["messages"])}


class Agent:
    async def __call__(self, state):
        return await self.reply(state)

    async def reply(self, state):
        return await directly(state)


@pytest.mark.parametrize(
    "node",
    [
        through_a_helper,
        through_the_context,
        functools.partial(through_a_partial, MODEL),
        Agent(),
        Agent().reply,
        lambda state: directly(state),
        RunnableLambda(dict) | RunnableLambda(directly),
        tercet.task(directly, backend="asyncio", check_args=False),
    ],
)
def test_a_node_that_awaits_a_model_works_under_trio(node, saver):
    app = graph("> a", MessagesState, a=node).compile(saver)
    result = app.invoke({"messages": "hi"}, THREAD, context=types.SimpleNamespace(model=MODEL))
    assert result["messages"][-1].content == "you said hi"


def test_other_async_nodes_stay_on_the_callers_loop():
    async def library(state):
        return {"log": [sniffio.current_async_library()]}

    inner = graph("> library", library=library).compile()

    async def calls_a_graph(state):
        return await inner.ainvoke({})

    app = graph("> library > b", library=library, b=calls_a_graph).compile()
    assert app.invoke({})["log"] == ["trio", "trio"]


def test_a_node_on_asyncio_still_makes_durable_calls(saver):
    charges = []

    @tercet.task
    async def charge():
        charges.append(1)

    async def node(state):
        await charge()
        await tercet.sleep(0.001)
        return {"messages": await MODEL.ainvoke(interrupt("what?"))}

    app = graph("> node", MessagesState, node=node).compile(saver)
    assert questions(app.invoke({"messages": []}, THREAD)) == ["what?"]
    assert app.invoke(Command(resume="go"), THREAD)["messages"][0].content == "you said go"
    assert charges == [1]


def test_cancelling_under_trio_cancels_the_model_call(maybe_saver):
    events = []

    async def hang(prompt):
        events.append("started")
        try:
            await anyio.sleep_forever()
        finally:
            events.append("ended")

    async def node(state):
        await RunnableLambda(hang).ainvoke("")

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(graph("> node", node=node).compile(maybe_saver).ainvoke, {}, THREAD)
            await until(lambda: events)
            nursery.cancel_scope.cancel()
        await until(lambda: len(events) == 2)

    trio.run(main)
    assert events == ["started", "ended"]


def test_parallel_nodes_keep_their_tokens_apart(maybe_saver):
    def speaker(name):
        model = ScriptedModel(script=[f"{name}1 {name}2 {name}3"])
        return lambda state: {"messages": model.invoke("go")}

    app = graph("> a, > b", MessagesState, a=speaker("a"), b=speaker("b")).compile(maybe_saver)
    heard = {"a": "", "b": ""}
    for token, about in app.stream({"messages": "old"}, THREAD, stream_mode="messages"):
        heard[about["langgraph_node"]] += token.content
    assert heard == {"a": "a1 a2 a3", "b": "b1 b2 b3"}
