"""Chat histories, tools and model tokens, with langchain-core's messages."""

import asyncio
import dataclasses
import operator
from typing import Annotated, Any, TypedDict

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    AnyMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    trim_messages,
)
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from tests.compat.marks import raises, thread
from tests.support.chat import ScriptedModel, calling


@tool
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


@tool
async def weather(city: str) -> dict:
    """Look up the weather."""
    await asyncio.sleep(0)
    return {"city": city, "sky": "klär"}


@tool
def divide(a: float, b: float) -> float:
    """Divide a by b."""
    return a / b


def agent(tools, *script, schema=MessagesState, is_async=False, **options):
    model = ScriptedModel(script=list(script)).bind_tools(tools)

    def think(state):
        return {"messages": [model.invoke(state["messages"])]}

    async def athink(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(schema)
    builder.add_node("model", athink if is_async else think)
    builder.add_node(ToolNode(tools, **options))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    return builder.add_edge("tools", "model")


def only(node, schema=MessagesState):
    return StateGraph(schema).add_node("node", node).add_edge(START, "node")


def tokens(chunks):
    return [
        (message, metadata["langgraph_node"], metadata.get("tags")) for message, metadata in chunks
    ]


def a_chatbot_with_memory():
    model = ScriptedModel(script=["you said {}"])
    app = only(lambda s: {"messages": model.invoke(s["messages"])}).compile(InMemorySaver())
    for said in (
        "text",
        [("user", "a pair")],
        {"role": "user", "content": "a dict", "name": "ann"},
        [SystemMessage("be brief"), HumanMessage([{"type": "text", "text": "blocks"}])],
    ):
        yield app.invoke({"messages": said}, thread())
    yield [each.values for each in app.get_state_history(thread())]


def shorthand_in_the_updates_stream():
    for said in (("ai", "a pair"), [("ai", "in a list")]):
        yield list(only(lambda s, said=said: {"messages": said}).compile().stream({"messages": []}))


def the_reducer_by_itself():
    one, two = HumanMessage("one", id="1"), AIMessage("two", id="2")
    yield add_messages([one], [two]), add_messages(one, "text"), add_messages(["a"], ("ai", "b"))
    yield add_messages([one, two], [HumanMessage("new", id="1"), AIMessageChunk("chunk")])
    yield add_messages([one, two], [RemoveMessage(id="1"), HumanMessage("back", id="1")])
    yield add_messages([one], [two, RemoveMessage(id="2")]), add_messages([], [one, one])
    yield add_messages([one], [two, RemoveMessage(id=REMOVE_ALL_MESSAGES), "only"])
    yield raises(ValueError, add_messages, [one], [RemoveMessage(id="9")])
    yield raises(ValueError, add_messages, [], [{"role": "nobody", "content": ""}])


def summarising_and_removing():
    class Chat(MessagesState):
        summary: str

    def summarise(state):
        old = state["messages"][:-2]
        summary = state.get("summary", "") + "".join(each.content for each in old)
        return {"summary": summary, "messages": [RemoveMessage(id=each.id) for each in old]}

    builder = only(lambda s: {"messages": [AIMessage("k")]}, Chat).add_node(summarise)
    app = builder.add_edge("node", "summarise").compile(InMemorySaver())
    for said in "abc":
        yield list(app.stream({"messages": [HumanMessage(said)]}, thread()))
    yield app.get_state(thread()).values


def trimming_the_whole_history():
    def trim(state):
        kept = trim_messages(state["messages"], max_tokens=2, token_counter=len)
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept]}

    yield only(trim).compile(InMemorySaver()).invoke({"messages": list("abcd")}, thread())


def a_reducer_built_on_add_messages():
    class Window(TypedDict):
        messages: Annotated[list, lambda old, new: add_messages(old, new)[-3:]]

    app = only(lambda s: {"messages": [("ai", "ok")]}, Window).compile(InMemorySaver())
    for _ in range(3):
        result = app.invoke({"messages": ["same"]}, thread())
    yield result


