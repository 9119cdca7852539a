"""Journal entries and their stored form.

An entry records one thing that came from outside the workflow's code, along with the calls that the
code made in response. So a step is one entry: the last task's result and the next one's start.

Calls form a tree, which their ids spell out. `0.2:1` is call 1 of branch `0.2` in the run's own
machine. The id of a call made by a task or a nested workflow starts with a prefix and a slash. That
prefix is the caller's *scope*, which is the caller's own id unless it is a task with a key.
"""

from __future__ import annotations

import enum
import itertools
import zlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

import attrs

from tercet._errors import JournalError, TercetError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._records import frozen

#: Versions of this file's format, the codec's, and the machine's scheduling rules.
FORMAT = {"journal": 2, "codec": codec.VERSION, "machine": 2}


class Kind(enum.StrEnum):
    #: The first entry. Data: the fields of `Origin`.
    CREATED = "created"
    #: A machine began. `call` is its scope, which is empty for the run's own.
    STARTED = "started"
    #: A deadline of the machine with scope `call` passed.
    TIME = "time"
    #: A task's body made a call. Data: the id of the child, if it spawns one that is not detached.
    CALLED = "called"
    #: A call gave a value, an error, or nothing because it was cancelled.
    RETURNED = "returned"
    RAISED = "raised"
    WITHDRAWN = "withdrawn"
    #: A wait ended. Data: `payloads.Received`.
    RECEIVED = "received"
    #: A send within the run was accepted. Data: `payloads.Sent`.
    SENT = "sent"
    #: A child run was created. Data: `payloads.Spawned`.
    SPAWNED = "spawned"
    #: A channel was closed. Data: its name.
    CLOSED = "closed"
    #: A message of the wrong type was set aside. Data: `payloads.Rejected`.
    REJECTED = "rejected"
    #: An `at_most_once` task is about to run.
    ATTEMPT_STARTED = "attempt_started"
    #: A task failed and will be retried. Data: `payloads.AttemptFailed`.
    ATTEMPT_FAILED = "attempt_failed"
    #: Data: `payloads.ChildEnded`.
    CHILD_ENDED = "child_ended"
    #: Tasks have changed the run's attributes or status, as the entry's notes say.
    PUBLISHED = "published"
    #: The run has gone idle or stopped, and has notes to make. See `Shared.notes_at_rest`.
    NOTED = "noted"
    #: A task has run again and emitted something else. Data: its call's id and its scope.
    EMITS_REPLACED = "emits_replaced"
    #: The machine with scope `call` is to clean up and end. Data: `DEADLINE` if that is the cause.
    CANCEL_REQUESTED = "cancel_requested"
    #: The same, for a restart of the run. Data: `payloads.RestartRequested`.
    RESTART_REQUESTED = "restart_requested"
    #: These three take back earlier entries: see `rewind.py`. Data: `payloads.Rewound`.
    HELD = "held"
    RETRIED = "retried"
    FORKED = "forked"
    #: The last entry, with the result, the error, or the data of `CANCEL_REQUESTED`.
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


SUCCESSES = frozenset({Kind.RETURNED, Kind.RECEIVED, Kind.SENT, Kind.SPAWNED})
OUTCOMES = SUCCESSES | {Kind.RAISED, Kind.WITHDRAWN}
#: The entries that may have a `failure_note`.
FAILURES = frozenset({Kind.RAISED, Kind.WITHDRAWN, Kind.ATTEMPT_FAILED})
_FAILURE_NOTE = "~failure"
SIGNALS = frozenset({Kind.STARTED, Kind.TIME, Kind.CANCEL_REQUESTED, Kind.RESTART_REQUESTED})
REWINDS = frozenset({Kind.HELD, Kind.RETRIED, Kind.FORKED})
ENDINGS = frozenset({Kind.COMPLETED, Kind.FAILED, Kind.CANCELLED})
#: The `Call.reference` of a spawn whose child is continued, and not started afresh, when the parent
#: is retried.
CONTINUABLE = "subgraph"
#: The `Call.reference` of a "failure" marker, if the code refused the result that it had just been
#: given.
REFUSED = "refused"
#: Says that a run is cancelled because its deadline has passed.
DEADLINE = "deadline"
#: The name of a task that only stores a nested workflow's input, and so does not count as work.
INPUT_TASK = "__input__"
_KINDS = {kind.value: kind for kind in Kind}


