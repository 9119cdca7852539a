"""What every long-term memory store does: items, filters, namespaces, ranking and expiry."""

import datetime
import itertools
import random
import threading

import anyio
import pytest
from langchain_core.embeddings import Embeddings

from tercet import InvalidArgument, UsageError
from tercet.graph import InMemorySaver
from tercet.store.base import BaseStore, GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from tercet.store.memory import InMemoryStore
from tests.graph.support import graph
from tests.support.waiting import until


def filled(store):
    for n in range(6):
        store.put(("users", "ab"[n % 2]), f"k{n}", {"n": n, "by": {"team": n % 3}, "xy": (n, 1)})
    store.put(("notes",), "k0", {"text": "no number"})
    return store


def keys(items):
    return [each.key for each in items]


def letters(texts):
    return [[text.count(letter) for letter in "xyz"] for text in texts]


def test_threads_share_it(make):
    def count(state, store):
        store.put(("visits",), str(state["x"]), {})
        return {"log": sorted(keys(store.search(("visits",))))}

    app = graph("> count", count=count).compile(InMemorySaver(), store=make())
    app.invoke({"x": 1}, {"thread_id": "1"})
    assert app.invoke({"x": 2}, {"thread_id": "2"})["log"] == ["1", "2"]


def test_search_filters_and_pages(make):
    store = filled(make())
    page = keys(store.search(("users",), limit=2, offset=2))
    assert page == (["k4", "k1"] if isinstance(store, InMemoryStore) else ["k3", "k2"])
    assert store.search(("user",)) == store.search(("users",), limit=0) == []
    for wanted, expected in [
        ({"n": {"$gte": 2, "$lt": 5}}, ["k2", "k3", "k4"]),
        ({"by": {"team": 1}, "n": {"$ne": 1}}, ["k4"]),
        ({"by.team": 2}, ["k2", "k5"]),
        ({"n": {"$gt": "4"}}, ["k5"]),
        ({"xy": [3, 1]}, ["k3"]),
        ({"text": {"$gt": "n"}}, ["k0"]),
    ]:
        assert sorted(keys(store.search((), filter=wanted))) == expected


def test_namespaces_are_listed_while_they_have_items(make):
    store = filled(make())
    assert store.list_namespaces(max_depth=1) == [("notes",), ("users",)]
    assert store.list_namespaces(prefix=("*", "b")) == [("users", "b")]
    store.delete(("notes",), "k0")
    assert store.list_namespaces(suffix=("notes",)) == []
    assert store.get(("notes",), "k0") is None


def test_listings_agree_with_a_plain_model(make, clock):
    chance, store = random.Random(1), make()
    paths = [path for depth in range(4) for path in itertools.product("ab", repeat=depth)]
    # The values are large enough that a namespace takes several pages.
    puts = [
        PutOp(path, str(n), {"text": "x" * 6000}, ttl=chance.choice([1, 1, None]))
        for path in paths[1:]
        for n in range(chance.choice([0, 1, 5]))
    ]
    store.batch(puts)
    clock.minutes = 2
    live = {put.namespace for put in puts if put.ttl is None}
    for prefix, last, depth in itertools.product(paths[:7], ["*", "a"], [None, 0, 1, 2]):
        found = {ns[:depth] for ns in live if ns[: len(prefix)] == prefix and last in ("*", ns[-1])}
        assert store.list_namespaces(prefix=prefix, suffix=(last,), max_depth=depth) == sorted(
            found
        )


def test_a_value_changes_only_by_put(make):
    store = filled(make())
    item = store.get(("users", "a"), "k0")
    item.value["by"]["team"] = 9
    assert store.get(("users", "a"), "k0").value["by"] == {"team": 0}
    store.put(item.namespace, item.key, item.value)
    changed = store.get(("users", "a"), "k0")
    assert (changed.value["by"], changed.created_at) == ({"team": 9}, item.created_at)
    assert changed.updated_at > item.updated_at


