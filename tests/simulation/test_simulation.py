"""A sample of the seeds that `nox -s simulation` runs, and proof that the simulation can fail."""

import os
import random
import subprocess
import sys

import pytest

from tercet._engine.run.attachment import Attachment, Attendance
from tercet._engine.run.inbox import Inbox
from tercet._engine.run.write_buffer import WriteBuffer
from tercet._engine.series.series import Caller
from tercet._engine.state.call_records import CallRecords
from tercet._engine.state.messages import InboxMessage
from tercet._engine.tasks.task_call import TaskCall
from tercet._journal.entries import Kind
from tercet._machine import runner
from tercet.graph._threads import invoke
from tercet.stores import MemoryStore
from tercet.stores._protocol import Fence
from tests.simulation.stories import STORIES_OF_RUNS, conversation
from tests.simulation.world import Broken, simulate
from tests.support.processes import ROOT


@pytest.mark.parametrize("first", range(0, 200, 50))
@pytest.mark.sampled
def test_every_promise_is_kept_in_bad_weather(first):
    met = set()
    for seed in range(first, first + 50):
        met.update(simulate(seed).tally)
    faults = {"crash before commit", "crash after commit", "ambiguous write", "failed write"}
    assert met >= {*faults, "freeze", "lost notification", "refused: fenced", "refused: duplicate"}
    assert met >= {"cancelled send", "caller left"}


@pytest.mark.parametrize("seed", [2552, 5937, 6519])
def test_an_overdue_timer_that_is_held_back_makes_no_busy_loop(seed):
    # A seed tells the same story only for as long as the list of stories stays the same.
    assert not simulate(seed, STORIES_OF_RUNS).faults


def test_a_seed_gives_the_same_steps_in_any_process():
    seeds = range(8)
    script = (
        "from tests.simulation.world import simulate\n"
        f"for seed in {seeds}: print(simulate(seed).log)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    there = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert there.decode().splitlines() == [str(simulate(seed).log) for seed in seeds]


def ignore_fences(patch):
    apply = MemoryStore._apply
    patch(MemoryStore, "_apply", lambda self, op: None if type(op) is Fence else apply(self, op))


def forget_message_ids(patch):
    post = InboxMessage.post
    patch(
        InboxMessage, "post", lambda self, run, mode="lenient", dedupe=None: post(self, run, mode)
    )


def read_offers_that_can_be_retracted(patch):
    patch(Inbox, "may_read", lambda self, messages: True)


def wake_branches_in_any_order(patch):
    rng = random.Random(0)
    patch(runner, "_birth", lambda task: rng.random())


def start_tasks_before_the_commit(patch):
    patch(WriteBuffer, "when_safe", lambda self, callback: callback())


def give_each_execution_a_new_key(patch):
    patch(TaskCall, "key", property(lambda self: self.access.token(16)))


def let_workers_run_any_turn(patch):
    patch(Caller, "need", None)
    patch(Attendance, "needs_caller", None)


def forget_that_callers_leave(patch):
    end = Attachment.end
    patch(Attachment, "end", lambda self, has_left: end(self, False))


def queue_behind_the_start_of_a_turn(patch):
    patch(invoke, "LAST_ENTRY", 0)


def forgetting(kind):
    def forget(patch):
        absorb = CallRecords.absorb
        patch(CallRecords, "absorb", lambda self, entry: entry.kind is kind or absorb(self, entry))

    return forget


@pytest.mark.parametrize(
    ("promise", "sabotage"),
    {
        "fencing": ignore_fences,
        "messages": forget_message_ids,
        "cancelled sends": read_offers_that_can_be_retracted,
        "replay": wake_branches_in_any_order,
        "durability": start_tasks_before_the_commit,
        "same key": give_each_execution_a_new_key,
        "committed once": forgetting(Kind.CALLED),
        "at most once": forgetting(Kind.ATTEMPT_STARTED),
        "contexts": let_workers_run_any_turn,
        "nodes start once": forget_that_callers_leave,
        "input is kept": queue_behind_the_start_of_a_turn,
    }.items(),
    ids=lambda each: each if isinstance(each, str) else "broken",
)
@pytest.mark.slow
def test_a_broken_engine_is_caught(promise, sabotage, monkeypatch):
    sabotage(monkeypatch.setattr)
    is_of_threads = promise in ("contexts", "nodes start once", "input is kept")
    for seed in range(500):
        try:
            simulate(seed, [conversation] if is_of_threads else STORIES_OF_RUNS)
        except Broken as broken:
            if broken.promise == promise:
                return
    pytest.fail(f"no seed broke {promise!r}")