class Call(NamedTuple):
    """A durable call as it is recorded: enough to recognise it and to show it, not to repeat it."""

    #: Empty for a marker, which records a fact about the code and has no outcome.
    id: str
    #: "task", "workflow", "wait", "ask", "send", "spawn", "cancel", "reply" or "restart". A marker
    #: is a "patch", a "failure" or "shown". The last is for a step's emits, and its name is a
    #: digest of the workflow's code.
    kind: str
    name: str
    fingerprint: str = ""
    preview: str = ""
    #: The scope of the calls that a keyed task makes. Other calls' scope is their id.
    scope: str = ""
    #: A digest of where the task or workflow is defined, to tell it from others of the same name.
    home: str = ""
    #: Checksums of parts of the arguments, kept if the preview is cut short. When a replay has
    #: other arguments, these show where they differ.
    sketch: str = ""
    #: For a call by a task's body whose arguments are not compared: what is known of them, and of
    #: the branch that made it. See also `CONTINUABLE` and `REFUSED`.
    reference: str = ""

    def __str__(self) -> str:
        if self.kind == "shown":
            return f"shown {self.preview}"
        return f"{self.kind} {self.name}({self.preview})"


@frozen
class Entry:
    """One record in a run's journal, from `Run.history`.

    An entry holds one thing that happened outside the workflow's code, such as a task's result,
    along with the calls that the code made in response.

    Attributes:
        seq: The entry's number. `Run.fork` and `replay` take these numbers.
        kind: What happened, such as `"returned"` or `"received"`.
        at: When it happened, as a Unix time.
        now: When the workflow was told of it. This is later than `at` after downtime.
        cursor: The entry's place in the run's stream. Each of its calls takes one more place.
        call: The id of the call that the entry is about.
        data: The details, which depend on `kind`. Values are in their stored form.
        calls: The calls that the code made in response.
        notes: The values that the code attached with `note`, in their stored form.
        version: The version of the code that wrote this entry and those after it. It is empty
            where the version is the same as before, or is not known.
    """

    seq: int
    kind: Kind
    at: float
    now: float
    cursor: int = 0
    call: str = ""
    data: Json = None
    #: The machine fills these two while it applies the entry for the first time.
    calls: list[Call] = attrs.Factory(list)
    notes: list[Json] = attrs.Factory(list)
    version: str = ""

    @property
    def scope(self) -> str:
        """The scope of the machine or task body that an outcome or a signal is for."""
        return self.call if self.kind in SIGNALS else owner_of(self.call)


def failure_note(entry: Entry) -> Json:
    """What `Command.write_failure_note` gave for this entry, or None."""
    first = entry.notes[0] if entry.notes else None
    return first.get(_FAILURE_NOTE) if type(first) is dict else None


def with_failure_note(note: Json) -> list[Json]:
    """The first notes of an entry whose `failure_note` is to be this."""
    return [] if note is None else [{_FAILURE_NOTE: note}]


def owner_of(call: str) -> str:
    """The scope of the task or workflow that made this call. It is empty for the run's own code."""
    return call.rpartition("/")[0]


#: The size of the digest that ends the stem of a nested call's id.
STEM_BYTES = 6


def is_in_step(call: str) -> bool:
    """Whether a body made this call in a named step, whose digest then starts the id's stem."""
    return len(call.rpartition("/")[2].partition(".")[0]) > 2 * STEM_BYTES


def is_machine_call(call: str) -> bool:
    """Whether workflow code made the call. A task body's calls have no branch, so no colon."""
    return ":" in call.rpartition("/")[2]


def seal(entry: Entry) -> str:
    """The stored form: a CRC-32 that also covers `seq`, then a JSON array."""
    fields: list[Any] = [
        entry.kind,
        entry.now,
        0 if entry.at == entry.now else entry.at,
        entry.cursor,
        entry.call,
        entry.data,
    ]
    if entry.version:
        fields += [list(map(_trimmed, entry.calls)), entry.notes, entry.version]
    elif entry.calls or entry.notes:
        fields.append(list(map(_trimmed, entry.calls)))
        if entry.notes:
            fields.append(entry.notes)
    body = codec.to_text(fields)
    return f"{zlib.crc32(body.encode(), entry.seq):08x}{body}"


