"""Finding runs that wait for each other's slots, and failing one of them.

A bound on runs waits for its holders, a run that only awaits children waits for those, and a run in
a line waits for a bound that is full. If all that can be reached in this way waits like that,
none of it can ever go on. As a database would, a worker then fails one waiter in the circle. Its
parent gets the error, and can end and give up its slot.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tercet._dsl.logs import log_failed_run
from tercet._engine.limits.records import BoundRecord, Transaction
from tercet._engine.state import batches
from tercet._engine.state.messages import RunDetail
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.journals import read_journal
from tercet._errors import JournalError, RunNotFound, UsageError
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet._journal.entries import Kind
from tercet.stores._protocol import LIVE, RunRow, Status

#: A sweep follows the waits from at most this many bounds, chosen at random.
_BOUNDS_AT_ONCE = 5
_CHILDREN_AT_ONCE = 100


class _Wait(NamedTuple):
    row: RunRow
    #: The runs that it waits for.
    runs: list[str]
    #: If it waits for their slots, the name of the limit.
    limit: str | None = None


def _awaited_children(row: RunRow | None) -> list[str] | None:
    """`RunDetail.children`, if nothing else is going to wake the run before its deadline."""
    if row is None or row.status is not Status.WAITING or row.mail > row.seen:
        return None
    detail = RunDetail.of(row)
    return detail.children if detail.until in (None, detail.deadline) else None


def _holders_if_full(record: BoundRecord) -> list[str]:
    is_full = record.concurrent and len(record.tickets) >= record.concurrent
    return [each.run for each in record.tickets] if is_full else []


async def break_deadlocks(
    access: StoreAccess,
    records: Mapping[str, BoundRecord],
    rows: Mapping[str, RunRow],
    posted: Callable[[str], None],
) -> None:
    """`rows` has those of the records' holders."""
    suspects = {}
    for bound, record in records.items():
        holders = _holders_if_full(record) if record.has_queue and record.lanes else []
        with contextlib.suppress(JournalError):
            if holders and all(_awaited_children(rows.get(it)) is not None for it in holders):
                suspects[bound] = holders
    chance = access.token(4) if suspects else ""
    for bound in sorted(suspects, key=lambda each: digest(chance, each))[:_BOUNDS_AT_ONCE]:
        with contextlib.suppress(JournalError, RunNotFound):
            waits = await _closed_waits(access, suspects[bound])
            # The reads took time. If they give the same again, all of it was true at one moment.
            if waits and waits == await _closed_waits(access, suspects[bound]):
                await _fail_one(access, waits, posted)


async def _closed_waits(access: StoreAccess, start: list[str]) -> dict[str, _Wait] | None:
    """What these runs wait for, and so on. None if any of that may go on by itself."""
    transaction = Transaction(access, {})
    waits: dict[str, _Wait] = {}
    todo = list(start)
    while todo:
        if (run := todo.pop()) in waits:
            continue
        row = (await transaction.rows([run]))[run]
        if row is None or (wait := await _wait_of(access, transaction, row)) is None:
            return None
        waits[run] = wait
        todo += wait.runs
    return waits


async def _wait_of(access: StoreAccess, transaction: Transaction, row: RunRow) -> _Wait | None:
    if (children := _awaited_children(row)) is not None:
        children = children or await _children_if_all_wait(access, row)
        return _Wait(row, children) if children else None
    if row.status is Status.PENDING and row.owner is None and row.mail == row.seen:
        for bound in RunDetail.of(row).line or ():
            if holders := _holders_if_full(record := await transaction.record(bound)):
                return _Wait(row, holders, record.limit)
    return None


async def _children_if_all_wait(access: StoreAccess, parent: RunRow) -> list[str]:
    children: list[str] = []
    after = None
    while page := await access.read(
        access.store.runs, parent=parent.id, statuses=LIVE, after=after, limit=_CHILDREN_AT_ONCE
    ):
        if not all(RunDetail.of(it).line or _awaited_children(it) is not None for it in page):
            return []
        children += [each.id for each in page]
        after = page[-1].number
    return children


async def _fail_one(
    access: StoreAccess, waits: dict[str, _Wait], posted: Callable[[str], None]
) -> None:
    # Every run here waits for another, so any path comes to a circle.
    path: dict[str, _Wait] = {}
    run = min(waits)
    while run not in path:
        path[run] = waits[run]
        run = min(waits[run].runs)
    circle = [*path.values()][[*path].index(run) :]
    # Of the runs that wait for slots, every worker chooses the same.
    row = max((each.row for each in circle if each.limit), key=lambda each: each.number)
    steps = "; ".join(
        f"{each.row.id!r} waits for the limit {each.limit!r}, where {min(each.runs)!r} has a slot"
        if each.limit
        else f"{each.row.id!r} awaits its child {min(each.runs)!r}"
        for each in circle
    )
    error = codec.dump_error(
        UsageError(
            f"Run {row.id!r} has failed before it began, because it is in a deadlock: {steps}. "
            "Give the children a limit with another name than their parents'."
        )
    )
    _, entries = await access.read(read_journal, access.store, row.id)
    ending = batches.ending(row, entries[-1].seq, entries, access.clock(), Kind.FAILED, error)
    if await access.write(ending) is None:
        log_failed_run(row.id, row.lane.workflow, error, is_awaited=True)
        if access.meter is not None:
            access.meter.run_ended(row.lane.workflow, Kind.FAILED.value)
        for each in filter(None, (row.id, row.parent)):
            posted(each)
