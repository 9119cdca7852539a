"""What a SQLite store writes: batches, claims and purges, each under the file's write lock.

Savepoints would cost every batch a copy of its pages, and few batches are refused once they have
written. So a write goes without them, and starts over with them if that does happen.
"""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias, assert_never

import attrs

from tercet._errors import StoreError
from tercet.stores._outage_grace import Expiries
from tercet.stores._protocol import (
    WORK,
    Append,
    Attributes,
    Batch,
    Claimed,
    Consume,
    Create,
    ExpectHead,
    ExpectMail,
    Fence,
    Lane,
    Lease,
    Move,
    Operation,
    Post,
    Publish,
    Put,
    Refusal,
    Remember,
    Retire,
    RunRow,
    SetAttributes,
    Take,
    Trim,
    Update,
)
from tercet.stores._search import dump_attributes, load_attributes, terms_of
from tercet.stores._sqlite import _queries as queries
from tercet.stores._sqlite._liveness_lock import LivenessLock
from tercet.stores._sqlite._packing import pack
from tercet.stores._sqlite._queries import NAME
from tercet.stores._sqlite._schema import CODES, HELD, IS_LIVE, PENDING, RUNNING, SPAN

_Edit: TypeAlias = (
    Append | Update | Publish | Remember | Consume | Trim | Take | Move | SetAttributes
)

_ENTRIES_AT_ONCE = 50
_INSERT_ENTRIES = "INSERT INTO tercet_entries VALUES " + ",".join(["(?,?)"] * _ENTRIES_AT_ONCE)
_INSERT_IF_OWNED = (
    f"INSERT INTO tercet_entries SELECT number * {SPAN} + ?, ? FROM tercet_runs "
    "WHERE id = ? AND owner IS ? AND epoch = ?"
)


@attrs.define
class _Run:
    """The columns of a run that operations check."""

    number: int
    owner: str | None
    epoch: int
    status: int
    key: int | None
    wake_at: float | None
    mail: int
    unread: int


_CHECKED = attrs.fields_dict(_Run).keys()
_SELECT_RUNS = f"SELECT id, {', '.join(_CHECKED)} FROM tercet_runs WHERE id"
_SELECT_RUN = f"{_SELECT_RUNS} = ?"
_RUNS_AT_ONCE = 16
_SELECT_SOME = f"{_SELECT_RUNS} IN ({','.join('?' * _RUNS_AT_ONCE)})"
_LIVE_WITH_KEY = f"FROM tercet_runs INDEXED BY tercet_live_by_key WHERE key = ? AND {IS_LIVE}"
_INSERT_RUN = f"""INSERT INTO tercet_runs (
    id, lane, grp, key, parent, status, wake_at, owner, epoch, crashes, mail, seen, created,
    updated, fingerprint, detail, workflow, priority, attributes, fair_key, unread, blocked
) VALUES ({"?," * 20} 0, EXISTS (SELECT 1 {_LIVE_WITH_KEY}))"""
_NEWEST_WITH_KEY = f"SELECT id FROM tercet_runs WHERE key = {NAME} ORDER BY number DESC LIMIT 1"


