"""Changing the course of a run that no worker has: retrying it, forking it and cancelling it.

Each function works out a batch from the run's row and journal. None of them runs any code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

import attrs

from tercet._dsl.context import Shared
from tercet._dsl.handling import clean_up_note
from tercet._engine.state import failed_children
from tercet._engine.state.call_records import CallRecords
from tercet._engine.state.channels import ChannelState
from tercet._engine.state.creation import PLACED, end_notifications
from tercet._engine.state.event_buffer import first_cursor
from tercet._engine.state.kept_records import kept_dependants
from tercet._engine.state.messages import InboxMessage, RunDetail
from tercet._engine.state.published import Published
from tercet._engine.state.routing import Routing
from tercet._engine.state.run_state import since_restart
from tercet._engine.state.series_fork import fork_key
from tercet._engine.state.summary import Outline
from tercet._errors import InvalidArgument, JournalError, RunHeld, UsageError
from tercet._journal import codec, rewind
from tercet._journal.codec import Json
from tercet._journal.entries import ENDINGS, Entry, Kind, seal
from tercet._journal.payloads import ChildEnded, Rewound, Spawned
from tercet.stores._protocol import (
    Append,
    Batch,
    Create,
    Fence,
    Lane,
    Operation,
    RunRow,
    Status,
    Update,
)


def _entry(row: RunRow, seq: int, now: float, kind: Kind, data: Json = None) -> Entry:
    # Nobody owns the run in this epoch, so its cursors are free.
    return Entry(seq, kind, now, now, first_cursor(row.epoch) + 1, "", data)


def reopening(row: RunRow, now: float, routing: Routing) -> list[Operation]:
    """The batch that makes a held or failed run due again, unless someone else has touched it."""
    old = RunDetail.of(row)
    kept = old.lasting(
        old.start, questions=old.questions, closed=old.closed, needs_caller=old.needs_caller
    )
    update = Update(row.id, Status.PENDING, now, kept.dump(), row.seen, release=True, wake_at=now)
    return [Fence(row.id, None, row.epoch), *routing.moving(row), update]


def with_deadline(row: RunRow, deadline: float | None) -> RunRow:
    return attrs.evolve(row, detail=attrs.evolve(RunDetail.of(row), deadline=deadline).dump())


def _check_deadline(row: RunRow, entries: list[Entry], now: float, verb: str) -> None:
    """Refuse to go on with a run only to cancel it. One that is cleaning up already may go on."""
    deadline = RunDetail.of(row).deadline
    if deadline is None or deadline > now:
        return
    if not any(each.kind is Kind.CANCEL_REQUESTED and not each.call for each in entries):
        raise UsageError(
            f"The deadline of run {row.id!r} has passed, so it would be cancelled at once. To "
            f"{verb} it, give it a new one with `deadline=`."
        )


def _refuse_after_clean_up(row: RunRow, entries: list[Entry], plan: rewind.Rewind) -> None:
    failed = {call.id for call in plan.failed}
    for entry in entries:
        if entry.kind is not Kind.RAISED or entry.call not in failed or entry.seq not in plan.void:
            continue
        if note := clean_up_note(codec.load_error(entry.data)):
            made = next(it for it in entries if any(call.id == entry.call for call in it.calls))
            raise UsageError(
                f"Run {row.id!r} cannot be retried. {note} Use `run.fork(at={made.seq})` to start "
                "a new run, in which that task begins afresh."
            )


def retrying(
    row: RunRow, entries: list[Entry], now: float, children: Mapping[str, RunRow]
) -> Batch:
    """`children` has the rows of `failed_children.to_blame`."""
    fence, *updates = reopening(row, now, attrs.evolve(Routing.of(row.lane), declined=()))
    if row.status is Status.HELD:
        if not RunDetail.of(row).unclaimed:
            return [fence, *updates]
        data = rewind.Rewind([], []).dump()
        data["forgive"] = True
    else:
        _check_deadline(row, entries, now, "retry")
        if any(map(rewind.feeds_machine, standing := rewind.standing(entries))):
            plan = rewind.before_failure(standing, "", entries[-1].data)
        else:
            plan = rewind.Rewind([entries[-1].seq], [])
        if plan.obstacle is not None:
            raise UsageError(
                f"Run {row.id!r} cannot be retried: its failure led to {plan.obstacle}, which "
                f"cannot be taken back. Use `run.fork(at={plan.void[0] - 1})` to start a new run "
                "from before the failure."
            )
        _refuse_after_clean_up(row, entries, plan)
        data = failed_children.awaiting_again(row, entries, plan, children).dump()
    entry = _entry(row, entries[-1].seq + 1, now, Kind.RETRIED, data)
    undoing = Published.of([*entries, entry]).operations(row.id, Published.of(entries))
    return [fence, Append(row.id, entry.seq, [seal(entry)]), *undoing, *updates]


def check_cleanup(row: RunRow, entries: list[Entry]) -> None:
    """Refuse to end a held run that may have clean-up to do. No entries means they are damaged."""
    try:
        steps = Outline(row.id, entries).steps
    except JournalError:
        entries, steps = [], []
    if row.in_series:
        # Its own code has no clean-up. Only a task that is in the middle of durable calls can.
        steps = [
            step
            for step in steps
            if step.parent is not None and not step.branch and steps[step.parent].ended is None
        ]
    if entries and not steps:
        return
    done = [*dict.fromkeys(s.name for s in steps if s.kind in ("task", "workflow", "spawn"))]
    listed = ", ".join(done[-10:]) + (f" and {len(done) - 10} more" if len(done) > 10 else "")
    undone = f", so nothing would undo what it has started: {listed}" if done else ""
    raise RunHeld(
        f"Run {row.id!r} is held, so its code cannot run. Cancelling it would skip its clean-up "
        f"(its `except` and `finally` blocks){undone}. Mend the cause, call `run.retry()` and then "
        "cancel it. To end it with no clean-up, call `run.cancel(force=True)`."
    )


def cancelling(
    row: RunRow, last_seq: int, entries: list[Entry], now: float, cause: Json = None
) -> Batch:
    """End a run whose code has not started or cannot go on, without any clean-up."""
    return ending(row, last_seq, entries, now, Kind.CANCELLED, cause)


def ending(
    row: RunRow, last_seq: int, entries: list[Entry], now: float, kind: Kind, data: Json
) -> Batch:
    """Like `cancelling`, with any kind of last entry."""
    call_records = CallRecords("")
    for each in entries:
        if each.kind in (Kind.CALLED, Kind.SPAWNED, Kind.CHILD_ENDED):
            call_records.absorb(each)
        elif each.kind is Kind.CREATED:
            with contextlib.suppress(JournalError):
                call_records.dependants.update(kept_dependants(row.id, each))
    entry = _entry(row, last_seq + 1, now, kind, data)
    old = RunDetail()
    with contextlib.suppress(JournalError):
        old = RunDetail.of(row)
    detail = old.lasting(entries[0].seq if entries else 0).dump()
    return [
        Fence(row.id, row.owner, row.epoch),
        Append(row.id, entry.seq, [seal(entry)]),
        *end_notifications(row, entry, call_records.dependants),
        *(_keeping_unread(row, entries) if row.in_series else ()),
        Update(row.id, Status(kind.value), now, detail, row.seen, release=True),
    ]


def _keeping_unread(row: RunRow, entries: list[Entry]) -> list[Operation]:
    """Post the unread messages that a run has sent to itself, for the next run to inherit."""
    channels = ChannelState(Shared(row.id))
    for each in entries:
        channels.absorb(each)
    return [
        InboxMessage("message", each.at, each.channel, each.value).post(row.id, "keep")
        for each in sorted(channels.unread(), key=lambda message: message.at)
    ]


def forking(
    row: RunRow, entries: list[Entry], at: int | None, run_id: str, seed: str, now: float
) -> list[Operation]:
    first, last = entries[0].seq, entries[-1].seq
    at = last if at is None else at
    if type(at) is not int or not first <= at <= last:
        raise InvalidArgument(
            f"Run {row.id!r} has entries {first} to {last}, so it cannot be forked at {at!r}."
        )
    kept = since_restart(entries[: at - first + 1])
    if kept[-1].kind in ENDINGS:
        kept = kept[:-1]
    children = {Spawned(*entry.data).run_id for entry in kept if entry.kind is Kind.SPAWNED}
    children.update(kept_dependants(row.id, kept[0]))
    ends = (each for each in rewind.standing(kept) if each.kind is Kind.CHILD_ENDED)
    children -= {ChildEnded(*each.data).run_id for each in ends}
    if children:
        raise InvalidArgument(
            f"Run {row.id!r} cannot be forked at entry {at}, where its child {min(children)!r} is "
            "live. Fork from before that child was spawned, or from after it ended."
        )
    _check_deadline(row, [], now, "fork")
    # The last entry is applied afresh, so that what follows it is for today's code to decide.
    plan = rewind.Rewind([], [])
    tip = [each for each in rewind.standing(kept) if each.kind is not Kind.NOTED][-1]
    if rewind.feeds_machine(tip) and tip.kind not in (
        Kind.CANCEL_REQUESTED,
        Kind.RESTART_REQUESTED,
    ):
        plan = rewind.redo(tip)
    # A fork has no parent, so no executor either. Any version of the code may take it.
    lane = Lane(row.lane.queue.removeprefix(PLACED), row.lane.workflow, row.lane.workflow)
    detail = RunDetail(started=now, deadline=RunDetail.of(row).deadline)
    fork = attrs.evolve(
        RunRow(run_id, lane, run_id, "", now, now),
        fingerprint=row.fingerprint,
        wake_at=now,
        epoch=row.epoch + 1,
        priority=row.priority,
        detail=detail.dump(),
    )
    if row.in_series:
        key, need = fork_key(row.group, run_id), RunDetail.of(row).needs_caller and "context"
        fork = attrs.evolve(
            fork, key=key, group=key, detail=detail.lasting(needs_caller=need).dump()
        )
    data: Rewound = {**plan.dump(), "seed": seed, "source": row.id}
    marker = _entry(fork, kept[-1].seq + 1, now, Kind.FORKED, data)
    kept = [*kept, marker]
    published = Published.of(kept).operations(run_id, Published())
    return [Create(fork), Append(run_id, kept[0].seq, [seal(each) for each in kept]), *published]
