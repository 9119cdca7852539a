"""Every store: which runs are due, who gets them, and what becomes of a dead worker's."""

import time

import pytest
from attrs import evolve

from tercet.stores import _fairness
from tercet.stores._protocol import ENDED, Append, Fence, Lease, Post, Retire, Status, Take, Update
from tests.stores.shorthand import (
    HOUR,
    LANE,
    OTHER_LANE,
    add,
    apply,
    attempt,
    claim,
    finish,
    get,
    ids,
    let_lease_run_out,
    take,
)
from tests.support.servers import wait_until


def test_an_empty_store_has_nothing_to_claim(store):
    claimed = claim(store)
    assert (list(claimed.rows), claimed.next_wake) == ([], None)


def test_a_claim_changes_only_the_owner_and_the_epoch(store):
    created = add(store, "a", wake_at=100.0, epoch=4, status=Status.WAITING, crashes=1)
    expected = evolve(created, owner="me", epoch=5)
    assert list(claim(store, now=100.0).rows) == [expected]
    assert get(store, "a") == expected
    assert take(store) == take(store, "other") == []


@pytest.mark.parametrize("before", [{}, {"wake_at": 1}, {"owner": "other"}])
def test_a_run_can_be_taken_whether_or_not_it_is_due(store, before):
    created = add(store, "a", **before)
    apply(store, Fence("a", created.owner, created.epoch), Lease("w", HOUR), Take("a", "w"))
    assert get(store, "a") == evolve(created, owner="w", epoch=created.epoch + 1)
    assert take(store) == []
    apply(store, Retire("other"))
    assert get(store, "a").owner == "w"
    apply(store, Retire("w"))
    assert get(store, "a").owner is None


def test_runs_that_lack_more_than_time_are_not_due_and_set_no_wake(store):
    add(store, "no wake")
    add(store, "owned", wake_at=1, owner="w")
    add(store, "unwanted", wake_at=1, lane=OTHER_LANE)
    add(store, "first", key="k")
    add(store, "queued", key="k", wake_at=1)
    for status in (Status.HELD, *ENDED):
        add(store, status.value, wake_at=1, status=status)
    claimed = claim(store, wanted=LANE.__eq__)
    assert (list(claimed.rows), claimed.next_wake) == ([], None)


def test_the_earliest_come_first_across_lanes_and_ties_go_to_the_oldest(store):
    for n, (id, wake_at) in enumerate([("e", 5), ("z", 2), ("a", 2), ("m", 2), ("f", 1)]):
        add(store, id, wake_at=wake_at, lane=[LANE, OTHER_LANE][n % 2])
    add(store, "later", wake_at=100.5, lane=OTHER_LANE)
    add(store, "latest", wake_at=200)
    turns = [claim(store, limit=limit) for limit in (0, 2, 2, 9, 9)]
    assert [(ids(turn.rows), turn.next_wake) for turn in turns] == [
        ([], 1),
        (["f", "z"], 2),
        (["a", "m"], 5),
        (["e"], 100.5),
        ([], 100.5),
    ]


def take_postponing(store, *runs, limit=100, now=100.0):
    """Claim, and postpone the fair keys of these runs."""
    postponed = {get(store, id).fair_key for id in runs}
    return ids(store.claim(Lease("me", HOUR), now, LANE.__eq__, limit, postponed=postponed).rows)


def test_postponed_keys_go_last_and_the_others_take_turns_by_priority(store):
    for n, id in enumerate(["a1", "a2", "b1", "b2", "b3", "c1", "a3"]):
        add(store, id, wake_at=n, fair_key=id[0] * 2, priority=int(id == "a3"))
    add(store, "low", wake_at=0, fair_key="dd", priority=-1)
    add(store, "later", wake_at=200, fair_key="ee")
    add(store, "unwanted", wake_at=0, fair_key="ff", lane=OTHER_LANE)
    add(store, "woken", wake_at=8, fair_key="aa", epoch=2)
    add(store, "keyless", wake_at=9)
    turns = [take_postponing(store, "a1", limit=limit) for limit in (0, 4, 4, 9, 9, 9)]
    assert turns == [
        [],
        ["b1", "c1", "woken"],
        ["b2", "b3", "keyless"],
        ["low"],
        ["a3", "a1", "a2"],
        [],
    ]


def test_a_claim_that_looks_at_only_some_keys_comes_to_each_of_them(store, monkeypatch):
    monkeypatch.setattr(_fairness, "MOST_KEYS", 4)
    backlog = [add(store, f"{n:x}", wake_at=0, fair_key=f"{n:x}").id for n in range(16) if n != 9]
    add(store, "other", wake_at=1, fair_key="9")
    add(store, "second", wake_at=2, fair_key="9")
    for n in range(30):
        add(store, f"more{n}", wake_at=0, fair_key=f"{n % 9}")
    turns = [take_postponing(store, *backlog, limit=1, now=100 + n) for n in range(25)]
    assert ["other"] in turns
    assert ["second"] in turns


def test_unwanted_lanes_do_not_use_up_the_limit(store):
    for n in range(5):
        add(store, f"other{n}", wake_at=1, lane=OTHER_LANE)
    add(store, "mine", wake_at=2)
    assert take(store, limit=1, wanted=LANE.__eq__) == ["mine"]


