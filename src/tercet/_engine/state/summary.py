"""What a run has done and is doing, worked out from its row and entries without any of its code.

Everything here is plain data, ready for JSON. An `Outline` takes each entry once, in constant time,
so it can follow a run as its journal grows.

The journal has no entry for a workflow's wait that was cancelled. Such a wait is seen to be over
when its branch makes another call, when its caller ends, or when the row no longer lists it.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from tercet._engine.state.messages import RunDetail, read_messages
from tercet._engine.state.questions import open_questions
from tercet._engine.state.routing import Routing
from tercet._errors import CodecError, JournalError, LimitExceeded, TercetError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS, digest
from tercet._journal.entries import (
    DEADLINE,
    ENDINGS,
    OUTCOMES,
    REWINDS,
    Call,
    Entry,
    Kind,
    Origin,
    is_machine_call,
    owner_of,
)
from tercet._journal.payloads import (
    REPLY,
    USAGE,
    AttemptFailed,
    ChildEnded,
    Received,
    RejectedMessage,
    Rewound,
    Spawned,
)
from tercet._machine import cleanup
from tercet.stores._protocol import ENDED, RunRow, Status

State: TypeAlias = Literal["running", "waiting", "retrying", "completed", "failed", "cancelled"]
_WIDTH = 120
_TOKENS = ("input_tokens", "output_tokens")
#: A row lists no more than this many of the things that its run waits for.
_LISTED = 20
#: The end of the year 9999, past which a time cannot be shown as a date.
_LAST_TIME = 253402214400


@attrs.define(eq=False)
class CallSummary:
    """One durable call."""

    #: Its place in `Outline.steps`. Ids can repeat, after a rewind or a restart.
    number: int
    #: The number of the task or nested workflow that made the call, if one did.
    parent: int | None
    id: str
    #: Such as "0.2", within its parent. Empty if a task's body made the call.
    branch: str
    #: One of `Call`'s kinds. A "spawn" lasts as long as its child.
    kind: str
    name: str
    preview: str
    state: State
    #: The entries that began and ended it, and their times. The second holds the whole outcome.
    seq: int
    started: float
    end_seq: int | None = None
    ended: float | None = None
    #: One line each.
    result: str | None = None
    error: str | None = None
    #: The attempts before the last: `seq`, `ended`, `error`, and `retry_at` for the next.
    failures: list[dict[str, Json]] = attrs.Factory(list)
    #: The id of the run that it spawned, or of the question that is open.
    child: str | None = None
    question: str | None = None
    #: For an agent's model call: `model`, `input_tokens` and `output_tokens`.
    usage: dict[str, Json] | None = None
    #: Whether a retry, a fork or a hold took it back.
    void: bool = False

    def dump(self) -> dict[str, Json]:
        return {name: getattr(self, name) for name in _STEP_FIELDS}


_STEP_FIELDS = [field.name for field in attrs.fields(CallSummary)]


@contextlib.contextmanager
def reporting_damage(run_id: str) -> Iterator[None]:
    """Raise `JournalError` in place of the errors that come from reading a malformed record.

    A checksum shows that an entry's bytes are intact, but not that they have the expected form.
    """
    try:
        yield
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        if isinstance(error, TercetError) and not isinstance(error, CodecError | LimitExceeded):
            raise
        raise JournalError(f"the record of run {run_id!r} makes no sense: {error!r}") from None


def checked_time(value: Json) -> float:
    if not (math.isfinite(value) and 0 <= value < _LAST_TIME):
        raise ValueError(f"{value!r} is not a time")
    return float(value)


def _text(value: Json) -> str:
    if type(value) is not str:
        raise TypeError(f"expected text, got {type(value).__name__}")
    return value


def summarize(row: RunRow, messages: Sequence[tuple[int, str]] = ()) -> dict[str, Json]:
    """What the row alone tells. With the run's inbox, answered questions are left out."""
    with reporting_damage(row.id):
        detail = RunDetail.of(row)
        routing = Routing.of(row.lane)
        numbered = read_messages(row.id, messages)
        inbox = [message for _, message in numbered]
        due = None if row.owner or row.status in ENDED else row.wake_at
        if row.owner and row.status is Status.WAITING:
            # Its worker would have woken it by then, had it not died.
            times = [message.at for number, message in numbered if number > row.seen]
            due = min([*times, detail.until] if detail.until else times, default=None)
        unread: dict[str, int] = {}
        for message in inbox:
            if message.kind == "message":
                unread[message.channel] = unread.get(message.channel, 0) + 1
        return {
            "id": row.id,
            "workflow": row.lane.workflow,
            "queue": row.lane.queue,
            "status": row.status.value,
            "created": row.created,
            "updated": row.updated,
            "not_before": detail.not_before and checked_time(detail.not_before),
            "started": detail.started and checked_time(detail.started),
            "ended": row.updated if row.status in ENDED else None,
            "deadline": detail.deadline and checked_time(min(detail.deadline, _LAST_TIME - 1)),
            "priority": row.priority,
            "attributes": dict(row.attributes),
            "key": row.key,
            "parent": row.parent,
            "worker": row.owner,
            "version": routing.version or None,
            "pinned": routing.pinned or routing.to_pin,
            "crashes": row.crashes,
            "waits": [_text(each) for each in detail.waits or ()],
            # A timer may be set for a time that never comes.
            "until": detail.until and checked_time(min(detail.until, _LAST_TIME - 1)),
            "due": due and float(due),
            "needs_caller": None if row.owner or row.status in ENDED else detail.needs_caller,
            "held": codec.plain(detail.error) if row.status is Status.HELD else None,
            "questions": [
                {"id": id, "payload": codec.plain(payload), "type": codec.describe_shape(shape)}
                for id, payload, shape in open_questions(row, messages)
            ],
            "unread": {name: count for name, count in unread.items() if name[:1] != "$"},
            "cancelling": any(message.kind == "cancel" for message in inbox),
        }


