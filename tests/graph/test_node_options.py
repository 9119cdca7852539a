"""Error handlers, time limits, caches, a node's own loop, and draining."""

import asyncio
import functools
import itertools
from typing import Literal

import anyio
import pytest
import sniffio
import trio
import trio.testing

import tercet
from tercet.cache.memory import InMemoryCache
from tercet.cache.sqlite import SqliteCache
from tercet.errors import GraphDrained, NodeCancelledError, NodeError, NodeTimeoutError
from tercet.graph import MessagesState
from tercet.runtime import RunControl, get_runtime
from tercet.types import CachePolicy, Command, RetryPolicy, TimeoutPolicy, interrupt
from tests.graph.support import THREAD, State, asks, graph, logs, questions


def alone(node, schema=State, **options):
    return graph("> a", schema, {"a": options}, a=node)


async def fail(state):
    raise ValueError("no")


async def hang(state):
    await anyio.sleep_forever()


def run(app, backend):
    return anyio.run(app.ainvoke, {}, THREAD, backend=backend)


# Error handlers.


def test_a_handler_may_pause_and_the_failed_node_does_not_run_again(saver, scheduler):
    calls = []

    def node(state):
        calls.append(interrupt("first"))
        raise ValueError("no")

    def handler(state, failure: NodeError):
        return {"log": [interrupt(f"{failure.node}: {failure.error}")]}

    app = alone(node, error_handler=handler).compile(saver, scheduler=scheduler)
    (first,) = app.invoke({}, THREAD)["__interrupt__"]
    (second,) = app.invoke(Command(resume=1), THREAD)["__interrupt__"]
    assert (second.value, second.id != first.id) == ("a: no", True)
    assert app.invoke(Command(resume=2), THREAD) == {"log": [2]}
    assert (calls, app.get_state(THREAD).values) == ([1], {"log": [2]})


def test_a_join_waits_for_the_route_of_a_handler(maybe_saver):
    async def handler(state) -> Command[Literal["c"]]:
        await anyio.sleep(0.01)
        return Command(goto="c", update={"log": ["handled"]})

    builder = graph("> a, > b > c", options={"a": {"error_handler": handler}}, a=fail)
    assert builder.compile(maybe_saver).invoke({}, THREAD)["log"] == ["handled", "b", "c"]


def test_a_handler_is_given_a_timeout(maybe_saver):
    builder = alone(hang, timeout=0.01, error_handler=lambda _, error: {"log": [error.error.kind]})
    assert builder.compile(maybe_saver).invoke({}, THREAD) == {"log": ["run"]}


def test_a_node_that_raises_cancelled_error_fails(maybe_saver, backend):
    async def node(state):
        raise asyncio.CancelledError

    with pytest.raises(NodeCancelledError, match="Node 'a' raised CancelledError"):
        run(alone(node).compile(maybe_saver), backend)


# Time limits.


@pytest.mark.parametrize("kind", ["run", "idle"])
def test_a_policy_retries_after_either_limit(maybe_saver, backend, kind):
    attempts = []

    async def node(state, runtime):
        attempts.append(runtime.execution_info.node_attempt)
        await anyio.sleep_forever()

    retry = RetryPolicy(0, max_attempts=2, retry_on=NodeTimeoutError)
    builder = alone(node, timeout=TimeoutPolicy(**{f"{kind}_timeout": 0.05}), retry_policy=retry)
    with pytest.raises(NodeTimeoutError, match="node 'a'") as caught:
        run(builder.compile(maybe_saver), backend)
    assert (attempts[-1], caught.value.kind, caught.value.timeout) == (2, kind, 0.05)


@pytest.mark.parametrize(
    ("sign", "refresh_on", "survives"),
    [
        (lambda runtime: runtime.heartbeat(), "heartbeat", True),
        (lambda runtime: runtime.stream_writer(1), "auto", True),
        (lambda runtime: runtime.stream_writer(1), "heartbeat", False),
    ],
)
def test_progress_restarts_the_idle_timeout(sign, refresh_on, survives):
    async def node(state, runtime):
        for _ in range(5):
            await trio.sleep(6)
            sign(runtime)
        return {"x": 1}

    policy = TimeoutPolicy(idle_timeout=10, refresh_on=refresh_on)
    app = alone(node, timeout=policy, error_handler=lambda state: {"x": 0}).compile()
    result = trio.run(app.ainvoke, {}, clock=trio.testing.MockClock(autojump_threshold=0))
    assert result["x"] == survives


def test_a_def_node_cannot_have_an_idle_timeout():
    with pytest.raises(tercet.InvalidArgument, match="not an `async def`"):
        alone(lambda state: None).set_node_defaults(timeout=TimeoutPolicy(None, 1)).compile()


