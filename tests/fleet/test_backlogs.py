"""Runs that wait for limits: several at once, on workflows, and in large numbers."""

import itertools
import math
import time
from collections import Counter
from typing import TypedDict

import anyio
import pytest
from click.testing import CliRunner

import tercet
from tercet import Channel, Limit, task, workflow
from tercet._cli import main
from tercet._engine.limits import round, shared
from tercet._engine.open import open_with, recover
from tercet._engine.worker import worker
from tercet._engine.worker.settings import Settings
from tercet.graph import START, StateGraph, interrupt
from tercet.server._api import summary
from tercet.stores import MemoryStore
from tercet.stores._protocol import LIVE
from tercet.testing import open_test_engine
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

finish = Channel("finish", str)


def per_tenant(name="tenant", **numbers):
    return Limit(name, key=lambda tenant, *rest: tenant, **(numbers or {"concurrent": 1}))


@pytest.fixture(autouse=True)
def quick_sweeps(monkeypatch):
    monkeypatch.setattr(shared, "_SWEEP_SECONDS", 0.05)


@pytest.fixture
def no_sweeps(quick_sweeps, monkeypatch):
    """So that a slot which is not given back at once is never given back."""
    monkeypatch.setattr(shared, "_SWEEP_SECONDS", 1e6)


def forgetful(store, **settings):
    """An engine that unloads a run as soon as it is idle."""
    return open_with(store, Settings(idle=0, **settings), execute=True)


async def asleep(engine, *runs):
    """Wait until each run is out of memory, with nothing to wake it but a limit or a timer."""

    def is_asleep(row):
        is_current = row.seen == row.mail and "the limit" in row.detail
        return row.status == "pending" and row.owner is None and is_current

    ids = [run.id for run in runs]
    await until(lambda: all(map(is_asleep, engine._access.store.get(ids).values())))


class Gate:
    """A task body that notes who has entered, and lets each leave when it is told to."""

    def __init__(self):
        self.entered, self.open = [], set()

    async def hold(self, tenant: str, name: str = "") -> None:
        self.entered.append(name or tenant)
        await until(lambda: self.open & {name or tenant, "*"})

    def workflow(self, limit, name="job"):
        step = task(self.hold, name=name, limit=limit)

        async def job(tenant: str, label: str = "") -> None:
            await step(tenant, label)

        return workflow(job, name=name)


# Tasks.


async def test_a_backlog_leaves_memory_and_delays_no_other_key(store_url, opened, no_sweeps):
    gate = Gate()
    job = gate.workflow(per_tenant())
    async with forgetful(store_url, max_runs=3) as engine:
        backlog = [await engine.start(job, "big", "big 0")]
        # Runs that are claimed together load at once, and any of them may be first at a free slot.
        await until(lambda: gate.entered)
        backlog += [await engine.start(job, "big", f"big {n}") for n in range(1, 12)]
        gate.open.add("small")
        await engine.run(job, "small")
        await asleep(engine, *backlog[1:])
        await until(lambda: list(engine._worker.runs) == [backlog[0].id])
        gate.open.add("*")
        for run in backlog:
            await run.result()
    assert [it for it in gate.entered if it != "small"] == [f"big {n}" for n in range(12)]
    assert opened(store_url).documents("limits/") == []


async def test_a_task_holds_nothing_in_one_limit_while_it_waits_for_another(no_sweeps):
    gate = Gate()
    a, b, slow = Limit("a", concurrent=1), Limit("b", concurrent=1), Limit("slow", per_second=1e-4)
    only_a, only_b = gate.workflow(a, "only_a"), gate.workflow(b, "only_b")
    only_slow, both = gate.workflow(slow, "only_slow"), gate.workflow([a, b], "both")
    async with forgetful(":memory:") as engine:
        await engine.start(only_b, "holder")
        await until(lambda: gate.entered)
        waiting = await engine.start(both, "both")
        await asleep(engine, waiting, await engine.start(gate.workflow([slow, b], "last"), "last"))
        gate.open.update(["a", "slow"])
        await engine.run(only_a, "a")
        await engine.run(only_slow, "slow")
        gate.open.add("*")
        await waiting.result()
    assert gate.entered == ["holder", "a", "slow", "both"]


