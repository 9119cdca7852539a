"""`on_busy`: what new input does about the turns of its thread that have not ended.

A turn that has no caller and that nobody is executing is not *busy*, so new input drops what it has
left unfinished. Input that is queued is stored at once, as a turn behind the live ones.

Queued input is never dropped in that way. If it is *stranded*, because its caller's context has
been lost, newer input is refused until a call has run it or cancelled it. A turn that is
queued behind it in the background keeps its place and its own context until then.
"""

from __future__ import annotations

import contextlib
import functools
import logging

import anyio
import attrs

from tercet._dsl.concurrency import shielded
from tercet._engine.extension import Engine, RunDetail, TreeStatus, read_summary
from tercet._errors import RunBusy, UsageError
from tercet._journal.entries import Kind
from tercet.graph._execution.stream import PATIENCE
from tercet.graph._threads.apply_changes import turn_of
from tercet.graph._threads.checkpoints import LAST_ENTRY
from tercet.graph._threads.orphans import Orphan, outlast_outages
from tercet.graph._threads.stored import Position
from tercet.graph._threads.thread import Thread, with_listener
from tercet.graph._threads.turn import CONTROL
from tercet.stores._protocol import ENDED, LIVE, RunRow, Status

_log = logging.getLogger("tercet")

#: Seconds for which queued input waits behind a stream that nobody is reading.
_QUEUE_PATIENCE = 5.0


async def read_status(thread: Thread, row: RunRow) -> tuple[TreeStatus, bool]:
    """A live turn's status, and whether it is busy. This waits for a caller that is leaving."""
    series, deadline, has_freed = thread.series, None, False
    while True:
        status = await series.status(row)
        row = status.rows[0]
        if row.status in ENDED or row.status is Status.HELD or (status.questions and status.idle):
            return status, False
        if status.parked is not None:
            return status, False
        detail = RunDetail.of(row)
        if not has_freed and any(it.owner and not series.is_owned_here(it) for it in status.rows):
            await series.free_from_dead_owners(status.rows)
            has_freed = True
        elif row.owner is None:
            is_next = detail.queued and not detail.needs_caller
            is_waiting = row.status is Status.WAITING and not status.questions
            return status, is_next or (is_waiting and not _has_lost_subgraph(thread, status))
        elif series.is_owned_here(row) and series.is_leaving(row):
            await series.wait_for_change([row])
        elif detail.attended == "suspended":
            return status, False
        elif detail.attended == "stream" and not thread.saver._is_read(thread.key):
            # Its reader is dealing with a chunk, or has left the loop. Only time tells which.
            deadline = deadline or anyio.current_time() + PATIENCE + 0.25
            with anyio.CancelScope(deadline=deadline) as scope:
                await series.wait_for_change([row])
            if scope.cancelled_caught:
                return status, True
        elif _is_being_freed(row, detail):
            await series.wait_for_change([row])
        else:
            return status, True


def _has_lost_subgraph(thread: Thread, status: TreeStatus) -> bool:
    """Whether a spawned subgraph has work to do, and nobody is executing it or any other."""
    names = {workflow.name for workflow in thread.graph.spawned}
    turn, *children = status.rows
    at_work = [
        row
        for row in children
        if row.lane.workflow in names and row.status in (Status.PENDING, Status.RUNNING)
    ]
    # One that has yet to begin on another queue is only waiting for that queue's workers.
    is_lost = any(row.epoch or row.lane.queue == turn.lane.queue for row in at_work)
    return is_lost and not any(row.owner for row in at_work)


def _is_being_freed(row: RunRow, detail: RunDetail) -> bool:
    if detail.attended or detail.queued or not detail.needs_caller:
        return False
    return detail.needs_caller == "left" or row.status is not Status.WAITING


def _has_asked(status: TreeStatus) -> bool:
    """Whether a turn has a question open, or an answer that it has yet to act on."""
    details = map(RunDetail.of, status.rows)
    return bool(status.questions) or any(
        it.questions or it.needs_caller == "answer" for it in details
    )


