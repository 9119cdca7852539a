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

    return call


class InMemoryStore:
    """Dicts, each under a namespace and a key. They are copied in and out; any thread may call."""

    def __init__(self, **unsupported: Any) -> None:
        refuse_unsupported("InMemoryStore", unsupported)
        self._items: dict[Namespace, dict[str, Item]] = {}
        self._lock = fork_safe(threading.Lock())

    def put(
        self, namespace: Namespace, key: str, value: Mapping[str, Any] | None, **unsupported: Any
    ) -> None:
        """Set an item, or with None delete it."""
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
        self.put(namespace, key, None)

    def get(self, namespace: Namespace, key: str) -> Item | None:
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
        """The items under a prefix that pass `filter`. With no index, `query` changes nothing."""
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
        """In sorted order. In `prefix` and `suffix`, "*" stands for any label."""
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
