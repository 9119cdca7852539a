"""Every store: reading, listing and purging."""

import pytest

from tercet._errors import RunNotFound
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    Append,
    Create,
    Document,
    ExpectHead,
    Post,
    Publish,
    Put,
    Status,
)
from tests.stores.shorthand import OTHER_LANE, add, apply, finish, get, ids, row, whole


def fill(store, id, **fields):
    add(store, id, **fields)
    apply(store, Append(id, 1, [f"{id}-e{n}" for n in range(1, 13)]), Put(f"of/{id}", "", run=id))
    apply(store, *(Publish(id, n, f"{id}-c{n}") for n in range(1, 13)))
    apply(store, *(Post(id, f"{id}-m{n}", 1, f"d{n}", "keep") for n in range(1, 13)))


def test_get_gives_the_runs_that_exist(store):
    rows = {f"r{n}": row(f"r{n}") for n in range(1100)}
    apply(store, *map(Create, rows.values()))
    assert store.get([]) == {}
    assert store.get(["r1", "nope", "r1"]) == {"r1": rows["r1"]}
    assert store.get({*rows, "nope"}) == rows


def test_a_missing_run_has_no_page(store):
    assert store.read("a") is None
    assert whole(store, "a") is None


@pytest.mark.parametrize("part", ["entries", "emits", "messages"])
def test_a_page_has_only_the_part_asked_for(store, part):
    for id in ("before", "a", "after"):
        fill(store, id)
    letter = {"entries": "e", "emits": "c", "messages": "m"}[part]
    for first, limit, numbers in [
        (0, None, range(1, 13)),
        (9, None, range(9, 13)),
        (9, 2, [9, 10]),
        (0, 2, [1, 2]),
        (12, 5, [12]),
        (13, None, []),
        (2**40, None, []),
        (1, 0, []),
    ]:
        page = store.read("a", limit=limit, **{part: first})
        assert page.row == get(store, "a")
        assert list(getattr(page, part)) == [(n, f"a-{letter}{n}") for n in numbers]
        assert len(page.entries) + len(page.emits) + len(page.messages) == len(numbers)


def test_the_limit_is_for_each_part(store):
    fill(store, "a")
    page = store.read("a", entries=1, emits=2, messages=3, limit=2)
    numbers = [[n for n, _ in part] for part in (page.entries, page.emits, page.messages)]
    assert numbers == [[1, 2], [2, 3], [3, 4]]


def test_the_last_entry_can_be_read_alone(store):
    fill(store, "a")
    add(store, "empty")
    fill(store, "b")
    assert list(store.read("a", entries=-1).entries) == [(12, "a-e12")]
    assert list(store.read("a", entries=-1, limit=5).entries) == [(12, "a-e12")]
    assert list(store.read("empty", entries=-1).entries) == []


def test_a_page_does_not_change_once_read(store):
    fill(store, "a")
    page = whole(store, "a")
    apply(store, Append("a", 13, ["e"]), Publish("a", 13, "c"), Post("a", "m", 1))
    assert len(page.entries) == len(page.emits) == len(page.messages) == page.row.mail == 12


def test_runs_come_newest_first_whatever_their_ids_and_times(store):
    apply(store, Create(row("m", created=5.0)), Create(row("z", created=5.0)))
    add(store, "a", created=1.0)
    apply(store, finish("m", at=99))
    assert ids(store.runs()) == ["a", "z", "m"]


