"""Adding what an export holds to a store, so that nobody ever uses half of a group.

A small group is written in one batch. A large one is *staged*: its runs are created as held, with
a detail that makes every reader refuse them, then filled by many writes, and at last given their
true rows in one batch. An import that finds staged runs in its way deletes them and starts again.

Until an import ends, a document records how many groups it has written. Repeating an import that
was cut short can therefore tell its own earlier work from runs that were there before.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from tercet._engine.export.archive import Archive, ArchivedRun, Group
from tercet._engine.export.format import IMPORT_PREFIX
from tercet._engine.state.messages import IMPORTING
from tercet._engine.state.run_state import secrecy_of
from tercet._engine.storage import schedules
from tercet._errors import StoreError
from tercet._journal.codec import holds_secret
from tercet.stores._borrowed import wait_for_application
from tercet.stores._protocol import (
    ENDED,
    HISTORY,
    MEMORY_PREFIX,
    Batch,
    Create,
    ExpectHead,
    Fence,
    Operation,
    Put,
    RunRow,
    Status,
    Store,
    Update,
)

#: About the most bytes in one write. A group that has more is staged.
WRITE_BYTES = 8 * 2**20
_GROUPS_AT_ONCE = 200
_TAKEN = "the store has it, or a run that belongs with it, already"
_NEEDS_ENCRYPTION = (
    "it comes with a secret, such as a SecretStr, which only an encrypted store may hold. Set "
    "TERCET_KEYS, and import into a new store"
)


class ImportResult(NamedTuple):
    rows: list[RunRow]
    #: Why these runs were left out, if they were.
    problem: str | None


def import_runs(store: Store, archive: Archive) -> Iterator[list[ImportResult]]:
    """Add each group that the store lacks, and yield what became of them after each write."""
    wait_for_application(store)
    progress = IMPORT_PREFIX + archive.identity
    written_before = max((int(each.text) for each in store.documents(progress)), default=0)
    has_clashed = False
    waiting: list[tuple[list[RunRow], Batch]] = []
    waiting_bytes = 0

    def write_waiting() -> list[ImportResult]:
        nonlocal waiting, waiting_bytes
        groups, waiting, waiting_bytes = waiting, [], 0
        refusals = store.write([batch for _, batch in groups])
        pairs = zip(groups, refusals, strict=True)
        return [ImportResult(rows, refusal and _TAKEN) for (rows, _), refusal in pairs]

    for number, group in enumerate(archive.groups(), 1):
        rows, size = [run.row for run in group.runs], sum(run.size for run in group.runs)
        if waiting_bytes + size > WRITE_BYTES or len(waiting) == _GROUPS_AT_ONCE:
            yield write_waiting()
        if group.problem is not None:
            yield [ImportResult(rows, group.problem)]
        elif group.holds_secret and not secrecy_of(store).encrypted:
            yield [ImportResult(rows, _NEEDS_ENCRYPTION)]
        elif clash := _make_room(store, rows):
            is_ours = number <= written_before
            has_clashed |= not is_ours
            yield [ImportResult(rows, None if is_ours else clash)]
        else:
            # Past a clash the count would take in runs that this import did not write.
            mark = [] if has_clashed or number <= written_before else [Put(progress, str(number))]
            if size > WRITE_BYTES:
                yield [ImportResult(rows, _write_staged(store, group, mark))]
            else:
                contents = (operation for run in group.runs for operation, _ in run.contents())
                waiting.append((rows, [*_creating(rows), *contents, *mark]))
                waiting_bytes += size
    yield write_waiting()


def import_documents(store: Store, archive: Archive) -> Iterator[tuple[str, str | None]]:
    """Add the schedules and other documents, and so end the import.

    It yields a description of each, with the reason if it was left out. Call it after
    `import_runs`, since a schedule may fire as soon as it is there.
    """
    waiting: list[tuple[Put, str, Batch]] = []
    waiting_bytes = 0
    for put in archive.documents():
        if put.name == HISTORY:
            # A store that has its own keeps that.
            store.write([[put]])
            continue
        kind = "memory item" if put.name.startswith(MEMORY_PREFIX) else "document"
        what, batch = schedules.restoring(put) or (f"{kind} {put.name}", [put])
        if holds_secret(put.text or "") and not secrecy_of(store).encrypted:
            yield what, _NEEDS_ENCRYPTION
            continue
        waiting.append((put, what, batch))
        waiting_bytes += len(put.text or "")
        if waiting_bytes > WRITE_BYTES or len(waiting) == _GROUPS_AT_ONCE:
            yield from _write_documents(store, waiting)
            waiting, waiting_bytes = [], 0
    yield from _write_documents(store, waiting)
    store.write([[Put(IMPORT_PREFIX + archive.identity, None)]])


def _write_documents(
    store: Store, documents: list[tuple[Put, str, Batch]]
) -> Iterator[tuple[str, str | None]]:
    refusals = store.write([batch for _, _, batch in documents])
    for (put, what, _), refusal in zip(documents, refusals, strict=True):
        is_there = refusal is None or any(
            (each.name, each.text) == (put.name, put.text) for each in store.documents(put.name)
        )
        yield what, None if is_there else "the store has one of that name already"


def _creating(rows: list[RunRow]) -> list[Operation]:
    keys = {row.group for row in rows if row.in_series}
    return [*(ExpectHead(key, None) for key in keys), *map(Create, rows)]


def _make_room(store: Store, rows: list[RunRow]) -> str | None:
    """Delete what an unfinished import left of this group, and say what else is in its way."""
    found = list(store.get([row.id for row in rows]).values())
    if found and found[0].detail == IMPORTING and _delete_staged(store, found[0].group):
        found = list(store.get([row.id for row in rows]).values())
    if any(row.in_series for row in rows) and store.runs(key=rows[0].group, limit=1):
        return "the store has its thread already"
    return _TAKEN if found else None


def _delete_staged(store: Store, group: str) -> bool:
    """Purge a group unless it has a run that is not staged, and return whether that was done."""
    members: list[RunRow] = []
    after = None
    while rows := store.runs(after=after, limit=1000):
        members += [row for row in rows if row.group == group]
        after = rows[-1].number
    if any(row.detail != IMPORTING for row in members):
        return False
    # Only ended runs can be purged.
    ending: list[Operation] = [Fence(row.id, None, row.epoch) for row in members]
    ending += [
        Update(r.id, Status.CANCELLED, time.time(), IMPORTING, release=True) for r in members
    ]
    return store.write([ending]) == [None] and store.purge(math.inf, group) > 0


def _write_staged(store: Store, group: Group, mark: Batch) -> str | None:
    rows = [run.row for run in group.runs]
    # Releasing a run adds one to its epoch.
    staged = [
        attrs.evolve(row, status=Status.HELD, detail=IMPORTING, epoch=max(0, row.epoch - 1))
        for row in rows
    ]
    # It is purged with the runs, so no write can reach those that another import has made anew.
    guard = Put(IMPORT_PREFIX + os.urandom(16).hex(), "", 0, rows[0].id)
    if store.write([[*_creating(staged), guard]]) != [None]:
        return _TAKEN
    publishing: list[Operation] = [Fence(row.id, None, row.epoch) for row in staged]
    for row in rows:
        release = row.epoch > 0 or row.status in ENDED
        update = Update(row.id, row.status, row.updated, row.detail, release=release)
        publishing.append(attrs.evolve(update, wake_at=row.wake_at))
    last = [*publishing, Put(guard.name, None), *mark]
    for version, batch in enumerate(_batches(group.runs, last), 1):
        if store.write([[attrs.evolve(guard, version=version), *batch]]) != [None]:
            raise StoreError(
                f"Run {rows[0].id!r} was cancelled, or replaced by another import, while it was "
                "being imported."
            )
    return None


def _batches(runs: list[ArchivedRun], last: Batch) -> Iterator[Batch]:
    batch: list[Operation] = []
    batch_bytes = 0
    for run in runs:
        for operation, size in run.contents():
            batch.append(operation)
            batch_bytes += size
            if batch_bytes >= WRITE_BYTES:
                yield batch
                batch, batch_bytes = [], 0
    yield [*batch, *last]
