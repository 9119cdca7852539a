"""Which entries a retry or a fork makes void, and which outcomes it carries."""

import pytest

from tercet import TaskInterrupted
from tercet._journal import codec, rewind
from tercet._journal.entries import CONTINUABLE, REFUSED, Call, Kind
from tests.support.journals import Journal, error, task

BOOM = error("boom")


def started(*calls):
    journal = Journal()
    journal.add(Kind.STARTED, then=calls)
    return journal


def retry(journal, failure=BOOM):
    journal.add(Kind.FAILED, data=failure)
    return rewind.before_failure(journal, "", failure)


def test_a_retry_repeats_the_failed_call_and_keeps_what_came_before():
    journal = started(task("0:0"))
    journal.add(Kind.RETURNED, "0:0", then=[task("0:1", scope="@key")])
    journal.add(Kind.RAISED, "0:1", BOOM)
    plan = retry(journal)
    assert plan.dump() == {"void": [3, 4], "carry": [], "failed": [["0:1", "@key"]]}
    assert plan.obstacle is None


def test_a_sibling_that_finished_is_carried_and_a_cancelled_one_is_reopened():
    journal = started(task("0.0:0"), task("0.1:0"), task("0.2:0"))
    journal.add(Kind.RAISED, "0.0:0", BOOM)
    finished = journal.add(Kind.RETURNED, "0.1:0")
    journal.add(Kind.WITHDRAWN, "0.2:0")
    plan = retry(journal)
    assert (plan.void, plan.carry) == ([2, 3, 4, 5], [finished.seq])
    assert plan.failed == [task("0.0:0")]


def test_an_error_that_the_code_handled_earlier_stands():
    journal = started(task("0:0"))
    journal.add(Kind.RAISED, "0:0", BOOM, then=[task("0:1")])
    journal.add(Kind.RAISED, "0:1", BOOM)
    assert retry(journal).void == [3, 4]


def test_a_wrapped_error_is_traced_to_the_call_that_caused_it():
    wrapper = RuntimeError("wrapped")
    wrapper.__cause__ = ValueError("boom")
    journal = started(task("0:0"))
    journal.add(Kind.RAISED, "0:0", BOOM)
    assert retry(journal, codec.dump_error(wrapper)).failed == [task("0:0")]


def test_when_the_workflows_own_code_raised_its_last_result_is_given_again():
    journal = started(task("0:0"))
    journal.add(Kind.RETURNED, "0:0")
    assert retry(journal).dump() == {"void": [2, 3], "carry": [2], "failed": []}


def test_a_result_that_the_code_refused_is_not_given_again():
    marker = Call("", "failure", "check", codec.fingerprint(BOOM), reference=REFUSED)
    journal = started(task("0:0"))
    journal.add(Kind.RETURNED, "0:0", then=[marker])
    assert retry(journal).dump() == {"void": [2, 3], "carry": [], "failed": [["0:0", "0:0"]]}


def test_a_call_that_the_failure_led_to_is_an_obstacle():
    journal = started(task("0:0"))
    journal.add(Kind.RAISED, "0:0", BOOM, then=[task("0:1", "refund")])
    journal.add(Kind.RETURNED, "0:1")
    assert retry(journal).obstacle == task("0:1", "refund")


@pytest.mark.parametrize("outcome", [Kind.RECEIVED, Kind.WITHDRAWN])
def test_a_wait_after_the_failure_is_an_obstacle_only_if_it_received(outcome):
    wait = Call("0:1", "wait", "inbox")
    journal = started(task("0:0"))
    journal.add(Kind.RAISED, "0:0", BOOM, then=[wait])
    journal.add(outcome, "0:1")
    assert retry(journal).obstacle == (wait if outcome is Kind.RECEIVED else None)


def test_a_sibling_that_was_interrupted_is_not_among_the_calls_to_repeat():
    journal = started(task("0.0:0"), task("0.1:0"), task("0.2:0"))
    journal.add(Kind.RAISED, "0.0:0", BOOM)
    journal.add(Kind.RAISED, "0.1:0", error("cut short", TaskInterrupted))
    journal.add(Kind.RAISED, "0.2:0", error("another"))
    assert [call.id for call in retry(journal).failed] == ["0.0:0", "0.2:0"]


def test_a_subgraph_that_was_live_at_the_failure_is_spawned_again():
    journal = started(Call("0.0:0", "spawn", "inner", reference=CONTINUABLE), task("0.1:0"))
    journal.add(Kind.SPAWNED, "0.0:0", ["child", False], then=[Call("0.0:1", "wait", "child")])
    journal.add(Kind.RAISED, "0.1:0", BOOM, then=[Call("0.0:2", "cancel", "child")])
    journal.add(Kind.RETURNED, "0.0:2")
    plan = retry(journal)
    assert (plan.void, plan.carry, plan.obstacle) == ([2, 3, 4, 5], [], None)


def test_undoing_a_cancellation_carries_what_finished_meanwhile():
    journal = started(task("0.0:0"), task("0.1:0"))
    journal.add(Kind.CANCEL_REQUESTED)
    journal.add(Kind.WITHDRAWN, "0.0:0")
    journal.add(Kind.RETURNED, "0.1:0")
    journal.add(Kind.CANCELLED)
    plan = rewind.before_cancellation(journal, "")
    assert (plan.void, plan.carry) == ([2, 3, 4, 5], [4])


@pytest.mark.parametrize(
    ("kind", "call", "is_carried"),
    [
        (Kind.RETURNED, "0:0", True),
        (Kind.RAISED, "0:0", True),
        (Kind.WITHDRAWN, "0:0", False),
        (Kind.TIME, "", False),
        (Kind.CANCEL_REQUESTED, "", True),
        (Kind.CANCEL_REQUESTED, "0:0/nested.0", False),
    ],
)
def test_redoing_an_entry_carries_only_what_would_not_happen_again(kind, call, is_carried):
    plan = rewind.redo(Journal().add(kind, call))
    assert (plan.void, plan.carry) == ([1], [1] * is_carried)


def test_rewinds_add_up():
    journal = started(task("0:0"))
    journal.add(Kind.HELD, data=rewind.redo(journal.add(Kind.RETURNED, "0:0")).dump())
    journal.add(Kind.FORKED, data=rewind.redo(journal.add(Kind.TIME)).dump())
    assert rewind.voided(journal) == ({2, 4}, {2})
    assert [entry.seq for entry in rewind.standing(journal)] == [0, 1, 3, 5]


@pytest.mark.parametrize(
    ("kind", "call", "machine"),
    [
        (Kind.RETURNED, "0.2:1", ""),
        (Kind.RETURNED, "0:0/body.0", None),
        (Kind.RAISED, "0:0/nested.0/0:3", "0:0/nested.0"),
        (Kind.TIME, "0:0/nested.0", "0:0/nested.0"),
        (Kind.ATTEMPT_FAILED, "0:0", None),
    ],
)
def test_an_entry_goes_to_the_machine_that_made_its_call(kind, call, machine):
    entry = Journal().add(kind, call)
    assert rewind.machine_of(entry) == machine
    assert rewind.feeds_machine(entry) == (machine is not None)
