"""LangGraph's graphs as the nodes of a tercet graph, with no wrapper."""

import asyncio
import operator
from typing import Annotated, TypedDict

import anyio
import langgraph.checkpoint.memory
import langgraph.graph
import langgraph.types
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langgraph.channels import UntrackedValue
from langgraph.config import get_stream_writer
from langgraph_supervisor import create_supervisor
from pydantic import BaseModel

import tercet
from tercet.graph import (
    START,
    Command,
    InMemorySaver,
    InvalidUpdateError,
    MessagesState,
    Send,
    StateGraph,
)
from tercet.graph._threads.called_graphs import TurnMemory
from tercet.integrations.langgraph import durable
from tercet.stores import MemoryStore
from tests.graph.test_restarts import journals
from tests.integrations.langgraph.support import Log, line_of, paying, paying_once, report
from tests.support.model_server import Reply, turns
from tests.support.waiting import until

THREAD = {"thread_id": "1"}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


class Order(TypedDict, total=False):
    approved: bool
    shipped: bool
    log: Annotated[list, operator.add]
    total: Annotated[int, operator.add]


def theirs(*nodes, state=Order, **options):
    builder = langgraph.graph.StateGraph(state)
    builder.add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**options)


def ours(*nodes, state=Order, **options):
    builder = StateGraph(state).add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**{"checkpointer": InMemorySaver(), **options})


def approve(state):
    return {"approved": langgraph.types.interrupt("Ship it?")}


def ship(state):
    return {"shipped": True}


def with_approval(model, tools):
    return create_agent(
        model, tools, middleware=[HumanInTheLoopMiddleware({"charge": True})], name="clerk"
    )


def deep(model, tools):
    return create_deep_agent(model, tools, interrupt_on={"charge": True})


def supervised(model, tools):
    return create_supervisor([with_approval(model, tools)], model=model).compile()


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
@pytest.mark.parametrize(("build", "requests"), [(with_approval, 2), (deep, 2), (supervised, 4)])
def test_an_agents_approval_pauses_the_thread(
    build, requests, backend, server, model, charge, charges
):
    server.script = paying_once
    app = ours(build(model, [charge]), state=MessagesState, backend=backend)
    (pause,) = app.invoke({"messages": "Pay"}, THREAD)["__interrupt__"]
    assert (pause.value["action_requests"][0]["args"], charges) == ({"cents": 5}, [])
    messages = app.invoke(APPROVE, THREAD)["messages"]
    assert (messages[0].text, messages[-1].text) == ("Pay", "Done.")
    assert (len(charges), len(server.requests)) == (1, requests)


def test_summarization_gives_the_state_that_it_gives_in_langgraph(server, model):
    server.script = lambda request: Reply(f"Of {len(request.items)}.")
    summaries = SummarizationMiddleware(model, trigger=("messages", 4), keep=("messages", 2))
    agent = create_agent(model, middleware=[summaries])
    saver = langgraph.checkpoint.memory.InMemorySaver()
    apps = (
        ours(agent, state=MessagesState),
        theirs(agent, state=langgraph.graph.MessagesState, checkpointer=saver),
    )
    for prompt in "abcd":
        results = [app.invoke({"messages": prompt}, {"configurable": THREAD}) for app in apps]
        got, expected = ([each.text for each in result["messages"]] for result in results)
        assert got == expected
    assert any("summary" in text for text in got)


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_streams_have_the_graphs_tokens_and_only_its_own_chunks(checkpointer, server, model):
    def charge(cents: int) -> str:
        """Charge the customer."""
        return f"paid {cents}"

    def talk(state):
        get_stream_writer()({"progress": 1})
        return create_agent(model, [charge]).invoke(state)

    server.script = turns(paying(5), report)
    app = ours(
        theirs(talk, state=langgraph.graph.MessagesState),
        state=MessagesState,
        checkpointer=checkpointer,
    )
    chunks = list(app.stream({"messages": "Pay"}, THREAD, stream_mode=["custom", "messages"]))
    assert [chunk for mode, chunk in chunks if mode == "custom"] == [{"progress": 1}]
    said = [
        chunk[0].text for mode, chunk in chunks if mode == "messages" and chunk[0].type != "tool"
    ]
    assert list(filter(None, said)) == ["paid", " 5"]


def test_a_durable_node_streams_its_events(server, model):
    server.script = turns(Reply("Hello"))
    app = ours(durable(create_agent(model)), state=MessagesState)
    token, usage = app.stream({"messages": "Hi"}, THREAD, stream_mode="custom")
    assert (token, usage["type"]) == ("Hello", "usage")


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_the_graphs_nodes_may_call_tools_and_block_their_loop(backend, charge):
    inner = theirs(lambda _: {"log": ["Hi."]}, approve)

    async def node(state):
        paid = [await charge.ainvoke({"cents": 1}), charge.invoke({"cents": 2})]
        return {"log": [*paid, *inner.invoke({})["log"]]}

    async def go():
        await app.ainvoke({}, THREAD)
        return await app.ainvoke(Command(resume=True), THREAD)

    app = ours(theirs(node))
    assert anyio.run(go, backend=backend)["log"] == ["paid 1", "paid 2", "Hi."]


