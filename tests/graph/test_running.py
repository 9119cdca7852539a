"""Calling a graph: loops, failures, retries, config, and graphs and workflows inside each other."""

import asyncio
import contextvars
import dataclasses
import threading

import anyio
import pydantic
import pytest
import sniffio

import tercet
from tercet._dsl.loop import Loop
from tercet.graph import (
    START,
    Command,
    GraphRecursionError,
    InvalidUpdateError,
    RetryPolicy,
    Send,
    StateGraph,
    get_config,
    get_store,
    get_stream_writer,
)
from tercet.graph._execution import in_memory
from tercet.testing import open_test_engine
from tests.graph.support import THREAD, State, asks, graph, logs

QUICK = {"initial_interval": 0.001, "jitter": False}


def test_async_nodes_run_on_the_callers_loop_with_its_variables(backend, maybe_saver):
    variable = contextvars.ContextVar("variable")

    async def on_loop(state):
        return {"log": [sniffio.current_async_library(), threading.get_ident(), variable.get()]}

    builder = graph("> on_loop > sync", on_loop=on_loop, sync=lambda s: {"log": [variable.get()]})
    app = builder.compile(maybe_saver, backend=backend)
    variable.set("v")
    expected = [backend, threading.get_ident(), "v", "v"]
    assert anyio.run(app.ainvoke, {}, {"thread_id": 1}, backend=backend)["log"] == expected
    # Blocking calls on a checkpointer share a loop in another thread.
    library, thread, *values = app.invoke({}, {"thread_id": 2})["log"]
    assert [library, *values] == [backend, "v", "v"]
    assert (thread == threading.get_ident()) == (maybe_saver is None)
    assert list(app.stream({}, {"thread_id": 3}))[1] == {"sync": {"log": ["v"]}}


def test_the_blocking_calls_work_inside_a_running_loop(saver):
    app = graph("> a").compile(saver)

    async def notebook():
        return app.invoke({}, THREAD), list(app.stream({}, THREAD)), app.get_state(THREAD).values

    assert asyncio.run(notebook()) == ({"log": ["a"]}, [{"a": {"log": ["a"]}}], {"log": ["a"] * 2})


def test_sync_nodes_run_side_by_side(maybe_saver, backend):
    barrier = threading.Barrier(50, timeout=30)
    builder = graph("work", work=lambda item: {"log": [barrier.wait() * 0 + item]})
    builder.add_conditional_edges(START, lambda s: [Send("work", item) for item in range(50)])
    assert builder.compile(maybe_saver, backend=backend).invoke({}, THREAD)["log"] == list(
        range(50)
    )


def test_a_blocking_call_wakes_its_loop_only_for_the_sync_nodes_that_need_it(monkeypatch, backend):
    # With no time limit, a node that needed the blocked loop would hang.
    monkeypatch.setattr(in_memory, "_BLOCK_FOR", 3600)
    call_soon, wakes = Loop.call_soon, []
    monkeypatch.setattr(
        Loop, "call_soon", lambda loop, *args: wakes.append(loop.identity) or call_soon(loop, *args)
    )

    def plain(state):
        return {"log": [list(wakes)]}

    async def identity():
        return Loop().identity

    def calls_the_loop(state):
        return {"x": tercet.from_thread(identity)}

    nodes = {"a": plain, "b": plain, "c": plain, "d": calls_the_loop}
    app = graph("> a > b > c > d", **nodes).compile(backend=backend)
    result = app.invoke({})
    # What earlier tests have left running may wake other loops.
    assert [seen.count(result["x"]) for seen in result["log"]] == [0, 0, 0]
    assert result["x"] in wakes


def test_a_sync_node_that_takes_long_does_not_keep_its_chunks_from_the_reader():
    seen = threading.Event()

    def node(state, writer):
        writer("begun")
        return {"x": seen.wait(30)}

    chunks = graph("> node", node=node).compile().stream({}, stream_mode=["custom", "updates"])
    assert next(chunks) == ("custom", "begun")
    seen.set()
    assert list(chunks) == [("updates", {"node": {"x": True}})]


