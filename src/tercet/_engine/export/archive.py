"""An export that has been read to its end and checked, and from which runs can be taken.

So that memory does not grow with the export, its contents wait in a temporary SQLite database.
A run that is damaged is set aside without harm to the others.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import attrs

from tercet._dsl.options import checked_name
from tercet._engine.export import format as export_format
from tercet._engine.export.format import FORMAT, VERSION, Record, RunCheck
from tercet._engine.export.json_stream import BadJson, JsonStream
from tercet._engine.state.summary import reporting_damage
from tercet._errors import InvalidArgument, JournalError, StoreError
from tercet.stores._protocol import Append, Operation, Post, Publish, Put, Remember, RunRow

_TABLES = """
    CREATE TABLE items (list, number, text);
    CREATE TABLE runs (id PRIMARY KEY, grp, record, first_item, last_item, size, holds_secret);
    CREATE INDEX by_group ON runs (grp);
    CREATE TABLE documents (name, text, run);
"""
#: About how many bytes of memory a row or an item takes, besides its text.
_OVERHEAD = 200
#: About the most bytes in one operation.
_OPERATION_BYTES = 2**20


@contextlib.contextmanager
def temporary_database() -> Iterator[sqlite3.Connection]:
    """A database in memory, which overflows into a private file that has no name."""
    try:
        with contextlib.closing(sqlite3.connect("")) as db:
            db.execute("PRAGMA temp_store = FILE")
            db.execute("PRAGMA journal_mode = OFF")
            yield db
    except sqlite3.Error as error:
        raise StoreError(
            f"Cannot use a temporary file: {error}. Set TMPDIR to a folder that has room."
        ) from None


@attrs.frozen
class ArchivedRun:
    row: RunRow
    #: About how many bytes of memory all its operations take.
    size: int
    _db: sqlite3.Connection = attrs.field(eq=False)
    _items: tuple[int, int] = attrs.field(eq=False)

    def contents(self) -> Iterator[tuple[Operation, int]]:
        """The operations that fill the run once it is created, each with its size in bytes."""
        run = self.row.id
        found = self._db.execute("SELECT * FROM items WHERE rowid BETWEEN ? AND ?", self._items)
        for name, items in itertools.groupby(found, lambda item: item[0]):
            for _, number, text in items:
                texts, size = [text], len(text) + _OVERHEAD
                if name == "emits":
                    yield Publish(run, number, text), size
                elif name == "messages":
                    yield Post(run, text, self.row.updated, mode="keep"), size
                else:
                    while size < _OPERATION_BYTES and (more := next(items, None)):
                        texts.append(more[2])
                        size += len(more[2]) + _OVERHEAD
                    is_journal = name == "entries"
                    yield Append(run, number, texts) if is_journal else Remember(run, texts), size


@attrs.frozen
class Group:
    """Runs that are no use without one another, in the order in which to create them."""

    runs: list[ArchivedRun]
    #: Why they cannot be imported, if they cannot.
    problem: str | None
    holds_secret: bool


class Archive:
    """It is empty until `read` is called, and usable for as long as the database is open."""

    def __init__(self, db: sqlite3.Connection) -> None:
        db.executescript(_TABLES)
        self._db = db
        #: The runs that the export was asked for. The others came along with them.
        self.asked: list[str] = []
        #: By a run's id or, for anything else, a description.
        self.damaged: dict[str, JournalError] = {}
        #: The groups that the damaged runs claim to be in.
        self._broken: set[str] = set()
        self._checksums = hashlib.sha256()
        self._counts = {"runs": 0, "documents": 0}
        self._last_item = 0

    @property
    def identity(self) -> str:
        """The same for any two exports that hold the same records."""
        return self._checksums.hexdigest()[:32]

    def groups(self) -> Iterator[Group]:
        """Every sound run, by groups, in the order of the file."""
        for (name,) in self._db.execute("SELECT grp FROM runs GROUP BY grp ORDER BY min(rowid)"):
            runs, problem, any_secret = [], None, False
            found = self._db.execute("SELECT * FROM runs WHERE grp = ? ORDER BY rowid", (name,))
            for _, _, text, first, last, size, has_secret in found:
                any_secret |= bool(has_secret)
                record = json.loads(text)
                runs.append(
                    ArchivedRun(export_format.load_row(record), size, self._db, (first, last))
                )
            if name in self._broken:
                problem = "it belongs with a run that is damaged"
            elif record.get("members", len(runs)) != len(runs):
                problem = "it belongs with a run that is missing from the file"
            elif record.get("unsettled"):
                problem = (
                    "it kept changing while it was exported. Stop its workers and export again"
                )
            yield Group(runs, problem, any_secret)

    def documents(self) -> Iterator[Put]:
        for name, text, run in self._db.execute("SELECT * FROM documents ORDER BY rowid"):
            yield Put(name, text, 0, run)

    def read(self, file: TextIO, title: str) -> None:
        """Take in an export, which messages call `title`.

        Raises:
            JournalError: The file is not an export, is cut short, or is not valid JSON.
        """
        try:
            counts = self._read_members(JsonStream(file, _number), title)
        except BadJson as error:
            raise JournalError(f"{title} is damaged or cut short: {error}.") from None
        except MemoryError:
            raise JournalError(f"{title} has a record that does not fit in memory.") from None
        if counts is not None and counts != self._counts:
            self.damaged["part of the file"] = JournalError(
                f"{title} was written with {counts!r:.80}, but has {self._counts}"
            )
        for run_id in self.asked:
            if run_id not in self.damaged and not self._has(run_id):
                self.damaged[run_id] = JournalError(f"run {run_id!r} is missing from {title}")
        if self._counts["runs"] == 1 and not self.asked:
            self.asked = [run_id for (run_id,) in self._db.execute("SELECT id FROM runs")]

    def _read_members(self, stream: JsonStream, title: str) -> Any:
        """Read the whole file, and return the counts that it gives."""

        def foreign(why: str) -> JournalError:
            return JournalError(f"{title} is not a file from `tercet export`: {why}.")

        if (first := stream.peek()) != "{":
            raise foreign(f"it starts with {first!r}, not with '{{'" if first else "it is empty")
        seen: dict[str, Any] = {}
        for name in stream.names():
            if type(name) is not str or name in seen:
                raise foreign(f"the name {name!r:.60} is repeated, or is not a string")
            seen[name] = stream.value() if name in ("format", "version", "counts") else None
            match name, seen[name]:
                case "version", int(version) if version > VERSION and seen.get("format") == FORMAT:
                    raise JournalError(
                        f"{title} was exported by a newer tercet (version {version}, and this one "
                        f"knows {VERSION}). Upgrade tercet to read it."
                    )
                case ("format", "tercet export") | ("version", 1 | 2) | ("counts", dict()):
                    pass
                case "asked", _:
                    self.asked = list(stream.items())
                case "runs", _:
                    self._read_runs(stream.items(), title)
                case "documents", _:
                    self._read_documents(stream.items())
                case "format" | "version" | "counts", value:
                    raise foreign(f"its {name!r} is {value!r:.60}")
                case _:
                    raise foreign(f"it has the unknown member {name!r:.60}")
        stream.end()
        needed = {"format", "version", "asked", "runs"}
        needed |= set() if seen.get("version") == 1 else {"documents", "counts"}
        if missing := needed - set(seen):
            raise foreign(f"it has no {min(missing)!r}")
        if not all(type(each) is str for each in self.asked):
            raise foreign("its 'asked' is not a list of ids")
        return seen.get("counts")

    def _read_runs(self, values: Iterable[Any], title: str) -> None:
        check, first_item, size = None, 0, 0
        for number, value in enumerate(values, 1):
            record = self._as_record(value)
            run_id = record["id"] if type(record.get("id")) is str else f"number {number}"
            if check is None or check.run_id != run_id:
                check, first_item, size = RunCheck(run_id), self._last_item + 1, _OVERHEAD
            try:
                if self._has(run_id):
                    twin = self._db.execute("SELECT grp FROM runs WHERE id = ?", (run_id,))
                    self._broken.add(twin.fetchone()[0])
                    self._db.execute("DELETE FROM runs WHERE id = ?", (run_id,))
                    raise JournalError(f"run {run_id!r} is in {title} twice")
                if run_id in self.damaged:
                    raise self.damaged[run_id]
                with reporting_damage(run_id):
                    size += self._add_items(check.take(record))
                    if "part" not in record:
                        check.finish(export_format.load_row(record))
                        self._add_run(record, first_item, size, check.holds_secret)
            except (JournalError, InvalidArgument) as error:
                self.damaged[run_id] = JournalError(str(error))
                if "group" in record:
                    self._broken.add(str(record["group"]))
            self._counts["runs"] += "part" not in record

    def _add_items(self, items: list[export_format.Item]) -> int:
        self._db.executemany("INSERT INTO items VALUES (?, ?, ?)", items)
        self._last_item += len(items)
        return sum(len(text) + _OVERHEAD for _, _, text in items)

    def _add_run(self, record: Record, first_item: int, size: int, holds_secret: bool) -> None:
        text = json.dumps({key: record[key] for key in record if key not in export_format.LISTS})
        contents = (first_item, self._last_item, size + len(text), holds_secret)
        self._db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)",
            (record["id"], record["group"], text, *contents),
        )

    def _read_documents(self, values: Iterable[Any]) -> None:
        for number, value in enumerate(values, 1):
            self._counts["documents"] = number
            what = f"document {number}"
            try:
                with reporting_damage(what):
                    put = export_format.load_document(self._as_record(value), what)
            except JournalError as error:
                self.damaged[what] = JournalError(str(error))
            else:
                row = (put.name, put.text, put.run)
                self._db.execute("INSERT INTO documents VALUES (?, ?, ?)", row)

    def _as_record(self, value: Any) -> Record:
        record = value if type(value) is dict else {}
        self._checksums.update(ascii(record.get("checksum")).encode())
        return record

    def _has(self, run_id: str) -> bool:
        try:
            checked_name(run_id, "a run id")
        except InvalidArgument:
            return False
        return bool(self._db.execute("SELECT 1 FROM runs WHERE id = ?", (run_id,)).fetchone())


def _number(text: str) -> int | float:
    """Some tools that rewrite JSON write 2 as 2.0."""
    number = float(text)
    return int(number) if number.is_integer() else number