async def must_queue(thread: Thread, position: Position) -> bool:
    """Whether input with `on_busy="enqueue"` has a turn to wait for."""
    await _refuse_if_stranded(thread, position.live)
    if len(position.live) != 1:
        return bool(position.live)
    row = position.live[0]
    if row.status is Status.HELD:
        return False
    detail = RunDetail.of(row)
    if detail.queued or (thread.series.is_owned_here(row) and detail.attended):
        return True
    status, busy = await read_status(thread, row)
    is_suspended = status.rows[0].owner and RunDetail.of(status.rows[0]).attended == "suspended"
    return bool(busy or is_suspended or _has_asked(status))


async def make_way(thread: Thread, position: Position, on_busy: str) -> Position | None:
    """End the live turns, or raise `RunBusy`. None means: read the position again."""
    if not position.live:
        return position
    first, *queue = position.live
    status, busy = await read_status(thread, first)
    if on_busy in ("reject", "enqueue"):
        await _refuse_if_stranded(thread, [status.rows[0], *queue])
        if busy or queue:
            if on_busy == "enqueue":
                return None
            raise busy_error(thread, first, len(queue))
        await _drop(thread, status.rows[0])
        return None
    # Newest first, so that none of them begins.
    for row in reversed(queue):
        await thread.cancel(row, superseded=True)
    ending = await thread.cancel(first, superseded=True)
    if not (busy and on_busy == "rollback") or position.is_fork or ending is not Status.CANCELLED:
        return None
    after = await _last_told(thread, first, position.thread_state.turn.get("after"))
    head, live = await thread.turns()
    if live or head is None or position.head is None or head.id != position.head.id:
        return None
    return Position(head, [], await thread.series.read(thread.reader.at, after), after)


async def _refuse_if_stranded(thread: Thread, live: list[RunRow]) -> None:
    for row in live:
        if await _is_stranded(thread, row):
            raise RunBusy(
                f"Thread {thread.id!r} has queued input, in run {row.id!r}, whose caller's config "
                "and context were lost with its process. To run it, call `invoke(None, config, "
                "context=...)`. To discard it, call `cancel(config)` or pass on_busy='interrupt'. "
                "With compile(recover_context=...), such input runs by itself."
            )


async def _is_stranded(thread: Thread, row: RunRow) -> bool:
    detail = RunDetail.of(row)
    if row.owner or row.status is not Status.PENDING or detail.needs_caller != "context":
        return False
    if detail.queued:
        return True
    # A worker may have taken the turn's first step, and left it before its first node.
    entries = await thread.series.run(row).history()
    was_queued = turn_of(row.id, entries[0]).get("after", "").endswith(f"@{LAST_ENTRY}")
    return was_queued and entries[-1].kind is Kind.STARTED and entries[-1].seq == 1


async def _last_told(thread: Thread, row: RunRow, start: str | None) -> str | None:
    """The latest position of a cancelled turn that a caller may have been given as a result.

    That is its `start`, unless the turn has paused or has been edited since.
    """
    entries = await thread.series.run(row).history()
    kinds: dict[str, str] = {}
    seq, is_asking = None, False
    for entry in entries:
        kind = kinds.pop(entry.call, None) if entry.kind is Kind.RECEIVED else None
        if kind == "request" or (kind == "ask" and is_asking):
            is_edit = any(type(note) is list and _head(note) == ["ack"] for note in entry.notes)
            seq, is_asking = entry.seq - (not is_edit), False
        for call in entry.calls:
            if call.kind == "ask":
                kinds[call.id], is_asking = "ask", True
            elif call.kind == "wait" and call.name == CONTROL:
                kinds[call.id] = "request"
    seq = entries[-1].seq if is_asking else seq
    return start if seq is None else f"{row.id}@{seq}"


def _head(note: list[object]) -> object:
    return note[0][:1] if note and type(note[0]) is list else None


async def _drop(thread: Thread, row: RunRow) -> None:
    """End a turn that nobody is executing. If it never began, its input is added to the state."""
    series = thread.series
    async with thread.executing_as_worker(runs_tasks=False):
        while (status := await series.status(row)).rows[0].status in LIVE:
            if not RunDetail.of(status.rows[0]).queued:
                break
            await series.take_up(status)
            await series.wait_for_change(status.rows[:1])
    await thread.cancel(row, superseded=True)


