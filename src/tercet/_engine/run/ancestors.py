"""Holding a child back while a cancellation of the runs above it may be on its way down.

After a crash, a child may be claimed before its parent has acted on a request to cancel. It would
then start a task that the crash cut short, only to be cancelled. The parent's code decides whether
the child is to be cancelled at all, so the child waits until that code has had its turn.
"""

from __future__ import annotations

import math

from tercet._engine.run.context import RunContext
from tercet._engine.state.messages import RunDetail, read_messages
from tercet.stores._protocol import ENDED, LIVE, Page, RunRow, Status, Store

#: The most seconds to wait for an ancestor's clean-up, which may need the child.
_LONGEST_CLEANUP = 20.0


async def may_cancel(run: RunContext) -> bool:
    """Whether a run above this child is being cancelled, and may yet pass that on to it."""
    row, access = run.row, run.access
    # A plain child that has never been loaded has nothing to repeat, which saves the reads.
    if row.status is Status.WAITING or (row.epoch <= 1 and not run.restarts_in_place):
        return False
    above = await access.read(_cancelled_above, access.store, row, access.clock())
    if above is None or above.status is Status.HELD:
        return False
    detail = RunDetail.of(above)
    is_slow = above.status is Status.RUNNING and above.updated + _LONGEST_CLEANUP < access.clock()
    return not (detail.cancelled and (above.status is Status.WAITING or detail.waits or is_slow))


def lender_to(store: Store, row: RunRow) -> RunRow | None:
    """The run of its group whose caller's context a child is to have. It blocks.

    That is its topmost ancestor, even once that has ended. A child that may outlive its parent
    goes by the oldest live run instead.
    """
    seen = {row.id}
    while row.parent is not None and not RunDetail.of(row).spared:
        if (parent := store.get([row.parent]).get(row.parent)) is None or parent.id in seen:
            break
        seen.add((row := parent).id)
    if row.parent is None:
        return row
    return next(reversed(store.runs(key=row.group, statuses=LIVE)), None)


def _cancelled_above(store: Store, row: RunRow, now: float) -> RunRow | None:
    """The nearest live ancestor that is cancelled, unless the run itself is. It blocks."""
    ids, top = [], row
    while top.parent is not None and not RunDetail.of(top).spared:
        parent = store.get([top.parent]).get(top.parent)
        if parent is None or parent.status in ENDED or parent.id in ids:
            break
        ids.append((top := parent).id)
    # From the top, so that a cancellation which moves down meanwhile is not missed.
    pages = [store.read(run_id, messages=0) for run_id in reversed(ids)]
    rows = [it.row for it in pages if it and it.row.status not in ENDED and _is_cancelled(it, now)]
    own = store.read(row.id, messages=0) if rows else None
    return rows[-1] if own and not _is_cancelled(own, now) else None


def _is_cancelled(page: Page, now: float) -> bool:
    row, detail = page.row, RunDetail.of(page.row)
    if detail.cancelled or (detail.deadline or math.inf) <= now:
        return True
    inbox = read_messages(row.id, page.messages)
    return any(it.kind == "cancel" and it.sender in (None, row.parent) for _, it in inbox)