class Outline:
    def __init__(self, run_id: str, entries: Iterable[Entry] = ()) -> None:
        self.run_id = run_id
        #: In the order of their starts, so a parent comes before its calls.
        self.steps: list[CallSummary] = []
        #: What happened to the run as a whole: `seq`, `at`, `kind` and `text`.
        self.marks: list[dict[str, Json]] = []
        self.first: Entry | None = None
        self.last: Entry | None = None
        #: The versions of the code that have written entries: `seq` and `version`.
        self.versions: list[dict[str, Json]] = []
        self._cancelling = False
        self._by_id: dict[str, CallSummary] = {}
        self._by_scope: dict[str, CallSummary] = {}
        self._by_child: dict[str, CallSummary] = {}
        self._by_branch: dict[str, CallSummary] = {}
        #: Steps that have not ended, by their parent's number.
        self._open: dict[int | None, dict[CallSummary, None]] = {}
        self._by_seq: dict[int, list[CallSummary]] = {}
        self._changed: dict[CallSummary, None] = {}
        self._model_calls: dict[CallSummary, None] = {}
        self.feed(entries)

    # Taking things in.

    def feed(self, entries: Iterable[Entry]) -> list[CallSummary]:
        """Take the next entries, and return the steps that are new or changed."""
        with reporting_damage(self.run_id):
            for entry in entries:
                self._absorb(entry)
        return self._take_changes()

    def notice(self, row: RunRow) -> list[CallSummary]:
        """Take the row that was read with the last entries, and return the steps it changed."""
        with reporting_damage(self.run_id):
            detail = RunDetail.of(row)
            questions = dict(detail.questions or {})
            listed = detail.waits or ()
            complete = row.status is Status.WAITING and len(listed) < _LISTED
            # Newest first, since of two like waits it is the older that was cancelled.
            for step in sorted(self.open_steps(), key=lambda step: -step.number):
                if step.kind == "ask":
                    question = self._claim_question(step, questions)
                    if question != step.question:
                        step.question, self._changed[step] = question, None
                    gone = question is None
                else:
                    gone = step.kind == "wait" and step.name not in (REQUESTS, *listed)
                if gone and complete and step.branch and self.last is not None:
                    self._end(step, "cancelled", self.last)
        return self._take_changes()

    def _claim_question(self, step: CallSummary, questions: dict[str, Json]) -> str | None:
        assert self.first is not None
        question: str | None = digest(step.id, str(self.first.seq), size=6)
        if question not in questions:
            # The code chose the id, which the journal does not have.
            alike = (id for id in questions if _asking(questions[id][0]) == step.preview)
            question = next(alike, None)
        questions.pop(question or "", None)
        return question

    def _take_changes(self) -> list[CallSummary]:
        changed, self._changed = self._changed, {}
        return list(changed)

    def open_steps(self) -> list[CallSummary]:
        return [step for steps in self._open.values() for step in steps]

    def _absorb(self, entry: Entry) -> None:
        kind, data = entry.kind, entry.data
        checked_time(entry.at), checked_time(entry.now)
        previous, self.last = self.last or entry, entry
        if entry.version and not (self.versions and self.versions[-1]["version"] == entry.version):
            if self.versions:
                self._mark(entry, f"continued on version {entry.version}", "version")
            self.versions.append({"seq": entry.seq, "version": entry.version})
        step = self._by_id.get(entry.call)
        if kind in OUTCOMES:
            if step is not None:
                self._settle(step, entry)
        elif kind is Kind.ATTEMPT_FAILED and step is not None:
            failed = AttemptFailed(*data)
            error = codec.describe_error(failed.error)
            self._add_failure(step, entry.seq, entry.at, error, failed.retry_at)
            step.state = "retrying"
        elif kind is Kind.CHILD_ENDED:
            child = ChildEnded(*data)
            if (step := self._by_child.get(child.run_id)) is not None:
                self._finish(step, Kind(child.kind), child.data, entry)
        elif kind is Kind.CREATED or kind in ENDINGS:
            self._end_calls(None, entry)
            if kind is Kind.CREATED:
                if self.first is not None:
                    self._mark(entry, "restarted")
                self.first, self._cancelling = entry, False
                self._by_id.clear()
        elif kind in REWINDS:
            self._rewind(entry, previous)
        elif kind is Kind.TIME:
            self._mark(entry, "a timer fired")
        elif kind is Kind.CANCEL_REQUESTED and not entry.call:
            self._cancelling = True
            self._mark(entry, "its deadline passed" if data == DEADLINE else "asked to cancel")
        elif kind is Kind.CLOSED:
            self._mark(entry, f"channel {data} closed")
        elif kind is Kind.REJECTED:
            rejected = RejectedMessage(*data)
            self._mark(entry, f"a message on {rejected.channel} was set aside: {rejected.reason}")
        for text in cleanup.skipped_in(entry):
            self._mark(entry, f"skipped clean-up: {text}", "skipped")
        for call in entry.calls:
            if call.id:
                self._begin(call, entry)

    def _mark(self, entry: Entry, text: str, kind: str = "") -> None:
        self.marks.append(
            {"seq": entry.seq, "at": entry.at, "kind": kind or entry.kind.value, "text": text}
        )

    def _begin(self, call: Call, entry: Entry) -> None:
        for field in call:
            _text(field)
        before = self._by_id.get(call.id)
        if entry.kind is Kind.CALLED and before is not None and before.state == "failed":
            self._reopen(before, entry.now)
            return
        branch = ""
        parent = self._by_scope.get(owner_of(call.id))
        if parent is not None and parent.state == "retrying":
            parent.state, self._changed[parent] = "running", None
        if is_machine_call(call.id):
            lane = call.id.rpartition(":")[0]
            branch = lane.rpartition("/")[2]
            before = self._by_branch.get(lane)
            if before is not None and before.ended is None and before.child is None:
                self._end(before, "cancelled", entry)
        step = CallSummary(
            len(self.steps),
            None if parent is None else parent.number,
            call.id,
            branch,
            call.kind,
            call.name,
            preview_of(call),
            _first_state(call.kind),
            entry.seq,
            entry.now,
        )
        self.steps.append(step)
        self._by_id[call.id] = self._by_scope[call.scope or call.id] = step
        if branch:
            self._by_branch[lane] = step
        self._open.setdefault(step.parent, {})[step] = None
        self._touch(step, entry)

    def _touch(self, step: CallSummary, entry: Entry) -> None:
        self._by_seq.setdefault(entry.seq, []).append(step)
        self._changed[step] = None

    def _settle(self, step: CallSummary, entry: Entry) -> None:
        if step.state == "failed" and entry.kind is not Kind.RAISED:
            # A nested workflow went back to before this failure, which takes no entry.
            self._reopen(step, entry.now)
        if entry.kind is Kind.SPAWNED:
            spawned = Spawned(*entry.data)
            step.child = _text(spawned.run_id)
            self._by_child[step.child] = step
            self._touch(step, entry)
            # A detached child goes on when its caller ends, and any child outlives a task.
            if spawned.detached or step.parent is not None:
                self._open.get(step.parent, {}).pop(step, None)
        elif entry.kind is Kind.RECEIVED:
            got = Received(*entry.data).messages
            self._end(step, "completed", entry)
            step.result = codec.preview(got[0] if len(got) == 1 else got, _WIDTH) if got else None
        elif entry.kind is Kind.SENT:
            self._end(step, "completed", entry)
        else:
            self._finish(step, entry.kind, entry.data, entry)

    def _finish(self, step: CallSummary, kind: Kind, data: Json, entry: Entry) -> None:
        if kind is Kind.RETURNED or kind is Kind.COMPLETED:
            self._end(step, "completed", entry)
            if (usage := _usage_in(data)) is not None:
                step.usage, data, self._model_calls[step] = usage, data[REPLY], None
            step.result = None if data is None else codec.preview(data, _WIDTH)
        elif kind is Kind.RAISED or kind is Kind.FAILED:
            self._end(step, "failed", entry)
            step.error = codec.describe_error(data)
        else:
            self._end(step, "cancelled", entry)

    def _end(self, step: CallSummary, state: State, entry: Entry) -> None:
        self._open.get(step.parent, {}).pop(step, None)
        # An outcome that is given again after a rewind keeps its first time.
        if step.ended is None or step.state != state:
            step.ended = max(step.started, entry.at)
        step.state, step.end_seq, step.question = state, entry.seq, None
        self._touch(step, entry)
        if step.number in self._open:
            self._end_calls(step.number, entry)

    def _end_calls(self, parent: int | None, entry: Entry) -> None:
        todo = [parent]
        while todo:
            for step in self._open.pop(todo.pop(), ()):
                step.state, step.end_seq, step.question = "cancelled", entry.seq, None
                step.ended = max(step.started, entry.at)
                self._touch(step, entry)
                todo.append(step.number)

    def _add_failure(
        self, step: CallSummary, seq: Json, at: Json, error: Json, retry_at: Json
    ) -> None:
        retry_at = checked_time(min(retry_at, _LAST_TIME - 1))
        step.failures.append({"seq": seq, "ended": at, "error": error, "retry_at": retry_at})
        self._changed[step] = None

    def _reopen(self, step: CallSummary, now: float) -> None:
        if step.state == "failed":
            self._add_failure(step, step.end_seq, step.ended, step.error, now)
        elif step.state == "cancelled":
            _start_afresh(step, now)
        step.state = _first_state(step.kind)
        step.end_seq = step.ended = step.result = step.error = step.usage = None
        self._open.setdefault(step.parent, {})[step] = None
        self._changed[step] = None

    def _rewind(self, entry: Entry, previous: Entry) -> None:
        rewound: Rewound = entry.data
        carried = set(rewound["carry"])
        # What a fork takes back ends where the copied journal does, however much later the fork is.
        ending = attrs.evolve(entry, at=previous.now) if entry.kind is Kind.FORKED else entry
        for seq in rewound["void"]:
            for step in self._by_seq.pop(seq, ()):
                if step.seq == seq and not step.void:
                    if step.ended is None:
                        self._end(step, "cancelled", ending)
                    step.void, self._changed[step] = True, None
                    self._by_id.pop(step.id, None)
                elif step.end_seq == seq and seq not in carried and not step.void:
                    self._reopen(step, entry.now)
        for step in self.open_steps() if entry.kind is Kind.FORKED else ():
            _start_afresh(step, entry.now)
            self._changed[step] = None
        source = f" from {rewound['source']}" if entry.kind is Kind.FORKED else ""
        if not rewound.get("late"):
            self._mark(entry, f"{entry.kind}{source}")

    # Reading it.

    def summary(self, row: RunRow, messages: Sequence[tuple[int, str]] = ()) -> dict[str, Json]:
        """`summarize`, and what the journal adds: arguments, channels, the ending and children."""
        assert self.first is not None and self.last is not None
        last, about = self.last, summarize(row, messages)
        with reporting_damage(self.run_id):
            origin = Origin.load(self.run_id, self.first.data)
            args, kwargs = origin.arguments
            return about | {
                "args": [codec.plain(each) for each in args],
                "kwargs": dict(codec.plain(kwargs)),
                "durability": _text(origin.durability),
                "channels": {
                    name: codec.describe_shape(shape)
                    for name, (_, shape) in origin.channels.items()
                },
                "cancelling": (about["cancelling"] or self._cancelling) and row.status not in ENDED,
                "last_entry": last.seq,
                "active": last.now,
                "ended": last.now if last.kind in ENDINGS else None,
                "result": codec.plain(last.data) if last.kind is Kind.COMPLETED else None,
                "error": codec.plain(last.data) if last.kind is Kind.FAILED else None,
                "missed_deadline": last.kind is Kind.CANCELLED and last.data == DEADLINE,
                "versions": list(self.versions),
                "children": list(self._by_child),
                "usage": self._total_usage(),
            }

    def _total_usage(self) -> dict[str, int] | None:
        used = [step.usage for step in self._model_calls if step.usage and not step.void]
        totals = {name: sum(each[name] for each in used) for name in _TOKENS}
        return {"model_calls": len(used), **totals} if used else None

    def tree(self) -> list[dict[str, Any]]:
        """The steps that stand, each dumped with its own under "calls", among their branches.

        A branch is `{"kind": "branch", "branch": "0.2", "calls": [...]}`. A machine's first branch
        has no such node, and nor has one that made no call.
        """
        top: list[dict[str, Any]] = []
        calls: dict[tuple[int | None, str], list[dict[str, Any]]] = {(None, ""): top}
        for step in self.steps:
            if step.void or (step.parent, "") not in calls:
                continue
            branch = step.branch if "." in step.branch else ""
            if (step.parent, branch) not in calls:
                above = branch
                while (step.parent, above) not in calls:
                    above = above.rpartition(".")[0]
                below = calls[step.parent, branch] = []
                calls[step.parent, above].append(
                    {"kind": "branch", "branch": branch, "calls": below}
                )
            below = calls[step.number, ""] = []
            calls[step.parent, branch].append(step.dump() | {"calls": below})
        return top


def _usage_in(result: Json) -> dict[str, Json] | None:
    """The usage in a task's result, if the task is an agent's model call."""
    if type(result) is not dict or result.keys() != {REPLY, USAGE}:
        return None
    match result[USAGE]:
        case {"model": str(), "input_tokens": int(), "output_tokens": int()} as usage:
            return dict(usage)
    return None


def _start_afresh(step: CallSummary, now: float) -> None:
    """A retry or a fork takes up an unfinished call. The time in between is no part of the call."""
    if step.failures:
        step.failures[-1]["retry_at"] = max(step.failures[-1]["retry_at"], now)
    else:
        step.started = now


def _first_state(kind: str) -> State:
    return "waiting" if kind in ("wait", "ask") else "running"


def preview_of(call: Call) -> str:
    """The arguments of a question or a send are one value in a list."""
    return call.preview[1:].removesuffix("]") if call.kind in ("ask", "send") else call.preview


def _asking(payload: Json) -> str:
    return preview_of(Call("", "ask", "", preview=codec.preview([payload])))
