"""A store in Python objects: for tests, for graphs that keep nothing, and as the reference.

It starts no thread and reads no clock but the one it is given. Each change made for a batch
leaves a note of how to undo it, which is what makes the batch atomic.
"""

from __future__ import annotations

import itertools
import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Literal, TypeAlias, TypeVar, Unpack, assert_never

from attrs import evolve

from tercet._errors import RunNotFound
from tercet._forks import fork_safe
from tercet.stores import _fairness, _memory_search
from tercet.stores._memory_table import MemoryRun, Numbered, RunTable
from tercet.stores._paging import PagedReads, documents_page, ids_page, run_page
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    WORK,
    Append,
    Batch,
    Claimed,
    Consume,
    Create,
    Document,
    ExpectHead,
    ExpectMail,
    Fence,
    Filters,
    Kept,
    Lane,
    Lease,
    Listing,
    Move,
    Operation,
    Page,
    Post,
    Publish,
    Put,
    Refusal,
    Remember,
    Retire,
    RunRow,
    SetAttributes,
    Status,
    Take,
    Trim,
    Update,
)
from tercet.stores._rejection import Rejected, write_around_rejections
from tercet.stores._search import search_for
from tercet.stores._subscribers import Subscriber, Subscribers

_V = TypeVar("_V")
_Undo: TypeAlias = list[Callable[[], object]]
_Edit: TypeAlias = (
    Append | Update | Publish | Remember | Consume | Trim | Take | Move | SetAttributes
)


