"""Faults that the simulation found, or that it was aimed at, each as a short story of its own."""

import contextlib
import operator
from typing import Annotated, TypedDict

import pytest
import trio

import tercet
from tercet import Channel, Retry, StoreError, task, workflow
from tercet._engine.open import open_with, recover, sharing
from tercet._engine.run import loading
from tercet._engine.run.inbox import Inbox
from tercet._engine.run.stepper import Stepper
from tercet._engine.worker.settings import Settings
from tercet._engine.worker.worker import Worker
from tercet.graph import END, START, InMemorySaver, StateGraph
from tercet.graph._threads import busy
from tercet.graph._threads.savers import Saver
from tercet.stores import MemoryStore
from tercet.stores._protocol import Create, ExpectMail, Post, Retire, Status, Take

pytestmark = pytest.mark.trio
AGAIN = Retry(attempts=2, initial=0, on=ValueError)
inbox = Channel("inbox", int, capacity=0)


class Stage:
    """A store in virtual time. `on_write` may meddle with a write, or return its result."""

    def __init__(self):
        self.store = MemoryStore(self.clock)
        self.on_write = lambda operations: None

    def __getattr__(self, name):
        return getattr(self.store, name)

    @staticmethod
    def clock():
        return round(1_800_000_000 + trio.current_time(), 6)

    def write(self, batches, *, wait=True):
        return [self.on_write(batch) or self.store.write([batch])[0] for batch in batches]

    @contextlib.asynccontextmanager
    async def engine(self, *workflows):
        async with open_with(self, Settings(), execute=True, clock=self.clock) as engine:
            await recover(engine, workflows)
            with trio.fail_after(100):
                yield engine

    def client(self):
        return open_with(self, Settings(), execute=False, clock=self.clock)

    def crash(self, engine):
        engine._worker.abandon()
        self.store.write([[Retire(engine._worker.lease.worker)]])

    async def crash_after(self, engine, is_the_one):
        crashed = trio.Event()

        def on_write(batch):
            if crashed.is_set():
                return "fenced"
            if any(map(is_the_one, batch)):
                self.store.write([batch])
                self.crash(engine)
                crashed.set()
                return "fenced"

        self.on_write = on_write
        await crashed.wait()
        await trio.sleep(0.1)
        self.on_write = lambda operations: None


@pytest.fixture
def stage():
    return Stage()


async def test_a_retry_may_repeat_a_failed_call_before_it_claims_a_later_one(stage, autojump_clock):
    @task
    async def fetch(name: str) -> str:
        if name == "missing":
            raise KeyError(name)
        return name

    @task(retry=AGAIN)
    async def body() -> str:
        with contextlib.suppress(KeyError):
            await fetch("missing")
        found = await fetch("present")
        if tercet.info().attempt == 1:
            raise ValueError
        return found

    @workflow
    async def flow() -> str:
        return await body()

    async with stage.engine() as engine:
        assert await engine.run(flow) == "present"


@pytest.mark.parametrize("cut_short_by", ["a crash", "a timeout"])
async def test_a_retry_does_not_repeat_an_at_most_once_call_that_was_cut_short(
    stage, autojump_clock, cut_short_by
):
    charges = []

    @task(at_most_once=True)
    async def charge() -> None:
        charges.append(1)
        await trio.sleep(10)

    @task(retry=AGAIN)
    async def body() -> str:
        try:
            with trio.move_on_after(5):
                await charge()
        except tercet.TaskInterrupted:
            if tercet.info().attempt == 2:
                return "interrupted"
        raise ValueError

    @workflow
    async def flow() -> str:
        return await body()

    async with stage.engine() as engine:
        await engine.start(flow, run_id="r")
        await trio.sleep(1 if cut_short_by == "a crash" else 6)
        stage.crash(engine)
    async with stage.engine(flow) as engine:
        assert await engine.run(flow, run_id="r") == "interrupted"
    assert charges == [1]


async def test_a_restart_that_a_crash_loses_leads_to_the_same_idempotency_keys(
    stage, autojump_clock
):
    keys = []

    @task
    async def pay() -> None:
        keys.append(tercet.info().idempotency_key)
        await trio.sleep(5)

    @workflow
    async def flow(restarted: bool) -> None:
        await (pay() if restarted else tercet.restart(True))

    for seconds in (1, 10):
        async with stage.engine(flow) as engine:
            await engine.start(flow, False, run_id="r", durability="exit")
            await trio.sleep(seconds)
            stage.crash(engine)
    assert len(keys) == 2 and keys[0] == keys[1]