@pytest.mark.parametrize("scopes", [("fleet", "fleet"), ("run", "run"), ("run", "fleet")])
async def test_limits_that_are_listed_in_opposite_orders_hold_and_do_not_deadlock(scopes):
    a, b = (Limit(name, concurrent=2, scope=it) for name, it in zip("ab", scopes, strict=True))
    inside, most = Counter(), Counter()

    @task
    async def call(names: str):
        inside.update(names)
        most.update(inside - most)
        await anyio.sleep(0.002)
        inside.subtract(names)

    @workflow
    async def many():
        kinds = {"ab": [a, b], "ba": [b, a], "a": a, "b": [b]}
        await tercet.gather(*(call.options(limit=kinds[it])(it) for it in [*kinds] * 8))

    async with tercet.open_engine(":memory:") as engine:
        await engine.run(many)
    assert most == {"a": 2, "b": 2}


async def test_keys_take_turns_in_a_limit_that_they_share():
    gate = Gate()
    job = gate.workflow([per_tenant(concurrent=5), Limit("all", concurrent=1)])
    async with forgetful(":memory:") as engine:
        runs = [await engine.start(job, tenant) for tenant in ["big"] * 10 + ["small"]]
        await asleep(engine, *runs[1:])
        gate.open.add("*")
        await tercet.gather(*(run.result() for run in runs))
    assert gate.entered.index("small") == 2


async def test_a_rate_holds_for_runs_that_another_limit_has_kept_waiting():
    starts = []

    @task(limit=[Limit("one", concurrent=1), Limit("rate", per_second=0.1)])
    async def call():
        starts.append(engine.now().timestamp())

    @workflow
    async def job():
        await call()

    async with open_test_engine() as engine:
        began = engine.now().timestamp()
        await tercet.gather(*(engine.run(job) for _ in range(4)))
    assert all(
        began + 10 * n - 0.002 <= start < began + 10 * n + 9 for n, start in enumerate(starts)
    )


async def test_a_run_that_waits_is_woken_by_its_timeout_a_message_or_a_cancel(no_sweeps):
    gate = Gate()
    step = task(gate.hold, limit=Limit("one", concurrent=1))

    @workflow
    async def job(name: str, patience: float = 1000):
        with anyio.move_on_after(patience):
            return await tercet.race(step(name), finish.receive())
        return "timed out"

    store = MemoryStore()
    async with forgetful(store) as engine:
        holder = await engine.start(job, "holder")
        await until(lambda: gate.entered)
        told, cancelled, last = [await engine.start(job, it) for it in ("told", "no", "last")]
        await asleep(engine, told, cancelled, last)
        assert await engine.run(job, "impatient", 0.05) == "timed out"
        await told.send(finish, "hello")
        assert await told.result() == "hello"
        await cancelled.cancel()
        assert await cancelled.wait_idle() == "cancelled"
        gate.open.add("*")
        await tercet.gather(holder.result(), last.result())
    assert gate.entered == ["holder", "last"]
    assert store.documents("limits/") == []


async def test_a_run_that_no_worker_serves_loses_its_turn_and_not_its_rank(monkeypatch):
    monkeypatch.setattr(round, "_RESERVATION", 0.2)
    gate, store = Gate(), MemoryStore()
    job = gate.workflow(Limit("one", concurrent=1))
    async with forgetful(store) as engine:
        await engine.start(job, "holder")
        await until(lambda: gate.entered)
        async with forgetful(store, queues=["other"]) as other:
            stranded = await other.start(job, "stranded", queue="other")
            await asleep(other, stranded)
        served, later = [await engine.start(job, name) for name in ("served", "later")]
        await asleep(engine, served, later)
        gate.open.add("holder")
        await until(lambda: "served" in gate.entered)
        async with forgetful(store, queues=["other"]) as other:
            await recover(other, [job])
            await asleep(other, stranded)
            gate.open.add("*")
            await later.result()
    assert gate.entered == ["holder", "served", "stranded", "later"]


