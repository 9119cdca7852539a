"""`Client`: starts, finds and removes runs. `Engine` is a client that also executes them."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Literal, TypedDict, TypeVar, TypeVarTuple, Unpack, overload

import attrs

from tercet._dsl.bridge import call_in_thread
from tercet._dsl.channels import Channel
from tercet._dsl.options import (
    Durability,
    Duration,
    check_choice,
    check_count,
    checked_name,
    seconds,
)
from tercet._dsl.signatures import dump
from tercet._dsl.workflows import (
    Compiled,
    Runnable,
    Workflow,
    as_workflow,
    with_defaults,
)
from tercet._engine.client.run import Run, checked_message
from tercet._engine.client.schedules import ScheduleMethods
from tercet._engine.messaging import declarations, key_messages
from tercet._engine.messaging.sending import MESSAGE_ID, Outgoing, check_posted, see_through
from tercet._engine.state import batches
from tercet._engine.state.creation import DEFAULT_QUEUE, NewRun, new_run
from tercet._engine.state.messages import InboxMessage
from tercet._engine.state.replay import Replay, replay_entries
from tercet._engine.state.run_state import not_found
from tercet._engine.storage.journals import read_journal
from tercet._engine.worker.worker import Worker
from tercet._errors import RunBusy, RunConflict
from tercet.stores._protocol import (
    Batch,
    ExpectHead,
    Operation,
    Refusal,
    RunRow,
    Status,
)

R = TypeVar("R")
Ts = TypeVarTuple("Ts")
T = TypeVar("T")
OnBusy = Literal["reject", "enqueue", "interrupt"]


class _StartOptions(TypedDict, total=False):
    run_id: str | None
    durability: Durability
    queue: str | None
    key: str | None
    on_busy: OnBusy


class Client(ScheduleMethods):
    """A connection to a store, for starting, finding and removing runs.

    Get one from `open_client`. A client executes nothing: an `Engine` on the same store, in any
    process, executes the runs that the client starts. Every method raises `StoreError` if the store
    cannot be read or written.
    """

    _worker: Worker | None = None

    # Starting runs.

    # A `ParamSpec` would allow no options. With `*Ts`, a type checker does not take a dict literal
    # for a `TypedDict`, so the second overload leaves a dict to the check that is made at run time.
    @overload
    async def start(
        self,
        workflow: Workflow[..., R],
        first: dict[str, Any],
        /,
        *args: object,
        **options: Unpack[_StartOptions],
    ) -> Run[R]: ...
    @overload
    async def start(
        self,
        workflow: Callable[[*Ts], Coroutine[Any, Any, R]],
        *args: *Ts,
        **options: Unpack[_StartOptions],
    ) -> Run[R]: ...
    @overload
    async def start(
        self, workflow: Compiled[Any] | str, *args: object, **options: Unpack[_StartOptions]
    ) -> Run[Any]: ...
    async def start(
        self,
        workflow: Any,
        *args: object,
        run_id: str | None = None,
        durability: Durability = "sync",
        queue: str | None = None,
        key: str | None = None,
        on_busy: OnBusy = "reject",
    ) -> Run[Any]:
        """Start a run, and return its handle as soon as the run is stored.

        Args:
            workflow: A workflow, a compiled graph, or the name of one.
            *args: The workflow's arguments, which are stored with the run.
            run_id: The run's id. The default is a random one. If a run with this id exists, with
                the same workflow and arguments, nothing is started and that run is returned. So a
                start with an id is safe to repeat.
            durability: When progress is committed. `"sync"` commits before each task starts,
                `"async"` commits in the background, and `"exit"` commits when the run ends or
                waits.
            queue: Only engines that serve this queue take the run. The default is `"default"`.
            key: Runs that share a key execute one at a time, oldest first.
            on_busy: What to do if a run with this `key` has not ended. `"reject"` raises `RunBusy`.
                `"enqueue"` leaves the new run pending until the earlier ones have ended.
                `"interrupt"` cancels them, and the new run begins after their clean-up.

        Raises:
            RunConflict: `run_id` belongs to a run of another workflow, or with other arguments.
            RunBusy: A run with this `key` has not ended, and `on_busy` is `"reject"`.
            RunHeld: `on_busy="interrupt"` would skip the clean-up of a held run.
            CodecError: An argument cannot be stored, or does not fit its type hint.
            InvalidArgument: An id, a name or an option is not acceptable.

        Example::

            @tercet.workflow
            async def double(number: int) -> int:
                return 2 * number

            async with tercet.open_engine("runs.db") as engine:
                run = await engine.start(double, 21, run_id="answer")
                assert await run.result() == 42
        """
        check_choice(on_busy, "on_busy", "reject", "enqueue", "interrupt")
        new = self._new_run(workflow, args, run_id, durability, queue, key)
        if isinstance(workflow, str) and not self._workflow_of(new.row.lane):
            new = await declarations.with_published(self._access, new)
        while True:
            head: RunRow | None = None
            cancels: list[Operation] = []
            live: list[RunRow] = []
            if key is not None:
                if run_id is not None and (attached := await self._attach(new)):
                    return attached
                head, live = await self._runs_with_key(key)
                if live and on_busy == "reject":
                    raise RunBusy(
                        f"Run {live[0].id!r} has the key {key!r} and is {live[0].status}. To go "
                        "ahead, pass on_busy='enqueue' or on_busy='interrupt'."
                    )
                if on_busy == "interrupt":
                    for row in live:
                        if row.status is Status.HELD:
                            batches.check_cleanup(row, await Run(self, row)._readable_entries())
                    cancels = [InboxMessage("cancel", new.row.created).post(row.id) for row in live]
            refusal = await self._compare_and_start(new, head, cancels, take=not live)
            if refusal is None:
                if on_busy == "interrupt":
                    # A held run reads no messages.
                    for row in live:
                        if row.status is Status.HELD:
                            await Run(self, row).cancel()
                return Run(self, new.row, new.origin)
            if refusal == "exists" and (attached := await self._attach(new)):
                return attached

    @overload
    async def run(
        self,
        workflow: Workflow[..., R],
        first: dict[str, Any],
        /,
        *args: object,
        **options: Unpack[_StartOptions],
    ) -> R: ...
    @overload
    async def run(
        self,
        workflow: Callable[[*Ts], Coroutine[Any, Any, R]],
        *args: *Ts,
        **options: Unpack[_StartOptions],
    ) -> R: ...
    @overload
    async def run(
        self, workflow: Compiled[Any] | str, *args: object, **options: Unpack[_StartOptions]
    ) -> Any: ...
    async def run(self, workflow: Any, *args: object, **options: Any) -> Any:
        """Start a run, wait for it to end, and return its result.

        This is `start` followed by `Run.result`, and raises what they raise. Cancelling this call
        stops the waiting, not the run.

        Args:
            workflow: A workflow, a compiled graph, or the name of one.
            *args: The workflow's arguments.
            **options: The keyword arguments of `start`, such as `run_id`.
        """
        return await (await self.start(workflow, *args, **options)).result()

    async def start_or_send(
        self,
        workflow: Runnable[R] | str,
        *args: object,
        key: str,
        channel: Channel[T] | str,
        value: T,
        message_id: str | None = None,
        durability: Durability = "sync",
        queue: str | None = None,
    ) -> Run[R]:
        """Send a message to the live run with this key, or start a run to receive it.

        Returns the run that has the message. If that run completes without reading the message, a
        new run starts and receives it. This call does not wait for room on a full channel.

        Args:
            workflow: The workflow to start, if no run with this key is live.
            *args: The arguments to start it with.
            key: Identifies the series of runs, such as one user's conversation.
            channel: The channel to send on, or its name.
            value: The message.
            message_id: Makes the call safe to repeat. A second call with the same `key` and
                `message_id` sends and starts nothing, and returns the run that has the message. The
                id is remembered until that run is purged.
            durability: As for `start`.
            queue: As for `start`.

        Raises:
            CodecError: The message or an argument cannot be stored, or does not fit its type.
            UnknownName: The channel's name looks like a misspelling of one that the workflow has.
            LimitExceeded: The run already has `limits.unread_messages` unread messages.
        """
        access = self._access
        new = self._new_run(workflow, args, None, durability, queue, key)
        if isinstance(workflow, str) and not self._workflow_of(new.row.lane):
            new = await declarations.with_published(access, new)
        name, data, _ = checked_message(new.origin.channels, channel, value, access.secrecy)
        dedupe = None
        if message_id is not None:
            dedupe = MESSAGE_ID + checked_name(message_id, "a message id")

        def claim(run_id: str) -> Sequence[Operation]:
            return () if message_id is None else key_messages.claim(run_id, key, message_id)

        async def send(row: RunRow, envelope: InboxMessage) -> bool:
            async def write(batch: Batch) -> Refusal | None:
                return await self._write([*claim(row.id), *batch], row.id)

            envelope = attrs.evolve(envelope, starts=new.origin.arguments, message_id=message_id)
            refusal = await Outgoing(access, write, row.id, envelope, dedupe).post()
            if refusal == "full":
                check_posted(row.id, refusal)
            return refusal in (None, "duplicate")

        async def start(head: RunRow | None, envelope: InboxMessage) -> bool:
            after = [*claim(new.row.id), envelope.post(new.row.id, "strict", dedupe)]
            return await self._compare_and_start(new, head, after=after) is None

        while True:
            if message_id and (taker := await key_messages.taker(access, key, message_id)):
                return Run(self, taker)
            head, live = await self._runs_with_key(key)
            envelope = InboxMessage("message", access.clock(), name, data)
            if live:
                if await see_through(access, functools.partial(send, live[0], envelope)):
                    return Run(self, live[0])
            elif await see_through(access, functools.partial(start, head, envelope)):
                return Run(self, new.row, new.origin)

    def _new_run(
        self,
        workflow: Runnable[Any] | str,
        args: Sequence[object],
        run_id: str | None,
        durability: str,
        queue: str | None,
        key: str | None,
        group: str | None = None,
    ) -> NewRun:
        check_choice(durability, "durability", "sync", "async", "exit")
        for name, what in ((run_id, "a run id"), (queue, "a queue's name"), (key, "a key")):
            if name is not None:
                checked_name(name, what)
        target: Workflow[..., Any] | str
        if isinstance(workflow, str):
            target = self._local.served.get(checked_name(workflow, "a workflow's name"), workflow)
        else:
            target = as_workflow(workflow)
        secrecy = self._access.secrecy
        if isinstance(target, str):
            arguments = dump([list(args), {}], Any, f"an argument of workflow {target!r}", secrecy)
        else:
            arguments = target._dump_arguments(with_defaults(workflow, args), {}, secrecy)
            self._local.register(target)
        return new_run(
            self._access,
            target,
            arguments,
            run_id,
            durability=durability,
            queue=queue or DEFAULT_QUEUE,
            key=key,
            group=group,
            labels=self._tracer.caller(),
        )

    async def _compare_and_start(
        self,
        new: NewRun,
        head: RunRow | None,
        before: Sequence[Operation] = (),
        after: Sequence[Operation] = (),
        take: bool = True,
    ) -> Refusal | None:
        """Create a run in one batch with other operations. With `take`, execute it here if we may.

        A run with a key is refused with "changed" unless `head` is still the newest with that key.
        Do not `take` a run that has to wait for an older one with its key.
        """
        if new.row.key is not None:
            before = [ExpectHead(new.row.key, head.id if head else None), *before]
        if take and self._local.would_take(new.row):
            return await self._local.create(new, before, after)
        return await self._write([*before, *new.operations(), *after], new.row.id)

    async def _attach(self, new: NewRun) -> Run[Any] | None:
        wanted = new.row
        row = (await self._access.read(self._access.store.get, [wanted.id])).get(wanted.id)
        if row is None:
            return None
        if row.lane.workflow != wanted.lane.workflow:
            raise RunConflict(
                f"Run {row.id!r} exists, and is of workflow {row.lane.workflow!r}, not "
                f"{wanted.lane.workflow!r}. Use another run id."
            )
        if row.fingerprint != wanted.fingerprint:
            raise RunConflict(
                f"Run {row.id!r} exists, and was started with other arguments. Pass the same ones "
                "to attach to it, or use another run id."
            )
        await self._local.attached(row)
        return Run(self, row)

    # Finding and removing them.

    async def get(self, run_id: str) -> Run[Any]:
        """Return a handle on the run whose id is `run_id`.

        Raises:
            RunNotFound: The store has no such run.
        """
        rows = await self._access.read(self._access.store.get, [checked_name(run_id, "a run id")])
        if run_id not in rows:
            raise not_found(run_id)
        return Run(self, rows[run_id])

    async def list(
        self,
        status: Status | str | None = None,
        workflow: Runnable[Any] | str | None = None,
        limit: int | None = 100,
        after: Run[Any] | str | None = None,
        *,
        key: str | None = None,
        parent: str | None = None,
    ) -> builtins.list[Run[Any]]:
        """Return the runs that match all of the given filters, newest first.

        Args:
            status: Only runs with this `Status`.
            workflow: Only runs of this workflow, or of the workflow with this name.
            limit: The most runs to return, or None for all of them.
            after: To get the next page, pass the last run of the previous page, or its id.
            key: Only runs that were started with this key.
            parent: Only children of the run with this id.
        """
        check_choice(status, "status", None, *(each.value for each in Status))
        if limit is not None:
            check_count(limit, "limit")
        if workflow is not None and not isinstance(workflow, str):
            workflow = as_workflow(workflow).name
        rows = await self._access.read(
            self._access.store.runs,
            statuses=None if status is None else [Status(status)],
            workflow=workflow,
            key=key,
            parent=parent,
            after=after.id if isinstance(after, Run) else after,
            limit=limit,
        )
        return [Run(self, row) for row in rows]

    async def purge(self, older_than: Duration) -> int:
        """Delete runs that have ended, and return how many were deleted.

        A run and its descendants are deleted together, and so are the turns of a graph's thread. If
        one run of such a group is live or too recent, the whole group is kept.

        Args:
            older_than: Only runs that ended at least this long ago, in seconds or as a `timedelta`.
        """
        before = self._access.clock() - seconds(older_than, "older_than")
        return await self._access.call(self._access.store.purge, before)

    async def replay(
        self, workflow: Runnable[R], run_id: str, until: int | None = None
    ) -> Replay[R]:
        """Replay a stored run on the current code, without running a task or writing anything.

        This is the async form of `tercet.replay`, which describes `workflow`, `run_id`, `until` and
        the errors.
        """
        store = self._access.store

        def replay() -> Replay[R]:
            row, entries = read_journal(store, run_id, whole=until is not None)
            return replay_entries(as_workflow(workflow), run_id, entries, until, (store, row))

        # In a thread, where it sees no exception that the caller is handling.
        self._access.check_open()
        return await call_in_thread(replay)


class Engine(Client):
    """A `Client` that also executes runs. Get one from `open_engine`."""

    _worker: Worker

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker.access, worker.watcher, worker, worker.tracer)
        self._worker = worker
