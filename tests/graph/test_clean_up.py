"""A node that undoes its work in `finally`: that runs once, and nothing then relies on the work."""

import ast
import asyncio
import contextlib
import re

import anyio
import pytest
import sniffio

import tercet
import tercet.func
from tercet.graph import START, Command, RetryPolicy, SqliteSaver, StateGraph, interrupt
from tercet.runtime import Runtime
from tests.graph.support import THREAD, State, graph, questions, until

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
            self.keys.append(tercet.info().idempotency_key)

        self.do, self.is_slow, self.contexts, self.keys = do, True, [], []
        self.is_broken = self.is_waiting = False

    async def sibling(self, state):
        if self.is_slow:
            await until(lambda: self.is_waiting)
            raise OSError("down")

    async def work(self, state, runtime):
        self.contexts.append(runtime.context)
        await self.do("hold")
        try:
            if self.is_broken:
                raise OSError("down")
            if self.is_slow:
                self.is_waiting = True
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
@pytest.mark.parametrize("where", ["its own code", "a task", "a graph"])
async def test_a_node_at_work_cleans_up_as_its_caller_leaves(saver, shop, place, where):
    async def think(state=None):
        shop.append("think")
        if shop.is_slow:
            await anyio.sleep_forever()

    inner = graph("> first > think", think=think).compile(name="thinking")
    calls = {"a task": tercet.task(think), "a graph": lambda: inner.ainvoke({})}

    async def work(state, runtime):
        shop.contexts.append(runtime.context)
        await shop.do("hold")
        try:
            await calls.get(where, think)()
        finally:
            with anyio.CancelScope(shield=True):
                await shop.do("release")

    app = nested(graph("> work", work=work), place).compile(saver)
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: app.ainvoke({}, THREAD, context="ada"))
        await until(lambda: "think" in shop)
        group.cancel_scope.cancel()
    assert shop == ["hold", "think", "release"]
    with pytest.raises(tercet.UsageError, match=r"cannot go on.*to clean up"):
        await app.ainvoke(None, THREAD, context="ada")
    shop.is_slow = False
    await app.ainvoke({}, THREAD, context="bob")
    assert shop == ["hold", "think", "release"] * 2 and shop.contexts == ["ada", "bob"]


async def leave_at(app, shop, effect):
    async with anyio.create_task_group() as group:
        group.start_soon(app.ainvoke, {}, THREAD)
        await until(lambda: effect in shop)
        group.cancel_scope.cancel()


def cleaning_up_with(shop, clean_up):
    async def work(state):
        await shop.do("hold")
        try:
            if shop.is_broken:
                raise OSError("down")
            shop.append("think")
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await clean_up()

    return work


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("ending", ["leaves", "fails"])
@pytest.mark.parametrize("through", ["gather", "wait_for", "sleep"])
async def test_clean_up_counts_however_it_is_awaited(saver, shop, through, ending):
    async def clean_up():
        if through == "sleep":
            await tercet.sleep(0.05)
        release = shop.do("release")
        await (asyncio.gather(release) if through == "gather" else asyncio.wait_for(release, 30))

    app = graph("> work", work=cleaning_up_with(shop, clean_up)).compile(saver)
    if ending == "leaves":
        await leave_at(app, shop, "think")
    else:
        shop.is_broken = True
        with pytest.raises(OSError, match="down"):
            await app.ainvoke({}, THREAD)
    assert shop[-1] == "release"
    with pytest.raises(tercet.UsageError, match="cannot go on"):
        await app.ainvoke(None, THREAD)


