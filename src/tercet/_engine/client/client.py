"""`Client`: starts, finds and removes runs. `Engine` is a client that also executes them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, TypeVarTuple, Unpack, overload

import attrs

from tercet._dsl.bridge import call_in_thread
from tercet._dsl.channels import Channel
from tercet._dsl.options import (
    checked_name,
)
from tercet._dsl.starting import SendKeywords, StartKeywords
from tercet._dsl.workflows import (
    Compiled,
    Runnable,
    Workflow,
    as_workflow,
)
from tercet._engine.client.deploys import DeployMethods
from tercet._engine.client.finding import FindingMethods
from tercet._engine.client.joined import within
from tercet._engine.client.run import Run, checked_message
from tercet._engine.client.schedules import ScheduleMethods
from tercet._engine.messaging import key_messages
from tercet._engine.messaging.sending import MESSAGE_ID, Outgoing, check_posted, see_through
from tercet._engine.state import batches
from tercet._engine.state.creation import NewRun
from tercet._engine.state.messages import InboxMessage, RunDetail
from tercet._engine.state.replay import Replay, replay_entries
from tercet._engine.storage.journals import read_journal
from tercet._engine.worker.worker import Worker
from tercet._errors import InvalidArgument, RunBusy, RunConflict
from tercet._journal import codec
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
P = ParamSpec("P")


class Client(FindingMethods, ScheduleMethods, DeployMethods):
    """A connection to a store, for starting, finding and removing runs.

    Get one from `open_client`. A client executes nothing: an `Engine` on the same store, in any
    process, executes the runs that the client starts. Every method raises `StoreError` if the store
    cannot be read or written.
    """

    _worker: Worker | None = None

    # Starting runs.

    # A `ParamSpec` allows no options, and `*Ts` no keyword arguments. With `*Ts`, a type checker
    # does not take a dict literal for a `TypedDict`, so a dict is left to the check at run time.
    @overload
    async def start(
        self,
        workflow: Workflow[..., R],
        first: dict[str, Any],
        /,
        *args: object,
        **options: Unpack[StartKeywords],
    ) -> Run[R]: ...
    @overload
    async def start(
        self,
        workflow: Callable[[*Ts], Coroutine[Any, Any, R]],
        *args: *Ts,
        **options: Unpack[StartKeywords],
    ) -> Run[R]: ...
    @overload
    async def start(
        self, workflow: Workflow[P, R], *args: P.args, **kwargs: P.kwargs
    ) -> Run[R]: ...
    @overload
    async def start(
        self,
        workflow: Workflow[..., R],
        *args: object,
        kwargs: Mapping[str, object],
        **options: Unpack[StartKeywords],
    ) -> Run[R]: ...
    @overload
    async def start(
        self, workflow: Compiled[Any] | str, *args: object, **options: Any
    ) -> Run[Any]: ...
    async def start(self, workflow: Any, *args: object, **options: Any) -> Run[Any]:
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
            priority: Workers take runs with a higher priority first. It is a whole number from
                -1000 to 1000, and 0 by default. The run's children inherit it.
            delay: The run stays pending for this many seconds, for this `timedelta`, or until this
                `datetime`.
            deadline: When to give up on the run, in the same forms. It counts from this call, so it
                includes the delay and time in the queue. A run that has not begun by then never
                does, and one that has is cancelled. `Run.result` raises `DeadlineExceeded`.
            attributes: A dict of strings, numbers and bools, by which `list` finds the run.
            transaction: Your own connection or session, of sqlite3, psycopg or SQLAlchemy, to the
                store's database. The run then exists if and only if its transaction commits.
            pinned: Keep the run on the version of the code that first executes it.
            kwargs: Keyword arguments for the workflow, whatever their names.
            **options: Any other keyword is an argument of the workflow. One that is both an option
                and a parameter of the workflow is refused, unless the call has `kwargs`.

        Raises:
            RunConflict: `run_id` belongs to a run of another workflow, or with other arguments.
            RunBusy: A run with this `key` has not ended, and `on_busy` is `"reject"`.
            RunHeld: `on_busy="interrupt"` would skip the clean-up of a held run.
            CodecError: An argument cannot be stored, or does not fit its type hint.
            InvalidArgument: An id, a name or an option is not acceptable.
            LimitExceeded: An argument or the attributes are larger than `limits` allows.

        Example::

            @tercet.workflow
            async def double(number: int) -> int:
                return 2 * number

            async with tercet.open_engine("runs.db") as engine:
                run = await engine.start(double, 21, run_id="answer")
                assert await run.result() == 42
        """
        new = await self._new_run(workflow, args, options, StartKeywords.__annotations__)
        if (connection := options.get("transaction")) is None:
            return await self._start(new)
        return (await within(self, connection, lambda joined: joined._start(new)))._through(self)

    async def _start(self, new: NewRun) -> Run[Any]:
        run_id, key, on_busy = new.options.run_id, new.options.key, new.options.on_busy
        while True:
            head: RunRow | None = None
            cancels: list[Operation] = []
            live: list[RunRow] = []
            if key is not None:
                if run_id is not None and (attached := await self._attach(new)):
                    return attached
                head, live = await self._runs_with_key(key, None if on_busy == "interrupt" else 1)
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
        **options: Unpack[StartKeywords],
    ) -> R: ...
    @overload
    async def run(
        self,
        workflow: Callable[[*Ts], Coroutine[Any, Any, R]],
        *args: *Ts,
        **options: Unpack[StartKeywords],
    ) -> R: ...
    @overload
    async def run(self, workflow: Workflow[P, R], *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    async def run(
        self,
        workflow: Workflow[..., R],
        *args: object,
        kwargs: Mapping[str, object],
        **options: Unpack[StartKeywords],
    ) -> R: ...
    @overload
    async def run(self, workflow: Compiled[Any] | str, *args: object, **options: Any) -> Any: ...
    async def run(self, workflow: Any, *args: object, **options: Any) -> Any:
        """Start a run, wait for it to end, and return its result.

        This is `start` followed by `Run.result`, and raises what they raise. Cancelling this call
        stops the waiting, not the run.

        Args:
            workflow: A workflow, a compiled graph, or the name of one.
            *args: The workflow's arguments.
            **options: The options of `start`, and the workflow's keyword arguments.
        """
        if options.get("transaction") is not None:
            raise InvalidArgument(
                "`run` cannot wait for a run that begins only when `transaction` commits. Call "
                "`start`, commit, and then call `result`. For a workflow's own parameter of that "
                "name, use kwargs={'transaction': ...}."
            )
        return await (await self.start(workflow, *args, **options)).result()

    async def start_or_send(
        self,
        workflow: Runnable[R] | str,
        *args: object,
        key: str,
        channel: Channel[T] | str,
        value: T,
        message_id: str | None = None,
        transaction: object = None,
        **options: Any,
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
            transaction: As for `start`. It covers the message too.
            **options: As for `start`, apart from `run_id` and `on_busy`. They apply only if a run
                is started.

        Raises:
            CodecError: The message or an argument cannot be stored, or does not fit its type.
            UnknownName: The channel's name looks like a misspelling of one that the workflow has.
            LimitExceeded: The run already has `limits.unread_messages` unread messages.
        """
        access = self._access
        own: dict[str, Any] = {"key": key, "channel": channel, "value": value}
        if message_id is not None:
            own["message_id"] = message_id
        names = [*own, "transaction", *SendKeywords.__annotations__]
        if transaction is not None:
            await self._new_run(workflow, args, {**own, **options, "transaction": None}, names)
            run: Run[R] = await within(
                self, transaction, lambda it: it.start_or_send(workflow, *args, **own, **options)
            )
            return run._through(self)
        new = await self._new_run(workflow, args, own | options, names)
        name, data, _ = checked_message(new.origin.channels, channel, value, access.secrecy)
        dedupe = None
        if message_id is not None:
            dedupe = MESSAGE_ID + checked_name(message_id, "a message id")

        # For the run that gets the message if the live one ends without reading it.
        later: dict[str, Any] = {"priority": new.row.priority, "attributes": new.row.attributes}
        later = {name: option for name, option in later.items() if option}
        if deadline := RunDetail.of(new.row).deadline:
            later["deadline"] = max(0.0, deadline - new.row.created)

        def claim(run_id: str) -> Sequence[Operation]:
            return () if message_id is None else key_messages.claim(run_id, key, message_id)

        async def send(row: RunRow, envelope: InboxMessage) -> bool:
            async def write(batch: Batch) -> Refusal | None:
                return await self._write([*claim(row.id), *batch], row.id)

            envelope = attrs.evolve(
                envelope, starts=new.origin.arguments, message_id=message_id, options=later or None
            )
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
            head, live = await self._runs_with_key(key, limit=1)
            envelope = InboxMessage("message", access.clock(), name, data)
            if live:
                if await see_through(access, functools.partial(send, live[0], envelope)):
                    return Run(self, live[0])
            elif await see_through(access, functools.partial(start, head, envelope)):
                return Run(self, new.row, new.origin)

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
        # An application's commit should not fail only because another run has joined the queue.
        is_free = self._access.is_joined and new.options.on_busy == "enqueue"
        if new.row.key is not None and not is_free:
            before = [ExpectHead(new.row.key, head.id if head else None), *before]
        await self._access.wait_for_application()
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
        if row.fingerprint != wanted.fingerprint and not await self._is_respelled(new, row):
            raise RunConflict(
                f"Run {row.id!r} exists, and was started with other arguments. Pass the same ones "
                "to attach to it, or use another run id."
            )
        await self._local.attached(row)
        return Run(self, row)

    async def _is_respelled(self, new: NewRun, row: RunRow) -> bool:
        """Whether the arguments differ from the run's only in which are passed by keyword."""
        parameters = await self._parameters_of(row.lane.workflow)
        spellings = parameters.spellings(new.origin.arguments) if parameters else ()
        return any(codec.fingerprint(each) == row.fingerprint for each in spellings)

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
        versions = worker.fleet.versions
        super().__init__(worker.access, worker.watcher, worker, worker.tracer, versions)
        self._worker = worker
