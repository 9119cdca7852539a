"""`BaseCache`, the interface of a cache, and the cache that keeps its entries in a `BaseStore`."""

from __future__ import annotations

import abc
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tercet.store.base import BaseStore, GetOp, PutOp, SearchOp

__all__ = ["BaseCache", "StoreCache"]

Namespace: TypeAlias = tuple[str, ...]
FullKey: TypeAlias = tuple[Namespace, str]
Entries: TypeAlias = Mapping[FullKey, tuple[Any, float | None]]
#: The store's namespace for all entries, so that clearing the cache leaves its other items alone.
_PREFIX = ("__cache__",)


class BaseCache(abc.ABC):
    """What `compile` takes as `cache`. A key is a pair of a namespace (a tuple) and a string."""

    @abc.abstractmethod
    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """Return the values of those `keys` that are cached and have not expired."""

    @abc.abstractmethod
    def set(self, pairs: Entries) -> None:
        """Cache `pairs`, a dict from key to a value and its lifetime in seconds, or None."""

    @abc.abstractmethod
    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Delete the entries in these `namespaces`, or by default every entry."""

    @abc.abstractmethod
    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """The async form of `get`."""

    @abc.abstractmethod
    async def aset(self, pairs: Entries) -> None:
        """The async form of `set`."""

    @abc.abstractmethod
    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """The async form of `clear`."""


class StoreCache(BaseCache):
    """A cache that keeps its entries in a long-term store, such as a `PostgresStore`.

    An expired entry takes up room until it is replaced, or until the store's `sweep_ttl` runs.

    Args:
        store: The store. It is kept as the attribute `store`.
    """

    def __init__(self, store: BaseStore) -> None:
        self.store = store

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """Return the values of those `keys` that are cached and have not expired."""
        return _values(keys, self.store.batch(_reads(keys)))

    def set(self, pairs: Entries) -> None:
        """Cache `pairs`, a dict from key to a value and its lifetime in seconds, or None."""
        self.store.batch(_writes(pairs))

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Delete the entries in these `namespaces`, or by default every entry."""
        self.store.batch(_deletions(self.store.batch(_searches(namespaces))))

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """The async form of `get`."""
        return _values(keys, await self.store.abatch(_reads(keys)))

    async def aset(self, pairs: Entries) -> None:
        """The async form of `set`."""
        await self.store.abatch(_writes(pairs))

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """The async form of `clear`."""
        await self.store.abatch(_deletions(await self.store.abatch(_searches(namespaces))))


def _reads(keys: Sequence[FullKey]) -> list[GetOp]:
    return [GetOp(_PREFIX + namespace, key, refresh_ttl=False) for namespace, key in keys]


def _values(keys: Sequence[FullKey], items: Sequence[Any]) -> dict[FullKey, Any]:
    return {key: item.value["value"] for key, item in zip(keys, items, strict=True) if item}


def _writes(pairs: Entries) -> list[PutOp]:
    return [
        PutOp(_PREFIX + namespace, key, {"value": value}, False, seconds and seconds / 60)
        for (namespace, key), (value, seconds) in pairs.items()
    ]


def _searches(namespaces: Sequence[Namespace] | None) -> list[SearchOp]:
    prefixes = [_PREFIX] if namespaces is None else [_PREFIX + each for each in namespaces]
    return [SearchOp(prefix, limit=sys.maxsize, refresh_ttl=False) for prefix in prefixes]


def _deletions(found: Sequence[Any]) -> list[PutOp]:
    return [PutOp(item.namespace, item.key, None) for items in found for item in items]
