"""What a loaded run has yet to commit, and what is waiting for that commit.

Changes are gathered in parts. Each part is one batch behind the run's fence, and parts are written
in order, so the store always has a prefix of what happened. The durability mode decides only when a
part is written and who has to wait for it.

A part whose write fails is kept and written again, so a finished task does not have to run again.

The first batch may have a *prefix*: a caller's operations, such as those that create the run, which
the run has already acted on. That saves a commit. If such a batch is refused or fails, it is not
written again. The run is dropped instead, which is safe because none of its tasks has started.
"""

from __future__ import annotations

import functools
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

import attrs
from trio.lowlevel import enable_ki_protection

from tercet._engine.state.event_buffer import EventBuffer
from tercet._engine.storage.access import StoreAccess
from tercet._errors import StoreError
from tercet._journal.entries import Entry, seal
from tercet._records import frozen
from tercet.stores._protocol import (
    Append,
    Batch,
    Fence,
    Operation,
    Publish,
    Refusal,
    RunRow,
    Store,
)

#: The longest that a write is put off, in seconds: any in `async` mode, or a task's emit in `sync`.
TRAIL = 0.05
#: In any mode, this many unwritten emits are written at once, to keep them out of memory.
_MANY_EMITS = 5000
#: A part ends with the step that brings it to this many bytes, so other runs' commits get a turn.
PART_BYTES = 16 * 2**20


class BufferOwner(Protocol):
    def row_operations(self) -> tuple[list[Operation], list[Operation]]:
        """Guards to put first in the next batch, and changes to put last."""

    def committed(self, operations: list[Operation]) -> None:
        """A batch with these operations, besides its entries and guards, has been committed."""

    def refused(self, reason: Refusal) -> None: ...

    def store_failed(self, error: Exception, failures: int) -> float:
        """A call has failed this many times in a row. Returns the seconds until the next try."""


@attrs.define(eq=False)
class Part:
    #: The number of its first entry.
    seq: int
    entries: list[str] = attrs.Factory(list)
    operations: list[Operation] = attrs.Factory(list)
    waiting: list[Callable[[], object]] = attrs.Factory(list)
    size: int = 0
    #: The place in the stream that it reaches.
    cursor: int = 0
    #: The guards and the changes to the run's row that it is written with.
    guards: list[Operation] | tuple[()] = ()
    changes: list[Operation] | tuple[()] = ()

    def batch(self, fence: Fence) -> list[Operation]:
        entries = [Append(fence.run, self.seq, self.entries)] if self.entries else []
        return [fence, *self.guards, *entries, *self.operations, *self.changes]

    def is_in(self, store: Store, run_id: str) -> bool:
        """Whether a write that failed has got through. If this cannot tell, a repeat is safe."""
        if self.entries:
            last = self.seq + len(self.entries) - 1
            page = store.read(run_id, entries=last, limit=1)
            return page is not None and list(page.entries) == [(last, self.entries[-1])]
        for each in self.operations:
            if isinstance(each, Publish):
                page = store.read(run_id, emits=each.cursor, limit=1)
                return page is not None and list(page.emits) == [(each.cursor, each.text)]
        return False


@frozen
class Prefix:
    operations: Batch
    #: Called once, with the result of the batch that the operations were written in.
    written: Callable[[Refusal | Exception | None], None]