def test_any_text_is_a_label_or_a_key_and_values_keep_their_types(make):
    store, value = make(), {"on": datetime.date(2020, 1, 2), "tags": {"\0"}, "pair": (1, 2.5)}
    texts = ["a", "a/b", "a.b", "A", "%", "*", "!", "\0", "\ud800", "é", "e\u0301", "x" * 9000]
    store.batch(PutOp((text,), text, value | {"text": text}) for text in texts)
    for text in texts:
        (item,) = store.search((text,))
        assert item == store.get((text,), text)
        assert (item.namespace, item.key, item.value) == ((text,), text, value | {"text": text})
    assert store.list_namespaces() == sorted((text,) for text in texts)


def test_a_batch_reads_first_and_writes_all_or_nothing(make):
    store, here = make(), ("a",)
    ops = [PutOp(here, "k", {"n": 1}), GetOp(here, "k"), PutOp(here, "k", {"n": 2}), SearchOp(())]
    assert store.batch([*ops, ListNamespacesOp()]) == [None, None, None, [], []]
    with pytest.raises(TypeError):
        store.batch([PutOp(here, "k", None), PutOp(here, "bad", {"lock": threading.Lock()})])
    assert [each.value for each in store.search(())] == [{"n": 2}]


def test_a_query_ranks_by_the_nearest_embedded_part(make):
    store = make(index={"dims": 3, "embed": letters, "fields": ["text", "pages[*].title"]})
    store.put(("a",), "far", {"text": "zz", "other": "x"})
    store.put(("a",), "mixed", {"text": "xy", "kind": 1})
    store.put(("a", "b"), "paged", {"text": "y", "pages": [{"title": "z"}, {"title": "xxx"}]})
    store.put(("a",), "own", {"text": "x", "other": "xyy", "kind": 1}, index=["other"])
    store.put(("a",), "hidden", {"text": "x"}, index=False)
    store.put(("elsewhere",), "same", {"text": "x"})
    found = store.search(("a",), query="x")
    assert keys(found[:4]) == ["paged", "mixed", "own", "far"]
    assert [each.score for each in found[:4]] == pytest.approx([1, 0.5**0.5, 0.2**0.5, 0], abs=1e-6)
    unembedded = [("hidden", None)] if isinstance(store, InMemoryStore) else []
    assert [(each.key, each.score) for each in found[4:]] == unembedded
    assert keys(store.search(("a",), query="x", filter={"kind": 1}, offset=1)) == ["own"]
    store.put(("a", "b"), "paged", {"text": "y"})
    assert keys(store.search(("a",), query="x", limit=1)) == ["mixed"]


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("$", ['{"a": [1, "é"], "b": {"c": "x", "d": null}}']),
        ("a", ['[1, "é"]']),
        ("a[-1]", ["é"]),
        ("b.*", ["x"]),
        ("{a[0], b.c}", ["1", "x"]),
        ("a[2].missing", []),
    ],
)
def test_a_path_chooses_the_texts_to_embed(path, texts):
    seen = []
    store = InMemoryStore(index={"embed": lambda given: seen.extend(given) or letters(given)})
    store.put(("a",), "k", {"b": {"c": "x", "d": None}, "a": [1, "é"]}, index=[path])
    assert seen == texts


def test_with_no_index_a_query_ranks_by_shared_words(make):
    store = make()
    for text in ["Has a cat", "Likes green tea", "Tea at five"]:
        store.put(("a",), text, {"facts": [text]})
    assert keys(store.search((), query="Green TEA?")) == [
        "Likes green tea",
        "Tea at five",
        "Has a cat",
    ]


class Letters(Embeddings):
    def embed_documents(self, texts):
        return letters(texts)

    def embed_query(self, text):
        return letters([text])[0]


async def async_letters(texts):
    await anyio.sleep(0)
    return letters(texts)


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
@pytest.mark.sampled("make", "backend")
def test_the_async_methods_work_with_each_kind_of_embedding(make, backend):
    async def main(store):
        async with anyio.create_task_group() as group:
            for text in "xyz":
                group.start_soon(store.aput, ("a",), text, {"t": text})
        await store.adelete(("a",), "z")
        assert (await store.aget(("a",), "x")).value == {"t": "x"}
        assert await store.alist_namespaces() == [("a",)]
        return keys(await store.asearch(("a",), query="yyx"))

    for embed in [letters, async_letters, Letters()]:
        assert anyio.run(main, make(index={"embed": embed}), backend=backend) == ["y", "x"]
    with pytest.raises(UsageError, match="call `aput`"):
        make(index={"embed": async_letters}).put(("a",), "k", {})


