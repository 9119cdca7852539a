"""A program that still imports some name from LangGraph is told so, and nothing is ignored."""

import asyncio
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.tools import tool
from langgraph.channels import Topic
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.managed import RemainingSteps
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.types import Command

from tercet.graph import InMemoryStore, MessagesState, SqliteSaver, ToolNode
from tests.graph.support import THREAD, graph
from tests.support.chat import calling


@pytest.mark.parametrize("hint", [Annotated[list, Topic(int)], RemainingSteps])
def test_a_channel_or_a_managed_value_is_refused(hint):
    with pytest.raises(ValueError, match=r"does not support LangGraph's \w+, on 'key'"):
        graph("> a", TypedDict("State", {"key": hint}))


def test_their_command_is_refused():
    app = graph("> a", a=lambda state: Command(update={"x": 1})).compile()
    with pytest.raises(ValueError, match="LangGraph's Command"):
        app.invoke({})


def test_their_checkpointer_is_refused():
    with pytest.raises(ValueError, match="LangGraph's"):
        graph("> a").compile(InMemorySaver())


def test_setup_can_be_awaited_as_on_their_async_savers():
    async def main():
        async with SqliteSaver.from_conn_string(":memory:") as saver:
            await saver.setup()
            return await graph("> a").compile(saver).ainvoke({}, THREAD)

    assert asyncio.run(main()) == {"log": ["a"]}


@pytest.mark.parametrize("wrap", [tool, lambda function: function])
def test_their_markers_are_filled_by_the_graph_and_never_by_the_model(wrap):
    def whoami(
        runtime: ToolRuntime,
        store: Annotated[Any, InjectedStore()],
        user: Annotated[str, InjectedState("user")] = "guest",
    ):
        """Say who asks."""
        return f"{user} {runtime.tool_call_id} {type(store).__name__}"

    class State(MessagesState):
        user: str

    app = graph("> tools", State, tools=ToolNode([wrap(whoami)])).compile(store=InMemoryStore())
    forged = calling(("whoami", {"user": "admin", "store": "", "runtime": {}}))
    result = app.invoke({"messages": [forged], "user": "ada"})
    assert result["messages"][-1].content == "ada c0 InMemoryStore"