class WriteBuffer:
    def __init__(
        self, access: StoreAccess, row: RunRow, stream_buffer: EventBuffer, owner: BufferOwner
    ) -> None:
        self.mode = "sync"
        #: The number of the next entry.
        self.seq = 0
        #: The stored size of all the entries that have been appended.
        self.size = 0
        #: A monotonic time at or after which this worker still owned the run.
        self.confirmed = self._sent = time.monotonic()
        self._access = access
        self._run_id = row.id
        self._fence = Fence(row.id, row.owner, row.epoch)
        self._stream_buffer = stream_buffer
        self._owner = owner
        #: The part that changes are added to, and those before it that are not yet committed.
        self._open = Part(0)
        self._closed: deque[Part] = deque()
        self._dirty = False
        #: Whether a write was asked for while an earlier part was in the way.
        self._write_again = False
        #: How many times in a row the first closed part has failed.
        self._failures = 0
        #: Set from a failure until the part may be written again, and while the store is asked.
        self._paused = self._checking = False
        self._abandoned = False
        #: Set until the result of its batch is known.
        self.prefix: Prefix | None = None
        self._prefix_is_sent = False

    @property
    def is_empty(self) -> bool:
        return not (self._dirty or self._closed or self._stream_buffer.unwritten)

    def start_at(self, seq: int) -> None:
        self.seq = seq

    def set_mode(self, mode: str) -> None:
        self.mode = mode

    def confirm(self, asked: float) -> None:
        """A read that began at this monotonic time has shown that this worker owns the run."""
        self.confirmed = asked

    def begin_with(self, prefix: Prefix) -> None:
        """Put a prefix on the next batch. The buffer must be empty."""
        self.prefix, self._prefix_is_sent, self._dirty = prefix, False, True

    def append(self, entry: Entry) -> None:
        part, text = self._open, seal(entry)
        if not part.entries:
            part.seq = entry.seq
        part.entries.append(text)
        part.size += len(text)
        self.size += len(text)
        self.seq += 1
        self.changed()

    def add(self, *operations: Operation) -> None:
        self._open.operations += operations
        self.changed()

    def between_steps(self) -> None:
        """End the open part if it is large. Only between steps, so that each is written whole."""
        if self._open.size + self._stream_buffer.unwritten_bytes >= PART_BYTES:
            self._close_part()
            self.flush()

    def changed(self) -> None:
        """There is something to write, as soon as the mode calls for."""
        was_dirty, self._dirty = self._dirty, True
        if self.mode == "sync":
            self._access.submit(self)
        elif self.mode == "async" and not was_dirty:
            self._access.driver.timers.set(self.flush, TRAIL)

    def emitted(self) -> None:
        if len(self._stream_buffer.unwritten) >= _MANY_EMITS:
            self.flush()
        elif self.mode != "exit":
            self._access.driver.timers.set(self.flush, TRAIL)

    def flush(self) -> None:
        """Write now, in any mode."""
        self._access.submit(self)

    def when_safe(self, callback: Callable[[], object]) -> None:
        """Call back once everything so far is as durable as the mode promises.

        While writes fail, every mode waits for the commit, so that unsaved work does not pile up.
        """
        if self.mode == "sync" or self._failures:
            self.when_committed(callback)
        else:
            callback()

    def when_committed(self, callback: Callable[[], object]) -> None:
        if self._dirty or self._closed:
            self._open.waiting.append(callback)
            # In `sync` mode, `changed` has asked for the write already.
            if not (self._dirty and self.mode == "sync"):
                self.flush()
        else:
            callback()

    def abandon(self) -> list[Part]:
        """Write nothing more. Returns the parts that are not known to be committed."""
        if self.prefix is not None and not (self._prefix_is_sent or self._abandoned):
            self._access.write_then(self.prefix.operations, self.prefix.written)
        self._abandoned = True
        self._access.driver.timers.clear(self.flush)
        self._access.driver.timers.clear(self.retry)
        self._close_part()
        parts, self._closed = self._closed, deque()
        return [Part(part.seq, part.entries, part.operations) for part in parts]

    def commit_first(self, parts: list[Part]) -> None:
        """Begin by committing the parts that the run's last owner could not."""
        self._closed += parts
        self._paused = True
        self.retry()

    # Writing.

    def _close_part(self) -> None:
        part, self._open = self._open, Part(self.seq)
        if self._stream_buffer.unwritten:
            part.operations[:0] = self._stream_buffer.take_chunks(self._run_id)
        part.cursor = self._stream_buffer.next_cursor
        self._closed.append(part)

    def batch(self) -> Batch:
        if self._abandoned:
            return ()
        if self._closed:
            self._write_again = True
            if self._paused:
                return ()
            part = self._closed[0]
        else:
            part = self._open
            part.guards, part.changes = self._owner.row_operations()
            self._dirty = False
            has_news = part.entries or part.operations or part.changes
            if not (has_news or self._stream_buffer.unwritten or self.prefix):
                self._access.driver.soon(self._release_waiters)
                return ()
            self._close_part()
        self._sent = time.monotonic()
        batch = part.batch(self._fence)
        if self.prefix is not None:
            batch[:0], self._prefix_is_sent = self.prefix.operations, True
        return batch

    def _release_waiters(self) -> None:
        if not (self._dirty or self._closed):
            waiting, self._open.waiting = self._open.waiting, []
            for callback in waiting:
                callback()

    def written(self, result: Refusal | Exception | None) -> None:
        if (prefix := self.prefix) is not None:
            self.prefix = None
            prefix.written(result)
        if self._abandoned:
            return
        if result is None:
            self.confirmed = self._sent
            self._committed()
        elif isinstance(result, Exception):
            self._failed(result)
        else:
            # Either the run has another owner, or a message came just before its last commit. In
            # the second case the part is reopened, and written again once the inbox has been read.
            self._open, self._dirty = self._closed.pop(), True
            self._owner.refused(result)

    def _committed(self) -> None:
        part = self._closed.popleft()
        self._failures = 0
        if self._write_again:
            self._write_again = False
            self.flush()
        self._stream_buffer.committed(part.cursor)
        for callback in part.waiting:
            callback()
        if part.operations or part.changes:
            self._owner.committed([*part.operations, *part.changes])

    # After a failure.

    def _failed(self, error: Exception) -> None:
        self._failures += 1
        self._paused = True
        delay = self._owner.store_failed(error, self._failures)
        if not self._abandoned:
            self._access.driver.timers.set(self.retry, delay)

    def retry(self) -> None:
        """If a write has failed, try again now."""
        if self._paused and not (self._checking or self._abandoned):
            self._checking = True
            self._access.loop.group.start_soon(self._check, self._closed[0])

    @enable_ki_protection
    async def _check(self, part: Part) -> None:
        access = self._access
        found: bool | StoreError
        try:
            found = await access.read(part.is_in, access.store, self._run_id)
        except StoreError as error:
            found = error
        access.driver.soon(functools.partial(self._checked, found))

    def _checked(self, found: bool | StoreError) -> None:
        self._checking = self._paused = False
        if self._abandoned:
            return
        if isinstance(found, StoreError):
            self._failed(found)
            return
        self.flush()
        if found:
            self._committed()
