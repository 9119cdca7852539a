"""Killing the process that runs a LangGraph graph, and the room that its checkpoints take."""

import sqlite3
import uuid
from contextlib import closing
from typing import TypedDict

import langgraph.graph
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langgraph.types import interrupt
from langgraph_supervisor import create_supervisor

import tercet
from tercet.graph import START, MessagesState, StateGraph
from tercet.graph._threads.stored import StoredThread
from tercet.integrations.langgraph import durable
from tercet.testing import check_recovery
from tests.integrations.langgraph.support import line_of, paying, report, running
from tests.support.model_server import Reply, turns
from tests.support.processes import Script

AGENT = """
    import os, sys
    import tercet
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
    from langchain_openai import ChatOpenAI
    from tercet.graph import START, Command, MessagesState, StateGraph
    from tercet.integrations.langgraph import durable

    def charge(cents: int) -> str:
        "Charge the customer."
        mark("charge", cents, tercet.info().idempotency_key)
        mark("charged", cents)
        return f"paid {cents}"

    @wrap_model_call
    async def marking(request, handler):
        mark("model")
        return await handler(request)

    rule = {"allowed_decisions": ["approve"], "when": lambda it: it.tool_call["args"]["cents"] == 2}
    approval = HumanInTheLoopMiddleware({"charge": rule})
    agent = create_agent(ChatOpenAI(model="small"), [charge], middleware=[marking, approval])
    app = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    app = app.compile(os.environ["TERCET_STORE"])
    given = {"start": {"messages": "Pay"}, "continue": None, "approve": Command(resume=True)}
    result = app.invoke(given[sys.argv[1]], {"thread_id": "1"})
    print("paused" if "__interrupt__" in result else result["messages"][-1].text)
"""


@pytest.mark.slow
def test_a_thread_goes_on_in_other_processes_after_kills_and_an_approval(server, tmp_path):
    server.script = turns(paying(1), paying(2), report)
    app = Script(tmp_path, AGENT)
    app.crash("start", at="model", nth=2)
    assert app.run("continue").out == "paused"
    app.crash("approve", at="charged 2")
    assert app.run("continue").out == "paid 1 and paid 2"
    first, cut_short, again = [each for each in app.marks if each.startswith("charge ")]
    assert first.split()[2] != again.split()[2]
    assert (cut_short, len(server.requests)) == (again, 3)


PLAIN = """
    import tercet
    from langgraph.graph import START, StateGraph
    from tercet.integrations.langgraph import durable

    def node(name):
        def run(state):
            mark(name, tercet.info().idempotency_key)
            mark(name)
            return state + [name]
        return name, run

    builder = StateGraph(list).add_sequence([node("a"), node("b")]).add_edge(START, "a")
    graph = durable(builder.compile())

    @tercet.workflow
    async def flow():
        return await graph.ainvoke([])

    print(*tercet.run(flow, run_id="r"))
"""


def test_a_node_starts_only_once_its_checkpoint_is_on_disk(tmp_path):
    app = Script(tmp_path, PLAIN)
    app.crash(at="b")
    assert app.run().out == "a b"
    a, b, again = app.marks[::2]
    assert a.split()[1] != b.split()[1] and b == again


async def answer_all(run, asked):
    """Answer each question with its own payload, or a breakpoint with True."""
    asked.clear()
    while await run.wait_idle() == "waiting":
        for question in await run.questions():
            is_breakpoint = isinstance(question.payload, dict)
            asked.append("breakpoint" if is_breakpoint else question.payload)
            await run.answer(question.id, is_breakpoint or question.payload)


@pytest.mark.trio
@pytest.mark.slow
async def test_no_crash_passes_a_breakpoint_or_gives_an_answer_to_another_question():
    async def ask_twice(state):
        return {"log": [interrupt("a"), interrupt("b")]}

    inner = line_of(lambda state: None, ask_twice, interrupt_before=["n1"])

    async def call_inner(state):
        return await inner.ainvoke({})

    asked = []
    recovery = await check_recovery(
        running(durable(line_of(call_inner)), {}),
        drive=lambda run: answer_all(run, asked),
        check=lambda result: (result, asked) == ({"log": ["a", "b"]}, ["breakpoint", "a", "b"]),
        hash_seeds=0,
    )
    assert recovery.crashes > 10


@pytest.mark.trio
async def test_after_any_crash_each_call_keeps_its_key_and_its_result(server, model):
    keys = []

    async def charge(cents: int) -> str:
        """Charge the customer."""
        keys.append((cents, tercet.info().idempotency_key))
        return f"paid {cents}"

    def check(result):
        assert result["messages"][-1].text == "paid 1 and paid 2"
        assert (len(result["messages"]), len(set(keys))) == (5, 2)
        # A crash may cut one model call short, or both tools.
        assert len(server.requests) <= 3 and len(server.requests) + len(keys) <= 6
        keys.clear(), server.requests.clear()

    server.script = turns(paying(1, 2), report)
    flow = running(durable(create_agent(model, [charge])), {"messages": "Pay"})
    assert (await check_recovery(flow, check=check, hash_seeds=0)).crashes > 10


