"""`create_react_agent`, and the parts of `ToolNode` and `add_messages` that go with it."""

import asyncio
import dataclasses
import operator
from typing import Annotated, TypedDict

from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, MessageGraph, add_messages
from langgraph.prebuilt import (
    InjectedState,
    ToolNode,
    ToolRuntime,
    ValidationNode,
    create_react_agent,
)
from langgraph.prebuilt.chat_agent_executor import AgentState, AgentStatePydantic
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, Field

from tests.compat.marks import needs_barrier, raises, thread
from tests.support.chat import ScriptedModel, calling

ASKED = {"messages": [("user", "hello")]}


class Model(ScriptedModel):
    """The script's text `"echo"` stands for all that the model was given."""

    def bind_tools(self, tools, **options):
        return self.bind(tools=[{"name": getattr(each, "name", None)} for each in tools])

    def _reply(self, messages):
        reply = super()._reply(messages)
        heard = " | ".join(f"{each.type}: {each.content}" for each in messages)
        return AIMessage(heard) if reply.content == "echo" else reply

    def with_structured_output(self, schema):
        return RunnableLambda(lambda messages: schema(said=[each.content for each in messages]))


class Summary(BaseModel):
    said: list[str]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
async def shout(word: str) -> str:
    """Say a word loudly."""
    await asyncio.sleep(0)
    return word.upper()


ADDING = calling(("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4}))


def agent(tools=(add,), script=(ADDING, "echo"), **options):
    return create_react_agent(Model(script=list(script)), tools, **options)


def texts(result):
    return [(each.type, each.content) for each in result["messages"]]


def only(node, schema=MessagesState):
    return StateGraph(schema).add_node("tools", node).add_edge(START, "tools")


def an_agent_with_memory():
    for version in ("v1", "v2"):
        app = agent(checkpointer=InMemorySaver(), version=version, name="helper")
        yield app.invoke(ASKED, thread())
        yield app.invoke({"messages": "again"}, thread())
        yield [(each.next, each.metadata["step"]) for each in app.get_state_history(thread())]


def an_agents_streams():
    yield list(agent(version="v1").stream(ASKED))
    yield list(agent().stream(ASKED, stream_mode="values"))
    chunks = agent(script=[calling(("add", {"a": 1, "b": 2})), "it is {}"]).stream(
        ASKED, stream_mode="messages"
    )
    yield [(each.type, each.content, metadata["langgraph_node"]) for each, metadata in chunks]


async def an_async_agent():
    async def prompt(state):
        return [SystemMessage("async"), *state["messages"]]

    app = agent([shout], [calling(("shout", {"word": "hi"})), "echo"], prompt=prompt)
    yield await app.ainvoke(ASKED)


def every_kind_of_prompt():
    def from_memory(state, config, *, store):
        fact = store.get(("users",), config["configurable"]["user"]).value["fact"]
        return [SystemMessage(fact), *state["messages"]]

    store = InMemoryStore()
    store.put(("users",), "ada", {"fact": "likes tea"})
    template = ChatPromptTemplate([("system", "template"), ("placeholder", "{messages}")])
    for prompt in ("text", SystemMessage("message"), template, lambda s: "only this", from_memory):
        app = agent([], ["echo"], prompt=prompt, store=store)
        yield texts(app.invoke(ASKED, thread(user="ada")))


def a_model_that_is_chosen_for_each_call():
    @dataclasses.dataclass
    class Context:
        word: str

    def choose(state, runtime):
        return Model(script=[ADDING, f"{runtime.context.word} after {len(state['messages'])}"])

    app = create_react_agent(choose, [add], context_schema=Context)
    yield texts(app.invoke(ASKED, context=Context("chosen")))


def a_model_that_is_bound_already():
    bound = Model(script=[ADDING, "echo"]).bind_tools([tool(add)])
    yield texts(create_react_agent(bound, [add]).invoke(ASKED))
    yield texts(create_react_agent(RunnableLambda(lambda it: it) | bound, [add]).invoke(ASKED))
    yield raises(ValueError, create_react_agent, bound, [add, shout])
    yield raises(ValueError, create_react_agent, bound, [shout])


def structured_output():
    for given in (Summary, ("Sum it up.", Summary)):
        yield agent(response_format=given).invoke(ASKED)
    yield [list(chunk) for chunk in agent([], ["hi"], response_format=Summary).stream(ASKED)]


def hooks():
    def show_less(state):
        return {"llm_input_messages": [HumanMessage(f"{len(state['messages'])} so far")]}

    def forget(state):
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), HumanMessage("afresh")]}

    def veto(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage("no", tool_call_id=call["id"]) for call in calls[:1]]}

    for hook in (show_less, forget, RunnableLambda(forget)):
        yield agent([], ["echo"], pre_model_hook=hook).invoke(ASKED)
    yield agent(post_model_hook=veto).invoke(ASKED)
    once = [calling(("add", {"a": 1, "b": 2})), "echo"]
    app = agent(script=once, post_model_hook=veto, response_format=Summary)
    yield [list(chunk) for chunk in app.stream(ASKED)]


