"""What a call on a thread asks of its store, and what happens to a step that it took too early.

A turn takes its first step before the caller's input or answer is stored, and both share a commit.
"""

import collections
import contextlib
import gc
import sys
import time
from typing import Annotated, TypedDict

import anyio
import attrs
import pytest

import tercet
from tercet._dsl.context import CURRENT
from tercet._engine.state.messages import InboxMessage
from tercet._engine.storage import committer
from tercet.graph import END, Command, InMemorySaver, interrupt
from tercet.graph._execution.node_context import NodeContext
from tercet.stores._protocol import Append, Lease, Retire
from tests.graph.support import THREAD, asks, graph, logs, questions

pytestmark = pytest.mark.anyio
MODES = ["sync", "async", "exit"]


def count_calls(store):
    """Counts commits and reads, except those that an engine makes by the clock."""
    counts = collections.Counter()

    def count(name, kind):
        method = getattr(store, name)

        def counted(first=None, *args, **options):
            if name == "list_documents":
                counts[kind] += first.startswith("call:")
            elif kind == "reads" or any(not isinstance(each[0], Lease | Retire) for each in first):
                counts[kind] += 1
            return method(*([] if first is None else [first]), *args, **options)

        setattr(store, name, counted)

    count("write", "commits")
    for name in ("runs", "read_page", "list_documents"):
        count(name, "reads")
    return counts


def before_next_step(store, action):
    """Call `action` with a function that makes the next commit of entries, and with its run."""
    write = store.write

    def intercept(batches, **options):
        appends = [each for batch in batches for each in batch if isinstance(each, Append)]
        if not appends:
            return write(batches, **options)
        store.write = write
        return action(lambda: write(batches), appends[0].run)

    store.write = intercept


@contextlib.asynccontextmanager
async def keeping_engine(app):
    """Unlike `app.open`, this takes no turn by itself, and other savers do not share it."""
    async with app._thread(THREAD) as thread:
        worker = thread.series._worker
        worker.configure(attrs.evolve(worker.settings, idle=600))
        yield


def chat(ran):
    async def ask(state):
        answer = interrupt("?")
        ran.append(answer)
        return {"log": [answer]}

    return graph("> ask > ask", ask=ask)


def counter(ran):
    async def count(state):
        ran.append(list(state["log"]))

    return graph("> count", count=count)


async def test_a_turn_of_one_node_is_two_commits_and_one_read(store):
    app = graph("> a", a=logs("a", 0.001)).compile(store)
    async with keeping_engine(app):
        await app.ainvoke({}, THREAD)
        counts = count_calls(store)
        assert await app.ainvoke({}, THREAD) == {"log": ["a", "a"]}
        assert counts == {"commits": 2, "reads": 1}


async def test_an_answer_is_a_commit_for_each_run_of_a_node_and_one_more(store):
    app = chat([]).compile(store)
    async with keeping_engine(app):
        await app.ainvoke({}, THREAD)
        await app.ainvoke(Command(resume="first"), THREAD)
        counts = count_calls(store)
        for answer in "ab":
            result = await app.ainvoke(Command(resume=answer), THREAD)
        assert result["log"] == ["first", "a", "b"]
        assert counts == {"commits": 2 * 3}


async def test_an_answer_shares_its_commit_however_late_the_one_before_is_reported(
    sqlite_url, opened, monkeypatch
):
    store = opened(sqlite_url)
    write, app = store.write, chat([]).compile(store)

    def slow_to_return(batches, **options):
        results = write(batches, **options)
        # The engine looks for changes meanwhile, and finds this one.
        store._subscribers.notify(None)
        time.sleep(0.05)
        return results

    monkeypatch.setattr(committer, "_QUICK", 0)
    monkeypatch.setattr(committer.Committer, "is_writing_here", False)
    store.write = slow_to_return
    async with keeping_engine(app):
        await app.ainvoke({}, THREAD)
        counts = count_calls(store)
        await app.ainvoke(Command(resume="a"), THREAD)
        assert counts["commits"] == 3


