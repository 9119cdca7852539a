"""Ending a turn after `kill -9` starts none of the work that the kill cut short."""

import pytest

from tests.support.processes import Script

SOURCE = """
import sys, anyio, tercet
from tercet.graph import *
from tests.graph.support import THREAD, State, graph, until

how, nesting = sys.argv[1:]
saver = SqliteSaver("store.db")

def all_else_waits():
    newest, *parents = saver.store.runs()
    entries = saver.store.read(newest.id, entries=0).entries
    has_paused = any('"wait","approval"' in text for _, text in entries)
    return has_paused and all(row.status == "waiting" for row in parents)

@tercet.task
async def do(what):
    if what == "charge 1" and how == "start":
        await until(all_else_waits)
    mark(what)

async def pay(state):
    mark("pay", state["x"])
    await do(f"check {state['x']}")
    await do(f"charge {state['x']}")

async def book(state):
    if state["x"] == 1:
        await do("reserve")
        try:
            await tercet.wait_any("approval")
        finally:
            with anyio.CancelScope(shield=True):
                await do("release")

if nesting == "called":
    booking = graph("> book", book=book).compile(name="booking")

    async def book(state):
        await booking.ainvoke(state)

builder = graph("> pay, > book", pay=pay, book=book)
for level, kind in enumerate(nesting.replace("called", "").split()):
    inner = builder.compile(name=f"level{level}")
    builder = StateGraph(State).add_subgraph("inner", inner, spawn=kind == "spawn")
    builder.add_edge(START, "inner")
app = builder.compile(saver, name="shop")

async def main():
    if how == "start":
        await app.ainvoke({"x": 1}, THREAD)
    if how == "cancel":
        assert await app.acancel(THREAD) == 1
    if how == "worker":
        async with tercet.open_client(saver.store) as client:
            await (await client.get(saver.store.runs(key="thread:t")[0].id)).cancel()
        async with app.open():
            await until(lambda: all(row.status == "cancelled" for row in saver.store.runs()))
    await app.ainvoke({"x": 2}, THREAD, on_busy=how if how == "interrupt" else "reject")
    print(*sorted({row.status.value for row in saver.store.runs()}))

anyio.run(main)
"""
QUICK = [("cancel", "inline"), ("worker", "spawn"), ("input", "spawn")]
CASES = [
    pytest.param(how, nesting, marks=() if (how, nesting) in QUICK else pytest.mark.slow)
    for how in ("cancel", "interrupt", "input", "worker")
    for nesting in ("", "inline", "spawn", "spawn spawn")
] + [pytest.param("cancel", "called", marks=pytest.mark.slow)]


@pytest.mark.parametrize(("how", "nesting"), CASES)
def test_only_clean_up_runs_before_the_next_turn(tmp_path, how, nesting):
    app = Script(tmp_path, SOURCE)
    app.crash("start", nesting, at="charge 1")
    before = len(app.marks)
    assert app.run(how, nesting).out == "cancelled completed"
    assert app.marks[before:] == ["release", "pay 2", "check 2", "charge 2"]
