"""A graph as a runnable. `tests/compat/programs/runnables.py` compares it with LangGraph."""

import asyncio
import contextlib
import dataclasses
import queue
import threading

import anyio
import pytest
import trio
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

import tercet
from tercet.func import entrypoint, task
from tercet.graph import END, Command, MessagesState, ToolNode, interrupt
from tests.graph.support import THREAD, asks, graph, logs, questions
from tests.support.processes import Script


def test_langchain_core_is_imported_only_when_it_is_needed(tmp_path):
    source = """
import sys, tercet.func, tercet.types
from tercet.graph import START, StateGraph

inner = StateGraph().add_node("a", lambda it: {"n": it["n"] + 1}).add_edge(START, "a").compile()
app = StateGraph().add_node(inner).add_edge(START, inner.name).compile()
print(app.batch([{"n": 1}, {"n": 2}]), "langchain_core" in sys.modules)
from langchain_core.runnables import RunnableLambda
print((RunnableLambda(lambda n: {"n": n}) | app).invoke(5))
"""
    assert Script(tmp_path, source).run().out == "[{'n': 2}, {'n': 3}] False\n{'n': 6}"


def names(run):
    return run.name, [names(each) for each in run.child_runs]


def test_a_resumed_call_traces_only_what_runs_in_it(saver, scheduler):
    inner = graph("> a > ask", a=logs("a"), ask=asks("?")).compile(name="inner")
    app = graph("> sub > b", sub=inner, b=logs("b")).compile(saver, scheduler=scheduler, name="app")
    tracer = RunCollectorCallbackHandler()
    for given in ({}, Command(resume=1)):
        app.invoke(given, THREAD | {"callbacks": [tracer]})
    assert [names(run) for run in tracer.traced_runs] == [
        ("app", [("sub", [("inner", [("a", []), ("ask", [])])])]),
        ("app", [("sub", [("inner", [("ask", [])])]), ("b", [])]),
    ]
    assert not tracer.run_map


def test_parallel_nodes_of_a_subgraph_share_its_span(maybe_saver, backend):
    async def quick(state):
        return None

    inner = graph("> a, > b, > c", a=quick, b=quick, c=logs("c")).compile(name="inner")
    app = graph("> sub", sub=inner).compile(maybe_saver, backend=backend)
    tracer = RunCollectorCallbackHandler()
    app.invoke({}, THREAD | {"callbacks": [tracer]})
    ((_, [(_, [(_, nodes)])]),) = map(names, tracer.traced_runs)
    assert sorted(nodes) == [("a", []), ("b", []), ("c", [])]


def test_every_span_ends_when_a_call_is_cancelled(backend):
    tracer = RunCollectorCallbackHandler()

    async def main():
        async def endless(state):
            scope.cancel()
            await anyio.sleep_forever()

        app = graph("> sub", sub=graph("> endless", endless=endless).compile()).compile()
        with anyio.CancelScope() as scope:
            await app.ainvoke({}, {"callbacks": [tracer]})

    anyio.run(main, backend=backend)
    assert "Cancelled" in tracer.traced_runs[0].error
    assert not tracer.run_map


def test_tracers_are_not_shown_hidden_keys(maybe_saver):
    @dataclasses.dataclass
    class Login:
        user: str
        password: str = dataclasses.field(repr=False)

    inner = graph("> rotate", Login, rotate=lambda state: {"password": "hunter3"}).compile()
    builder = graph("> sub", Login, sub=inner).add_conditional_edges("sub", lambda state: END)
    tracer = RunCollectorCallbackHandler()
    given = {"user": "ada", "password": "hunter2"}
    output = builder.compile(maybe_saver).invoke(given, THREAD | {"callbacks": [tracer]})
    runs = list(tracer.traced_runs)
    for run in runs:
        runs += run.child_runs
    recorded = str([(run.inputs, run.outputs) for run in runs])
    assert (output["password"], len(runs)) == ("hunter3", 5)
    assert "ada" in recorded
    assert "hunter" not in recorded


def test_an_async_handler_runs_on_the_callers_loop(maybe_saver):
    loops = set()

    class Handler(AsyncCallbackHandler):
        async def on_chain_start(self, *args, **kwargs):
            loops.add(asyncio.get_running_loop())

    async def quick(state):
        return None

    async def main():
        app = graph("> quick", quick=quick).compile(maybe_saver)
        await app.ainvoke({}, THREAD | {"callbacks": [Handler()]})
        return asyncio.get_running_loop()

    assert loops == {asyncio.run(main())} != set()


def test_events_do_not_lower_the_recursion_limit_and_stop_with_their_reader(backend):
    steps = []
    builder = graph("> step", step=lambda state: steps.append(1))
    app = builder.add_conditional_edges("step", lambda state: "step").compile()

    async def main():
        async with contextlib.aclosing(app.astream_events({})) as events:
            async for _ in events:
                if len(steps) > 30:
                    break
        stopped_at = len(steps)
        await anyio.sleep(0.05)
        return len(steps) - stopped_at

    assert anyio.run(main, backend=backend) == 0


def test_a_node_that_has_moved_to_asyncio_can_pause_in_a_task(saver):
    ask = task(name="ask")(interrupt)

    @entrypoint(saver)
    async def main(question):
        return await asyncio.gather(RunnableLambda(str.upper).ainvoke(question), ask(question))

    assert questions(trio.run(main.ainvoke, "a", THREAD)) == ["a"]
    assert trio.run(main.ainvoke, Command(resume="b"), THREAD) == ["A", "b"]


