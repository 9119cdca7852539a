"""Every store: batches too large for one request, and batches that the store cannot apply."""

import pytest

from tercet._errors import StoreError
from tercet.stores._network import sizes
from tercet.stores._paging import message_ids
from tercet.stores._protocol import (
    WORK,
    Append,
    BatchesRejected,
    Create,
    Fence,
    Lease,
    Post,
    Publish,
    Put,
    Remember,
    Trim,
)
from tests.stores.shorthand import HOUR, Listener, add, apply, attempt, finish, ids, row, whole

TEXTS = [f"{n:02000}" for n in range(12)]


@pytest.fixture(params=["in one request", "in parts"])
def store(request, reopen, monkeypatch):
    if request.param == "in parts":
        monkeypatch.setattr(sizes, "REQUEST_SIZE", 6000)
    store = reopen()
    add(store, "a")
    apply(store, Append("a", 0, ["first"]))
    return store


def large_batch():
    return [
        *(Lease("w", HOUR), Create(row("b", wake_at=1)), Append("a", 1, TEXTS), Trim("a", 1)),
        *(Publish("a", n, text) for n, text in enumerate(TEXTS)),
        *(Remember("a", TEXTS), Put("doc", TEXTS[0]), finish("a")),
    ]


def test_a_large_batch_is_applied_in_order_among_small_ones(store):
    heard = Listener()
    store.subscribe(heard)
    batches = [[Post("a", "m", 1)], large_batch(), [Post("a", "m", 1)], [Post("b", "m", 1)]]
    assert store.write(batches) == [None, None, "ended", None]
    page = whole(store, "a")
    assert (page.entries, page.emits) == (list(enumerate(TEXTS, 1)), list(enumerate(TEXTS)))
    assert set(message_ids(store, "a")) == set(TEXTS)
    assert heard.heard("a", "b", WORK)


def test_a_large_batch_that_is_refused_or_fails_at_its_end_changes_nothing(store):
    before = whole(store, "a")
    assert attempt(store, *large_batch(), Fence("a", "other", 7)) == "fenced"
    with pytest.raises(StoreError):
        apply(store, *large_batch(), Publish("a", 3, "again"))
    assert (whole(store, "a"), ids(store.runs()), store.documents("")) == (before, ["a"], [])
    assert list(message_ids(store, "a")) == []


def results_of(store, batches):
    with pytest.raises(BatchesRejected) as caught:
        store.write(batches)
    return ["error" if isinstance(each, StoreError) else each for each in caught.value.results]


@pytest.mark.parametrize("place", [0, 3, 7])
def test_a_bad_batch_fails_alone_and_the_others_apply_once(store, place):
    add(store, "b")
    batches = [[Post("b", f"m{n}", 1)] for n in range(7)]
    batches.insert(place, [Post("b", "lost", 1), Append("a", 0, ["a number used twice"])])
    expected = [None] * 7
    expected.insert(place, "error")
    assert results_of(store, [*batches, [Create(row("b"))]]) == [*expected, "exists"]
    assert [text for _, text in whole(store, "b").messages] == [f"m{n}" for n in range(7)]
    assert whole(store, "a").entries == [(0, "first")]


def test_a_run_gets_no_entries_after_ones_that_failed(store):
    batches = [[Append("a", 0, ["e", "f"])], [Append("a", 2, ["g"])], [Post("a", "m", 1)]]
    assert results_of(store, batches) == ["error", "error", None]
    assert whole(store, "a").entries == [(0, "first")]


def test_a_name_that_cannot_be_stored_fails_alone(store_url, opened):
    store = opened(store_url)
    batches = [[Create(row(name))] for name in ("a", "\ud800", "b")]
    assert results_of(store, batches) == [None, "error", None]
    assert ids(store.runs()) == ["b", "a"]
