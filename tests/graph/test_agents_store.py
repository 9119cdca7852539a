"""`InMemoryStore`."""

import pytest
import trio

from tercet import InvalidArgument
from tercet.graph import InMemoryStore
from tests.graph.support import graph


@pytest.fixture
def store():
    store = InMemoryStore()
    for n in range(6):
        store.put(("users", "ab"[n % 2]), f"k{n}", {"n": n, "by": {"team": n % 3}})
    store.put(("notes",), "k0", {"text": "no number"})
    return store


def keys(items):
    return [each.key for each in items]


def test_threads_share_it(store, saver):
    def count(state, store):
        store.put(("visits",), str(state["x"]), {})
        return {"log": keys(store.search(("visits",)))}

    app = graph("> count", count=count).compile(saver, store=store)
    app.invoke({"x": 1}, {"thread_id": "1"})
    assert app.invoke({"x": 2}, {"thread_id": "2"})["log"] == ["1", "2"]


def test_search_filters_and_pages(store):
    assert keys(store.search(("users",), limit=2, offset=2)) == ["k4", "k1"]
    assert keys(store.search((), filter={"n": {"$gte": 2, "$lt": 5}})) == ["k2", "k4", "k3"]
    assert keys(store.search((), filter={"by": {"team": 1}, "n": {"$ne": 1}})) == ["k4"]


def test_namespaces_are_listed_while_they_have_items(store):
    assert store.list_namespaces(max_depth=1) == [("notes",), ("users",)]
    assert store.list_namespaces(prefix=("*", "b")) == [("users", "b")]
    trio.run(store.adelete, ("notes",), "k0")
    assert store.list_namespaces(suffix=("notes",)) == []
    assert store.get(("notes",), "k0") is None


def test_a_value_changes_only_by_put(store):
    item = store.get(("users", "a"), "k0")
    item.value["by"]["team"] = 9
    assert store.get(("users", "a"), "k0").value["by"] == {"team": 0}
    store.put(item.namespace, item.key, item.value)
    changed = store.get(("users", "a"), "k0")
    assert (changed.value["by"], changed.created_at) == ({"team": 9}, item.created_at)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda store: store.put("users", "k", {}), "tuple of non-empty strings"),
        (lambda store: store.put((), "k", {}), "cannot be empty"),
        (lambda store: store.put(("a",), "k", "text"), "is a dict"),
        (lambda store: store.put(("a",), "k", {}, ttl=5), "'ttl'"),
        (lambda store: store.search((), filter={"n": {"$in": [1]}}), r"no operator '\$in'"),
        (lambda store: InMemoryStore(index={"dims": 3}), "'index'"),
    ],
)
def test_bad_input_is_named(store, call, cause):
    with pytest.raises(InvalidArgument, match=cause):
        call(store)
