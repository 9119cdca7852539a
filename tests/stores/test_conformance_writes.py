"""Every store: batches, and what each operation does."""

import pytest
from attrs import evolve

from tercet.stores import open_store
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    Append,
    Consume,
    Create,
    Document,
    ExpectHead,
    ExpectMail,
    Fence,
    Lane,
    Lease,
    Post,
    Publish,
    Put,
    Retire,
    Status,
    Store,
    Trim,
    Update,
)
from tests.stores.shorthand import HOUR, add, apply, attempt, finish, get, row, take, whole


def test_a_store_says_what_it_is_and_how_to_reach_it(store):
    assert isinstance(store, Store)
    assert store.medium in ("memory", "disk", "network")
    assert (store.url is None) == (store.medium == "memory")
    if store.url is not None:
        created = add(store, "a")
        other = open_store(store.url, create=False)
        try:
            assert get(other, "a") == created
        finally:
            other.close()


def test_data_outlives_closing_even_twice(store, reopen):
    created = add(store, "a")
    store.close()
    store.close()
    assert get(reopen(), "a") == created


def test_a_run_is_created_exactly_as_given(store, reopen):
    created = add(
        store,
        "a",
        lane=Lane("q", "w", "top"),
        group="g",
        fingerprint="abc",
        created=1_700_000_000.1234567,
        updated=0.1 + 0.2,
        key="k",
        parent="p",
        status=Status.WAITING,
        wake_at=4_000_000_000.000001,
        owner="w",
        epoch=7,
        crashes=2,
        mail=5,
        seen=3,
        detail="waits for tea",
    )
    assert get(reopen(), "a") == created
    assert get(store, "a").status is Status.WAITING


@pytest.mark.parametrize("name", ["007", "1e3", "é 世界 🙂", "a:b{c}'\"%_*\\\n", "世" * 500])
def test_names_are_kept_exactly(store, name):
    lane = Lane(name, name, name)
    created = add(store, name, lane=lane, key=name, parent=name, owner=name, detail=name)
    apply(store, Post(name, "m", 1, dedupe=name), Put(name, "d", run=name))
    assert store.runs(key=name, parent=name, workflow=name) == [evolve(created, mail=1)]
    assert store.documents(name) == [Document(name, "d", 1, name)]
    assert attempt(store, Post(name, "m", 1, dedupe=name)) == "duplicate"
    apply(store, Retire(name))
    assert take(store, wanted=lane.__eq__, group=name) == [name]


def test_texts_are_opaque(store):
    texts = ["", "007", "null", "".join(map(chr, range(1, 128))), "x" * 1_000_000]
    add(store, "a")
    apply(store, Append("a", 1, texts))
    for number, text in enumerate(texts, 1):
        apply(store, Publish("a", number, text), Post("a", text, 1), Put(f"d{number}", text))
    page = whole(store, "a")
    assert list(page.entries) == list(page.emits) == list(page.messages) == [*enumerate(texts, 1)]
    assert [document.text for document in store.documents("")] == texts


def test_an_id_is_created_once(store):
    first = add(store, "a")
    assert attempt(store, Create(row("a", fingerprint="other"))) == "exists"
    assert attempt(store, Create(row("b")), Create(row("b"))) == "exists"
    assert store.runs() == [first]


def test_nothing_to_write_is_fine(store):
    assert store.write([]) == []
    assert store.write([[], []]) == [None, None]
    created = add(store, "a")
    apply(store, Append("a", 0, []), Consume("a", []))
    assert (whole(store, "a").row, list(whole(store, "a").entries)) == (created, [])


def test_a_write_that_need_not_wait_goes_through(store):
    assert store.write([[Create(row("a"))]], wait=False) == [None]
    assert get(store, "a") == row("a")