async def test_clean_up_cannot_ask_a_caller_that_has_left(saver, shop, caplog):
    work = cleaning_up_with(shop, lambda: tercet.ask("Release it?"))
    app = graph("> work", work=work).compile(saver)
    await leave_at(app, shop, "think")
    assert "cannot wait for an answer" in caplog.text
    assert await app.acancel(THREAD) == 1 and shop == ["hold", "think"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_clean_up_that_asyncio_cancels_is_reported(saver, shop, caplog):
    book = cleaning_up_with(shop, lambda: tercet.task(anyio.sleep_forever)())

    async def work(state):
        await asyncio.gather(book(state))

    await leave_at(graph("> work", work=work).compile(saver), shop, "think")
    assert "No shield holds inside `asyncio.gather`" in caplog.text


@places("", "call", "spawn")
async def test_a_workflow_that_a_node_calls_compensates_as_the_caller_leaves(saver, shop, place):
    @tercet.task
    async def pay():
        shop.append("pay")
        await anyio.sleep_forever()

    @tercet.workflow
    async def book():
        await shop.do("hold")
        try:
            await pay()
        finally:
            with anyio.CancelScope(shield=True):
                await shop.do("release")

    async def work(state):
        await (asyncio.gather(book()) if sniffio.current_async_library() == "asyncio" else book())

    app = nested(graph("> work", work=work), place).compile(saver)
    await leave_at(app, shop, "pay")
    for _ in range(2):
        with pytest.raises(tercet.UsageError, match="cannot go on"):
            await app.ainvoke(None, THREAD)
    assert shop == ["hold", "pay", "release"]


@places("", "call", "spawn")
@pytest.mark.parametrize("where", ["a task", "a graph"])
async def test_a_node_at_work_with_no_clean_up_goes_on_after_its_caller_has_left(
    saver, shop, place, where
):
    @tercet.task
    async def think():
        shop.append("think")
        shop.keys.append(tercet.info().idempotency_key)
        if shop.is_slow:
            await anyio.sleep_forever()

    async def first(state):
        shop.append("first")

    async def second(state):
        await think()

    inner = graph("> first > second", first=first, second=second).compile(name="thinking")

    async def work(state):
        await shop.do("hold")
        await (inner.ainvoke({}) if where == "a graph" else think())
        return {"log": ["done"]}

    app = nested(graph("> work", work=work), place).compile(saver)
    await leave_at(app, shop, "think")
    shop.is_slow = False
    assert (await app.ainvoke(None, THREAD))["log"] == ["done"]
    assert shop == ["hold", *["first"] * (where == "a graph"), "think", "think"]
    assert shop.keys[1] == shop.keys[2]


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


async def stopped(saver, shop, place, why):
    """A graph whose turn has ended after its node has released what it held."""
    builder = graph("> work", work=shop.work)
    if why == "inner sibling":
        builder.add_node("sibling", shop.sibling).add_edge(START, "sibling")
    builder = nested(builder, place)
    if why == "sibling":
        builder.add_node("sibling", shop.sibling).add_edge(START, "sibling")
    app, shop.is_broken = builder.compile(saver), why == "own error"
    if why == "cancel":
        turn = await app.astart({}, THREAD)
        await until(lambda: is_asleep(saver))
        await turn.cancel()
    else:
        with pytest.raises(OSError, match="down"):
            await app.ainvoke({}, THREAD)
    assert shop == ["hold", "release"]
    shop.is_slow = shop.is_broken = False
    return app


@places("inline", "call", "spawn")
@pytest.mark.parametrize("why", ["cancel", "sibling", "inner sibling", "own error"])
@pytest.mark.parametrize("advice", ["copy", "result"])
async def test_a_node_that_has_cleaned_up_goes_on_only_as_advised(saver, shop, place, why, advice):
    app = await stopped(saver, shop, place, why)
    for _ in range(2):
        with pytest.raises(tercet.UsageError, match=r"cannot go on.*'do' to clean up") as refusal:
            await app.ainvoke(None, THREAD)
    if advice == "copy":
        await app.aupdate_state(THREAD, None, as_node="__copy__")
        assert (await app.ainvoke(None, THREAD))["log"] == ["paid"]
        assert shop == ["hold", "release", "hold", "pay"] and len(set(shop.keys)) == 4
    else:
        pattern = r"update_state\((config|\{.*\}), values, as_node='(\w+)'\)"
        config, node = re.search(pattern, str(refusal.value)).groups()
        config = THREAD if config == "config" else ast.literal_eval(config)
        await app.aupdate_state(config, {"log": ["by hand"]}, as_node=node)
        assert (await app.ainvoke(None, THREAD))["log"] == ["by hand"]
        assert shop == ["hold", "release"]


async def test_a_retry_of_the_run_does_not_take_a_spawned_subgraph_past_its_clean_up(saver, shop):
    app = await stopped(saver, shop, "spawn", "sibling")
    async with app.open() as engine:
        run = await engine.get(saver.store.runs(key="thread:t")[0].id)
        await run.retry()
        with pytest.raises(tercet.UsageError, match="'work' cannot go on"):
            await run.result()
    await app.aupdate_state(THREAD, None, as_node="__copy__")
    await app.ainvoke(None, THREAD)
    assert shop == ["hold", "release", "hold", "pay"]


@pytest.mark.parametrize("fails", ["later", "in the handler"])
async def test_a_fallback_is_no_clean_up(saver, shop, fails):
    failures = [OSError("down")]

    @tercet.task
    async def flaky():
        if failures:
            raise failures.pop()

    async def work(state):
        await shop.do("hold")
        try:
            raise KeyError("no card")
        except KeyError:
            await shop.do("invoice")
            if fails == "in the handler":
                await flaky()
        if failures:
            raise failures.pop()

    app = graph("> work", work=work).compile(saver)
    with pytest.raises(OSError, match="down"):
        await app.ainvoke({}, THREAD)
    await app.ainvoke(None, THREAD)
    assert shop == ["hold", "invoice"]


@pytest.mark.parametrize("style", ["async", "def", "func", "async with", "group"])
async def test_clean_up_at_an_interrupt_is_refused_before_its_effect(saver, shop, style):
    @tercet.func.task
    async def release():
        shop.append("release")

    @contextlib.asynccontextmanager
    async def held():
        try:
            yield
        finally:
            await shop.do("release")

    async def ask():
        interrupt("Pay?")

    async def work(state):
        await shop.do("hold")
        async with held() if style == "async with" else contextlib.nullcontext():
            try:
                if style != "group":
                    await ask()
                async with anyio.create_task_group() as group:
                    group.start_soon(ask)
            finally:
                if style != "async with":
                    await (release() if style == "func" else shop.do("release"))

    def blocking(state):
        shop.do("hold")
        try:
            interrupt("Pay?")
        finally:
            shop.do("release")

    async def advised(state):
        await shop.do("hold")
        try:
            interrupt("Pay?")
            await shop.do("pay")
        except Exception:
            await shop.do("release")
            raise

    app = graph("> work", work=blocking if style == "def" else work).compile(saver)
    with pytest.raises(tercet.UsageError, match=r"was pausing it.*except Exception"):
        await app.ainvoke({}, THREAD)
    app = graph("> work", work=advised).compile(saver)
    assert questions(await app.ainvoke(None, THREAD)) == ["Pay?"]
    await app.ainvoke(Command(resume=True), THREAD)
    assert shop == ["hold", "pay"]


async def test_other_branches_of_a_node_go_on_while_it_pauses(saver, shop):
    async def work(state):
        pausing, done = anyio.Event(), anyio.Event()

        async def beside():
            await pausing.wait()
            await shop.do("beside")
            done.set()

        async with anyio.create_task_group() as group:
            group.start_soon(beside)
            try:
                interrupt("Pay?")
            finally:
                pausing.set()
                await done.wait()

    app = graph("> work", work=work).compile(saver)
    assert questions(await app.ainvoke({}, THREAD)) == ["Pay?"]
    await app.ainvoke(Command(resume=True), THREAD)
    assert shop == ["beside"]


@places("spawn")
async def test_one_copy_lets_a_node_start_afresh_only_once(saver, shop, place):
    app, shop.is_broken = await stopped(saver, shop, place, "own error"), True
    await app.aupdate_state(THREAD, None, as_node="__copy__")
    with pytest.raises(OSError, match="down"):
        await app.ainvoke(None, THREAD)
    with pytest.raises(tercet.UsageError, match="cannot go on"):
        await app.ainvoke(None, THREAD)
    assert shop == ["hold", "release"] * 2 and len(set(shop.keys)) == 4


async def test_continuing_a_thread_retries_its_held_subgraph(saver, shop):
    items = ["first", "second", "second"]

    async def work(state):
        await shop.do(items.pop(0))
        if len(items) == 2:
            interrupt("Go on?")
        return {"log": ["done"]}

    app = nested(graph("> work", work=work), "spawn").compile(saver)
    await app.ainvoke({}, THREAD)
    with pytest.raises(tercet.NondeterminismError, match=r"invoke\(None, config\)"):
        await app.ainvoke(Command(resume=True), THREAD)
    assert (await app.ainvoke(None, THREAD))["log"] == ["done"] and shop == ["first", "second"]


@pytest.mark.parametrize("place", ["", "spawn", "spawn spawn"])
async def test_a_worker_holds_a_cancelled_turn_until_a_call_brings_a_context(saver, shop, place):
    app = nested(graph("> work", work=shop.work), place).compile(saver)
    await leave(app, context={"user": "ada"})
    async with app.open() as engine:
        run = await engine.get(saver.store.runs(key="thread:t")[0].id)
        await run.cancel()
        with pytest.raises(tercet.RunHeld, match="needs its caller's context"):
            await run.result()
        with pytest.raises(tercet.RunHeld, match="needs its caller's context"):
            await app.acancel(THREAD)
        assert await app.acancel(THREAD, context={"user": "ada"}) == 1
    assert shop == ["hold", "release"] and shop.contexts == [{"user": "ada"}] * 2


@pytest.mark.parametrize("place", ["spawn", "spawn spawn"])
async def test_a_subgraph_that_outlasts_its_cancelled_turn_never_runs_without_its_context(
    saver, place
):
    contexts = []

    async def ask(state, runtime):
        contexts.append(runtime.context)
        await tercet.ask("Go on?")

    app = nested(graph("> ask", ask=ask), place).compile(saver)
    await app.ainvoke({}, THREAD, context="ada")
    async with app.open() as engine:
        await (await engine.get(saver.store.runs(key="thread:t")[0].id)).cancel()
        await until(lambda: {row.status for row in saver.store.runs()} == {"cancelled"})
    assert contexts == ["ada"]


@pytest.mark.parametrize("policies", [1, 2])
async def test_a_retry_policy_does_not_take_a_node_past_its_clean_up(saver, shop, policies):
    shop.is_broken = True
    policy = RetryPolicy(initial_interval=0, retry_on=OSError)
    builder = StateGraph(State).add_node("work", shop.work, retry_policy=[policy] * policies)
    app = builder.add_edge(START, "work").compile(saver)
    with pytest.raises(OSError, match="down") as caught:
        await app.ainvoke({}, THREAD)
    assert "It is not retried" in "".join(caught.value.__notes__)
    assert (shop, len(shop.contexts)) == (["hold", "release"], 1)


@pytest.mark.parametrize("ending", ["an error", pytest.param("a timeout", marks=pytest.mark.slow)])
async def test_a_task_that_has_cleaned_up_goes_on_only_in_a_fork(tmp_path, shop, ending):
    shop.is_broken = ending == "an error"

    @tercet.task(retry=tercet.Retry(initial=0), timeout=None if shop.is_broken else 2)
    async def order():
        await shop.work({}, Runtime())

    @tercet.workflow
    async def checkout():
        await order()

    async with tercet.open_engine(tmp_path / "runs.db") as engine:
        run = await engine.start(checkout)
        with pytest.raises((OSError, tercet.TaskTimeout)):
            await run.result()
        with pytest.raises(tercet.UsageError, match="may have been undone") as caught:
            await run.retry()
        shop.is_broken = shop.is_slow = False
        fork = await run.fork(at=int(re.search(r"at=(\d+)", str(caught.value))[1]))
        await fork.result()
    assert shop == ["hold", "release", "hold", "pay"]


async def test_a_task_that_only_reports_its_first_calls_failure_is_retried(tmp_path, shop):
    @tercet.task
    async def pay():
        if not shop:
            raise OSError("down")
        shop.append("pay")

    @tercet.task(retry=tercet.Retry(initial=0))
    async def order():
        try:
            await pay()
        except OSError:
            await shop.do("alert")
            raise

    @tercet.workflow
    async def checkout():
        await order()

    async with tercet.open_engine(tmp_path / "runs.db") as engine:
        await (await engine.start(checkout)).result()
    assert shop == ["alert", "pay"]
