"""Input that comes while a thread is busy: the durable queue, and rolling back."""

import contextlib
import random
import threading

import anyio
import attrs
import pytest

import tercet
from tercet.graph import Command, InMemorySaver, interrupt
from tercet.graph._threads import handles
from tercet.stores._protocol import Append, Create, Status
from tests.graph.support import THREAD, graph, questions, until
from tests.support.processes import Script

pytestmark = pytest.mark.anyio


class Chat:
    """Input "slow" waits at a gate, "ask" interrupts, and "fail" raises."""

    def __init__(self, saver):
        self.gate, self.started = anyio.Event(), []
        self.app = graph("> reply", reply=self.reply).compile(saver)

    async def reply(self, state, runtime):
        said = state["log"][-1]
        self.started.append(said)
        if "slow" in said:
            await self.gate.wait()
        if "fail" in said:
            raise ValueError(said)
        answer = interrupt("ok?") if "ask" in said else runtime.context
        return {"log": [f"re {said}" + (f" {answer}" if answer else "")]}

    def start(self, text, on_busy="enqueue", **options):
        return self.app.astart({"log": [text]}, THREAD, on_busy=on_busy, **options)

    def say(self, text, on_busy="enqueue", **options):
        return self.app.ainvoke({"log": [text]}, THREAD, on_busy=on_busy, **options)

    async def log(self):
        return (await self.app.aget_state(THREAD)).values["log"]


@pytest.mark.sampled("anyio_backend", "store_url")
async def test_queued_turns_are_stored_at_once_and_run_in_order_with_their_own_context(store):
    chat = Chat(store)
    turns = [await chat.start(text, context=text) for text in ("slow", "two", "three")]
    assert [await turn.status() for turn in turns[1:]] == ["pending"] * 2
    await until(lambda: chat.started)
    assert await chat.log() == ["slow"]
    (thread,) = await chat.app.alist_threads()
    assert (thread.status, thread.queued, thread.run_id) == ("busy", 2, turns[0].id)
    with pytest.raises(tercet.RunBusy, match="2 more queued"):
        await chat.say("four", "reject")
    chat.gate.set()
    expected = ["slow", "re slow slow", "two", "re two two", "three", "re three three"]
    assert [(await turn.result())["log"] for turn in turns] == [expected[:n] for n in (2, 4, 6)]


async def test_an_answer_to_a_busy_thread_with_no_question_is_refused_whole(saver):
    chat = Chat(saver)
    turn = await chat.start("slow")
    await until(lambda: chat.started)
    with pytest.raises(tercet.RunBusy, match="this answer was not stored"):
        await chat.app.ainvoke(Command(resume="yes", update={"log": ["late"]}), THREAD)
    chat.gate.set()
    assert (await turn.result())["log"] == ["slow", "re slow"]


@pytest.mark.parametrize("is_paused_already", [False, True])
async def test_queued_input_waits_behind_a_question(saver, is_paused_already):
    chat = Chat(saver)
    first = await chat.start("slow ask")
    if is_paused_already:
        chat.gate.set()
        await first.result()
    second = await chat.start("thanks")
    chat.gate.set()
    assert questions(await first.result()) == ["ok?"]
    await anyio.sleep(0.05)
    assert len((await chat.app.aget_state(THREAD)).interrupts) == 1
    with pytest.raises(tercet.RunBusy):
        await chat.say("other", "reject")
    assert (await chat.app.ainvoke(Command(resume="yes"), THREAD))["log"][-1] == "re slow ask yes"
    assert (await second.result())["log"][1:] == ["re slow ask yes", "thanks", "re thanks"]


async def test_the_queue_goes_on_past_a_failure_and_a_cancellation(saver):
    chat = Chat(saver)
    turns = [await chat.start(text) for text in ("slow fail", "never", "three")]
    await turns[1].cancel()
    await until(lambda: chat.started)
    assert await chat.log() == ["slow fail"]
    chat.gate.set()
    assert (await turns[2].result())["log"] == ["slow fail", "three", "re three"]
    with pytest.raises(tercet.RunCancelled):
        await turns[1].result()
    async with tercet.open_client(saver.store) as client:
        with pytest.raises(tercet.UsageError, match="has gone on from where it failed"):
            await (await client.get(turns[0].id)).retry()