@pytest.mark.parametrize("neighbours", [False, True])
def test_a_refused_batch_leaves_no_trace(store, neighbours):
    add(store, "a", owner="w", key="k", status=Status.RUNNING)
    add(store, "next", key="k", wake_at=1)
    apply(store, Append("a", 0, ["e0", "e1"]), Post("a", "m1", 1), Put("kept", "v1"))
    before = whole(store, "a")
    doomed = [
        Append("a", 2, ["e2"]),
        Create(row("b", lane=Lane("new", "new", "new"), key="k2", wake_at=1)),
        Trim("a", 1),
        Publish("a", 1, "chunk"),
        Post("a", "m2", 1, dedupe="d"),
        Consume("a", [1]),
        Put("kept", None),
        Put("new", "v1"),
        Retire("w"),
        Lease("w", 0.001),
        finish("a"),
        Fence("a", "nobody", 0),
    ]
    if neighbours:
        batches = [[Create(row("x")), Append("x", 0, ["x0"])], doomed, [Append("x", 1, ["x1"])]]
        assert store.write(batches) == [None, "fenced", None]
        assert list(whole(store, "x").entries) == [(0, "x0"), (1, "x1")]
    else:
        assert attempt(store, *doomed) == "fenced"
    assert whole(store, "a") == before
    assert get(store, "b") is None
    assert store.documents("") == [Document("kept", "v1", 1)]
    assert take(store) == []
    apply(store, Fence("a", "w", 0), ExpectHead("k2", None), Post("a", "m2", 1, "d", most=2))


def test_entries_of_a_refused_batch_do_not_ride_with_the_next(store):
    add(store, "a")
    batches = [
        [Append("a", 0, ["first"])],
        [Append("a", 1, ["refused"]), Fence("a", "w", 0)],
        [Append("a", 1, ["second"])],
    ]
    assert store.write(batches) == [None, "fenced", None]
    assert list(whole(store, "a").entries) == [(0, "first"), (1, "second")]


def test_an_operation_sees_those_before_it(store):
    batches = [
        [Lease("w", HOUR), Create(row("a", owner="w", key="k")), Fence("a", "w", 0)],
        [ExpectHead("k", "a"), Post("a", "m", 5), ExpectMail("a", 1), Consume("a", [1])],
        [Append("a", 0, ["e0", "e1"]), Trim("a", 1), Put("d", "1", 0), Put("d", "2", 1)],
        [finish("a"), Fence("a", None, 1)],
        [Fence("a", "w", 0)],
        [Post("a", "late", 6)],
    ]
    assert store.write(batches) == [None, None, None, None, "fenced", "ended"]
    page = whole(store, "a")
    assert (list(page.entries), list(page.messages)) == ([(1, "e1")], [])


def test_hundreds_of_batches_are_judged_one_by_one(store):
    names = [f"r{n}" for n in range(230)]
    apply(store, Lease("w", HOUR), *(Create(row(name, owner="w")) for name in names))
    batches = [[Fence(id, "w", n % 3), Append(id, 0, [id])] for n, id in enumerate(names)]
    assert store.write(batches) == ["fenced" if n % 3 else None for n in range(230)]
    for n, id in enumerate(names):
        assert list(store.read(id, entries=0).entries) == ([] if n % 3 else [(0, id)])


def test_a_fence_needs_the_run_its_owner_and_its_epoch(store):
    add(store, "a", owner="w", epoch=3)
    add(store, "free")
    for wrong in [("a", "w", 2), ("a", "w", 4), ("a", "v", 3), ("a", None, 3), ("free", "w", 0)]:
        assert attempt(store, Fence(*wrong), Append(wrong[0], 0, ["e"])) == "fenced"
    assert attempt(store, Fence("gone", None, 0), Append("gone", 0, ["e"])) == "fenced"
    apply(store, Fence("a", "w", 3), Append("a", 0, ["to a"]))
    apply(store, Fence("free", None, 0), Append("free", 0, ["to free"]))
    apply(store, Fence("a", "w", 3), Append("free", 1, ["under a's fence"]))
    assert list(whole(store, "a").entries) == [(0, "to a")]
    assert list(whole(store, "free").entries) == [(0, "to free"), (1, "under a's fence")]


