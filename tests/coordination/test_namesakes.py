"""A child that no engine lists is found by its name, which other modules may use too."""

import importlib
import sys

import pytest

import tercet
from tercet.graph import InMemorySaver
from tercet.stores import MemoryStore

pytestmark = pytest.mark.anyio

CHILD = """
import tercet

@tercet.workflow
async def twin():
    await tercet.wait_for("go")
    return __name__
"""
PARENT = """
import tercet
from tercet.graph import StateGraph
{imports}

@tercet.workflow
async def parent():
    return (await tercet.spawn({child}, run_id="child", detach=True)).id

async def node(state):
    if "child" not in state:
        return {{"child": await tercet.spawn({child}, detach=True)}}
    await state["child"].send("go", None)
    return {{"result": await state["child"].result()}}

graph = StateGraph().add_node(node).set_entry("node")
"""
WAYS = {"from twin_a import twin": "twin", "import twin_a": "twin_a.twin"}


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def make(name, text):
        names.append(name)
        (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    make("twin_a", CHILD)
    make("twin_b", CHILD)
    yield make
    for name in names:
        del sys.modules[name]


async def recover_child(parent, store):
    async with tercet.open_engine(store, [parent]) as engine:
        child = await engine.get("child")
        await child.send("go", None)
        return await child.result()


async def left_waiting(parent):
    async with tercet.open_engine(store := MemoryStore()) as engine:
        await (await engine.get(await engine.run(parent))).wait_idle()
    return store


@pytest.mark.parametrize("imports", WAYS)
async def test_the_one_that_the_parents_module_imports_is_taken(module, imports):
    parent = module("twin_parent", PARENT.format(imports=imports, child=WAYS[imports])).parent
    assert await recover_child(parent, await left_waiting(parent)) == "twin_a"


@pytest.mark.parametrize("imports", WAYS)
async def test_a_graph_looks_in_the_modules_of_its_nodes(module, imports):
    graph = module("twin_parent", PARENT.format(imports=imports, child=WAYS[imports])).graph
    app = graph.compile(InMemorySaver())
    await app.ainvoke({}, {"thread_id": "1"})
    assert (await app.ainvoke({}, {"thread_id": "1"}))["result"] == "twin_a"


async def test_a_real_choice_holds_the_child_until_one_is_listed(module):
    code = module(
        "twin_parent", PARENT.format(imports="import twin_a, twin_b", child="twin_a.twin")
    )
    store = await left_waiting(code.parent)
    with pytest.raises(tercet.NondeterminismError, match="'twin' in each of twin_a, twin_b"):
        await recover_child(code.parent, store)
    # The message is still in the inbox, so the child needs no other.
    async with tercet.open_engine(store, [code.parent, code.twin_a.twin]) as engine:
        assert await (await engine.get("child")).result() == "twin_a"


async def test_spawning_both_on_one_engine_is_refused(module):
    @tercet.workflow
    async def both():
        await tercet.spawn(sys.modules["twin_a"].twin)
        await tercet.spawn(sys.modules["twin_b"].twin)

    async with tercet.open_engine(":memory:") as engine:
        with pytest.raises(tercet.InvalidArgument, match="Two workflows are named 'twin'"):
            await engine.run(both)