def test_nodes_and_routers_may_differ_in_colour(maybe_saver):
    async def async_router(state):
        await anyio.sleep(0)
        return state["log"][-1] == "sync"

    builder = graph(
        "> sync", sync=lambda s: {"log": ["sync"]}, b=logs("b"), c=lambda s: logs("c")(s)
    )
    builder.add_conditional_edges("sync", async_router, {True: "b"})
    builder.add_conditional_edges("b", lambda state: "c")
    assert builder.compile(maybe_saver).invoke({}, THREAD)["log"] == ["sync", "b", "c"]


def test_a_route_that_is_not_in_the_map_is_named():
    builder = graph("> a, b").add_conditional_edges("a", lambda s: "yse", {"yes": "b"})
    with pytest.raises(InvalidUpdateError, match=r"router of 'a' returned 'yse'.*mean 'yes'"):
        builder.compile().invoke({})


def test_config_context_and_store_reach_nodes_and_are_never_stored(maybe_saver):
    @dataclasses.dataclass
    class Context:
        client: object

    live, shelf = threading.Lock(), object()

    def node(state, config, runtime, store):
        assert get_config() is config and get_store() is store is runtime.store is shelf
        assert runtime.context.client is config["configurable"]["client"] is live
        return {"log": [config["metadata"]["langgraph_node"], config["configurable"]["user"]]}

    builder = StateGraph(State, Context).add_node(node).add_edge(START, "node")
    app = builder.compile(maybe_saver, store=shelf).with_config({"user": "ann"})
    config = {"configurable": {"thread_id": 1, "client": live}}
    assert app.invoke({}, config, context={"client": live})["log"] == ["node", "ann"]
    with pytest.raises(tercet.UsageError, match="only in the function of a graph's node"):
        get_config()


def test_a_failure_cancels_its_siblings_and_comes_back_bare(maybe_saver, scheduler, backend):
    class Unusual(Exception):
        pass

    error, runs, started = Unusual(threading.Lock()), [], []

    async def fails(state):
        while len(runs) < 2:
            await anyio.sleep(0.001)
        await anyio.sleep(0.01)
        if not started:
            started.append(True)
            raise error
        return {"log": ["fails"]}

    async def slow(state):
        runs.append("slow")
        await anyio.sleep(0 if started else 600)
        return {"log": ["slow"]}

    async def quick(state):
        runs.append("quick")
        return {"log": ["quick"]}

    builder = graph("> fails, > slow, > quick", fails=fails, slow=slow, quick=quick)
    app = builder.compile(maybe_saver, scheduler=scheduler, backend=backend)
    with pytest.raises(Unusual) as caught:
        app.invoke({}, THREAD)
    assert caught.value is error
    if maybe_saver is not None:
        state = app.get_state(THREAD)
        assert (state.values, state.next) == ({"log": ["quick"]}, ("fails", "slow"))
        assert state.tasks[0].error == repr(error)
        assert sorted(app.invoke(None, THREAD)["log"]) == ["fails", "quick", "slow"]
        assert sorted(runs) == ["quick", "slow", "slow"]


def flaky(*errors):
    left = list(errors)

    async def node(state):
        if left:
            raise left.pop(0)
        return {"x": tercet.info().attempt}

    return node


@pytest.mark.parametrize(
    ("policy", "errors", "raised"),
    [
        (RetryPolicy(**QUICK), [ConnectionError(), Exception()], None),
        (RetryPolicy(**QUICK), [ConnectionError()] * 3, ConnectionError),
        (RetryPolicy(**QUICK), [KeyError()], KeyError),
        (RetryPolicy(retry_on=lambda e: "again" in e.args, **QUICK), [KeyError("again")], None),
        (
            [RetryPolicy(retry_on=[KeyError], **QUICK), RetryPolicy(retry_on=OSError, **QUICK)],
            [OSError(), KeyError(), ValueError()],
            ValueError,
        ),
    ],
)
def test_retry_policies(policy, errors, raised, maybe_saver):
    app = graph("> a", options={"a": {"retry_policy": policy}}, a=flaky(*errors)).compile(
        maybe_saver
    )
    if raised is None:
        assert app.invoke({}, THREAD)["x"] == len(errors) + 1
    else:
        with pytest.raises(raised):
            app.invoke({}, THREAD)


