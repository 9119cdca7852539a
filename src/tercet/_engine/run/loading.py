"""Building a run's state: by replaying its journal, or afresh for a restart."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import attrs

from tercet._engine.messaging.unread import inherit
from tercet._engine.run.context import RunContext
from tercet._engine.run.stepper import Stepper
from tercet._engine.state.creation import NewRun
from tercet._engine.state.kept_records import dump_records, open_workflows
from tercet._engine.state.messages import InboxMessage, RunDetail
from tercet._engine.state.published import Published
from tercet._engine.state.run_state import RunState, checked_bind
from tercet._engine.state.tracer import RunTrace
from tercet._engine.storage.journals import bind, load_journal
from tercet._errors import CodecError, LimitExceeded, RunHeld
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import digest
from tercet._journal.entries import FORMAT, Entry, Kind, Origin
from tercet._journal.payloads import PUBLISHED, Sent
from tercet._limits import limits
from tercet.stores._protocol import Fence, Page, RunRow, Trim

#: A restart at a load may store this much for each entry that it saves later loads from replaying.
_KEPT_BYTES_PER_ENTRY = 500


class Replayed(NamedTuple):
    state: RunState
    trace: RunTrace | None
    first: Entry
    last: Entry
    #: The run's row and inbox, and the time at which the read of them began.
    page: Page
    read_at: float


def check_crashes(row: RunRow) -> None:
    if row.crashes >= limits.recoveries:
        raise RunHeld(
            f"Run {row.id!r} is held: its process died {row.crashes} times with the same tasks "
            "under way (limits.recoveries), so one of them may be the cause. Call "
            "`run.retry()` to go on."
        )


async def inherit_messages(run: RunContext) -> None:
    """A queued run gets the unread messages of the run before it, now that that has ended."""
    access, row = run.access, run.row
    for previous in await access.read(access.store.runs, key=row.key, after=row.id, limit=1):
        own = run.workflow._hooks.own_channels
        if operations := await access.read(inherit, access.store, previous.id, row, own):
            await access.write([Fence(row.id, row.owner, row.epoch), *operations])


async def replay(
    run: RunContext, new: NewRun | None, start: int, had_unsaved: bool
) -> Replayed | None:
    """Replay the journal from entry `start`. Returns None if another worker has the run by now.

    A run that this worker has just created is given as `new`, and needs no read.
    """
    access, row = run.access, run.row
    read_at = access.clock()
    page, entries = (Page(row), [new.entry]) if new else await load_journal(access, row, start)
    if page is None:
        return None
    origin = new.origin if new else Origin.load(row.id, entries[0].data)
    run.version.check_journal(entries, is_own=new is not None)
    if row.in_series and new is None and entries[0].version != run.version.code.stamp:
        await run.version.check_earlier_runs(access, row)
    state = await _begin(run, origin)
    machine = state.root.machine
    try:
        if trace := run.owner.tracer.trace_of(row, entries):
            trace.enter(state.root)
        for _ in state.strides(entries):
            await access.loop.library.lowlevel.checkpoint()
        run.version.check_patches(machine)
        # A failure is committed with the step that caused it, except in these cases.
        may_lack_ending = had_unsaved or entries[-1].kind in (Kind.FORKED, Kind.RETRIED)
        if machine.ending and machine.ending.kind is Kind.FAILED and not may_lack_ending:
            raise machine.mismatch("the workflow going on")
    except BaseException:
        machine.close()
        raise
    return Replayed(state, trace, entries[0], entries[-1], page, read_at)


def begin_new(run: RunContext, new: NewRun) -> Replayed:
    """As `replay`, for a run that this worker is creating. Its `prepare` hook may block."""
    access, row, first = run.access, run.row, new.entry
    run.version.check_journal([first], is_own=True)
    main = checked_bind(run.workflow, row.id, new.origin, access.store, row)
    state = RunState.begin(row.id, run.workflow, new.origin, main, access.secrecy)
    if first.notes:
        state.published = Published.of([first])
    if trace := run.owner.tracer.trace_of(row, [first]):
        trace.enter(state.root)
    return Replayed(state, trace, first, first, Page(row), access.clock())


async def _begin(run: RunContext, origin: Origin) -> RunState:
    main = await bind(run.access, run.workflow, run.row, origin)
    return RunState.begin(run.id, run.workflow, origin, main, run.access.secrecy)


def restart_at_load(run: RunContext) -> tuple[Json, Json] | None:
    """If a run is to restart as soon as it is replayed: its arguments, and the kept records."""
    if (plan := run.shared.restart_at_load) is None:
        return None
    detail, records = RunDetail.of(run.row), run.call_records
    # A task that was cut short, or that has to catch up on a timer, needs the old journal.
    if not detail.waits or (detail.until or math.inf) <= run.now():
        return None
    if (planned := plan(run.shared, run.writes.seq - 1, open_workflows(records))) is None:
        return None
    args, scopes, without_entries = planned
    try:
        arguments = codec.dump([args, {}], Any, run.shared.secrecy)
    except (CodecError, LimitExceeded):
        return None
    kept = dump_records(records, run.shared, run.first_seq, scopes, without_entries)
    most = min(_KEPT_BYTES_PER_ENTRY * (run.writes.seq - run.first_seq), limits.value_bytes)
    return (arguments, kept) if kept and len(codec.to_text([arguments, kept])) <= most else None


async def state_for_restart(run: RunContext, arguments: Json, kept: Json) -> RunState:
    # Not random: if a crash loses this restart, its tasks must get the same keys next time.
    seed = digest(run.call_records.seed, "restart", size=8)
    if run.restarts_in_place:
        # The run goes on with the same work, so tasks with a key keep their part of the seed.
        seed = f"{run.call_records.seed.partition('+')[0]}+{seed}"
    return await _begin(
        run, attrs.evolve(run.origin, arguments=arguments, seed=seed, kept=kept, versions=FORMAT)
    )


def begin_new_journal(
    run: RunContext, stepper: Stepper, state: RunState, keep_history: bool
) -> Entry:
    """Replace a restarting run's state, and return the first entry of its new journal.

    Unread messages and closed channels carry over, and children that are not kept are cancelled.
    """
    old, seq, now = run.channel_state, run.writes.seq, run.now()
    children = sorted(run.call_records.dependants - state.call_records.dependants)
    if published := run.published.whole:
        run.add_notes([{PUBLISHED: published}])
    run.install(state, run.trace, seq, now)
    questions = stepper.calls.questions
    run.version.restarted()
    stepper.reset()
    stepper.calls.set_root(state.root, questions if run.restarts_in_place else {})
    if run.trace:
        run.trace.enter(state.root)
    first = stepper.record(Kind.CREATED, "", state.origin.dump())
    for number, message in enumerate(list(old.unread())):
        if message.envelope is None:
            stepper.record(Kind.SENT, f"kept.{number}", list(Sent(message.channel, message.value)))
        else:
            run.channel_state.add(message)
    for channel in old.closed:
        stepper.record(Kind.CLOSED, "", channel)
    run.writes.add(*(InboxMessage("cancel", now, sender=run.id).post(child) for child in children))
    if not keep_history:
        run.writes.add(Trim(run.id, seq))
    return first
