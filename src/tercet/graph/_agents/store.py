"""`InMemoryStore`: what agents remember across threads. It lasts as long as the process."""

from __future__ import annotations

import copy
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import attrs

from tercet._errors import InvalidArgument
from tercet._forks import fork_safe
from tercet.graph._types import refuse_unsupported

Namespace = tuple[str, ...]
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    f"${name}": getattr(operator, name.replace("te", "e"))
    for name in ("eq", "ne", "gt", "gte", "lt", "lte")
}


@attrs.frozen
class Item:
    namespace: Namespace
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    #: Always None: there is no search by meaning.
    score: float | None = None

    def dict(self) -> Any:
        times = {name: getattr(self, name).isoformat() for name in ("created_at", "updated_at")}
        return {"namespace": list(self.namespace), "key": self.key, "value": self.value, **times}


def _namespace(given: Sequence[str]) -> Namespace:
    if not isinstance(given, (tuple, list)) or not all(isinstance(x, str) and x for x in given):
        raise InvalidArgument(
            f'A namespace is a tuple of non-empty strings, such as ("users", "7"); got {given!r}.'
        )
    return tuple(given)


def _matches(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Mapping):
        return bool(value == wanted)
    if not any(key.startswith("$") for key in wanted):
        return isinstance(value, Mapping) and all(
            _matches(value.get(key), each) for key, each in wanted.items()
        )
    for name in wanted.keys() - _COMPARISONS:
        raise InvalidArgument(f"A filter has no operator {name!r}. It has {list(_COMPARISONS)}.")
    try:
        return all(_COMPARISONS[name](value, bound) for name, bound in wanted.items())
    except TypeError:
        # The item lacks the field, or holds something of another kind there.
        return False


def _starts_with(labels: Sequence[str], pattern: Sequence[str]) -> bool:
    return len(labels) >= len(pattern) and all(
        wanted in ("*", label) for label, wanted in zip(labels, pattern, strict=False)
    )


def _async(method: Callable[..., Any]) -> Any:
    async def call(self: InMemoryStore, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, method.__name__)(*args, **kwargs)

    call.__doc__ = f"The async form of `{method.__name__}`."
    return call


class InMemoryStore:
    """A place for agents to keep dicts across a graph's threads, for as long as the process lasts.

    Pass it to `compile(store=...)`. Each item has a namespace, which is a tuple of strings, and a
    key. Values are copied in and out, and the methods are thread-safe. Each method has an async
    form whose name starts with `a`.

    Example::

        from tercet.graph import InMemoryStore

        store = InMemoryStore()
        store.put(("users", "ada"), "drink", {"likes": "tea"})
        assert store.get(("users", "ada"), "drink").value == {"likes": "tea"}
        assert [item.key for item in store.search(("users",))] == ["drink"]
    """

    def __init__(self, **unsupported: Any) -> None:
        refuse_unsupported("InMemoryStore", unsupported)
        self._items: dict[Namespace, dict[str, Item]] = {}
        self._lock = fork_safe(threading.Lock())

    def put(
        self, namespace: Namespace, key: str, value: Mapping[str, Any] | None, **unsupported: Any
    ) -> None:
        """Set the item with this `namespace` and `key` to `value`. A value of None deletes it.

        Raises:
            InvalidArgument: The namespace is empty or is not a tuple of strings, or the value is
                not a dict.
        """
        refuse_unsupported("InMemoryStore.put", unsupported)
        namespace, key, now = _namespace(namespace), str(key), datetime.now(UTC)
        if not namespace:
            raise InvalidArgument("An item's namespace cannot be empty.")
        if not isinstance(value, Mapping | None):
            raise InvalidArgument(f"An item's value is a dict; got {value!r:.80}.")
        kept = None if value is None else copy.deepcopy(dict(value))
        with self._lock:
            items = self._items.setdefault(namespace, {})
            if kept is not None:
                created = items[key].created_at if key in items else now
                items[key] = Item(namespace, key, kept, created, now)
            else:
                items.pop(key, None)
            if not items:
                del self._items[namespace]

    def delete(self, namespace: Namespace, key: str) -> None:
        """Delete the item with this `namespace` and `key`, if there is one."""
        self.put(namespace, key, None)

    def get(self, namespace: Namespace, key: str) -> Item | None:
        """Return the item with this `namespace` and `key`, or None.

        An item has `value`, `namespace`, `key`, `created_at` and `updated_at`.
        """
        return copy.deepcopy(self._items.get(_namespace(namespace), {}).get(str(key)))

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
    ) -> list[Item]:
        """Return the items in some namespaces, optionally filtered by their values.

        Args:
            namespace_prefix: Search the namespaces that start with these labels.
            query: Accepted as in LangGraph, and ignored: there is no search by meaning.
            filter: Fields that an item's value must have, as in `{"likes": "tea"}` or `{"age":
                {"$gte": 18}}`. The operators are `$eq`, `$ne`, `$gt`, `$gte`, `$lt` and `$lte`.
            limit: The most items to return.
            offset: How many matching items to skip first.
        """
        prefix = _namespace(namespace_prefix)
        with self._lock:
            found = [
                item
                for namespace, items in self._items.items()
                if namespace[: len(prefix)] == prefix
                for item in items.values()
                if _matches(item.value, filter or {})
            ]
        return copy.deepcopy(found[offset : offset + limit])

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """Return the namespaces that have items, in sorted order.

        Args:
            prefix: Only namespaces that start with these labels. `"*"` stands for any label.
            suffix: Only namespaces that end with these labels. `"*"` stands for any label.
            max_depth: Cut each namespace to this many labels, and drop duplicates.
            limit: The most namespaces to return.
            offset: How many namespaces to skip first.
        """
        start, end = _namespace(prefix or ()), _namespace(suffix or ())[::-1]
        with self._lock:
            found = {
                each[:max_depth]
                for each in self._items
                if _starts_with(each, start) and _starts_with(each[::-1], end)
            }
        return sorted(found)[offset : offset + limit]

    aput = _async(put)
    adelete = _async(delete)
    aget = _async(get)
    asearch = _async(search)
    alist_namespaces = _async(list_namespaces)