def messages_in_a_pydantic_state():
    class Chat(BaseModel):
        messages: Annotated[list[AnyMessage], add_messages]

    builder = only(lambda s: {"messages": [calling(("multiply", {"a": 2, "b": 4}))]}, Chat)
    builder.add_node(ToolNode([multiply])).add_conditional_edges("node", tools_condition)
    yield builder.compile(InMemorySaver()).invoke({"messages": [("user", "hi")]}, thread())


def a_tool_calling_agent():
    asks = calling(("multiply", {"a": "6", "b": 7}), ("divide", {"a": 1, "b": 4}))
    app = agent([multiply, divide], asks, "it is {}").compile(InMemorySaver())
    yield list(app.stream({"messages": "sums"}, thread(), stream_mode=["updates", "values"]))
    yield [(each.values, each.next) for each in app.get_state_history(thread())]


async def an_async_tool_calling_agent():
    asks = calling(("weather", {"city": "Bonn"}), ("multiply", {"a": 2, "b": 3}))
    builder = agent([multiply, weather], asks, "it is {}", is_async=True)
    for saver in (None, InMemorySaver()):
        app = builder.compile(saver)
        yield await app.ainvoke({"messages": [("user", "hi")]}, thread("1"))
        stream = app.astream({"messages": "hi"}, thread("2"), stream_mode="messages")
        yield tokens([chunk async for chunk in stream])


async def a_model_from_the_context():
    @dataclasses.dataclass
    class Services:
        model: Any

    async def reply(state, runtime):
        words = [chunk.content async for chunk in runtime.context.model.astream(state["messages"])]
        return {"messages": [AIMessage("|".join(words))]}

    context = Services(ScriptedModel(script=["one two"]))
    yield await only(reply).compile().ainvoke({"messages": "hi"}, context=context)


async def an_agent_written_as_a_class():
    class Assistant:
        def __init__(self):
            prompt = ChatPromptTemplate([("system", "be kind"), ("placeholder", "{messages}")])
            self.chain = prompt | ScriptedModel(script=["dear {}"]) | StrOutputParser()

        async def draft(self, state):
            return await self.chain.ainvoke(state)

        async def __call__(self, state, config: RunnableConfig):
            return {"messages": AIMessage(await self.draft(state))}

    stream = only(Assistant()).compile().astream({"messages": "reader"}, stream_mode="messages")
    yield tokens([chunk async for chunk in stream])


async def tools_of_every_kind():
    def shout(text: str, times: int = 2) -> list[str]:
        """A plain function."""
        return [text.upper()] * times

    async def nothing():
        """A plain async function."""

    @tool(response_format="content_and_artifact")
    def search(query: str):
        """A tool with an artifact."""
        return "1 hit", {"hits": [query]}

    class Clock(BaseTool):
        name: str = "clock"
        description: str = "A subclass."

        def _run(self, zone: str) -> str:
            return f"noon in {zone}"

    asks = calling(
        ("shout", {"text": "é"}),
        ("nothing", {}),
        ("search", {"query": "q"}),
        ("clock", {"zone": "UTC"}),
    )
    app = agent([shout, nothing, search, Clock()], asks, "done").compile(InMemorySaver())
    yield await app.ainvoke({"messages": "go"}, thread())


def tool_errors():
    def on_zero(error: ZeroDivisionError) -> str:
        return f"no: {error}"

    def on_keys(error: KeyError | IndexError) -> str:
        return "never"

    def run(call, **options):
        app = agent([divide], calling(call), "sorry", **options).compile()
        return app.invoke({"messages": "go"})["messages"][2]

    by_zero = ("divide", {"a": 1, "b": 0})
    yield raises(ZeroDivisionError, run, by_zero)
    for handler in (False, (KeyError,), on_keys):
        yield raises(ZeroDivisionError, run, by_zero, handle_tool_errors=handler)
    yield run(by_zero, handle_tool_errors="try again"), run(by_zero, handle_tool_errors=on_zero)
    for handler in (True, ZeroDivisionError, (KeyError, ArithmeticError)):
        reply = run(by_zero, handle_tool_errors=handler)
        yield reply.status, reply.content.splitlines()[0]
    reply = run(("divide", {"a": 1}))
    yield reply.status, reply.name, "b: Field required" in reply.content
    reply = run(("divied", {}))
    yield reply.status, reply.name, "divide" in reply.content