def test_what_the_graph_adds_is_added_once():
    app = ours(theirs(lambda state: {"log": ["b"], "total": 2}), theirs(ship))
    result = app.invoke({"log": ["a"], "total": 1}, THREAD)
    assert result == {"log": ["a", "b"], "total": 3, "shipped": True}


def test_only_the_keys_of_its_output_schema_leave_the_graph():
    class Output(TypedDict):
        shipped: bool

    builder = langgraph.graph.StateGraph(Order, output_schema=Output)
    builder.add_node("ship", lambda state: {"shipped": True, "approved": False})
    result = ours(builder.add_edge(START, "ship").compile()).invoke({"approved": True}, THREAD)
    assert (result["approved"], result["shipped"]) == (True, True)


def test_each_send_adds_all_of_its_output():
    builder = StateGraph(Order).add_node("old", theirs(lambda state: {"log": ["a"]}))
    builder.add_conditional_edges(START, lambda state: [Send("old", {})] * 2)
    assert builder.compile(InMemorySaver()).invoke({"log": ["a"]}, THREAD)["log"] == ["a"] * 3


def test_the_graphs_plain_functions_block_on_tasks_and_on_tercets_graphs():
    @tercet.task
    async def double(number):
        return 2 * number

    inner = ours(ship, checkpointer=None)
    app = ours(theirs(lambda state: inner.invoke({}) | {"total": double(2)}))
    assert app.invoke({}, THREAD) == {"log": [], "total": 4, "shipped": True}


def test_a_paused_thread_can_be_edited_and_continued():
    app = ours(theirs(lambda state: {"log": ["drafted"]}, approve), ship)
    app.invoke({}, THREAD)
    assert app.invoke(None, THREAD)["__interrupt__"]
    app.update_state(THREAD, {"total": 4})
    result = app.invoke(Command(resume=True), THREAD)
    assert result == {"log": ["drafted"], "total": 4, "approved": True, "shipped": True}


def test_it_takes_a_pydantic_state_and_the_calls_context_and_settings():
    class State(BaseModel):
        who: str = "nobody"
        said: str = ""

    def greet(state, config, runtime):
        return {"said": f"{config['configurable']['word']} {state.who}{runtime.context}"}

    app = ours(theirs(greet, state=State), state=State)
    assert app.invoke({}, THREAD | {"word": "Hi"}, context="!")["said"] == "Hi nobody!"


def test_a_command_for_the_parent_steers_the_tercet_graph():
    handoff = langgraph.types.Command(graph="__parent__", goto="ship", update={"approved": True})
    builder = StateGraph(Order).add_node(
        "old", theirs(lambda state: handoff), destinations=["ship"]
    )
    app = builder.add_node(ship).add_edge(START, "old").compile(InMemorySaver())
    assert app.invoke({}, THREAD).items() >= {"approved": True, "shipped": True}.items()


def test_nothing_runs_past_an_interrupt_without_a_checkpointer():
    result = ours(theirs(approve), ship, checkpointer=None).invoke({})
    assert ("shipped" in result, result["__interrupt__"][0].value) == (False, "Ship it?")


OLD = theirs(approve)


async def awaiting(state):
    return await OLD.ainvoke(state)


@pytest.mark.parametrize(
    "node",
    [
        lambda state: OLD.invoke(state),
        lambda state, config: OLD.invoke(state, config),
        lambda state: theirs(ship, interrupt_before=["n0"]).invoke(state),
        awaiting,
        OLD.with_retry(),
    ],
)
def test_the_interrupt_of_a_graph_that_a_function_calls_is_refused(node):
    app = ours(node, ship)
    with pytest.raises(tercet.UsageError, match=r"Node 'n0' called a LangGraph graph.*durable"):
        app.invoke({}, THREAD)
    assert "shipped" not in app.get_state(THREAD).values


async def awaiting_durably(state, config):
    return await durable(OLD).ainvoke(state, config)


@pytest.mark.parametrize("node", [lambda state: durable(OLD).invoke(state), awaiting_durably])
def test_a_function_may_call_a_durable_graph(node):
    app = ours(node, ship)
    assert "shipped" not in asyncio.run(app.ainvoke({}, THREAD))
    assert (
        app.invoke(Command(resume=False), THREAD).items()
        >= {"approved": False, "shipped": True}.items()
    )