def test_a_lane_made_elsewhere_is_noticed(store, reopen):
    add(store, "a", wake_at=1)
    assert take(store) == ["a"]
    add(reopen(), "b", wake_at=1, lane=OTHER_LANE)
    assert take(store) == ["b"]


def test_a_claim_can_keep_to_one_group(store):
    add(store, "outside", wake_at=1)
    add(store, "root", wake_at=3)
    add(store, "child", wake_at=2, group="root")
    add(store, "unwanted", wake_at=2, group="root", lane=OTHER_LANE)
    add(store, "sleeper", wake_at=500, group="root")
    assert take(store, group="child") == take(store, group="nope") == []
    assert take(store, group="root", wanted=lambda lane: False) == []
    claimed = claim(store, group="root", wanted=LANE.__eq__)
    assert (ids(claimed.rows), claimed.next_wake) == (["child", "root"], 500)


def test_a_message_makes_a_waiting_run_due(store):
    add(store, "a", status=Status.WAITING, wake_at=500)
    assert take(store) == []
    apply(store, Post("a", "m", 50))
    assert take(store) == ["a"]


def test_runs_with_one_key_take_turns_in_order_of_creation(store):
    add(store, "over", key="k", status=Status.COMPLETED)
    for id, wake_at in [("z", 9), ("m", 5), ("b", 3), ("a", 1)]:
        add(store, id, key="k", wake_at=wake_at, lane=OTHER_LANE if id == "z" else LANE)
    assert take(store, wanted=LANE.__eq__) == []
    assert take(store) == ["z"]
    apply(store, Update("z", Status.HELD, 2, release=True), finish("b"))
    assert take(store) == []
    apply(store, finish("z"))
    assert take(store) == ["m"]
    apply(store, finish("m"))
    assert take(store) == ["a"]


def test_a_revived_run_takes_its_old_place_in_the_queue(store):
    for id in "abcd":
        add(store, id, key="k", wake_at=1, status=Status.PENDING if id in "bc" else Status.FAILED)
    for id in "da":
        apply(store, Update(id, Status.PENDING, 3, release=True, wake_at=3))
    for id in "abcd":
        assert take(store) == [id]
        apply(store, finish(id))


@pytest.mark.parametrize("crashed", [True, False])
def test_a_lost_workers_runs_are_freed(store, reopen, crashed):
    rows = [
        add(store, status.value, owner="w", status=status, epoch=2, crashes=1, wake_at=500)
        for status in (Status.RUNNING, Status.PENDING, Status.WAITING, Status.HELD)
    ]
    bystander = add(store, "bystander", owner="v", status=Status.RUNNING)
    if crashed:
        let_lease_run_out(store, "w")
        assert take(reopen(), wanted=lambda lane: False, limit=0, group="nope") == []
    else:
        apply(store, Retire("w"), Retire("unknown"))
    freed = [evolve(row, owner=None, epoch=3, wake_at=0) for row in rows]
    freed[0] = evolve(freed[0], status=Status.PENDING, crashes=2 if crashed else 1)
    assert [get(store, row.id) for row in (*rows, bystander)] == [*freed, bystander]
    assert store.runs(statuses=[Status.RUNNING]) == [bystander]
    assert take(store) == ["running", "pending", "waiting"]


def test_a_worker_that_lost_its_lease_cannot_commit(store, reopen):
    add(store, "a", owner="w", status=Status.RUNNING)
    let_lease_run_out(store, "w")
    (taken,) = claim(reopen()).rows
    assert (taken.owner, taken.epoch, taken.crashes) == ("me", 2, 1)
    assert attempt(store, Lease("w", HOUR), Fence("a", "w", 0), Append("a", 0, ["e"])) == "fenced"


def test_a_forgotten_worker_can_come_back(store, reopen):
    other = reopen()
    add(store, "a", owner="w")
    let_lease_run_out(store, "w")
    assert take(other) == ["a"]
    add(store, "b", owner="w")
    assert take(other) == []


def test_a_late_renewal_counts_if_nobody_noticed(store, reopen):
    created = add(store, "a", owner="w")
    let_lease_run_out(store, "w")
    apply(store, Lease("w", HOUR))
    assert take(reopen()) == []
    assert get(store, "a") == created


def test_a_worker_does_not_count_itself_dead(store):
    created = add(store, "a", owner="me")
    let_lease_run_out(store, "me")
    assert take(store, "me") == []
    assert get(store, "a") == created


def test_a_claim_that_finds_nothing_does_not_even_renew(store):
    add(store, "a", owner="w")
    let_lease_run_out(store, "w")
    assert take(store, "w") == []
    assert take(store, "me") == ["a"]


def test_leases_run_on_the_stores_clock(store, reopen):
    other = reopen()
    add(store, "a", wake_at=1)
    add(store, "b", owner="lasting")
    started = time.monotonic()
    assert ids(store.claim(Lease("w", 0.15), 100, lambda lane: True, 1).rows) == ["a"]
    assert wait_until(lambda: take(other, now=1e12), "the lease to run out") == ["a"]
    assert time.monotonic() - started > 0.14