async def test_a_graph_does_not_pause_while_another_node_waits_for_a_limit(
    sqlite_url, opened, no_sweeps
):
    gate = Gate()
    step = task(gate.hold, limit=Limit("one", concurrent=1))

    async def limited(state):
        await step(state["name"])
        return {"is_done": True}

    async def ask(state):
        interrupt("Go on?")

    graph = StateGraph(TypedDict("State", {"name": str, "is_done": bool}))
    graph.add_node(limited).add_node(ask).add_edge(START, "limited").add_edge(START, "ask")
    app, store = graph.compile(sqlite_url), opened(sqlite_url)

    async def open_once_both_wait():
        await until(lambda: [row.status for row in store.runs()].count("pending") == 2)
        gate.open.add("*")

    async with app.open():
        calls = (app.ainvoke({"name": it}, {"thread_id": it}) for it in "abc")
        *states, _ = await tercet.gather(*calls, open_once_both_wait())
    assert [state["is_done"] for state in states] == [True] * 3
    assert sorted(gate.entered) == ["a", "b", "c"]


# Workflows.


def orders(begun, limit=None):
    """A workflow that notes when it begins, and then does what a message tells it."""

    @task
    async def begin():
        begun.append(tercet.info().run_id)

    @workflow(limit=limit or per_tenant())
    async def order(tenant: str) -> str:
        await begin()
        while (word := await finish.receive()) == "restart":
            await tercet.restart(tenant)
        if word == "hold":
            time.sleep(1)
        if word == "fail":
            await fail_once()
        return word

    @task
    async def fail_once():
        begun.append("failing" if "failing" not in begun else "mended")
        if begun[-1] == "failing":
            raise ValueError

    return order


async def test_a_limit_bounds_the_live_runs_of_each_key_across_workers(store_url, no_sweeps):
    begun = []
    order = orders(begun, per_tenant(concurrent=2))
    async with (
        tercet.open_engine(store_url, [order]) as engine,
        tercet.open_engine(store_url, [order]),
        tercet.open_client(store_url) as client,
    ):
        runs = {}
        for name in ["a1", "a2", "a3", "a4", "b1"]:
            runs[name] = await client.start("order", name[0], run_id=name)
            await (asleep(engine, runs[name]) if name in ("a3", "a4") else runs[name].wait_idle())
        await runs["a4"].send(finish, "early")
        await asleep(engine, runs["a4"])
        assert begun == ["a1", "a2", "b1"]
        await runs["a2"].send(finish, "done")
        await runs["a3"].send(finish, "done")
        assert await runs["a4"].result() == "early"
    assert begun[3:] == ["a3", "a4"]


@pytest.mark.parametrize("ending", ["done", "fail", "cancel"])
async def test_a_run_has_its_slot_through_a_restart_and_a_new_engine(ending, no_sweeps):
    begun, store = [], MemoryStore()
    order = orders(begun)
    async with forgetful(store) as engine:
        first = await engine.start(order, "a", run_id="first")
        await first.wait_idle()
        await asleep(engine, await engine.start(order, "a", run_id="second"))
        await first.send(finish, "restart")
        await first.wait_idle()
    async with tercet.open_engine(store, [order]) as engine:
        first, second = await engine.get("first"), await engine.get("second")
        assert begun == ["first", "first"]
        await (first.cancel() if ending == "cancel" else first.send(finish, ending))
        await second.send(finish, "done")
        await second.result()
    assert store.documents("limits/") == []


@pytest.mark.parametrize("is_purged", [False, True])
async def test_a_held_run_keeps_its_slot_until_a_client_ends_it(is_purged):
    begun = []
    order = orders(begun)
    async with forgetful(":memory:") as engine:
        held = await engine.start(order, "a", run_id="held")
        await held.send(finish, "hold")
        assert await held.wait_idle() == "held"
        second = await engine.start(order, "a", run_id="second")
        await asleep(engine, second)
        await held.cancel(force=True)
        if is_purged:
            assert await engine.purge(0) == 1
        assert await second.wait_idle() == "waiting"


