"""Workers that take the same runs share the polling for schedules and deadlines."""

import itertools
from types import SimpleNamespace

import pytest

from tercet._engine.worker.shared_poll import SharedPoll


def times_of_polls(listed, live):
    """Each live worker looks for work every half second, for 20 seconds."""
    ids, now, times = [f"worker {n}" for n in range(listed)], 0, []
    access = SimpleNamespace(clock=lambda: now, loop=SimpleNamespace(time=lambda: now))
    polls = [
        SharedPoll(access, SimpleNamespace(peers=[*{*ids} - {each}]), each, 0.5)
        for each in ids[:live]
    ]
    for tick in range(40):
        now = tick / 2
        times += [now for poll in polls if poll.begin()]
    # Each polls once as it opens.
    assert times[:live] == [0] * live
    return times[live:]


def longest_gap(times):
    return max(b - a for a, b in itertools.pairwise(times))


@pytest.mark.parametrize(("workers", "polls"), [(1, 39), (3, 39), (8, 78)])
def test_live_workers_leave_no_turn_out_and_poll_little_more_than_one(workers, polls):
    times = times_of_polls(workers, workers)
    assert (len(times), longest_gap(times)) == (polls, 0.5)


def test_the_last_worker_of_a_large_fleet_still_polls_every_two_seconds():
    assert longest_gap(times_of_polls(50, 1)) == 2
