"""Children that one node spawns, and whose handles reach another by way of the state."""

import asyncio
import contextlib
from typing import Any

import pytest

import tercet
from tercet.graph import END, Command, StateGraph
from tests.graph.support import THREAD, State, asks, graph, logs

pytestmark = pytest.mark.anyio


class Team(State, total=False):
    helper: Any
    scratch: str


@tercet.workflow
async def echo():
    return await tercet.Channel("go").receive()


async def collect(state):
    return {"log": [await state["helper"].result()]}


@pytest.mark.parametrize("ends", ["before", "after"])
async def test_a_child_is_heard_from_after_a_long_loop(saver, ends):
    async def launch(state):
        helper = await tercet.spawn(echo)
        if ends == "before":
            await helper.send("go", "done")
            await helper.result()
        return {"helper": helper, "x": 0}

    async def work(state):
        # Enough for several snapshots.
        return {"x": state["x"] + 1, "scratch": str(state["x"]) * 600}

    async def finish(state):
        if ends == "after":
            await state["helper"].send("go", "done")
        return await collect(state)

    builder = graph("> launch > work", Team, launch=launch, work=work).add_node(finish)
    builder.add_conditional_edges("work", lambda state: "work" if state["x"] < 60 else "finish")
    result = await builder.compile(saver).ainvoke({}, {**THREAD, "recursion_limit": 100})
    assert result["log"] == ["done"]


def two_turns(saver, later, detach=True):
    async def turn(state):
        if "helper" in state:
            return await later(state)
        return {"helper": await tercet.spawn(echo, detach=detach)}

    return graph("> turn", Team, turn=turn).add_edge("turn", END).compile(saver)


async def test_a_later_turn_waits_for_a_detached_child(saver):
    async def later(state):
        helper = state["helper"]
        if helper in await tercet.wait_any(helper, tercet.after(0)):
            return {"log": ["had ended"]}
        await helper.send("go", "done")
        return await collect(state)

    app = two_turns(saver, later)
    await app.ainvoke({}, THREAD)
    assert (await app.ainvoke({}, THREAD))["log"] == ["done"]
    assert (await app.ainvoke({}, THREAD))["log"] == ["done", "had ended"]


async def test_a_later_turn_learns_that_a_child_ended_with_its_own(saver):
    app = two_turns(saver, collect, detach=False)
    await app.ainvoke({}, THREAD)
    with pytest.raises(tercet.RunCancelled):
        await app.ainvoke({}, THREAD)


async def test_waiting_for_a_child_that_the_store_does_not_have_is_an_error(saver):
    app = graph("> collect", Team, collect=collect).compile(saver)
    with pytest.raises(tercet.RunNotFound, match="purged"):
        await app.ainvoke({"helper": tercet.Child("purged", Any)}, THREAD)


async def test_a_handle_passes_through_a_restart():
    @tercet.workflow
    async def main(helper=None):
        if helper is None:
            helper = await tercet.spawn(echo)
            await helper.send("go", "done")
            await helper.result()
            await tercet.restart(helper)
        return await helper.result()

    async with tercet.open_engine(":memory:") as engine:
        assert await engine.run(main) == "done"


def agent(says, **options):
    return graph("> agent", agent=logs(says)).compile(**options)


async def test_two_graphs_with_one_default_name_are_not_mistaken_for_each_other():
    @tercet.workflow
    async def team(named):
        apps = [agent(says, name=says if named else None) for says in ("reads", "writes")]
        children = [await tercet.spawn(app, {}) for app in apps]
        return [(await child.result())["log"] for child in children]

    async with tercet.open_engine(":memory:") as engine:
        assert await engine.run(team, True) == [["reads"], ["writes"]]
        with pytest.raises(tercet.InvalidArgument, match=r"'graph-agent'.*compile\(name="):
            await engine.run(team, False)
        with pytest.raises(tercet.InvalidArgument, match="graph-agent"):
            await engine.start(agent("edits"), {})


async def test_one_builder_may_be_compiled_for_each_run():
    builder = graph("> a")
    async with tercet.open_engine(":memory:") as engine:
        for _ in range(2):
            assert await engine.run(builder.compile(), {}) == {"log": ["a"]}


async def test_with_config_reaches_a_graph_that_is_started_or_spawned():
    async def reads(state, config):
        return {"log": [config["configurable"].get(key) for key in ("model", "tone")]}

    plain = graph("> reads", reads=reads).compile()
    app = plain.with_config(model="big", tone="dry")

    @tercet.workflow
    async def parent():
        return await (await tercet.spawn(app, {})).result()

    async with tercet.open_engine(":memory:") as engine:
        assert await engine.run(app, {}, {"tone": "warm"}) == {"log": ["big", "warm"]}
        assert await engine.run(parent) == {"log": ["big", "dry"]}
        assert await engine.run(plain, {}) == {"log": [None, None]}


