"""Ending the runs whose deadlines pass before they have begun.

Such a run may be behind others, or in a queue that nobody serves, so no worker would load it in
time. Until it begins it has a document whose name sorts by its deadline, and every worker watches
the first of those. A run that has begun needs none: it wakes at its deadline and cancels itself.
"""

from __future__ import annotations

import contextlib
import math

from tercet._dsl.logs import log_ended_run
from tercet._engine.state import batches
from tercet._engine.state.creation import DEADLINES, deadline_in
from tercet._engine.state.messages import RunDetail, has_yet_to_begin
from tercet._engine.state.tracer import Tracer
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.journals import read_journal
from tercet._engine.storage.watcher import Watcher
from tercet._engine.worker.shared_poll import SharedPoll
from tercet._errors import JournalError, RunNotFound
from tercet._journal.codec import Json
from tercet._journal.entries import DEADLINE, Entry, Kind
from tercet.stores._protocol import Batch, Put, RunRow

#: Each document has a few bytes, so a page of this many has a hundred or so.
_PAGE_BYTES = 100


def expiry_of(row: RunRow) -> float:
    """When anyone may end the run, if it still has not begun by then."""
    return (has_yet_to_begin(row) and RunDetail.of(row).deadline) or math.inf


async def expire(access: StoreAccess, watcher: Watcher, tracer: Tracer, run_id: str) -> None:
    """End the run, if its deadline has passed and it has not begun."""
    with contextlib.suppress(RunNotFound, JournalError):
        row, entries = await access.read(read_journal, access.store, run_id)
        if expiry_of(row) > (now := access.clock()):
            return
        batch: Batch = batches.cancelling(row, entries[-1].seq, entries, now, DEADLINE)
        if await access.write(batch) is None:
            for each in filter(None, (row.id, row.parent)):
                watcher.posted(each)
            report_cancellation(access, tracer, row, entries, DEADLINE)


def report_cancellation(
    access: StoreAccess, tracer: Tracer, row: RunRow, entries: list[Entry], cause: Json
) -> None:
    """Log, count and trace the end of a run that was cancelled without being loaded."""
    log_ended_run(row.id, row.lane.workflow, Kind.CANCELLED, cause)
    if access.meter is not None:
        access.meter.run_ended(row.lane.workflow, Kind.CANCELLED.value)
    if trace := tracer.trace_of(row, entries):
        trace.ended(Kind.CANCELLED, cause, access.clock())


class DeadlineWatch:
    def __init__(
        self, access: StoreAccess, watcher: Watcher, tracer: Tracer, poll: SharedPoll
    ) -> None:
        self._access = access
        self._watcher = watcher
        self._tracer = tracer
        self._poll = poll
        self._earliest = math.inf

    async def expire_due(self) -> float:
        """End a page of the overdue runs, and return the next deadline."""
        access = self._access
        # A test engine's clock jumps to the next known time, so it must miss no deadline.
        is_due = access.store.medium == "memory" or self._earliest <= access.clock()
        if not (is_due or self._poll.begin()):
            return self._earliest
        page = await access.read(access.store.list_documents, DEADLINES, None, _PAGE_BYTES)
        due = [each for each in page.items if deadline_in(each.name) <= access.clock()]
        for document in due:
            await expire(access, self._watcher, self._tracer, document.run or "")
        if due:
            await access.write([Put(each.name, None) for each in due])
        # After a page that was all overdue, the next may be too.
        rest = page.items[len(due) :] or due
        self._earliest = deadline_in(rest[0].name) if rest else math.inf
        return self._earliest
