"""`Series`: one call's access to the runs that share a key and a group."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import Any, TypeVar

import anyio
import attrs
import trio

from tercet._dsl.channels import Channel
from tercet._dsl.concurrency import shielded
from tercet._dsl.discovery import channels_of, keys_hidden_by
from tercet._dsl.loop import Flag
from tercet._dsl.primitives import Lock
from tercet._dsl.signatures import dump
from tercet._dsl.starting import StartOptions
from tercet._dsl.workflows import Workflow
from tercet._engine.client.client import Engine
from tercet._engine.client.run import Run, checked_message
from tercet._engine.messaging.answers import answer_message
from tercet._engine.messaging.unread import inherit
from tercet._engine.run.attachment import Attachment
from tercet._engine.run.version import RunVersion
from tercet._engine.series.tree import (
    RunQuestion,
    TreeStatus,
    is_still,
    read_tree,
    still_tree,
)
from tercet._engine.state.creation import new_run
from tercet._engine.state.messages import (
    SUPERSEDED,
    InboxMessage,
    NeedsCaller,
    RunDetail,
)
from tercet._engine.state.waiting_bodies import LACKS_CONTEXT
from tercet._engine.storage.clean_up import refusal_to_cancel
from tercet._engine.tasks.detached import RENEW_AGAIN, write_retained
from tercet._engine.worker.registry import WorkflowRegistry
from tercet._engine.worker.settings import GRACE
from tercet._errors import RunFinished, StoreError, UsageError
from tercet._journal.codec import Json, describe_error, load_error
from tercet._records import frozen
from tercet.stores._protocol import (
    ENDED,
    ExpectHead,
    ExpectMail,
    Fence,
    Operation,
    RunRow,
    Status,
    Update,
)

T = TypeVar("T")
#: Given a run's id, more operations for the batch that starts or continues that run.
Extras = Callable[[str], Sequence[Operation]]


@frozen
class Caller:
    """What a call lends to the runs that it executes. `Attachment` explains most of the fields."""

    workflow: Workflow[..., Any]
    #: The workflows that its runs may have spawned.
    children: Sequence[Workflow[..., Any]]
    variables: contextvars.Context
    runs_tasks: bool = True
    is_private: bool = False
    is_streaming: bool = False
    is_background: bool = False
    durability: str | None = None
    on_emit: Callable[[Json], object] | None = None
    on_failure: Callable[[object], object] = id
    on_wanted: Callable[[], object] = tuple
    #: Given an earlier caller's variables, makes the run that it has left loaded go on with what
    #: this caller lends. If that returns False, the run is loaded afresh.
    on_continue: Callable[[contextvars.Context], bool] = bool

    @property
    def need(self) -> NeedsCaller | None:
        return "context" if self.is_private else None


class Series:
    """The runs that share a key and a group, each of which continues the one before it.

    The newest run is the *head*, and only the oldest live one may execute. A method that writes is
    given the rows that its caller last read, and writes nothing if they are out of date. The caller
    then reads again and decides again. Runs execute only inside `executing`.
    """

    def __init__(self, engine: Engine, key: str, workflow: Workflow[..., Any]) -> None:
        self.key = key
        self.store = engine._access.store
        self._engine, self._access, self._workflow = engine, engine._access, workflow
        self._worker, self._callers = engine._worker, engine._worker.callers
        self._secrecy = self._access.secrecy.hiding(keys_hidden_by(workflow))
        self._caller: Caller | None = None
        self._attachment: Attachment | None = None
        #: The run that this call has queued, until the call takes it.
        self._queued: RunRow | None = None
        #: The id, the epoch and the attendance of the run that this call last asked its owner for.
        self._asked_for: tuple[str, int, str | None] | None = None

    def now(self) -> float:
        return self._access.clock()

    def token(self, size: int) -> str:
        """This many random bytes, in hex."""
        return self._access.token(size)

    def dump(self, value: object, what: str) -> Json:
        """A value as these runs would store it. Raises an error about `what` if they cannot."""
        return dump(value, Any, what, self._secrecy)

    async def read(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that reads the store, in a thread if the store could block the loop."""
        return await self._access.read(function, *args)

    def glance(self, function: Callable[..., T], *args: Any) -> Awaitable[T]:
        """Like `read`, but other tasks may not get a turn. Do not use it to poll."""
        return self._access.glance(function, *args)

    def run(self, row: RunRow) -> Run[Any]:
        return Run(self._engine, row)

    async def status(self, row: RunRow) -> TreeStatus:
        if row.status in ENDED:
            return TreeStatus([row], [], True)
        return await self.read(read_tree, self.store, row.id, self.now())

    async def status_as_of(self, row: RunRow) -> TreeStatus:
        """Like `status`, for a row that has just been read."""
        if is_still(row):
            return still_tree(row)
        return await self.glance(read_tree, self.store, row.id, self.now())

    async def acquire(self) -> Lock:
        """Take the lock that this engine's calls on the series share, in the order of asking."""
        lock = self._callers.lock(self.key)
        try:
            # `acquire` would cost a turn of the event loop even if the lock is free.
            lock.acquire_nowait()
        except (trio.WouldBlock, anyio.WouldBlock):
            await lock.acquire()
        return lock

    async def free_from_dead_owners(self, rows: Sequence[RunRow]) -> None:
        """Release these runs if their workers have died, which takes a while to tell if overdue."""
        access, lease, owners = self._access, self._worker.lease, {row.owner for row in rows}
        # A claim for no runs does that.
        claim = functools.partial(self.store.claim, lease, self.now(), lambda _: False, 0, self.key)
        while not owners.isdisjoint((await access.call(claim)).overdue):
            await access.loop.library.sleep(RENEW_AGAIN)

    def is_owned_here(self, row: RunRow) -> bool:
        return row.owner == self._worker.lease.worker

    def is_leaving(self, row: RunRow) -> bool:
        """Whether the run's caller was on this engine and has left. Its row may not say so yet."""
        run = self._worker.runs.get(row.id)
        return run is not None and run.attendance.needs_caller == "left"

    # Attaching to runs.

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """For the block, runs are freed from workers that die, so that a wait notices."""
        with self._callers:
            yield

    @contextlib.asynccontextmanager
    async def executing(self, caller: Caller) -> AsyncIterator[None]:
        """For the block, this call executes the runs that it starts, continues or waits for.

        If an exception ends the block, the caller has left. No further task then starts, and this
        waits for the tasks that cannot be cut short.
        """
        await self._access.wait_for_application()
        await write_retained(self._access, self.key)
        outer = self._caller, self._attachment
        self._caller, self._attachment = caller, None
        has_left, waits = False, not caller.is_background
        try:
            with self._callers:
                yield
        except BaseException as error:
            has_left = not caller.is_background
            waits = waits and not isinstance(error, StoreError)
            raise
        finally:
            attachment, (self._caller, self._attachment) = self._attachment, outer
            if self._queued is not None and outer[0] is None:
                self._free_queued(self._queued)
            if attachment is not None:
                attachment.end(has_left)
                self._callers.changed(attachment)
                if waits and self._callers.is_at_work(attachment):
                    await self._wait_for_rest(attachment)

    async def _wait_for_rest(self, attachment: Attachment) -> None:
        access = self._access
        with shielded(), access.loop.library.move_on_after(GRACE):
            await access.driver.until(
                lambda: access.closed or not self._callers.is_at_work(attachment)
            )

    def _attachment_to(self, row: RunRow) -> Attachment:
        caller, old, settings = self._caller, self._attachment, self._worker.settings
        assert caller is not None
        if self._worker.is_stopping:
            raise UsageError(
                f"The engine that was executing run {row.id!r} for this call is closing. Its "
                "progress is stored, so a later call can continue it."
            )
        if old is not None and old.run_id == row.id:
            return old
        if old is not None:
            old.end(has_left=False)
            self._callers.changed(old)
        workflows = WorkflowRegistry()
        # Whatever its workflow was named when the run began.
        workflows.serve_as(row.lane.workflow, caller.workflow)
        for child in caller.children:
            workflows.learn(child)
        semaphore = self._access.loop.library.Semaphore
        self._attachment = Attachment(
            row.id,
            self.key,
            workflows,
            caller.variables,
            runs_tasks=caller.runs_tasks,
            is_private=caller.is_private,
            is_background=caller.is_background,
            durability=caller.durability,
            on_emit=caller.on_emit,
            on_failure=caller.on_failure,
            on_wanted=caller.on_wanted,
            has_children=bool(caller.children),
            threads=semaphore(settings.max_threads) if settings.threads_per_caller else None,
            attended="stream" if caller.is_streaming else "call",
        )
        return self._attachment

    def _is_executing(self, row: RunRow) -> bool:
        run = self._worker.runs.get(row.id)
        # A run that is still loaded may have been freed since, and not have heard so yet.
        if run is None or run.row.epoch < row.epoch:
            return False
        return self._attachment is not None and run.attendance.attachment is self._attachment

    def set_suspended(self, suspended: bool) -> None:
        """Tell other callers whether this one has stopped reading its stream."""
        if (attachment := self._attachment) is not None and attachment.attended:
            attachment.set_attended("suspended" if suspended else "stream")
            self._callers.changed(attachment)

    def call_later(self, callback: Callable[[], object], seconds: float) -> None:
        self._access.driver.timers.set(callback, seconds)

    async def _take(
        self, row: RunRow, guards: Sequence[Operation] = (), after: Sequence[Operation] = ()
    ) -> bool:
        guards = [*guards, ExpectMail(row.id, row.mail)] if row.owner and row.epoch else guards
        after = [*after, *self._record_need(row)]
        return await self._callers.take(row, guards, after, self._attachment_to(row)) is None

    def _record_need(self, row: RunRow) -> list[Operation]:
        """Write this caller's need along with its messages, in case it dies straight after."""
        assert self._caller is not None
        detail, need = RunDetail.of(row), self._caller.need
        if not self._caller.runs_tasks or need == detail.needs_caller:
            return []
        text = attrs.evolve(detail, needs_caller=need).dump()
        return [Update(row.id, row.status, self.now(), text, row.seen, row.crashes)]

    def _ask_for(self, row: RunRow) -> list[Operation]:
        """Ask a run's owner for it, if that owner lacks something of this caller's."""
        caller, detail = self._caller, RunDetail.of(row)
        assert caller is not None
        lacks = caller.is_private or caller.is_streaming or detail.needs_caller
        if not (caller.runs_tasks and (lacks or detail.attended == "suspended")):
            return []
        self._asked_for = row.id, row.epoch, detail.attended
        return [InboxMessage("caller", self.now(), value=caller.need).post(row.id)]

    # Starting and continuing them.

    async def start(
        self,
        head: RunRow | None,
        arguments: Json,
        durability: str,
        extras: Extras,
        *,
        queued: bool = False,
        kept: Json = None,
    ) -> RunRow | None:
        """Start a run after `head`. Returns None if the head has changed.

        The run gets the messages that `head` left unread. A `queued` run belongs to this worker,
        so that no other takes it while this call lasts, but is not executed until `wait_settled`.
        `kept` is from `inherited_records`.
        """
        caller = self._caller
        assert caller is not None
        code = await self._engine._versions.register(self._workflow)
        new = new_run(
            self._access,
            self._workflow,
            arguments,
            StartOptions(durability=durability, key=self.key),
            group=self.key,
            labels=self._engine._tracer.caller(),
            version=code.stamp,
        )
        if kept is not None:
            new = attrs.evolve(new, origin=attrs.evolve(new.origin, kept=kept))
        if head is not None and head.lane.version != new.row.lane.version:
            version = RunVersion(self._engine._versions, new.row, code, pins=False)
            await version.check_earlier_runs(self._access, head)
        before: list[Operation] = [ExpectHead(self.key, head.id if head else None)]
        after = list(extras(new.row.id))
        if queued:
            lease, detail = self._worker.lease, RunDetail(needs_caller=caller.need, queued=True)
            row = self._queued = attrs.evolve(new.row, owner=lease.worker, detail=detail.dump())
            self._worker.keep_lease()
            creation = attrs.evolve(new, row=row, lease=lease).operations()
            if await self._engine._write([*before, *creation, *after], row.id) is not None:
                self._queued = None
            return self._queued
        if head is not None:
            before.append(ExpectMail(head.id, head.mail))
            if head.mail or head.status is Status.CANCELLED:
                own = self._workflow._hooks.own_channels
                after += await self.read(inherit, self.store, head.id, new.row, own)
        attachment = self._attachment_to(new.row)
        lease = self._worker.lease
        new = new.owned_by(lease, needs_caller=caller.need, attended=attachment.attended)
        refusal = await self._callers.create(new, before, after, attachment)
        return new.row if refusal is None else None

    @property
    def is_background(self) -> bool:
        return self._caller is not None and self._caller.is_background

    def hold_queued(self, row: RunRow | None) -> None:
        """Take over a run that another call on this engine has queued, or with None give it up."""
        self._queued = row

    async def describe_queued(self, row: RunRow, waits_for: str) -> None:
        """Say in its row what a run that this call has queued is waiting for."""
        detail = attrs.evolve(RunDetail.of(row), waits=[waits_for]).dump()
        fence = Fence(row.id, self._worker.lease.worker, 0)
        await self._engine._write([fence, Update(row.id, row.status, self.now(), detail)], row.id)

    def _free_queued(self, row: RunRow) -> None:
        self._queued, now = None, self.now()
        free = Update(row.id, Status.PENDING, now, row.detail, release=True, wake_at=now)

        def written(result: object) -> None:
            self._engine._watcher.posted(row.id)
            if isinstance(result, Exception):
                self._worker.give_back(row)

        self._access.write_then([Fence(row.id, row.owner, row.epoch), free], written)

    async def deliver(
        self,
        status: TreeStatus,
        messages: Mapping[str, Json],
        answers: Mapping[RunQuestion, Any],
        what: str,
        extras: Extras,
    ) -> bool:
        """Post messages to a live run and answers to its tree's questions: all of them, or none.

        `messages` are by channel. The same batch takes the run, if nobody is executing it. Returns
        False if the run has changed since `status` was read, in a way that may matter. `what` names
        an answer in errors.
        """
        now, row, callers = self.now(), status.rows[0], self._callers
        guards: list[Operation] = [ExpectMail(it.id, it.mail) for it in status.rows if answers]
        # Dated a moment earlier, so that the run reads them before any of the answers.
        posts: list[Operation] = [
            InboxMessage("message", now - 1e-5, channel, data).post(row.id, "strict")
            for channel, data in messages.items()
        ]
        posts += extras(row.id)
        for asked, value in answers.items():
            answer = self.dump(value, what)
            message = answer_message(asked.id, asked.shape, answer, what, self._secrecy, now)
            posts.append(message.post(asked.run_id, "strict"))
        if self._is_executing(row):
            return await self._engine._write([*guards, *posts], row.id) is None
        if answers:
            guards += self._recall(status.rows[1:])
        detail, attachment = RunDetail.of(row), self._attachment_to(row)
        is_resting = detail.resting and row.seen == row.mail
        if status.is_settled and row.owner and (detail.attended or detail.childless):
            # Its caller is about to return, and must not take these answers for its own.
            if (other := callers.present(self.key)) not in (None, attachment):
                await self._access.driver.until(lambda: callers.present(self.key) is not other)
                return False
            if detail.attended and not is_resting:
                await self.wait_for_change(status.rows)
                return False
        assert self._caller is not None
        earlier = callers.kept(row, attachment) if is_resting else None
        if earlier is not None and self._caller.on_continue(earlier.variables):
            batch = [*guards, *posts, *self._record_need(row)]
            return await callers.continue_kept(row, batch, attachment) is None
        if row.owner is None or (is_resting and (status.is_settled or not detail.attended)):
            return await self._take(row, guards, posts)
        fence = Fence(row.id, row.owner, row.epoch)
        batch = [fence, *guards, *self._ask_for(row), *posts]
        return await self._engine._write(batch, row.id) is None

    def _recall(self, children: Sequence[RunRow]) -> list[Operation]:
        """Free the children that rest in other processes, where they have an older context."""
        operations: list[Operation] = []
        for row in children:
            is_resting = RunDetail.of(row).resting and row.seen == row.mail
            if row.owner is not None and is_resting and not self.is_owned_here(row):
                free = Update(row.id, row.status, self.now(), row.detail, row.seen, release=True)
                operations += [Fence(row.id, row.owner, row.epoch), free]
        return operations

    async def take_up(self, status: TreeStatus) -> None:
        """Execute the oldest live run here, unless someone else is doing so."""
        row = status.rows[0]
        if self._caller is None or row.status in ENDED or row.status is Status.HELD:
            return
        detail = RunDetail.of(row)
        is_mine = self._queued is not None and self._queued.id == row.id
        if self._is_executing(row):
            for child in status.rows[1:]:
                is_parked = child.status is Status.PENDING and RunDetail.of(child).needs_caller
                if is_parked and child.owner is None and child.lane.queue == row.lane.queue:
                    assert self._attachment is not None
                    await self._callers.take(child, (), (), self._attachment)
        elif row.owner is None or (is_mine and row.epoch == 0):
            # At a later epoch, this worker's lease has run out and another may be executing it.
            await self._take(row)
            self._queued = None if is_mine else self._queued
        elif detail.attended in (None, "suspended"):
            has_asked = self._asked_for == (row.id, row.epoch, detail.attended)
            if not has_asked and (request := self._ask_for(row)):
                await self._engine._write(request, row.id)

    def paused_here(self, run_id: str) -> tuple[TreeStatus, contextvars.Context] | None:
        """If an earlier call has left this run paused in memory: its status and their variables.

        The store is not read, so the status may be out of date. `deliver` finds that out.
        """
        run = self._worker.runs.get(run_id)
        if run is None or run.context.workflow is not self._workflow:
            return None
        row, earlier = run.paused_row, run.attendance.attachment
        if row is None or earlier is None or earlier.attended:
            return None
        return still_tree(row), earlier.variables

    async def wait_settled(self, row: RunRow) -> TreeStatus:
        """Wait for `TreeStatus.is_settled`. Inside `executing`, execute the run meanwhile."""
        has_looked = False
        with self._engine._watcher.watch(row.id) as watch:
            while True:
                end = self._attachment.completion if self._attachment else None
                if end is not None and end.row.id == row.id:
                    return TreeStatus([end.row], [], True, end)
                run = self._worker.runs.get(row.id)
                # Even a run that is at work may need children that an earlier caller left parked.
                is_known = run is not None and (has_looked or run.is_childless)
                if run is not None and is_known and self._is_executing(row) and not run.is_waiting:
                    await watch.wait()
                    continue
                if run is not None and run.is_waiting and not run.context.writes.is_empty:
                    # The store shows a commit before the engine hears of it. Until then, the next
                    # call's answer could not share a commit with the step that it leads to.
                    await self.flushed(row)
                if run is not None and self._is_executing(row) and (paused := run.paused_row):
                    return still_tree(paused, paused_here=True)
                status = await self.glance(read_tree, self.store, row.id, self.now())
                if status.is_settled:
                    return status
                has_looked = self._is_executing(row)
                await self.take_up(status)
                await self.wait_for_change(status.rows)

    async def wait_for_change(self, rows: Sequence[RunRow]) -> None:
        """Wait until one of these runs differs from its row."""
        watcher, changed = self._engine._watcher, Flag(self._access.loop)
        with contextlib.ExitStack() as stack:
            watches = [stack.enter_context(watcher.watch(row.id, also=changed)) for row in rows]
            known = {row.id: row for row in rows}
            while await self.read(self.store.get, list(known)) == known:
                await changed.wait()
                for watch in watches:
                    # This clears the watch, and raises if the store is failing for its run.
                    if watch.is_set:
                        await watch.wait()

    @contextlib.contextmanager
    def watching(self, row: RunRow) -> Iterator[Callable[[], Awaitable[object]]]:
        """Gives a function that waits for the run's next commit, and misses none between calls."""
        with self._engine._watcher.watch(row.id, eager=True) as watch:
            yield watch.wait

    async def flushed(self, row: RunRow) -> None:
        """Wait until what the run has done here is as durable as its mode promises."""
        await self.run(row)._flushed()

    async def retry(self, row: RunRow) -> bool:
        """Make a failed or held run live, for `deliver` to take. False if it cannot be."""
        run = self.run(row)

        async def write(row: RunRow, batch: Sequence[Operation]) -> bool:
            *earlier, update = batch
            assert isinstance(update, Update)
            # Workers are to take it only if this caller dies first.
            update = attrs.evolve(update, wake_at=self.now() + self._worker.lease.seconds)
            return await self._engine._write([*earlier, update], row.id) is None

        try:
            await run._retry(write)
        except UsageError:
            # Another caller may have just retried it.
            return await run.status() not in ENDED
        return True

    async def retry_held_children(self, status: TreeStatus) -> TreeStatus:
        """Retry each held run below the first, and return the status after that."""
        held = [row for row in status.rows[1:] if row.status is Status.HELD]
        for row in held:
            # Another caller may have just retried it.
            with contextlib.suppress(UsageError):
                await self.run(row).retry()
        return await self.status(status.rows[0]) if held else status

    async def cancel(self, row: RunRow, *, superseded: bool) -> Status:
        """Cancel a live run, execute its clean-up, and return the status that it ends with.

        A `superseded` run only makes way for the next, so none of its unfinished work starts again.
        """
        run = self.run(row)
        if row.status is Status.HELD:
            await self._lend_context(row)
        elif self._caller is not None and not self._caller.runs_tasks:
            names = {each.name for each in self._caller.children}
            if refusal := await self.read(
                refusal_to_cancel, self.store, row.id, lambda lane: lane.workflow in names
            ):
                raise refusal
        await run._cancel(False, SUPERSEDED if superseded else None)
        while (status := await run.status()) not in ENDED:
            if status is Status.HELD:
                if not await self._lend_context(run._row):
                    await run.cancel()
                continue
            if run._row.owner is None:
                await self._take(run._row)
            await self.wait_for_change([run._row])
        return status

    async def _lend_context(self, row: RunRow) -> bool:
        """Retry a run if it is held only for lack of a context. Raises if this call has none."""
        error = RunDetail.of(row).error
        if error is None or LACKS_CONTEXT not in describe_error(error):
            return False
        if not (self._caller and self._caller.is_private):
            raise load_error(error)
        return await self.retry(row)

    # Messages.

    def check_message(self, channel: Channel[Any] | str, value: Any) -> tuple[str, Json]:
        """The channel's name and the stored value. Raises if the workflow could not take it."""
        described = channels_of(self._workflow).described
        return checked_message(described, channel, value, self._secrecy)[:2]

    async def send(self, row: RunRow, channel: Channel[Any] | str, value: Any) -> bool:
        """Send to a live run, or leave the message with a head that has ended, for the next run.

        Returns False if the run has ended meanwhile, or is not the head.
        """
        if row.status in ENDED:
            message = InboxMessage("message", self.now(), *self.check_message(channel, value))
            return await self.run(row)._post(message, ExpectHead(self.key, row.id), mode="keep")
        try:
            await self.run(row).send(channel, value)
        except RunFinished:
            return False
        return True