async def test_a_retry_and_a_fork_wait_their_turn_and_a_cancelled_run_never_begins(no_sweeps):
    begun = []
    order = orders(begun)
    async with forgetful(":memory:") as engine:
        failed = await engine.start(order, "a", run_id="failed")
        await failed.send(finish, "fail")
        assert await failed.wait_idle() == "failed"
        holder = await engine.start(order, "a", run_id="holder")
        await holder.wait_idle()
        dropped = await engine.start(order, "a", run_id="dropped")
        await failed.retry()
        fork = await holder.fork(0, "fork")
        await asleep(engine, dropped, failed, fork)
        await dropped.cancel()
        assert await dropped.wait_idle() == "cancelled"
        await holder.send(finish, "done")
        await fork.wait_idle()
    assert begun == ["failed", "failing", "holder", "mended", "fork"]


async def test_children_wait_for_each_other_and_never_for_their_ancestors():
    inside, most = Counter(), Counter()

    @task(limit=per_tenant())
    async def work(tenant: str):
        pass

    @task
    async def count(tenant: str, change: int):
        inside[tenant] += change
        most.update(inside - most)
        await anyio.sleep(0.002)

    @workflow(limit=per_tenant())
    async def tree(tenant: str, depth: int) -> int:
        await work(tenant)
        return depth and 1 + await (await tercet.spawn(tree, tenant, depth - 1)).result()

    @workflow(limit=per_tenant())
    async def leaf(tenant: str):
        await count(tenant, 1)
        await count(tenant, -1)

    @workflow
    async def parent():
        children = [await tercet.spawn(leaf, "a") for _ in range(4)]
        await tercet.gather(*(child.result() for child in children))

    async with tercet.open_engine(":memory:") as engine:
        assert await engine.run(tree, "a", 3) == 3
        await engine.run(parent)
    assert most == {"a": 1}


def crossing(children=1, patience=math.inf):
    """Runs of one tenant that await children of another, once they are told to."""

    @workflow(limit=per_tenant())
    async def cross(tenant: str, other: str = "") -> str:
        if other:
            await finish.receive()
            with anyio.move_on_after(patience):
                spawned = [await tercet.spawn(cross, other) for _ in range(children)]
                await tercet.gather(*(child.result() for child in spawned))
        return tenant

    return cross


async def start_crossed(engine, cross):
    runs = [await engine.start(cross, *tenants) for tenants in ("ab", "ba")]
    for run in runs:
        await run.wait_idle()
    for run in runs:
        await run.send(finish, "go")
    return runs


@pytest.mark.parametrize("children", [1, 21])
async def test_a_deadlock_of_runs_fails_one_child_and_says_why(children):
    async with tercet.open_engine(store := MemoryStore()) as engine:
        runs = await start_crossed(engine, crossing(children))
        await until(lambda: not store.count(statuses=LIVE))
        assert sorted([await run.status() for run in runs]) == ["completed", "failed"]
        child, parent = await engine.list(status="failed")
        with pytest.raises(tercet.UsageError, match=r"deadlock: .* waits for the limit 'tenant'"):
            await parent.result()
        await child.retry()
        assert await child.result() in ("a", "b")


async def test_runs_that_a_timeout_will_free_are_not_in_a_deadlock(monkeypatch):
    sweeps, look = [], shared.break_deadlocks
    monkeypatch.setattr(shared, "break_deadlocks", lambda *args: sweeps.append(1) or look(*args))
    async with forgetful(store := MemoryStore()) as engine:
        await start_crossed(engine, crossing(patience=1000))
        await until(lambda: sum("the limit" in row.detail for row in store.runs()) == 2)
        sweeps.clear()
        await until(lambda: len(sweeps) > 2)
        assert store.count(statuses=LIVE) == 4


@pytest.mark.parametrize("limited", ["task", "workflow"])
async def test_waiting_runs_go_by_priority_after_their_delay_and_until_their_deadline(limited):
    begun = []

    @task(limit=per_tenant(per_second=1 / 100) if limited == "task" else None)
    async def begin(tenant: str, name: str):
        begun.append(name)

    @workflow(limit=per_tenant(per_second=1 / 100) if limited == "workflow" else None)
    async def job(tenant: str, name: str):
        await begin(tenant, name)

    options = {
        "first": {},
        "delayed": {"delay": 50},
        "low": {"priority": -1},
        "plain": {},
        "overdue": {"deadline": 150},
        "high": {"priority": 1},
    }
    async with open_test_engine() as engine:
        runs = {}
        for name, given in options.items():
            runs[name] = await engine.start(job, "a", name, **given)
            await engine.advance(1)
        await runs["delayed"].send(finish, "wakes it early")
        await engine.advance(160)
        assert await runs["overdue"].status() == "cancelled"
        await runs["low"].result()
    assert begun == ["first", "high", "plain", "delayed", "low"]