def a_state_of_ones_own():
    class State(AgentState):
        user: str
        visits: Annotated[list, operator.add]

    class Validated(AgentStatePydantic):
        user: str = "guest"
        visits: Annotated[list, operator.add] = Field(default_factory=list)

    def visit(place: str, user: Annotated[str, InjectedState("user")], runtime: ToolRuntime):
        """Visit a place."""
        reply = ToolMessage(f"{user} went", tool_call_id=runtime.tool_call_id)
        return Command(update={"visits": [place], "messages": [reply]})

    script = [calling(("visit", {"place": "Oslo"}), ("visit", {"place": "Rome"})), "echo"]
    for schema in (State, Validated):
        yield agent([visit], script, state_schema=schema).invoke(ASKED | {"user": "ada"})


def a_tool_that_returns_directly():
    @tool(return_direct=True)
    def finish(text: str):
        """Give the final answer."""
        return text

    script = [calling(("finish", {"text": "bye"}), ("add", {"a": 1, "b": 1}))]
    for version in ("v1", "v2"):
        yield texts(agent([finish, add], script, version=version).invoke(ASKED))


def pausing_before_the_tools_to_edit_a_call():
    app = agent(checkpointer=InMemorySaver(), interrupt_before=["tools"])
    asked = app.invoke(ASKED, thread())["messages"][-1]
    yield app.get_state(thread()).next
    edited = calling(("add", {"a": 10, "b": 20})).model_copy(update={"id": asked.id})
    app.update_state(thread(), {"messages": [edited]})
    yield texts(app.invoke(None, thread()))


def tools_that_interrupt_together():
    def ask(question: str):
        """Ask a person."""
        return interrupt(question)

    script = [calling(("ask", {"question": "a"}), ("ask", {"question": "b"})), "echo"]
    app = agent([ask], script, checkpointer=InMemorySaver())
    asked = app.invoke(ASKED, thread())["__interrupt__"]
    yield sorted(each.value for each in asked)
    yield texts(app.invoke(Command(resume={each.id: each.value * 2 for each in asked}), thread()))


def handing_off_between_agents():
    @tool
    def transfer(state: Annotated[dict, InjectedState], call: Annotated[str, InjectedToolCallId]):
        """Pass the conversation on."""
        update = {"messages": [*state["messages"], ToolMessage("passed", tool_call_id=call)]}
        return Command(goto="expert", update=update, graph=Command.PARENT)

    builder = StateGraph(MessagesState).add_edge(START, "desk")
    builder.add_node(agent([transfer], [calling(("transfer", {}))], name="desk"))
    builder.add_node(agent([], ["echo"], name="expert"))
    yield builder.compile().invoke(ASKED)


def wrapping_tool_calls():
    def double(request, handler):
        args = {name: 2 * value for name, value in request.tool_call["args"].items()}
        return handler(request.override(tool_call={**request.tool_call, "args": args}))

    def describe(request, handler):
        seen = [request.tool.name, len(request.state["messages"]), request.runtime.tool_call_id]
        return ToolMessage(str(seen), tool_call_id=request.tool_call["id"])

    def redirect(request, handler):
        return Command(update={"messages": [handler(request)]})

    def fail(request, handler):
        raise PermissionError

    for wrapper in (double, describe, redirect):
        yield only(ToolNode([add], wrap_tool_call=wrapper)).compile().invoke({"messages": ADDING})
    node = ToolNode([add], wrap_tool_call=fail, handle_tool_errors="refused")
    yield only(node).compile().invoke({"messages": ADDING})
    app = only(ToolNode([add], wrap_tool_call=fail)).compile()
    yield raises(PermissionError, app.invoke, {"messages": ADDING})