@pytest.mark.parametrize("kind", ["async", "sync", "subgraph"])
def test_a_timeout_ends_an_attempt(kind, maybe_saver):
    release = threading.Event()
    node = {
        "async": logs("a", 600),
        "sync": lambda state: release.wait(600),
        "subgraph": graph("> a", a=logs("a", 600)).compile(),
    }[kind]
    with pytest.raises(tercet.TaskTimeout, match="'a'"):
        graph("> a", options={"a": {"timeout": 0.02}}, a=node).compile(maybe_saver).invoke(
            {}, THREAD
        )
    release.set()


@pytest.mark.parametrize("policies", [1, 2])
@pytest.mark.parametrize(("first_fails", "events"), [(False, "()"), (True, "()()")])
def test_a_retry_waits_for_a_thread_that_timed_out_and_keeps_its_result(
    first_fails, events, policies, maybe_saver
):
    seen, timeouts, release = [], [], threading.Event()

    def charge(state):
        seen.append("(")
        release.wait(30)
        seen.append(")")
        if first_fails and len(seen) == 2:
            raise ConnectionError
        return {"log": ["charged"]}

    def retry_on(error):
        timeouts.extend([error] if seen else [])
        if len(timeouts) > 3:
            release.set()
        return True

    policy = RetryPolicy(0.001, 1, max_attempts=1000, jitter=False, retry_on=retry_on)
    options = {"a": {"timeout": 0.03, "retry_policy": [policy] * policies}}
    app = graph("> a", options=options, a=charge).compile(maybe_saver)
    assert app.invoke({}, THREAD) == {"log": ["charged"]}
    assert "".join(seen) == events


def test_supersteps_count_and_fold_as_langgraph_does(maybe_saver):
    builder = graph("> z > j, > a > b > j", m=lambda item: {"log": [item]})
    builder.add_conditional_edges(START, lambda state: [Send("m", 2), Send("m", 1)])
    app = builder.compile(maybe_saver, scheduler="superstep")
    result = app.invoke({}, {"thread_id": 1, "recursion_limit": 4})
    assert result["log"] == ["a", "z", 2, 1, "b", "j", "j"]
    with pytest.raises(GraphRecursionError):
        app.invoke({}, {"thread_id": 2, "recursion_limit": 3})


def test_an_endless_loop_with_no_await_can_be_cancelled(backend):
    async def main():
        with anyio.move_on_after(0.01) as scope:
            await graph("> a > a", a=flaky()).compile().ainvoke({}, {"recursion_limit": 10**9})
        return scope.cancelled_caught

    assert anyio.run(main, backend=backend)


def test_nodes_call_tasks_workflows_and_children(maybe_saver, backend):
    @tercet.task
    def double(n: int) -> int:
        return n * 2

    @tercet.workflow
    async def quadruple(n: int) -> int:
        return await double(await double(n))

    async def node(state):
        child = await tercet.spawn(quadruple, 2)
        return {"log": [await double(1), await quadruple(1), await child.result()]}

    @tercet.task
    async def as_node(state):
        return {"x": len(state["log"])}

    nodes = {"node": node, "sync": lambda state: {"log": [double(8)]}, "as_node": as_node}
    app = graph("> node > sync > as_node", **nodes).compile(maybe_saver, backend=backend)
    assert app.invoke({}, THREAD) == {"log": [2, 4, 8, 16], "x": 4}