@pytest.mark.parametrize("limited", ["task", "workflow"])
async def test_a_waiting_run_is_shown_and_goes_on_after_an_export(limited, sqlite_url, tmp_path):
    gate = Gate()
    step = task(gate.hold, limit=per_tenant() if limited == "task" else None)

    @workflow(limit=per_tenant() if limited == "workflow" else None)
    async def job(tenant: str, name: str):
        await step(tenant, name)

    def tercet_command(*words, store=sqlite_url):
        result = CliRunner().invoke(main, [*words, "--store", store])
        assert result.exit_code == 0, result.output
        return result.output

    async with forgetful(sqlite_url) as engine:
        await engine.start(job, "a", "holder")
        await until(lambda: gate.entered)
        await asleep(engine, await engine.start(job, "a", "waiter", run_id="waiter"))
        shown = await anyio.to_thread.run_sync(tercet_command, "show", "waiter")
        [row] = engine._access.store.get(["waiter"]).values()
        assert summary(row)["waits_for"] == ["the limit 'tenant'"]
        export, copy = str(tmp_path / "runs.json"), str(tmp_path / "copy.db")
        await anyio.to_thread.run_sync(tercet_command, "export", "waiter", "-o", export)
    assert "waits for the limit 'tenant'" in shown
    assert "tercet send" not in shown
    await anyio.to_thread.run_sync(lambda: tercet_command("import", export, store=copy))
    gate.open.add("*")
    async with tercet.open_engine(copy, [job]) as engine:
        await (await engine.get("waiter")).result()
    assert gate.entered == ["holder", "waiter"]


async def test_a_rate_spaces_the_starts_of_runs():
    @workflow(limit=per_tenant(per_second=1 / 60))
    async def job(tenant: str) -> float:
        return time.time()

    async with open_test_engine() as engine:
        began = engine.now().timestamp()
        starts = await tercet.gather(*(engine.run(job, tenant) for tenant in "aaab"))
    assert sorted((start - began + 1) // 60 for start in starts) == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ({"concurrent": 1}, {"concurrent": 3}, 3),
        ({"concurrent": 1}, {"per_second": 1000}, 4),
        ({"concurrent": 1}, None, 4),
        ({"per_second": 1e-4}, {"per_second": 1000}, 4),
        ({"per_second": 1e-4}, None, 4),
    ],
)
async def test_new_code_that_raises_or_removes_a_limit_releases_the_backlog(old, new, count):
    store = MemoryStore()

    async def job(tenant: str):
        await finish.receive()

    before = workflow(job, limit=per_tenant(**old))
    other = workflow(job, name="other", limit=per_tenant(**old))
    async with forgetful(store) as engine:
        await (await engine.start(before, "a", run_id="0")).wait_idle()
        for run_id in "123":
            await asleep(engine, await engine.start(before, "a", run_id=run_id))
        if not new:
            await asleep(engine, await engine.start(other, "a"))
    after = workflow(job, limit=new and per_tenant(**new))
    async with tercet.open_engine(store, [after, other]):
        await until(lambda: store.count(statuses={"waiting"}) >= count)
    assert sorted(row.id for row in store.runs(statuses={"waiting"})) == [*"0123"[:count]]


async def test_a_purge_does_not_reset_a_rate():
    @workflow(limit=per_tenant(per_second=1 / 60))
    async def job(tenant: str) -> float:
        return time.time()

    async with open_test_engine() as engine:
        first = await engine.run(job, "a")
        await engine.advance(1)
        assert await engine.purge(everything=True) == 1
        assert await engine.run(job, "a") - first > 59


