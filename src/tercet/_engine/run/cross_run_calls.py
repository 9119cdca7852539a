"""Calls that write to another run: spawning it, sending to it and cancelling it.

An errand starts once all that led to it is committed, in every mode, and its outcome is committed
afterwards. A crash in between repeats it, so each is idempotent.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tercet._engine.messaging.declarations import fitted, of_run
from tercet._engine.messaging.sending import Outgoing, check_posted
from tercet._engine.state.creation import PLACED, new_run
from tercet._engine.state.messages import InboxMessage
from tercet._engine.state.run_state import not_found
from tercet._engine.state.succession import succeeding
from tercet._engine.storage.watcher import Watch
from tercet._errors import RunConflict, StoreError, TercetError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import Command, SendTo, Spawn, digest
from tercet._journal.entries import Entry, Kind, Origin, unseal
from tercet._journal.payloads import ChildEnded, Spawned
from tercet.stores._protocol import ENDED, Fence, Operation, Refusal, RunRow, Status

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun

_MOST_RECEIVERS = 1000


class _Fenced(Exception):
    pass


def child_id(host: LoadedRun, call_id: str, spawn: Spawn) -> str:
    replaced = [host.ledger.replaced[call_id]] if call_id in host.ledger.replaced else []
    suffix = digest(host.ledger.seed, call_id, *replaced, size=8)[:12]
    return spawn.run_id or f"{host.id[:100]}.{suffix}"


class CrossRunCall:
    def __init__(self, host: LoadedRun, call_id: str, command: Command, since: Entry) -> None:
        self.command = command
        #: Whether it is a send that has found no room, and waits for a nudge.
        self.blocked = False
        self._host = host
        self._id = call_id
        # A body's send that was taken back leaves its id to the next, which is no duplicate.
        occasion = [str(since.seq)] if since.kind is Kind.CALLED else []
        self._key = digest(host.ledger.seed, call_id, *occasion, size=8)
        self._posted: Outgoing | None = None
        self._cancelled = self._nudged = False
        self._watch: Watch | None = None

    def start(self) -> None:
        self.blocked = False
        if not self._host.stopped:
            self._host.link.loop.group.start_soon(self._run)

    def nudge(self) -> None:
        self._nudged = True
        if self.blocked:
            self.start()

    def cancel(self) -> None:
        """Only a call that waits for another run gives way. The rest are quick, and finish."""
        self._cancelled = True
        if self._watch is not None:
            self._watch.set()
        self.nudge()

    async def _run(self) -> None:
        host = self._host
        try:
            outcome = await host.tenure.persist(self._attempt)
        except _Fenced:
            host.link.soon(functools.partial(host.tenure.refused, "fenced"))
        except StoreError:
            pass
        except TercetError as error:
            host.settle(self._id, Kind.RAISED, codec.dump_error(error))
        else:
            if outcome is None:
                self.blocked = True
                host.wake()
            else:
                host.settle(self._id, *outcome)

    async def _attempt(self) -> tuple[Kind, Json] | None:
        match self.command:
            case Spawn() as command:
                return await self._spawn(command)
            case SendTo() as command:
                return await self._send(command)
        child = self.command.name
        await self._write(child, [InboxMessage("cancel", self._host.link.clock()).post(child)])
        return Kind.RETURNED, None

    async def _write(self, target: str, operations: Sequence[Operation]) -> Refusal | None:
        host = self._host
        refusal = await host.link.write(
            [Fence(host.id, host.row.owner, host.row.epoch), *operations]
        )
        if refusal == "fenced":
            raise _Fenced
        host.worker.watcher.posted(target)
        return refusal

    async def _spawn(self, command: Spawn) -> tuple[Kind, Json]:
        host = self._host
        run_id = child_id(host, self._id, command)
        queue = command.queue or host.row.lane.queue.removeprefix(PLACED)
        child = new_run(
            host.link,
            command.target,
            command.arguments,
            run_id,
            durability=host.outbox.mode,
            queue=queue if command.executor is None else PLACED + queue,
            parent=host.row,
            labels=host.trace.labels_for(self._id) if host.trace else host.origin.labels,
        )
        link, operations = host.link, child.operations()
        before = host.ledger.replaced.get(self._id) or command.after
        if before is None and (find := command.target._find_predecessor) is not None:
            before = await link.read(find, link.store, host.origin, child)
        if before is not None:
            if not await self._outlast(before):
                return Kind.WITHDRAWN, None
            operations = await link.call(succeeding, link.store, child, before)
        if command.executor is not None:
            host.worker.placer.expect(child.row, command)
        if await self._write(run_id, operations) == "exists":
            page = await host.link.read(host.link.store.read, run_id, entries=-1)
            mine = (host.id, child.row.lane.workflow, child.row.fingerprint)
            if not page or (page.row.parent, page.row.lane.workflow, page.row.fingerprint) != mine:
                raise RunConflict(f"cannot spawn {run_id!r}: another run has that id")
            if page.row.status in ENDED and run_id not in host.shared.children:
                last = unseal(run_id, *page.entries[0])
                ended = list(ChildEnded(run_id, last.kind, last.data))
                host.do(functools.partial(host.record, Kind.CHILD_ENDED, "", ended))
        return Kind.SPAWNED, list(Spawned(run_id, command.detach))

    async def _outlast(self, run_id: str) -> bool:
        """Wait until a run has ended or is held. False if this call is cancelled first."""
        link = self._host.link
        with self._host.worker.watcher.watch(run_id) as self._watch:
            self._watch.raises = False
            while True:
                row = (await link.read(link.store.get, [run_id])).get(run_id)
                if row is None or row.status in ENDED or row.status is Status.HELD:
                    return True
                if self._cancelled or self._host.stopped:
                    return False
                await self._watch.wait()

    async def _send(self, command: SendTo) -> tuple[Kind, Json] | None:
        self._posted = outgoing = self._posted or await self._post(command)
        while outgoing.is_offer:
            self._nudged = False
            if await outgoing.has_room():
                break
            if self._cancelled:
                return Kind.WITHDRAWN if await outgoing.retract() else Kind.RETURNED, None
            if not self._nudged:
                return None
        return Kind.RETURNED, None

    async def _post(self, command: SendTo) -> Outgoing:
        link = self._host.link
        target, *value = command.arguments
        letter, row = InboxMessage("close", link.clock(), command.name), None
        if value:
            row, described = await self._channels_of(target)
            capacity, shape = described.get(command.name, (None, None))
            capacity = capacity if command.capacity is None else command.capacity
            data = fitted(value[0], shape, f"a message for channel {command.name!r}", link.secrecy)
            offer = () if capacity is None else (self._key, capacity, self._host.id)
            letter = InboxMessage("message", link.clock(), command.name, data, *offer)
        outgoing = Outgoing(link, functools.partial(self._write, target), target, letter, self._key)
        check_posted(target, await outgoing.post(row))
        return outgoing

    async def _channels_of(self, target: str) -> tuple[RunRow, dict[str, Json]]:
        link, known = self._host.link, self._host.inbox.receivers
        # The first entry may be large, so it is read only for the first message.
        at_start = known.get(target)
        page = await link.read(
            link.store.read, target, entries=None if target in known else 0, limit=1
        )
        if page is None:
            raise not_found(target)
        if at_start is None:
            if len(known) >= _MOST_RECEIVERS:
                known.clear()
            origin = Origin.load(target, unseal(target, *page.entries[0]).data)
            at_start = known[target] = origin.channels
        return page.row, of_run(page.row, at_start)
