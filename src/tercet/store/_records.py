"""What all of tercet's memory stores share: batches, search and expiry, over a table of records."""

from __future__ import annotations

import abc
import concurrent.futures
import heapq
import itertools
import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

import attrs

from tercet._dsl.bridge import call_in_thread
from tercet._errors import InvalidArgument
from tercet._forks import fork_safe
from tercet.store._index import Index, check_keys, similarity_to, words_in
from tercet.store._matching import check_minutes, checked, matches, meets
from tercet.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    NamespacePath,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

_logger = logging.getLogger("tercet")
Address: TypeAlias = tuple[NamespacePath, str]


@attrs.define(eq=False)
class ItemRecord:
    """An item as it is kept. Times are Unix seconds."""

    namespace: NamespacePath
    key: str
    #: The value, in the form that `RecordStore._dump` gives.
    data: Any
    created: float
    updated: float
    #: The minutes that it lasts after it was written or refreshed, and the time that they end.
    ttl: float | None
    expires: float | None
    #: None if the store that wrote it had no index.
    vectors: Sequence[bytes] | None
    #: The version of the document that it was read from, if it was read from one.
    version: int = 0

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now


@attrs.frozen
class _Batch:
    """Checked operations, and the distinct texts that they need vectors for."""

    ops: list[Op]
    #: The last write to each item, with a copy of its value and the texts to embed for it.
    puts: dict[Address, tuple[PutOp, Any, list[str]]]
    texts: list[str]
    queries: list[str]