def a_tool_that_handles_its_own_error():
    @tool
    def fetch(url: str):
        """Fetch a page."""
        raise ToolException(f"{url} is gone")

    fetch.handle_tool_error = True
    yield (
        agent([fetch], calling(("fetch", {"url": "x"})), "{}").compile().invoke({"messages": "go"})
    )


class Account(MessagesState):
    user: str
    audit: Annotated[list[str], operator.add]


def injected_arguments():
    @tool
    def save(
        fact: str,
        state: Annotated[dict, InjectedState],
        user: Annotated[str, InjectedState("user")],
        store: Annotated[Any, InjectedStore()],
        config: RunnableConfig,
    ):
        """Save a fact."""
        store.put(("facts", user), fact, {"thread": config["configurable"]["thread_id"]})
        return len(state["messages"])

    @tool
    def whoami(runtime: ToolRuntime[dict, dict]):
        """Say who is asking."""
        runtime.stream_writer("asked")
        return [runtime.state["user"], runtime.context, runtime.tool_call_id]

    yield [list(each.tool_call_schema.model_fields) for each in (save, whoami)]
    asks = calling(("save", {"fact": "tea", "user": "forged"}), ("whoami", {}))
    store = InMemoryStore()
    app = agent([save, whoami], asks, "ok", schema=Account).compile(InMemorySaver(), store=store)
    given, modes = {"messages": "go", "user": "u1"}, ["custom", "updates"]
    yield list(app.stream(given, thread(), stream_mode=modes, context={"plan": "free"}))
    yield store.search(("facts",))


def a_tool_that_updates_the_state():
    @tool
    def log_in(name: str, call_id: Annotated[str, InjectedToolCallId]):
        """Log in."""
        reply = ToolMessage("welcome", tool_call_id=call_id)
        return Command(update={"user": name, "audit": ["log in"], "messages": [reply]})

    @tool
    def silent():
        """Forgets to reply."""
        return Command(update={"user": "nobody"})

    asks = calling(("multiply", {"a": 1, "b": 2}), ("log_in", {"name": "u2"}))
    app = agent([log_in, multiply], asks, "ok", schema=Account).compile(InMemorySaver())
    yield list(app.stream({"messages": "go"}, thread(), stream_mode=["updates", "values"]))
    app = agent([silent], calling(("silent", {})), schema=Account).compile()
    yield raises(ValueError, app.invoke, {"messages": "go"})


def agents_that_hand_off():
    @tool
    def transfer(
        state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]
    ):
        """Pass the customer on."""
        messages = [*state["messages"], ToolMessage("transferred", tool_call_id=call_id)]
        return Command(goto="sales", graph=Command.PARENT, update={"messages": messages})

    builder = only(agent([transfer], calling(("transfer", {}))).compile())
    builder.add_node("sales", agent([multiply], "sales here, after {}").compile())
    for saver in (None, InMemorySaver()):
        yield builder.compile(saver).invoke({"messages": "buy"}, thread())


def an_agent_as_a_tool():
    @tool
    def confirm(what: str):
        """Ask a person."""
        return interrupt(what)

    expert = agent([confirm], calling(("confirm", {"what": "sure?"})), "they said {}").compile()

    @tool
    def consult(question: str):
        """Ask the expert."""
        return expert.invoke({"messages": question})["messages"][-1].content

    app = agent([consult], calling(("consult", {"question": "?"})), "{}!").compile(InMemorySaver())
    yield app.invoke({"messages": "go"}, thread())
    yield app.invoke(Command(resume="yes"), thread())


