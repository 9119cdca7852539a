"""A long-term memory store that lasts as long as the process."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from tercet.store._records import Address, ItemRecord, RecordStore
from tercet.store.base import IndexConfig, NamespacePath, Result, TTLConfig

__all__ = ["InMemoryStore"]


class InMemoryStore(RecordStore):
    """A `BaseStore` in this process's memory. Its values may hold anything that can be copied.

    Without a query, a search gives the oldest namespace first, and the oldest item in each.

    Args:
        index: How to embed items for semantic search.
        ttl: When items expire.

    Example::

        from tercet.store.memory import InMemoryStore

        store = InMemoryStore()
        store.put(("users", "ada"), "drink", {"likes": "tea"})
        assert [item.value for item in store.search(("users",))] == [{"likes": "tea"}]
    """

    _lists_unembedded = True

    def __init__(self, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None) -> None:
        super().__init__(index, ttl)
        self._records: dict[NamespacePath, dict[str, ItemRecord]] = {}

    async def _call(self, function: Callable[[], list[Result]]) -> list[Result]:
        return function()

    def _dump(self, value: dict[str, Any]) -> Any:
        return copy.deepcopy(value)

    def _load(self, record: ItemRecord) -> dict[str, Any]:
        return copy.deepcopy(dict(record.data))

    def _find(self, namespace: NamespacePath, key: str) -> ItemRecord | None:
        with self._lock:
            return self._records.get(namespace, {}).get(key)

    def _under(self, prefix: NamespacePath) -> list[NamespacePath]:
        return [namespace for namespace in self._records if namespace[: len(prefix)] == prefix]

    def _scan(self, prefix: NamespacePath) -> Iterable[ItemRecord]:
        with self._lock:
            return [each for name in self._under(prefix) for each in self._records[name].values()]

    def _namespaces(
        self, prefix: NamespacePath, depth: int | None, wanted: Callable[[NamespacePath], bool]
    ) -> Iterable[NamespacePath]:
        with self._lock:
            return [
                namespace[:depth]
                for namespace in filter(wanted, self._under(prefix))
                if any(map(self._is_visible, self._records[namespace].values()))
            ]

    def _write(self, changes: dict[Address, ItemRecord | None]) -> None:
        with self._lock:
            for (namespace, key), record in changes.items():
                records = self._records.setdefault(namespace, {})
                if record is not None:
                    records[key] = record
                else:
                    records.pop(key, None)
                if not records:
                    del self._records[namespace]

    def _replace(self, changes: dict[ItemRecord, ItemRecord | None]) -> int:
        with self._lock:
            unchanged = {
                (old.namespace, old.key): new
                for old, new in changes.items()
                if self._find(old.namespace, old.key) is old
            }
            self._write(unchanged)
        return len(unchanged)
