"""Every store, plain and encrypted: reading in pages, and listing all that a store holds."""

import base64

import pytest

from tercet.stores import _paging
from tercet.stores._paging import each_document, message_ids, pages
from tercet.stores._protocol import (
    Append,
    Consume,
    Document,
    Fence,
    JournalDropped,
    Post,
    Publish,
    Put,
    Remember,
    Trim,
)
from tercet.stores.encrypted import EncryptedStore
from tests.stores.shorthand import add, apply, attempt, finish, get, whole

PARTS = ["entries", "emits", "messages"]
#: Three fill a page, encrypted or not.
ITEMS = [(n, f"{n:01000}") for n in range(1, 11)]


@pytest.fixture(params=["plain", "encrypted"])
def store(request, reopen, monkeypatch):
    monkeypatch.setattr(_paging, "PAGE_BYTES", 3000)
    monkeypatch.setattr(_paging, "PAGE_IDS", 50)
    key = base64.b64encode(bytes(32)).decode()
    store = reopen() if request.param == "plain" else EncryptedStore(reopen(), key)
    fill(store)
    return store


def fill(store, **fields):
    add(store, "a", **fields)
    apply(store, Append("a", 1, [text for _, text in ITEMS]))
    apply(store, *(Publish("a", n, text) for n, text in ITEMS))
    apply(store, *(Post("a", text, 1) for _, text in ITEMS))


@pytest.mark.parametrize("part", PARTS)
def test_a_page_ends_with_the_item_that_fills_it(store, part):
    first, last = (store.read_page("a", **{part: start}) for start in (0, 9))
    assert (getattr(first, part), first.cut) == (ITEMS[:3], True)
    assert (getattr(last, part), last.cut) == (ITEMS[8:], False)


def test_an_item_larger_than_a_page_comes_whole(store):
    large = "x" * 10_000
    apply(store, Append("a", 11, [large, large]))
    assert store.read_page("a", entries=11).entries == [(11, large)]
    last = store.read_page("a", entries=-1)
    assert (last.entries, last.cut) == ([(12, large)], False)


@pytest.mark.parametrize("limit", [None, 0, 2, 3, 4, 7, 99])
def test_a_read_joins_its_pages(store, limit):
    page = store.read("a", entries=0, emits=3, messages=6, limit=limit)
    assert [list(getattr(page, part)) for part in PARTS] == [ITEMS[n:][:limit] for n in (0, 2, 5)]
    assert (page.row, page.cut) == (get(store, "a"), False)
    assert store.read("a", entries=-1, messages=0).entries == ITEMS[-1:]


def test_a_missing_run_has_no_pages(store):
    assert list(pages(store, "nope", entries=0)) == []


def test_pages_add_up_to_the_run_as_of_the_last_one(store):
    reading = pages(store, "a", entries=0, emits=0, messages=0)
    found = [next(reading)]
    apply(store, Append("a", 11, ["e"]), Publish("a", 11, "c"), Post("a", "m", 1))
    apply(store, Consume("a", [2, 5]), finish("a"))
    found += reading
    assert [page.cut for page in found] == [True, True, True, False]
    assert found[-1].row == get(store, "a")
    assert [[item for page in found for item in getattr(page, part)] for part in PARTS] == [
        [*ITEMS, (11, "e")],
        [*ITEMS, (11, "c")],
        [item for item in [*ITEMS, (11, "m")] if item[0] not in (2, 5)],
    ]


@pytest.mark.parametrize("below", [2, 4, 11, 12])
def test_a_restart_between_pages_is_noticed(store, below):
    reading = pages(store, "a", entries=0)
    next(reading)
    apply(store, Append("a", 11, ["new"]), Trim("a", below))
    with pytest.raises(JournalDropped, match="restarted"):
        next(reading)


def test_dropping_entries_that_were_not_asked_for_does_no_harm(store):
    reading = pages(store, "a", entries=5)
    found = [next(reading)]
    apply(store, Trim("a", 5))
    assert [entry for page in [*found, *reading] for entry in page.entries] == ITEMS[4:]


@pytest.mark.parametrize("reused", [False, True])
def test_a_purge_between_pages_is_noticed(store, reused):
    reading = pages(store, "a", emits=0)
    next(reading)
    apply(store, finish("a"))
    store.purge(10)
    if reused:
        fill(store, created=20.0)
    with pytest.raises(JournalDropped, match="purged"):
        next(reading)


def test_a_read_starts_again_after_a_restart(store, monkeypatch):
    read_page, restarts = store.read_page, [[Append("a", 11, ["new"]), Trim("a", 11)]]

    def read_then_restart(run, **parts):
        page = read_page(run, **parts)
        store.write(restarts)
        restarts.clear()
        return page

    monkeypatch.setattr(store, "read_page", read_then_restart)
    assert whole(store, "a").entries == [(11, "new")]


def test_a_write_is_seen_after_a_page_that_was_cut(store):
    assert store.read_page("a", entries=0, emits=0, messages=0).cut
    apply(store, finish("a"))
    assert get(store, "a").status == "completed"


def test_message_ids_are_listed_in_pages_and_restored(store):
    posted = {"", "é\U0010ffff", *(f"id {n}" for n in range(600))}
    apply(store, *(Post("a", "m", 1, each) for each in posted))
    assert len(store.list_message_ids("a").items) < 100
    assert set(message_ids(store, "a")) == posted
    add(store, "b")
    assert list(message_ids(store, "b")) == list(message_ids(store, "nope")) == []
    apply(store, Remember("b", ["id 1", "id 1"]), Remember("b", list(posted)), Remember("b", []))
    assert set(message_ids(store, "b")) == posted
    assert attempt(store, Post("b", "m", 1, "id 7")) == "duplicate"
    assert get(store, "b").mail == 0


def test_a_refused_batch_remembers_nothing(store):
    assert attempt(store, Remember("nope", ["x"])) == "missing"
    apply(store, Remember("a", ["kept"]))
    assert attempt(store, Remember("a", ["kept", "x"]), Fence("a", "other", 9)) == "fenced"
    assert list(message_ids(store, "a")) == ["kept"]


def test_documents_are_listed_in_pages_with_their_runs(store):
    documents = [Document(f"d/{n:02}", text, 1, "a" if n % 2 else None) for n, text in ITEMS]
    apply(store, Put("c", ""), Put("z", ""), *(Put(d.name, d.text, run=d.run) for d in documents))
    assert store.list_documents("d/").items == documents[:3]
    assert store.documents("d/") == documents
    assert list(each_document(store)) == [Document("c", "", 1), *documents, Document("z", "", 1)]


def test_a_page_of_documents_has_the_size_and_the_start_that_are_asked_for(store):
    apply(store, *(Put(f"d/{name}", "x" * 1000) for name in "aceg"), Put("e", ""))
    page = store.list_documents("d/", "d/b", 1500)
    assert ([each.name for each in page.items], page.cursor) == (["d/c", "d/e"], "d/e")
    assert [each.name for each in store.list_documents("d/", "d/e", 1500).items] == ["d/g"]
