"""Reading a run's stream, from any process.

The stream is two sequences merged by cursor: what was emitted, and task and run events, which are
worked out from the journal rather than stored twice. A reader has only its cursor and one page, so
a slow one costs the run nothing.
"""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self

import attrs

from tercet._engine.state.event_buffer import Emitted, EventBuffer
from tercet._engine.state.run_state import not_found
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.watcher import Watch
from tercet._errors import CodecError, JournalError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import ENDINGS, Entry, Kind, unseal
from tercet._journal.payloads import AttemptFailed
from tercet.stores._protocol import ENDED, Status

_PAGE = 200
_TASK_ENDINGS = {
    Kind.RETURNED: "task_completed",
    Kind.RAISED: "task_failed",
    Kind.WITHDRAWN: "task_cancelled",
}


@attrs.frozen
class Event:
    """One item of a run's stream, from `Run.stream`.

    Attributes:
        cursor: The event's place in the stream. Pass it as `after` to read on from here.
        kind: What happened, such as `"emit"`, `"task_started"` or `"run_completed"`. Later versions
            may add kinds, so ignore those that you do not know.
        task: The name of the task that the event is from or about, or None.
        attempt: The number of that task's attempt, counting from 1.
        call: The id of that task's call, which tells parallel calls of one task apart.
    """

    cursor: int
    kind: str
    _stored: Json
    task: str | None = None
    attempt: int | None = None
    call: str | None = None

    @property
    def data(self) -> Any:
        """The event's value. For an `"emit"` event, this is what was passed to `emit`."""
        return codec.load(self._stored)


class Stream:
    """An async iterator of events. It ends when the run has ended or is held."""

    def __init__(
        self,
        access: StoreAccess,
        run_id: str,
        after: int,
        watch: Watch,
        stream_buffer: Callable[[], EventBuffer | None],
    ) -> None:
        self._access = access
        self._run_id = run_id
        self._cursor = after
        self._watch = watch
        self._current_buffer = stream_buffer
        self._stream_buffer: EventBuffer | None = None
        self._ready: deque[Event] = deque()
        #: The next entry to read from the store. Earlier ones are needed for tasks' names.
        self._seq = 0
        self._caught_up = False
        self._tasks: dict[str, tuple[str, int]] = {}

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._ready:
            self._follow(self._current_buffer())
            stream_buffer = self._stream_buffer
            if (
                stream_buffer is not None
                and self._caught_up
                and self._cursor >= stream_buffer.floor
            ):
                self._take(stream_buffer.since(self._cursor))
                if not self._ready:
                    await self._watch.wait()
            elif not await self._read_page():
                raise StopAsyncIteration
        await self._access.loop.library.lowlevel.checkpoint_if_cancelled()
        return self._ready.popleft()

    def _follow(self, stream_buffer: EventBuffer | None) -> None:
        if stream_buffer is not self._stream_buffer:
            if self._stream_buffer is not None:
                self._stream_buffer.count_readers(-1)
            if stream_buffer is not None:
                stream_buffer.count_readers(1)
            self._stream_buffer, self._caught_up = stream_buffer, False

    def close(self) -> None:
        self._follow(None)

    async def _read_page(self) -> bool:
        """False if there will be nothing more."""
        access, stream_buffer = self._access, self._stream_buffer
        floor = stream_buffer.floor if stream_buffer else 0
        page = await access.read(
            access.store.read, self._run_id, entries=self._seq, emits=self._cursor + 1, limit=_PAGE
        )
        if page is None:
            raise not_found(self._run_id)
        entries = [unseal(self._run_id, *row) for row in page.entries]
        try:
            emits = [Emitted(*each) for _, text in page.emits for each in codec.from_text(text)]
        except (TypeError, CodecError) as error:
            raise JournalError(f"the stream of run {self._run_id!r} is damaged: {error}") from None
        # Past the end of a full page, the other sequence may have got ahead.
        horizon = min(
            entries[-1].cursor if len(entries) == _PAGE else math.inf,
            emits[-1].cursor if len(page.emits) == _PAGE else math.inf,
        )
        entries = [entry for entry in entries if entry.cursor <= horizon]
        emits = [emit for emit in emits if emit.cursor <= horizon]
        self._take(heapq.merge(entries, emits, key=lambda item: item.cursor))
        if entries:
            self._seq = entries[-1].seq + 1
        if horizon < math.inf:
            return True
        if stream_buffer is not None:
            for item in stream_buffer.since(stream_buffer.floor) if not self._caught_up else ():
                if isinstance(item, Entry) and item.cursor <= self._cursor:
                    self._take([item])
            self._cursor, self._caught_up = max(self._cursor, floor), True
        elif not self._ready:
            if page.row.status in ENDED or page.row.status is Status.HELD:
                return False
            await self._watch.wait()
        return True

    def _take(self, items: Any) -> None:
        for item in items:
            for event in self._events_of(item) if isinstance(item, Entry) else [Event(*item)]:
                if event.cursor > self._cursor:
                    self._cursor = event.cursor
                    self._ready.append(event)
            if isinstance(item, Entry):
                self._cursor = max(self._cursor, item.cursor + len(item.calls))

    def _events_of(self, entry: Entry) -> Iterator[Event]:
        kind, call = entry.kind, entry.call
        if kind is Kind.STARTED and not call:
            yield Event(entry.cursor, "run_started", None)
        elif kind in ENDINGS:
            yield Event(entry.cursor, f"run_{kind}", None)
        elif kind is Kind.ATTEMPT_FAILED and call in self._tasks:
            failed = AttemptFailed(*entry.data)
            name, attempt = self._tasks[call] = self._tasks[call][0], failed.attempt + 1
            about = {"error": codec.describe_error(failed.error)}
            yield Event(entry.cursor, "retry", about, name, attempt, call)
        elif kind in _TASK_ENDINGS and call in self._tasks:
            failure = {"error": codec.describe_error(entry.data)} if kind is Kind.RAISED else None
            name, attempt = self._tasks[call]
            # A failed task is remembered, since a retry of the run takes it up again.
            if kind is Kind.RETURNED:
                del self._tasks[call]
            yield Event(entry.cursor, _TASK_ENDINGS[kind], failure, name, attempt, call)
        for cursor, made in enumerate(entry.calls, entry.cursor + 1):
            if made.kind == "task":
                self._tasks[made.id] = (made.name, 1)
                yield Event(cursor, "task_started", None, made.name, 1, made.id)
