"""Forks of turns, which are separate threads, and graphs whose default name has changed."""

import pytest

import tercet
from tercet.graph import START, Command, StateGraph, interrupt
from tests.graph.support import THREAD, State, asks, graph, questions

pytestmark = pytest.mark.trio


def thread_of(run):
    return {"thread_id": run.key.removeprefix("thread:")}


async def test_a_fork_has_the_turns_before_it_and_outlives_its_source(store):
    app = graph("> reply").compile(store)
    for text in ("one", "two", "three"):
        await app.ainvoke({"log": [text]}, THREAD)
    before = [each.values async for each in app.aget_state_history(THREAD)]
    async with app.open() as engine:
        fork = await (await engine.list())[1].fork(at=1, run_id="what-if")
        await fork.result()
        assert [each.values async for each in app.aget_state_history(THREAD)] == before
        await app.checkpointer.adelete_thread("t")
        history = [each async for each in app.aget_state_history(thread_of(fork))]
        assert [each.values for each in history] == before[3:]
        await app.ainvoke({"log": ["other"]}, thread_of(fork))
        again = await (await engine.list())[0].fork(at=1)
        await again.result()
    expected = ["one", "reply", "two", "reply", "other", "reply"]
    assert (await app.aget_state(thread_of(again))).values["log"] == expected
    assert (await app.ainvoke(None, history[-2].config))["log"] == ["one", "reply"]


async def test_a_fork_of_a_long_paused_turn_goes_on_by_itself(saver):
    async def human(state):
        return {"log": [interrupt("?")]}

    app = graph("> human > reply > human", human=human).compile(saver)
    await app.ainvoke({}, THREAD)
    async with app.open() as engine:
        for number in range(120):
            await app.ainvoke(Command(resume=number), THREAD)
        (source,) = await engine.list()
        assert sum(each.kind == "created" for each in await source.history()) > 1
        fork = await source.fork()
        await fork.wait_idle()
        for config, said in ((thread_of(fork), "fork"), (THREAD, "source")):
            result = await app.ainvoke(Command(resume=said), config)
            assert result["log"][::2] == [*range(120), said]


async def test_no_worker_executes_the_fork_of_a_turn_whose_context_it_lacks(saver):
    app = graph("> who", who=lambda state, runtime: {"log": [runtime.context]}).compile(saver)
    await app.ainvoke({}, THREAD, context="ada")
    async with app.open() as engine:
        fork = await (await engine.list())[0].fork(at=1)
        assert await fork.wait_idle() == "pending"
        assert (await app.ainvoke(None, thread_of(fork), context="grace"))["log"] == ["grace"]


def guard(state):
    return {}


def model(state):
    return {"x": interrupt("refund?")}


def another_model(state):
    return {}


async def test_an_engine_takes_the_turns_from_before_a_new_first_node(saver):
    old = StateGraph(State).add_node(model).add_edge(START, "model").compile(saver)
    assert questions(await old.ainvoke({}, THREAD)) == ["refund?"]

    def with_guard(function):
        builder = StateGraph(State).add_sequence([guard, ("model", function)])
        return builder.add_edge(START, "guard").compile(saver)

    async with with_guard(another_model).open() as engine:
        assert list(engine._worker.served) == ["graph-guard"]
    new = with_guard(model)
    async with new.open() as engine:
        (run,) = await engine.list()
        await engine.replay(new, run.id)
        await run.answer((await run.questions())[0].id, 7)
        await run.result()
    assert (await new.aget_state(THREAD)).values["x"] == 7


async def test_a_fork_of_a_paused_turn_can_be_answered_before_it_has_executed(saver):
    app = graph("> one > two", one=asks("1?"), two=asks("2?")).compile(saver)
    await app.ainvoke({}, THREAD)
    async with tercet.open_client(saver.store) as client:
        fork = await (await client.list())[0].fork()
    result = await app.ainvoke(Command(resume="yes"), thread_of(fork))
    assert (result["log"], questions(result)) == (["yes"], ["2?"])
