"""`Client`: starts, finds and removes runs. `Engine` is a client that also executes them."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any, Literal, TypeVar

import anyio.to_thread
import attrs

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
from tercet._dsl.workflows import Runnable, Workflow, as_workflow, with_defaults
from tercet._engine.client.run import Run, checked_message
from tercet._engine.messaging import declarations, key_messages
from tercet._engine.messaging.sending import MESSAGE_ID, Outgoing, check_posted, see_through
from tercet._engine.run.loaded_run import LoadedRun
from tercet._engine.state import batches, tracer
from tercet._engine.state.creation import DEFAULT_QUEUE, NewRun, new_run
from tercet._engine.state.messages import InboxMessage, check_imported
from tercet._engine.state.replay import Replay, replay_entries
from tercet._engine.state.run_state import not_found, read_journal
from tercet._engine.storage.access import Link
from tercet._engine.storage.watcher import Watcher
from tercet._engine.worker.schedules import put_schedule, remove_schedule
from tercet._engine.worker.worker import Worker
from tercet._errors import RunBusy, RunConflict
from tercet.stores._protocol import (
    LIVE,
    Batch,
    ExpectHead,
    Lane,
    Operation,
    Post,
    Refusal,
    RunRow,
    Status,
)

R = TypeVar("R")
T = TypeVar("T")
OnBusy = Literal["reject", "enqueue", "interrupt"]


class Client:
    """What `open_client` gives."""

    _worker: Worker | None = None

    def __init__(self, link: Link, watcher: Watcher) -> None:
        self._link = link
        self._watcher = watcher
        self._known: dict[str, Workflow[..., Any]] = {}

    def _host(self, run_id: str) -> LoadedRun | None:
        return self._worker.hosts.get(run_id) if self._worker else None

    def _workflow_of(self, lane: Lane) -> Workflow[..., Any] | None:
        return self._worker.workflow_of(lane) if self._worker else self._known.get(lane.workflow)

    async def _write(self, batch: Batch, run_id: str) -> Refusal | None:
        """Write, and tell this process of the change even if the caller is cancelled meanwhile."""
        touched = {run_id, *(each.run for each in batch if isinstance(each, Post))}

        def announce(refusal: Refusal | Exception | None) -> None:
            for each in sorted(touched):
                self._watcher.posted(each)

        return await self._link.write(batch, announce)

    # Starting runs.

    async def start(
        self,
        workflow: Runnable[R] | str,
        *args: object,
        run_id: str | None = None,
        durability: Durability = "sync",
        queue: str | None = None,
        key: str | None = None,
        on_busy: OnBusy = "reject",
    ) -> Run[R]:
        """Start a run, durably, or attach to the one that has this id.

        Of the runs with one `key`, only one executes at a time. `on_busy` says what to do if one
        is live: raise `RunBusy`, go after it, or cancel it and go after its clean-up.
        """
        check_choice(on_busy, "on_busy", "reject", "enqueue", "interrupt")
        new = self._new_run(workflow, args, run_id, durability, queue, key)
        if isinstance(workflow, str) and not self._workflow_of(new.row.lane):
            new = await declarations.with_published(self._link, new)
        while True:
            guards: list[Operation] = []
            live: list[RunRow] = []
            if key is not None:
                if run_id is not None and (attached := await self._attach(new)):
                    return attached
                guards, live = await self._survey(key)
                if live and on_busy == "reject":
                    raise RunBusy(
                        f"Run {live[0].id!r} has the key {key!r} and is {live[0].status}. To go "
                        "ahead, pass on_busy='enqueue' or on_busy='interrupt'."
                    )
                if on_busy == "interrupt":
                    for row in live:
                        if row.status is Status.HELD:
                            batches.check_cleanup(row, await Run(self, row)._readable_entries())
                    guards += [InboxMessage("cancel", new.row.created).post(row.id) for row in live]
            refusal = await self._create(new, before=guards, take=not live)
            if refusal is None:
                if on_busy == "interrupt":
                    # A held run reads no messages.
                    for row in live:
                        if row.status is Status.HELD:
                            await Run(self, row).cancel()
                return Run(self, new.row, new.origin)
            if refusal == "exists" and (attached := await self._attach(new)):
                return attached

    async def run(self, workflow: Runnable[R] | str, *args: object, **options: Any) -> R:
        """`start`, then `result`."""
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
        """Send to the live run with this key, or else start one that has the message waiting.

        Should the live run complete without reading the message, a new run starts and gets it.
        The runs with a key take one message with each `message_id` between them. A repeat sends
        and starts nothing, and returns the run that has the message, until that run is purged.
        """
        link = self._link
        new = self._new_run(workflow, args, None, durability, queue, key)
        if isinstance(workflow, str) and not self._workflow_of(new.row.lane):
            new = await declarations.with_published(link, new)
        name, data, _ = checked_message(new.origin.channels, channel, value, link.secrecy)
        dedupe = None
        if message_id is not None:
            dedupe = MESSAGE_ID + checked_name(message_id, "a message id")

        def claim(run_id: str) -> Sequence[Operation]:
            return () if message_id is None else key_messages.claim(run_id, key, message_id)

        async def send(row: RunRow, letter: InboxMessage) -> bool:
            async def write(batch: Batch) -> Refusal | None:
                return await self._write([*claim(row.id), *batch], row.id)

            letter = attrs.evolve(letter, starts=new.origin.arguments, message_id=message_id)
            refusal = await Outgoing(link, write, row.id, letter, dedupe).post()
            if refusal == "full":
                check_posted(row.id, refusal)
            return refusal in (None, "duplicate")

        async def start(guards: Batch, letter: InboxMessage) -> bool:
            after = [*claim(new.row.id), letter.post(new.row.id, "strict", dedupe)]
            return await self._create(new, before=guards, after=after) is None

        while True:
            if message_id and (taker := await key_messages.taker(link, key, message_id)):
                return Run(self, taker)
            guards, live = await self._survey(key)
            letter = InboxMessage("message", link.clock(), name, data)
            if live:
                if await see_through(link, functools.partial(send, live[0], letter)):
                    return Run(self, live[0])
            elif await see_through(link, functools.partial(start, guards, letter)):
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
        known = self._worker.served if self._worker else self._known
        target: Workflow[..., Any] | str
        if isinstance(workflow, str):
            target = known.get(checked_name(workflow, "a workflow's name"), workflow)
        else:
            target = as_workflow(workflow)
        secrecy = self._link.secrecy
        if isinstance(target, str):
            arguments = dump([list(args), {}], Any, f"an argument of workflow {target!r}", secrecy)
        else:
            arguments = target._dump_arguments(with_defaults(workflow, args), {}, secrecy)
            if self._worker is not None:
                self._worker.check_name(target)
                self._worker.serve(target)
            known[target.name] = target
        return new_run(
            self._link,
            target,
            arguments,
            run_id,
            durability=durability,
            queue=queue or DEFAULT_QUEUE,
            key=key,
            group=group,
            labels=tracer.caller(),
        )

    async def _survey(self, key: str) -> tuple[builtins.list[Operation], builtins.list[RunRow]]:
        """The live runs with a key, newest first, and a guard that no run is added to them."""
        link = self._link
        head = await link.read(link.store.runs, key=key, limit=1)
        live = await link.read(link.store.runs, key=key, statuses=LIVE) if head else []
        for row in live:
            check_imported(row)
        return [ExpectHead(key, head[0].id if head else None)], live

    async def _create(
        self,
        new: NewRun,
        before: Sequence[Operation] = (),
        after: Sequence[Operation] = (),
        take: bool = True,
    ) -> Refusal | None:
        """Create a run in one batch with other operations. With `take`, execute it here if we may.

        Only a run that no older one with its key is in the way of may be taken.
        """
        worker = self._worker
        if worker is None or not take or not worker.would_take(new.row):
            return await self._write([*before, *new.operations(), *after], new.row.id)
        new = new.owned_by(worker.lease)
        worker.expected += 1

        def host(refusal: Refusal | Exception | None) -> None:
            worker.expected -= 1
            if refusal is None:
                worker.host(new.row, None if after else new)
                for each in before:
                    if isinstance(each, Post):
                        self._watcher.posted(each.run)
            elif isinstance(refusal, Exception):
                worker.give_back(new.row)

        return await self._link.write([*before, *new.operations(), *after], host)

    async def _attach(self, new: NewRun) -> Run[Any] | None:
        wanted = new.row
        row = (await self._link.read(self._link.store.get, [wanted.id])).get(wanted.id)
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
        if self._worker is not None:
            await self._worker.revive(row)
            self._worker.look_for_work()
        return Run(self, row)

    # Starting them by the clock.

    async def schedule(
        self,
        name: str,
        workflow: Runnable[Any] | str,
        *args: object,
        cron: str,
        tz: str | tzinfo = "UTC",
        queue: str | None = None,
    ) -> None:
        """Have a run start at each time that `cron` gives, on one of the workers that serve it.

        The schedule is stored, and replaces any with this name. A run's id is the name, "@" and
        its time in UTC. Times that pass with no worker there make one run between them.
        """
        like = self._new_run(workflow, args, None, "sync", queue, None)
        await put_schedule(self._link, name, like, cron, tz)
        if self._worker is not None:
            self._worker.timetable.changed()

    async def unschedule(self, name: str) -> bool:
        """Remove a schedule, and say whether there was one. Runs that it has started go on."""
        found = await remove_schedule(self._link, name)
        if self._worker is not None:
            self._worker.timetable.changed()
        return found

    # Finding and removing them.

    async def get(self, run_id: str) -> Run[Any]:
        rows = await self._link.read(self._link.store.get, [checked_name(run_id, "a run id")])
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
        """Runs, newest first. For the next page, pass the last one as `after`."""
        check_choice(status, "status", None, *(each.value for each in Status))
        if limit is not None:
            check_count(limit, "limit")
        if workflow is not None and not isinstance(workflow, str):
            workflow = as_workflow(workflow).name
        rows = await self._link.read(
            self._link.store.runs,
            statuses=None if status is None else [Status(status)],
            workflow=workflow,
            key=key,
            parent=parent,
            after=after.id if isinstance(after, Run) else after,
            limit=limit,
        )
        return [Run(self, row) for row in rows]

    async def purge(self, older_than: Duration) -> int:
        """Delete runs that ended at least this long ago, and return how many.

        A run and its descendants go together or not at all, and so does a graph's thread.
        """
        before = self._link.clock() - seconds(older_than, "older_than")
        return await self._link.call(self._link.store.purge, before)

    async def replay(
        self, workflow: Runnable[R], run_id: str, until: int | None = None
    ) -> Replay[R]:
        """Replay a run with this code, up to the entry numbered `until`. It changes nothing."""
        store = self._link.store

        def replay() -> Replay[R]:
            row, entries = read_journal(store, run_id, whole=until is not None)
            return replay_entries(as_workflow(workflow), run_id, entries, until, (store, row))

        # In a thread, where it sees no exception that the caller is handling.
        self._link.check_open()
        return await anyio.to_thread.run_sync(replay, abandon_on_cancel=True)


class Engine(Client):
    """What `open_engine` gives."""

    _worker: Worker

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker.link, worker.watcher)
        self._worker = worker