def test_expect_mail_needs_the_run_and_its_count(store):
    assert attempt(store, ExpectMail("a", 0)) == "changed"
    add(store, "a")
    apply(store, ExpectMail("a", 0), Post("a", "m", 1), Consume("a", [1]))
    assert [attempt(store, ExpectMail("a", n)) for n in range(3)] == ["changed", None, "changed"]


def test_the_head_is_the_newest_run_with_the_key_live_or_not(store):
    assert attempt(store, ExpectHead("k", "z")) == "changed"
    apply(store, ExpectHead("k", None))
    add(store, "z", key="k", created=9.0)
    add(store, "a", key="k", created=1.0, status=Status.FAILED)
    add(store, "elsewhere", key="k2")
    heads = [attempt(store, ExpectHead("k", id)) for id in ("a", "z", "elsewhere", None)]
    assert heads == [None, "changed", "changed", "changed"]
    assert store.purge(10) == 1
    apply(store, ExpectHead("k", "z"))


def test_a_missing_run_takes_no_writes(store):
    writes = [Append("a", 0, ["e"]), Trim("a", 1), Publish("a", 1, "c"), Consume("a", [1])]
    assert store.write([[op] for op in [*writes, finish("a")]]) == ["missing"] * 5
    add(store, "a")
    page = whole(store, "a")
    assert (page.row, list(page.entries), list(page.emits)) == (row("a"), [], [])


def test_entries_keep_their_numbers_through_gaps_and_trims(store):
    for id in ("before", "a", "after"):
        add(store, id)
        apply(store, Append(id, 0, ["e0", "e1"]), Append(id, 9, ["e9", "e10"]))
    apply(store, Trim("a", 0), Trim("a", 1))
    assert list(whole(store, "a").entries) == [(1, "e1"), (9, "e9"), (10, "e10")]
    apply(store, Trim("a", 2**31), Append("a", 2**31, ["fresh"]))
    assert list(whole(store, "a").entries) == [(2**31, "fresh")]
    assert len(whole(store, "before").entries) == len(whole(store, "after").entries) == 4


def test_cursors_are_exact_up_to_63_bits(store):
    cursors = [0, 9, 10, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1]
    add(store, "a")
    apply(store, *(Publish("a", cursor, "same") for cursor in cursors))
    for at, cursor in enumerate(cursors):
        assert list(store.read("a", emits=cursor).emits) == [(c, "same") for c in cursors[at:]]


def test_messages_are_numbered_on_from_mail_and_consumed_singly(store):
    add(store, "a")
    apply(store, *(Post("a", text, 1) for text in "xyx"))
    apply(store, Consume("a", [3, 1, 3, 99]), Consume("a", [1]), Post("a", "z", 1))
    page = whole(store, "a")
    assert (page.row.mail, list(page.messages)) == (4, [(2, "y"), (4, "z")])
    add(store, "b", mail=7)
    apply(store, Post("b", "m", 1))
    assert list(whole(store, "b").messages) == [(8, "m")]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("strict", ["missing", "duplicate", "ended", "full", "ended"]),
        ("keep", ["missing", "duplicate", "full", "full", None]),
        ("lenient", [None] * 5),
    ],
)
def test_a_post_is_checked_in_order(store, mode, expected):
    for id in ("ended", "live"):
        add(store, id)
        apply(store, Post(id, "first", 1, dedupe="d"))
    apply(store, finish("ended"))
    posts = [
        Post("gone", "m", 0, "d", mode, most=0),
        Post("ended", "m", 0, "d", mode, most=1),
        Post("ended", "m", 0, "new", mode, most=1),
        Post("live", "m", 0, "new", mode, most=1),
        Post("ended", "m", 0, "new", mode),
    ]
    assert store.write([[post, Put(f"after{n}", "")] for n, post in enumerate(posts)]) == expected
    assert len(store.documents("after")) == expected.count(None)
    assert get(store, "ended").mail == (2 if mode == "keep" else 1)
    assert get(store, "live") == row("live", mail=1, wake_at=1)
    apply(store, Post("live", "m", 1, "new", mode))
    assert list(whole(store, "live").messages) == [(1, "first"), (2, "m")]