async def wait_in_queue(thread: Thread, mine: RunRow) -> None:
    """Wait until a queued turn is the oldest live one, or has been cancelled.

    If its caller leaves, a turn that needs that caller's context goes on in the background.
    """
    try:
        await _wait_in_queue(thread, mine)
    except anyio.get_cancelled_exc_class():
        if thread.is_private and not thread.series.is_background:
            # If the engine is closing, the turn is stranded.
            with shielded(), contextlib.suppress(UsageError, RuntimeError):
                attend = functools.partial(_attend_for, thread, mine)
                await thread.saver._engines.start_background(thread.saver, attend)
                thread.series.hold_queued(None)
        raise


async def _attend_for(left: Thread, row: RunRow, engine: Engine) -> None:
    call = with_listener(attrs.evolve(left.call, listener=None, runners=[]))
    thread = Thread(left._workflow, left.saver, engine, call)

    async def attend() -> None:
        await _wait_in_queue(thread, row)
        await thread.series.wait_settled(row)

    try:
        async with thread.executing(background=True):
            thread.series.hold_queued(row)
            await outlast_outages(thread, row, attend)
    except Exception:
        _log.debug("A turn in the background has stopped", exc_info=True)


def is_looked_after(row: RunRow) -> bool:
    """Whether a turn has an owner, unless that only keeps it behind a turn that is stranded."""
    detail = RunDetail.of(row)
    return row.owner is not None and not (detail.queued and detail.waits)


async def _wait_in_queue(thread: Thread, mine: RunRow) -> None:
    series, store = thread.series, thread.series.store

    def read() -> tuple[RunRow | None, list[RunRow]]:
        own = store.get([mine.id]).get(mine.id)
        return own, store.runs(key=thread.key, statuses=LIVE, after=mine.id, limit=1)

    while True:
        own, nearest = await series.read(read)
        if own is None or own.status in ENDED or not nearest:
            return
        if is_looked_after(nearest[0]) and RunDetail.of(nearest[0]).queued:
            # That turn's caller looks after the turns ahead of it.
            await series.wait_for_change([own, *nearest])
        elif (live := (await thread.turns())[1]) and live[0].id != mine.id:
            status = await series.status(live[0])
            ahead = [status.rows[0], *(row for row in live[1:] if row.number < own.number)]
            try:
                await _refuse_if_stranded(thread, ahead)
            except RunBusy as error:
                # Only `start` has told its caller that the input is stored.
                if not series.is_background:
                    await thread.cancel(own, superseded=True)
                    raise
                if not RunDetail.of(own).waits:
                    _log.warning("Turn %r waits: %s", own.id, error)
                    # Those who wait for this turn, or behind it, then look for themselves.
                    await series.describe_queued(own, "an earlier turn that has lost its context")
                await series.wait_for_change([*ahead, own])
            else:
                await _help_along(thread, status, [own, *nearest])


async def _help_along(thread: Thread, status: TreeStatus, watched: list[RunRow]) -> None:
    """Wait for a change to the current turn. If it has lost its caller, finish it or drop it."""
    series, row = thread.series, status.rows[0]
    if row.status in ENDED:
        return
    detail, rows = RunDetail.of(row), [*watched, *status.rows]
    is_waiting = status.is_settled or _has_asked(status) or row.status is Status.WAITING
    if row.status is Status.HELD or await _is_abandoned(thread, status):
        await _drop(thread, row)
    elif row.owner is not None and detail.attended == "suspended" and not status.is_settled:
        with anyio.move_on_after(_QUEUE_PATIENCE):
            return await series.wait_for_change(rows)
        await _drop(thread, row)
    elif row.owner is not None or status.is_settled or (detail.needs_caller and is_waiting):
        await series.wait_for_change(rows)
    elif detail.needs_caller:
        await _drop(thread, row)
    else:
        await Orphan(thread, row).finish()


async def _is_abandoned(thread: Thread, status: TreeStatus) -> bool:
    """Whether only a caller could go on with a turn, and nobody is expected to."""
    if status.parked is None:
        return False
    if not _has_asked(status):
        return True
    summary = await thread.series.read(read_summary, thread.series.store, status.rows[0])
    return bool(summary.get("cancelling"))


def busy_error(thread: Thread, row: RunRow, queued: int = 0) -> RunBusy:
    behind = f", and has {queued} more queued behind it" if queued else ""
    return RunBusy(
        f"Thread {thread.id!r} is busy with run {row.id!r}{behind}. Pass None as the input to wait "
        "for that run, or on_busy='enqueue', 'interrupt' or 'rollback' to go ahead."
    )
