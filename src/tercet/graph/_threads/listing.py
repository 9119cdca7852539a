"""Listing a store's threads."""

from __future__ import annotations

import datetime
import time
from typing import Literal, TypeAlias

import attrs

from tercet._engine.extension import RunDetail, read_tree
from tercet._errors import RunNotFound
from tercet.graph._threads.stored import THREAD, turns_of
from tercet.stores._protocol import RunRow, Status, Store

ThreadStatus: TypeAlias = Literal["idle", "busy", "paused", "unfinished", "failed"]

_PAGE = 200


@attrs.frozen
class ThreadInfo:
    """What `list_threads` tells of a thread.

    Attributes:
        id: The thread's id, as a string.
        status: `"idle"` if its last turn has completed or was cancelled. `"busy"` if a turn is
            under way or waits on a channel or a timer. `"paused"` at an interrupt or a breakpoint.
            `"unfinished"` if a turn has lost its caller or its process. `"failed"` if its last turn
            has failed or is held.
        updated: When its current turn last changed its status.
        run_id: The id of its current turn, or else of its last.
        graph: The name of the graph that began that turn.
        queued: How many turns wait behind the current one.
    """

    id: str
    status: ThreadStatus
    updated: datetime.datetime
    run_id: str
    graph: str
    queued: int


def _status_of(store: Store, row: RunRow) -> ThreadStatus:
    if row.status in (Status.COMPLETED, Status.CANCELLED):
        return "idle"
    if row.status in (Status.FAILED, Status.HELD):
        return "failed"
    tree = read_tree(store, row.id, time.time())
    if tree.idle and tree.questions:
        return "paused"
    if tree.parked is not None:
        return "unfinished"
    is_waiting = row.status is Status.WAITING and RunDetail.of(row).needs_caller != "left"
    return "busy" if row.owner or is_waiting else "unfinished"


def list_threads(
    store: Store, status: ThreadStatus | None, limit: int | None, after: str | None
) -> list[ThreadInfo]:
    """By their newest turns, newest first. It blocks, and reads the row of each turn on the way."""
    found: list[ThreadInfo] = []
    seen: set[str] = set()
    last = None
    if after is not None:
        if (head := turns_of(store, THREAD + after)[0]) is None:
            raise RunNotFound(f"There is no thread {after!r} to list the threads after.")
        last = head.number
    while rows := store.runs(after=last, limit=_PAGE):
        last = rows[-1].number
        for row in rows:
            if not (row.in_series and row.group.startswith(THREAD)) or row.group in seen:
                continue
            seen.add(row.group)
            head, live = turns_of(store, row.group)
            if head is None or (after is not None and head.id != row.id):
                continue
            current = live[0] if live else head
            info = ThreadInfo(
                row.group.removeprefix(THREAD),
                _status_of(store, current),
                datetime.datetime.fromtimestamp(current.updated, datetime.UTC),
                current.id,
                current.lane.workflow,
                len(live[1:]),
            )
            if status in (None, info.status):
                found.append(info)
                if len(found) == limit:
                    return found
    return found