class MemoryStore(PagedReads):
    """A store in memory, which lasts as long as this object. It is meant for tests.

    Args:
        clock: A function that returns the Unix time, by which workers' leases run out.
    """

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._lock = fork_safe(threading.RLock())
        self._table = RunTable()
        self._leases: dict[str, float] = {}
        self._documents: dict[str, Document] = {}
        self._sorted_names: list[str] = []
        self._subscribers = Subscribers()
        #: What the call in progress has changed, and how to take back its latest batch.
        self._touched: list[str] = []
        self._undo: _Undo = []

    @property
    def medium(self) -> Literal["memory"]:
        return "memory"

    @property
    def url(self) -> None:
        return None

    def write(self, batches: Sequence[Batch], *, wait: bool = True) -> list[Refusal | None]:
        topics: set[str] = set()
        try:
            with self._lock:
                try:
                    return write_around_rejections(
                        lambda one: [self._apply_batch(*one)], [[batch] for batch in batches]
                    )
                finally:
                    topics = self._finish()
        finally:
            self._report(topics)

    def claim(
        self,
        lease: Lease,
        now: float,
        wanted: Callable[[Lane], bool],
        limit: int,
        group: str | None = None,
        postponed: Collection[str] = (),
    ) -> Claimed:
        with self._lock:
            clock = self._clock()
            dead = [w for w, until in self._leases.items() if until <= clock and w != lease.worker]
            for worker in dead:
                self._forget(worker, crashed=True)
            levels = [level for level in self._table.ready.get(group, ()) if wanted(level.lane)]
            table = self._table
            sources = [(level, table.ready[group][level], limit) for level in levels]
            due_levels = [(it.priority, it) for it, places, _ in sources if places[0][0] <= now]
            if turns := _fairness.turns(due_levels, table.fair_keys, postponed, now, limit):
                sources = [(it, table.by_fair_key[it][key], most) for it, key, most in turns]
            found = [
                (-level.priority, *place)
                for level, places, most in sources
                for place in places[:most]
                if place[0] <= now
            ]
            due = [run for *_, run in sorted(found)[:limit]]
            for run in due:
                self._change(run, evolve(run.row, owner=lease.worker, epoch=run.row.epoch + 1))
            if due or dead:
                self._leases[lease.worker] = clock + lease.seconds
            left = self._table.ready.get(group, {})
            next_wake = min((left[level][0][0] for level in levels if level in left), default=None)
            claimed = Claimed([run.row for run in due], next_wake)
            topics = self._finish()
        self._report(topics)
        return claimed

    def get(self, ids: Collection[str]) -> dict[str, RunRow]:
        with self._lock:
            runs = self._table.by_id
            return {id: runs[id].row for id in ids if id in runs}

    def read_page(
        self,
        run: str,
        *,
        entries: int | None = None,
        emits: int | None = None,
        messages: int | None = None,
        limit: int | None = None,
        kept: bool = False,
    ) -> Page | None:
        with self._lock:
            found = self._table.by_id.get(run)
            if found is None:
                return None
            last_alone = entries == -1
            if last_alone and found.entries:
                entries = found.entries[-1][0]
            asked = {"entries": entries, "emits": emits, "messages": messages}
            parts = {
                name: _part(getattr(found, name), first, limit)
                for name, first in asked.items()
                if first is not None
            }
            return run_page(found.row, parts, last_alone, _kept(found) if kept else None)

    def list_message_ids(self, run: str, cursor: str | None = None) -> Listing[str]:
        with self._lock:
            found = self._table.by_id.get(run)
            return ids_page(_sorted_after(found.dedupes if found else (), cursor))

    def runs(
        self,
        *,
        after: str | int | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[RunRow]:
        with self._lock:
            if isinstance(after, str):
                if after not in self._table.by_id:
                    raise RunNotFound(f"There is no run {after!r} to list from.")
                after = self._table.by_id[after].number
            matches = _memory_search.matching(self._table, search_for(**filters), after)
            return [run.row for run in itertools.islice(matches, limit)]

    def count(self, **filters: Unpack[Filters]) -> int:
        search = search_for(**filters)
        with self._lock:
            if search.is_counted:
                return search.total(self._table.counts)
            return _memory_search.count(self._table, search)

    def counts(self) -> dict[tuple[Lane, Status], int]:
        with self._lock:
            return dict(+self._table.counts)

    def oldest_pending(self, now: float) -> RunRow | None:
        with self._lock:
            levels = self._table.ready.get(None, {})
            firsts = [levels[level][0] for level in levels if level.status == Status.PENDING]
            return min(firsts)[2].row if firsts and min(firsts)[0] <= now else None

    def list_documents(
        self, prefix: str, cursor: str | None = None, size: int | None = None
    ) -> Listing[Document]:
        with self._lock:
            names = self._sorted_names
            first = bisect_left(names, prefix) if cursor is None else bisect_right(names, cursor)
            rest = (self._documents[names[index]] for index in range(first, len(names)))
            found = itertools.takewhile(lambda each: each.name.startswith(prefix), rest)
            return documents_page(found, size)

    def purge(self, before: float, group: str | None = None) -> int:
        with self._lock:
            groups = self._table.by_group
            gone: set[str] = set()
            for name in list(groups) if group is None else [group]:
                runs = list(groups.newest_first(name))
                if all(run.row.status in ENDED and run.row.updated < before for run in runs):
                    for run in runs:
                        self._table.remove(run)
                        gone.add(run.row.id)
            self._documents = {n: d for n, d in self._documents.items() if d.run not in gone}
            self._sorted_names = [name for name in self._sorted_names if name in self._documents]
        self._report(gone)
        return len(gone)

    def subscribe(self, changed: Subscriber) -> Callable[[], None]:
        return self._subscribers.add(changed)

    def close(self) -> None:
        """Do nothing: the data stays, for the next engine that is given this object."""

    def _finish(self) -> set[str]:
        """End a call that wrote, and return its topics."""
        topics = set(self._touched)
        if self._table.take_news():
            topics.add(WORK)
        self._touched.clear()
        self._undo.clear()
        return topics

    def _report(self, topics: set[str]) -> None:
        if topics:
            self._subscribers.notify(topics)

    def _apply_batch(self, batch: Batch) -> Refusal | None:
        self._undo.clear()
        touched = len(self._touched)
        applied = False
        try:
            for operation in batch:
                if refusal := self._apply(operation):
                    return refusal
            applied = True
            return None
        finally:
            if not applied:
                del self._touched[touched:]
                while self._undo:
                    self._undo.pop()()

    def _apply(self, op: Operation) -> Refusal | None:
        runs = self._table.by_id
        match op:
            case Fence():
                run = runs.get(op.run)
                if run is None or run.row.owner != op.owner or run.row.epoch != op.epoch:
                    return "fenced"
            case (
                Append()
                | Update()
                | Publish()
                | Remember()
                | Consume()
                | Trim()
                | Take()
                | Move()
                | SetAttributes()
            ):
                if op.run not in runs:
                    return "missing"
                self._edit(runs[op.run], op)
            case Post():
                refusal = self._post(op)
                return None if op.mode == "lenient" else refusal
            case Create():
                if op.row.id in runs:
                    return "exists"
                # The caller may go on to change its mapping.
                row = op.row
                row = evolve(row, attributes=dict(row.attributes)) if row.attributes else row
                self._undo.append(partial(self._table.remove, self._table.add(row)))
                self._touched.append(op.row.id)
            case Lease():
                self._assign(self._leases, op.worker, self._clock() + op.seconds)
            case ExpectMail():
                if op.run not in runs or runs[op.run].row.mail != op.mail:
                    return "changed"
            case ExpectHead():
                head = next(self._table.by_key.newest_first(op.key), None)
                if (head.row.id if head else None) != op.run:
                    return "changed"
            case Put():
                return self._put(op)
            case Retire():
                self._forget(op.worker, crashed=False)
            case _:
                assert_never(op)
        return None

    def _edit(self, run: MemoryRun, op: _Edit) -> None:
        self._touched.append(op.run)
        match op:
            case Append():
                self._extend(run, run.entries, list(enumerate(op.entries, op.seq)))
            case Update():
                self._change(run, _updated(run.row, op))
            case Take():
                self._change(run, evolve(run.row, owner=op.owner, epoch=run.row.epoch + 1))
            case Move():
                self._change(run, evolve(run.row, lane=op.lane))
            case SetAttributes():
                self._change(run, evolve(run.row, attributes=dict(op.attributes)))
            case Publish():
                self._extend(run, run.emits, [(op.cursor, op.text)])
            case Remember():
                for message_id in op.ids:
                    self._assign(run.dedupes, message_id, True)
            case Consume():
                for number in op.numbers:
                    self._cut(run.messages, number, number + 1)
            case Trim():
                self._cut(run.entries, 0, op.seq)

    def _post(self, op: Post) -> Refusal | None:
        run = self._table.by_id.get(op.run)
        if run is None:
            return "missing"
        row = run.row
        if op.dedupe in run.dedupes:
            return "duplicate"
        if row.status in ENDED and op.mode != "keep":
            return "ended"
        if op.most is not None and len(run.messages) >= op.most:
            return "full"
        if op.dedupe is not None:
            self._assign(run.dedupes, op.dedupe, True)
        self._extend(run, run.messages, [(row.mail + 1, op.text)])
        wakes = row.status in LIVE and row.owner is None
        wake_at = _sooner(row.wake_at, op.at) if wakes else row.wake_at
        self._change(run, evolve(row, mail=row.mail + 1, wake_at=wake_at))
        return None

    def _put(self, op: Put) -> Refusal | None:
        old = self._documents.get(op.name)
        version = old.version if old else 0
        if op.version is not None and op.version != version:
            return "changed"
        version = version + 1 if old else op.first_version
        new = None if op.text is None else Document(op.name, op.text, version, op.run)
        self._undo.append(partial(self._set_document, op.name, old))
        self._set_document(op.name, new)
        if op.run:
            self._touched.append(op.run)
        return None

    def _set_document(self, name: str, document: Document | None) -> None:
        if document is not None and name not in self._documents:
            insort(self._sorted_names, name)
        elif document is None and name in self._documents:
            del self._sorted_names[bisect_left(self._sorted_names, name)]
        _set_or_delete(self._documents, name, document)

    def _forget(self, worker: str, *, crashed: bool) -> None:
        self._assign(self._leases, worker, None)
        for run in list(self._table.by_owner.newest_first(worker)):
            row = evolve(run.row, owner=None, epoch=run.row.epoch + 1, wake_at=0.0)
            if row.status == Status.RUNNING:
                row = evolve(row, status=Status.PENDING, crashes=row.crashes + crashed)
            self._change(run, row)

    def _change(self, run: MemoryRun, row: RunRow) -> None:
        self._undo.append(partial(self._table.replace, run, run.row))
        self._table.replace(run, row)
        self._touched.append(row.id)

    def _assign(self, mapping: dict[str, _V], key: str, value: _V | None) -> None:
        self._undo.append(partial(_set_or_delete, mapping, key, mapping.get(key)))
        _set_or_delete(mapping, key, value)

    def _extend(self, run: MemoryRun, items: Numbered, more: Numbered) -> None:
        if items and more and more[0][0] <= items[-1][0]:
            raise Rejected(
                f"Run {run.row.id!r} was given number {more[0][0]} after {items[-1][0]}."
            )
        self._undo.append(partial(items.__delitem__, slice(len(items), None)))
        items += more

    def _cut(self, items: Numbered, first: int, stop: int) -> None:
        start, end = bisect_left(items, (first,)), bisect_left(items, (stop,))
        self._undo.append(partial(items.__setitem__, slice(start, start), items[start:end]))
        del items[start:end]


def _set_or_delete(mapping: dict[str, _V], key: str, value: _V | None) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _sooner(wake_at: float | None, at: float) -> float:
    return at if wake_at is None else min(wake_at, at)


def _updated(row: RunRow, op: Update) -> RunRow:
    owner, wake_at = row.owner, row.wake_at
    if op.release:
        owner = None
        wake_at = _sooner(op.wake_at, op.at) if row.mail > op.seen else op.wake_at
    return evolve(
        row,
        status=op.status,
        updated=op.at,
        detail=op.detail,
        seen=op.seen,
        crashes=op.crashes,
        owner=owner,
        epoch=row.epoch + op.release,
        wake_at=wake_at,
    )


def _part(items: Numbered, first: int, limit: int | None) -> Sequence[tuple[int, str]]:
    start = bisect_left(items, (first,))
    return items[start : None if limit is None else start + limit]


def _kept(run: MemoryRun) -> Kept:
    first_seq = run.entries[0][0] if run.entries else None
    return Kept(first_seq, frozenset(number for number, _ in run.messages))


def _sorted_after(names: Iterable[str], cursor: str | None) -> list[str]:
    return sorted(name for name in names if cursor is None or name > cursor)