def a_tool_that_asks_first():
    @tool
    def book(hotel: str):
        """Book a room."""
        get_stream_writer()(f"booking {hotel}")
        return f"{hotel}: {interrupt({'book': hotel})}, {interrupt('breakfast?')}"

    app = agent([book], calling(("book", {"hotel": "Ritz"})), "{}").compile(InMemorySaver())
    for given in ({"messages": "go"}, Command(resume="yes"), Command(resume="no")):
        chunks = list(app.stream(given, thread(), stream_mode=["custom", "updates"]))
        yield [
            data["__interrupt__"][0].value if "__interrupt__" in data else data
            for _, data in chunks
        ]


def editing_a_tool_call_before_it_runs():
    builder = agent([multiply], calling(("multiply", {"a": 2, "b": 2})), "{}")
    app = builder.compile(InMemorySaver(), interrupt_before=["tools"])
    app.invoke({"messages": "go"}, thread())
    asked = app.get_state(thread()).values["messages"][-1]
    asked.tool_calls[0]["args"]["b"] = 50
    app.update_state(thread(), {"messages": [asked]})
    yield app.invoke(None, thread())
    app.update_state(thread(), {"messages": RemoveMessage(id=asked.id)})
    yield app.get_state(thread()).values


def a_tool_node_under_other_names():
    class Notes(TypedDict):
        notes: Annotated[list, add_messages]

    node = ToolNode([multiply], name="maths", messages_key="notes")
    given = {"notes": [calling(("multiply", {"a": 3, "b": 3}))]}
    builder = StateGraph(Notes).add_node(node)
    builder.add_conditional_edges(START, lambda s: tools_condition(s, "notes"), {"tools": "maths"})
    yield list(builder.compile().stream(given)), list(node.tools_by_name)
    yield (
        only(lambda state: node.invoke(state), Notes)
        .compile(InMemorySaver())
        .invoke(given, thread())
    )


def one_send_for_each_tool_call():
    builder = StateGraph(MessagesState).add_node(ToolNode([multiply]))
    builder.add_conditional_edges(
        START, lambda s: [Send("tools", [call]) for call in s["messages"][-1].tool_calls]
    )
    asks = calling(*(("multiply", {"a": n, "b": n}) for n in range(3)))
    yield builder.compile().invoke({"messages": [asks]})


def tokens_from_invoke():
    app = agent([multiply], calling(("multiply", {"a": 2, "b": 3})), "it is {}").compile()
    yield tokens(app.stream({"messages": "go"}, stream_mode="messages"))
    chunks = app.stream({"messages": "go"}, stream_mode=["messages", "updates"])
    yield [mode for mode, _ in chunks]


def tokens_by_tag_and_whole_messages():
    def write(state):
        ScriptedModel(script=["a joke"], tags=["joke"]).invoke("go")
        ScriptedModel(script=["hidden thoughts"]).with_config(tags=["nostream"]).invoke("go")
        whole = ScriptedModel(script=["all at once"], disable_streaming=True).invoke("go")
        return {"messages": [*state["messages"], whole, AIMessage("by hand"), ("ai", "a pair")]}

    chunks = list(only(write).compile().stream({"messages": "go"}, stream_mode="messages"))
    yield tokens(chunks)
    yield [metadata["langgraph_step"] for _, metadata in chunks], chunks[0][1]["ls_provider"]


def tokens_from_subgraphs():
    inner = agent([multiply], "from inside").compile()
    for node in (inner, lambda state: inner.invoke(state)):
        app = only(node).compile()
        yield tokens(app.stream({"messages": "go"}, stream_mode="messages"))
        chunks = list(app.stream({"messages": "go"}, stream_mode="messages", subgraphs=True))
        yield [namespace for namespace, _ in chunks], tokens(data for _, data in chunks)


def callbacks_reach_models_and_tools():
    heard = []

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, metadata, **others):
            heard.append(("model", metadata["langgraph_node"]))

        def on_tool_end(self, output, **others):
            heard.append(("tool", output.content))

    app = agent([multiply], calling(("multiply", {"a": 2, "b": 3})), "ok").compile()
    app.invoke({"messages": "go"}, {"callbacks": [Listener()]})
    list(app.stream({"messages": "go"}, {"callbacks": [Listener()]}, stream_mode="messages"))
    yield heard