def test_a_dedupe_holds_within_one_run_even_once_read(store):
    add(store, "a")
    add(store, "b")
    assert attempt(store, Post("a", "m", 1, "d"), Post("a", "m", 1, "d")) == "duplicate"
    apply(store, Post("a", "m", 1, "d"), Consume("a", [1]), Post("b", "m", 1, "d"))
    assert attempt(store, Post("a", "m", 1, "d")) == "duplicate"


def test_an_inbox_has_room_again_once_consumed(store):
    add(store, "a")
    post = Post("a", "m", 1, most=2)
    assert store.write([[post]] * 3) == [None, None, "full"]
    apply(store, Update("a", Status.WAITING, 2, seen=2))
    assert attempt(store, post) == "full"
    apply(store, Consume("a", [2, 2, 50]))
    assert store.write([[post]] * 2) == [None, "full"]


def test_a_post_wakes_a_live_run_with_no_owner(store):
    cases = [({"wake_at": None}, 5), ({"wake_at": 9}, 5), ({"wake_at": 0}, 0)]
    cases += [({"status": status}, 5) for status in LIVE]
    cases += [({"status": status}, None) for status in ENDED]
    cases += [({"owner": "w", "wake_at": 9}, 9), ({"owner": "w"}, None)]
    for n, (fields, wake_at) in enumerate(cases):
        created = add(store, f"r{n}", **fields)
        apply(store, Post(created.id, "m", 5, mode="keep"))
        assert get(store, created.id) == evolve(created, mail=1, wake_at=wake_at)


def test_an_update_without_release_keeps_the_owner_and_the_wake(store):
    created = add(store, "a", owner="w", epoch=2, wake_at=3, mail=9)
    apply(store, Update("a", Status.RUNNING, 7, detail="d", seen=4, crashes=1))
    changed = evolve(created, status=Status.RUNNING, updated=7, detail="d", seen=4, crashes=1)
    assert get(store, "a") == changed
    apply(store, Update("a", Status.WAITING, 8))
    assert get(store, "a") == evolve(created, status=Status.WAITING, updated=8)


def test_a_release_loses_no_wake_up(store):
    cases = [(2, None, None), (2, 50, 50), (1, None, 7), (1, 50, 7), (1, 4, 4), (1, 0, 0)]
    for n, (seen, asked, wake_at) in enumerate(cases):
        id = f"r{n}"
        add(store, id, owner="w", epoch=2, wake_at=3)
        apply(store, Post(id, "m", 5), Post(id, "m", 5))
        apply(store, Update(id, Status.WAITING, 7, seen=seen, release=True, wake_at=asked))
        assert get(store, id) == row(
            id, status=Status.WAITING, updated=7, epoch=3, mail=2, seen=seen, wake_at=wake_at
        )


def test_an_ended_run_can_be_made_live_again(store):
    add(store, "a", owner="w")
    apply(store, finish("a", status=Status.FAILED))
    apply(store, Fence("a", None, 1), Update("a", Status.PENDING, 3, release=True, wake_at=3))
    assert store.purge(100) == 0
    assert store.runs(statuses=[Status.FAILED]) == []
    assert take(store) == ["a"]


def test_documents_count_their_versions(store):
    assert attempt(store, Put("d", "x", version=1)) == "changed"
    apply(store, Put("d", "one", version=0), Put("d", "two"), Put("d", "three", version=2))
    stale = [Put("d", "x", 0), Put("d", "x", 2), Put("d", None, 4)]
    assert store.write([[put] for put in stale]) == ["changed"] * 3
    assert store.documents("d") == [Document("d", "three", 3)]
    apply(store, Put("d", None, version=3), Put("d", None), Put("d", None, version=0))
    assert store.documents("") == []
    apply(store, Put("d", "again", version=0))
    assert store.documents("d") == [Document("d", "again", 1)]


def test_a_new_document_can_start_at_any_version(store):
    apply(store, Put("d", "one", first_version=2**40), Put("d", "two", 2**40, first_version=5))
    assert [each.version for each in store.documents("d")] == [2**40 + 1]
