"""A caller that is cancelled, or that stops reading its stream: nothing starts twice."""

import asyncio
import contextlib
import threading

import anyio
import pytest
import trio

import tercet
from tercet._engine.run.stepper import Stepper
from tercet.graph import Command, SqliteSaver, interrupt
from tests.graph.support import THREAD, graph, logs, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(tmp_path / "threads.db") as saver:
        yield saver


class Slow:
    """A `def` node that goes on until it is let go."""

    def __init__(self):
        self.starts, self.gate = [], threading.Event()

    def node(self, state):
        self.starts.append(state.get("x"))
        if state.get("x") == 1:
            assert self.gate.wait(30)
        return {"log": ["slow"]}


def row_of(saver):
    return saver.store.runs(key="thread:t", limit=1)[0]


def has_left(saver):
    return '"left"' in row_of(saver).detail


@contextlib.asynccontextmanager
async def leaving(app, started, **options):
    """Cancel a call once `started` is true. The block runs while that call is leaving."""
    scope = anyio.CancelScope()

    async def call():
        with scope:
            await app.ainvoke({"x": 1}, THREAD, **options)

    async with anyio.create_task_group() as group:
        group.start_soon(call)
        await until(started)
        scope.cancel()
        await until(lambda: has_left(app.checkpointer))
        yield


@contextlib.asynccontextmanager
async def maybe_engine(app, kind):
    """No engine, the application's own, or a worker's on another thread."""
    if kind == "own":
        async with app.open():
            yield
    elif kind == "worker":
        opened, done = threading.Event(), threading.Event()

        async def serve():
            async with app.open():
                opened.set()
                await anyio.to_thread.run_sync(done.wait)

        worker = threading.Thread(target=trio.run, args=[serve])
        worker.start()
        try:
            await until(opened.is_set)
            yield
        finally:
            done.set()
            worker.join()
    else:
        yield


engines = pytest.mark.parametrize("engine", [None, "own", "worker"])


@engines
@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.sampled("anyio_backend")
async def test_a_def_node_finishes_once_and_no_later_node_starts(saver, engine, durability):
    slow = Slow()
    app = graph("> slow > after", slow=slow.node).compile(saver)
    async with maybe_engine(app, engine):
        async with leaving(app, lambda: slow.starts, durability=durability):
            slow.gate.set()
        assert (row_of(saver).owner, row_of(saver).wake_at) == (None, None)
        assert (await app.aget_state(THREAD)).next == ("after",)
        assert (await app.ainvoke(None, THREAD))["log"] == ["slow", "after"]
    assert slow.starts == [1]


@engines
async def test_new_input_waits_for_the_def_node_and_keeps_its_result(saver, engine):
    slow = Slow()
    app = graph("> slow > after", slow=slow.node).compile(saver)
    async with maybe_engine(app, engine), leaving(app, lambda: slow.starts):
        with anyio.move_on_after(0.1):
            await app.ainvoke({"x": 2}, THREAD)
        assert slow.starts == [1]
        slow.gate.set()
        result = await app.ainvoke({"x": 2}, THREAD)
    assert (result["log"], slow.starts) == (["slow", "slow", "after"], [1, 2])


@pytest.mark.parametrize("calls", ["a graph", "a stream", "a workflow", "a graph in a task"])
@pytest.mark.sampled("anyio_backend")
async def test_a_def_node_finishes_what_it_has_called(saver, calls):
    slow, starts = Slow(), []
    inner = graph("> slow > second", slow=slow.node).compile()
    first, second = tercet.task(slow.node), tercet.task(logs("second"))

    @tercet.workflow
    async def both(state):
        return {"log": (await first(state))["log"] + (await second(state))["log"]}

    @tercet.task
    def tool(state):
        return dict(inner.invoke(state))

    call = {
        "a graph": inner.invoke,
        "a stream": lambda state: list(inner.stream(state, stream_mode="values"))[-1],
        "a workflow": both,
        "a graph in a task": tool,
    }[calls]

    def agent(state):
        starts.append(state["x"])
        return {"log": call({"x": state["x"]})["log"]}

    app = graph("> agent > after", agent=agent).compile(saver)
    async with leaving(app, lambda: slow.starts):
        slow.gate.set()
    state = await app.aget_state(THREAD)
    assert (state.values["log"], state.next) == (["slow", "second"], ("after",))
    assert (await app.ainvoke(None, THREAD))["log"] == ["slow", "second", "after"]
    assert (starts, slow.starts) == ([1], [1])


