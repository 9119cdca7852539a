"""What calls that fail or are cancelled leave in `deps`, in a run that stays loaded or does not."""

import asyncio
import contextlib
import functools
import threading
import time

import pytest
import trio

import tercet
from tercet.graph import START, StateGraph
from tercet.integrations._approvals import Stop, run_to_end
from tercet.integrations._calls import call_tool
from tercet.integrations._changes import keeping_changes
from tests.support.waiting import until

RETRY = tercet.Retry(attempts=2, initial=0)


async def run_agent(deps, loop, name="shop"):
    async def proceed(start, answers):
        await loop()
        return Stop({})

    await run_to_end(name, [], {}, proceed, [deps], {})


async def tool(deps, name, body, is_plain=False, **options):
    call = functools.partial(call_tool, name, name, {}, options=options, is_plain=is_plain)
    return await keeping_changes([deps], call, body)


def adding(deps, number, then=None):
    async def body():
        deps["n"] = deps.get("n", 0) + number
        if then is not None:
            await then()

    return body


async def fail():
    raise ConnectionError


def run_in_stages(workflow, store, *stages):
    """Each stage takes the run, in an engine of its own. Returns what the last one returns."""

    async def go(stage):
        async with tercet.open_engine(store, [workflow], grace=0) as engine:
            return await stage(await engine.start(workflow, run_id="r"))

    return [trio.run(go, stage) for stage in stages][-1]


async def until_asked(run):
    await until(run.questions)


async def answer(run):
    await until_asked(run)
    await run.answer((await run.questions())[0].id, True)
    return await run.result()


@pytest.mark.parametrize("ending", ["error", "cancellation"])
def test_a_replay_has_the_changes_of_an_agent_that_did_not_finish(ending, sqlite_url):
    seen, waiting = [], []

    async def hang():
        waiting.append(1)
        await asyncio.Event().wait()

    @tercet.task
    async def has_begun():
        await until(lambda: waiting)

    @tercet.workflow
    async def shop():
        deps = {}

        async def loop():
            await tool(deps, "first", adding(deps, 1))
            await tool(deps, "second", adding(deps, 10, fail if ending == "error" else hang))

        if ending == "error":
            with contextlib.suppress(ConnectionError):
                await run_agent(deps, loop)
        else:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(run_agent, deps, loop)
                await has_begun()
                nursery.cancel_scope.cancel()
        seen.append(dict(deps))
        await tercet.ask("Go on?", bool)

    run_in_stages(shop, sqlite_url, until_asked, answer)
    assert len(seen) > 1 and seen == [{"n": 11}] * len(seen)


def test_an_agent_that_is_cancelled_as_its_run_is_loaded_keeps_its_changes(sqlite_url):
    @tercet.workflow
    async def shop():
        deps = {}

        async def loop():
            await tool(deps, "first", adding(deps, 1))
            later = tercet.Retry(initial=60, jitter=False)
            await tool(deps, "second", adding(deps, 10, fail), retry=later)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_agent, deps, loop)
            await tercet.ask("Stop?", bool)
            nursery.cancel_scope.cancel()
        return deps

    async def until_failed(run):
        async def has_failed():
            return any(each.kind == "attempt_failed" for each in await run.history())

        await until(has_failed)

    async def answer_unloaded():
        async with tercet.open_client(sqlite_url) as client:
            run = await client.get("r")
            await run.answer((await run.questions())[0].id, True)

    run_in_stages(shop, sqlite_url, until_failed)
    trio.run(answer_unloaded)
    assert run_in_stages(shop, sqlite_url, lambda run: run.result()) == {"n": 11}


@pytest.mark.parametrize("is_reloaded", [False, True])
@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("retried", 101),
        ("in a thread", 102),
        ("caught", 101),
        pytest.param("late", 101, marks=pytest.mark.slow),
    ],
)
def test_a_failed_attempt_leaves_the_same_whether_or_not_the_run_is_loaded_again(
    how, expected, is_reloaded, sqlite_url
):
    @tercet.workflow
    async def shop():
        deps = {"n": 0}

        async def flaky():
            if tercet.info().attempt > 1:
                await tercet.ask("Go on?", bool)
            add = functools.partial(deps.update, n=deps["n"] + 1)
            await asyncio.to_thread(add) if how == "in a thread" else add()
            if tercet.info().attempt == 1:
                await (asyncio.Event().wait() if how == "late" else fail())

        async def loop():
            if how in ("retried", "in a thread"):
                await tool(deps, "flaky", flaky, how == "in a thread", retry=RETRY)
            else:
                with contextlib.suppress(ConnectionError, tercet.TaskTimeout):
                    await tool(deps, "flaky", flaky, timeout=0.5 if how == "late" else None)
                await tercet.ask("Go on?", bool)
            await tool(deps, "last", adding(deps, 100))

        await run_agent(deps, loop)
        return deps["n"]

    assert run_in_stages(shop, sqlite_url, *[until_asked] * is_reloaded, answer) == expected


def test_a_retry_of_the_run_keeps_what_a_failed_call_has_recorded_of_a_parallel_one(sqlite_url):
    steps = []

    @tercet.workflow
    async def shop():
        deps = {}

        async def wait():
            steps.append("added")
            await until(lambda: "failed" in steps)

        async def flaky():
            await until(lambda: steps)
            await adding(deps, 10, None if "failed" in steps else fail)()

        async def loop():
            slow = asyncio.create_task(tool(deps, "slow", adding(deps, 1, wait)))
            try:
                await tool(deps, "flaky", flaky)
            finally:
                steps.append("failed")
                await slow

        await run_agent(deps, loop)
        return deps

    async def retry(run):
        with pytest.raises(ConnectionError):
            await run.result()
        await run.retry()
        return await run.result()

    assert run_in_stages(shop, sqlite_url, retry) == {"n": 11}
    assert steps.count("added") == 1


def test_a_threads_change_during_another_calls_step_is_not_doubled_silently(sqlite_url):
    began, stepping, added = (threading.Event() for _ in range(3))

    @tercet.workflow
    async def shop():
        deps = []

        def add():
            began.set()
            stepping.wait(30)
            deps.append(1)
            added.set()

        async def slow():
            is_again = added.is_set()
            await asyncio.to_thread(add)
            await asyncio.sleep(0 if is_again else 3600)

        async def fast():
            await until(began.is_set)
            stepping.set()
            added.wait(30)

        async def fast_and_ask():
            await tool(deps, "fast", fast)
            await tercet.ask("Go on?", bool)

        async def loop():
            await asyncio.gather(tool(deps, "slow", slow), fast_and_ask())

        await run_agent(deps, loop)

    with pytest.raises(tercet.UsageError, match="'slow' was cut short"):
        run_in_stages(shop, sqlite_url, until_asked, answer)


def test_retry_and_timeout_apply_in_a_graph_with_no_checkpointer():
    steps = []

    def in_thread():
        time.sleep(0.1)
        steps.append("thread ended")
        raise ConnectionError

    async def slow():
        steps.append(tercet.info().attempt)
        await (asyncio.to_thread(in_thread) if steps == [1] else asyncio.sleep(0))

    async def loop():
        await call_tool("slow", "1", {}, slow, {"retry": RETRY, "timeout": 0.05}, is_plain=True)
        await call_tool("stuck", "2", {}, asyncio.Event().wait, {"timeout": 0.01})

    async def node(state):
        await run_agent(None, loop)

    with pytest.raises(tercet.TaskTimeout, match="stuck"):
        StateGraph().add_node(node).add_edge(START, "node").compile().invoke({})
    assert steps == [1, "thread ended", 2]
