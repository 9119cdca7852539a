"""What is remembered of unfinished calls, given a journal."""

import pytest

from tercet import TaskInterrupted
from tercet._engine.state.call_records import CallRecords
from tercet._journal.entries import Call, Kind
from tests.support.journals import Journal, error, task

BOOM = error("boom")
NESTED = "0:0/nested.0"


@pytest.fixture
def journal():
    journal = Journal()
    journal.add(Kind.STARTED, then=[task("0:0")])
    return journal


def records_of(journal, **options):
    records = CallRecords("seed", **options)
    for entry in journal:
        records.absorb(entry)
    return records


def body_calls(journal, call_id, kind, data=None):
    journal.add(Kind.CALLED, call_id, then=[task(call_id)])
    return journal.add(kind, call_id, data)


def attempt_fails(journal):
    journal.add(Kind.ATTEMPT_FAILED, "0:0", [1, 50.0, BOOM, "0:0"])


def start_nested_workflow(journal):
    """It finishes one task, and begins a second."""
    journal.add(Kind.CALLED, NESTED, then=[Call(NESTED, "workflow", "nested")])
    return [
        journal.add(Kind.STARTED, NESTED, then=[task(f"{NESTED}/0:0")]),
        journal.add(Kind.RETURNED, f"{NESTED}/0:0", then=[task(f"{NESTED}/0:1")]),
    ]


def test_a_failed_attempt_gives_the_number_and_the_time_of_the_next(journal):
    journal.add(Kind.ATTEMPT_STARTED, "0:0")
    assert records_of(journal).find("0:0").begun
    attempt_fails(journal)
    record = records_of(journal).find("0:0")
    assert (record.attempt, record.retry_at, record.begun) == (2, 50.0, False)


def test_the_next_attempt_keeps_the_bodys_results_and_repeats_its_failed_calls(journal):
    good = body_calls(journal, "0:0/good.0", Kind.RETURNED, 1)
    bad = body_calls(journal, "0:0/bad.0", Kind.RAISED, BOOM)
    assert records_of(journal).find(bad.call).outcome is bad
    attempt_fails(journal)
    records = records_of(journal)
    assert records.find(good.call).outcome is good
    assert records.find(bad.call).outcome is None


def test_nothing_is_kept_of_a_task_that_has_succeeded(journal):
    start_nested_workflow(journal)
    body_calls(journal, f"{NESTED}/0:1/deep.0", Kind.RETURNED)
    attempt_fails(journal)
    assert len(records_of(journal).scopes) == 3
    journal.add(Kind.RETURNED, "0:0")
    assert NESTED not in records_of(journal).scopes
    assert records_of(journal).find("0:0") is records_of(journal).find(NESTED) is None


@pytest.mark.parametrize(("kind", "is_repeated"), [(ValueError, True), (TaskInterrupted, False)])
def test_a_keyed_task_that_failed_repeats_its_failed_calls_unless_interrupted(kind, is_repeated):
    journal = Journal()
    journal.add(Kind.STARTED, then=[task("0:0", scope="@key")])
    body_calls(journal, "@key/bad.0", Kind.RAISED, BOOM)
    journal.add(Kind.RAISED, "0:0", error("failed", kind))
    assert (records_of(journal).find("@key/bad.0").outcome is None) == is_repeated


def test_only_a_person_may_repeat_an_interrupted_at_most_once_call(journal):
    call = "0:0/charge.0"
    journal.add(Kind.CALLED, call, then=[task(call)])
    journal.add(Kind.ATTEMPT_STARTED, call)
    for _ in range(2):
        journal.add(Kind.RAISED, call, error("cut short", TaskInterrupted))
        attempt_fails(journal)
        assert records_of(journal).find(call).begun
    journal.add(Kind.RAISED, call, error("cut short", TaskInterrupted))
    journal.add(Kind.RETRIED, data={"void": [], "carry": [], "failed": [["0:0", "0:0"]]})
    assert not records_of(journal).find(call).begun


def test_a_nested_workflow_that_failed_continues_from_before_its_failure(journal):
    before = start_nested_workflow(journal)
    journal.add(Kind.RAISED, f"{NESTED}/0:1", BOOM)
    journal.add(Kind.RAISED, NESTED, BOOM)
    attempt_fails(journal)
    record = records_of(journal).find(NESTED)
    assert (record.entries, record.outcome, record.spent) == (before, None, False)


def test_a_nested_workflow_that_has_cleaned_up_cannot_continue(journal):
    start_nested_workflow(journal)
    refund = task(f"{NESTED}/0:2", "refund")
    journal.add(Kind.RAISED, f"{NESTED}/0:1", BOOM, then=[refund])
    last = journal.add(Kind.RETURNED, refund.id)
    journal.add(Kind.RAISED, NESTED, BOOM)
    attempt_fails(journal)
    record = records_of(journal).find(NESTED)
    assert (record.entries, record.spent, record.obstacle) == ([], True, (refund, last.seq))


@pytest.mark.parametrize("version", [1, 2])
def test_a_cancelled_nested_workflow_continues_except_in_version_1(journal, version):
    before = start_nested_workflow(journal)
    journal.add(Kind.CANCEL_REQUESTED, NESTED)
    journal.add(Kind.WITHDRAWN, f"{NESTED}/0:1")
    journal.add(Kind.WITHDRAWN, NESTED)
    records = records_of(journal, version=version)
    record = records.find(NESTED)
    assert (record.entries, record.spent) == (([], True) if version == 1 else (before, False))
    assert not records.cancelled


def test_dependants_are_the_live_children_that_are_not_detached(journal):
    journal.add(Kind.SPAWNED, "0:1", ["attached", False])
    journal.add(Kind.SPAWNED, "0:2", ["detached", True])
    journal.add(Kind.SPAWNED, "0:3", ["ended", False])
    journal.add(Kind.CHILD_ENDED, "", ["ended", "completed", None])
    assert records_of(journal).dependants == {"attached"}


def test_a_carried_outcome_is_kept_until_it_is_given_again(journal):
    records = records_of(journal)
    result = journal.add(Kind.RETURNED, "0:0", 7)
    records.absorb_void(result, carried=True)
    records.absorb_void(journal.add(Kind.SPAWNED, "0:1", ["child", False]), carried=False)
    assert (records.carried, records.replaced) == ({"0:0": result}, {"0:1": "child"})
    records.absorb(journal.add(Kind.RETURNED, "0:0", 7))
    assert records.carried == {}


def test_a_fork_has_its_own_seed_and_has_begun_no_attempt(journal):
    journal.add(Kind.ATTEMPT_STARTED, "0:0")
    journal.add(Kind.FORKED, data={"void": [], "carry": [], "failed": [], "seed": "new"})
    records = records_of(journal)
    assert (records.seed, records.find("0:0").begun, records.retried) == ("new", False, False)
