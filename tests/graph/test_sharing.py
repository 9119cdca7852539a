"""Calls share an engine, and each turn gets its own caller's config, context and variables."""

import asyncio
import contextvars
import gc
import math
import subprocess
import sys
import textwrap
import threading

import anyio
import attrs
import pytest

import tercet
from tercet._dsl.context import CURRENT
from tercet._engine.series import engines
from tercet.graph import (
    START,
    Command,
    InMemorySaver,
    SqliteSaver,
    StateGraph,
    get_config,
    interrupt,
)
from tests.graph.support import THREAD, State, asks, graph, logs, questions, until
from tests.support.servers import wait_until

pytestmark = pytest.mark.anyio
USER = contextvars.ContextVar("user", default=None)


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(tmp_path / "threads.db") as saver:
        yield saver


def config_of(thread, **more):
    return {"configurable": {"thread_id": thread, **more}}


@tercet.task
def key_in_a_task() -> str | None:
    return get_config()["configurable"].get("key")


def who(state, config, runtime):
    return {"log": [[runtime.context, config["configurable"].get("key"), USER.get()]]}


def ask(state):
    return {"x": interrupt("?")}


async def worker_of(state):
    return {"log": [CURRENT.get().task_call.owner.row.owner]}


async def test_calls_at_once_share_an_engine_and_its_commits(saver):
    app, writes, write = graph("> a > b > c", a=worker_of).compile(saver), [], saver.store.write
    saver.store.write = lambda batches, **how: writes.append(1) or write(batches, **how)
    results = await tercet.gather(*(app.ainvoke({}, config_of(n)) for n in range(50)))
    assert len({result["log"][0] for result in results}) == 1
    assert len(writes) < 50


async def test_calls_use_the_applications_engine(saver):
    app = graph("> a", a=worker_of).compile(
        saver, backend=anyio.get_cancelled_exc_class().__module__.split(".")[0]
    )
    async with tercet.open_engine(saver.store.url) as engine:
        first = await app.ainvoke({}, config_of(1))
        second = await anyio.to_thread.run_sync(app.invoke, {}, config_of(2))
        assert first["log"] == second["log"] == [engine._worker.lease.worker]
        # A blocking call from the engine's own thread cannot use it.
        assert app.invoke({}, config_of(3))["log"] != first["log"]


@pytest.mark.parametrize("is_open", [False, True])
async def test_each_turn_has_its_own_callers_context_and_variables(saver, is_open):
    inner = graph("> who", who=who).compile()
    builder = graph("> who, > inner", who=who, inner=inner)
    builder.add_subgraph("child", inner, spawn=True).add_edge(START, "child")
    app = builder.compile(saver)

    async def call(name):
        USER.set(name)
        return (await app.ainvoke({}, config_of(name, key=name), context=name))["log"]

    async with app.open() if is_open else anyio.create_task_group():
        logs = await tercet.gather(*map(call, "abcd"))
    assert logs == [[[name] * 3] * 3 for name in "abcd"]


def test_each_answer_brings_its_own_context_to_a_turn_that_stays_in_memory(saver):
    inner = graph("> ask > who > ask", ask=ask, who=who).compile()
    app = graph("> inner", inner=inner).compile(saver)
    app.invoke({}, config_of("t", key="first"), context="first")
    for name in ("second", "third"):
        USER.set(name)
        chunks = app.stream(
            Command(resume=1), config_of("t", key=name), context=name, subgraphs=True
        )
        assert [chunk["who"]["log"] for _, chunk in chunks if "who" in chunk] == [[[name] * 3]]
    USER.set(None)


def test_an_answer_through_a_rebuilt_graph_runs_that_graphs_code(saver):
    def built(name):
        return graph("> ask > say", ask=ask, say=lambda state: {"log": [name]}).compile(saver)

    built("old").invoke({}, THREAD)
    assert built("new").invoke(Command(resume=1), THREAD)["log"] == ["new"]