async def an_async_wrapper():
    async def twice(request, handler):
        first, second = await handler(request), await handler(request)
        return first.model_copy(update={"content": first.content + second.content})

    app = only(ToolNode([shout, add], awrap_tool_call=twice)).compile()
    yield await app.ainvoke(
        {"messages": calling(("shout", {"word": "a"}), ("add", {"a": 1, "b": 1}))}
    )


@needs_barrier
def calls_that_are_sent():
    class State(MessagesState):
        city: str

    @tool
    def where(runtime: ToolRuntime):
        """Name the city."""
        return repr([runtime.state["city"], [each.name for each in runtime.tools]])

    builder = (
        StateGraph(State)
        .add_node(ToolNode([where, add]))
        .add_conditional_edges(
            START,
            lambda state: [Send("tools", [call]) for call in state["messages"][-1].tool_calls],
        )
    )
    yield builder.compile().invoke({"messages": calling(("where", {})), "city": "Oslo"})


def a_tool_that_returns_several_things():
    class State(MessagesState):
        note: str

    @tool
    def several(call: Annotated[str, InjectedToolCallId], copies: int):
        """Reply, and write a note."""
        return [Command(update={"note": "n"}), *[ToolMessage("ok", tool_call_id=call)] * copies]

    app = only(ToolNode([several]), State).compile()
    yield app.invoke({"messages": calling(("several", {"copies": 1}))})
    for copies in (0, 2):
        yield raises(ValueError, app.invoke, {"messages": calling(("several", {"copies": copies}))})


def a_state_that_is_a_list_of_messages():
    @tool
    def reply(call: Annotated[str, InjectedToolCallId]):
        """Reply by a command."""
        return Command(update=[ToolMessage("ok", tool_call_id=call)])

    app = only(ToolNode([add, reply]), Annotated[list, add_messages]).compile()
    yield app.invoke([ADDING])
    yield MessageGraph().add_node(ToolNode([add])).add_edge(START, "tools").compile().invoke(ADDING)
    yield app.invoke([calling(("reply", {}), ("add", {"a": 1, "b": 1}))])


def a_tool_node_with_a_fallback():
    def broken():
        """Fail."""
        raise OSError("down")

    def apologise(state):
        (call,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(repr(state["error"]), tool_call_id=call["id"])]}

    node = ToolNode([broken, add]).with_fallbacks(
        [RunnableLambda(apologise)], exception_key="error"
    )
    for checkpointer in (None, InMemorySaver()):
        app = only(node).compile(checkpointer)
        yield app.invoke({"messages": calling(("broken", {}))}, thread())
        yield app.invoke({"messages": ADDING}, thread("2"))


def validating_calls():
    node = ValidationNode([Summary, add], format_error=lambda error, call, schema: call["name"])
    given = calling(("Summary", {"said": ["a"]}), ("add", {"a": "one"}))
    result = only(node).compile().invoke({"messages": given})
    yield [(each.content, each.additional_kwargs) for each in result["messages"]]


def messages_in_openais_format():
    class State(TypedDict):
        messages: Annotated[list, add_messages(format="langchain-openai")]

    source = {"type": "base64", "media_type": "image/png", "data": "1234"}
    picture = HumanMessage([{"type": "text", "text": "See"}, {"type": "image", "source": source}])
    use = AIMessage([{"type": "tool_use", "name": "add", "input": {"a": 1}, "id": "c1"}])
    result = HumanMessage([{"type": "tool_result", "tool_use_id": "c1", "content": "2"}])
    app = only(lambda state: {"messages": [use, result]}, State).compile()
    messages = app.invoke({"messages": [picture]})["messages"]
    yield [each.model_copy(update={"id": None}) for each in messages]
