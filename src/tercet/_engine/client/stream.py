"""Reading a run's stream, from any process.

The stream is two sequences merged by cursor: what was emitted, and task and run events, which are
worked out from the journal rather than stored twice. A reader has only its cursor and one page, so
a slow one costs the run nothing.
"""

from __future__ import annotations

import contextlib
import heapq
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self

import attrs

from tercet._engine.state.event_buffer import Emitted, EventBuffer, first_cursor
from tercet._engine.state.run_state import not_found
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.watcher import Watch
from tercet._errors import CodecError, JournalError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import ENDINGS, Entry, Kind, Origin, owner_of, unseal
from tercet._journal.payloads import AttemptFailed, ChildEnded, Spawned
from tercet.stores._protocol import ENDED, Status

_PAGE = 200
_CUT_SHORT = ("retry", "task_resumed", "task_failed", "task_cancelled", "emits_replaced")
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
        run: The id of the run that the event is from.
        takes_back_after: Set if some output does not stand. Discard the emits that came after this
            cursor: those of the same `call` or, if the event has no `call`, all of them.
        position: In a stream that includes children, what to pass as `after` to read on from here.
    """

    cursor: int
    kind: str
    _stored: Json
    task: str | None = None
    attempt: int | None = None
    call: str | None = None
    run: str = attrs.field(default="", eq=False, repr=False)
    takes_back_after: int | None = attrs.field(default=None, eq=False, repr=False)
    position: str = attrs.field(default="", eq=False, repr=False)

    @property
    def data(self) -> Any:
        """The event's value. For an `"emit"` event, this is what was passed to `emit`."""
        return codec.load(self._stored)


def _last_cursor(entry: Entry) -> int:
    return entry.cursor + len(entry.calls)