class Transaction:
    """One attempt at a write. Its `topics` are for subscribers, once it has committed."""

    def __init__(self, db: sqlite3.Connection, liveness: LivenessLock) -> None:
        self._db = db
        self._liveness = liveness
        self.topics: list[str] = []
        # What is known of the file as this transaction has it, to save statements.
        self._runs: dict[str, _Run] = {}
        self._lanes: dict[Lane, object] = {}
        self._last_lease: Lease | None = None
        #: The rowid and the text of each new entry, in one flat list, to insert many with one
        #: statement.
        self._entries: list[int | str | bytes] = []

    def write(self, batches: Sequence[Batch]) -> list[Refusal | None]:
        match batches:
            case [[Fence() as fence, Append(entries=[entry]) as append]] if (
                fence.run == append.run and 0 <= append.seq < SPAN
            ):
                # This is the usual write when only one run is active. A single statement needs no
                # explicit transaction.
                values = (append.seq, pack(entry), fence.run, fence.owner, fence.epoch)
                if not self._db.execute(_INSERT_IF_OWNED, values).rowcount:
                    return ["fenced"]
                self.topics.append(fence.run)
                return [None]
        refusals = self._attempt(batches, savepoints=False)
        if refusals is None:
            refusals = self._attempt(batches, savepoints=True)
        assert refusals is not None
        return refusals

    def claim(
        self,
        lease: Lease,
        now: float,
        wanted: Callable[[Lane], bool],
        limit: int,
        group: str | None,
        postponed: Collection[str],
        given_up: Expiries,
    ) -> Claimed:
        db = self._db
        db.execute("BEGIN IMMEDIATE")
        dead, overdue = queries.silent_workers(db, self._liveness, lease.worker)
        dead += [worker for worker in given_up if overdue.get(worker) == given_up[worker]]
        for worker in dead:
            self._forget(worker, crashed=True)
        if dead:
            self._liveness.sweep()
        due, next_wake = queries.due_runs(db, now, wanted, limit, group, postponed)
        db.executemany(
            "UPDATE tercet_runs SET owner = ?, epoch = epoch + 1 WHERE id = ?",
            [(lease.worker, id) for id in due],
        )
        if due or dead:
            self._lease(lease)
        rows = queries.get(db, due)
        db.execute("COMMIT")
        self.topics += due
        return Claimed([rows[id] for id in due], next_wake, overdue.keys() - dead)

    def purge(self, groups: Iterable[str], before: float) -> int:
        db = self._db
        db.execute("BEGIN IMMEDIATE")
        select = (
            f"SELECT number, id, status > {HELD} AND updated < ?, grp, key, parent FROM tercet_runs"
        )
        runs = []
        for group in groups:
            members = db.execute(
                f"{select} WHERE grp = {NAME} UNION ALL {select} WHERE id = ? AND grp IS NULL",
                (before, group) * 2,
            ).fetchall()
            if all(member[2] for member in members):
                runs += members
        numbers = [run[:1] for run in runs]
        spans = [(number * SPAN, number * SPAN + SPAN - 1) for (number,) in numbers]
        db.executemany("DELETE FROM tercet_entries WHERE slot BETWEEN ? AND ?", spans)
        db.executemany("DELETE FROM tercet_messages WHERE slot BETWEEN ? AND ?", spans)
        db.executemany("DELETE FROM tercet_emits WHERE run = ?", numbers)
        db.executemany("DELETE FROM tercet_dedupes WHERE run = ?", numbers)
        db.executemany("DELETE FROM tercet_documents WHERE run = ?", [run[1:2] for run in runs])
        for (number,) in numbers:
            self._remove_terms(number)
        db.executemany("DELETE FROM tercet_runs WHERE number = ?", numbers)
        db.executemany(
            "DELETE FROM tercet_names WHERE number = :name AND NOT EXISTS "
            "(SELECT 1 FROM tercet_runs WHERE grp = :name OR key = :name OR parent = :name)",
            [{"name": name} for name in {name for run in runs for name in run[3:]} - {None}],
        )
        db.execute("COMMIT")
        self.topics += [run[1] for run in runs]
        return len(runs)

    def _attempt(
        self, batches: Sequence[Batch], *, savepoints: bool
    ) -> list[Refusal | None] | None:
        """Apply and commit the batches. Returns None if they must be redone with savepoints."""
        db = self._db
        db.execute("BEGIN IMMEDIATE")
        if len(batches) >= _RUNS_AT_ONCE:
            self._fetch([it[0].run for it in batches if it and type(it[0]) is Fence])
        refusals: list[Refusal | None] = []
        for batch in batches:
            if savepoints:
                self._flush()
                db.execute("SAVEPOINT batch")
            changes, entries, topics = db.total_changes, len(self._entries), len(self.topics)
            refusal = None
            for operation in batch:
                if refusal := self._apply(operation):
                    break
            refusals.append(refusal)
            if refusal:
                del self._entries[entries:], self.topics[topics:]
                if db.total_changes != changes:
                    self._drop_caches()
                    if not savepoints:
                        db.rollback()
                        self._entries.clear()
                        self.topics.clear()
                        return refusals if len(batches) == 1 else None
                    db.execute("ROLLBACK TO batch")
            if savepoints:
                db.execute("RELEASE batch")
        self._flush()
        db.execute("COMMIT")
        return refusals

    def _apply(self, op: Operation) -> Refusal | None:
        match op:
            case Fence():
                run = self._run(op.run)
                if run is None or run.owner != op.owner or run.epoch != op.epoch:
                    return "fenced"
            case Append() | Update() | Consume() | Publish():
                return self._edit(op)
            case Lease():
                self._lease(op)
            case Create():
                return self._create(op.row)
            case Post():
                refusal = self._post(op)
                return None if op.mode == "lenient" else refusal
            case ExpectMail():
                run = self._run(op.run)
                if run is None or run.mail != op.mail:
                    return "changed"
            case ExpectHead():
                if self._value(_NEWEST_WITH_KEY, op.key) != op.run:
                    return "changed"
            case Remember() | Trim() | Take() | Move() | SetAttributes():
                return self._edit(op)
            case Put():
                return self._put(op)
            case Retire():
                self._forget(op.worker, crashed=False)
            case _:
                assert_never(op)
        return None

    def _edit(self, op: _Edit) -> Refusal | None:
        if (run := self._run(op.run)) is None:
            return "missing"
        self.topics.append(op.run)
        base = run.number * SPAN
        match op:
            case Append():
                if not 0 <= op.seq <= SPAN - len(op.entries):
                    raise _out_of_numbers(op.run, "entries")
                for pair in enumerate(map(pack, op.entries), base + op.seq):
                    self._entries += pair
            case Update():
                self._update(run, op)
            case Take():
                self._set(run, owner=op.owner, epoch=run.epoch + 1)
            case Move():
                self._set(run, lane=self._lane(op.lane))
                if run.owner is None and run.wake_at is not None and run.status < HELD:
                    self.topics.append(WORK)
            case SetAttributes():
                self._remove_terms(run.number)
                self._add_terms(run.number, op.attributes)
                self._set(run, attributes=dump_attributes(op.attributes))
            case Publish():
                values = (run.number, op.cursor, op.text)
                self._db.execute("INSERT INTO tercet_emits VALUES (?, ?, ?)", values)
            case Remember():
                pairs = [(run.number, message_id) for message_id in op.ids]
                self._db.executemany("INSERT OR IGNORE INTO tercet_dedupes VALUES (?, ?)", pairs)
            case Consume():
                slots = [(base + number,) for number in op.numbers if 0 <= number < SPAN]
                if gone := self._db.executemany(
                    "DELETE FROM tercet_messages WHERE slot = ?", slots
                ).rowcount:
                    self._set(run, unread=run.unread - gone)
            case Trim():
                self._flush()
                span = (base, base + queries.clamp(op.seq) - 1)
                self._db.execute("DELETE FROM tercet_entries WHERE slot BETWEEN ? AND ?", span)
        return None

    def _create(self, row: RunRow) -> Refusal | None:
        if self._run(row.id):
            return "exists"
        key, status = self._intern(row.key), CODES[row.status]
        group = key if row.in_series else self._intern(None if row.group == row.id else row.group)
        values = (
            *(row.id, self._lane(row.lane), group, key, self._intern(row.parent), status),
            *(row.wake_at, row.owner, row.epoch, row.crashes, row.mail, row.seen, row.created),
            *(row.updated, row.fingerprint, row.detail, row.lane.workflow, row.priority),
            *(dump_attributes(row.attributes), row.fair_key, key),
        )
        number = self._db.execute(_INSERT_RUN, values).lastrowid
        assert number is not None
        if row.attributes:
            self._add_terms(number, row.attributes)
        run = _Run(number, row.owner, row.epoch, status, key, row.wake_at, row.mail, 0)
        self._runs[row.id] = run
        self.topics.append(row.id)
        if row.owner is None and row.wake_at is not None and status < HELD:
            self.topics.append(WORK)
        return None

    def _add_terms(self, number: int, attributes: Attributes) -> None:
        for term in terms_of(attributes):
            self._db.execute(
                "INSERT INTO tercet_terms VALUES (?, ?)", (bytes.fromhex(term), number)
            )

    def _remove_terms(self, number: int) -> None:
        found = self._db.execute("SELECT attributes FROM tercet_runs WHERE number = ?", (number,))
        for term in terms_of(load_attributes(found.fetchone()[0])):
            values = (bytes.fromhex(term), number)
            self._db.execute("DELETE FROM tercet_terms WHERE term = ? AND number = ?", values)

    def _update(self, run: _Run, op: Update) -> None:
        status = CODES[op.status]
        owner, wake_at, was_live = run.owner, run.wake_at, run.status <= HELD
        columns: dict[str, object] = {} if status == run.status else {"status": status}
        if op.release:
            owner, wake_at = None, op.wake_at
            if run.mail > op.seen and (wake_at is None or op.at < wake_at):
                wake_at = op.at
            columns.update(owner=None, epoch=run.epoch + 1, wake_at=wake_at)
        self._set(
            run,
            updated=op.at,
            detail=op.detail,
            seen=op.seen,
            crashes=op.crashes,
            **columns,
        )
        if owner is None and wake_at is not None and status < HELD:
            self.topics.append(WORK)
        if run.key is not None and (status <= HELD) != was_live:
            self._pass_turn(run.key, run.number if status <= HELD else None)

    def _pass_turn(self, key: int, revived: int | None) -> None:
        """Leave only the key's oldest live run unblocked, after one has ended or been revived."""
        oldest = self._db.execute(f"SELECT number {_LIVE_WITH_KEY} ORDER BY number LIMIT 2", (key,))
        if not (numbers := [number for (number,) in oldest]):
            return
        for number in {*numbers, revived} - {None}:
            self._db.execute(
                "UPDATE tercet_runs SET blocked = :blocked "
                "WHERE number = :number AND blocked != :blocked",
                {"number": number, "blocked": number != numbers[0]},
            )
        self.topics.append(WORK)

    def _post(self, op: Post) -> Refusal | None:
        run = self._run(op.run)
        if run is None:
            return "missing"
        if op.dedupe is not None and self._value(
            "SELECT 1 FROM tercet_dedupes WHERE run = ? AND dedupe = ?", run.number, op.dedupe
        ):
            return "duplicate"
        if run.status > HELD and op.mode != "keep":
            return "ended"
        if op.most is not None and run.unread >= op.most:
            return "full"
        mail = run.mail + 1
        if mail >= SPAN:
            raise _out_of_numbers(op.run, "messages")
        self._db.execute(
            "INSERT INTO tercet_messages VALUES (?, ?)", (run.number * SPAN + mail, op.text)
        )
        if op.dedupe is not None:
            self._db.execute("INSERT INTO tercet_dedupes VALUES (?, ?)", (run.number, op.dedupe))
        self.topics.append(op.run)
        waking = {}
        if (
            run.status <= HELD
            and run.owner is None
            and (run.wake_at is None or op.at < run.wake_at)
        ):
            waking["wake_at"] = op.at
            self.topics.append(WORK)
        self._set(run, mail=mail, unread=run.unread + 1, **waking)
        return None

    def _put(self, op: Put) -> Refusal | None:
        version = self._value("SELECT version FROM tercet_documents WHERE name = ?", op.name) or 0
        if op.version is not None and op.version != version:
            return "changed"
        if op.text is None:
            self._db.execute("DELETE FROM tercet_documents WHERE name = ?", (op.name,))
        else:
            self._db.execute(
                "INSERT INTO tercet_documents VALUES (?, ?, ?, ?) ON CONFLICT (name) "
                "DO UPDATE SET version = version + 1, run = excluded.run, text = excluded.text",
                (op.name, op.first_version, op.run, op.text),
            )
        if op.run:
            self.topics.append(op.run)
        return None

    def _lease(self, op: Lease) -> None:
        if op == self._last_lease:
            return
        self._last_lease = op
        self._db.execute(
            "INSERT OR REPLACE INTO tercet_leases VALUES (?, ?, ?)",
            (op.worker, time.time() + op.seconds, self._liveness.ensure()),
        )

    def _forget(self, worker: str, *, crashed: bool) -> None:
        self._drop_caches()
        self._db.execute("DELETE FROM tercet_leases WHERE name = ?", (worker,))
        owned = self._db.execute("SELECT id FROM tercet_runs WHERE owner = ?", (worker,)).fetchall()
        if owned:
            self._db.execute(
                "UPDATE tercet_runs SET owner = NULL, epoch = epoch + 1, wake_at = 0, "
                f"crashes = crashes + (? AND status = {RUNNING}), "
                f"status = CASE status WHEN {RUNNING} THEN {PENDING} ELSE status END "
                "WHERE owner = ?",
                (crashed, worker),
            )
            self.topics += [WORK, *(id for (id,) in owned)]

    def _run(self, id: str) -> _Run | None:
        run = self._runs.get(id)
        if run is None and (found := self._db.execute(_SELECT_RUN, (id,)).fetchone()):
            run = self._runs[id] = _Run(*found[1:])
        return run

    def _fetch(self, ids: list[str]) -> None:
        """Get these runs ready for `_run`, with a few statements."""
        for start in range(0, len(ids) - _RUNS_AT_ONCE + 1, _RUNS_AT_ONCE):
            for found in self._db.execute(_SELECT_SOME, ids[start : start + _RUNS_AT_ONCE]):
                self._runs[found[0]] = _Run(*found[1:])

    def _set(self, run: _Run, **columns: object) -> None:
        # SQLite rewrites each index that mentions a column named here, even with its old value.
        assignments = " = ?, ".join(columns)
        self._db.execute(
            f"UPDATE tercet_runs SET {assignments} = ? WHERE number = ?",
            (*columns.values(), run.number),
        )
        for name in _CHECKED & columns.keys():
            setattr(run, name, columns[name])

    def _drop_caches(self) -> None:
        self._runs.clear()
        self._lanes.clear()
        self._last_lease = None

    def _lane(self, lane: Lane) -> object:
        if lane not in self._lanes:
            select = "SELECT number FROM tercet_lanes WHERE (queue, workflow, family, version) = "
            insert = "INSERT INTO tercet_lanes VALUES (NULL, ?, ?, ?, ?)"
            found = self._value(select + "(?, ?, ?, ?)", *lane)
            self._lanes[lane] = found or self._db.execute(insert, lane).lastrowid
        return self._lanes[lane]

    def _intern(self, name: str | None) -> int | None:
        if name is None:
            return None
        found = self._db.execute(
            "SELECT number FROM tercet_names WHERE name = ?", (name,)
        ).fetchone()
        if found:
            return int(found[0])
        return self._db.execute("INSERT INTO tercet_names VALUES (NULL, ?)", (name,)).lastrowid

    def _value(self, query: str, *values: object) -> object:
        found = self._db.execute(query, values).fetchone()
        return found[0] if found else None

    def _flush(self) -> None:
        values, self._entries = self._entries, []
        step = 2 * _ENTRIES_AT_ONCE
        whole = len(values) - len(values) % step
        for start in range(0, whole, step):
            self._db.execute(_INSERT_ENTRIES, values[start : start + step])
        if rest := values[whole:]:
            pairs = zip(rest[::2], rest[1::2], strict=True)
            self._db.executemany("INSERT INTO tercet_entries VALUES (?, ?)", pairs)


def _out_of_numbers(run: str, what: str) -> StoreError:
    return StoreError(f"Run {run!r} is out of numbers: SQLite keeps {what} 0 to {SPAN - 1}.")