def test_a_function_may_deal_with_the_interrupts_of_a_thread_of_its_own():
    old = theirs(approve, checkpointer=langgraph.checkpoint.memory.InMemorySaver())

    def node(state):
        own = {"configurable": {"thread_id": "own"}}
        assert old.invoke(state, own)["__interrupt__"]
        return old.invoke(langgraph.types.Command(resume=True), own)

    assert ours(node).invoke({}, THREAD)["approved"]


class Counting(Order):
    count: int


def count(state):
    return {"count": (number := state.get("count", 0) + 1), "log": [number], "total": number}


def test_a_graph_with_checkpointer_true_remembers_its_state_in_each_thread(sqlite_url):
    def turn(input, thread=THREAD):
        inner = theirs(count, approve, state=Counting, checkpointer=True)
        app = ours(inner, checkpointer=sqlite_url)
        assert app.invoke(input, thread)["__interrupt__"][0].value == "Ship it?"
        return app.invoke(Command(resume=True), thread)

    results = [turn({"log": [each]}) for each in "abc"]
    assert results[-1] == {"log": ["a", 1, "b", 2, "c", 3], "total": 6, "approved": True}
    assert turn({}, {"thread_id": "2"})["log"] == [1]


def test_the_state_of_a_graph_that_remembers_is_shown_and_cannot_be_edited():
    app = ours(theirs(count, state=Counting, checkpointer=True))
    app.invoke({}, THREAD)
    inner = THREAD | {"checkpoint_ns": "n0"}
    assert app.get_state(inner).values == {"count": 1, "log": [1], "total": 1}
    app = ours(theirs(count, approve, state=Counting, checkpointer=True))
    app.invoke({}, THREAD)
    with pytest.raises(InvalidUpdateError, match="is a LangGraph graph"):
        app.update_state(inner, {"count": 5})


def test_langgraphs_interrupt_in_a_tercet_node_is_explained():
    with pytest.raises(tercet.UsageError, match=r"Import `interrupt` from tercet\.graph"):
        ours(approve).invoke({}, THREAD)


@pytest.mark.slow
@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
def test_an_agent_with_checkpointer_true_remembers_its_conversation(build, server, model):
    server.script = lambda request: Reply("".join(request.prompts))
    builder = StateGraph(MessagesState).add_node("expert", build(model, checkpointer=True))
    builder.add_conditional_edges(
        START, lambda it: Send("expert", {"messages": it["messages"][-1:]})
    )
    app = builder.compile(InMemorySaver())
    for prompt in "abc":
        chunks = list(app.stream({"messages": prompt}, THREAD, stream_mode="messages"))
    said = [each.text for each in app.get_state(THREAD).values["messages"]]
    assert said == ["a", "a", "b", "ab", "c", "abc"]
    assert "".join(chunk.text for chunk, _ in chunks) == "abc"


def test_a_graph_that_remembers_may_steer_its_parent():
    def hand_off(state):
        send = langgraph.types.Send("note", state["count"])
        return langgraph.types.Command(graph="__parent__", goto=[send], update={"approved": True})

    inner = theirs(count, hand_off, state=Counting, checkpointer=True)
    builder = StateGraph(Order).add_node("old", inner, destinations=["note"])
    builder.add_node("note", lambda number: {"log": [number]})
    app = builder.add_edge(START, "old").compile(InMemorySaver())
    assert [app.invoke({}, THREAD)["log"] for _ in range(2)] == [[1], [1, 2]]


def calling(graph):
    """A node in which LangGraph cannot see the graph."""
    hidden = [graph]
    return lambda state: {"log": hidden[0].invoke({})["log"][-1:]}


@pytest.mark.parametrize(
    "around",
    [
        lambda inner: theirs(theirs(calling(inner))),
        lambda inner: theirs(calling(inner), checkpointer=True),
        lambda inner: calling(durable(inner)),
    ],
)
def test_a_graph_remembers_wherever_it_is_in_a_node(around, sqlite_url):
    def turn():
        inner = theirs(count, approve, state=Counting, checkpointer=True)
        app = ours(around(inner), checkpointer=sqlite_url)
        assert app.invoke({}, THREAD)["__interrupt__"]
        return app.invoke(Command(resume=True), THREAD)["log"][-1]

    assert [turn() for _ in range(3)] == [1, 2, 3]


def test_a_graph_that_remembers_takes_its_input_after_its_callers_interrupt():
    call = calling(theirs(count, state=Counting, checkpointer=True))
    app = ours(theirs(lambda state: approve(state) | call(state)))
    for _ in range(3):
        app.invoke({}, THREAD)
        result = app.invoke(Command(resume=True), THREAD)
    assert result["log"] == [1, 2, 3]