@pytest.mark.parametrize("how", ["closed", "displaced"])
async def test_a_graph_in_a_def_node_does_not_wait_for_a_reader_that_has_left(saver, how):
    def first(state, writer):
        writer("a token")
        return {"log": ["first"]}

    def agent(state):
        starts.append(state)
        return inner.invoke({})

    inner, starts = graph("> first > second", first=first).compile(), []
    app = graph("> agent > after", agent=agent).compile(saver)
    async with app.astream({}, THREAD, stream_mode="custom", subgraphs=True) as stream:
        await anext(stream)
        if how == "closed":
            await stream.aclose()
        result = await app.ainvoke(None, THREAD)
    assert (result["log"], len(starts)) == (["first", "second", "after"], 1)


@engines
async def test_a_cancelled_async_node_starts_again_only_when_asked(saver, engine):
    events = []

    async def waits(state):
        events.append("start")
        try:
            await anyio.sleep(0 if "end" in events else 30)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.05)
            events.append("end")

    app = graph("> waits", waits=waits).compile(saver)
    async with maybe_engine(app, engine):
        async with leaving(app, lambda: events):
            pass
        # A message makes the run due, so that a worker loads it.
        await app.asend(THREAD, "anything", 1)
        if engine:
            await until(lambda: (row := row_of(saver)).seen == row.mail and row.owner is None)
        assert events == ["start", "end"]
        await app.ainvoke(None, THREAD)
    assert events == ["start", "end", "start", "end"]


async def test_the_next_call_never_overlaps_a_node_that_is_unwinding(saver):
    events = []

    async def waits(state):
        events.append("start")
        try:
            await anyio.sleep(0 if "end" in events else 30)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.2)
            events.append("end")

    app = graph("> waits", waits=waits).compile(saver)
    async with leaving(app, lambda: events):
        await app.ainvoke(None, THREAD)
    assert events == ["start", "end", "start", "end"]


@engines
@pytest.mark.parametrize("on_busy", ["reject", "enqueue", "interrupt", "rollback"])
@pytest.mark.sampled("anyio_backend")
async def test_new_input_does_not_start_a_task_that_was_cut_short(saver, engine, on_busy):
    starts = []

    @tercet.task
    async def refund() -> None:
        starts.append("refund")
        await anyio.sleep_forever()

    async def tools(state):
        starts.append(state["x"])
        if state["x"] == 1:
            await refund()

    app = graph("> tools", tools=tools).compile(saver)
    async with maybe_engine(app, engine):
        async with leaving(app, lambda: "refund" in starts):
            pass
        await app.ainvoke({"x": 2}, THREAD, on_busy=on_busy)
    assert starts == [1, "refund", 2]


async def test_nodes_that_wait_for_a_slot_do_not_start_after_the_caller_has_left(saver):
    slow = Slow()
    app = graph("> a, > b, > c", a=slow.node, b=slow.node, c=slow.node)
    app = app.compile(saver, max_parallel=1)
    async with leaving(app, lambda: slow.starts):
        slow.gate.set()
    assert slow.starts == [1]
    assert (await app.ainvoke(None, THREAD))["log"] == ["slow"] * 3
    assert slow.starts == [1, 1, 1]


async def test_new_input_lets_a_paused_node_undo_its_finished_task(saver):
    effects = []

    @tercet.task
    async def do(what: str) -> None:
        effects.append(what)

    async def book(state):
        if state["x"] == 1:
            await do("reserve")
            try:
                await tercet.ask("Confirm?")
            finally:
                with anyio.CancelScope(shield=True):
                    await do("release")

    app = graph("> book", book=book).compile(saver)
    await app.ainvoke({"x": 1}, THREAD)
    await app.ainvoke({"x": 2}, THREAD)
    assert effects == ["reserve", "release"]


