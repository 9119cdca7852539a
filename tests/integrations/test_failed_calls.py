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
        ("in a thread", 101),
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

    with pytest.raises(tercet.UsageError, match="'slow' has run again"):
        run_in_stages(shop, sqlite_url, until_asked, answer)


async def in_own_thread(function):
    (thread := threading.Thread(target=function)).start()
    await until(lambda: not thread.is_alive())


async def in_own_task(function):
    async def call():
        await asyncio.sleep(0)
        function()

    await asyncio.gather(call())


async def in_executor(function):
    await asyncio.get_running_loop().run_in_executor(None, function)


def result_of(deps, loop):
    @tercet.workflow
    async def shop():
        await run_agent(deps, loop)
        return deps

    return tercet.run(shop)


@pytest.mark.parametrize("elsewhere", [asyncio.to_thread, in_executor, in_own_thread, in_own_task])
def test_a_retry_starts_from_what_the_first_attempt_found(elsewhere):
    deps, found = {"a": 1, "b": 2, "log": [], "n": 0}, []

    def change():
        found.append(repr(deps))
        deps["log"].append(deps.pop("a"))
        deps["n"] += 1

    async def flaky():
        await elsewhere(change)
        if len(found) == 1:
            await fail()

    result = result_of(deps, lambda: tool(deps, "flaky", flaky, retry=RETRY))
    assert (result, found[1]) == ({"b": 2, "log": [1], "n": 1}, found[0])


@pytest.mark.parametrize("change", [{"n": 6}, {"is_urgent": True}])
def test_what_other_code_changes_during_a_threads_attempt_is_not_lost(change):
    deps, steps = {"n": 5, "log": []}, []

    async def flaky():
        await asyncio.to_thread(deps["log"].append, "paid")
        steps.append("began")
        await until(lambda: "changed" in steps)
        if tercet.info().attempt == 1:
            await fail()

    async def meanwhile():
        await until(lambda: steps)
        deps.update(change)
        steps.append("changed")

    async def loop():
        await asyncio.gather(tool(deps, "flaky", flaky, retry=RETRY), meanwhile())

    refusal = pytest.raises(tercet.UsageError, match="is_urgent may now be wrong")
    with contextlib.nullcontext() if "n" in change else refusal:
        result_of(deps, loop)
    assert deps == {"n": 5, "log": ["paid"], **change}


def test_another_runs_change_to_a_shared_object_is_never_undone():
    stock, steps = {"sold": 0}, []

    @tercet.workflow
    async def shop(name):
        deps = {"stock": stock}

        def sell():
            trio.run(until, lambda: name == "flaky" or steps)
            stock["sold"] += 1
            steps.append(name)
            if steps == ["flaky"]:
                trio.run(until, lambda: len(steps) == 2)
                raise ConnectionError

        body = functools.partial(asyncio.to_thread, sell)
        await run_agent(deps, lambda: tool(deps, "sell", body, True, retry=RETRY))

    async def go():
        async with tercet.open_engine(":memory:") as engine:
            flaky = await engine.start(shop, "flaky")
            await engine.run(shop, "other")
            with pytest.raises(tercet.UsageError, match=r"stock\.sold may now be wrong"):
                await flaky.result()

    trio.run(go)
    assert stock == {"sold": 3}


def test_a_thread_that_outlives_its_attempt_does_not_double_a_change_silently():
    deps, may_go, threads = [], threading.Event(), []

    def add():
        may_go.wait(30)
        deps.append(1)

    async def flaky():
        threads.append(threading.Thread(target=add))
        threads[-1].start()
        if len(threads) == 1:
            await fail()
        may_go.set()
        await until(lambda: len(deps) == 2)

    with pytest.raises(tercet.UsageError, match="'flaky' has run again"):
        result_of(deps, lambda: tool(deps, "flaky", flaky, retry=RETRY))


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