async def test_a_queued_turn_gets_the_messages_that_the_turn_ahead_left_unread(saver):
    gate = anyio.Event()

    async def node(state):
        if state["x"] == 1:
            return await gate.wait()
        return {"log": (await tercet.wait_any(tercet.messages("notes", count=2)))["notes"]}

    app = graph("> node", node=node).compile(saver)
    turns = [await app.astart({"x": x}, THREAD, on_busy="enqueue") for x in (1, 2, 3)]
    await turns[1].cancel()
    for note in ("a", "b"):
        await app.asend(THREAD, "notes", note)
    gate.set()
    assert (await turns[2].result())["log"] == ["a", "b"]


def stop_with_a_queue(saver, context):
    """The loop ends with one turn under way and two queued."""

    async def main():
        chat = Chat(saver)
        for text in ("slow", "two", "three"):
            await chat.start(text, context=context)
        await until(lambda: chat.started)

    anyio.run(main, backend="trio")


@pytest.mark.parametrize("context", [None, "ada"])
async def test_none_as_input_executes_a_queue_that_has_lost_its_process(saver, context):
    await anyio.to_thread.run_sync(stop_with_a_queue, saver, context)
    chat = Chat(saver)
    chat.gate.set()
    log = (await chat.app.ainvoke(None, THREAD, context="grace"))["log"]
    assert log == ["slow", "re slow grace", "two", "re two grace", "three", "re three grace"]


SUSPENDED = """
    import sys, time
    from tests.graph.support import THREAD, graph

    app = graph("> a > b").compile("store.db")
    if sys.argv[1] == "stream":
        next(chunks := app.stream({}, THREAD))
        while "suspended" not in app.checkpointer.store.runs()[0].detail:
            time.sleep(0.05)
        app.start({"log": ["queued"]}, THREAD, on_busy="enqueue")
        mark("queued")
    print(*app.invoke({"log": ["last"]}, THREAD, on_busy="enqueue")["log"])
"""


def test_a_queue_goes_on_behind_a_suspended_stream_whose_process_has_died(tmp_path):
    script = Script(tmp_path, SUSPENDED)
    script.crash("stream", at="queued")
    assert script.run("invoke").out == "a b queued a b last a b"


@pytest.mark.parametrize("on_busy", ["reject", "enqueue"])
@pytest.mark.parametrize("has_worker", [False, True])
async def test_new_input_is_refused_while_queued_input_lacks_its_context(
    saver, on_busy, has_worker
):
    await anyio.to_thread.run_sync(stop_with_a_queue, saver, "ada")
    chat = Chat(saver)
    chat.gate.set()
    if has_worker:
        last, second, first = saver.store.runs()
        async with chat.app.open() as engine:
            for row in (last, first):
                await (await engine.get(row.id)).cancel()
            await until(lambda: saver.store.read(second.id, entries=1).entries)
    with pytest.raises(tercet.RunBusy, match="context were lost"):
        await chat.say("four", on_busy)
    await chat.app.ainvoke(None, THREAD, context="ada")
    log = (await chat.say("four", on_busy))["log"]
    assert "re two ada" in log and log[-2:] == ["four", "re four"] and log.count("four") == 1


async def test_input_that_is_waiting_is_refused_when_the_input_ahead_loses_its_context(saver):
    chat, is_queued = Chat(saver), threading.Event()
    first = await chat.start("slow")

    async def elsewhere():
        await Chat(saver).start("two", context="ada")
        is_queued.set()
        await until(lambda: len(saver.store.runs()) == 3)

    async def lose_the_process():
        await anyio.to_thread.run_sync(lambda: anyio.run(elsewhere, backend="trio"))

    async with anyio.create_task_group() as group:
        group.start_soon(lose_the_process)
        await until(is_queued.is_set)
        with pytest.raises(tercet.RunBusy, match="context were lost"):
            await chat.say("three")
    chat.gate.set()
    await first.result()
    log = (await chat.app.ainvoke(None, THREAD, context="ada"))["log"]
    assert log == ["slow", "re slow", "two", "re two ada"]


