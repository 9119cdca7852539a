"""Writing an export from a store that may be in use. `export_format` describes the file.

A run comes with its descendants and, if it is in a series, the others. Each run is a snapshot,
copied as it is, damaged or not. The runs of a group must also agree with one another: a parent
that was copied before its child ended would wait for ever. So a group is first copied to a
temporary file, and copied again if any of its runs got a message or a child meanwhile.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import attrs

from tercet._engine.export.archive import temporary_database
from tercet._engine.export.format import (
    FORMAT,
    IMPORT_PREFIX,
    LISTS,
    VERSION,
    Record,
    dump_row,
    with_checksum,
)
from tercet._engine.limits.records import PREFIX as LIMITS_PREFIX
from tercet._engine.messaging.requests import reply_name
from tercet._engine.state.messages import IMPORTING
from tercet._engine.storage import roster
from tercet._engine.storage.schedules import is_bookkeeping, is_schedule
from tercet._engine.storage.store_id import STORE_ID
from tercet._errors import StoreError
from tercet._journal.codec import Unreadable
from tercet.stores._paging import each_document, message_ids, pages
from tercet.stores._protocol import HISTORY, MEMORY_PREFIX, JournalDropped, RunRow, Store

#: A record ends with the item that brings it to this many bytes.
RECORD_BYTES = 2**20
#: How often a group that keeps changing is copied, before it is marked as unsettled.
_ATTEMPTS = 10
#: Documents that matter only to the processes that are using this store.
_NOT_MOVED = (
    LIMITS_PREFIX,
    "limit/",
    "channels/",
    "parameters/",
    roster.PREFIX,
    reply_name("", ""),
    IMPORT_PREFIX,
    STORE_ID,
)


@attrs.define
class Exported:
    runs: int = 0
    documents: int = 0
    schedules: int = 0
    memory_items: int = 0
    #: By a run's id or a document's name: why the store could not give it whole.
    unreadable: dict[str, str] = attrs.Factory(dict)
    #: The groups whose runs were copied at moments that do not agree.
    unsettled: list[str] = attrs.Factory(list)


def export(
    store: Store,
    rows: Iterable[RunRow],
    file: IO[str],
    *,
    asked: Sequence[str],
    all_documents: bool,
    on_run: Callable[[str], object],
) -> Exported:
    """Write these runs, given newest first, and call `on_run` with each id written. It blocks."""
    exported = Exported()
    file.write(f'{{"format": "{FORMAT}", "version": {VERSION}, "asked": {json.dumps(asked)},\n')
    # Schedules come first. One that fires meanwhile is then still due, and its run is not lost.
    file.write('"documents": [')
    documents = each_document(store)
    if not all_documents:
        # A run's own documents are part of it: they hold the ids of its messages and calls.
        rows = list(rows)
        ids = {row.id for seeds in _by_group(rows) for row in _members(store, seeds)}
        documents = (each for each in documents if each.run in ids)
    for document in documents:
        if document.name == HISTORY and isinstance(document.text, Unreadable):
            continue
        if not (document.name.startswith(_NOT_MOVED) or is_bookkeeping(document.name)):
            _note_unreadable(document.name, document.text, exported)
            record = {"name": document.name, "text": document.text, "run": document.run}
            _write(record, file, is_first=not exported.documents)
            exported.documents += 1
            exported.schedules += is_schedule(document.name)
            exported.memory_items += document.name.startswith(MEMORY_PREFIX)
    file.write('\n],\n"runs": [')
    for seeds in _by_group(rows):
        for run_id in _export_group(store, seeds, file, exported):
            exported.runs += 1
            on_run(run_id)
    counts = {"runs": exported.runs, "documents": exported.documents}
    file.write(f'\n],\n"counts": {json.dumps(counts)}}}\n')
    return exported


def _by_group(newest_first: Iterable[RunRow]) -> Iterator[list[str]]:
    """The ids in each group. The oldest group is first, since runs with one key start in order."""
    with temporary_database() as db:
        db.executescript("CREATE TABLE runs (id, grp); CREATE INDEX by_group ON runs (grp)")
        db.executemany("INSERT INTO runs VALUES (?, ?)", ((r.id, r.group) for r in newest_first))
        for group in db.execute("SELECT grp FROM runs GROUP BY grp ORDER BY max(rowid) DESC"):
            found = db.execute("SELECT id FROM runs WHERE grp = ? ORDER BY rowid DESC", group)
            yield [run_id for (run_id,) in found]


def _members(store: Store, seeds: list[str]) -> list[RunRow]:
    """These runs of one group with all that must come along, in the order to create them in."""
    rows = store.get(seeds)
    key = next((row.group for row in rows.values() if row.in_series), None)
    # The head of a series is its newest run, so the store's own order must be kept.
    series = store.runs(key=key)[::-1] if key else []
    members = [row for row in series if row.group == key]
    known = {row.id for row in members}
    members += [rows[each] for each in seeds if each in rows and each not in known]
    known.update(rows)
    for row in members:
        children = [each for each in store.runs(parent=row.id)[::-1] if each.id not in known]
        known.update(each.id for each in children)
        members += children
    return members


def _export_group(store: Store, seeds: list[str], file: IO[str], exported: Exported) -> list[str]:
    """Write one group, and return its ids. There are none if it has been purged."""
    for attempt in range(1, _ATTEMPTS + 1):
        members, is_last = _members(store, seeds), attempt == _ATTEMPTS
        about = {"members": len(members), "unsettled": is_last}
        with (
            contextlib.suppress(JournalDropped),
            tempfile.SpooledTemporaryFile(4 * RECORD_BYTES, "w+") as copy,
        ):
            mail: dict[str, int] = {}
            for row in members:
                is_first = not (exported.runs or mail)
                mail[row.id] = _copy_run(store, row.id, about, copy, is_first, exported)
            if is_last or mail == {row.id: row.mail for row in _members(store, seeds)}:
                if is_last and members:
                    exported.unsettled.append(members[0].group)
                copy.seek(0)
                shutil.copyfileobj(copy, file)
                return list(mail)
    raise StoreError(
        f"Run {seeds[0]!r} restarts faster than it can be exported. Stop its worker and try again."
    )


def _copy_run(
    store: Store, run_id: str, about: Record, file: IO[str], is_first: bool, exported: Exported
) -> int:
    """Write one run's records, and return the number of the last message that it had got."""
    rows: list[RunRow] = []

    def items() -> Iterator[tuple[str, Any, str]]:
        for page in pages(store, run_id, entries=0, emits=0, messages=0):
            rows[:] = [page.row]
            yield from (("entries", [seq, text], text) for seq, text in page.entries)
            yield from (("emits", [cursor, text], text) for cursor, text in page.emits)
            yield from (("messages", text, text) for _, text in page.messages)
        yield from (("message_ids", each, each) for each in message_ids(store, run_id))

    parts, size = itertools.count(), 0
    lists: Record = {name: [] for name in LISTS}
    for name, item, text in items():
        _note_unreadable(run_id, text, exported)
        lists[name].append(item)
        size += len(text)
        if size >= RECORD_BYTES:
            _write({"id": run_id, "part": next(parts), **lists}, file, is_first)
            lists, size, is_first = {name: [] for name in LISTS}, 0, False
    if not rows:
        raise JournalDropped(f"Run {run_id!r} was purged while it was being read.")
    (row,) = rows
    for value in (row.detail, *row.attributes.values()):
        _note_unreadable(run_id, value, exported)
    if row.detail == IMPORTING:
        exported.unreadable[run_id] = "its import into this store has not finished."
    _write({**dump_row(row), **about, "parts": next(parts), **lists}, file, is_first)
    return row.mail


def _note_unreadable(name: str, text: object, exported: Exported) -> None:
    if isinstance(text, Unreadable):
        exported.unreadable[name] = text.reason


def _write(record: Record, file: IO[str], is_first: bool) -> None:
    file.write("\n" if is_first else ",\n")
    file.write(json.dumps(with_checksum(record)))
