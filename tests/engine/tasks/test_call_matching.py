from tercet._engine.state.call_records import CallRecords
from tercet._engine.tasks.call_matching import CallMatcher
from tercet._journal.commands import After, Wait
from tercet._journal.entries import Entry, Kind

SCOPE = "0:1"


def sleep(seconds):
    return Wait("sleep", None, conditions=[After(seconds)])


def attempt(records):
    return CallMatcher(records, SCOPE, records.scopes.get(SCOPE, {}), journal_version=2)


def first_attempt(*commands, sequential=True):
    """The records of an attempt that made these calls, and the calls' ids."""
    records, ids = CallRecords("seed"), []
    matcher = attempt(records)
    for seq, command in enumerate(commands, 1):
        call_id, record = matcher.claim(command, sequential, None)
        assert record is None
        records.absorb(Entry(seq, Kind.CALLED, 1, 1, seq, call_id, None, [command.record(call_id)]))
        ids.append(call_id)
    return records, ids


def test_calls_in_sequence_are_recognised_by_occurrence():
    records, ids = first_attempt(sleep(1), sleep(2))
    matcher = attempt(records)
    claims = [matcher.claim(sleep(seconds), True, None) for seconds in (7, 8, 9)]
    assert [call_id for call_id, record in claims if record is not None] == ids
    assert claims[2][0] not in ids and matcher.left_to_claim == 0


def test_calls_from_branches_are_recognised_in_any_order():
    records, ids = first_attempt(sleep(1), sleep(2), sequential=False)
    matcher = attempt(records)
    assert [matcher.claim(sleep(seconds), False, None)[0] for seconds in (2, 1)] == ids[::-1]


def test_a_cancelled_call_leaves_its_id_to_the_next_like_it():
    matcher = attempt(CallRecords("seed"))
    first, _ = matcher.claim(sleep(1), True, None)
    second, _ = matcher.claim(sleep(1), True, None)
    matcher.cancelled(first)
    assert matcher.claim(sleep(1), True, None)[0] == first
    assert matcher.claim(sleep(1), True, None)[0] not in (first, second)
