"""Turns that outlive their request: handles, joining a stream, and managing threads."""

import threading

import anyio
import pytest

import tercet
from tercet.graph import START, Command, RetryPolicy, SqliteSaver, interrupt
from tests.graph.support import THREAD, asks, graph, questions, until

pytestmark = pytest.mark.anyio


def standing(chunks):
    """What a client shows once it has applied the retractions."""
    shown = []
    for chunk in chunks:
        if chunk.mode == "retraction":
            shown = [each for each in shown if not chunk.takes_back(each)]
        else:
            shown.append(chunk)
    return [each.data for each in shown]


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_turn_goes_on_after_start_returns_and_another_saver_can_join_it(store_url):
    gate = anyio.Event()

    async def speak(state, writer):
        writer("one")
        tercet.emit("two")
        await gate.wait()
        writer("three")
        return {"x": 1}

    here, there = (graph("> speak", speak=speak).compile(store_url) for _ in range(2))
    turn = await here.astart({}, THREAD)
    joined = await there.aget_turn(THREAD)
    assert (joined.id, joined.thread_id) == (turn.id, "t")
    async with joined.stream() as chunks:
        first = await anext(chunks)
    assert (first.mode, first.data) == ("custom", "one")
    gate.set()
    rest = [(each.mode, each.data) async for each in joined.stream(first.cursor)]
    assert rest == [("custom", "two"), ("custom", "three"), ("updates", {"speak": {"x": 1}})]
    assert await joined.result() == await turn.result() == {"log": [], "x": 1}
    for app in (here, there):
        app.checkpointer.close()


def test_a_blocking_handle_answers_and_reads_on_across_a_pause(saver, backend):
    def ask(state, runtime):
        return {"log": [interrupt("ok?"), runtime.context]}

    app = graph("> a > ask > b", ask=ask).compile(saver, backend=backend)
    turn = app.start({}, THREAD, context="ada")
    *_, last = turn.stream()
    assert last.data["__interrupt__"][0].value == "ok?"
    assert (questions(turn.result()), turn.status()) == (["ok?"], "waiting")
    with pytest.raises(tercet.UsageError, match="Pass them to `get_turn`"):
        app.get_turn(THREAD).answer("yes")
    app.get_turn(THREAD, context="grace").answer("yes")
    assert [name for chunk in turn.stream(last.cursor) for name in chunk.data] == ["ask", "b"]
    assert turn.result()["log"] == ["a", "yes", "grace", "b"]
    with pytest.raises(tercet.RunFinished):
        turn.answer("again")


async def test_a_stored_stream_goes_on_when_a_plain_call_or_a_worker_answers(saver):
    app = graph("> one > two > end", one=asks("1?"), two=asks("2?")).compile(saver)
    turn = await app.astart({}, THREAD)
    await turn.result()
    await app.ainvoke(Command(resume="a"), THREAD)
    async with app.open() as engine:
        run = await engine.get(turn.id)
        await run.answer((await run.questions())[0].id, "b")
        await run.result()
    names = [name async for chunk in turn.stream() for name in chunk.data]
    assert names == ["__interrupt__", "one", "__interrupt__", "two", "end"]


async def test_a_handle_sends_calls_and_cancels(saver):
    heard = []

    async def listen(state):
        async def count() -> int:
            return len(heard)

        async with tercet.open_rpc(count):
            while True:
                heard.append(await tercet.Channel("notes", str).receive())

    app = graph("> a > listen", listen=listen).compile(saver)
    turn = await app.astart({}, THREAD)
    await turn.send("notes", "hello")
    await until(lambda: heard)
    assert await turn.call("count") == 1
    await turn.cancel()
    with pytest.raises(tercet.RunCancelled):
        await turn.result()
    with pytest.raises(tercet.RunFinished):
        await turn.send("notes", "late")
    assert (await app.aget_state(THREAD)).values["log"] == ["a"]


async def test_start_raises_what_is_wrong_with_the_input_and_the_handle_what_a_node_raises(saver):
    app = graph("> a", a=lambda state: 1 / 0).compile(saver)
    with pytest.raises(tercet.graph.InvalidUpdateError):
        await app.astart(None, THREAD)
    assert await app.aget_turn(THREAD) is None
    turn = await app.astart({}, THREAD)
    with pytest.raises(ZeroDivisionError):
        await turn.result()
    with pytest.raises(ZeroDivisionError):
        [each async for each in turn.stream()]
    with pytest.raises(tercet.InvalidArgument, match="does not store the stream mode 'values'"):
        await anext(turn.stream(stream_mode="values"))
    for cursor in ("nonsense", "e30", "é", 7):
        with pytest.raises(tercet.InvalidArgument, match="position"):
            await anext(turn.stream(cursor))


def flaky():
    attempts = []

    @tercet.task(retry=tercet.Retry(initial=0.001))
    async def model() -> None:
        attempts.append("model")
        tercet.emit(f"model {attempts.count('model')}")
        if attempts.count("model") == 1:
            raise ConnectionError

    async def node(state, writer):
        attempts.append("node")
        writer("before")
        await model()
        writer(f"after {attempts.count('node')}")
        if attempts.count("node") == 1:
            raise ConnectionError

    retry = {"node": {"retry_policy": RetryPolicy(initial_interval=0.001, jitter=False)}}
    return graph("> node", options=retry, node=node)


