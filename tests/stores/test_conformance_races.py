"""Every store: threads that race, on shared store objects and on separate ones."""

import pytest

from tercet.stores._protocol import (
    Append,
    Consume,
    Create,
    ExpectHead,
    Fence,
    Post,
    Publish,
    Put,
    Status,
    Update,
)
from tests.stores.shorthand import (
    add,
    apply,
    attempt,
    claim,
    finish,
    get,
    let_lease_run_out,
    race,
    row,
    take,
    whole,
)

THREADS = 4


@pytest.fixture
def stores(store, reopen):
    return [store, reopen()] * (THREADS // 2)


def test_one_creator_wins_each_id(stores):
    def create(me):
        return [attempt(stores[me], Create(row(f"r{n}", fingerprint=str(me)))) for n in range(20)]

    for n, outcomes in enumerate(zip(*race(THREADS, create), strict=True)):
        assert outcomes.count("exists") == THREADS - 1
        assert get(stores[0], f"r{n}").fingerprint == str(outcomes.index(None))


def test_a_head_moves_from_each_run_once(stores):
    def extend(me):
        for n in range(10):
            while True:
                head = next((r.id for r in stores[me].runs(key="k", limit=1)), None)
                new = row(f"{me}-{n}", key="k", parent=head)
                if attempt(stores[me], ExpectHead("k", head), Create(new)) is None:
                    break

    race(THREADS, extend)
    chain = stores[0].runs(key="k")
    assert len(chain) == 10 * THREADS
    assert [r.parent for r in chain] == [*(r.id for r in chain[1:]), None]


def test_versions_lose_no_increment(stores):
    apply(stores[0], Put("count", "0"))

    def count(me):
        for _ in range(10):
            while True:
                (now,) = stores[me].documents("count")
                if attempt(stores[me], Put("count", str(int(now.text) + 1), now.version)) is None:
                    break

    race(THREADS, count)
    assert stores[0].documents("count")[0].text == str(10 * THREADS)


def test_posts_are_numbered_without_gaps_and_deduplicated(stores):
    add(stores[0], "a")
    add(stores[0], "small")

    def post(me):
        for n in range(20):
            attempt(stores[me], Post("a", str(n), 1, dedupe=str(n)))
            attempt(stores[me], Post("small", "m", 1, most=7))

    race(THREADS, post)
    assert list(whole(stores[0], "a").messages) == [(n + 1, str(n)) for n in range(20)]
    assert len(whole(stores[0], "small").messages) == 7


def test_batches_that_cross_both_go_through(stores):
    add(stores[0], "a")
    add(stores[0], "b")

    def post(me):
        for _ in range(10):
            apply(stores[me], *(Post(id, "m", 1) for id in ("ab", "ba")[me % 2]))

    race(THREADS, post)
    assert get(stores[0], "a").mail == get(stores[0], "b").mail == 10 * THREADS


def test_each_run_is_claimed_once_and_a_dead_worker_reaped_once(stores):
    names = [f"r{n}" for n in range(60)]
    for name in names[:10]:
        add(stores[0], name, owner="dead", status=Status.RUNNING)
    apply(stores[0], *(Create(row(name, wake_at=1)) for name in names[10:]))
    let_lease_run_out(stores[0], "dead")

    def drain(me):
        mine = []
        while more := take(stores[me], f"w{me}", limit=3):
            mine += more
        return mine

    taken = race(THREADS, drain)
    assert sorted(id for mine in taken for id in mine) == sorted(names)
    rows = stores[0].get(names)
    assert all(rows[id].owner == f"w{me}" for me, mine in enumerate(taken) for id in mine)
    assert [(rows[id].epoch, rows[id].crashes) for id in names] == [(2, 1)] * 10 + [(1, 0)] * 50


def test_a_post_that_races_a_release_always_wakes_the_run(stores):
    for n in range(20):
        id = f"r{n}"
        add(stores[0], id, owner="w")
        sides = [Post(id, "m", 5), Update(id, Status.WAITING, 5, release=True)]
        race(2, lambda me, sides=sides: apply(stores[me], sides[me]))
        assert take(stores[0]) == [id]


def test_a_run_that_joins_a_key_as_its_holder_ends_becomes_due(stores):
    add(stores[0], "r0", key="k")
    for n in range(1, 20):
        sides = [finish(f"r{n - 1}"), Create(row(f"r{n}", key="k", wake_at=1))]
        race(2, lambda me, sides=sides: apply(stores[me], sides[me]))
        assert take(stores[0]) == [f"r{n}"]


def test_a_fence_that_races_a_takeover_lets_nothing_in_after_it(stores):
    add(stores[0], "a", owner="w")
    let_lease_run_out(stores[0], "w")

    def side(me):
        if me:
            while not claim(stores[me]).rows:
                pass
            return len(whole(stores[me], "a").entries)
        seq = 0
        while attempt(stores[me], Fence("a", "w", 0), Append("a", seq, ["e"])) is None:
            seq += 1
        return seq

    written, seen_by_heir = race(2, side)
    assert written == seen_by_heir


def test_a_purge_that_races_a_revival_takes_the_group_whole_or_not_at_all(stores):
    for n in range(15):
        group = f"g{n}"
        members = [f"{group}-{part}" for part in "abc"]
        apply(stores[0], *(Create(row(id, group=group, status=Status.FAILED)) for id in members))
        revive = [Fence(members[1], None, 0), Update(members[1], Status.PENDING, 3, release=True)]

        def side(me, revive=revive):
            return attempt(stores[me], *revive) if me else stores[me].purge(10)

        outcome = race(2, side)
        assert (*outcome, len(stores[0].get(members))) in [(3, "fenced", 0), (0, None, 3)]


def test_a_page_is_one_snapshot(stores):
    add(stores[0], "a")
    steps = 60

    def side(me):
        if me == 0:
            for n in range(1, steps + 1):
                parts = [Append("a", n, ["e"]), Publish("a", n, "c"), Post("a", "m", 1)]
                apply(stores[me], *parts, Consume("a", [n - 1]))
            return
        n = 0
        while n < steps:
            page = whole(stores[me], "a")
            n = page.row.mail
            assert len(page.entries) == len(page.emits) == n
            assert list(page.messages) == [(n, "m")] * (n > 0)

    race(3, side)
