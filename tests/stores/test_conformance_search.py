"""Priorities, lanes' versions, attributes and searches, on each store and through encryption."""

import base64
import math
import random

import pytest

from tercet.stores._protocol import (
    LIVE,
    WORK,
    Create,
    Fence,
    Move,
    SetAttributes,
    Status,
)
from tercet.stores._search import BLOCK_BITS
from tests.stores.shorthand import (
    LANE,
    OTHER_LANE,
    Listener,
    add,
    apply,
    attempt,
    claim,
    finish,
    get,
    ids,
    matches,
    row,
    take,
)

NEW_LANE = LANE._replace(version='v"2/ü')
OLD_KEY, NEW_KEY = (base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2))


def encrypted(store, *keys):
    pytest.importorskip("cryptography")
    from tercet.stores.encrypted import EncryptedStore

    return EncryptedStore(store, keys)


@pytest.fixture(params=["plain", "encrypted"])
def either(request, store):
    return store if request.param == "plain" else encrypted(store, OLD_KEY)


def test_a_claim_takes_the_highest_priority_that_is_due_and_then_the_earliest(either):
    add(either, "low", priority=-1000, wake_at=1)
    add(either, "later", wake_at=3, status=Status.WAITING)
    add(either, "sooner", wake_at=2, lane=OTHER_LANE)
    add(either, "not due", priority=1000, wake_at=200)
    add(either, "high", priority=9, wake_at=50)
    add(either, "higher", priority=10, wake_at=60, lane=OTHER_LANE)
    assert either.oldest_pending(0.5) is None
    assert either.oldest_pending(100) == get(either, "low")
    first = claim(either, limit=3)
    assert (ids(first.rows), first.next_wake) == (["higher", "high", "sooner"], 1)
    assert [each.priority for each in first.rows] == [10, 9, 0]
    rest = claim(either)
    assert (ids(rest.rows), rest.next_wake) == (["later", "low"], 200)


def test_a_moved_run_is_claimed_in_its_new_lane(either):
    add(either, "a", wake_at=1, priority=3)
    either.subscribe(heard := Listener())
    assert take(either, wanted=NEW_LANE.__eq__) == []
    apply(either, Move("a", NEW_LANE))
    assert heard.heard(WORK, "a")
    assert either.counts() == {(NEW_LANE, Status.PENDING): 1}
    assert take(either, wanted=LANE.__eq__) == []
    (taken,) = claim(either, wanted=NEW_LANE.__eq__).rows
    assert (taken.lane, taken.priority) == (NEW_LANE, 3)
    assert attempt(either, Move("b", NEW_LANE)) == "missing"


def test_attributes_keep_their_types_and_match_by_type(either):
    values = [True, 1, "1", "true", 0.1, 2**70, 2**70 + 1, -0.5, "", "ü'\"\0$j$" * 2000]
    for n, value in enumerate(values):
        assert add(either, f"r{n}", attributes={"x": value, "": 0}) == get(either, f"r{n}")
    for n, value in enumerate(values):
        assert ids(either.runs(attributes={"x": value, "": 0})) == [f"r{n}"]
    assert ids(either.runs(attributes={"x": 1.0})) == ["r1"]
    assert either.count(attributes={"": 0}) == len(values)
    assert either.count(attributes={"": False}) == either.count(attributes={"y": 1}) == 0


def test_attributes_are_replaced_undone_and_purged(either):
    add(either, "a", attributes={"kept": 1, "dropped": 1})
    apply(either, SetAttributes("a", {"kept": 1, "new": 1}))
    assert attempt(either, SetAttributes("a", {"undone": 1}), Fence("a", "x", 9)) == "fenced"
    assert attempt(either, SetAttributes("b", {})) == "missing"

    def found():
        names = ["kept", "dropped", "new", "undone"]
        return [name for name in names if either.count(attributes={name: 1})]

    assert found() == list(get(either, "a").attributes) == ["kept", "new"]
    apply(either, finish("a"))
    assert either.purge(10) == 1
    add(either, "a")
    assert (found(), get(either, "a").attributes) == ([], {})


def test_encrypted_attributes_are_hidden_and_found_after_a_rotation(store):
    secret = {"customer": "jane@example.com"}
    add(encrypted(store, OLD_KEY), "old", attributes=secret)
    both = encrypted(store, NEW_KEY, OLD_KEY)
    add(both, "new", attributes=secret)
    add(encrypted(store, OLD_KEY, NEW_KEY), "newest", attributes=secret)
    assert not any(word in repr(store.runs()) for word in ("customer", "jane"))
    assert store.count(attributes=secret) == 0
    assert ids(both.runs(attributes=secret)) == ["newest", "new", "old"]
    assert ids(both.runs(attributes=secret, after="newest", limit=1)) == ["new"]
    assert both.count(attributes=secret, prefix="new") == 2
    (unreadable,) = get(encrypted(store, NEW_KEY), "old").attributes.values()
    assert "Add that key" in unreadable.reason


def test_a_prefix_is_plain_text(store):
    names = ["a%", "a_", "ab", "A", "a\\", "a\U0010ffff", "a\U0010ffffb", "a", "b"]
    apply(store, *(Create(row(name)) for name in names))
    for prefix in names:
        assert ids(store.runs(prefix=prefix)) == [n for n in names[::-1] if n.startswith(prefix)]


def test_filters_combine_across_blocks_and_the_gaps_that_a_purge_leaves(store):
    draw, block = random.Random(0), 2**BLOCK_BITS
    rows = [
        row(
            f"{draw.choices('abc', [90, 9, 1])[0]}{n}",
            created=float(n if draw.random() < 0.98 else draw.randrange(4 * block)),
            updated=0.0 if block - 9 < n < 2 * block + 9 else 1.0,
            lane=draw.choices([LANE, OTHER_LANE], [50, 1])[0],
            status=draw.choices([Status.COMPLETED, Status.FAILED], [50, 1])[0],
            attributes={"even": n % 2 == 0, "tenant": n % 70},
        )
        for n in range(3 * block + 100)
    ]
    apply(store, *map(Create, rows))
    assert store.purge(0.5) > block
    rows = [each for each in reversed(rows) if each.updated]
    options = {
        "statuses": [[Status.COMPLETED], [Status.FAILED], LIVE],
        "workflow": ["flow", "train"],
        "attributes": [{"even": True}, {"tenant": 3}, {"even": False, "tenant": 3}],
        "prefix": ["a", "b", "c", "a30"],
        "since": [-math.inf, 500, 2500, 3100],
        "until": [math.inf, 600, 3000],
    }
    for _ in range(60):
        names = draw.sample(list(options), draw.randint(1, 3))
        filters = {name: draw.choice(options[name]) for name in names}
        expected = [each.id for each in rows if matches(each, **filters)]
        assert store.count(**filters) == len(expected), filters
        assert ids(store.runs(**filters, limit=150)) == expected[:150], filters
        at = draw.randrange(len(rows))
        older = [each.id for each in rows[at + 1 :] if matches(each, **filters)]
        assert ids(store.runs(**filters, after=rows[at].id, limit=20)) == older[:20], filters