class Stream:
    """An async iterator of events. It ends when the run has ended or is held."""

    def __init__(
        self,
        access: StoreAccess,
        run_id: str,
        after: int,
        watching: contextlib.AbstractContextManager[Watch],
        stream_buffer: Callable[[], EventBuffer | None],
        children: bool = False,
    ) -> None:
        """With `children`, it also has an event for the start and the end of each child run."""
        self.has_ended = False
        #: The children that were live at the cursor `after`, once the first poll has returned.
        self.live_children: dict[str, None] = {}
        self._after, self._children = after, children
        self._access = access
        self._run_id = run_id
        self._cursor = after
        self._exits = contextlib.ExitStack()
        self._watch = self._exits.enter_context(watching)
        self._current_buffer = stream_buffer
        self._stream_buffer: EventBuffer | None = None
        self._ready: deque[Event] = deque()
        #: The next entry to read from the store. Earlier ones are needed for tasks' names.
        self._seq = 0
        self._caught_up = False
        self._tasks: dict[str, tuple[str, int]] = {}
        #: Whether the run has been read to its end since its watch was last set.
        self._is_current = False
        #: For each task under way, the scope of its body's calls, and the cursor of its start.
        self._scopes: dict[str, tuple[str, int]] = {}
        #: By scope, the cursor of the body's last call.
        self._last_called: dict[str, int] = {}
        #: By scope, each task that goes on across a restart: its `Event.call`, and its start.
        self._carried: dict[str, tuple[str, int]] = {}
        #: `Event.call` by call id, where the two may differ. A restart gives out ids afresh, but a
        #: task that goes on keeps its `Event.call`, by which its earlier emits are taken back.
        self._aliases: dict[str, str] = {}
        #: The last cursor that is known to be in the store, of those that the reader has passed.
        self._stored_until = 0
        self._is_sync = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while (event := await self.poll()) is None:
            if self.has_ended:
                raise StopAsyncIteration
            await self._watch.wait()
            self._is_current = False
        return event

    async def poll(self, afresh: bool = False) -> Event | None:
        """The next event, if there is one already. `afresh` reads even if nothing seems new."""
        if afresh or self._watch.is_set:
            self._is_current = False
        while not (self._ready or self._is_current):
            if self._watch.is_set:
                await self._watch.wait()
            self._follow(self._current_buffer())
            stream_buffer = self._stream_buffer
            if stream_buffer and self._caught_up and self._cursor >= stream_buffer.floor:
                self._take(stream_buffer.since(self._cursor))
                self._is_current = not self._ready
            else:
                await self._read_page()
        await self._access.loop.library.lowlevel.checkpoint_if_cancelled()
        return self._ready.popleft() if self._ready else None

    def _follow(self, stream_buffer: EventBuffer | None) -> None:
        if stream_buffer is not self._stream_buffer:
            if self._stream_buffer is not None:
                self._stream_buffer.count_readers(-1)
            if stream_buffer is not None:
                stream_buffer.count_readers(1)
            self._stream_buffer, self._caught_up = stream_buffer, False

    def close(self) -> None:
        self._follow(None)
        self._exits.close()

    async def _read_page(self) -> None:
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
        if entries and entries[0].kind is Kind.CREATED:
            self._is_sync = Origin.load(self._run_id, entries[0].data).durability == "sync"
        # In "sync" mode a crash drops only emits that a "task_resumed" event takes back.
        if horizon >= self._cursor and not self._is_sync:
            await self._notice_dropped(page.row.epoch, entries)
        self._take(heapq.merge(entries, emits, key=lambda item: item.cursor))
        stored = [*map(_last_cursor, entries[-1:]), *(emit.cursor for emit in emits[-1:])]
        self._stored_until = max([self._stored_until, *stored])
        if entries:
            self._seq = entries[-1].seq + 1
        if horizon < math.inf:
            return
        if stream_buffer is not None:
            for item in stream_buffer.since(stream_buffer.floor) if not self._caught_up else ():
                if isinstance(item, Entry) and item.cursor <= self._cursor:
                    self._take([item])
            self._cursor, self._caught_up = max(self._cursor, floor), True
        elif not self._ready:
            self.has_ended = page.row.status in ENDED or page.row.status is Status.HELD
            self._is_current = True

    async def _notice_dropped(self, epoch: int, entries: list[Entry]) -> None:
        """Take back what the reader has seen of an earlier epoch, if that was never committed."""
        own_epoch, count = divmod(self._cursor, 2**32)
        if not (count and 0 < own_epoch < epoch):
            return
        # No event has this cursor, which comes between those of two epochs.
        end, access = first_cursor(own_epoch + 1) - 1, self._access
        if entries and entries[0].seq > self._seq and entries[0].cursor > self._cursor:
            return  # A restart has deleted the part of the stream that the cursor is in.
        own = [_last_cursor(entry) for entry in entries if entry.cursor < end]
        kept = max([self._stored_until, *own])
        while kept < self._cursor:
            page = await access.read(access.store.read, self._run_id, emits=kept + 1, limit=_PAGE)
            later = [cursor for cursor, _ in (page.emits if page else ()) if cursor < end]
            if not later:
                self._cursor = end
                self._ready.append(
                    Event(end, "events_dropped", None, run=self._run_id, takes_back_after=kept)
                )
                return
            kept = later[-1]
        self._stored_until = self._cursor

    def _take(self, items: Any) -> None:
        for item in items:
            for event in self._events_of(item) if isinstance(item, Entry) else [Event(*item)]:
                if event.cursor > self._cursor:
                    self._cursor = event.cursor
                    kept = self._kept_until(event) if event.kind in _CUT_SHORT else None
                    call = event.call and self._aliases.get(event.call, event.call)
                    self._ready.append(
                        attrs.evolve(event, call=call, run=self._run_id, takes_back_after=kept)
                    )
            if isinstance(item, Entry):
                self._cursor = max(self._cursor, _last_cursor(item))

    def _kept_until(self, event: Event) -> int:
        """What a body emitted before its last durable call stands, until a rerun replaces it."""
        # Call ids begin again at a restart, so an earlier task may have had this one's id.
        scope, started = self._scopes.get(event.call or "", ("", 0))
        called = self._last_called.get(scope, 0) if event.kind == "task_resumed" else 0
        return max(started, called)

    def _note_restart(self, seq: int) -> None:
        for call, (scope, started) in list(self._scopes.items()):
            if scope != call and not owner_of(call) and scope in self._last_called:
                self._carried[scope] = self._aliases.get(call, call), started
                del self._scopes[call]
        self._aliases = {call: f"{call}+{seq}" for call, _ in self._carried.values()}

    def _child_event(self, entry: Entry) -> Event:
        if entry.kind is Kind.SPAWNED:
            kind, child = "child_started", Spawned(*entry.data).run_id
        else:
            kind, child = "child_ended", ChildEnded(*entry.data).run_id
        if entry.cursor <= self._after and entry.kind is Kind.SPAWNED:
            self.live_children[child] = None
        elif entry.cursor <= self._after:
            self.live_children.pop(child, None)
        return Event(entry.cursor, kind, child)

    def _events_of(self, entry: Entry) -> Iterator[Event]:
        kind, call = entry.kind, entry.call
        if kind is Kind.CALLED:
            self._last_called[owner_of(call)] = entry.cursor
        elif kind is Kind.CREATED:
            self._note_restart(entry.seq)
        if kind in (Kind.SPAWNED, Kind.CHILD_ENDED) and self._children:
            yield self._child_event(entry)
        elif kind is Kind.STARTED and not call:
            yield Event(entry.cursor, "run_started", None)
        elif kind in ENDINGS:
            yield Event(entry.cursor, f"run_{kind}", None)
        elif kind is Kind.ATTEMPT_FAILED and call in self._tasks:
            failed = AttemptFailed(*entry.data)
            name, attempt = self._tasks[call] = self._tasks[call][0], failed.attempt + 1
            about = {"error": codec.describe_error(failed.error)}
            yield Event(entry.cursor, "retry", about, name, attempt, call)
        elif kind is Kind.EMITS_REPLACED and (call := entry.data[0]) in self._tasks:
            self._last_called.pop(entry.data[1], None)
            yield Event(entry.cursor, "emits_replaced", None, *self._tasks[call], call)
        elif kind in _TASK_ENDINGS and call in self._tasks:
            failure = {"error": codec.describe_error(entry.data)} if kind is Kind.RAISED else None
            name, attempt = self._tasks[call]
            # A failed task is remembered, since a retry of the run takes it up again.
            if kind is Kind.RETURNED:
                del self._tasks[call]
                self._last_called.pop(self._scopes.pop(call, ("", 0))[0], None)
            yield Event(entry.cursor, _TASK_ENDINGS[kind], failure, name, attempt, call)
        for cursor, made in enumerate(entry.calls, entry.cursor + 1):
            if made.kind == "task":
                self._tasks[made.id] = (made.name, 1)
                started = cursor
                if made.scope in self._carried:
                    self._aliases[made.id], started = self._carried.pop(made.scope)
                self._scopes[made.id] = made.scope or made.id, started
                yield Event(cursor, "task_started", None, made.name, 1, made.id)
