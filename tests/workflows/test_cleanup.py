"""Clean-up is never skipped in silence."""

import contextlib
import threading
from typing import TypedDict

import anyio
import pytest
import trio

import tercet
from tercet import task, workflow
from tercet._engine.state.summary import Outline
from tercet.checkpoint import SqliteSaver
from tercet.graph import START, StateGraph
from tests.support.waiting import until
from tests.workflows.helpers import calling, echo, reaches

pytestmark = pytest.mark.anyio
release = echo.options(name="release")


class Saga:
    """A workflow that charges, is then held until it is mended, and refunds if it is cancelled."""

    def __init__(self):
        self.is_mended, self.done = False, []
        do = task(lambda what: self.done.append(what), name="pay")

        async def order():
            await do("charge")
            try:
                if not self.is_mended:
                    threading.Thread(target=print).start()
                await tercet.sleep(3600)
            finally:
                with trio.CancelScope(shield=True):
                    await do("refund")

        self.order = workflow(order)


async def test_cancelling_a_held_run_is_refused_until_it_is_mended(engine):
    saga = Saga()
    run = await engine.start(saga.order, key="k")
    await reaches(run, "held")
    with pytest.raises(tercet.RunHeld, match=r"skip its clean-up.*started: pay\..*force=True"):
        await run.cancel()
    with pytest.raises(tercet.RunHeld, match="skip its clean-up"):
        await engine.start(saga.order, key="k", on_busy="interrupt")
    assert [each.id for each in await engine.list()] == [run.id]
    saga.is_mended = True
    await run.retry()
    await run.cancel()
    await reaches(run, "cancelled")
    assert saga.done == ["charge", "refund"]


async def test_force_ends_a_held_run_and_one_that_made_no_call_needs_none(engine):
    @workflow
    async def broken():
        threading.Thread(target=print).start()

    saga = Saga()
    for main, force in [(saga.order, True), (broken, False)]:
        run = await engine.start(main)
        await reaches(run, "held")
        await run.cancel(force=force)
        assert await run.status() == "cancelled"
    assert saga.done == ["charge"]


@pytest.mark.parametrize("asks", [False, True])
async def test_a_held_child_keeps_its_parents_cancellation_for_when_it_is_mended(engine, asks):
    saga = Saga()

    @workflow
    async def parent():
        child = await tercet.spawn(saga.order, run_id="child")
        await tercet.wait_for("end")
        if asks:
            await child.cancel()

    run = await engine.start(parent)
    await until(lambda: saga.done)
    await reaches(child := await engine.get("child"), "held")
    await run.send("end", None)
    await run.result()
    assert await child.status() == "held"
    saga.is_mended = True
    await child.retry()
    await reaches(child, "cancelled")
    assert saga.done == ["charge", "refund"]


class State(TypedDict):
    n: int


async def test_a_held_turn_is_not_replaced_while_a_node_may_have_clean_up(sqlite_url):
    async def node(state):
        await Saga().order()

    app = StateGraph(State).add_node(node).add_edge(START, "node").compile(SqliteSaver(sqlite_url))
    config = {"configurable": {"thread_id": "t"}}
    with pytest.raises(tercet.NotDurableError):
        await app.ainvoke({"n": 1}, config)
    with pytest.raises(tercet.RunHeld, match="skip its clean-up"):
        await app.ainvoke({"n": 2}, config)
    with pytest.raises(tercet.RunHeld, match="skip its clean-up"):
        await app.aupdate_state(config, {"n": 2})


async def in_finally():
    try:
        await tercet.sleep(3600)
    finally:
        await release(1)


async def in_except():
    try:
        await tercet.sleep(3600)
    except BaseException:
        await release(1)
        raise


async def in_finally_with_no_exception():
    try:
        with trio.CancelScope(shield=True):
            await tercet.wait_for("go")
    finally:
        await release(1)


async def in_gather():
    try:
        await tercet.sleep(3600)
    finally:
        await tercet.gather(release(1), release(2))


async def in_exit_stack():
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(release, 1)
        await tercet.sleep(3600)


def in_thread():
    try:
        tercet.from_thread(tercet.sleep, 3600)
    finally:
        release(1)


async def outside_cleanup():
    with trio.CancelScope(shield=True):
        await tercet.wait_for("go")
    await release(1)


@pytest.mark.parametrize(
    ("main", "line"),
    [
        (workflow(in_finally), "await release(1)"),
        (workflow(in_except), "await release(1)"),
        (workflow(in_finally_with_no_exception), "await release(1)"),
        (workflow(in_gather), "await tercet.gather("),
        (workflow(in_exit_stack), "async with contextlib"),
        (calling(task(in_finally)), "await release(1)"),
        (calling(task(in_thread)), "release(1)"),
        (workflow(outside_cleanup), None),
    ],
)
async def test_clean_up_that_cancellation_skips_is_reported_once(sqlite_url, caplog, main, line):
    async with tercet.open_engine(sqlite_url) as engine:
        await (await engine.start(main, run_id="r")).wait_idle()
    assert not caplog.messages
    async with tercet.open_engine(sqlite_url, [main]) as engine:
        run = await engine.get("r")
        await run.cancel()
        await anyio.sleep(0.05)
        with contextlib.suppress(tercet.RunFinished):
            await run.send("go", None)
        await reaches(run, "cancelled")
        await engine.replay(main, "r")
        marks = Outline("r", await run.history()).marks
    shown = [mark["text"] for mark in marks if mark["kind"] == "skipped"]
    assert len(shown) == len(caplog.messages) == (line is not None)
    for text in shown + caplog.messages:
        assert f"task release was not started, at {__file__}:" in text
        assert line in text


async def after_a_sleep():
    try:
        await tercet.sleep(3600)
    finally:
        await trio.sleep(1)
        await release(1)


async def under_a_lock():
    try:
        await tercet.sleep(3600)
    finally:
        async with trio.Lock():
            await release(1)


async def with_its_own_timeout():
    try:
        await tercet.sleep(3600)
    finally:
        with trio.move_on_after(0.001) as scope:
            scope.shield = True
            await trio.sleep(1)
        with trio.CancelScope(shield=True):
            await trio.sleep(0.001)
            await release(1)


@pytest.mark.parametrize(
    ("main", "line"),
    [
        (workflow(after_a_sleep), "await trio.sleep(1)"),
        (workflow(under_a_lock), "async with trio.Lock():"),
        (workflow(with_its_own_timeout), None),
    ],
)
async def test_clean_up_that_is_cancelled_before_its_task_is_reported(engine, caplog, main, line):
    run = await engine.start(main)
    await run.wait_idle()
    await run.cancel()
    await reaches(run, "cancelled")
    marks = Outline(run.id, await run.history()).marks
    shown = [mark["text"] for mark in marks if mark["kind"] == "skipped"]
    assert len(shown) == len(caplog.messages) == (line is not None)
    assert all(line in text for text in shown + caplog.messages)
