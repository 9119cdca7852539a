"""The interface of a long-term memory store, and the values that pass through it."""

from __future__ import annotations

import abc
import builtins
import enum
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, cast

import attrs

from tercet._errors import InvalidArgument

__all__ = [
    "NOT_PROVIDED",
    "BaseStore",
    "GetOp",
    "IndexConfig",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "NamespaceMatchType",
    "NamespacePath",
    "NotProvided",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "TTLConfig",
]

NamespacePath: TypeAlias = tuple[str, ...]
NamespaceMatchType: TypeAlias = Literal["prefix", "suffix"]


class NotProvided(enum.Enum):
    """The type of `NOT_PROVIDED`, the `ttl` that stands for the store's default."""

    NOT_PROVIDED = "not provided"

    def __bool__(self) -> Literal[False]:
        return False


NOT_PROVIDED = NotProvided.NOT_PROVIDED


class InvalidNamespaceError(InvalidArgument):
    """A namespace is not a tuple of non-empty strings, or an item's namespace is empty."""


def _as_time(given: datetime | str) -> datetime:
    return datetime.fromisoformat(given) if isinstance(given, str) else given


def _as_tuple(given: Iterable[str]) -> NamespacePath:
    return tuple(given)


@attrs.define(eq=False)
class Item:
    """A copy of a stored `value`, with its `namespace`, `key`, `created_at` and `updated_at`."""

    namespace: NamespacePath = attrs.field(converter=_as_tuple)
    key: str
    value: builtins.dict[str, Any]
    created_at: datetime = attrs.field(converter=_as_time)
    updated_at: datetime = attrs.field(converter=_as_time)

    def dict(self) -> builtins.dict[str, Any]:
        """Return the fields as a dict, with the times in ISO format."""
        times = {name: getattr(self, name).isoformat() for name in ("created_at", "updated_at")}
        return attrs.asdict(self, recurse=False) | times | {"namespace": list(self.namespace)}

    def __eq__(self, other: object) -> bool:
        # A search's result equals the same item from `get`, whatever its score.
        return isinstance(other, Item) and all(
            getattr(self, name) == getattr(other, name) for name in attrs.fields_dict(Item)
        )

    def __hash__(self) -> int:
        return hash((self.namespace, self.key))


@attrs.define(eq=False)
class SearchItem(Item):
    """An `Item` that a search found.

    Beside `namespace`, `key`, `value`, `created_at` and `updated_at`, it has `score`: its cosine
    similarity to the query, or None.
    """

    score: float | None = None


class GetOp(NamedTuple):
    """A `BaseStore.get` for a batch, with its `namespace`, `key` and `refresh_ttl`."""

    namespace: NamespacePath
    key: str
    refresh_ttl: bool = True