async def test_another_call_in_the_place_of_a_lost_one_has_another_idempotency_key(
    stage, autojump_clock
):
    keys = []

    @task
    async def choose() -> int:
        return len(keys)

    @task
    async def pay(amount: int) -> None:
        keys.append(tercet.info().idempotency_key)
        await trio.sleep(5)

    @workflow
    async def flow() -> None:
        await pay(await choose())

    for seconds in (1, 10):
        async with stage.engine(flow) as engine:
            await engine.start(flow, run_id="r", durability="exit")
            await trio.sleep(seconds)
            stage.crash(engine)
    assert len(set(keys)) == 2


async def test_a_failed_write_of_a_restart_leaves_the_run_readable(stage, autojump_clock):
    @workflow
    async def flow(restarted: bool) -> str:
        if not restarted:
            await tercet.restart(True, keep_history=True)
        await trio.sleep(1)
        return "done"

    def fail_once(batch):
        if "start" in getattr(batch[-1], "detail", ""):
            stage.on_write = lambda operations: None
            raise StoreError("the write timed out")

    stage.on_write = fail_once
    async with stage.client() as client, stage.engine(flow):
        assert await client.run(flow, False, durability="exit") == "done"
    assert stage.on_write is not fail_once


async def test_a_run_that_goes_to_another_worker_just_as_it_ends_is_let_go(stage, autojump_clock):
    @workflow
    async def flow() -> str:
        await trio.sleep(0.5)
        return "done"

    def lose_it(batch):
        if any(isinstance(each, ExpectMail) for each in batch):
            stage.on_write = lambda operations: None
            stage.store.write([[Retire(engine._worker.lease.worker)]])
            return "changed"

    stage.on_write = lose_it
    async with stage.engine() as engine:
        run = await engine.start(flow, durability="exit")
        # So that it does not simply claim the run again.
        engine._worker.workflows.served.clear()
        await trio.sleep(5)
        assert stage.on_write is not lose_it and not engine._worker.runs
        async with stage.engine(flow):
            assert await run.result() == "done"


async def test_a_damaged_message_that_comes_as_a_run_ends_does_not_keep_it(stage, autojump_clock):
    @workflow
    async def flow() -> str:
        return "done"

    tries = []

    def post_first(batch):
        if any(isinstance(each, ExpectMail) for each in batch):
            tries.append(1)
            assert len(tries) < 5
            if len(tries) == 1:
                stage.store.write([[Post("r", "not a letter", 0)]])

    stage.on_write = post_first
    async with stage.engine() as engine:
        assert await engine.run(flow, run_id="r") == "done"


@workflow
async def listener() -> int:
    await trio.sleep(20)
    return await inbox.receive()


async def test_a_child_ends_with_its_parent_though_the_task_that_spawned_it_never_heard(
    stage, autojump_clock
):
    @task
    async def body() -> None:
        await trio.sleep(10)
        await tercet.spawn(listener, run_id="child")

    @workflow
    async def parent() -> None:
        await body()

    async with stage.engine() as engine:
        run = await engine.start(parent, run_id="parent")
        await stage.crash_after(engine, lambda op: isinstance(op, Create) and op.row.parent)
        await run.cancel()
    async with stage.engine(parent) as engine:
        with pytest.raises(tercet.RunCancelled):
            await (await engine.get("child")).result()


async def test_a_run_whose_id_a_spawn_collided_with_outlives_that_parent(stage, autojump_clock):
    @task
    async def body() -> None:
        await tercet.spawn(listener, run_id="taken")

    @workflow
    async def parent() -> None:
        await body()

    async with stage.engine() as engine:
        stranger = await engine.start(listener, run_id="taken")
        with pytest.raises(tercet.RunConflict):
            await engine.run(parent)
        assert await stranger.wait_idle() is Status.WAITING


async def test_a_task_s_send_that_was_taken_back_can_be_made_again(stage, autojump_clock):
    @task(unload=True)
    async def body() -> None:
        while True:
            with trio.move_on_after(3):
                return await inbox.send(2, to="listener")

    @workflow
    async def sender() -> None:
        await body()

    async with stage.engine() as engine:
        run = await engine.start(listener, run_id="listener")
        await engine.run(sender)
        assert await run.result() == 2


async def test_a_send_that_was_taken_back_before_a_crash_does_not_return_as_sent(
    stage, autojump_clock
):
    @workflow
    async def sender() -> bool:
        with trio.move_on_after(1):
            await inbox.send(1, to="listener")
            return True
        return False

    async with stage.engine() as engine:
        await engine.start(listener, run_id="listener")
        await engine.start(sender, run_id="sender")
        await stage.crash_after(engine, lambda op: isinstance(op, Post) and "retract" in op.text)
    async with stage.engine(sender, listener) as engine:
        assert await engine.run(sender, run_id="sender") is False


