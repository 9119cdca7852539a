"""Channels and timers in nodes: a wait blocks only its node, and channels belong to the thread."""

import asyncio

import anyio
import pytest
import trio

import tercet
from tercet.graph import END, START, Command, InMemorySaver, StateGraph
from tercet.stores._protocol import Post
from tercet.testing import open_test_engine
from tests.graph.support import THREAD, asks, graph, logs, questions, until


def takes(count=1):
    async def node(state):
        return {"log": await tercet.wait_for("inbox", count)}

    return node


def test_a_waiting_node_frees_its_slot_for_the_one_that_feeds_it(maybe_saver, backend):
    def produce(state):
        for item in (1, 2, 3):
            tercet.from_thread(tercet.send, "inbox", item)

    builder = graph("> a_consume, > produce", a_consume=takes(3), produce=produce)
    app = builder.add_channel("inbox", int).compile(maybe_saver, max_parallel=1, backend=backend)
    assert app.invoke({}, THREAD) == {"log": [1, 2, 3]}


def test_a_declared_channel_has_its_type_and_capacity(maybe_saver):
    order = []

    async def produce(state):
        with pytest.raises(tercet.CodecError, match="inbox"):
            await tercet.send("inbox", "text")
        await tercet.send("inbox", 1)
        order.append("sent")

    async def consume(state):
        await tercet.sleep(0.02)
        order.append("receiving")
        return await takes()(state)

    builder = graph("> produce, > consume", produce=produce, consume=consume)
    assert builder.add_channel("inbox", int, 0).compile(maybe_saver).invoke({}, THREAD)["log"] == [
        1
    ]
    assert order == ["receiving", "sent"]


def test_an_interrupt_returns_while_another_node_waits(maybe_saver):
    app = graph("> listen, > ask", listen=takes(), ask=asks("?")).compile(maybe_saver)
    assert questions(app.invoke({}, THREAD)) == ["?"]
    if maybe_saver is not None:
        app.send(THREAD, "inbox", "hello")
        assert app.get_state(THREAD).next == ("listen", "ask")
        assert sorted(app.invoke(Command(resume="yes"), THREAD)["log"]) == ["hello", "yes"]


def test_with_no_interrupt_the_call_keeps_waiting_and_the_thread_is_busy(saver, backend):
    builder = graph("> listen, > first", listen=takes())
    again = lambda state: END if state["log"][-1] == 4 else "listen"  # noqa: E731
    app = builder.add_conditional_edges("listen", again).compile(saver)
    results = []

    async def call():
        results.append(await app.ainvoke({}, {**THREAD, "recursion_limit": 2}))

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(call)
            await until(lambda: saver.store.runs(statuses=["waiting"]))
            with pytest.raises(tercet.RunBusy):
                await app.ainvoke({}, THREAD)
            for item in range(5):
                await app.asend(THREAD, "inbox", item)

    anyio.run(main, backend=backend)
    assert results == [{"log": ["first", 0, 1, 2, 3, 4]}]


def test_unread_messages_wait_for_later_turns_in_order(saver):
    async def node(state):
        if state["x"] == 1:
            await tercet.send("inbox", "inner")
        return await takes()(state)

    app = graph("> node", node=node).add_channel("inbox", str).compile(saver)
    app.send(THREAD, "inbox", "first")
    app.send(THREAD, "inbox", "second")
    assert app.get_state(THREAD).values == {}
    app.invoke({"x": 1}, THREAD)
    app.update_state(THREAD, {"x": 2})
    app.send(THREAD, "inbox", "last")
    for _ in range(3):
        result = app.invoke({}, THREAD)
    assert result["log"] == ["first", "second", "inner", "last"]


def test_a_bad_message_is_refused_to_its_sender(saver):
    app = graph("> a").add_channel("inbox", int).compile(saver)
    with pytest.raises(tercet.CodecError, match="inbox"):
        app.send(THREAD, "inbox", "text")
    with pytest.raises(tercet.UnknownName, match="Did you mean 'inbox'"):
        app.send(THREAD, "inbx", 1)


@pytest.mark.trio
async def test_a_nodes_timer_is_durable_and_blocks_only_it():
    async def wait(state):
        ready = await tercet.wait_any("inbox", tercet.after(86400))
        return {"log": ready["inbox"] or ["timeout"]}

    app = graph("> wait, > b > c > d", wait=wait, b=logs("b")).compile()
    async with open_test_engine() as engine:
        assert await engine.run(app, {}) == {"log": ["b", "c", "timeout", "d"]}


@pytest.mark.parametrize("how", ["trio", "asyncio", "Task.cancel"])
def test_a_send_that_is_cancelled_too_late_returns_and_is_delivered(how, monkeypatch):
    saver = InMemorySaver()
    app = graph("> node", node=takes()).add_channel("inbox", str).compile(saver)
    write, cancels, events = saver.store.write, [], []

    def cancel_while_posting(batches, *args, **kwargs):
        if cancels and any(isinstance(each, Post) for batch in batches for each in batch):
            cancels.pop()()
        return write(batches, *args, **kwargs)

    monkeypatch.setattr(saver.store, "write", cancel_while_posting)

    async def main():
        with anyio.CancelScope() as scope:
            if how == "trio":
                soon = trio.lowlevel.current_trio_token().run_sync_soon
            else:
                soon = asyncio.get_running_loop().call_soon_threadsafe
            cancel = asyncio.current_task().cancel if how == "Task.cancel" else scope.cancel
            cancels.append(lambda: soon(cancel))
            try:
                await app.asend(THREAD, "inbox", "hello")
                events.append("returned")
                await anyio.sleep(5)
            except anyio.get_cancelled_exc_class():
                events.append("cancelled")

    anyio.run(main, backend="trio" if how == "trio" else "asyncio")
    assert events == ["returned", "cancelled"]
    assert app.invoke({}, THREAD) == {"log": ["hello"]}


@pytest.mark.trio
@pytest.mark.parametrize(("unload", "starts"), [(False, 1), (True, 2)])
async def test_a_node_that_waits_runs_again_only_if_it_may_be_unloaded(unload, starts):
    started = []

    async def listen(state):
        started.append(1)
        return {"heard": await tercet.wait_for("word")}

    app = StateGraph().add_node(listen, unload=unload).add_edge(START, "listen").compile()
    async with tercet.open_engine(":memory:", idle=0) as engine:
        run = await engine.start(app, {})
        await run.wait_idle()
        await anyio.sleep(0.2)
        await run.send("word", "hello")
        assert await run.result() == {"heard": ["hello"]}
    assert len(started) == starts