@pytest.mark.trio
async def test_a_graph_is_a_workflow_to_engines_parents_and_replay():
    app = graph("> a > b", b=asks("?")).compile(name="flow")
    plain = graph("> a > b").compile()

    @tercet.workflow
    async def parent():
        child = await tercet.spawn(plain, {"log": ["child"]})
        return await tercet.gather(plain.ainvoke({}), plain.ainvoke({"x": 1}), child.result())

    async with open_test_engine() as engine:
        run = await engine.start(app, {"x": 1})
        await run.wait_idle()
        (question,) = await run.questions()
        assert question.payload == "?"
        await run.answer(question.id, "yes")
        assert await run.result() == {"log": ["a", "yes"], "x": 1}
        assert (await engine.replay(app, run.id)).result == await run.result()
        assert await engine.run(parent) == [
            {"log": ["a", "b"]},
            {"log": ["a", "b"], "x": 1},
            {"log": ["child", "a", "b"]},
        ]
        with pytest.raises(GraphRecursionError):
            await engine.run(plain, {}, {"recursion_limit": 1})


@pytest.mark.trio
async def test_in_an_ordinary_run_the_writer_emits():
    app = graph("> a", a=lambda state: get_stream_writer()("hello")).compile()
    async with open_test_engine() as engine:
        run = await engine.start(app, {})
        async with run.stream() as events:
            assert [event.data async for event in events if event.kind == "emit"] == ["hello"]


def test_a_threads_turn_replays_from_another_copy_of_the_graph(saver):
    app = graph("> a > b").compile(saver)
    app.invoke({}, THREAD)
    app.invoke({}, THREAD)
    run_id = saver.store.runs(limit=1)[0].id
    assert tercet.replay(graph("> a > b").compile(), run_id, store=saver.store).finished


@pytest.mark.trio
async def test_blocking_calls_and_streams_are_refused_where_they_cannot_work():
    inner = graph("> a").compile()

    async def blocks(state):
        return inner.invoke({})

    @tercet.workflow
    async def streams():
        return [chunk async for chunk in inner.astream({})]

    with pytest.raises(tercet.UsageError, match="ainvoke"):
        await graph("> blocks", blocks=blocks).compile().ainvoke({})
    async with open_test_engine() as engine:
        with pytest.raises(tercet.UsageError, match="cannot stream"):
            await engine.run(streams)


def test_a_node_that_names_another_thread_uses_that_thread(saver, maybe_saver):
    memory = graph("> a").compile(saver)
    app = graph("> n", n=lambda state: {"x": len(memory.invoke({}, {"thread_id": "own"})["log"])})
    assert [app.compile(maybe_saver).invoke({}, THREAD)["x"] for _ in range(2)] == [1, 2]


def test_a_command_for_a_parent_needs_a_parent(maybe_saver):
    app = graph("> a", a=lambda state: Command(graph=Command.PARENT, goto="b")).compile(maybe_saver)
    with pytest.raises(InvalidUpdateError, match="not a subgraph"):
        app.invoke({}, THREAD)


def test_node_timers_reset_the_recursion_depth(maybe_saver, scheduler):
    async def tick(state):
        await tercet.sleep(0.001)
        return {"x": state["x"] + 1}

    builder = graph("> tick", tick=tick)
    builder.add_conditional_edges("tick", lambda state: "tick" if state["x"] < 6 else [])
    app = builder.compile(maybe_saver, scheduler=scheduler)
    assert app.invoke({"x": 0}, {"thread_id": 1, "recursion_limit": 2})["x"] == 6


def test_a_nodes_tasks_can_get_the_config_the_store_and_the_writer(maybe_saver):
    @tercet.task
    def helper():
        get_stream_writer()([get_config()["configurable"]["thread_id"], get_store()])

    app = graph("> a", a=lambda state: helper()).compile(maybe_saver, store="shelf")
    assert list(app.stream({}, THREAD, stream_mode="custom")) == [["t", "shelf"]]


def test_the_caller_gets_the_very_exception_even_if_it_cannot_be_rebuilt(saver):
    class Stubborn(Exception):
        def __new__(cls, *, code):
            return super().__new__(cls)

        def __init__(self, *, code):
            self.response = threading.Lock()

    with pytest.raises(pydantic.ValidationError) as invalid:
        pydantic.TypeAdapter(int).validate_python("many")
    for error in (Stubborn(code=1), invalid.value):

        def fails(state, error=error):
            raise error

        with pytest.raises(type(error)) as caught:
            graph("> a", a=fails).compile(saver).invoke({}, THREAD)
        assert caught.value is error