@pytest.mark.parametrize("limited", ["task", "workflow"])
@pytest.mark.parametrize(
    "key",
    [
        lambda n, tenant: tenant,
        lambda number, t: t,
        lambda tenant: tenant,
        lambda *args: args[1],
        lambda *args, **kwargs: kwargs["tenant"],
        lambda *, tenant, **rest: tenant,
    ],
)
async def test_a_key_is_the_same_however_the_arguments_are_given(limited, key):
    limit = Limit("tenant", per_second=1 / 60, key=key)

    @task(limit=limit if limited == "task" else None)
    async def step(n: int, tenant: str = "a", unused: int = 0):
        pass

    @workflow(limit=limit)
    async def job(n: int, tenant: str = "a", unused: int = 0):
        pass

    @workflow
    async def caller(args: list, named: dict):
        await step(*args, **named)

    calls = [([1], {}), ([2, "a"], {}), ([], {"tenant": "a", "n": 3}), ([4, "b"], {})]
    async with open_test_engine() as engine:
        began, minutes = engine.now(), []
        for args, named in calls:
            is_task = limited == "task"
            await (engine.run(caller, args, named) if is_task else engine.run(job, *args, **named))
            minutes.append(((engine.now() - began).total_seconds() + 30) // 60)
    assert minutes == [0, 1, 2, 2]


async def test_a_key_that_raises_holds_the_run_and_says_why():
    @workflow(limit=Limit("tenant", concurrent=1, key=lambda: "takes no arguments"))
    async def job(tenant: str):
        pass

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(job, "a")
        with pytest.raises(Exception, match=r"The key of Limit\('tenant'\)"):
            await run.result()
        assert await run.status() == "held"


@pytest.mark.parametrize(
    ("limit", "complaint"),
    [
        (3, "limit takes a Limit"),
        ([per_tenant(), "other"], "limit takes a Limit"),
        ([per_tenant(), per_tenant(per_second=1)], "different names"),
    ],
)
@pytest.mark.parametrize("decorator", [task, workflow, tercet.entrypoint])
def test_bad_limits_are_refused(decorator, limit, complaint):
    with pytest.raises(tercet.InvalidArgument, match=complaint):
        decorator(limit=limit)(Gate().hold)


def test_a_workflow_refuses_a_limit_within_one_run():
    with pytest.raises(tercet.InvalidArgument, match="counts runs"):
        workflow(limit=Limit("x", concurrent=1, scope="run"))(Gate().hold)


# Growth.


class Counting(MemoryStore):
    """Counts the operations that are written, and the bytes of limits that are moved."""

    def __init__(self):
        super().__init__()
        self.work = Counter()

    def write(self, batches, **options):
        for each in itertools.chain(*batches):
            self.work["operations"] += 1
            if getattr(each, "name", "").startswith("limits/"):
                self.work["bytes"] += len(each.text or "")
        return super().write(batches, **options)

    def list_documents(self, *args):
        page = super().list_documents(*args)
        self.work["bytes"] += sum(len(each.text) for each in page.items)
        return page


@pytest.mark.parametrize("shape", ["task", "workflow", "many keys", "one run"])
async def test_the_work_for_each_waiter_does_not_grow_with_the_backlog(
    shape, no_sweeps, monkeypatch
):
    monkeypatch.setattr(worker, "_IDLE_RUNS", 5)

    async def work_for_each(count):
        gate, store = Gate(), Counting()
        limits = [per_tenant(), Limit("all", concurrent=1)]
        step = task(gate.hold, limit=None if shape == "workflow" else limits)

        @workflow(limit=limits if shape == "workflow" else None)
        async def job(tenant: str, calls: int):
            await tercet.gather(*(step(tenant) for _ in range(calls)))

        async with forgetful(store) as engine:
            if shape == "one run":
                runs = [await engine.start(job, "a", count)]
            else:
                tenants = map(str, range(count)) if shape == "many keys" else "a" * count
                runs = [await engine.start(job, tenant, 1) for tenant in tenants]
            await asleep(engine, *runs[1:])
            gate.open.add("*")
            for run in runs:
                await run.result()
        return {kind: total / count for kind, total in store.work.items()}

    few, many = await work_for_each(30), await work_for_each(120)
    assert all(many[kind] < 1.3 * few[kind] for kind in ("operations", "bytes")), (few, many)