class RecordStore(BaseStore):
    """A subclass says where the records are kept. Its abstract methods may block."""

    supports_ttl = True
    #: Whether a semantic search also returns, last, the items that have nothing embedded.
    _lists_unembedded: bool

    def __init__(self, index: IndexConfig | None, ttl: TTLConfig | None) -> None:
        self._index = None if index is None else Index(index)
        settings: TTLConfig = {} if ttl is None else ttl
        check_keys(settings, "ttl", TTLConfig)
        check_minutes(settings.get("default_ttl"), "default_ttl")
        check_minutes(settings.get("sweep_interval_minutes"), "sweep_interval_minutes")
        self.index_config, self.ttl_config = index, ttl
        self._omits_expired = settings.get("omit_expired", True)
        self._sweeps_on_first_use = settings.get("sweep_interval_minutes") is not None
        self._sweeper: _Sweeper | None = None
        self._lock = fork_safe(threading.RLock())

    @abc.abstractmethod
    def _dump(self, value: dict[str, Any]) -> Any:
        """A copy of the value, in the form in which it is kept."""

    @abc.abstractmethod
    def _load(self, record: ItemRecord) -> dict[str, Any]:
        """A copy of the record's value."""

    @abc.abstractmethod
    def _find(self, namespace: NamespacePath, key: str) -> ItemRecord | None: ...

    @abc.abstractmethod
    def _scan(self, prefix: NamespacePath) -> Iterable[ItemRecord]:
        """The records in the namespaces that start with `prefix`."""

    @abc.abstractmethod
    def _namespaces(
        self, prefix: NamespacePath, depth: int | None, wanted: Callable[[NamespacePath], bool]
    ) -> Iterable[NamespacePath]:
        """The wanted namespaces under `prefix` that have a visible record, cut to `depth`."""

    @abc.abstractmethod
    def _write(self, changes: dict[Address, ItemRecord | None]) -> None:
        """Make all of these changes or none. None deletes."""

    @abc.abstractmethod
    def _replace(self, changes: dict[ItemRecord, ItemRecord | None]) -> int:
        """Replace or delete each record that is still as it was read, and count those."""

    def _age_rank(self, record: ItemRecord) -> float:
        """Sorts items that a query does not tell apart. Ties stay in the order of `_scan`."""
        return 0

    def _creation_time(self, namespace: NamespacePath, key: str, now: float) -> float:
        old = self._find(namespace, key)
        return old.created if old is not None and self._is_visible(old) else now

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Make the reads in `ops`, then all of its writes or none, and return each one's result."""
        return self._run_batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """The async form of `batch`."""
        return await self._arun_batch(ops)

    def _run_batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._embed_and_apply(self._prepare(ops))

    async def _arun_batch(self, ops: Iterable[Op]) -> list[Result]:
        batch = self._prepare(ops)
        if self._index is None:
            return await self._call(lambda: self._apply(batch, []))
        if not self._index.is_async:
            return await call_in_thread(lambda: self._embed_and_apply(batch))
        vectors = await self._index.aembed(batch.texts, batch.queries)
        return await self._call(lambda: self._apply(batch, vectors))

    async def _call(self, function: Callable[[], list[Result]]) -> list[Result]:
        """Call a function that uses the records, from async code."""
        return await call_in_thread(function)

    def _prepare(self, given: Iterable[Op]) -> _Batch:
        ops, index = [checked(op) for op in given], self._index
        puts = {}
        for op in ops:
            if isinstance(op, PutOp):
                if op.index and index is None:
                    raise InvalidArgument(
                        f"This store cannot embed {op.index!r}, because it was made with no "
                        "`index`. Give it one, as in index={'embed': function}."
                    )
                data = None if op.value is None else self._dump(dict(op.value))
                puts[op.namespace, op.key] = (op, data, index.texts_of(op) if index else [])
        texts = dict.fromkeys(text for _, _, each in puts.values() for text in each)
        queries = dict.fromkeys(op.query for op in ops if isinstance(op, SearchOp) and op.query)
        return _Batch(ops, puts, list(texts), list(queries) if index else [])

    def _embed_and_apply(self, batch: _Batch) -> list[Result]:
        vectors = self._index.embed(batch.texts, batch.queries) if self._index else []
        return self._apply(batch, vectors)

    def _apply(self, batch: _Batch, vectors: list[bytes]) -> list[Result]:
        if self._sweeps_on_first_use:
            RecordStore.start_ttl_sweeper(self)
        of_text = dict(zip(batch.texts, vectors, strict=False))
        of_query = dict(zip(batch.queries, vectors[len(batch.texts) :], strict=True))
        results: list[Result] = []
        read: list[ItemRecord] = []
        for op in batch.ops:
            if isinstance(op, GetOp):
                record = self._find(op.namespace, op.key)
                found = [record] if record is not None and self._is_visible(record) else []
                results.append(Item(*self._fields(found[0])) if found else None)
                read += found if op.refresh_ttl else ()
            elif isinstance(op, SearchOp):
                scored = self._search(op, of_query.get(op.query or ""))
                results.append([SearchItem(*self._fields(each), score) for each, score in scored])
                read += [each for each, _ in scored if op.refresh_ttl]
            else:
                results.append(None if isinstance(op, PutOp) else self._list(op))

        now = time.time()
        if expiring := {each: _renewed(each, now) for each in read if each.ttl is not None}:
            self._replace(dict(expiring))
        changes: dict[Address, ItemRecord | None] = dict.fromkeys(batch.puts)
        for address, (put, data, texts) in batch.puts.items():
            if put.value is not None:
                own = [of_text[text] for text in texts] if self._index else None
                created = self._creation_time(*address, now)
                record = ItemRecord(*address, data, created, now, put.ttl, None, own)
                changes[address] = _renewed(record, now)
        if changes:
            self._write(changes)
        return results

    def _is_visible(self, record: ItemRecord) -> bool:
        return not (self._omits_expired and record.has_expired(time.time()))

    def _fields(self, record: ItemRecord) -> tuple[NamespacePath, str, Any, datetime, datetime]:
        created, updated = (
            datetime.fromtimestamp(t, UTC) for t in (record.created, record.updated)
        )
        return record.namespace, record.key, self._load(record), created, updated

    def _search(self, op: SearchOp, query: bytes | None) -> list[tuple[ItemRecord, float | None]]:
        """Memory grows with the page that is asked for, and not with the items that are read."""
        similarity = None if query is None else similarity_to(query)
        words = words_in(op.query) if op.query and query is None else set()

        def candidates() -> Iterator[tuple[tuple[float, float], ItemRecord, float | None]]:
            for record in filter(self._is_visible, self._scan(op.namespace_prefix)):
                value = self._load(record) if op.filter or words else {}
                if op.filter and not matches(value, op.filter):
                    continue
                if similarity is None:
                    shared = len(words & words_in(value)) if words else 0
                    yield (-shared, self._age_rank(record)), record, None
                elif record.vectors:
                    score = max(map(similarity, record.vectors))
                    yield (-score, self._age_rank(record)), record, score
                elif record.vectors is None or self._lists_unembedded:
                    yield (float("inf"), self._age_rank(record)), record, None

        best = heapq.nsmallest(op.offset + op.limit, candidates(), key=lambda each: each[0])
        return [(record, score) for _, record, score in best[op.offset :]]

    def _list(self, op: ListNamespacesOp) -> list[NamespacePath]:
        conditions = op.match_conditions or ()
        start = next((each.path for each in conditions if each.match_type == "prefix"), ())
        prefix = tuple(itertools.takewhile(lambda label: label != "*", start))

        def wanted(namespace: NamespacePath) -> bool:
            return all(meets(namespace, each) for each in conditions)

        found = set(self._namespaces(prefix, op.max_depth, wanted))
        return sorted(found)[op.offset : op.offset + op.limit]

    def sweep_ttl(self) -> int:
        """Delete the items that have expired, and return how many there were."""
        now, count = time.time(), 0
        expired = (each for each in self._scan(()) if each.has_expired(now))
        while some := dict.fromkeys(itertools.islice(expired, 500)):
            count += self._replace(some)
        return count

    def start_ttl_sweeper(
        self, sweep_interval_minutes: float | None = None
    ) -> concurrent.futures.Future[None]:
        """Call `sweep_ttl` from time to time in a thread, unless that is being done already.

        The interval is `sweep_interval_minutes`, or else the one in the store's `ttl`, or else 5.
        The future that is returned is done when the thread has stopped.
        """
        check_minutes(sweep_interval_minutes, "sweep_interval_minutes")
        minutes = sweep_interval_minutes or (self.ttl_config or {}).get("sweep_interval_minutes")
        with self._lock:
            self._sweeps_on_first_use = False
            if self._sweeper is None or not self._sweeper.is_alive():
                self._sweeper = _Sweeper(self, 60 * (minutes or 5))
                self._sweeper.start()
            return self._sweeper.ended

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stop sweeping, and return whether the thread ended within `timeout` seconds."""
        with self._lock:
            sweeper, self._sweeper, self._sweeps_on_first_use = self._sweeper, None, False
        if sweeper is None:
            return True
        sweeper.stopping.set()
        sweeper.join(timeout)
        return not sweeper.is_alive()


def _renewed(record: ItemRecord, now: float) -> ItemRecord:
    return record if record.ttl is None else attrs.evolve(record, expires=now + 60 * record.ttl)


class _Sweeper(threading.Thread):
    """It holds its store weakly, and ends once nothing else holds it."""

    def __init__(self, store: RecordStore, seconds: float) -> None:
        super().__init__(name="tercet ttl sweeper", daemon=True)
        self._store, self._seconds = weakref.ref(store), seconds
        self.stopping = threading.Event()
        self.ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.ended.add_done_callback(lambda _: self.stopping.set())

    def run(self) -> None:
        while not self.stopping.wait(self._seconds) and (store := self._store()) is not None:
            try:
                RecordStore.sweep_ttl(store)
            except Exception:
                _logger.exception("Could not delete expired items. Trying again later.")
            del store
        if self.ended.set_running_or_notify_cancel():
            self.ended.set_result(None)