def bytes_in(path):
    with closing(sqlite3.connect(path)) as database:
        return sum(map(len, database.iterdump()))


def lookup() -> str:
    """Look something up."""
    return uuid.uuid4().hex * 100


def supervised(model, tools):
    return create_supervisor([create_agent(model, tools, name="clerk")], model=model).compile()


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
@pytest.mark.slow
def test_storage_is_linear_in_the_steps_of_one_call(build, server, model, tmp_path):
    def size(steps):
        server.script = turns(*[Reply(calls=[("lookup", {})])] * steps, Reply("Done."))
        flow = running(durable(build(model, [lookup])), {"messages": "Go"})
        tercet.run(flow, store=tmp_path / f"{steps}.db")
        return bytes_in(tmp_path / f"{steps}.db")

    assert size(16) < 4.2 * size(4)


@pytest.mark.slow
def test_storage_is_linear_in_the_turns_of_a_thread(server, model, tmp_path):
    def script(request):
        if "lookup" in request.tools or request.turn:
            return Reply(lookup())
        return Reply(calls=[("transfer_to_clerk", {})])

    server.script = script
    builder = StateGraph(MessagesState).add_node("team", supervised(model, [lookup]))
    app = builder.add_edge(START, "team").compile(str(tmp_path / "store.db"))
    sizes = []
    for _ in range(8):
        app.invoke({"messages": "Go"}, {"thread_id": "1"})
        sizes.append(bytes_in(tmp_path / "store.db"))
    assert sizes[7] - sizes[6] < 1.1 * (sizes[1] - sizes[0])


@pytest.mark.parametrize("is_inside", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_storage_is_linear_in_the_turns_of_a_graph_that_remembers(is_inside, tmp_path):
    inner = line_of(lambda state: {"log": [lookup() * 5]}, checkpointer=True)
    node = line_of(lambda state: inner.invoke({}) and None) if is_inside else inner
    builder = StateGraph(MessagesState).add_node("expert", node).add_edge(START, "expert")
    app, sizes = builder.compile(str(tmp_path / "store.db")), []
    for _ in range(16):
        app.invoke({}, {"thread_id": "1"})
        sizes.append(bytes_in(tmp_path / "store.db"))
    assert sizes[15] < 4.6 * sizes[3]


@pytest.mark.slow
def test_a_memory_that_does_not_grow_keeps_a_short_log(tmp_path):
    class State(TypedDict, total=False):
        text: str
        count: int

    def turn(state):
        return {"text": lookup(), "count": state.get("count", 0) + 1}

    inner = langgraph.graph.StateGraph(State).add_node(turn).add_edge(START, "turn")
    builder = StateGraph(MessagesState).add_node("expert", inner.compile(checkpointer=True))
    app = builder.add_edge(START, "expert").compile(str(tmp_path / "store.db"))
    for _ in range(20):
        app.invoke({}, {"thread_id": "1"})
    assert app.get_state({"thread_id": "1", "checkpoint_ns": "expert"}).values["count"] == 20
    thread = StoredThread(app._graph, app._saver.store, {"configurable": {"thread_id": "1"}})
    assert len(thread.latest().thread_state.log_at("expert")) < 7


REMEMBERING = """
    import operator, os, sys
    from typing import Annotated, TypedDict
    import langgraph.graph
    from tercet.graph import START, StateGraph

    class State(TypedDict, total=False):
        heard: Annotated[list, operator.add]

    def theirs(node, **options):
        builder = langgraph.graph.StateGraph(State).add_node("node", node)
        return builder.add_edge(START, "node").compile(**options)

    def consult(state):
        mark("before")
        heard = expert.invoke({"heard": state["heard"][-1:]})["heard"]
        mark("after")
        print(*heard)

    expert = theirs(lambda state: mark("inside"), checkpointer=True)
    app = StateGraph(State).add_node("team", theirs(consult)).add_edge(START, "team")
    app.add_conditional_edges("team", lambda state: mark("remembered") or [])
    given = {"heard": sys.argv[1:]} if sys.argv[1:] else None
    app.compile(os.environ["TERCET_STORE"]).invoke(given, {"thread_id": "1"})
"""


@pytest.mark.slow
def test_no_kill_loses_or_doubles_what_a_graph_remembers(tmp_path):
    app = Script(tmp_path, REMEMBERING)
    app.run("first")
    for point in ("before", "inside", "after", "remembered"):
        app.crash(point, at=point)
        app.run()
    assert app.run("last").out == "first before inside after remembered last"