def test_another_process_can_answer_a_turn_that_is_still_in_memory(store_url):
    builder = graph("> ask > who > ask", ask=ask, who=who)
    apps = [builder.compile(store_url) for _ in range(2)]
    apps[0].invoke({}, THREAD)
    for number in range(1, 7):
        result = apps[number % 2].invoke(Command(resume=number), THREAD, context=number)
    assert [each[0] for each in result["log"]] == [1, 2, 3, 4, 5, 6]
    for app in apps:
        app.checkpointer.close()


async def answer_from_outside(engine):
    (run,) = await engine.list(key="thread:t")
    await run.answer((await run.questions())[0].id, 1)
    return run


@pytest.mark.parametrize("given", [{"context": "ada"}, {"config": config_of("t", key="k")}])
@pytest.mark.sampled("anyio_backend")
async def test_a_worker_leaves_a_turn_whose_context_it_lacks(saver, given):
    app = graph("> ask > who", ask=ask, who=who).compile(saver)
    await app.ainvoke({}, **{"config": THREAD, **given})
    async with app.open() as engine:
        run = await answer_from_outside(engine)
        await until(lambda: '"answer"' in saver.store.get([run.id])[run.id].detail)
        shown = await anyio.run_process(
            [sys.executable, "-m", "tercet", "show", run.id, "--store", saver.store.url]
        )
        assert "a caller" in shown.stdout.decode()
        with pytest.raises(tercet.UsageError, match="waits for a caller"):
            await (await app.aget_turn(THREAD)).result()
        result = await app.ainvoke(None, THREAD, context="grace")
    assert (result["x"], result["log"]) == (1, [["grace", None, None]])


async def test_a_context_that_comes_only_with_the_answer_is_not_lost_to_a_worker(saver):
    async def waits(state):
        return {"x": await tercet.ask("?")}

    app = graph("> ask > waits > who", ask=ask, waits=waits, who=who).compile(saver)
    await app.ainvoke({}, THREAD)
    async with app.open() as engine:
        run = await answer_from_outside(engine)
        await until(lambda: "an answer" in saver.store.get([run.id])[run.id].detail)
        await run.wait_idle()
        result = await app.ainvoke(Command(resume=2), THREAD, context="ada")
    assert (result["x"], result["log"]) == (2, [["ada", None, None]])


@attrs.frozen
class Tenant:
    name: str


def rebuild(thread_id):
    return {"config": {"key": f"key of {thread_id}"}, "context": Tenant("acme")}


@pytest.mark.parametrize("recover", ["stored", rebuild])
@pytest.mark.parametrize("by", ["a worker", "a caller with none"])
async def test_a_context_can_be_stored_or_rebuilt(saver, recover, by):
    def task(state):
        return {"log": [key_in_a_task()]}

    builder = graph("> ask > who > task", ask=ask, who=who, task=task)
    builder.add_subgraph("child", graph("> who", who=who).compile(), spawn=True)
    app = builder.add_edge("task", "child").compile(saver, recover_context=recover)
    await app.ainvoke({}, config_of("t", key="key of t"), context=Tenant("acme"))
    if by == "a worker":
        async with app.open() as engine:
            await (await answer_from_outside(engine)).result()
    else:
        await app.ainvoke(Command(resume=1), THREAD)
    seen = [Tenant("acme"), "key of t", None]
    assert (await app.aget_state(THREAD)).values["log"] == [seen, "key of t", seen]


def test_by_default_neither_config_nor_context_is_stored(saver, tmp_path):
    app = graph("> ask", ask=ask).compile(saver)
    app.start({}, config_of("t", key="sk-config"), context="sk-context").result()
    saver.close()
    assert not any(b"sk-con" in each.read_bytes() for each in tmp_path.iterdir() if each.is_file())


def test_a_context_that_a_subgraph_on_a_queue_could_not_get_is_refused(saver):
    builder = StateGraph(State).add_edge(START, "gpu")
    builder.add_subgraph("gpu", graph("> a").compile(name="sub"), spawn=True, queue="gpus")
    with pytest.raises(
        tercet.InvalidArgument, match=r"'gpu' runs on another queue.*recover_context"
    ):
        builder.compile(saver).invoke({}, THREAD, context="ada")
    assert not saver.store.runs()


