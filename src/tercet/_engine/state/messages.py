"""Two stored records: a message in a run's inbox, and the detail in a run's row. Both are JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from tercet._errors import JournalError
from tercet._journal.codec import Json
from tercet._journal.records import dump_record, load_record
from tercet._limits import limits
from tercet._records import frozen
from tercet.stores._protocol import Post, RunRow, Status

ANSWERS = "$answer:"
#: The `detail` of a run that an import has not finished writing.
IMPORTING = "importing"

#: Why no worker may start a run's tasks. "context": they need something that only the run's caller
#: has. "answer": the same, and the run has had an answer that it has yet to act on. "left": its
#: caller went away, and a task that this cut short must not start again unless someone asks.
NeedsCaller: TypeAlias = Literal["context", "answer", "left"]
#: How a caller is waiting for a run: in a call, reading a stream, or holding a stream that it has
#: not read for a while.
Attended: TypeAlias = Literal["call", "stream", "suspended"]
#: The value of a "cancel" that only makes way for the next run in a series.
SUPERSEDED = "superseded"
#: How an item of `RunDetail.waits` begins if it is about a limit.
A_LIMIT = "the limit "


@frozen
class InboxMessage:
    #: "child" reports that a child has ended. "nudge" wakes a sender that waits for room, so that
    #: it checks again. "retract" withdraws the message that has the same `token`. "caller" asks
    #: the owner to hand the run over to a caller.
    kind: Literal["message", "close", "cancel", "child", "nudge", "retract", "caller"]
    at: float
    #: For "child", the child's id.
    channel: str = ""
    #: For "child", the kind and data of its last entry. For "caller", the new `needs_caller`.
    #: A "nudge" has one if the run's turn has come in a line for limits: that line.
    value: Json = None
    #: A sender that waits for room sets these three fields. `sender` is the run to wake when there
    #: is room. On a "cancel", `sender` is the parent whose end caused it.
    token: str | None = None
    capacity: int | None = None
    sender: str | None = None
    #: Set by `start_or_send`: the arguments for a new run, in case this run ends without reading
    #: the message.
    starts: Json = None
    #: Also set by `start_or_send`, so that the message keeps its id if it is forwarded to a new
    #: run.
    message_id: str | None = None
    #: With `starts`: that run's priority and attributes, and its deadline in seconds.
    options: dict[str, Json] | None = None

    def post(
        self,
        run_id: str,
        mode: Literal["strict", "lenient", "keep"] = "lenient",
        dedupe: str | None = None,
    ) -> Post:
        most = limits.unread_messages if mode == "strict" and self.kind == "message" else None
        return Post(run_id, dump_record(self), self.at, dedupe, mode, most)


def read_messages(run_id: str, rows: Sequence[tuple[int, str]]) -> list[tuple[int, InboxMessage]]:
    what = f"a message to run {run_id!r}"
    return [(number, load_record(text, InboxMessage, what)) for number, text in rows]


def waits_for_limit(name: str) -> str:
    """An item of `RunDetail.waits`. It leaves out the key, which may be a secret."""
    return f"{A_LIMIT}{name!r}"


def check_imported(row: RunRow) -> None:
    if row.detail == IMPORTING:
        raise JournalError(
            f"run {row.id!r} is only partly imported. Wait for `tercet import` to finish or, if "
            "it was cut short, repeat it."
        )


@frozen
class RunDetail:
    """What others may know about a run without replaying it. Do not change its lists or dicts."""

    #: The number of the entry at which a replay begins, if older ones are kept.
    start: int = 0
    #: What the run waits for, in words, and the time of its next timer.
    waits: list[str] | None = None
    until: float | None = None
    #: If the run waits for nothing but children: their ids, or none of them if there are many.
    children: list[str] | None = None
    #: If it waits for its workflow's limits: the ids of their bounds.
    line: list[str] | None = None
    #: For each open question, by id: its payload, and the shape of the answer's type.
    questions: dict[str, Json] | None = None
    closed: list[str] | None = None
    #: If the run is held, the error that caused that.
    error: Json = None
    #: Whether the run is held for a cause that other code may not have, such as a mismatch with
    #: its journal. Each new engine then tries the run again.
    changed_code: bool = False
    #: Whether the run is held because a task's body did not repeat a call that it had made before.
    #: `retry` then allows that.
    unclaimed: bool = False
    #: Whether the run's code has finished, but its last entry could not be committed.
    lacks_ending: bool = False
    #: By name, the capacity and the shape of each channel that the first entry does not list.
    channels: dict[str, Json] | None = None
    needs_caller: NeedsCaller | None = None
    #: Whether the last caller that left had no context, so that anyone may run the clean-up.
    contextless: bool = False
    #: Set while a caller in the owner's process is attached to the run. A caller that is about to
    #: return with the run's questions is left out, which saves a commit when it does.
    attended: Attended | None = None
    #: Whether the run has no task call open and no timer, so that only a message can wake it. Once
    #: it has seen all of its messages, it can safely be taken from its owner.
    resting: bool = False
    #: Whether the run is resting, and is known never to have had a child.
    childless: bool = False
    #: Whether the run was created behind a live run of its series, and has never been loaded.
    queued: bool = False
    #: Whether the run has journaled a request to cancel it.
    cancelled: bool = False
    #: Whether it is a child that its parent's cancellation is not meant for: one that is detached,
    #: or was spawned to clean up.
    spared: bool = False
    #: When the run's code began. A run of tercet 0.1 does not say.
    started: float | None = None
    #: When its `delay` is over, and its deadline.
    not_before: float | None = None
    deadline: float | None = None
    #: For a run of a backfill that has yet to begin: the seconds from its start to its deadline.
    time_allowed: float | None = None

    def lasting(self, start: int = 0, **fields: Any) -> RunDetail:
        """A detail with these fields, and with only those of this one that hold for a whole run."""
        return RunDetail(
            start,
            started=self.started,
            not_before=self.not_before,
            deadline=self.deadline,
            time_allowed=self.time_allowed,
            spared=self.spared,
            contextless=self.contextless,
            **fields,
        )

    def dump(self) -> str:
        text = dump_record(self)
        _remember(text, self)
        return text

    @staticmethod
    def of(row: RunRow) -> RunDetail:
        detail = _recent_details.get(row.detail) if row.detail else _NO_DETAIL
        if detail is None:
            check_imported(row)
            detail = load_record(row.detail, RunDetail, f"the row of run {row.id!r}")
            _remember(row.detail, detail)
        return detail


def due_since(row: RunRow) -> float:
    """When the run was started, or when its delay is over."""
    return RunDetail.of(row).not_before or row.created


def has_yet_to_begin(row: RunRow) -> bool:
    """Whether it is known that no worker has executed any of the run's code, or has it loaded."""
    if row.epoch == 0:
        return row.status is Status.PENDING
    if row.owner is not None or row.status is not Status.PENDING:
        return False
    detail = RunDetail.of(row)
    return detail.queued or bool(detail.started is None and (detail.not_before or detail.deadline))


def _remember(text: str, detail: RunDetail) -> None:
    if len(text) <= _SHORT_DETAIL:
        if len(_recent_details) >= _MOST_RECENT_DETAILS:
            _recent_details.clear()
        _recent_details[text] = detail


_NO_DETAIL = RunDetail()
#: One call may look at a row's detail many times, so short ones are kept, by their text.
_recent_details: dict[str, RunDetail] = {}
_SHORT_DETAIL, _MOST_RECENT_DETAILS = 4096, 256
