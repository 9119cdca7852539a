"""Turns whose own caller has gone: who executes them, with which context, and who is told."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import tercet
from tercet._engine.state.messages import RunDetail
from tercet.graph import START, Command, SqliteSaver, StateGraph, interrupt
from tercet.graph._threads import handles, orphans
from tercet.graph._threads.thread import Thread
from tercet.stores._protocol import Update
from tests.graph.support import THREAD, State, graph, until
from tests.graph.test_double_texting import Chat

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(handles, "_HANDOVER", 0.05)
    monkeypatch.setattr(orphans, "_RETRY_PAUSE", 0.01)


def chat_on(saver, **options):
    chat = Chat(saver)
    chat.app = graph("> reply", reply=chat.reply).compile(saver, **options)
    return chat


async def lose_process(saver, contexts, **options):
    """A loop ends with the turn "slow" under way and "two" queued. Returns their ids."""

    async def main():
        chat = chat_on(saver, **options)
        first = await chat.start("slow", context=contexts[0], stream_mode="custom")
        second = await chat.start("two", context=contexts[1])
        await until(lambda: chat.started)
        return first.id, second.id

    return await anyio.to_thread.run_sync(lambda: anyio.run(main, backend="trio"))


async def test_waiting_for_a_queued_turn_continues_the_one_ahead(saver):
    _, second = await lose_process(saver, ["ada", "bob"], recover_context="stored")
    chat = chat_on(saver, recover_context="stored")
    chat.gate.set()
    turn = await chat.app.aget_turn(THREAD, second)
    assert (await turn.result())["log"] == ["slow", "re slow ada", "two", "re two bob"]


@pytest.mark.parametrize("context", [None, "bob"])
async def test_waiting_for_a_queued_turn_says_that_the_one_ahead_needs_a_caller(saver, context):
    first, second = await lose_process(saver, ["ada", context])
    turn = await Chat(saver).app.aget_turn(THREAD, second)
    with pytest.raises(tercet.UsageError, match=f"behind turn '{first}', which waits for a caller"):
        await anext(turn.stream())


async def test_a_turn_whose_caller_was_killed_needs_a_caller_though_no_worker_has_seen_it(saver):
    first, second = await lose_process(saver, ["ada", "bob"])
    row = saver.store.get([first])[first]
    as_killed = RunDetail(needs_caller="context", attended="call").dump()
    assert saver.store.write([[Update(first, row.status, row.updated, as_killed)]]) == [None]
    turn = await Chat(saver).app.aget_turn(THREAD, second)
    with anyio.fail_after(30), pytest.raises(tercet.UsageError, match="waits for a caller"):
        await turn.result()


@pytest.mark.parametrize(("context", "reply"), [(None, "re two"), ("bob", "re two bob")])
async def test_a_queued_turn_does_not_get_the_stored_context_of_another(saver, context, reply):
    await lose_process(saver, ["ada", context], recover_context="stored")
    chat = chat_on(saver, recover_context="stored")
    chat.gate.set()
    assert (await chat.app.ainvoke(None, THREAD))["log"] == ["slow", "re slow ada", "two", reply]


async def test_a_call_recovers_the_context_again_if_the_thread_moves_on(saver, monkeypatch):
    first, _ = await lose_process(saver, ["ada", "bob"], recover_context="stored")
    chat, recover = chat_on(saver, recover_context="stored"), Thread.recover_context

    async def then_the_turn_ends(thread, input):
        monkeypatch.undo()
        await recover(thread, input)
        await (await chat.app.aget_turn(THREAD, first)).cancel()

    monkeypatch.setattr(Thread, "recover_context", then_the_turn_ends)
    assert (await chat.app.ainvoke(None, THREAD))["log"] == ["slow", "two", "re two bob"]


async def test_a_queued_turn_stores_its_stream_when_another_call_executes_it(saver):
    _, second = await lose_process(saver, ["ada", "bob"])
    chat = Chat(saver)
    chat.gate.set()
    await chat.app.ainvoke(None, THREAD, context="bob")
    second = await chat.app.aget_turn(THREAD, second)
    assert [chunk.data async for chunk in second.stream()] == [{"reply": {"log": ["re two bob"]}}]


def failing(function, error):
    """Raises the error at its first call, and is then the function."""
    errors = [error]

    def call(*args, **options):
        if errors:
            raise errors.pop()
        return function(*args, **options)

    return call


async def test_a_queued_caller_that_leaves_does_not_cut_short_the_turn_ahead(saver):
    await lose_process(saver, [None, None])
    chat = Chat(saver)
    async with anyio.create_task_group() as group:
        group.start_soon(chat.say, "three")
        await until(lambda: chat.started)
        group.cancel_scope.cancel()
    chat.gate.set()
    await chat.say("four")
    assert chat.started == ["slow", "two", "three", "four"]


async def test_a_queued_turn_in_the_background_outlasts_a_failure_of_its_store(saver):
    chat = Chat(saver)
    await chat.start("slow")
    await chat.start("two", context="bob")
    await anyio.wait_all_tasks_blocked()
    saver.store.runs = failing(saver.store.runs, tercet.StoreError("the read timed out"))
    chat.gate.set()
    await until(lambda: chat.started == ["slow", "two"])


async def test_a_queued_caller_is_told_that_the_applications_engine_has_closed(saver):
    chat = Chat(saver)

    async def wait():
        with pytest.raises(tercet.UsageError, match="a later call can continue it"):
            await chat.say("two")

    async with anyio.create_task_group() as group, chat.app.open(grace=0):
        await (await chat.start("ask")).result()
        group.start_soon(wait)
        await until(lambda: len(saver.store.runs()) == 2)
        await anyio.wait_all_tasks_blocked()


def test_a_call_straight_after_cancelling_another_is_not_refused(tmp_path):
    async def main(saver):
        chat = Chat(saver)
        for _ in range(10):
            chat.started.clear()
            first = asyncio.create_task(chat.say("slow", "reject"))
            await until(lambda: chat.started)
            first.cancel()
            assert (await chat.say("next", "reject"))["log"][-1] == "re next"

    with SqliteSaver(tmp_path / "threads.db") as saver:
        asyncio.run(main(saver))


@pytest.mark.parametrize("context", [None, "ada"])
async def test_cancelling_a_turn_whose_caller_has_left_starts_no_node(saver, context):
    seen = []

    async def listen(state, runtime):
        seen.append(runtime.context)
        await tercet.wait_any("news")

    app = graph("> listen", listen=listen).compile(saver)
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: app.ainvoke({}, THREAD, context="ada"))
        await until(lambda: seen and saver.store.runs()[0].status == "waiting")
        group.cancel_scope.cancel()
    assert await app.acancel(THREAD, context=context) == 1
    assert seen == ["ada"]


async def test_an_answer_that_races_with_a_cancellation_starts_no_new_turn(saver, monkeypatch):
    chat, start_turn = Chat(saver), handles.start_turn
    turn = await chat.start("ask")
    await turn.result()

    async def cancel_first(*args):
        await turn.cancel()
        return await start_turn(*args)

    monkeypatch.setattr(handles, "start_turn", cancel_first)
    with pytest.raises(tercet.RunFinished):
        await turn.answer("yes")
    assert [row.status for row in saver.store.runs()] == ["cancelled"]


async def test_a_fork_rebuilds_the_context_of_its_original_thread(saver):
    chat = chat_on(saver, recover_context=lambda thread: {"context": {"t": "ada"}[thread]})
    turn = await chat.start("hello", context="ada")
    await turn.result()
    async with chat.app.open() as engine:
        fork = await (await engine.get(turn.id)).fork(1)
        await fork.result()
    state = await chat.app.aget_state({"thread_id": fork.key.removeprefix("thread:")})
    assert state.values["log"] == ["hello", "re hello ada"]


def ask(state, runtime):
    return {"log": [interrupt("ok?"), runtime.context]}


def with_a_spawned_subgraph(saver, **options):
    inner = graph("> ask", ask=ask).compile(name="asker")
    builder = StateGraph(State).add_subgraph("inner", inner, spawn=True, **options)
    return builder.add_edge(START, "inner").compile(saver)


async def test_a_turn_waits_for_a_caller_if_its_spawned_subgraph_does(saver):
    app = with_a_spawned_subgraph(saver)
    async with app.open() as engine:
        await app.ainvoke({}, THREAD, context="ada")
        turn = await app.aget_turn(THREAD)
        child = await engine.get(saver.store.runs(parent=turn.id)[0].id)
        await child.answer((await child.questions())[0].id, "yes")
        with pytest.raises(tercet.UsageError, match="waits for a caller"):
            await turn.result()
        assert [each.status for each in await app.alist_threads()] == ["unfinished"]
        assert (await app.ainvoke(None, THREAD, context="bob"))["log"] == ["yes", "bob"]


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_a_subgraph_on_an_executor_gets_the_context_that_comes_with_its_answer(store):
    with ThreadPoolExecutor(2) as pool:
        app = with_a_spawned_subgraph(store, executor=pool)
        async with app.open():
            await app.ainvoke({}, THREAD, context="ada")
            result = await app.ainvoke(Command(resume="yes"), THREAD, context="bob")
    assert result["log"] == ["yes", "bob"]


def test_a_bad_cursor_is_refused_before_the_stream_is_read(saver):
    app = graph("> a").compile(saver)
    first, second = (app.start({}, {"thread_id": each}) for each in "ab")
    for cursor in ("x", "é", 7, next(first.stream()).cursor):
        with pytest.raises(tercet.InvalidArgument, match="position"):
            second.stream(cursor)


async def test_with_no_worker_a_handle_says_that_an_answered_turn_needs_a_caller(saver):
    turn = await (chat := Chat(saver)).start("ask", context="ada")
    [question] = (await turn.result())["__interrupt__"]
    await until(lambda: saver.store.runs()[0].owner is None)
    async with tercet.open_client(saver.store) as client:
        await (await client.get(turn.id)).answer(question.id, "yes")
    with pytest.raises(tercet.UsageError, match="waits for a caller"):
        await turn.result()
    assert (await chat.app.ainvoke(None, THREAD, context="ada"))["log"][-1] == "re ask yes"


async def test_with_no_worker_queued_input_goes_on_once_a_paused_turn_is_cancelled(saver):
    chat = Chat(saver)
    await chat.say("ask", context="ada")
    second = await chat.start("two", context="bob")
    async with tercet.open_client(saver.store) as client:
        await (await client.get(saver.store.runs()[-1].id)).cancel()
    assert (await second.result())["log"] == ["ask", "two", "re two bob"]


async def test_a_caller_is_told_that_its_thread_has_been_deleted(saver):
    chat = Chat(saver)
    turn = await chat.start("hello")
    await turn.result()
    await saver.adelete_thread("t")
    with pytest.raises(tercet.RunNotFound, match="thread 't' has been deleted"):
        await turn.result()