@pytest.mark.sampled("anyio_backend")
async def test_each_answer_runs_under_the_options_of_its_own_call(saver):
    app = graph("> ask > b > ask", ask=asks("?")).compile(saver)
    await app.ainvoke({}, THREAD)
    for stops in (None, ["b"], None, None, ["b"], ["b"]):
        await app.ainvoke(Command(resume="x"), THREAD, interrupt_before=stops)
        assert app.get_state(THREAD).next == (("b",) if stops else ("ask",))
        if stops:
            await app.ainvoke(None, THREAD, interrupt_before=stops)


@pytest.mark.sampled("anyio_backend")
async def test_a_step_leaves_nothing_for_the_garbage_collector(saver):
    async def step(state):
        counts.append(sum(type(each) is NodeContext for each in gc.get_objects()))
        return Command(goto="step" if len(counts) < 6 else END)

    counts = []
    gc.collect()
    gc.disable()
    try:
        await graph("> step", step=step).compile(saver).ainvoke({}, THREAD)
    finally:
        gc.enable()
    assert counts[-1] == counts[2]


@pytest.mark.parametrize("builder", [graph("> a"), chat([])], ids=["ended", "paused"])
async def test_the_state_of_an_unchanged_thread_is_one_read(store, builder):
    app = builder.compile(store)
    await app.ainvoke({}, THREAD)
    first = app.get_state(THREAD)
    counts = count_calls(store)
    assert app.get_state(THREAD) == first
    assert counts == {"reads": 1}


@pytest.mark.parametrize("durability", MODES)
@pytest.mark.sampled("anyio_backend")
async def test_input_that_loses_a_race_runs_once_after_the_winner(store_url, opened, durability):
    ran, store = [], opened(store_url)
    app, rival = counter(ran).compile(store), counter(ran).compile(opened(store_url))

    def rival_first(write, run):
        rival.invoke({"log": ["rival"]}, THREAD)
        return write()

    before_next_step(store, rival_first)
    result = await app.ainvoke({"log": ["own"]}, THREAD, durability=durability)
    assert result == {"log": ["rival", "own"]}
    assert ran == [["rival"], ["rival", "own"]]
    assert len(store.runs()) == 2


@pytest.mark.parametrize("durability", MODES)
@pytest.mark.parametrize("overtaken_by", ["an answer", "a message"])
@pytest.mark.sampled("anyio_backend", "store_url")
async def test_an_answer_that_loses_a_race_is_given_once(
    store_url, opened, durability, overtaken_by
):
    ran, store, other = [], opened(store_url), opened(store_url)
    app, rival = chat(ran).compile(store), chat(ran).compile(other)

    def rival_first(write, run):
        if overtaken_by == "an answer":
            rival.invoke(Command(resume="rival"), THREAD)
        else:
            other.write([[InboxMessage("nudge", time.time()).post(run)]])
        return write()

    async with keeping_engine(app):
        await app.ainvoke({}, THREAD)
        before_next_step(store, rival_first)
        with anyio.fail_after(30):
            result = await app.ainvoke(Command(resume="own"), THREAD, durability=durability)
    assert result["log"] == ran == ["rival", "own"][overtaken_by == "a message" :]
    assert questions(result) == ["?"]