def test_reading_a_thread_opens_no_engine(saver, monkeypatch):
    app = graph("> ask", ask=ask).compile(saver)
    app.invoke({}, THREAD)
    saver.close()
    monkeypatch.setattr("tercet._engine.open.Worker", None)
    assert app.get_state(THREAD).interrupts[0].value == "?"
    assert len(list(app.get_state_history(THREAD))) == 2


def test_plain_calls_leave_no_loop_no_owner_and_no_lease_behind(saver, backend):
    before = set(threading.enumerate())
    graph("> ask", ask=ask).compile(saver, backend=backend).invoke({}, THREAD)
    wait_until(
        lambda: not [it for it in set(threading.enumerate()) - before if "tercet" in it.name],
        "no threads",
    )
    assert [row.owner for row in saver.store.runs()] == [None]


@pytest.mark.parametrize(
    "call", ["app.start({}, config)", "asyncio.run(starts())", "trio.run(starts)"]
)
def test_a_turn_in_the_background_does_not_delay_the_exit(tmp_path, call):
    program = f"""
        import asyncio, threading, time, anyio, trio
        from tercet.graph import START, StateGraph

        began, config = threading.Event(), {{"thread_id": "t"}}

        def slow(state):
            began.set()
            time.sleep(600)

        async def starts():
            await app.astart({{}}, config)
            await anyio.to_thread.run_sync(began.wait)

        app = StateGraph().add_node(slow).add_edge(START, "slow").compile("t.db")
        {call}
        began.wait()
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=19)
    assert (ended.returncode, "Traceback" in ended.stderr) == (0, False), ended.stderr
    with SqliteSaver(tmp_path / "t.db") as saver:
        assert [row.owner for row in saver.store.runs()] == [None]
        assert graph("> slow").compile(saver).invoke(None, THREAD)["log"] == ["slow"]


async def test_a_call_that_retries_a_failed_turn_brings_its_own_breakpoints_and_context(saver):
    failures = [ConnectionError()]

    def fails(state):
        if failures:
            raise failures.pop()

    app = graph("> fails > who", fails=fails, who=who).compile(saver)
    async with app.open():
        with pytest.raises(ConnectionError):
            await app.ainvoke({}, THREAD, interrupt_before=["who"])
        assert (await app.ainvoke(None, THREAD, context="ada"))["log"] == [["ada", None, None]]


def test_a_stream_does_not_report_what_an_earlier_call_did_to_a_turn_in_memory(saver):
    app = graph("> a > b").compile(saver, interrupt_before=["b"])
    app.invoke({}, THREAD)
    chunks = [each["log"] for each in app.stream(None, THREAD, stream_mode="values")]
    assert chunks == [["a"], ["a", "b"]]


@pytest.mark.parametrize("iterations", range(4))
def test_a_claim_that_the_end_of_asyncio_cuts_short_does_not_delay_it(
    monkeypatch, recwarn, iterations
):
    monkeypatch.setattr("tercet._engine.worker.worker._LAST_COMMITS", math.inf)
    app = graph("> a", a=logs("a", math.inf)).compile(InMemorySaver())

    async def main():
        await app.astart({}, THREAD)
        async with app._thread(THREAD) as thread:
            thread.series._worker.look_for_work()
        for _ in range(iterations):
            await anyio.lowlevel.checkpoint()

    asyncio.run(main())
    assert [row.owner for row in app.checkpointer.store.runs()] == [None]
    gc.collect()
    assert not [each for each in recwarn if "_claim' was never awaited" in str(each.message)]


def test_a_call_that_loads_a_paused_turn_needs_no_poll_to_see_its_next_pause(monkeypatch):
    monkeypatch.setattr(engines, "_SETTINGS", attrs.evolve(engines._SETTINGS, poll=3600))
    app = graph("> a > b", a=asks("one"), b=asks("two")).compile(InMemorySaver())

    async def main():
        await app.ainvoke({}, THREAD)
        with anyio.fail_after(10):
            return await app.ainvoke(Command(resume=1), THREAD)

    assert questions(anyio.run(main, backend="trio")) == ["two"]
