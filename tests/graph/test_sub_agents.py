"""Children that one node spawns, and whose handles reach another by way of the state."""

from typing import Any

import pytest

import tercet
from tercet.graph import END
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