class SearchOp(NamedTuple):
    """A `BaseStore.search` for a batch.

    It has `namespace_prefix`, `filter`, `limit`, `offset`, `query` and `refresh_ttl`.
    """

    namespace_prefix: NamespacePath
    filter: Mapping[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class MatchCondition(NamedTuple):
    """A `path` of labels that a namespace must have. `match_type` is "prefix" or "suffix"."""

    match_type: NamespaceMatchType
    path: NamespacePath


class ListNamespacesOp(NamedTuple):
    """A `BaseStore.list_namespaces` for a batch.

    It has `match_conditions`, `max_depth`, `limit` and `offset`.
    """

    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


class PutOp(NamedTuple):
    """A `BaseStore.put` for a batch, with its `namespace`, `key`, `value`, `index` and `ttl`.

    A value of None deletes the item. The store's `default_ttl` does not apply.
    """

    namespace: NamespacePath
    key: str
    value: Mapping[str, Any] | None
    index: Literal[False] | list[str] | None = None  # type: ignore[assignment]
    ttl: float | None = None


Op: TypeAlias = GetOp | SearchOp | PutOp | ListNamespacesOp
Result: TypeAlias = Item | list[Item] | list[SearchItem] | list[NamespacePath] | None


class TTLConfig(TypedDict, total=False):
    """When a store's items expire. Times are in minutes."""

    #: How long an item lasts if `put` is given no `ttl`. By default it lasts for ever.
    default_ttl: float | None
    #: Whether an item's time starts again when `get` or `search` returns it. True by default.
    refresh_on_read: bool
    #: Whether an item is hidden as soon as it expires, before a sweep. True by default.
    omit_expired: bool
    #: How often to delete expired items, in a thread that starts when the store is first used.
    sweep_interval_minutes: float | None


class IndexConfig(TypedDict, total=False):
    """How a store embeds its items, for semantic search."""

    #: A function, plain or async, from a list of texts to a list of vectors. Or a LangChain
    #: `Embeddings`, or a name for LangChain's `init_embeddings`.
    embed: Any
    #: The length of each vector.
    dims: int
    #: The parts of a value to embed, as in `["text", "pages[*].title"]`. By default, all of it.
    fields: list[str] | None


def checked_namespace(given: Any, *, of_item: bool = False) -> NamespacePath:
    if not isinstance(given, tuple | list) or not all(isinstance(x, str) and x for x in given):
        raise InvalidNamespaceError(
            f'A namespace is a tuple of non-empty strings, such as ("users", "7"); got {given!r}.'
        )
    if of_item and not given:
        raise InvalidNamespaceError("An item's namespace cannot be empty.")
    return tuple(given)


class BaseStore(abc.ABC):
    """A place for agents to keep dicts across a graph's threads. Pass one to `compile(store=...)`.

    Each item has a namespace, which is a tuple of strings, and a key. Each method has an async form
    whose name starts with `a`. For a store of your own, implement `batch` and `abatch`.
    `supports_ttl` says whether `put` takes a `ttl`, and `ttl_config` is the store's `TTLConfig`.
    """

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abc.abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Carry out the operations in `ops`, and return a result for each."""

    @abc.abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """The async form of `batch`."""

    def get(
        self, namespace: NamespacePath, key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """Return the item with this `namespace` and `key`, or None.

        `refresh_ttl` overrides the store's `refresh_on_read`.
        """
        return cast(Item | None, self.batch([self._get_op(namespace, key, refresh_ttl)])[0])

    def put(
        self,
        namespace: NamespacePath,
        key: str,
        value: Mapping[str, Any] | None,
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Set the item with this `namespace` and `key` to `value`. A value of None deletes it.

        Args:
            namespace: The labels that the item is filed under.
            key: The item's name in that namespace.
            value: A dict. The store keeps a copy.
            index: The parts of the value to embed, in place of the index's `fields`. False leaves
                the item out of the index.
            ttl: Minutes until the item expires, or None for never, in place of `default_ttl`.

        Raises:
            InvalidArgument: The namespace is empty or is not a tuple of strings, or the value is
                not a dict.
        """
        self.batch([self._put_op(namespace, key, value, index, ttl)])

    def delete(self, namespace: NamespacePath, key: str) -> None:
        """Delete the item with this `namespace` and `key`, if there is one."""
        self.batch([self._put_op(namespace, key, None, None, None)])

    def search(
        self,
        namespace_prefix: NamespacePath,
        /,
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """Return the items in some namespaces, optionally filtered and ranked.

        Args:
            namespace_prefix: Search the namespaces that start with these labels.
            query: Put first the items that are nearest to this text in meaning or, if the store has
                no index, those that have most of its words.
            filter: Fields that an item's value must have, as in `{"likes": "tea"}` or `{"age":
                {"$gte": 18}}`. The operators are `$eq`, `$ne`, `$gt`, `$gte`, `$lt` and `$lte`.
            limit: The most items to return.
            offset: How many matching items to skip first.
            refresh_ttl: Overrides the store's `refresh_on_read`.
        """
        refresh = self._refreshes(refresh_ttl)
        op = SearchOp(checked_namespace(namespace_prefix), filter, limit, offset, query, refresh)
        return cast(list[SearchItem], self.batch([op])[0])

    def list_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[NamespacePath]:
        """Return the namespaces that have items, in sorted order.

        Args:
            prefix: Only namespaces that start with these labels. `"*"` stands for any label.
            suffix: Only namespaces that end with these labels. `"*"` stands for any label.
            max_depth: Cut each namespace to this many labels, and drop duplicates.
            limit: The most namespaces to return.
            offset: How many namespaces to skip first.
        """
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        return cast(list[NamespacePath], self.batch([op])[0])

    async def aget(
        self, namespace: NamespacePath, key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """The async form of `get`."""
        return cast(
            Item | None, (await self.abatch([self._get_op(namespace, key, refresh_ttl)]))[0]
        )

    async def aput(
        self,
        namespace: NamespacePath,
        key: str,
        value: Mapping[str, Any] | None,
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """The async form of `put`."""
        await self.abatch([self._put_op(namespace, key, value, index, ttl)])

    async def adelete(self, namespace: NamespacePath, key: str) -> None:
        """The async form of `delete`."""
        await self.abatch([self._put_op(namespace, key, None, None, None)])

    async def asearch(
        self,
        namespace_prefix: NamespacePath,
        /,
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """The async form of `search`."""
        refresh = self._refreshes(refresh_ttl)
        op = SearchOp(checked_namespace(namespace_prefix), filter, limit, offset, query, refresh)
        return cast(list[SearchItem], (await self.abatch([op]))[0])

    async def alist_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[NamespacePath]:
        """The async form of `list_namespaces`."""
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        return cast(list[NamespacePath], (await self.abatch([op]))[0])

    def _refreshes(self, asked: bool | None) -> bool:
        return (self.ttl_config or {}).get("refresh_on_read", True) if asked is None else asked

    def _get_op(self, namespace: NamespacePath, key: str, refresh_ttl: bool | None) -> GetOp:
        return GetOp(checked_namespace(namespace), str(key), self._refreshes(refresh_ttl))

    def _put_op(
        self,
        namespace: NamespacePath,
        key: str,
        value: Mapping[str, Any] | None,
        index: Literal[False] | list[str] | None,
        ttl: float | NotProvided | None,
    ) -> PutOp:
        if isinstance(ttl, NotProvided):
            ttl = (self.ttl_config or {}).get("default_ttl")
        elif ttl is not None and not self.supports_ttl:
            raise NotImplementedError(f"{type(self).__name__} does not support a ttl.")
        return PutOp(checked_namespace(namespace, of_item=True), str(key), value, index, ttl)


def _conditions(
    prefix: NamespacePath | None, suffix: NamespacePath | None
) -> tuple[MatchCondition, ...]:
    ends: dict[NamespaceMatchType, NamespacePath | None] = {"prefix": prefix, "suffix": suffix}
    return tuple(MatchCondition(end, checked_namespace(path)) for end, path in ends.items() if path)
