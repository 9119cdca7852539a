"""Runs as one JSON document, to be replayed elsewhere or put into another store.

A run comes with what it needs: its descendants and, for a graph's turn, the rest of its thread.
Entries keep their stored form. Reading trusts nothing and runs no code, and a run that is damaged
is set aside without harm to the others.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from tercet._dsl.options import checked_name
from tercet._engine.feed import Emitted
from tercet._engine.journals import not_found, since_restart
from tercet._engine.letters import Detail, open_letters
from tercet._engine.outline import Outline, making_sense
from tercet._engine.surgery import is_turn
from tercet._errors import InvalidArgument, JournalError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import ENDINGS, Origin, unseal_all
from tercet.stores._protocol import (
    ENDED,
    Append,
    Create,
    Lane,
    Operation,
    Page,
    Post,
    Publish,
    RunRow,
    Status,
    Store,
)

_FORMAT = "tercet export"
_VERSION = 1
#: Entries' numbers and epochs are below this, so that cursors and stores' keys fit in 63 bits.
_CEILING = 2**31 - 2


def export(store: Store, run_ids: Sequence[str]) -> dict[str, Json]:
    """It blocks. Each run is a consistent snapshot, and is copied as it is, damaged or not."""
    pages: dict[str, Page] = {}
    threads = set()
    todo = list(run_ids)
    while todo:
        if (run_id := todo.pop()) in pages:
            continue
        if (page := store.read(run_id, entries=0, emits=0, messages=0)) is None:
            raise not_found(run_id)
        pages[run_id], row = page, page.row
        todo += [child.id for child in store.runs(parent=run_id)]
        if is_turn(row) and row.group not in threads:
            threads.add(row.group)
            todo += [turn.id for turn in store.runs(key=row.group)]
    # A thread's head is its newest run, so the order of creation is part of what is kept.
    order = {row.id: -n for key in threads for n, row in enumerate(store.runs(key=key))}
    runs = sorted(pages.values(), key=lambda page: (order.get(page.row.id, 1), page.row.created))
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "asked": list(run_ids),
        "runs": [with_checksum(_dump(page)) for page in runs],
    }


def _dump(page: Page) -> dict[str, Json]:
    row = page.row
    return {
        "id": row.id,
        **row.lane._asdict(),
        "group": row.group,
        "key": row.key,
        "parent": row.parent,
        "fingerprint": row.fingerprint,
        "status": row.status.value,
        "created": row.created,
        "updated": row.updated,
        # A loaded run's row has no time to wake, so its next owner looks at once.
        "wake_at": row.updated if row.owner else row.wake_at,
        "epoch": row.epoch,
        "detail": row.detail,
        "entries": [list(each) for each in page.entries],
        "emits": [list(each) for each in page.emits],
        "messages": [text for _, text in page.messages],
    }


def with_checksum(run: dict[str, Json]) -> dict[str, Json]:
    # Tools that rewrite JSON reorder keys, and write 1.0 as 1.
    fields = [
        [name, int(value) if type(value) is float and value.is_integer() else value]
        for name, value in sorted(run.items())
        if name != "checksum"
    ]
    return run | {"checksum": f"{zlib.crc32(ascii(fields).encode()):08x}"}


@attrs.frozen
class ArchivedRun:
    row: RunRow
    first_seq: int
    entries: list[str]
    emits: list[tuple[int, str]]
    messages: list[str]

    def operations(self) -> list[Operation]:
        row = self.row
        return [
            Create(row),
            Append(row.id, self.first_seq, self.entries),
            *(Publish(row.id, cursor, text) for cursor, text in self.emits),
            *(Post(row.id, text, row.updated, mode="keep") for text in self.messages),
        ]


@attrs.frozen
class Archive:
    #: The runs that the export was asked for. The others came along with them.
    asked: list[str]
    runs: dict[str, ArchivedRun]
    damaged: dict[str, JournalError]
    #: The groups that the damaged runs claim to be in.
    broken: set[str] = attrs.Factory(set)

    @classmethod
    def load(cls, document: Any, name: str) -> Archive:
        match document:
            case {"format": "tercet export", "version": int(version)} if version > _VERSION:
                raise JournalError(
                    f"{name} was exported by a newer tercet (version {version}, and this one "
                    f"knows {_VERSION}). Upgrade tercet to read it."
                )
            case {"format": "tercet export", "version": 1, "asked": [*asked], "runs": [*runs]} if (
                all(type(each) is str for each in asked)
            ):
                archive = cls(asked, {}, {})
            case _:
                raise JournalError(f"{name} is not a file from `tercet export`.")
        for number, run in enumerate(runs, 1):
            fields = run if type(run) is dict else {}
            run_id = fields["id"] if type(fields.get("id")) is str else f"number {number}"
            try:
                if archive.runs.pop(run_id, None) or run_id in archive.damaged:
                    raise JournalError(f"run {run_id!r} is in {name} twice")
                with making_sense(run_id):
                    archive.runs[run_id] = _checked(run_id, fields)
            except (JournalError, InvalidArgument) as error:
                archive.damaged[run_id] = JournalError(error)
                archive.broken.add(str(fields.get("group")))
        for run_id in asked:
            if run_id not in archive.runs and run_id not in archive.damaged:
                archive.damaged[run_id] = JournalError(f"run {run_id!r} is missing from {name}")
        return archive

    def groups(self) -> list[list[ArchivedRun]]:
        """Runs that are no use without one another. A group with a damaged run is left out."""
        groups: dict[str, list[ArchivedRun]] = {}
        for run in self.runs.values():
            if run.row.group not in self.broken:
                groups.setdefault(run.row.group, []).append(run)
        return list(groups.values())


def _checked(run_id: str, run: dict[str, Any]) -> ArchivedRun:
    if with_checksum(run)["checksum"] != run.get("checksum"):
        raise JournalError(f"run {run_id!r} has been changed since its export: wrong checksum")
    row = _row(run)
    texts = _stored(text for _, text in run["entries"])
    entries = unseal_all(run_id, [(_whole(seq), text) for seq, text in run["entries"]])
    current = since_restart(entries)
    start = Detail.of(row).start
    if Origin.load(run_id, current[0].data).workflow != row.lane.workflow:
        raise ValueError("its journal is of another workflow")
    if (entries[-1].kind in ENDINGS or row.status in ENDED) and entries[
        -1
    ].kind != row.status.value:
        raise ValueError(f"it is {row.status}, but its last entry is {entries[-1].kind}")
    if type(start) is not int or not 0 <= start <= current[0].seq:
        raise ValueError("its row puts the start of its journal elsewhere")
    emits = [(_whole(cursor, 2**63), text) for cursor, text in run["emits"]]
    cursors = [cursor for cursor, _ in emits]
    if cursors != sorted(set(cursors)):
        raise ValueError("its stream is out of order")
    if max([*cursors, *(entry.cursor for entry in entries)]) >> 32 > row.epoch:
        raise ValueError("its stream is ahead of its epoch")
    for text in _stored(text for _, text in emits):
        for each in codec.from_text(text):
            _whole(Emitted(*each).cursor, 2**63)
    messages = list(enumerate(_stored(run["messages"]), 1))
    for _, letter in open_letters(run_id, messages):
        _instant(letter.at)
    outline = Outline(run_id, entries)
    outline.notice(row)
    outline.summary(row, messages)
    return ArchivedRun(row, entries[0].seq, texts, emits, [text for _, text in messages])


def _row(run: dict[str, Any]) -> RunRow:
    def name(field: str) -> str:
        return checked_name(run[field], f"the {field} of run {run['id']!r:.80}")

    status = Status(run["status"])
    fingerprint, detail = _stored([run["fingerprint"], run["detail"]])
    return RunRow(
        name("id"),
        Lane(*map(name, Lane._fields)),
        name("group"),
        fingerprint,
        _instant(run["created"]),
        _instant(run["updated"]),
        key=None if run["key"] is None else name("key"),
        parent=None if run["parent"] is None else name("parent"),
        status=Status.PENDING if status is Status.RUNNING else status,
        wake_at=None if run["wake_at"] is None else _instant(run["wake_at"], math.inf),
        # It has lost its owner, if it had one. In epoch 0 it has never had one.
        epoch=_whole(run["epoch"]) and run["epoch"] + 1,
        detail=detail,
    )


def _whole(value: Any, below: int = _CEILING) -> int:
    if type(value) is not int or not 0 <= value < below:
        raise ValueError(f"{value!r:.40} is out of range")
    return value


def _instant(value: Any, below: float = 2**37) -> float:
    if type(value) not in (int, float) or not 0 <= value < below:
        raise ValueError(f"{value!r:.40} is not a time")
    return float(value)


def _stored(texts: Iterable[Any]) -> list[str]:
    texts = list(texts)
    if not all(type(text) is str and text.isascii() and "\0" not in text for text in texts):
        raise ValueError("it holds text that tercet does not write")
    return texts
