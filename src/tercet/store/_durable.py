"""Long-term memory in a tercet store, as one document for each item.

So encryption, exports and backups cover memories as they do runs, and one implementation serves
every kind of store. This is the stored format:

- The name is `memory/`, then a hash and a slash for each label, then `!` and a hash of the key. A
  hash is the first 16 bytes of SHA-256, in hexadecimal. The items under a namespace prefix are
  therefore one range of names, in which those of each namespace come together.
- The text is the JSON array `[1, namespace, key, created, updated, ttl, expires, value, vectors]`.
  The 1 is the format's version, the value is in the codec's form, and each vector is in base64.
"""

from __future__ import annotations

import abc
import base64
import functools
import hashlib
import json
import os
import secrets
import sqlite3
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from typing import Any, Self, cast

from tercet._dsl.bridge import call_in_thread
from tercet._dsl.context import CURRENT, WorkflowContext
from tercet._dsl.tasks import Task
from tercet._errors import CodecError, InvalidArgument, StoreError, UsageError
from tercet._journal import codec
from tercet.store._records import Address, ItemRecord, RecordStore
from tercet.store.base import IndexConfig, NamespacePath, Op, Result, TTLConfig
from tercet.stores import open_store
from tercet.stores._paging import each_document
from tercet.stores._protocol import MEMORY_PREFIX, Document, Put, Store

_VERSION = 1
#: The bytes that a search reads at once.
_SCAN_BYTES = 2**20
#: The bytes that a listing of namespaces reads at once, before it skips the rest of a namespace.
_LISTING_BYTES = 2**14
#: It sorts after every character of a name.
_LAST = "~"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def _range_of(prefix: NamespacePath) -> str:
    return MEMORY_PREFIX + "".join(f"{_hash(label)}/" for label in prefix)


def _name_of(namespace: NamespacePath, key: str) -> str:
    return f"{_range_of(namespace)}!{_hash(key)}"


def _text_of(record: ItemRecord | None) -> str | None:
    if record is None:
        return None
    vectors = [base64.b64encode(each).decode() for each in record.vectors or ()]
    times = [record.created, record.updated, record.ttl, record.expires]
    fields = [_VERSION, record.namespace, record.key, *times, record.data]
    fields.append(None if record.vectors is None else vectors)
    return json.dumps(fields, separators=(",", ":"))


def _record_of(document: Document) -> ItemRecord:
    try:
        version, *fields = codec.from_text(document.text)
        if version != _VERSION:
            raise ValueError(f"it has version {version!r:.20}. Upgrade tercet to read it.")
        namespace, key, created, updated, ttl, expires, data, vectors = fields
        vectors = vectors and [base64.b64decode(each) for each in vectors]
        return ItemRecord(
            tuple(namespace), key, data, created, updated, ttl, expires, vectors, document.version
        )
    except (ValueError, TypeError) as error:
        raise StoreError(f"Cannot read the item in document {document.name}: {error}") from None


