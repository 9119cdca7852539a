"""A commit that cannot succeed is tried again, and the tasks behind it are not."""

import pytest

from tests.support.processes import Script

PRELUDE = """
    import os, resource, sys, trio, tercet
    from tercet.graph import START, SqliteSaver, StateGraph

    def room(size=resource.RLIM_INFINITY):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    @tercet.task
    async def report(name="report"):
        mark(name)
        return os.urandom(2_000_000).hex()

    @tercet.workflow
    async def monthly():
        return len(await report())

    async def fails(call):
        try:
            await call()
        except tercet.StoreError as error:
            return "disk is full" in str(error)
"""

STEPS = """
    @tercet.task
    async def step(number):
        mark(number)
        return os.urandom(10_000).hex()

    @tercet.workflow
    async def main():
        try:
            return len([await step(number) for number in range(40)])
        except BaseException:
            with trio.CancelScope(shield=True):
                await step("undo")
            raise

    if sys.argv[1] == "full":
        room(300_000)
    print(tercet.run(main, run_id="r"))
"""


def test_a_process_that_ends_on_a_full_disk_names_the_cause_and_loses_one_step(tmp_path):
    app = Script(tmp_path, PRELUDE + STEPS)
    error = app.run("full", check=False).err
    assert "could not be committed" in error
    assert "StoreError" in error.splitlines()[-1]
    assert "disk is full" in error.splitlines()[-1]
    assert app.run("roomy").out == "40"
    numbers = [int(mark) for mark in app.marks]
    assert numbers == sorted(numbers)
    assert set(numbers) == set(range(40))
    assert len(numbers) == 41


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_an_engine_outlasts_a_full_disk_and_repeats_nothing(tmp_path, durability):
    source = """
    @tercet.task
    async def slow():
        mark("slow")
        await trio.sleep(1.5)

    @tercet.workflow
    async def both():
        return len((await tercet.gather(report(), slow()))[0])

    @tercet.workflow
    async def small(number):
        return number

    async def read_stream(run):
        async with run.stream() as events:
            async for event in events:
                pass

    async def main():
        async with tercet.open_engine() as engine:
            room(1_000_000)
            run = await engine.start(both, durability=sys.argv[1])
            waits = [run.result, run.wait_idle, lambda: read_stream(run)]
            assert await tercet.gather(*map(fails, waits)) == [True] * 3
            assert await tercet.gather(*(engine.run(small, n) for n in range(5))) == [*range(5)]
            room()
            print(await run.result())

    trio.run(main)
    """
    app = Script(tmp_path, PRELUDE + source)
    assert app.run(durability).out == "4000000"
    assert sorted(app.marks) == ["report", "slow"]


@pytest.mark.parametrize(
    "call",
    [
        "tercet.run(monthly, run_id='r')",
        "tercet.run(parent, run_id='r')",
        "tercet.run(failing, run_id='r')",
        "graph.invoke(None if attempt else {}, {'thread_id': 1})['size']",
        "list(graph.stream(None if attempt else {}, {'thread_id': 1}))[-1]['measure']['size']",
        "outer.invoke(None if attempt else {}, {'thread_id': 1})['size']",
    ],
    ids=["run", "child", "failure", "invoke", "stream", "spawned subgraph"],
)
@pytest.mark.slow
def test_a_caller_that_tries_again_and_again_repeats_nothing(tmp_path, call):
    source = f"""
    @tercet.workflow
    async def parent():
        return await (await tercet.spawn(monthly)).result()

    @tercet.workflow
    async def failing():
        raise ValueError(len(await report()))

    def write(state):
        mark("report")
        return dict(text=os.urandom(2_000_000).hex())

    def measure(state):
        return dict(size=len(state["text"]))

    builder = StateGraph().add_sequence([write, measure]).add_edge(START, "write")
    graph = builder.compile(SqliteSaver(os.environ["TERCET_STORE"]))
    outer = StateGraph().add_subgraph("inner", builder.compile(name="inner"), spawn=True)
    outer = outer.add_edge(START, "inner").compile(graph.checkpointer)
    for attempt in range(3):
        room(1_000_000) if attempt < 2 else room()
        try:
            print({call})
        except tercet.StoreError as error:
            print("disk is full" in str(error))
        except ValueError as error:
            print(error)
    """
    app = Script(tmp_path, PRELUDE + source)
    assert app.run().out.split() == ["True", "True", "4000000"]
    assert app.marks == ["report"]


def test_what_a_closed_engine_could_not_commit_is_committed_before_others_get_the_run(tmp_path):
    source = """
    import time

    @tercet.workflow
    async def failing():
        raise ValueError(len(await report("failing")))

    def write(state):
        mark("node")
        return dict(text=os.urandom(2_000_000).hex())

    graph = StateGraph().add_node(write).add_edge(START, "write")
    graph = graph.compile(SqliteSaver(os.environ["TERCET_STORE"]))

    def attempt(call):
        try:
            return call()
        except tercet.StoreError as error:
            return "disk is full" in str(error)
        except ValueError as error:
            return error

    is_full = sys.argv[1] == "full"
    room(1_000_000) if is_full else room()
    print(attempt(lambda: tercet.run(failing, run_id="r")))
    print(attempt(lambda: len(graph.invoke({} if is_full else None, {"thread_id": 1})["text"])))
    if is_full:
        store = graph.checkpointer.store
        while graph.checkpointer._engines._running:
            time.sleep(0.01)
        assert [bool(row.owner) for row in store.runs()] == [True, True]
        room()
        while any(row.owner for row in store.runs()):
            time.sleep(0.01)
        os._exit(0)
    """
    app = Script(tmp_path, PRELUDE + source)
    assert app.run("full").out.split() == ["True", "True"]
    assert app.run("roomy").out.split() == ["4000000", "4000000"]
    assert app.marks == ["failing", "node"]


def test_a_spawn_that_cannot_be_written_does_not_repeat_the_tasks_beside_it(tmp_path):
    source = """
    @tercet.task
    async def slow():
        mark("slow")
        await trio.sleep(2.5)

    @tercet.workflow
    async def child(text):
        return len(text)

    @tercet.workflow
    async def parent():
        async def spawn():
            text = tercet.random().randbytes(10**6).hex()
            return await (await tercet.spawn(child, text)).result()

        return (await tercet.gather(spawn(), slow()))[0]

    async def main():
        async with tercet.open_engine() as engine:
            room(500_000)
            run = await engine.start(parent)
            assert await fails(run.result)
            room()
            print(await run.result())

    trio.run(main)
    """
    app = Script(tmp_path, PRELUDE + source)
    assert app.run().out == "2000000"
    assert app.marks == ["slow"]