def test_runs_are_filtered_and_paged(store):
    statuses = list(Status)
    rows = [
        row(
            f"r{n}",
            status=statuses[n % 7],
            key=[None, "k", "k2"][n % 3],
            parent=[None, "p"][n % 2],
            **({"lane": OTHER_LANE} if n % 5 < 2 else {}),
        )
        for n in range(60)
    ]
    apply(store, *map(Create, rows))
    filters = [{}, {"workflow": "train"}, {"key": "k"}, {"parent": "p"}]
    filters += [{"key": "k", "parent": "p", "workflow": "flow"}]
    filters += [{"workflow": "no"}, {"key": "no"}, {"parent": "no"}]
    for wanted in (None, [], LIVE, ENDED, [Status.HELD], [Status.WAITING, Status.FAILED]):
        for chosen in filters:
            expected = [
                r
                for r in reversed(rows)
                if (wanted is None or r.status in wanted)
                and chosen.get("workflow") in (None, r.lane.workflow)
                and chosen.get("key") in (None, r.key)
                and chosen.get("parent") in (None, r.parent)
            ]
            assert store.runs(statuses=wanted, **chosen) == expected
            paged, after = [], None
            while page := store.runs(statuses=wanted, **chosen, after=after, limit=7):
                assert len(page) == min(7, len(expected) - len(paged))
                paged += page
                after = page[-1].id
            assert paged == expected
    assert store.runs(limit=0) == []


def test_a_listing_continues_past_a_run_that_does_not_match(store):
    for id, key in [("a", "k"), ("b", None), ("c", "k")]:
        add(store, id, key=key)
    assert ids(store.runs(key="k", after="b")) == ["a"]


def test_listing_past_an_unknown_run_names_it(store):
    add(store, "a")
    with pytest.raises(RunNotFound, match="nope"):
        store.runs(after="nope")


def test_documents_are_found_by_plain_prefix_in_order(store):
    names = ["a", "a/", "a/B", "a/a", "a/é", "a/\U0010ffffz", "a0", "A/", "a%b", "a_", "a*", "[a]"]
    apply(store, *(Put(name, "x") for name in reversed(names)))
    for prefix in ["", "a", "a/", "a/é", "a/\U0010ffff", "a%", "a_", "a*", "[a]", "b"]:
        expected = sorted(name for name in names if name.startswith(prefix))
        assert store.documents(prefix) == [Document(name, "x", 1) for name in expected]


def test_purge_takes_only_runs_that_ended_before_the_time(store):
    for status in Status:
        add(store, status.value, status=status, updated=5.0)
    assert store.purge(5.0) == 0
    assert store.purge(5.5) == 3
    assert {r.status for r in store.runs()} == LIVE


@pytest.mark.parametrize("laggard", ["root", "child"])
def test_a_group_goes_whole_or_not_at_all(store, laggard):
    for id in ("root", "child", "other"):
        add(store, id, group="root")
        if id != laggard:
            apply(store, finish(id))
    assert store.purge(10) == store.purge(10, "root") == 0
    apply(store, finish(laggard, at=10))
    assert store.purge(10) == store.purge(10, "root") == 0
    assert store.purge(11) == 3
    assert store.runs() == []


def test_purge_can_keep_to_one_group(store):
    for id, group in [("a", "thread"), ("b", "thread"), ("c", "c"), ("d", "d")]:
        add(store, id, group=group, status=Status.COMPLETED)
    assert [store.purge(10, group) for group in ("a", "nope", "thread", "c")] == [0, 0, 2, 1]
    assert ids(store.runs()) == ["d"]


def test_purge_takes_everything_under_a_run_and_its_id_starts_afresh(store):
    fill(store, "before", key="shared", parent="p")
    fill(store, "a", key="k", parent="p")
    fill(store, "last", key="shared")
    apply(store, Put("free", ""), Put("moved", "", run="a"), Put("moved", "", run="before"))
    apply(store, finish("a"), finish("last"))
    kept = whole(store, "before")
    assert store.purge(10) == 2
    assert whole(store, "before") == kept
    assert [d.name for d in store.documents("")] == ["free", "moved", "of/before"]
    assert store.runs(key="k") == store.runs(statuses=ENDED) == []
    assert store.runs(parent="p") == store.runs(key="shared") == [kept.row]
    for id in ("a", "last"):
        apply(store, ExpectHead("k", None), Create(row(id)), Post(id, "new", 1, "d1", most=1))
        page = whole(store, id)
        assert [*page.entries, *page.emits, *page.messages] == [(1, "new")]


def test_purge_copes_with_many_groups(store):
    apply(store, *(Create(row(f"r{n}", status=Status.COMPLETED)) for n in range(1100)))
    assert store.purge(10) == 1100
    assert store.runs() == []