@pytest.mark.parametrize(
    ("change", "log"),
    [
        (lambda app: app.invoke(Command(resume="rival"), THREAD), ["first", "rival", "own"]),
        (lambda app: app.update_state(THREAD, {"log": ["edit"]}), ["first", "edit", "own"]),
    ],
    ids=["an answer", "an edit"],
)
@pytest.mark.sampled("anyio_backend", "store_url")
async def test_an_answer_that_reads_nothing_follows_a_change_made_elsewhere(
    store_url, opened, change, log
):
    store = opened(store_url)
    app, rival = chat([]).compile(store), chat([]).compile(opened(store_url))

    def rival_first(write, run):
        change(rival)
        return write()

    async with keeping_engine(app):
        await app.ainvoke({}, THREAD)
        await app.ainvoke(Command(resume="first"), THREAD)
        before_next_step(store, rival_first)
        with anyio.fail_after(30):
            result = await app.ainvoke(Command(resume="own"), THREAD)
    assert result["log"] == rival.get_state(THREAD).values["log"] == log


async def test_answers_that_read_nothing_give_what_a_reader_finds(sqlite_url, opened):
    app, reader = (chat([]).compile(opened(sqlite_url)) for _ in range(2))
    async with keeping_engine(app):
        result = await app.ainvoke({}, THREAD)
        # Enough for the turn to restart twice.
        for number in range(90):
            asked = result["__interrupt__"][0].id
            answer = {"said": [number]}
            result = await app.ainvoke(
                Command(resume=[answer, {asked: answer}][number % 2]), THREAD
            )
            assert result["log"] == [{"said": [each]} for each in range(number + 1)]
            # What a caller does to its result is its own affair.
            result["log"][-1]["said"].clear()
        with pytest.raises(tercet.UnknownName, match=asked):
            await app.ainvoke(Command(resume={asked: "again"}), THREAD)
        for each in (app, reader):
            state = each.get_state(THREAD)
            assert state.values["log"] == [{"said": [number]} for number in range(90)]
            assert list(state.interrupts) == result["__interrupt__"]


@pytest.mark.parametrize("is_applied", [False, True])
@pytest.mark.parametrize("input", [{}, Command(resume="a")], ids=["input", "answer"])
@pytest.mark.sampled("anyio_backend")
async def test_no_node_runs_if_the_shared_commit_fails(sqlite_url, opened, input, is_applied):
    ran, store = [], opened(sqlite_url)
    app = (chat if input else counter)(ran).compile(store)

    def fail(write, run):
        if is_applied:
            write()
        raise tercet.StoreError("The disk is full.")

    async with keeping_engine(app):
        if input:
            await app.ainvoke({}, THREAD)
        before_next_step(store, fail)
        with pytest.raises(tercet.StoreError, match="disk is full"):
            await app.ainvoke(input, THREAD, durability="exit")
        assert ran == []
        with anyio.fail_after(30):
            await app.ainvoke(None if is_applied else input, THREAD)
    assert len(ran) == 1


async def test_a_step_does_not_inherit_the_error_that_its_caller_is_handling():
    contexts = []

    def reducer(old, new):
        if CURRENT.get() is not None:
            contexts.append(sys.exception())
        return new

    class Number(TypedDict):
        x: Annotated[int, reducer]

    app = graph("> a", Number, a=lambda state: {}).compile(InMemorySaver())
    async with app.open():
        await app.ainvoke({"x": 1}, THREAD)
        try:
            raise KeyError("the caller's own")
        except KeyError:
            await anyio.wait_all_tasks_blocked()
            await app.ainvoke({"x": 2}, THREAD)
    assert contexts == [None, None]


async def test_other_tasks_run_between_the_tries_of_refused_input():
    app, others_ran = counter([]).compile(saver := InMemorySaver()), []
    write, seen = saver.store.write, []

    async def other():
        others_ran.append(True)

    def refuse(batches, **options):
        if len(seen) == 5 or not any(isinstance(each, Append) for each in batches[0]):
            return write(batches, **options)
        seen.append(len(others_ran))
        group.start_soon(other)
        return ["changed"]

    async with keeping_engine(app), anyio.create_task_group() as group:
        await app.ainvoke({}, THREAD)
        await anyio.wait_all_tasks_blocked()
        saver.store.write = refuse
        await app.ainvoke({}, THREAD)
    assert seen[-1] > 0
