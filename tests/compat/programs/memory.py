"""Long-term memory: LangGraph's own stores beside tercet's."""

import sqlite3
import time

from langgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    MatchCondition,
    PutOp,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langgraph.store.sqlite.aio import AsyncSqliteStore

from tests.compat.marks import asyncio_only, differs, outcome, raises


def letters(texts):
    return [[text.count(letter) + 0.1 for letter in "xyz"] for text in texts]


def both():
    """The SQLite store is in memory too, so it needs no closing."""
    on_sqlite = SqliteStore(sqlite3.connect(":memory:", isolation_level=None))
    on_sqlite.setup()
    return InMemoryStore(), on_sqlite


def keys(items):
    return [each.key for each in items]


def filters_and_namespaces():
    for store in both():
        for n in range(6):
            store.put(("users", "ab"[n % 2], "facts"), f"k{n}", {"n": n, "odd": n % 2 == 1})
        store.put(("user",), 7, {"n": 9})
        yield store.get(("user",), "7"), store.get(("user",), "k0")
        for wanted in [{"odd": True}, {"n": {"$gt": 1, "$lte": 4}}, {"n": {"$ne": 3}}, {"m": 1}]:
            yield sorted(keys(store.search(("users",), filter=wanted)))
        yield store.list_namespaces(), store.list_namespaces(max_depth=2, offset=1, limit=1)
        yield store.list_namespaces(prefix=("users", "*"), suffix=("b", "facts"))
        store.delete(("user",), "7")
        yield store.search(("user",))
        yield raises(InvalidNamespaceError, store.put, (), "k", {})


def batches():
    for store in both():
        store.put(("a",), "old", {"n": 0})
        listing = ListNamespacesOp((MatchCondition("prefix", ("a",)),))
        writes = [PutOp(("a", "b"), "new", {"n": 1}), PutOp(("a",), "old", None)]
        yield store.batch([*writes, GetOp(("a",), "old"), SearchOp(("a",)), listing])
        yield [sorted(each.dict()) for each in store.search(())], store.search(())


def semantic_search():
    index = {"dims": 3, "embed": letters, "fields": ["text", "pages[*].title"]}
    # LangGraph's SQLite index needs a Python that can load SQLite's extensions.
    store = InMemoryStore(index=index)
    store.put(("a",), "far", {"text": "zz"})
    store.put(("a",), "mixed", {"text": "xy", "kind": 1})
    store.put(("a", "b"), "paged", {"text": "y", "pages": [{"title": "z"}, {"title": "xxx"}]})
    store.put(("a",), "own", {"text": "x", "other": "xyy", "kind": 1}, index=["other"])
    store.put(("a",), "hidden", {"text": "x"}, index=False)
    for options in [{}, {"filter": {"kind": 1}}, {"limit": 2, "offset": 1}]:
        found = store.search(("a",), query="x", **options)
        yield [(each.key, each.score and round(each.score, 4)) for each in found]


@asyncio_only
async def an_async_store():
    async with AsyncSqliteStore.from_conn_string(":memory:", ttl={"default_ttl": 60}) as store:
        await store.setup()
        await store.start_ttl_sweeper()
        for text in "xyz":
            await store.aput(("a",), text, {"a": text})
        await store.adelete(("a",), "z")
        yield await store.aget(("a",), "x"), await store.alist_namespaces()
        yield keys(await store.asearch(("a",), filter={"a": "y"}))
        yield await store.sweep_ttl(), await store.stop_ttl_sweeper()


@differs("A store's `query`, with no index", langgraph=[["cat", "tea"]], tercet=[["tea", "cat"]])
def a_query_with_no_index():
    store = InMemoryStore()
    for text in ["cat", "tea"]:
        store.put(("a",), text, {"text": text})
    yield keys(store.search(("a",), query="tea"))


@differs("An item whose `ttl` has passed", langgraph=[["k"]], tercet=[[]])
def an_expired_item():
    _, store = both()
    store.put(("a",), "k", {}, ttl=1e-6)
    time.sleep(0.001)
    yield keys(store.search(("a",)))


@differs("A namespace label with a period", langgraph=["error"], tercet=[None])
def a_label_with_a_period():
    yield outcome(InMemoryStore().put, ("ada@example.com",), "k", {})


@differs("`put(index=[...])` on a store with no index", langgraph=[None], tercet=["error"])
def fields_to_embed_with_no_index():
    yield outcome(InMemoryStore().put, ("a",), "k", {"text": "x"}, index=["text"])
