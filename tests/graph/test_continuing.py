"""A subgraph's finished nodes stay finished when its caller is retried, timed out or continued."""

import operator
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import anyio
import pytest

import tercet
from tercet import TaskTimeout, task
from tercet.graph import (
    START,
    GraphRecursionError,
    InMemorySaver,
    InvalidUpdateError,
    RetryPolicy,
    StateGraph,
    interrupt,
)
from tercet.testing import open_test_engine

CONFIG = {"configurable": {"thread_id": "1"}}
AGAIN = RetryPolicy(initial_interval=0.01, retry_on=Exception)
WAYS = ["node", "call", "spawn", "spawn in spawn", "spawn in call", "node in spawn"]


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]


class Shop:
    """`pay` and then `ship`, which has `trouble` the first time."""

    def __init__(self, trouble):
        self.calls = calls = Counter()
        self.shipping = False

        @task
        async def book():
            calls["book"] += 1
            if trouble == "nested error" and calls["book"] == 1:
                raise ConnectionError("down")

        async def pay(state):
            calls["pay"] += 1
            return {"log": ["pay"]}

        async def ship(state):
            calls["ship"] += 1
            await book()
            self.shipping = True
            if calls["ship"] == 1 and trouble == "error":
                raise ConnectionError("down")
            if calls["ship"] == 1 and trouble == "slow":
                await anyio.sleep(60)
            return {"log": ["ship"]}

        builder = StateGraph(State).add_sequence([pay, ship]).add_edge(START, "pay")
        self.graph = builder.compile(name="shop")

    def inside(self, way, **options):
        """A builder of a graph that runs the shop in this way."""
        *inner_ways, outer = way.split(" in ")
        graph = self.graph
        for each in inner_ways:
            graph = wrapping(graph, each).compile(name="middle")
        return wrapping(graph, outer, **options)


def wrapping(graph, way, **options):
    async def call(state):
        return await graph.ainvoke({})

    builder = StateGraph(State).add_edge(START, "shop")
    if way == "call":
        return builder.add_node("shop", call, **options)
    return builder.add_subgraph("shop", graph, spawn=way == "spawn", **options)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("trouble", ["error", "nested error", "slow"])
def test_a_retry_of_its_node(way, trouble):
    shop = Shop(trouble)
    timeout = 2 if trouble == "slow" else None
    app = shop.inside(way, timeout=timeout, retry_policy=AGAIN).compile(InMemorySaver())
    assert app.invoke({}, CONFIG) == {"log": ["pay", "ship"]}
    assert shop.calls == {"pay": 1, "ship": 2, "book": 1 + (trouble == "nested error")}
    assert app.get_state(CONFIG).values == {"log": ["pay", "ship"]}


@pytest.mark.anyio
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("then", ["ends", "hangs"])
async def test_waiting_for_an_answer_does_not_count_against_its_timeout(depth, then):
    async def review(state):
        return {"log": [interrupt("Ship it?")]}

    async def ship(state):
        if then == "hangs":
            await tercet.sleep(3600)

    graph = StateGraph(State).add_sequence([review, ship]).add_edge(START, "review").compile()
    for _ in range(depth):
        graph = wrapping(graph, "node", timeout=60).compile()
    async with open_test_engine() as engine:
        run = await engine.start(graph, {})
        await run.wait_idle()
        await engine.advance(86400)
        [question] = await run.questions()
        await run.answer(question.id, "yes")
        await run.wait_idle()
        await engine.advance(61)
        if then == "ends":
            assert await run.result() == {"log": ["yes"]}
        else:
            with pytest.raises(TaskTimeout):
                await run.result()


def test_a_retry_with_no_checkpointer():
    shop = Shop("error")
    assert shop.inside("node", retry_policy=AGAIN).compile().invoke({}) == {"log": ["pay", "ship"]}
    assert shop.calls["pay"] == 1


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("trouble", "error"), [("error", ConnectionError), ("slow", TaskTimeout)])
def test_continuing_its_thread(way, trouble, error):
    shop = Shop(trouble)
    app = shop.inside(way, timeout=2 if trouble == "slow" else None).compile(InMemorySaver())
    with pytest.raises(error):
        app.invoke({}, CONFIG)
    assert app.invoke(None, CONFIG) == {"log": ["pay", "ship"]}
    assert shop.calls == {"pay": 1, "ship": 2, "book": 1}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("sibling", ["node", "spawn"])