def _trimmed(call: Call) -> tuple[str, ...]:
    length = len(call)
    while length > 5 and not call[length - 1]:
        length -= 1
    return call[:length]


def unseal(run_id: str, seq: int, text: str) -> Entry:
    if isinstance(text, codec.Unreadable):
        raise JournalError(f"entry {seq} of run {run_id!r} cannot be read: {text.reason}")
    body = text[8:]
    try:
        if int(text[:8], 16) != zlib.crc32(body.encode(), seq):
            raise ValueError("its checksum is wrong")
        kind, now, at, cursor, call, data, *rest = codec.from_text(body)
        if kind not in _KINDS:
            raise ValueError(f"its kind is {kind!r}, which a newer tercet may know")
        calls = list(itertools.starmap(Call, rest[0])) if rest else []
        notes = rest[1] if len(rest) > 1 else []
        version = rest[2] if len(rest) > 2 else ""
        if (type(call), type(cursor), type(notes), type(version)) != (str, int, list, str):
            raise ValueError("a field has the wrong type")
        now, at = float(now), float(at or now)
        return Entry(seq, _KINDS[kind], at, now, cursor, call, data, calls, notes, version)
    except (ValueError, TypeError, OverflowError, TercetError) as error:
        raise JournalError(f"entry {seq} of run {run_id!r} is damaged: {error}") from None


def unseal_all(run_id: str, rows: Iterable[tuple[int, str]]) -> list[Entry]:
    return check_whole(run_id, [unseal(run_id, seq, text) for seq, text in rows])


def check_whole(run_id: str, entries: list[Entry]) -> list[Entry]:
    """Return the entries, or raise `JournalError` if any are missing."""
    if not entries or entries[0].kind is not Kind.CREATED:
        raise JournalError(f"the journal of run {run_id!r} has lost its first entry")
    for seq, entry in enumerate(entries, entries[0].seq):
        if entry.seq != seq:
            raise JournalError(f"the journal of run {run_id!r} has lost entry {seq}")
    return entries


#: The label that holds the time which a schedule started the run for, in ISO 8601.
SCHEDULED_AT = "scheduled_at"


@frozen
class Origin:
    """The data of a journal's first entry: which workflow was started, and how."""

    workflow: str
    arguments: Json
    #: The run's random numbers, idempotency keys and children's ids are derived from this.
    seed: str
    durability: str = "sync"
    #: The capacity and the shape of each channel that the workflow was seen to use.
    channels: dict[str, Json] = attrs.Factory(dict)
    #: Strings that observers of the run keep with it, such as a trace context.
    labels: dict[str, str] = attrs.Factory(dict)
    #: The records of the calls that unfinished tasks had made, before a restart or in another run.
    kept: Json = None
    #: `FORMAT` as it was when the journal began.
    versions: dict[str, int] = attrs.field(default=FORMAT, kw_only=True)

    @property
    def scheduled_at(self) -> datetime | None:
        is_scheduled = type(self.labels) is dict and SCHEDULED_AT in self.labels
        return datetime.fromisoformat(self.labels[SCHEDULED_AT]) if is_scheduled else None

    def dump(self) -> Json:
        versions = list(self.versions.values())
        fields = [self.workflow, self.arguments, self.seed, self.durability]
        return [versions, *fields, self.channels, self.labels, *filter(None, [self.kept])]

    @staticmethod
    def arguments_in(data: Json) -> Json:
        """The arguments alone, for display, whichever version of tercet wrote the entry."""
        _versions, _workflow, arguments, *_ = data
        return arguments

    @classmethod
    def load(cls, run_id: str, data: Json) -> Origin:
        try:
            for (part, known), version in zip(FORMAT.items(), data[0], strict=False):
                if version > known:
                    raise JournalError(
                        f"run {run_id!r} was written by a newer tercet ({part} version "
                        f"{version}, and this one knows {known}). Upgrade tercet to open it."
                    )
            return cls(*data[1:], versions=FORMAT | dict(zip(FORMAT, data[0], strict=False)))
        except (TypeError, LookupError) as error:
            raise JournalError(f"the first entry of run {run_id!r} is damaged: {error}") from None
