"""Stream modes, and what stopping a stream does to its graph."""

import inspect
import threading
import time

import anyio
import pytest

import tercet
from tercet.graph import Command, Interrupt, get_stream_writer
from tercet.stores import MemoryStore
from tests.graph.support import THREAD, asks, graph, logs


def test_modes_interleave_in_order(maybe_saver, scheduler):
    def talk(state, writer):
        writer("one")
        get_stream_writer()("two")
        tercet.emit("three")
        return {"x": state["x"]}

    app = graph("> talk > b", talk=talk).compile(maybe_saver, scheduler=scheduler)
    chunks = list(app.stream({"x": 1}, THREAD, stream_mode=["values", "updates", "custom"]))
    assert [chunk for chunk in chunks if chunk != ("values", {"log": [], "x": 1})] == [
        ("custom", "one"),
        ("custom", "two"),
        ("custom", "three"),
        ("updates", {"talk": {"x": 1}}),
        ("updates", {"b": {"log": ["b"]}}),
        ("values", {"log": ["b"], "x": 1}),
    ]
    assert chunks[0][0] == "values"


def test_tasks_mode_shows_starts_results_and_errors(maybe_saver):
    app = graph("> a > b", b=lambda state: 1 / 0).compile(maybe_saver)
    chunks = []
    with pytest.raises(ZeroDivisionError):
        chunks.extend(app.stream({}, THREAD, stream_mode="tasks"))
    assert [(c["name"], c.get("input"), c.get("result")) for c in chunks] == [
        ("a", {"log": []}, None),
        ("a", None, {"log": ["a"]}),
        ("b", {"log": ["a"]}, None),
        ("b", None, {}),
    ]
    assert chunks[0]["id"] == chunks[1]["id"] != chunks[2]["id"]
    assert isinstance(chunks[3]["error"], ZeroDivisionError)


def test_a_resumed_stream_has_only_what_is_new(saver, scheduler):
    app = graph("> a > ask > b", ask=asks("?")).compile(
        saver, scheduler=scheduler, interrupt_before=["b"]
    )
    first = app.invoke({}, THREAD, stream_mode="updates")
    asked = Interrupt("?", app.get_state(THREAD).interrupts[0].id)
    assert first == [{"a": {"log": ["a"]}}, {"__interrupt__": (asked,)}]
    assert list(app.stream(Command(resume=1), THREAD)) == [
        {"ask": {"log": [1]}},
        {"__interrupt__": ()},
    ]
    assert list(app.stream(None, THREAD, stream_mode="values")) == [
        {"log": ["a", 1]},
        {"log": ["a", 1, "b"]},
    ]


def test_a_chunk_arrives_while_its_node_and_a_sibling_still_run(maybe_saver):
    seen = threading.Event()

    def slow(state, writer):
        writer("working")
        return {"log": [seen.wait(30)]}

    app, chunks = graph("> slow, > fast", slow=slow).compile(maybe_saver), []
    for _, chunk in app.stream({}, THREAD, stream_mode=["custom", "updates"]):
        chunks.append(chunk)
        if len(chunks) == 2:
            seen.set()
    assert chunks[2] == {"slow": {"log": [True]}}


def test_no_result_is_shown_before_it_is_committed():
    class Slow(MemoryStore):
        medium = "network"

        def write(self, batches, *, wait=True):
            threading.Event().wait(0.01)
            return super().write(batches)

    store = Slow()
    app = graph("> a > b").compile(store)
    for chunk in app.stream({}, THREAD, stream_mode="values"):
        assert graph("> a > b").compile(store).get_state(THREAD).values == chunk


def test_leaving_a_stream_stops_the_graph_there(saver, caplog):
    runs = []
    app = graph("> a > b", b=lambda state: runs.append("b")).compile(saver)
    for _ in app.stream({}, THREAD):
        break
    assert (runs, app.get_state(THREAD).next) == ([], ("b",))
    assert app.invoke(None, THREAD)["log"] == ["a"]
    assert runs == ["b"]
    assert "Waiting for tasks" not in caplog.text


def test_a_coroutine_that_a_stopped_graph_will_never_await_is_closed(saver):
    left = threading.Event()
    late = anyio.sleep(0)

    def slow(state, writer):
        writer("started")
        left.wait(30)
        return late

    app = graph("> slow", slow=slow).compile(saver)
    for _ in app.stream({}, THREAD, stream_mode="custom"):
        threading.Timer(0.2, left.set).start()
        break
    for _ in range(1000):
        if inspect.getcoroutinestate(late) != inspect.CORO_CREATED:
            break
        time.sleep(0.01)
    assert inspect.getcoroutinestate(late) == inspect.CORO_CLOSED


def test_a_thread_takes_new_input_right_after_an_async_stream_is_left(saver, backend):
    app = graph("> a > b").compile(saver)

    async def main():
        async for _ in app.astream({}, THREAD):
            break
        return await app.ainvoke({}, THREAD)

    assert anyio.run(main, backend=backend)["log"] == ["a", "a", "b"]


def test_cancelling_a_reader_cancels_the_nodes(maybe_saver, backend):
    ended = []

    async def endless(state, writer):
        try:
            writer("started")
            await anyio.sleep_forever()
        finally:
            ended.append(True)

    async def main():
        app = graph("> a", a=endless).compile(maybe_saver)
        with anyio.CancelScope() as scope:
            async for _ in app.astream({}, THREAD, stream_mode="custom"):
                scope.cancel()
        assert ended

    anyio.run(main, backend=backend)


def test_changing_a_chunk_does_not_change_the_graph(maybe_saver):
    app = graph("> a > b", a=logs(["a"])).compile(maybe_saver)
    for mode, chunk in app.stream({}, THREAD, stream_mode=["values", "updates"]):
        log = (chunk if mode == "values" else chunk.get("a", {})).get("log", [])
        last = [item[:] for item in log]
        for item in log[:1]:
            item.append("!")
    assert last == [["a"], "b"]
