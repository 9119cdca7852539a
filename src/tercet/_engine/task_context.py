"""Durable calls made by a task's body.

A body is not deterministic, so its calls are not replayed but recognised. Tasks, workflows and
children are matched by name, arguments and occurrence. Waits are matched by what they wait for and
occurrence, and so are sends and questions. Where the body makes these from several branches, whose
order may differ next time, values, durations and filters count too.
"""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
import attrs

from tercet._dsl.context import Close, Emit, Info
from tercet._engine.ledger import Record
from tercet._engine.loops import Loop, call_on
from tercet._engine.turns import Turns
from tercet._errors import NondeterminismError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import (
    After,
    ChildEnd,
    Command,
    Invocation,
    Messages,
    SendTo,
    Wait,
    digest,
)
from tercet._journal.entries import Entry, Kind
from tercet._machine import Unloaded, cleanup

if TYPE_CHECKING:
    from tercet._engine.jobs import Job

T = TypeVar("T")

#: How long a call with new arguments waits for the body to claim a recorded call of that task.
_PATIENCE = 1.0


@attrs.define(eq=False)
class Waiter:
    """A body's side of a call that is under way."""

    context: TaskContext
    #: The loop's task that is waiting.
    task: Any
    event: Any
    entry: Entry | None = None


class TaskContext:
    """The context of one attempt."""

    def __init__(self, job: Job, attempt: int) -> None:
        self.job = job
        self.shared = job.host.shared
        #: The loop's task that runs the body, or that runs a call for the body's thread.
        self.root: Any = None
        #: Calls that have no outcome yet.
        self.waiters: dict[str, Waiter] = {}
        #: The call, if it was made with none other open and none has been made or ended since.
        self.only_call: str | None = None
        #: Tasks of another loop whose cancellation is on its way to the engine's.
        self.cancelling: set[Any] = set()
        self.ended = False
        self._attempt = attempt
        #: Waits for messages, time or children that have finished.
        self.waits = 0
        self._random: random.Random | None = None
        self._claimed: set[str] = set()
        self._next: dict[str, int] = {}
        records = job.host.ledger.scopes.get(job.scope, {})
        self._unclaimed: dict[str, Record] = {}
        if records:
            self._unclaimed = {call: record for call, record in records.items() if record.called}
            outcomes = (each.outcome.seq for each in self._unclaimed.values() if each.outcome)
            self._turns = Turns(job.host.link.loop.library, outcomes)
        #: Emits that may be repeats, if this attempt has run before. See `notify`.
        self._doubtful: list[Json] | None = [] if job.resumed and self._unclaimed else None

    async def call(self, command: Command) -> Entry:
        loop = self.job.host.link.loop
        entry = None
        while entry is None:
            if loop.is_here:
                entry = await self._call(command, loop.current_task())
            else:
                task = Loop().current_task()
                call = functools.partial(self._call, command, task)
                try:
                    entry = await call_on(loop, call, functools.partial(self.cancelling.add, task))
                finally:
                    self.cancelling.discard(task)
        return entry

    async def _call(self, command: Command, task: Any) -> Entry | None:
        """None if the call turned out to be one that an earlier attempt had begun to cancel."""
        host = self.job.host
        loop = host.link.loop
        if anyio.current_effective_deadline() == -math.inf and not (self.ended or host.stopped):
            host.notes += cleanup.report(host.id, [cleanup.Dropped.here(command, task)])
        await loop.library.lowlevel.checkpoint_if_cancelled()
        if self.ended or host.stopped:
            raise Unloaded
        call_id, record = self._identify(command, sequential=task is self.root)
        try:
            # A call that failed or was cancelled before has a blank record, and is no stranger.
            if isinstance(command, Invocation) and host.ledger.find(call_id) is None:
                await self._beware_of_repeating(command)
        except BaseException:
            self._give_back(call_id)
            raise
        self._resolve_doubt(repeats=record is not None)
        if record is not None and record.outcome is not None:
            entry = record.outcome
            await self._turns.take(entry.seq)
        else:
            entry = await self._wait(call_id, command, task)
            if entry.kind is Kind.WITHDRAWN:
                self._give_back(call_id)
                return None
        self.waits += isinstance(command, Wait)
        return entry

    async def _wait(self, call_id: str, command: Command, task: Any) -> Entry:
        host = self.job.host
        loop = host.link.loop
        waiter = self.waiters[call_id] = Waiter(self, task, loop.library.Event())
        self.job.waiters.add(waiter)
        host.do(functools.partial(host.calls.open_for_task, call_id, command, waiter))
        try:
            await waiter.event.wait()
        except loop.cancelled:
            if not (host.stopped or loop.group.cancel_scope.cancel_called):
                self.job.stir()
                self.cancelling.discard(task)
                host.do(functools.partial(host.calls.withdraw, call_id))
                with loop.library.CancelScope(shield=True):
                    await waiter.event.wait()
            # An outcome that came first is kept. Cancellation arrives at the next checkpoint.
            if waiter.entry is None or waiter.entry.kind is Kind.WITHDRAWN:
                # An `at_most_once` task that has begun did occur, even if it was cancelled.
                if not getattr(host.ledger.find(call_id), "begun", False):
                    self._give_back(call_id)
                raise
        finally:
            self.job.waiters.discard(waiter)
        if waiter.entry is None:
            raise Unloaded
        await self.job.take_back_slot()
        return waiter.entry

    def _identify(self, command: Command, sequential: bool) -> tuple[str, Record | None]:
        """The first occurrence of this call that this attempt has not used, and its record."""
        parts = [command.kind, command.name]
        if isinstance(command, Invocation) or not sequential:
            parts.append(command.fingerprint())
        if isinstance(command, SendTo):
            parts += [command.arguments[0], str(len(command.arguments))]
        if isinstance(command, Wait):
            for each in command.conditions:
                if isinstance(each, ChildEnd):
                    parts.append(each.run_id)
                elif isinstance(each, After) and not (sequential or each.absolute):
                    parts.append(repr(each.seconds))
        stem = f"{self.job.scope}/{digest(*parts, size=6)}"
        records = self.job.host.ledger.scopes.get(self.job.scope, {})
        filtered = not sequential and _has_filter(command)
        for call_id, unclaimed in self._unclaimed.items() if filtered else ():
            if call_id.startswith(stem) and _passes_filters(command, unclaimed.outcome):
                self._claimed.add(call_id)
                return call_id, self._unclaimed.pop(call_id)
        first = self._next.get(stem, 0)
        for occurrence in itertools.count(first):
            call_id = f"{stem}.{occurrence}"
            record = records.get(call_id)
            if call_id in self._claimed or (record is not None and record.spent):
                first += occurrence == first
            elif not (filtered and record is not None and record.outcome):
                break
        self._next[stem] = first
        self._claimed.add(call_id)
        return call_id, self._unclaimed.pop(call_id, None)

    def _give_back(self, call_id: str) -> None:
        """A cancelled call did not occur, so the next one like it takes its place."""
        self._claimed.discard(call_id)
        stem, _, occurrence = call_id.rpartition(".")
        self._next[stem] = min(self._next.get(stem, 0), int(occurrence))

    async def _beware_of_repeating(self, command: Invocation) -> None:
        """Hold the run rather than make a call that may be a recorded one with other arguments."""
        host = self.job.host
        loop = host.link.loop
        waited_from, left = loop.time(), len(self._unclaimed)
        while rival := next(
            (
                record.called
                for record in self._unclaimed.values()
                if record.called is not None
                and record.called.seq > host.ledger.forgiven
                and (record.call.kind, record.call.name) == (command.kind, command.name)
            ),
            None,
        ):
            # Another branch of the body may yet claim it.
            working = any(call in host.calls.jobs for call in self.waiters)
            if working or len(self._unclaimed) < left:
                waited_from, left = loop.time(), len(self._unclaimed)
            if loop.time() - waited_from > _PATIENCE:
                error = NondeterminismError(
                    f"Task {self.job.name!r} of run {self.shared.run_id!r} ran again and made a "
                    f"different call, at entry {rival.seq}.\n"
                    f"  recorded: {rival.calls[0]}\n"
                    f"  called:   {command.record('')}\n"
                    "Going on could repeat its effect. Make the arguments the same on each run, "
                    "by getting them from a task, or call `run.retry()` to go on regardless."
                )
                host.do(functools.partial(host.hold, error, unclaimed=True))
                await loop.library.sleep_forever()
            await loop.library.sleep(0.005)

    def notify(self, notice: Emit | Close) -> None:
        if self.ended:
            return
        if isinstance(notice, Close):
            self.job.host.do(functools.partial(self.job.host.inbox.close, notice.channel))
        elif self._doubtful is not None:
            # If the body goes on to a recorded call, this was committed along with that call.
            self._doubtful.append(notice.value)
        else:
            self.job.host.emit(notice.value, self.job.name, self._attempt, self.job.id)

    def _resolve_doubt(self, repeats: bool) -> None:
        if self._doubtful is None:
            return
        doubtful, self._doubtful = self._doubtful, [] if repeats and self._unclaimed else None
        for value in () if repeats else doubtful:
            self.job.host.emit(value, self.job.name, self._attempt, self.job.id)

    def end(self) -> None:
        if self._doubtful is not None:
            self._resolve_doubt(repeats=False)
        self.ended = True

    async def fail(self, error: Exception) -> None:
        self.job.host.do(functools.partial(self.job.host.hold, error))
        await anyio.sleep_forever()

    def inspect(self, query: Callable[[], T]) -> T:
        return query()

    def info(self) -> Info:
        return Info(
            self.shared.run_id,
            replaying=self._doubtful is not None,
            attempt=self._attempt,
            idempotency_key=self.job.key,
            waits=self.waits,
        )

    def time(self) -> float:
        return self.job.host.link.clock()

    def random(self) -> random.Random:
        if self._random is None:
            self._random = random.Random(self.job.key)
        return self._random


def _has_filter(command: Command) -> bool:
    conditions = command.conditions if isinstance(command, Wait) else ()
    return any(isinstance(each, Messages) and each.where for each in conditions)


def _passes_filters(command: Command, outcome: Entry | None) -> bool:
    """Whether this wait could have had that outcome, rather than another branch's wait."""
    assert isinstance(command, Wait)
    if outcome is None or outcome.kind is not Kind.RECEIVED:
        return False
    return all(
        condition.where(codec.load(data, condition.hint))
        for condition, result in zip(command.conditions, outcome.data[0], strict=False)
        if isinstance(condition, Messages) and condition.where is not None
        for data in result or ()
    )