async def test_a_stored_stream_retracts_exactly_what_failed_attempts_wrote(saver):
    turn = await flaky().compile(saver).astart({}, THREAD)
    chunks = [each async for each in turn.stream(stream_mode="custom")]
    assert standing(chunks) == ["model 2", "before", "after 2"]
    # A reader that reconnects is told of chunks from before its cursor.
    for cut, chunk in enumerate(chunks, 1):
        rest = [each async for each in turn.stream(chunk.cursor, stream_mode="custom")]
        assert chunks[:cut] + rest == chunks


async def test_a_live_stream_retracts_them_too(saver):
    shown = []
    stream = flaky().compile(saver).astream({}, THREAD, stream_mode=["custom", "retraction"])
    async for mode, chunk in stream:
        if mode == "custom":
            shown.append(chunk)
        else:
            shown = [each for each in shown if not any(each is it for it in chunk)]
    assert shown == ["model 2", "before", "after 2"]


def test_a_graph_with_no_checkpointer_retracts_a_failed_attempt():
    failures = [ConnectionError]

    def node(state, writer):
        writer(len(failures))
        if failures:
            raise failures.pop()

    retry = {"node": {"retry_policy": RetryPolicy(initial_interval=0.001)}}
    app = graph("> node", options=retry, node=node).compile()
    chunks = list(app.stream({}, stream_mode=["custom", "retraction"]))
    assert chunks == [("custom", 1), ("retraction", [1]), ("custom", 0)]


def test_a_turn_that_lost_its_process_goes_on_for_a_reader_and_retracts_what_was_cut(tmp_path):
    runs = []

    async def speak(state, writer):
        runs.append(1)
        writer(f"try {len(runs)}")
        await anyio.sleep(30 if len(runs) == 1 else 0)

    with SqliteSaver(tmp_path / "t.db") as saver:
        app = graph("> speak", speak=speak).compile(saver)
        first = next(app.start({}, THREAD).stream())
        saver.close()
        rest = list(app.get_turn(THREAD).stream(first.cursor, stream_mode="custom"))
    assert standing([first, *rest]) == ["try 2"]


def test_chunks_from_a_nodes_own_thread_are_stored(saver):
    def node(state, writer):
        thread = threading.Thread(target=writer, args=["from a thread"])
        thread.start()
        thread.join()

    turn = graph("> node", node=node).compile(saver).start({}, THREAD)
    assert standing(turn.stream(stream_mode="custom")) == ["from a thread"]


@tercet.workflow
async def researcher() -> None:
    tercet.emit("from a child run")


async def test_a_stream_can_include_subgraphs_and_children_and_be_resumed_anywhere(saver):
    def says(text):
        return lambda state, writer: writer(text)

    async def spawns(state):
        await (await tercet.spawn(researcher)).result()

    builder = graph(
        "> inline > spawns > last",
        inline=graph("> a", a=says("inline")).compile(),
        spawns=spawns,
        last=says("last"),
    )
    spawned = graph("> a > b", a=says("spawned a"), b=says("spawned b")).compile()
    app = builder.add_subgraph("spawned", spawned, spawn=True).add_edge(START, "spawned")
    turn = await app.compile(saver).astart({}, THREAD, stream_mode="custom")
    chunks = [each async for each in turn.stream(subgraphs=True)]
    everything = ["from a child run", "inline", "last", "spawned a", "spawned b"]
    assert sorted(standing(chunks)) == everything
    assert standing(chunks).index("from a child run") < standing(chunks).index("last")
    assert standing([each async for each in turn.stream()]) == ["last"]
    for cut, chunk in enumerate(chunks, 1):
        rest = [each async for each in turn.stream(chunk.cursor, subgraphs=True)]
        assert sorted(standing(chunks[:cut] + rest)) == everything


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_threads_are_listed_cancelled_and_deleted(store):
    async def node(state):
        if state["x"] == "busy":
            await anyio.sleep_forever()
        return {"log": [interrupt("?") if state["x"] == "paused" else 1 / (state["x"] == "idle")]}

    app = graph("> node", node=node).compile(store)
    for name in ("idle", "paused", "idle", "failed", "busy"):
        turn = await app.astart({"x": name}, {"thread_id": name})
        if name in ("idle", "paused"):
            await turn.result()
    await until(lambda: store.runs(statuses=["failed"]))
    threads = await app.alist_threads()
    assert [(each.id, each.status) for each in threads] == [
        (name, name) for name in ("busy", "failed", "idle", "paused")
    ]
    assert await app.alist_threads(limit=1, after="failed") == threads[2:3]
    assert await app.alist_threads(after="idle") == await app.alist_threads("paused") == threads[3:]
    assert [await app.acancel({"thread_id": name}) for name in ("paused", "idle")] == [1, 0]
    assert not (await app.aget_state({"thread_id": "paused"})).interrupts
    await app.ainvoke({"x": "paused"}, {"thread_id": "paused"})
    await app.astart({"x": "idle"}, {"thread_id": "paused"}, on_busy="enqueue")
    for thread in threads:
        await app.checkpointer.adelete_thread(thread.id)
    assert (store.runs(), list(store.documents("call:"))) == ([], [])
