"""Calls that write to another run: spawning it, sending to it and cancelling it.

Such a call starts once all that led to it is committed, in every durability mode, and its outcome
is committed afterwards. A crash in between repeats the call, so each is idempotent.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import attrs

from tercet._dsl.starting import StartOptions
from tercet._engine.messaging.declarations import fitted, misspelled, of_run
from tercet._engine.messaging.sending import Outgoing, check_posted
from tercet._engine.run.context import RunContext
from tercet._engine.run.events import ChildFoundEnded
from tercet._engine.state.creation import PLACED, new_run
from tercet._engine.state.messages import SUPERSEDED, InboxMessage, RunDetail
from tercet._engine.state.run_state import not_found
from tercet._engine.storage.clean_up import refusal_to_cancel
from tercet._engine.storage.succession import succeeding
from tercet._engine.storage.watcher import Watch
from tercet._engine.tasks.events import HoldRun
from tercet._errors import RunConflict, StoreError, TercetError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import CancelRun, Command, SendTo, Spawn, digest
from tercet._journal.entries import Entry, Kind, Origin, unseal
from tercet._journal.payloads import Spawned
from tercet.stores._protocol import ENDED, Fence, Lane, Operation, Refusal, RunRow, Status

#: For each run that has been sent to, the channels in that run's first entry.
Receivers = dict[str, dict[str, Json]]
_MOST_RECEIVERS = 1000


class _Fenced(Exception):
    pass


def child_id(run: RunContext, call_id: str, spawn: Spawn) -> str:
    replaced = [run.call_records.replaced[call_id]] if call_id in run.call_records.replaced else []
    suffix = digest(run.call_records.seed, call_id, *replaced, size=8)[:12]
    return spawn.run_id or f"{run.id[:100]}.{suffix}"


class CrossRunCall:
    def __init__(
        self, run: RunContext, call_id: str, command: Command, since: Entry, receivers: Receivers
    ) -> None:
        self.command = command
        #: Whether it is a send that has found no room, and waits for the receiver to wake it.
        self.blocked = False
        self._run = run
        self._id = call_id
        self._receivers = receivers
        # A body's cancelled send leaves its id to the next send, which needs another key.
        occasion = [str(since.seq)] if since.kind is Kind.CALLED else []
        self._key = digest(run.call_records.seed, call_id, *occasion, size=8)
        self._posted: Outgoing | None = None
        self._cancelled = self._woken = False
        self._watch: Watch | None = None

    def start(self) -> None:
        self.blocked = False
        if not self._run.lifecycle.is_stopped:
            self._run.access.loop.group.start_soon(self._carry_out_call)

    def wake(self) -> None:
        self._woken = True
        if self.blocked:
            self.start()

    def cancel(self) -> None:
        """Only a call that is waiting for another run can be cancelled. Others finish."""
        self._cancelled = True
        if self._watch is not None:
            self._watch.set()
        self.wake()

    async def _carry_out_call(self) -> None:
        run = self._run
        try:
            outcome = await run.keep_trying(self._attempt)
        except _Fenced:
            run.report_fenced()
        except StoreError:
            pass
        except TercetError as error:
            run.settle(self._id, Kind.RAISED, codec.dump_error(error))
        else:
            if outcome is None:
                self.blocked = True
                run.wake()
            else:
                run.settle(self._id, *outcome)

    async def _attempt(self) -> tuple[Kind, Json] | None:
        if isinstance(self.command, Spawn):
            return await self._spawn(self.command)
        if (gates := self._run.owner.task_runner.gates) is not None and self._posted is None:
            await gates.before_send(self._run.id, self._id, self.command)
        if isinstance(self.command, SendTo):
            return await self._send(self.command)
        assert isinstance(self.command, CancelRun)
        return await self._cancel(self.command)

    async def _cancel(self, command: CancelRun) -> tuple[Kind, Json] | None:
        run, child = self._run, command.name
        if command.waits and run.attendance.attachment is None and run.attendance.needs_caller:
            store, shares = run.access.store, self._shares_context
            if refusal := await run.access.read(refusal_to_cancel, store, child, shares):
                run.post(HoldRun(refusal))
                return None
        is_superseded = run.skips_unfinished_bodies and not run.resumes_waiting_bodies
        why = SUPERSEDED if command.waits and is_superseded else None
        message = InboxMessage("cancel", run.access.clock(), value=why)
        await self._write(child, [message.post(child)])
        if command.waits:
            await self._await_end(child, unless=self._is_unserved)
        return Kind.RETURNED, None

    def _shares_context(self, lane: Lane) -> bool:
        workflow = self._run.owner.workflow_of(lane)
        return workflow is not None and workflow._hooks.capture_context is not None

    def _is_unserved(self, child: RunRow) -> bool:
        """Whether a child has no task under way, and may wait for ever for someone to take it."""
        own_queue = self._run.row.lane.queue.removeprefix(PLACED)
        is_ours = child.lane.queue == own_queue and self._run.attendance.may_start_tasks
        return child.owner is None and not is_ours

    async def _write(self, target: str, operations: Sequence[Operation]) -> Refusal | None:
        run = self._run
        refusal = await run.access.write([Fence(run.id, run.row.owner, run.row.epoch), *operations])
        if refusal == "fenced":
            raise _Fenced
        run.owner.watcher.posted(target)
        return refusal

    async def _spawn(self, command: Spawn) -> tuple[Kind, Json]:
        run = self._run
        if command.kept is not None and self._id not in run.call_records.replaced:
            return Kind.SPAWNED, list(Spawned(command.kept, command.detach))
        run_id = child_id(run, self._id, command)
        queue = command.queue or run.row.lane.queue.removeprefix(PLACED)
        child = new_run(
            run.access,
            command.target,
            command.arguments,
            StartOptions(
                run_id=run_id,
                durability=run.writes.mode,
                queue=queue if command.executor is None else PLACED + queue,
                **command.options,
            ),
            parent=run.row,
            version=run.version.code.stamp,
            labels=run.origin.labels | (run.trace.labels_for(self._id) if run.trace else {}),
        )
        if command.detach or run.call_records.cancelled:
            detail = attrs.evolve(RunDetail.of(child.row), spared=True).dump()
            child = attrs.evolve(child, row=attrs.evolve(child.row, detail=detail))
        access, operations = run.access, child.operations()
        before = run.call_records.replaced.get(self._id) or command.after
        afresh = run.call_records.may_start_afresh and self._id in run.call_records.replaced
        if before is None and (find := command.target._hooks.find_predecessor) is not None:
            found = await access.read(find, access.store, run.origin, child.row, child.origin)
            before, afresh = found or (None, False)
        if before is not None:
            if not await self._await_end(before):
                return Kind.WITHDRAWN, None
            operations = await access.call(succeeding, access.store, child, before, afresh)
        if command.executor is not None:
            run.owner.expect_remote_child(child.row, command)
        if await self._write(run_id, operations) == "exists":
            page = await run.access.read(run.access.store.read, run_id, entries=-1)
            mine = (run.id, child.row.lane.workflow, child.row.fingerprint)
            if not page or (page.row.parent, page.row.lane.workflow, page.row.fingerprint) != mine:
                raise RunConflict(f"cannot spawn {run_id!r}: another run has that id")
            if page.row.status in ENDED and run_id not in run.shared.children:
                last = unseal(run_id, *page.entries[0])
                run.post(ChildFoundEnded(run_id, last, None))
        return Kind.SPAWNED, list(Spawned(run_id, command.detach))

    async def _await_end(
        self, run_id: str, unless: Callable[[RunRow], bool] = lambda row: False
    ) -> bool:
        """Wait until a run has ended or is held. False if this call is cancelled first."""
        access = self._run.access
        with self._run.owner.watcher.watch(run_id, raises=False) as self._watch:
            while True:
                row = (await access.read(access.store.get, [run_id])).get(run_id)
                if row is None or row.status in ENDED or row.status is Status.HELD or unless(row):
                    return True
                if self._cancelled or self._run.lifecycle.is_stopped:
                    return False
                await self._watch.wait()

    async def _send(self, command: SendTo) -> tuple[Kind, Json] | None:
        self._posted = outgoing = self._posted or await self._post(command)
        while outgoing.is_offer:
            self._woken = False
            if await outgoing.has_room():
                break
            if self._cancelled:
                return Kind.WITHDRAWN if await outgoing.retract() else Kind.RETURNED, None
            if not self._woken:
                return None
        return Kind.RETURNED, None

    async def _post(self, command: SendTo) -> Outgoing:
        access = self._run.access
        target, *value = command.arguments
        row, described = await self._channels_of(target)
        envelope = InboxMessage("close", access.clock(), command.name)
        if value:
            capacity, shape = described.get(command.name, (None, None))
            capacity = capacity if command.capacity is None else command.capacity
            data = fitted(
                value[0], shape, f"a message for channel {command.name!r}", access.secrecy
            )
            offer = () if capacity is None else (self._key, capacity, self._run.id)
            envelope = InboxMessage("message", access.clock(), command.name, data, *offer)
        outgoing = Outgoing(
            access, functools.partial(self._write, target), target, envelope, self._key
        )
        objection = misspelled(command.name, described, row)
        check_posted(target, await outgoing.post(row if value else None, objection))
        return outgoing

    async def _channels_of(self, target: str) -> tuple[RunRow, dict[str, Json]]:
        access, known = self._run.access, self._receivers
        # The first entry may be large, so it is read only for the first message.
        at_start = known.get(target)
        page = await access.read(
            access.store.read, target, entries=None if target in known else 0, limit=1
        )
        if page is None:
            raise not_found(target)
        if at_start is None:
            if len(known) >= _MOST_RECEIVERS:
                known.clear()
            origin = Origin.load(target, unseal(target, *page.entries[0]).data)
            at_start = known[target] = origin.channels
        return page.row, of_run(page.row, at_start)
