"""`durable` on LangGraph's graphs: LangChain's agents, deepagents, and graphs written by hand."""

import asyncio
import os
import sys
from operator import itemgetter
from pathlib import Path

import anyio
import langgraph.graph
import pytest
from click.testing import CliRunner
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolCallLimitMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.errors import GraphRecursionError
from langgraph.func import entrypoint
from langgraph.func import task as langgraph_task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from langgraph_supervisor import create_supervisor
from pydantic import BaseModel

import tercet
from tercet import Limit, Retry
from tercet._cli import main
from tercet.integrations.langgraph import durable
from tests.integrations.langgraph.support import Log, line_of, paying, paying_once, report, running
from tests.integrations.running import drive
from tests.support.model_server import Reply, turns
from tests.support.waiting import emits, until

pytestmark = pytest.mark.anyio
QUICKLY = {"retry": Retry(attempts=5, initial=0.01, on=tercet.integrations.is_transient)}


class Receipt(BaseModel):
    cents: int


@pytest.fixture
def anyio_backend():
    return "trio"


on_both_loops = pytest.mark.parametrize("anyio_backend", ["trio", "asyncio"])


@pytest.fixture
async def engine(sqlite_url):
    async with tercet.open_engine(sqlite_url, idle=0) as engine:
        yield engine