async def test_a_question_prints_its_payload():
    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(graph("> a", a=asks("ok?")).compile(), {})
        await run.wait_idle()
        (question,) = await run.questions()
    assert repr(question) == f"Question(id={question.id!r}, payload='ok?')"


@pytest.mark.parametrize("detach", [False, True])
async def test_a_retried_run_hears_of_a_child_that_ended_meanwhile(detach):
    errors = [KeyError("once")]

    @tercet.task
    async def flaky():
        if errors:
            raise errors.pop()

    @tercet.workflow
    async def main():
        helper = await tercet.spawn(echo, run_id="helper", detach=detach)
        await flaky()
        try:
            return await helper.result()
        except tercet.RunCancelled:
            return "cancelled"

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(main)
        with pytest.raises(KeyError):
            await run.result()
        helper = await engine.get("helper")
        if detach:
            await helper.send("go", "done")
        with contextlib.suppress(tercet.RunCancelled):
            await helper.result()
        await run.retry()
        assert await run.result() == ("done" if detach else "cancelled")


async def test_each_of_two_like_children_gets_its_own_answer(saver):
    @tercet.workflow
    async def asker(topic):
        return await tercet.ask(topic, type=str)

    async def both(state):
        children = [await tercet.spawn(asker, topic) for topic in "ab"]
        return {"log": [await child.result() for child in children]}

    app = graph("> both", both=both).compile(saver)
    asked = (await app.ainvoke({}, THREAD))["__interrupt__"]
    with pytest.raises(tercet.CodecError, match="resume value has the wrong type"):
        await app.ainvoke(Command(resume={each.id: 3 for each in asked}), THREAD)
    answers = {each.id: each.value.upper() for each in asked}
    assert await app.ainvoke(Command(resume=answers), THREAD) == {"log": ["A", "B"]}


def test_a_node_that_needs_asyncio_is_told_of_the_backend_option(maybe_saver):
    # Out of sight: once langchain-core is imported, a node that names asyncio is moved to it.
    libraries = {"client": asyncio.sleep}

    async def native(state):
        await libraries["client"](0.001)

    with pytest.raises(RuntimeError) as caught:
        graph("> native", native=native).compile(maybe_saver).invoke({}, THREAD)
    notes = "".join(caught.value.__notes__)
    assert "compile(backend='asyncio')" in notes
    assert "@task" not in notes


@pytest.mark.parametrize("anyio_backend", ["trio"])
@pytest.mark.sampled("store_url")
async def test_a_spawned_subgraph_that_fails_again_and_again_repeats_nothing(
    store_url, opened, scheduler
):
    saver = opened(store_url)
    ran, keys, errors = [], set(), [KeyError("twice"), KeyError("once")]

    @tercet.task
    async def charge():
        ran.append("charge")

    async def first(state):
        ran.append("first")
        return {"log": ["first"]}

    async def flaky(state):
        keys.add(tercet.info().idempotency_key)
        await charge()
        if errors:
            raise errors.pop()

    inner = graph("> first > flaky > ask", first=first, flaky=flaky, ask=asks("ok?"))
    builder = StateGraph(State).add_subgraph("sub", inner.compile(scheduler=scheduler), spawn=True)
    app = builder.set_entry("sub").compile(saver, scheduler=scheduler)
    with pytest.raises(KeyError, match="once"):
        await app.ainvoke({}, THREAD)
    with pytest.raises(KeyError, match="twice"):
        await app.ainvoke(None, THREAD)
    await app.ainvoke(None, THREAD)
    assert await app.ainvoke(Command(resume="yes"), THREAD) == {"log": ["first", "yes"]}
    assert (ran, len(keys)) == (["first", "charge"], 1)


async def test_new_input_after_a_failure_starts_a_spawned_subgraph_afresh(saver):
    ran = []

    async def first(state):
        ran.append("first")

    async def fails(state):
        raise KeyError("always")

    inner = graph("> first > fails", first=first, fails=fails).compile()
    app = StateGraph(State).add_subgraph("sub", inner, spawn=True).set_entry("sub").compile(saver)
    for _ in range(2):
        with pytest.raises(KeyError):
            await app.ainvoke({}, THREAD)
    assert ran == ["first", "first"]
