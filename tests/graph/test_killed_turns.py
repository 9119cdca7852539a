"""Ending a turn after `kill -9` starts none of the work that the kill cut short."""

import itertools
import shutil

import pytest

from tests.support.processes import Script

SOURCE = """
import os, sys, anyio, tercet
from tercet.graph import *
from tests.graph.support import THREAD, State, graph, until

how, nesting = sys.argv[1:]
saver = SqliteSaver("store.db")

def write_and_mark(*args, write=saver.store.write, **kwargs):
    refusals = write(*args, **kwargs)
    mark("commit")
    return refusals

if "MARK_COMMITS" in os.environ:
    saver.store.write = write_and_mark

def all_else_waits():
    newest, *parents = saver.store.runs()
    pages = [saver.store.read(row.id, entries=0) for row in (newest, *parents)]
    has_paused = any('"wait","approval"' in text for it in pages for _, text in it.entries)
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

@tercet.workflow
async def paying(x):
    await do(f"check {x}")
    await do(f"charge {x}")

if "child" in nesting:
    async def pay(state):
        if state["x"] == 2:
            mark("pay 2")
        await (await tercet.spawn(paying, state["x"])).result()

if nesting == "calling subgraph":
    leaf = graph("> pay", pay=pay).compile(name="leaf")
    called = StateGraph(State).add_subgraph("leaf", leaf, spawn=True).add_edge(START, "leaf")
elif nesting == "calling child":
    called = graph("> pay", pay=pay)
if "calling" in nesting:
    called = called.compile(name="called")

    async def pay(state):
        await called.ainvoke(state)

builder = graph("> pay, > book", pay=pay, book=book)
for level, kind in enumerate(it for it in nesting.split() if it in ("inline", "spawn")):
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
NESTINGS = "", "inline", "spawn", "spawn spawn", "child", "calling child", "calling subgraph"
QUICK = [("cancel", "inline"), ("worker", "spawn"), ("input", "spawn"), ("worker", "child")]
CASES = [
    pytest.param(how, nesting, marks=() if (how, nesting) in QUICK else pytest.mark.slow)
    for how in ("cancel", "interrupt", "input", "worker")
    for nesting in NESTINGS
    # A turn that waits for a node's own child is busy, since a worker may yet finish that.
    if how != "input" or nesting in NESTINGS[:4]
] + [pytest.param("cancel", "called", marks=pytest.mark.slow)]


@pytest.mark.parametrize(("how", "nesting"), CASES)
def test_only_clean_up_runs_before_the_next_turn(tmp_path, how, nesting):
    app = Script(tmp_path, SOURCE)
    app.crash("start", nesting, at="charge 1")
    before = len(app.marks)
    assert app.run(how, nesting).out == "cancelled completed"
    assert app.marks[before:] == ["release", "pay 2", "check 2", "charge 2"]


@pytest.mark.slow
@pytest.mark.parametrize("nesting", ["", "called", "spawn"])
def test_a_second_kill_after_any_commit_neither_repeats_nor_skips_anything(tmp_path, nesting):
    (first := tmp_path / "first").mkdir()
    Script(first, SOURCE).crash("start", nesting, at="charge 1")
    for commits in itertools.count(1):
        app = Script(shutil.copytree(first, tmp_path / str(commits)), SOURCE)
        before = len(app.marks)
        app.crash("cancel", nesting, at="commit", nth=commits, MARK_COMMITS=1)
        if "pay 2" in app.marks:
            break
        assert app.run("input", nesting).out == "cancelled completed"
        marks = [each for each in app.marks[before:] if each != "commit"]
        assert marks == ["release", "pay 2", "check 2", "charge 2"], commits