async def test_a_started_turn_keeps_its_context_behind_input_that_has_lost_its_own(
    saver, monkeypatch
):
    chat, is_queued = Chat(saver), threading.Event()
    first = await chat.start("slow")

    async def elsewhere():
        await Chat(saver).start("two", context="ada")
        is_queued.set()
        await until(lambda: len(saver.store.runs()) == 4)

    async with anyio.create_task_group() as group:
        group.start_soon(anyio.to_thread.run_sync, lambda: anyio.run(elsewhere, backend="trio"))
        await until(is_queued.is_set)
        third = await chat.start("three", context="grace")
        with pytest.raises(tercet.RunBusy, match="context were lost"):
            await chat.say("four")
    chat.gate.set()
    await first.result()
    monkeypatch.setattr(handles, "_HANDOVER", 0.01)
    with pytest.raises(tercet.UsageError, match="is queued behind turn"):
        await third.result()
    await chat.app.ainvoke(None, THREAD, context="ada")
    assert (await third.result())["log"][2:] == ["two", "re two ada", "three", "re three grace"]


async def test_queued_input_runs_with_its_context_after_its_caller_has_left(saver):
    chat = Chat(saver)
    await chat.start("slow")
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: chat.say("two", context="ada"))
        await until(lambda: len(saver.store.runs()) == 2)
        group.cancel_scope.cancel()
    last = await chat.start("three", context="grace")
    chat.gate.set()
    assert (await last.result())["log"][2:] == ["two", "re two ada", "three", "re three grace"]


@pytest.mark.parametrize("on_busy", ["interrupt", "rollback"])
async def test_interrupting_cancels_the_queue_too(saver, on_busy):
    chat = Chat(saver)
    turns = [await chat.start(text) for text in ("slow", "two")]
    await until(lambda: chat.started)
    log = (await chat.say("now", on_busy))["log"]
    assert log == ["slow"] * (on_busy == "interrupt") + ["now", "re now"]
    assert [await turn.status() for turn in turns] == ["cancelled"] * 2


async def test_a_rollback_goes_back_only_to_the_last_pause(saver):
    started = []

    async def model(state):
        started.append(state["log"][-1])
        await anyio.sleep(30 if state["log"][-1] == "slow" else 0)
        return {"log": ["reply"]}

    builder = graph(
        "> model > human > model", model=model, human=lambda _: {"log": [interrupt("?")]}
    )
    app = builder.compile(saver)
    await app.ainvoke({"log": ["one"]}, THREAD)
    told = (await app.ainvoke(Command(resume="two"), THREAD))["log"]
    await app.astart(Command(resume="slow"), THREAD)
    await until(lambda: "slow" in started)
    result = await app.ainvoke({"log": ["three"]}, THREAD, on_busy="rollback")
    assert result["log"] == [*told, "three", "reply"]


@pytest.mark.parametrize("first", ["slow", "slow ask"])
@pytest.mark.sampled("anyio_backend")
async def test_a_rollback_never_erases_what_a_caller_was_told(first):
    rng, outcomes = random.Random(1), set()
    for _ in range(30):
        chat, told = Chat(InMemorySaver()), []

        async def call(chat=chat, told=told):
            with contextlib.suppress(tercet.RunCancelled):
                told += (await chat.say(first))["log"]

        async with chat.app.open(), anyio.create_task_group() as group:
            group.start_soon(call)
            await until(lambda chat=chat: chat.started)
            group.start_soon(chat.say, "two", "rollback")
            for _ in range(rng.randrange(30)):
                await anyio.lowlevel.checkpoint()
            chat.gate.set()
        assert (await chat.log())[: len(told)] == told
        outcomes.add(bool(told))
    assert outcomes == {True, False}


async def test_new_input_keeps_the_input_of_a_turn_that_crashed_before_it_began(saver):
    await Chat(saver).say("one")
    (row,) = saver.store.runs()
    crashed = attrs.evolve(row, status=Status.PENDING, detail="", wake_at=0)
    first = [text for _, text in saver.store.read(row.id, entries=0, limit=1).entries]
    chat = Chat(InMemorySaver())
    chat.app.checkpointer.store.write([[Create(crashed), Append(row.id, 0, first)]])
    assert (await chat.say("two", "reject"))["log"] == ["one", "two", "re two"]
    assert chat.started == ["two"]