@pytest.mark.parametrize("given", [None, {"x": 2}])
@pytest.mark.sampled("anyio_backend")
async def test_a_suspended_stream_gives_way_and_then_says_so(saver, given):
    app = graph("> a > b").compile(saver)
    stream = app.astream({"x": 1}, THREAD)
    assert await anext(stream) == {"a": {"log": ["a"]}}
    result = await app.ainvoke(given, THREAD)
    assert result["log"] == (["a", "b"] if given is None else ["a", "a", "b"])
    with pytest.raises(tercet.RunCancelled):
        await anext(stream)


@pytest.mark.parametrize("given", [None, {"x": 2}])
def test_a_suspended_stream_gives_way_to_a_call_through_another_saver(tmp_path, given):
    with SqliteSaver(tmp_path / "t.db") as one, SqliteSaver(tmp_path / "t.db") as other:
        stream = graph("> a > b").compile(one).stream({"x": 1}, THREAD)
        next(stream)
        result = graph("> a > b").compile(other).invoke(given, THREAD)
        assert result["log"] == (["a", "b"] if given is None else ["a", "a", "b"])
        with pytest.raises(tercet.RunCancelled):
            next(stream)


async def test_a_reader_that_comes_back_keeps_its_turn(saver):
    app = graph("> a > b > c").compile(saver)
    stream = app.astream({}, THREAD)
    await anext(stream)
    await until(lambda: "suspended" in row_of(saver).detail)
    assert [name async for chunk in stream for name in chunk] == ["b", "c"]


async def test_a_stream_that_is_being_read_keeps_its_thread_busy(saver):
    gate, chunks = anyio.Event(), []

    async def waits(state):
        await gate.wait()

    async def read():
        async for chunk in app.astream({}, THREAD):
            chunks.append(chunk)

    app = graph("> a > waits", waits=waits).compile(saver)
    async with anyio.create_task_group() as group:
        group.start_soon(read)
        await until(lambda: chunks)
        with pytest.raises(tercet.RunBusy):
            await app.ainvoke({"x": 2}, THREAD)
        gate.set()
    assert len(chunks) == 2


async def test_leaving_at_an_interrupt_is_an_ordinary_pause(saver):
    app = graph("> ask", ask=lambda state: {"x": interrupt("?")}).compile(saver)
    async with app.open() as engine:
        async with app.astream({}, THREAD) as stream:
            (asked,) = (await anext(stream))["__interrupt__"]
        (run,) = await engine.list()
        await run.answer(asked.id, 7)
        await run.result()
    assert (await app.ainvoke(Command(update={"log": []}), THREAD))["x"] == 7


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_stream_that_is_open_when_its_loop_ends_keeps_its_def_nodes_result(
    saver, backend, durability
):
    slow, held = Slow(), []
    app = graph("> first > slow > after", first=logs("first"), slow=slow.node).compile(saver)

    async def main():
        held.append(app.astream({"x": 1}, THREAD, durability=durability))
        await anext(held[0])
        with anyio.CancelScope() as scope:
            async with anyio.create_task_group() as group:
                group.start_soon(held[0]._listener.get)
                await until(lambda: slow.starts)
                scope.cancel()
        threading.Timer(0.1, slow.gate.set).start()

    asyncio.run(main()) if backend == "asyncio" else anyio.run(main, backend="trio")
    assert row_of(saver).owner is None
    assert app.invoke(None, THREAD)["log"] == ["first", "slow", "after"]
    assert slow.starts == [1]


@pytest.mark.parametrize("is_about_to_return", [True, False])
async def test_an_async_node_keeps_its_result_only_if_it_never_saw_the_cancellation(
    saver, monkeypatch, is_about_to_return
):
    ran, gate, detach = [], anyio.Event(), Stepper.detach_bodies

    async def work(state):
        ran.append("work")
        try:
            await gate.wait()
        except anyio.get_cancelled_exc_class():
            return {"log": ["gave up"]}
        return {"log": ["done"]}

    def wake_first(stepper):
        if is_about_to_return:
            gate.set()
        return detach(stepper)

    monkeypatch.setattr(Stepper, "detach_bodies", wake_first)
    app = graph("> work", work=work).compile(saver)
    async with anyio.create_task_group() as group:
        group.start_soon(app.ainvoke, {}, THREAD)
        await until(lambda: ran)
        group.cancel_scope.cancel()
    gate.set()
    assert await app.ainvoke(None, THREAD) == {"log": ["done"]}
    assert len(ran) == (1 if is_about_to_return else 2)