def says(text):
    return lambda state: {"messages": [AIMessage(text, id=text)]}


@pytest.mark.parametrize("place", ["subgraph", "call", "finished call", "task"])
def test_a_message_is_not_streamed_again_after_a_resume(place, saver):
    def confirm(state):
        return says(interrupt("ok?"))(state)

    def then_confirm(output):
        return {"messages": output["messages"] + confirm({})["messages"]}

    both = graph("> offer > confirm", MessagesState, offer=says("offer"), confirm=confirm).compile()
    first = graph("> offer", MessagesState, offer=says("offer")).compile()
    offer = task(name="offer")(says("offer"))
    node = {
        "subgraph": both,
        "call": lambda state: both.invoke(state),
        "finished call": lambda state: then_confirm(first.invoke(state)),
        "task": lambda state: then_confirm(offer({}).result()),
    }[place]
    app = graph("> node", MessagesState, node=node).compile(saver)
    seen = [
        message.id
        for given in ({"messages": [("user", "a flight")]}, Command(resume="booked"))
        for _, (message, _) in app.stream(given, THREAD, stream_mode="messages", subgraphs=True)
    ]
    assert seen == ["offer", "booked"]


def test_the_tools_mode_shows_plain_functions(maybe_saver):
    def invert(n: int) -> float:
        return 1 / n

    tools = ToolNode([invert], handle_tool_errors=True)
    app = graph("> tools", None, tools=tools).compile(maybe_saver)
    for n, last in [(2, "tool-finished"), (0, "tool-error")]:
        call = {"id": str(n), "name": "invert", "args": {"n": n}}
        given = {"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}
        start, end = app.stream(given, THREAD, stream_mode="tools")
        assert (start["tool_name"], start["input"], end["event"]) == ("invert", {"n": n}, last)


def test_bad_options_are_named():
    app = graph("> a", a=logs("a")).compile()
    for options in [{"version": "v9"}, {"output_keys": "v9"}, {"print_mode": "v9"}]:
        with pytest.raises(tercet.InvalidArgument, match="v9"):
            app.invoke({}, **options)
    with pytest.raises(tercet.InvalidArgument, match="2 inputs, and 1 configs"):
        app.batch([{}, {}], [{}])


def in_a_loop(inner):
    return lambda state: list(inner.stream(state, stream_mode="values"))[-1]


def in_an_async_loop(inner):
    async def node(state):
        return [chunk async for chunk in inner.astream(state, stream_mode="values")][-1]

    return node


def as_events(inner):
    async def node(state):
        return [event async for event in inner.astream_events(state)][-1]["data"]["output"]

    return node


def on_its_own_loop(inner):
    return lambda state: asyncio.run(inner.ainvoke(state))


@pytest.mark.parametrize("calling", [in_a_loop, in_an_async_loop, as_events, on_its_own_loop])
def test_an_inner_graph_pauses_the_thread_however_a_node_calls_it(calling, saver, backend):
    calls = []
    inner = graph(
        "> a > b", a=lambda state: calls.append("a"), b=lambda state: {"log": [interrupt("ok?")]}
    )
    app = graph("> outer", outer=calling(inner.compile())).compile(saver, backend=backend)
    assert questions(app.invoke({"log": []}, THREAD)) == ["ok?"]
    assert (app.invoke(Command(resume="yes"), THREAD)["log"], calls) == (["yes"], ["a"])


def test_an_inner_graph_on_a_nodes_own_loop_pauses_with_no_checkpointer(backend):
    inner = graph("> a", a=asks("ok?")).compile()
    app = graph("> outer", outer=on_its_own_loop(inner)).compile(backend=backend)
    assert questions(app.invoke({"log": []})) == ["ok?"]


def test_a_nodes_own_loop_can_cancel_an_inner_graph(saver):
    started, ended = threading.Event(), threading.Event()

    async def forever(state):
        try:
            started.set()
            await anyio.sleep_forever()
        finally:
            ended.set()

    inner = graph("> a", a=forever).compile()

    async def give_up(state):
        call = asyncio.ensure_future(inner.ainvoke(state))
        await asyncio.to_thread(started.wait)
        call.cancel()
        return {"log": [await asyncio.to_thread(ended.wait, 60)]}

    app = graph("> outer", outer=lambda state: asyncio.run(give_up(state))).compile(saver)
    assert app.invoke({"log": []}, THREAD)["log"] == [True]


def test_leaving_a_loop_over_events_frees_the_thread(saver):
    async def slow(state):
        if state["log"] == ["first"]:
            await anyio.sleep_forever()

    app = graph("> slow", slow=slow).compile(saver)

    async def main():
        async for event in app.astream_events({"log": ["first"]}, THREAD):
            if event["name"] == "slow":
                break
        return await app.ainvoke({"log": ["second"]}, THREAD)

    assert asyncio.run(main())["log"] == ["first", "second"]


def test_handlers_hear_a_turn_in_the_background(saver):
    ends = queue.Queue()

    class Ends(RunCollectorCallbackHandler):
        def _persist_run(self, run):
            ends.put(run)

    app = graph("> a > b", b=asks("ok?")).compile(saver, name="app")
    turn = app.start({"log": []}, THREAD | {"callbacks": [Ends()]})
    assert names(ends.get(timeout=60)) == ("app", [("a", []), ("b", [])])
    turn.answer("yes")
    resumed = ends.get(timeout=60)
    assert (names(resumed), resumed.outputs) == (("app", [("b", [])]), {"log": ["a", "yes"]})
