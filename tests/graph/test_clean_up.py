"""A node that undoes its work in `finally`: that runs once, and nothing then relies on the work."""

import anyio
import pytest

import tercet
from tercet.graph import START, SqliteSaver, StateGraph
from tests.graph.support import THREAD, State, graph, until

pytestmark = [pytest.mark.anyio, pytest.mark.sampled("anyio_backend")]


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(tmp_path / "threads.db") as saver:
        yield saver


class Shop(list):
    """Its node holds, pays, and releases unless it has paid. The list has those effects."""

    def __init__(self):
        @tercet.task
        async def do(what):
            self.append(what)

        self.do, self.is_slow, self.contexts = do, True, []

    async def work(self, state, runtime):
        self.contexts.append(runtime.context)
        await self.do("hold")
        try:
            if self.is_slow:
                await tercet.sleep(3600)
            await self.do("pay")
        except BaseException:
            with anyio.CancelScope(shield=True):
                await self.do("release")
            raise
        return {"log": ["paid"]}


@pytest.fixture
def shop():
    return Shop()


def nested(builder, places):
    """Put a graph inside others, from the innermost out."""
    for level, place in enumerate(places.split()):
        inner = builder.compile(name=f"level{level}")

        def calling(inner):
            async def call(state):
                return await inner.ainvoke({})

            return call

        builder = StateGraph(State).add_edge(START, "outer")
        if place == "call":
            builder.add_node("outer", calling(inner))
        else:
            builder.add_subgraph("outer", inner, spawn=place == "spawn")
    return builder


def places(*quick):
    every = "", "inline", "call", "spawn", "call call", "call spawn", "spawn call", "spawn spawn"
    marked = [pytest.param(it, marks=() if it in quick else pytest.mark.slow) for it in every]
    return pytest.mark.parametrize("place", marked)


def is_asleep(saver):
    live = saver.store.runs(statuses=["pending", "running", "waiting"])
    return any('"sleep"' in row.detail for row in live) and {it.status for it in live} == {
        "waiting"
    }


async def leave(app, **options):
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: app.ainvoke({}, THREAD, **options))
        await until(lambda: is_asleep(app.checkpointer))
        group.cancel_scope.cancel()


@places("", "call", "spawn")
@pytest.mark.parametrize("how", ["input", "cancel", "worker"])
async def test_a_node_whose_caller_left_cleans_up_before_the_next_turn(saver, shop, place, how):
    app = nested(graph("> work", work=shop.work), place).compile(saver)
    await leave(app)
    shop.append("left")
    if how == "cancel":
        assert await app.acancel(THREAD) == 1
    elif how == "worker":
        async with app.open() as engine:
            (turn,) = saver.store.runs(key="thread:t")
            await (await engine.get(turn.id)).cancel()
            await until(lambda: saver.store.get([turn.id])[turn.id].status == "cancelled")
    async with anyio.create_task_group() as group:
        group.start_soon(app.ainvoke, {}, THREAD)
        await until(lambda: shop.count("hold") == 2)
        assert shop == ["hold", "left", "release", "hold"]
        group.cancel_scope.cancel()


@places("")
@pytest.mark.parametrize("is_refused_first", [False, True])
async def test_clean_up_waits_for_a_call_with_a_context(saver, shop, place, is_refused_first):
    app = nested(graph("> work", work=shop.work), place).compile(saver)
    await leave(app, context={"user": "ada"})
    for _ in range(2 * is_refused_first):
        with pytest.raises(tercet.RunHeld, match=r"cancel\(config, context=...\)"):
            await app.acancel(THREAD)
    assert await app.acancel(THREAD, context={"user": "ada"}) == 1
    assert shop == ["hold", "release"] and shop.contexts == [{"user": "ada"}] * 2
