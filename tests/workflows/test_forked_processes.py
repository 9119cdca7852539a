"""A call made in a forked process works or raises. It never waits for its parent's engine."""

import json
import os

import pytest

from tests.support.processes import Script

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")

SOURCE = """
    import asyncio, concurrent.futures, json, multiprocessing, os, signal, sys
    import anyio, trio
    import tercet
    from tercet.graph import START, InMemorySaver, SqliteSaver, StateGraph, get_config, interrupt

    place, how, backend = sys.argv[1:]
    parent = {}

    @tercet.task
    def square(n: int) -> int:
        return n * n

    @tercet.task
    async def cube(n: int) -> int:
        return n * await square(n)

    @tercet.workflow
    async def cubes(n: int) -> int:
        return await cube(n)

    def graph_of(node, saver):
        return StateGraph().add_node("n", node).add_edge(START, "n").compile(saver)

    def invoke(saver):
        return graph_of(lambda state: {"n": square(4)}, saver).invoke({}, {"thread_id": "c"})["n"]

    async def awaits():
        return await cube(2)

    memory, sqlite = InMemorySaver(), SqliteSaver("graph.db")
    CALLS = {
        "def task": lambda: square(3),
        "async task": lambda: cube(3),
        "from_thread": lambda: tercet.from_thread(tercet.sleep, 0),
        "info": tercet.info,
        "send": lambda: trio.run(tercet.send, "channel", 1),
        "interrupt": lambda: interrupt("?"),
        "get_config": get_config,
        "start": lambda: anyio.run(parent["engine"].start, cubes, 2, backend=backend),
        "result": lambda: anyio.run(parent["run"].result, backend=backend),
        "run.send": lambda: anyio.run(parent["run"].send, "channel", 1, backend=backend),
        "cancel": lambda: anyio.run(parent["run"].cancel, backend=backend),
        "own trio": lambda: trio.run(awaits),
        "own asyncio": lambda: asyncio.run(awaits()),
        "own run": lambda: tercet.run(cubes, 3),
        "graph": lambda: invoke(None),
        "graph in memory": lambda: invoke(memory),
        "graph on SQLite": lambda: invoke(sqlite),
    }

    def make_calls():
        signal.alarm(40)
        outcomes = {}
        for name, call in CALLS.items():
            try:
                outcomes[name] = call()
            except tercet.UsageError as error:
                outcomes[name] = "refused" if "fork" in str(error) else str(error)
        return json.dumps(outcomes)

    def fork():
        context = multiprocessing.get_context("fork")
        if how == "Pool":
            with context.Pool(1) as pool:
                print(pool.apply_async(make_calls).get(45))
        elif how == "ProcessPoolExecutor":
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                print(pool.submit(make_calls).result())
        elif child := os.fork():
            os.waitpid(child, 0)
        else:
            try:
                print(make_calls())
            finally:
                os._exit(0)

    def in_thread(state=None):
        fork()

    async def on_loop(state=None):
        fork()

    @tercet.workflow
    async def waits():
        await tercet.sleep(3600)

    @tercet.workflow
    async def forks():
        await tercet.task(in_thread if place == "def task" else on_loop)()

    async def main():
        async with tercet.open_engine() as engine:
            parent.update(engine=engine, run=await engine.start(waits))
            if place.endswith("task"):
                await engine.run(forks)
            else:
                node = in_thread if place == "def node" else on_loop
                app = graph_of(node, sqlite if how == "Pool" else None)
                await app.ainvoke({}, {"thread_id": 1})
            # The parent's engine is none the worse.
            assert await engine.run(cubes, 2) == 8
            assert await parent["run"].wait_idle() == "waiting"

    anyio.run(main, backend=backend)
"""
REFUSED = [
    *("def task", "async task", "from_thread", "info", "send", "interrupt", "get_config"),
    *("start", "result", "run.send", "cancel"),
]
RESULTS = {"own trio": 8, "own asyncio": 8, "own run": 27}
RESULTS |= dict.fromkeys(["graph", "graph in memory", "graph on SQLite"], 16)


@pytest.mark.parametrize(
    ("place", "how", "backend"),
    [
        ("def task", "Pool", "trio"),
        ("def task", "os.fork", "asyncio"),
        ("async task", "ProcessPoolExecutor", "asyncio"),
        ("async task", "os.fork", "trio"),
        ("def node", "ProcessPoolExecutor", "trio"),
        ("def node", "Pool", "asyncio"),
        ("async node", "Pool", "trio"),
        ("async node", "os.fork", "asyncio"),
    ],
)
def test_a_process_that_a_task_forks_is_outside_the_run(tmp_path, place, how, backend):
    outcomes = json.loads(Script(tmp_path, SOURCE).run(place, how, backend).out)
    assert outcomes == dict.fromkeys(REFUSED, "refused") | RESULTS


def test_a_forked_process_waits_for_no_lock_or_queued_call_of_its_parent(tmp_path):
    source = """
        import multiprocessing, threading
        from tercet.graph import START, InMemorySaver, InMemoryStore, SqliteSaver, StateGraph

        memory, items = InMemorySaver(), InMemoryStore()
        started, go_on = threading.Event(), threading.Event()

        def node(state):
            if state["n"] == "parent":
                started.set()
                go_on.wait()

        builder = StateGraph().add_node(node).add_edge(START, "node")
        app = builder.compile(SqliteSaver("graph.db"))

        def invoke(name, app=app):
            return app.invoke({"n": name}, {"thread_id": 1}, on_busy="enqueue")["n"]

        def child():
            items.put(("a",), "b", {})
            return invoke("in memory", builder.compile(memory)), invoke("child")

        threading.Thread(target=invoke, args=["parent"]).start()
        started.wait()
        with memory._lock, memory._store._lock, items._lock:
            pool = multiprocessing.get_context("fork").Pool(1)
        go_on.set()
        with pool:
            print(*pool.apply_async(child).get(30))
    """
    assert Script(tmp_path, source).run().out == "in memory child"
