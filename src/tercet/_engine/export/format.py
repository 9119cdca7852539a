"""The records of an export, and the checks that each must pass when it is read.

An export is one JSON object with these members, which may come in any order:

- "format" and "version".
- "asked": the ids of the runs that were named. The others came along with them.
- "runs": records. A run's last record has its row. Any of its records may have a stretch of each
  of `LISTS`, in stored form. The records before the last have their number in "part", and the
  last has their count in "parts". Its "members" counts the runs of its group in the file, and
  "unsettled" is true if the runs of that group were copied at moments that do not agree.
- "documents": records with a "name", a "text" and a "run". Schedules and the items of
  long-term memory are documents.
- "counts": how many runs and documents were written.

Each record has a checksum. Version 1 has one record for each run, and no "message_ids", "parts",
"members", "unsettled", "documents" or "counts", and its rows have no "version", "priority" or
"attributes". Checking trusts nothing and runs no code.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable
from typing import Any, TypeAlias

from tercet._dsl.options import checked_name
from tercet._engine.state.event_buffer import Emitted
from tercet._engine.state.messages import A_LIMIT, RunDetail, read_messages
from tercet._engine.state.summary import Outline
from tercet._errors import JournalError
from tercet._journal import codec
from tercet._journal.entries import ENDINGS, Entry, Kind, Origin, unseal
from tercet._limits import MAX_PRIORITY
from tercet.stores._protocol import (
    ENDED,
    Attribute,
    Attributes,
    Lane,
    Put,
    RunRow,
    Status,
)
from tercet.stores._search import dump_attributes, load_attributes

FORMAT = "tercet export"
VERSION = 2
LISTS = ("entries", "emits", "messages", "message_ids")
#: Documents in which an import under way keeps its state.
IMPORT_PREFIX = "import/"
#: Entries' numbers and epochs are below this, so that cursors and stores' keys fit in 63 bits.
_CEILING = 2**31 - 2

Record: TypeAlias = dict[str, Any]
#: One element of one of `LISTS`: the list's name, an entry's number or an emit's cursor, the text.
Item: TypeAlias = tuple[str, int, str]


def with_checksum(record: Record) -> Record:
    # Tools that rewrite JSON reorder keys, and write 1.0 as 1.
    fields = [
        [name, int(value) if type(value) is float and value.is_integer() else value]
        for name, value in sorted(record.items())
        if name != "checksum"
    ]
    return record | {"checksum": f"{zlib.crc32(ascii(fields).encode()):08x}"}


def _check_checksum(record: Record, what: str) -> None:
    if with_checksum(record)["checksum"] != record.get("checksum"):
        raise JournalError(f"{what} has been changed since its export: wrong checksum")


def dump_row(row: RunRow) -> Record:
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
        # A place in a limit is not exported, so a run that has one must wake to ask again.
        "wake_at": row.updated if row.owner or A_LIMIT in row.detail else row.wake_at,
        "epoch": row.epoch,
        "detail": row.detail,
        "priority": row.priority,
        # As text, since tools that rewrite JSON would turn 1.0 into 1.
        "attributes": dump_attributes(row.attributes),
        "fair_key": row.fair_key,
    }


def load_row(record: Record) -> RunRow:
    """The row as another store is to have it, which is with no owner."""

    def name(field: str) -> str:
        return checked_name(record[field], f"the {field} of run {record['id']!r:.80}")

    status = Status(record["status"])
    version = name("version") if record.get("version", "") != "" else ""
    return RunRow(
        name("id"),
        Lane(name("queue"), name("workflow"), name("family"), version),
        name("group"),
        _stored(record["fingerprint"]),
        _instant(record["created"]),
        _instant(record["updated"]),
        key=None if record["key"] is None else name("key"),
        parent=None if record["parent"] is None else name("parent"),
        status=Status.PENDING if status is Status.RUNNING else status,
        wake_at=None if record["wake_at"] is None else _instant(record["wake_at"], math.inf),
        # It has lost its owner, if it had one. In epoch 0 it has never had one.
        epoch=_whole(record["epoch"]) and record["epoch"] + 1,
        detail=_stored(record["detail"]),
        priority=_priority(record.get("priority", 0)),
        attributes=_attributes(record.get("attributes")),
        fair_key=bytes.fromhex(record.get("fair_key", "")[:32]).hex(),
    )


def _priority(value: object) -> int:
    if type(value) is not int or abs(value) > MAX_PRIORITY:
        raise ValueError(f"{value!r:.80} is not a priority")
    return value


def _attributes(text: object) -> Attributes:
    found = load_attributes(None if text is None else _stored(text))
    if type(found) is not dict or not all(isinstance(each, Attribute) for each in found.values()):
        raise ValueError(f"{text!r:.80} is not a flat mapping of attributes")
    return found


def load_document(record: Record, what: str) -> Put:
    """The write that adds the document, unless the store has one of that name."""
    _check_checksum(record, what)
    run = None if record["run"] is None else _name(record["run"])
    return Put(_name(record["name"]), _stored(record["text"]), 0, run)


class RunCheck:
    """Checks the records of one run in turn, and keeps no more than two of its entries."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.holds_secret = False
        self._parts = 0
        #: The entry that began the journal or last restarted it, and the newest entry.
        self._created: Entry | None = None
        self._last: Entry | None = None
        self._last_emit = -1
        self._highest_cursor = 0

    def take(self, record: Record) -> list[Item]:
        """Check the run's next record, and return what it holds."""
        _check_checksum(record, f"run {self.run_id!r}")
        if record.get("part", record.get("parts", 0)) != self._parts:
            raise JournalError(f"part {self._parts} of run {self.run_id!r} is missing")
        self._parts += 1
        entries = [(_whole(seq), _stored(text)) for seq, text in record.get("entries", ())]
        emits = [(_whole(at, 2**63), _stored(text)) for at, text in record.get("emits", ())]
        messages = list(enumerate(map(_stored, record.get("messages", ()))))
        self._check_entries(entries)
        self._check_emits(emits)
        for _, letter in read_messages(self.run_id, messages):
            _instant(letter.at)
        texts = (text for _, text in [*entries, *emits, *messages])
        self.holds_secret |= any(map(codec.holds_secret, texts))
        return [
            *(("entries", *each) for each in entries),
            *(("emits", *each) for each in emits),
            *(("messages", *each) for each in messages),
            *(("message_ids", 0, _name(each)) for each in record.get("message_ids", ())),
        ]

    def finish(self, row: RunRow) -> None:
        """Check the row against all the records that were taken."""
        created, last = self._created, self._last
        if created is None or last is None:
            raise JournalError(f"the journal of run {self.run_id!r} has lost its first entry")
        if Origin.load(self.run_id, created.data).workflow != row.lane.workflow:
            raise ValueError("its journal is of another workflow")
        if (last.kind in ENDINGS or row.status in ENDED) and last.kind != row.status.value:
            raise ValueError(f"it is {row.status}, but its last entry is {last.kind}")
        start = RunDetail.of(row).start
        if type(start) is not int or not 0 <= start <= created.seq:
            raise ValueError("its row puts the start of its journal elsewhere")
        if self._highest_cursor >> 32 > row.epoch:
            raise ValueError("its stream is ahead of its epoch")
        outline = Outline(self.run_id, [created] if last is created else [created, last])
        outline.notice(row)
        outline.summary(row)

    def _check_entries(self, texts: Iterable[tuple[int, str]]) -> None:
        entries = [unseal(self.run_id, seq, text) for seq, text in texts]
        for entry in entries:
            if self._last is not None and entry.seq != self._last.seq + 1:
                lost = self._last.seq + 1
                raise JournalError(f"the journal of run {self.run_id!r} has lost entry {lost}")
            if entry.kind is Kind.CREATED:
                self._created = entry
            elif self._created is None:
                raise JournalError(f"the journal of run {self.run_id!r} has lost its first entry")
            self._last = entry
            self._highest_cursor = max(self._highest_cursor, entry.cursor)
        # An outline grows with its entries, so each record gets a new one.
        Outline(self.run_id, entries)

    def _check_emits(self, emits: Iterable[tuple[int, str]]) -> None:
        for cursor, text in emits:
            if cursor <= self._last_emit:
                raise ValueError("its stream is out of order")
            self._last_emit = cursor
            self._highest_cursor = max(self._highest_cursor, cursor)
            for each in codec.from_text(text):
                _whole(Emitted(*each).cursor, 2**63)


def _whole(value: Any, below: int = _CEILING) -> int:
    if type(value) is not int or not 0 <= value < below:
        raise ValueError(f"{value!r:.40} is out of range")
    return value


def _instant(value: Any, below: float = 2**37) -> float:
    if type(value) not in (int, float) or not 0 <= value < below:
        raise ValueError(f"{value!r:.40} is not a time")
    return float(value)


def _stored(text: Any) -> str:
    if not (type(text) is str and text.isascii() and "\0" not in text):
        raise ValueError("it holds text that tercet does not write")
    return text


def _name(text: Any) -> str:
    # Encoding refuses a lone surrogate, as stores do.
    if type(text) is not str or b"\0" in text.encode():
        raise ValueError(f"{text!r:.40} is not a name")
    return text