def test_an_item_expires_unless_it_is_read(make, clock):
    store = make(ttl={"default_ttl": 10})
    for key in ["got", "found", "peeked", "untouched"]:
        store.put((key,), key, {})
    store.put(("kept",), "kept", {}, ttl=None)
    store.put(("brief",), "brief", {}, ttl=0.5)
    clock.minutes = 9
    assert store.get(("brief",), "brief") is None
    assert store.get(("got",), "got") and store.search(("found",))
    assert store.get(("peeked",), "peeked", refresh_ttl=False)
    clock.minutes = 11
    assert store.list_namespaces() == [("found",), ("got",), ("kept",)]
    assert sorted(keys(store.search((), refresh_ttl=False))) == ["found", "got", "kept"]
    assert (store.sweep_ttl(), store.sweep_ttl()) == (3, 0)
    clock.minutes = 20
    assert keys(store.search(())) == ["kept"]


def test_an_expired_item_can_stay_until_the_sweeper_comes(make, clock):
    settings = {"refresh_on_read": False, "omit_expired": False}
    store = make(ttl=settings)
    store.put(("a",), "k", {}, ttl=1)
    clock.minutes = 2
    assert store.get(("a",), "k")
    ended = store.start_ttl_sweeper(0.0001)
    anyio.run(until, lambda: not store.get(("a",), "k"))
    assert store.stop_ttl_sweeper() and ended.done()

    store = make(ttl=settings | {"sweep_interval_minutes": 0.0001})
    store.put(("a",), "k", {}, ttl=1)
    clock.minutes = 4
    anyio.run(until, lambda: not store.get(("a",), "k"))
    assert store.stop_ttl_sweeper()


def test_a_store_of_ones_own_needs_only_batch():
    class Logged(BaseStore):
        def batch(self, ops):
            return list(ops)

        async def abatch(self, ops):
            return list(ops)

    assert Logged().get(["a"], 1) == GetOp(("a",), "1", True)
    assert Logged().list_namespaces(suffix=("a",)).match_conditions == (("suffix", ("a",)),)
    with pytest.raises(NotImplementedError, match="Logged does not support a ttl"):
        Logged().put(("a",), "k", {}, ttl=1)


def embedding(vectors, **more):
    return InMemoryStore(index={"embed": lambda texts: vectors, **more}).put(("a",), "k", {})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda store: store.put("users", "k", {}), "tuple of non-empty strings"),
        (lambda store: store.batch([GetOp(("users", 7), "k")]), "tuple of non-empty strings"),
        (lambda store: store.put((), "k", {}), "cannot be empty"),
        (lambda store: store.put(("a",), "k", "text"), "is a dict"),
        (lambda store: store.put(("a",), "k", {}, ttl=-5), "minutes above 0"),
        (lambda store: store.put(("a",), "k", {}, index=["text"]), "made with no `index`"),
        (lambda store: store.search((), filter={"n": {"$in": [1]}}), r"no operator '\$in'"),
        (lambda store: store.search((), limit=-1), "limit is a whole number"),
        (lambda store: store.batch(["get"]), "A batch takes GetOp"),
        (lambda store: store.batch([ListNamespacesOp((MatchCondition("in", ()),))]), "match_type"),
        (lambda store: InMemoryStore(index={"dims": 3}), "needs 'embed'"),
        (lambda store: InMemoryStore(ttl={"default": 3}), "'default' in ttl"),
        (lambda store: embedding([[1]], fields="text"), "list of paths"),
        (lambda store: embedding([[1]], fields=["a[x]"]), "is not a path"),
        (lambda store: embedding([[1]], dims=2), "1 numbers, and 'dims' is 2"),
        (lambda store: embedding([[1], [2]]), "2 vectors for 1 texts"),
        (lambda store: embedding([1.0]), "a list of vectors"),
        (lambda store: embedding([[float("nan")]]), "NaN"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InvalidArgument, match=cause):
        call(InMemoryStore())
