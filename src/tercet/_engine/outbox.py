"""What a loaded run has yet to commit, and what is waiting for that commit.

Each batch holds everything so far, behind the run's fence, so the store always has a prefix of
what happened. The durability mode decides only when a batch is written and who has to wait for it.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Protocol

from tercet._engine.feed import Feed
from tercet._engine.link import Link
from tercet._journal.entries import Entry, seal
from tercet.stores._protocol import Append, Batch, Fence, Operation, Refusal, RunRow

#: The most that commits trail by in `async` mode, and that a task's emits do in `sync` mode.
TRAIL = 0.05
#: In any mode, this many unwritten emits are written at once, to keep them out of memory.
_MANY_EMITS = 5000


class Owner(Protocol):
    def row_operations(self) -> tuple[list[Operation], list[Operation]]:
        """Guards to put first in the next batch, and changes to put last."""

    def committed(self, operations: list[Operation]) -> None: ...

    def refused(self, reason: Refusal | Exception) -> None: ...


class Outbox:
    def __init__(self, link: Link, row: RunRow, feed: Feed, owner: Owner) -> None:
        self.mode = "sync"
        #: The number of the next entry.
        self.seq = 0
        #: A monotonic time at or after which this worker still owned the run.
        self.confirmed = self._sent = time.monotonic()
        self._link = link
        self._run_id = row.id
        self._fence = Fence(row.id, row.owner, row.epoch)
        self._feed = feed
        self._owner = owner
        self._entries: list[str] = []
        self._operations: list[Operation] = []
        self._waiting: list[Callable[[], object]] = []
        self._dirty = False
        #: Of the batch in flight: how many entries, operations, waiters and emits it covers, the
        #: cursor that it reaches, and the operations that others may want to hear of.
        self._flight: tuple[int, int, int, int, int, list[Operation]] | None = None
        self._abandoned = False

    @property
    def is_empty(self) -> bool:
        return not (self._dirty or self._flight or self._feed.unwritten)

    def append(self, entry: Entry) -> None:
        self._entries.append(seal(entry))
        self.seq += 1
        self.changed()

    def add(self, *operations: Operation) -> None:
        self._operations += operations
        self.changed()

    def changed(self) -> None:
        """There is something to write, as soon as the mode calls for."""
        was_dirty, self._dirty = self._dirty, True
        if self.mode == "sync":
            self._link.submit(self)
        elif self.mode == "async" and not was_dirty:
            self._link.alarms.set(self.flush, TRAIL)

    def emitted(self) -> None:
        if len(self._feed.unwritten) >= _MANY_EMITS:
            self.flush()
        elif self.mode != "exit":
            self._link.alarms.set(self.flush, TRAIL)

    def flush(self) -> None:
        """Write now, in any mode."""
        self._link.submit(self)

    def when_safe(self, callback: Callable[[], object]) -> None:
        """Call back once everything so far is as durable as the mode promises."""
        if self.mode == "sync":
            self.when_committed(callback)
        else:
            callback()

    def when_committed(self, callback: Callable[[], object]) -> None:
        if self._dirty or self._flight:
            self._waiting.append(callback)
            self.flush()
        else:
            callback()

    def abandon(self) -> None:
        """Write nothing more."""
        self._abandoned = True
        self._waiting.clear()
        self._link.alarms.clear(self.flush)

    def batch(self) -> Batch:
        if self._abandoned:
            return ()
        entries, feed = self._entries, self._feed
        guards, changes = self._owner.row_operations()
        notable = self._operations + changes
        if feed.unwritten:
            notable = [*feed.chunks(self._run_id), *notable]
        self._dirty = False
        if not (entries or notable):
            self._link.soon(self._release_waiters)
            return ()
        counts = len(entries), len(self._operations), len(self._waiting), len(feed.unwritten)
        self._flight = (*counts, feed.next_cursor, notable)
        self._sent = time.monotonic()
        batch = [self._fence, *guards]
        if entries:
            batch.append(Append(self._run_id, self.seq - len(entries), entries[:]))
        return batch + notable

    def _release_waiters(self) -> None:
        if not (self._dirty or self._flight):
            waiting, self._waiting = self._waiting, []
            for callback in waiting:
                callback()

    def written(self, result: Refusal | Exception | None) -> None:
        assert self._flight is not None
        (entries, operations, waiters, emits, cursor, notable), self._flight = self._flight, None
        if self._abandoned:
            return
        if result is not None:
            self._dirty = True
            self._owner.refused(result)
            return
        self.confirmed = self._sent
        ready = self._waiting[:waiters]
        del self._entries[:entries], self._operations[:operations], self._waiting[:waiters]
        self._feed.committed(cursor, emits)
        for callback in ready:
            callback()
        self._owner.committed(notable)