def test_step_timeout_limits_every_node(maybe_saver):
    app = graph("> a > b", options={"b": {"timeout": 3600}}, b=hang).compile(maybe_saver)
    app.step_timeout = 0.2
    with pytest.raises(NodeTimeoutError, match=r"0\.2 s"):
        app.invoke({}, THREAD)


def test_an_attribute_that_would_have_no_effect_cannot_be_set():
    with pytest.raises(AttributeError, match="retry_policy"):
        alone(fail).compile().retry_policy = RetryPolicy()


# Caches.


def counting():
    numbers = itertools.count()
    return lambda state: {"log": [next(numbers)]}


def test_a_cache_in_a_file_outlasts_the_graph(tmp_path, maybe_saver):
    builder = alone(counting(), cache_policy=CachePolicy())
    results = [
        builder.compile(maybe_saver, cache=SqliteCache(tmp_path / "c.db")).invoke(
            {"x": x}, {"thread_id": str(turn)}
        )["log"]
        for turn, x in enumerate([1, 2, 1])
    ]
    assert results == [[0], [1], [0]]


def test_an_entry_expires():
    time_machine = pytest.importorskip("time_machine")
    app = alone(counting(), cache_policy=CachePolicy(ttl=60)).compile(cache=InMemoryCache())
    with time_machine.travel(0, tick=False) as clock:
        results = [(clock.shift(40), app.invoke({})["log"])[1] for _ in range(3)]
    assert results == [[0], [0], [1]]


def test_two_functions_under_one_name_do_not_share_results():
    def make(word):
        return alone(logs(word), cache_policy=CachePolicy()).compile(cache=cache)

    cache = InMemoryCache()
    assert [make(word).invoke({})["log"] for word in "ab"] == [["a"], ["b"]]


def test_a_cached_message_is_added_again_and_a_returned_state_is_cached():
    calls = []

    def reply(state):
        calls.append(1)
        return {"messages": [("ai", "hi")]}

    policy = {"cache_policy": CachePolicy(key_func=lambda state: "")}
    app = alone(reply, MessagesState, **policy).compile(cache=InMemoryCache())
    assert (len(app.invoke(app.invoke({"messages": []}))["messages"]), calls) == (2, [1])

    app = alone(lambda state: state, **policy).compile(cache=InMemoryCache())
    assert [app.invoke({"x": x})["x"] for x in (1, 2)] == [1, 1]


def test_an_answer_to_an_interrupt_is_not_cached(saver):
    app = alone(asks("ok?"), cache_policy=CachePolicy()).compile(saver, cache=InMemoryCache())
    app.invoke({}, THREAD)
    app.invoke(Command(resume="yes"), THREAD)
    assert questions(app.invoke({}, {"thread_id": "other"})) == ["ok?"]


# A node's own loop.


@pytest.mark.parametrize("chosen", ["trio", "asyncio"])
def test_a_node_runs_on_its_backend_and_makes_durable_calls(maybe_saver, backend, chosen):
    channel = tercet.Channel("words")

    async def node(state):
        await channel.send("hi")
        return {"log": [sniffio.current_async_library(), await channel.receive()]}

    assert run(alone(node, backend=chosen).compile(maybe_saver), backend)["log"] == [chosen, "hi"]


# Draining.


def drains(state):
    get_runtime().control.request_drain("deploy")
    return {"log": ["a"]}


def test_a_drain_lets_running_nodes_finish_and_starts_no_other(saver, scheduler):
    started, control = trio.Event(), RunControl()

    async def first(state):
        await started.wait()
        return drains(state)

    async def slow(state):
        started.set()
        while not control.drain_requested:
            await trio.sleep(0.001)
        await trio.sleep(0.02)
        return {"log": ["slow"]}

    app = graph("> a > b, > slow", a=first, slow=slow).compile(saver, scheduler=scheduler)
    with pytest.raises(GraphDrained, match="deploy"):
        trio.run(functools.partial(app.ainvoke, {}, THREAD, control=control))
    snapshot = app.get_state(THREAD)
    assert (sorted(snapshot.values["log"]), snapshot.next) == (["a", "slow"], ("b",))
    assert sorted(app.invoke(None, THREAD)["log"]) == ["a", "b", "slow"]


def test_a_drained_call_does_not_use_up_a_breakpoint_or_an_answer(saver):
    app = graph("> a > b", b=asks("ok?")).compile(saver)
    app.invoke({}, THREAD)
    control = RunControl()
    control.request_drain()
    with pytest.raises(GraphDrained):
        app.invoke(Command(resume="yes"), THREAD, control=control)
    assert app.invoke(None, THREAD)["log"] == ["a", "yes"]


def test_a_call_that_also_reaches_a_breakpoint_returns(maybe_saver):
    """Whoever continues a drained thread would pass the breakpoint without having seen it."""
    builder = graph("> a > b, a > gated", a=drains)
    app = builder.compile(maybe_saver, interrupt_before=["gated"])
    assert app.invoke({}, THREAD, control=RunControl()) == {"log": ["a"]}