async def test_a_timer_that_waits_for_a_slow_read_does_not_spin(stage, autojump_clock, monkeypatch):
    @workflow
    async def flow() -> None:
        with trio.move_on_after(0.5):
            await inbox.receive()

    passes, process, fetch = [], Stepper.process, Inbox._fetch

    async def slow_fetch(inbox):
        await trio.sleep(2)
        await fetch(inbox)

    monkeypatch.setattr(Inbox, "_fetch", slow_fetch)
    monkeypatch.setattr(Stepper, "process", lambda run: (passes.append(1), process(run)))
    async with stage.engine() as engine:
        await engine.run(flow)
    assert trio.current_time() > 2 and len(passes) < 20


async def test_a_read_that_begins_as_the_engine_closes_is_only_cancelled(stage, autojump_clock):
    async def read_at_the_last_moment(access):
        with contextlib.suppress(trio.Cancelled):
            await trio.sleep_forever()
        seen.append(access.closed)
        await access.read(access.store.get, [])

    seen = []
    async with stage.engine() as engine:
        await trio.sleep(1)
        engine._access.loop.group.start_soon(read_at_the_last_moment, engine._access)
    assert seen == [True]


class Log(TypedDict):
    log: Annotated[list, operator.add]


@pytest.mark.parametrize("scheduler", ["independent", "superstep"])
async def test_a_long_turn_goes_on_past_its_snapshots(scheduler):
    async def note(state):
        return {"log": ["x"]}

    async def route(state):
        return "note" if len(state["log"]) < 100 else END

    graph = StateGraph(Log).add_node("note", note).add_edge(START, "note")
    app = graph.add_conditional_edges("note", route).compile(InMemorySaver(), scheduler=scheduler)
    state = await app.ainvoke({"log": []}, {"thread_id": "1", "recursion_limit": 200})
    assert len(state["log"]) == 100


async def test_a_late_reply_does_not_displace_a_run_that_was_claimed_again(stage, autojump_clock):
    @workflow
    async def napping():
        await task(trio.sleep)(5)
        return "rested"

    async with stage.engine(napping) as engine:
        run, worker = await engine.start(napping), engine._worker
        first = worker.runs[run.id].row
        stage.store.write([[Retire(worker.lease.worker)]])
        await trio.sleep(2)
        assert worker.runs[run.id].row.epoch > first.epoch
        worker.access.driver.soon(lambda: worker.load(first))
        assert await run.result() == "rested"


def noting_graph(stage, starts):
    async def note(state):
        starts.append(state["log"][-1])
        await trio.sleep(5)

    return StateGraph(Log).add_node("note", note).add_edge(START, "note").compile(Saver(stage))


async def say_two_things(app):
    async def say(text, delay):
        await trio.sleep(delay)
        return await app.ainvoke({"log": [text]}, {"thread_id": "1"}, on_busy="enqueue")

    return (await tercet.gather(say("first", 0), say("queued", 1)))[1]["log"]


async def test_a_caller_takes_its_turn_again_if_it_lost_it_while_loading(
    stage, autojump_clock, monkeypatch
):
    load_journal, starts = loading.load_journal, []

    def lose_the_lease(batch):
        if takes := [each for each in batch if isinstance(each, Take)]:
            stage.on_write = lambda operations: None
            batch.append(Retire(takes[0].owner))

    async def load_slowly(*arguments):
        await trio.sleep(1)
        return await load_journal(*arguments)

    # The caller sees that its turn is free before the loaded run sees that it has been lost.
    stage.on_write = lose_the_lease
    monkeypatch.setattr(loading, "load_journal", load_slowly)
    monkeypatch.setattr(Worker, "notice", lambda *_: None)
    async with stage.engine() as engine:
        with sharing(engine):
            assert await say_two_things(noting_graph(stage, starts)) == ["first", "queued"]
    assert starts == ["first", "queued"]


async def test_a_caller_that_lost_its_queued_turn_leaves_it_to_the_worker_that_has_begun_it(
    stage, autojump_clock, monkeypatch
):
    wait_in_queue, starts = busy.wait_in_queue, []

    async def wait_past_the_lease(thread, mine):
        await wait_in_queue(thread, mine)
        stage.store.write([[Retire(mine.owner)]])
        await trio.sleep(2)
        assert starts == ["first", "queued"]

    monkeypatch.setattr(busy, "wait_in_queue", wait_past_the_lease)
    app = noting_graph(stage, starts)
    async with stage.engine(app.workflow), stage.engine() as engine:
        with sharing(engine):
            assert await say_two_things(app) == ["first", "queued"]
    assert starts == ["first", "queued"]