class _Done:
    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class DurableStore(RecordStore):
    """A `BaseStore` in a tercet store, which it opens on first use and may share with runs."""

    _lists_unembedded = False

    def __init__(
        self,
        conn: str | os.PathLike[str] | sqlite3.Connection | Store,
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        super().__init__(index, ttl)
        is_open = isinstance(conn, Store)
        self._target = None if is_open else self._checked_target(conn)
        self._opened = cast(Store, conn) if is_open else None
        self._closer: Callable[[], object] | None = None
        self._batch_task: Task[..., list[Result]] = Task(self._open_and_run, name="store.batch")

    @abc.abstractmethod
    def _checked_target(self, conn: object) -> str:
        """The path or URL to open. An error must not quote `conn`, which may hold a password."""

    def _checked_url(self, url: object, *schemes: str) -> str:
        if not isinstance(url, str) or not url.strip().lower().startswith(schemes):
            raise InvalidArgument(
                f"{type(self).__name__} opens its own connections, and takes a URL that starts "
                f"with {schemes[0]}"
            )
        return url

    @classmethod
    def from_conn_string(
        cls, conn_string: str, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None
    ) -> Self:
        """The same as calling the class with `conn_string`, `index` and `ttl`.

        A `with` or `async with` block closes the store afterwards.
        """
        return cls(conn_string, index=index, ttl=ttl)

    @property
    def _store(self) -> Store:
        with self._lock:
            if self._opened is None:
                self._opened = open_store(self._target)
                self._closer = weakref.finalize(self, self._opened.close)
            return self._opened

    def setup(self) -> Awaitable[None]:
        """Open or create the store now, instead of on first use. Awaiting the call is optional.

        Raises:
            StoreError: The store cannot be opened.
        """
        self._store  # noqa: B018
        return _Done()

    def close(self) -> None:
        """Stop sweeping, and close the connections if this object opened them."""
        RecordStore.stop_ttl_sweeper(self)
        with self._lock:
            if self._closer is not None:
                self._closer()
                self._opened = self._closer = None

    def __reduce__(self) -> tuple[Any, ...]:
        # For a task on an executor, whose process opens connections of its own.
        url = self._store.url
        if url is None:
            raise TypeError("A store in memory cannot go to another process.")
        return functools.partial(type(self), index=self.index_config, ttl=self.ttl_config), (url,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()

    def _run_batch(self, ops: Iterable[Op]) -> list[Result]:
        if isinstance(CURRENT.get(), WorkflowContext):
            raise UsageError(
                "Workflow code is replayed, so it cannot use a store's blocking methods. Await "
                "`aget`, `aput` or `asearch`, which are recorded as tasks, or use it in a task."
            )
        return super()._run_batch(ops)

    async def _arun_batch(self, ops: Iterable[Op]) -> list[Result]:
        in_workflow = isinstance(CURRENT.get(), WorkflowContext)
        return await (self._batch_task if in_workflow else self._open_and_run)(list(ops))

    async def _open_and_run(self, ops: Any) -> Any:
        if self._opened is None:
            await call_in_thread(self.setup)
        return await super()._arun_batch(ops)

    def _dump(self, value: dict[str, Any]) -> Any:
        return codec.dump(value, secrecy=codec.Secrecy(getattr(self._store, "encrypted", False)))

    def _load(self, record: ItemRecord) -> dict[str, Any]:
        try:
            return cast(dict[str, Any], codec.load(record.data))
        except CodecError as error:
            error.add_note(f"This is the item {record.key!r} in {record.namespace!r}.")
            raise

    def _age_rank(self, record: ItemRecord) -> float:
        return -record.updated

    def _find(self, namespace: NamespacePath, key: str) -> ItemRecord | None:
        found = self._store.list_documents(_name_of(namespace, key)).items
        return _record_of(found[0]) if found else None

    def _scan(self, prefix: NamespacePath) -> Iterable[ItemRecord]:
        return map(_record_of, each_document(self._store, _range_of(prefix), _SCAN_BYTES))

    def _namespaces(
        self, prefix: NamespacePath, depth: int | None, wanted: Callable[[NamespacePath], bool]
    ) -> Iterator[NamespacePath]:
        #: No document up to this name can add to the result.
        settled = None
        while True:
            page = self._store.list_documents(_range_of(prefix), settled, _LISTING_BYTES)
            for document in page.items:
                if settled is not None and document.name <= settled:
                    continue
                record, settled = _record_of(document), document.name
                namespace = record.namespace
                if not wanted(namespace):
                    settled = f"{_range_of(namespace)}!{_LAST}"
                elif self._is_visible(record):
                    yield namespace[:depth]
                    is_cut = depth is not None and len(namespace) >= depth
                    if is_cut and len(namespace[:depth]) <= len(prefix):
                        return
                    settled = _range_of(namespace[:depth]) + ("" if is_cut else "!") + _LAST
            if page.cursor is None:
                return

    def _write(self, changes: dict[Address, ItemRecord | None]) -> None:
        # With a random first version, `_replace` cannot mistake a new item for a deleted one.
        first = 1 + secrets.randbits(39)
        puts = [
            Put(_name_of(*address), _text_of(record), first_version=first)
            for address, record in changes.items()
        ]
        self._store.write([puts])

    def _replace(self, changes: dict[ItemRecord, ItemRecord | None]) -> int:
        batches = [
            [Put(_name_of(old.namespace, old.key), _text_of(new), old.version)]
            for old, new in changes.items()
        ]
        return self._store.write(batches).count(None)


class AsyncDurableStore(DurableStore):
    """The form of a store whose methods for sweeping are async, as in LangGraph's async stores."""

    async def sweep_ttl(self) -> int:  # type: ignore[override]
        """The async form of `sweep_ttl`."""
        return await call_in_thread(super().sweep_ttl)

    async def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Any:  # type: ignore[override]
        """The async form of `start_ttl_sweeper`."""
        return super().start_ttl_sweeper(sweep_interval_minutes)

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:  # type: ignore[override]
        """The async form of `stop_ttl_sweeper`."""
        return await call_in_thread(lambda: RecordStore.stop_ttl_sweeper(self, timeout))