def test_a_graphs_memory_goes_back_in_time_with_the_thread():
    app = ours(theirs(count, state=Counting, checkpointer=True))
    app.invoke({}, THREAD)
    first = app.get_state(THREAD).config
    for _ in range(2):
        app.invoke({}, THREAD)
    assert app.invoke({}, first)["log"][-1] == 2


@pytest.mark.parametrize("checkpointer", [None, True])
def test_streaming_subgraphs_shows_the_steps_that_langgraph_shows(checkpointer):
    def chunks(app):
        modes = ["values", "updates"]
        stream = app.stream({}, {"configurable": THREAD}, stream_mode=modes, subgraphs=True)
        return [([it.split(":")[0] for it in path], *rest) for path, *rest in stream if path]

    inner = theirs(count, theirs(ship), state=Counting, checkpointer=checkpointer)
    expected = chunks(theirs(inner, checkpointer=langgraph.checkpoint.memory.InMemorySaver()))
    assert chunks(ours(inner)) == expected and len(expected) > 5


@pytest.mark.parametrize("where", ["as the node", "hidden", "in one graph"])
def test_a_graph_that_remembers_cannot_run_twice_at_once(where, monkeypatch):
    async def write_late(*args, write_log=TurnMemory.write_log):
        # So that both runs look at the memory before either has changed it.
        await anyio.sleep(0.1)
        await write_log(*args)

    def twice(builder, node, send):
        builder.add_node("old", node)
        return builder.add_conditional_edges(START, lambda state: [send("old", {})] * 2)

    async def slowly(state):
        began.append(1)
        with anyio.move_on_after(1):
            await until(lambda: began[1:])

    async def hidden(state):
        await graphs[0].ainvoke({})

    monkeypatch.setattr(TurnMemory, "write_log", write_late)
    began, graphs = [], [theirs(slowly, checkpointer=True)]
    if where == "in one graph":
        builder = langgraph.graph.StateGraph(Order)
        app = ours(twice(builder, graphs[0], langgraph.types.Send).compile())
    else:
        node = theirs(hidden) if where == "hidden" else graphs[0]
        app = twice(StateGraph(Order), node, Send).compile(InMemorySaver())
    with pytest.raises(InvalidUpdateError, match="cannot run twice at once"):
        app.invoke({}, THREAD)


@pytest.mark.slow
@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
def test_a_tools_sub_agent_remembers_its_conversation(build, server, model):
    def script(request):
        if "consult" not in request.tools:
            return Reply("".join(request.prompts))
        if request.items[-1].get("role") == "tool":
            return Reply(request.results[-1])
        return Reply(calls=[("consult", {"text": request.prompts[-1]})])

    def consult(text: str) -> str:
        """Ask the expert."""
        return expert.invoke({"messages": text})["messages"][-1].text

    server.script, expert = script, build(model, checkpointer=True)
    app = ours(create_agent(model, [consult]), state=MessagesState)
    said = [app.invoke({"messages": each}, THREAD)["messages"][-1].text for each in "abc"]
    assert said == ["a", "ab", "abc"]


def test_a_graph_that_remembers_forgets_its_untracked_values():
    class State(Order):
        count: Annotated[int, UntrackedValue]

    app = ours(theirs(count, state=State, checkpointer=True))
    assert [app.invoke({}, THREAD)["log"] for _ in range(2)] == [[1], [1, 1]]


def test_a_graph_that_would_lose_its_memory_is_refused():
    inner = ours(theirs(ship, checkpointer=True), checkpointer=False)
    with pytest.raises(tercet.UsageError, match="checkpointer=True"):
        ours(lambda state: inner.invoke(state)).invoke({}, THREAD)


def test_a_graph_keeps_its_first_input_through_the_restarts_of_a_chat_beside_it(monkeypatch):
    monkeypatch.setattr("tercet.graph._threads.restarts._STEPS_BETWEEN_RESTARTS", 1)
    monkeypatch.setattr("tercet._engine.run.loading._KEPT_BYTES_PER_ENTRY", 10**6)
    store = MemoryStore()

    def twice(state):
        return {"log": [langgraph.types.interrupt("other"), langgraph.types.interrupt("other")]}

    async def chat(state):
        return {"log": [tercet.graph.interrupt("chat")]}

    def answer(result, question, value):
        (asked,) = [each for each in result["__interrupt__"] if each.value == question]
        return build().invoke(Command(resume={asked.id: value}), config)

    def build():
        builder = StateGraph(Log).add_node("other", line_of(twice)).add_node(chat)
        builder.add_edge("__start__", "other").add_edge("__start__", "chat")
        return builder.add_edge("chat", "chat").compile(store)

    config = {"thread_id": "1"}
    result = answer(build().invoke({"log": ["first"]}, config), "other", "a")
    for number in range(6):
        result = answer(result, "chat", number)
    assert answer(result, "other", "b")["log"] == ["first", *range(6), "a", "b"]
    assert "first_states" in journals(store)