def chatting(agent, prompt="Pay"):
    @tercet.workflow
    async def chat():
        return (await agent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text

    return chat


def hand_written(model, tools):
    talk = itemgetter("messages") | model.bind_tools(tools) | (lambda reply: {"messages": [reply]})
    builder = StateGraph(MessagesState).add_node("talk", talk).add_node("tools", ToolNode(tools))
    builder.add_edge(START, "talk").add_conditional_edges("talk", tools_condition)
    return builder.add_edge("tools", "talk").compile()


async def questions(engine, run, count=1):
    """The open questions, once the run has left memory."""
    with anyio.fail_after(30):
        while len(found := await run.questions()) != count:
            assert await run.status() not in ("failed", "held"), await run.result()
            await anyio.sleep(0.01)
    await until(lambda: not engine._worker.runs)
    return found


@pytest.mark.parametrize("build", [create_agent, create_deep_agent, hand_written])
@on_both_loops
async def test_parallel_tools_get_their_own_results_keys_and_events(
    build, engine, server, model, charge, charges, sqlite_url
):
    server.script = turns(paying(1, 2, 2), report)
    run = await engine.start(chatting(durable(build(model, [charge]))))
    assert await run.result() == "paid 1 and paid 2 and paid 2"
    assert len({key for _, key in charges}) == len(charges) == 3
    events = await emits(run)
    assert "".join(each for each in events if isinstance(each, str)) == await run.result()
    kinds = [each["type"] for each in events if isinstance(each, dict)]
    assert sorted(kinds) == ["tool_call"] * 3 + ["tool_result"] * 3 + ["usage"] * 2
    results = [each["result"] for each in events if isinstance(each, dict) and "result" in each]
    assert sorted(results) == ["paid 1", "paid 2", "paid 2"]
    show = ["show", run.id, "--store", sqlite_url]
    shown = await anyio.to_thread.run_sync(CliRunner().invoke, main, show)
    assert "22 in and 14 out, 2 model calls" in shown.output


@pytest.mark.parametrize("fault", [429, "cut", "drop", "error"])
async def test_a_failed_model_call_is_made_again(fault, engine, server, model, charge, charges):
    server.script = turns(paying(1), Reply("It is all paid."))
    server.faults += [None, fault]
    agent = durable(create_agent(model, [charge]), model=QUICKLY)
    assert await engine.run(chatting(agent)) == "It is all paid."
    assert (len(server.requests), len(charges)) == (3, 1)


async def test_a_model_node_of_ones_own_takes_a_timeout(engine, server, model, charge):
    server.script = turns(Reply("Here at last."))
    server.faults += ["hang"]
    graph = hand_written(model, [charge])
    run = await engine.start(
        chatting(durable(graph, model={"timeout": 2, "retry": None}, model_nodes=["talk"]))
    )
    with pytest.raises(tercet.TaskTimeout):
        await run.result()
    await until(lambda: server.abandoned == len(server.requests))


async def test_a_failed_run_goes_on_from_its_last_checkpoint(
    engine, server, model, charge, charges
):
    server.script = turns(paying(1), report)
    server.faults += [None, 400]
    run = await engine.start(chatting(durable(create_agent(model, [charge]))))
    with pytest.raises(Exception, match="scripted status 400"):
        await run.result()
    await run.retry()
    assert (await run.result(), len(charges), len(server.requests)) == ("paid 1", 1, 3)


async def test_a_tool_takes_a_retry_and_a_limit(engine, server, model):
    keys, at_once = [], []

    async def charge(cents: int) -> str:
        """Charge the customer."""
        keys.append(tercet.info().idempotency_key)
        at_once.append(cents)
        await asyncio.sleep(0.02)
        assert at_once == [cents]
        at_once.clear()
        if tercet.info().attempt == 1:
            raise OSError
        return "paid"

    server.script = turns(paying(1, 2), report)
    options = {"retry": Retry(initial=0.01, on=OSError), "limit": Limit("till", concurrent=1)}
    agent = durable(create_agent(model, [charge]), tools={"charge": options})
    assert await engine.run(chatting(agent)) == "paid and paid"
    assert (len(keys), len(set(keys))) == (4, 2)


@on_both_loops
async def test_cancellation_reaches_the_model_and_the_tools(engine, server, model):
    log = []

    async def charge(cents: int) -> str:
        """Charge the customer."""
        log.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            log.append("stopped")

    server.script = turns(paying(1, 2))
    flow = chatting(durable(create_agent(model, [charge])))
    run = await engine.start(flow)
    await until(lambda: len(log) == 2)
    server.faults += ["hang"]
    other = await engine.start(flow)
    await until(lambda: len(server.requests) == 2)
    for each in (run, other):
        await each.cancel()
        with pytest.raises(tercet.RunCancelled):
            await each.result()
    assert log[2:] == ["stopped", "stopped"]
    await until(lambda: server.abandoned == 1)


EDIT = {"type": "edit", "edited_action": {"name": "charge", "args": {"cents": 3}}}


@pytest.mark.parametrize(
    ("mode", "wrong", "answer", "paid"),
    [
        ("batched", "yes", True, [5]),
        ("batched", {"decisions": []}, False, []),
        ("batched", {"decisions": [{"type": "edit"}]}, {"decisions": [EDIT]}, [3]),
        ("per_call", "yes", True, [5]),
    ],
)
async def test_an_approval_is_a_question_that_is_asked_until_its_answer_fits(
    mode, wrong, answer, paid, engine, server, model, charge, charges
):
    server.script = turns(paying(5), Reply("Done."))
    approval = HumanInTheLoopMiddleware({"charge": True}, interrupt_mode=mode)
    agent = create_agent(model, [charge], middleware=[approval], checkpointer=InMemorySaver())
    run = await engine.start(chatting(durable(agent)))
    (first,) = await questions(engine, run)
    await run.answer(first.id, wrong)
    while (second := (await questions(engine, run))[0]).id == first.id:
        await anyio.sleep(0.01)
    assert (second.payload, charges) == (first.payload | {"error": second.payload["error"]}, [])
    await run.answer(second.id, answer)
    assert await run.result() == "Done."
    assert ([cents for cents, _ in charges], len(server.requests)) == (paid, 2)


@pytest.mark.parametrize("build", [create_agent, hand_written])
async def test_each_tool_gets_its_own_answers_and_keeps_its_tasks(build, engine, server, model):
    reserved = []

    @tercet.task
    async def reserve(cents):
        reserved.append(cents)

    async def charge(cents: int) -> str:
        """Charge the customer."""
        await reserve(cents)
        return f"{cents}: {interrupt(f'{cents}a')}{interrupt(f'{cents}b') if cents == 2 else ''}"

    server.script = turns(paying(1, 2), report)
    agent = durable(build(model, [charge]), tools={"*": {"retry": Retry(initial=60)}})
    run = await engine.start(chatting(agent))
    for count in (2, 1):
        for question in await questions(engine, run, count):
            await run.answer(question.id, question.payload.upper())
    assert await run.result() == "1: 1A and 2: 2A2B"
    assert sorted(reserved) == [1, 2]


@on_both_loops
async def test_each_run_of_a_node_has_its_own_tasks_key_and_random_numbers(engine):
    numbers = iter(range(9))

    @tercet.task
    def count():
        return next(numbers)

    def node(state):
        return {"log": [(count(), tercet.info().idempotency_key, str(tercet.uuid4()))]}

    graph = line_of(node, lambda state: interrupt("Go on?") and None, node)
    run = await engine.start(running(durable(graph), {}))
    (question,) = await questions(engine, run)
    await run.answer(question.id, True)
    assert [len(set(each)) for each in zip(*(await run.result())["log"], strict=True)] == [2, 2, 2]


async def test_a_breakpoint_waits_for_true(engine):
    graph = line_of(lambda _: {"log": [0]}, lambda _: {"log": [1]}, interrupt_before=["n1"])
    run = await engine.start(running(durable(graph), {}))
    (question,) = await questions(engine, run)
    assert question.payload["type"] == "breakpoint"
    await run.answer(question.id, True)
    assert await run.result() == {"log": [0, 1]}


async def test_an_entrypoint_keeps_its_tasks_across_a_question(engine):
    log = []

    @langgraph_task
    def draft(topic):
        log.append(topic)
        return topic.title()

    @entrypoint()
    def write(topic):
        get_stream_writer()({"topic": topic})
        return [draft(topic).result(), interrupt("Publish?")]

    run = await engine.start(running(durable(write), "owls"))
    (question,) = await questions(engine, run)
    await run.answer(question.id, "yes")
    assert (await run.result(), log) == (["Owls", "yes"], ["owls"])
    assert {"topic": "owls"} in await emits(run)


@on_both_loops
async def test_a_question_from_a_tool_frees_the_worker(engine, server, model):
    async def charge(cents: int) -> str:
        """Charge the customer."""
        return await tercet.ask("Card?", str)

    server.script = turns(paying(1), report)
    agent = durable(create_agent(model, [charge]), tools={"charge": {"unload": True}})
    run = await engine.start(chatting(agent))
    (question,) = await questions(engine, run)
    await run.answer(question.id, "visa")
    assert await run.result() == "visa"


def delegating(request, amounts="12"):
    if "task" not in request.tools:
        return turns(paying(int(request.prompt)), report)(request)
    calls = [("task", {"description": cents, "subagent_type": "clerk"}) for cents in amounts]
    return turns(Reply(calls=calls), report)(request)


@pytest.mark.parametrize("is_durable", [False, True])
async def test_sub_agents_ask_and_get_their_own_results(
    is_durable, engine, server, model, charge, charges
):
    server.script = delegating
    clerk = {"name": "clerk", "description": "Takes payments."}
    if is_durable:
        approval = HumanInTheLoopMiddleware({"charge": True})
        clerk["runnable"] = durable(
            create_agent(model, [charge], middleware=[approval]), model=QUICKLY
        )
        server.faults += [None, 429]
    else:
        clerk |= {"system_prompt": "", "tools": [charge], "interrupt_on": {"charge": True}}
    run = await engine.start(chatting(durable(create_deep_agent(model, subagents=[clerk]))))
    for question in await questions(engine, run, 2):
        await run.answer(question.id, True)
    assert await run.result() == "paid 1 and paid 2"
    assert len({key for _, key in charges}) == len(charges) == 2
    assert len(server.requests) == 6 + is_durable
    events = [each for each in await emits(run) if isinstance(each, dict)]
    assert sum(each["type"] == "usage" for each in events) == 6
    assert sum(each.get("tool") == "charge" for each in events) == 4


@pytest.mark.parametrize(
    ("faults", "options", "recovers"),
    [
        ([429, "cut"], {"model": QUICKLY}, True),
        ([400], {"tools": {"*": {"retry": Retry(initial=0.01)}}}, True),
        ([400] * 2, {"tools": {"*": {"retry": Retry(attempts=2, initial=0.01)}}}, False),
        ([400], {}, False),
    ],
)
async def test_a_retry_continues_a_sub_agent_from_where_it_failed(
    faults, options, recovers, engine, server, model, charge, charges
):
    server.script = lambda request: delegating(request, "1")
    server.faults += [None, None, *faults]
    clerk = {
        "name": "clerk",
        "description": "Takes payments.",
        "system_prompt": "",
        "tools": [charge],
    }
    run = await engine.start(
        chatting(durable(create_deep_agent(model, subagents=[clerk]), **options))
    )
    if not recovers:
        with pytest.raises(Exception, match="scripted status 400"):
            await run.result()
        await run.retry()
    assert (await run.result(), len(charges), len(server.requests)) == (
        "paid 1",
        1,
        4 + len(faults),
    )


async def test_a_retried_tool_keeps_its_answers_in_place(engine, server, model):
    failures = [OSError()]

    async def charge(cents: int) -> str:
        """Charge the customer."""
        card = interrupt("card")
        if failures:
            raise failures.pop()
        return f"{card} {interrupt('pin')}"

    server.script = turns(paying(1), report)
    agent = durable(create_agent(model, [charge]), tools={"charge": {"retry": Retry(initial=0.01)}})
    run = await engine.start(chatting(agent))
    for payload in ("card", "pin"):
        (question,) = await questions(engine, run)
        assert question.payload == payload
        await run.answer(question.id, payload.upper())
    assert await run.result() == "CARD PIN"


@pytest.mark.parametrize("build", [create_agent, hand_written])
async def test_more_sub_agents_may_block_than_asyncio_has_threads(
    build, engine, server, model, charge, charges
):
    asyncio_threads = min(32, os.cpu_count() + 4)
    clerk = durable(build(model, [charge]))

    def delegate() -> str:
        """Have the clerk do it."""
        return clerk.invoke({"messages": "Pay"})["messages"][-1].text

    def script(request):
        calls = [("delegate", {})] * asyncio_threads
        first = Reply(calls=calls) if "delegate" in request.tools else paying(1, 2)
        return turns(first, Reply("Done."))(request)

    server.script = script
    assert await engine.run(chatting(durable(create_agent(model, [delegate])))) == "Done."
    assert len({key for _, key in charges}) == len(charges) == 2 * asyncio_threads


@pytest.mark.parametrize("wrap", [durable, lambda agent: agent])
async def test_a_supervisor_hands_off(wrap, engine, server, model, charge, charges):
    server.script = paying_once
    team = create_supervisor([wrap(create_agent(model, [charge], name="clerk"))], model=model)
    assert await engine.run(chatting(durable(team.compile()))) == "Done."
    assert (len(charges), len(server.requests)) == (1, 4)


async def test_structured_output_keeps_its_class(engine, server, model):
    server.script = turns(Reply(calls=[("Receipt", {"cents": 5})]))
    agent = durable(create_agent(model, response_format=Receipt))
    result = await engine.run(running(agent, {"messages": "Pay"}))
    assert result["structured_response"] == Receipt(cents=5)


async def test_middleware_that_is_written_for_invoke_works(engine, server, model, charge):
    @wrap_model_call
    def around_model(request, handler):
        return handler(request)

    @wrap_tool_call
    def around_tool(request, handler):
        return handler(request)

    server.script = turns(paying(1), report)
    agent = create_agent(model, [charge], middleware=[around_model, around_tool])
    assert await engine.run(chatting(durable(agent))) == "paid 1"


@on_both_loops
async def test_a_node_may_block_its_loop_on_a_subgraph(engine):
    inner = line_of(lambda _: {"log": ["Hi."]}, lambda _: {"log": [interrupt("?")]})

    async def node(state):
        return inner.invoke({})

    run = await engine.start(running(durable(line_of(node)), {}))
    (question,) = await questions(engine, run)
    await run.answer(question.id, "Bye.")
    assert await run.result() == {"log": ["Hi.", "Bye."]}


def test_mcp_tools_work_over_stdio(server, model, tmp_path):
    program = Path(__file__).parents[1] / "mcp_server.py"
    arguments = [str(program), str(tmp_path / "log")]
    stock = {"transport": "stdio", "command": sys.executable, "args": arguments}
    tools = asyncio.run(MultiServerMCPClient({"stock": stock}).get_tools())
    server.script = turns(Reply(calls=[("stock", {"item": "tea"})]), report)
    flow = chatting(durable(create_agent(model, tools)))
    assert tercet.run(flow, store=":memory:") == "3 of tea"


def test_it_can_be_called_from_a_def_task_and_outside_any_run():
    graph = durable(line_of(lambda _: {"log": [1]}))

    @tercet.workflow
    async def flow():
        return await tercet.task(lambda: graph.invoke({"log": [0]}))()

    assert tercet.run(flow, store=":memory:") == graph.invoke({"log": [0]}) == {"log": [0, 1]}


def test_what_cannot_work_is_refused(model, charge):
    agent = create_agent(model, [charge], checkpointer=InMemorySaver())
    with pytest.raises(tercet.InvalidArgument, match="Compile it first"):
        durable(StateGraph(Log))
    with pytest.raises(tercet.InvalidArgument, match="no such tool"):
        durable(agent, tools={"chrage": {}})
    with pytest.raises(tercet.InvalidArgument, match=r"model_nodes must list.*talk, tools"):
        durable(hand_written(model, [charge]), model=QUICKLY)

    @tercet.workflow
    async def remembering():
        await durable_agent.ainvoke({"messages": "Hi"}, {"configurable": {"thread_id": "1"}})

    durable_agent = durable(agent)
    with pytest.raises(tercet.UsageError, match="cannot continue a LangGraph thread"):
        tercet.run(remembering, store=":memory:")
    with pytest.raises(tercet.CodecError, match="graph's state cannot be stored"):
        tercet.run(running(durable(line_of(lambda _: {"log": [sys.stdout]})), {}), store=":memory:")


def test_a_limit_on_one_runs_calls_holds_when_the_graph_goes_on(server, model, charge, charges):
    async def steer(run):
        with pytest.raises(Exception, match="scripted status 400"):
            await run.result()
        await run.retry()
        return await run.result()

    server.script = turns(paying(1), paying(2), Reply("Done."))
    server.faults += [None, 400]
    agent = create_agent(model, [charge], middleware=[ToolCallLimitMiddleware(run_limit=1)])
    result = drive(running(durable(agent), {"messages": "Pay"}), steer)
    assert (list(result), [cents for cents, _ in charges]) == (["messages"], [1])


def test_the_recursion_limit_starts_again_only_once_it_has_been_met():
    steps, limit = [], {"recursion_limit": 4}

    def step(state):
        steps.append(1)
        if len(steps) == 3:
            raise ConnectionError

    builder = langgraph.graph.StateGraph(Log).add_node(step).add_edge("__start__", "step")
    graph = builder.add_edge("step", "step").compile()

    @tercet.workflow
    async def flow():
        await durable(graph).ainvoke({}, limit)

    async def steer(run):
        counts = []
        for error in (ConnectionError, GraphRecursionError, GraphRecursionError):
            if counts:
                await run.retry()
            with pytest.raises(error):
                await run.result()
            counts.append(len(steps))
        return counts

    first, second, third = drive(flow, steer)
    assert (first, second) == (3, 5) and third >= second + 4