def test_continuing_after_a_sibling_has_failed(way, sibling):
    shop, failures = Shop("slow"), [ConnectionError("down")]

    async def check(state):
        while not shop.shipping:
            await anyio.sleep(0.01)
        if failures:
            raise failures.pop()
        return {"log": ["check"]}

    other = StateGraph(State).add_node(check).add_edge(START, "check").compile(name="other")
    builder = shop.inside(way).add_subgraph("other", other, spawn=sibling == "spawn")
    app = builder.add_edge(START, "other").compile(InMemorySaver())
    with pytest.raises(ConnectionError):
        app.invoke({}, CONFIG)
    assert sorted(app.invoke(None, CONFIG)["log"]) == ["check", "pay", "ship"]
    assert shop.calls == {"pay": 1, "ship": 2, "book": 1}


@pytest.mark.parametrize("way", ["node", "spawn", "spawn in spawn", "node in node"])
def test_continuing_with_a_higher_recursion_limit(way):
    laps = []

    def lap(state):
        laps.append(len(state["log"]))
        return {"log": [len(state["log"])]}

    loop = StateGraph(State).add_node(lap).add_edge(START, "lap")
    loop.add_conditional_edges("lap", lambda state: "lap" if len(state["log"]) < 12 else [])
    shop = Shop(None)
    shop.graph = loop.compile(name="loop")
    app = shop.inside(way).compile(InMemorySaver())
    for limit in (3, 4):
        with pytest.raises(GraphRecursionError):
            app.invoke(None if laps else {}, CONFIG | {"recursion_limit": limit})
    assert app.invoke(None, CONFIG | {"recursion_limit": 50})["log"] == laps == list(range(12))


def test_a_node_whose_update_was_refused_runs_again_in_a_spawned_subgraph():
    updates, paid = [["ship"], 5], []
    builder = StateGraph(State).add_edge(START, "pay").add_edge("pay", "ship")
    builder.add_node("pay", lambda state: paid.append(1) or {"log": ["pay"]})
    builder.add_node("ship", lambda state: {"log": updates.pop()})
    app = wrapping(builder.compile(name="shop"), "spawn").compile(InMemorySaver())
    with pytest.raises(InvalidUpdateError):
        app.invoke({}, CONFIG)
    assert app.invoke(None, CONFIG) == {"log": ["pay", "ship"]}
    assert paid == [1]


def test_a_retry_does_not_pass_a_breakpoint():
    ran = []
    builder = StateGraph(State).add_edge(START, "pay").add_node("pay", ran.append)

    async def fails(state):
        ran.append("fails")
        await anyio.sleep(0.05)
        raise ConnectionError("down")

    guarded = builder.add_node(fails).add_edge(START, "fails").compile(interrupt_before=["pay"])
    app = wrapping(guarded, "node", retry_policy=AGAIN).compile()
    with pytest.raises(ConnectionError):
        tercet.run(app, {}, store=":memory:")
    assert ran == ["fails"] * 3


def test_a_subgraph_on_an_executor(sqlite_url, tmp_path):
    def step(name):
        def node(state):
            with open(tmp_path / "ran", "a") as file:
                print(name, file=file)
            if (tmp_path / "ran").read_text().split() == ["pay", "ship"]:
                raise ConnectionError("down")

        return name, node

    shop = StateGraph(State).add_sequence([step("pay"), step("ship")]).add_edge(START, "pay")
    with ThreadPoolExecutor() as pool:
        app = wrapping(shop.compile(name="shop"), "spawn", executor=pool).compile(sqlite_url)
        with pytest.raises(ConnectionError):
            app.invoke({}, CONFIG)
        app.invoke(None, CONFIG)
    assert (tmp_path / "ran").read_text().split() == ["pay", "ship", "ship"]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("way", WAYS)
async def test_retrying_its_run(way, anyio_backend):
    shop = Shop("error")
    app = shop.inside(way).compile()
    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(app, {})
        with pytest.raises(ConnectionError):
            await run.result()
        await run.retry()
        assert await run.result() == {"log": ["pay", "ship"]}
        assert (await engine.replay(app, run.id)).finished
    assert shop.calls == {"pay": 1, "ship": 2, "book": 1}


def test_a_def_node_that_succeeds_past_its_timeout_is_not_run_again():
    ran, may_end = [], threading.Event()

    def pay(state):
        ran.append(may_end.wait(30))
        return {"log": ["pay"]}

    builder = StateGraph(State).add_node(pay, timeout=0.5).add_edge(START, "pay")
    app = builder.compile(InMemorySaver())
    with pytest.raises(TaskTimeout):
        app.invoke({}, CONFIG)
    may_end.set()
    assert app.invoke(None, CONFIG) == {"log": ["pay"]}
    assert ran == [True]
