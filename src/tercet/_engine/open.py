"""Opening and closing clients and engines, and the blocking calls that do both for you."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import (
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import Any, ParamSpec, TypeAlias, TypeVar, TypeVarTuple, Unpack, overload

import attrs
from typing_extensions import TypeIs

from tercet._dsl.bridge import call_in_thread, run_blocking
from tercet._dsl.concurrency import open_group
from tercet._dsl.loop import Loop
from tercet._dsl.options import (
    Backend,
    Durability,
    Duration,
    check_choice,
    check_count,
    checked_name,
    seconds,
)
from tercet._dsl.starting import CommonKeywords, StartOptions, split_keywords
from tercet._dsl.workflows import Compiled, Runnable, Workflow, as_workflow
from tercet._engine.aio.driver import Driver
from tercet._engine.aio.group import open_engine_group
from tercet._engine.client.client import Client, Engine
from tercet._engine.client.local import NoLocalRuns
from tercet._engine.messaging import declarations
from tercet._engine.state import tracer
from tercet._engine.state.creation import DEFAULT_QUEUE
from tercet._engine.state.replay import Replay
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versions import Versions
from tercet._engine.storage.watcher import Watcher
from tercet._engine.tasks.detached import close_when_unneeded, write_retained
from tercet._engine.worker.remote import RemoteRunner
from tercet._engine.worker.settings import GRACE, Settings
from tercet._engine.worker.worker import Worker
from tercet._errors import InvalidArgument
from tercet._journal.codec import NOT_STORED
from tercet._journal.entries import Entry
from tercet.stores import MemoryStore, Store, open_store
from tercet.stores._protocol import RunRow

P = ParamSpec("P")
R = TypeVar("R")
Ts = TypeVarTuple("Ts")
StoreLike: TypeAlias = str | os.PathLike[str] | Store | None

#: The application's engines. Plain calls on a series use one of these if they can.
OPEN_ENGINES: list[Engine] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=OPEN_ENGINES.clear)


@contextlib.asynccontextmanager
async def _opened(target: StoreLike, create: bool) -> AsyncIterator[Store]:
    """The store, which is closed afterwards unless it was passed in open."""
    if target == ":memory:":
        yield MemoryStore()
    elif is_store_object(target):
        yield target
    else:
        opening = functools.partial(open_store, target, create=create)
        store = await call_in_thread(opening)
        try:
            yield store
        finally:
            close_when_unneeded(store)


def is_store_object(target: StoreLike) -> TypeIs[Store]:
    if target is None or isinstance(target, str | os.PathLike):
        return False
    if not hasattr(target, "claim"):
        # Only its type, since a connection or a parsed URL may show its password.
        raise TypeError(f"a store is a path, a URL or a store object; got {type(target).__name__}")
    return True


class _OpenTelemetry:
    """The `Tracer`. It imports OpenTelemetry only if the application is tracing."""

    def caller(self) -> dict[str, str]:
        if not tracer.is_on():
            return {}
        from tercet._engine import otel

        return otel.labels_of(None)

    def trace_of(self, row: RunRow, entries: Sequence[Entry]) -> tracer.RunTrace | None:
        if not (entries and tracer.is_on()):
            return None
        from tercet._engine import otel

        return otel.OtelRunTrace(row, entries)


def _executors_for(worker: Worker) -> RemoteRunner:
    # Imported here, so that a program with no executors does not pay for cloudpickle.
    from tercet._engine.executors.runner import ExecutorRunner

    return ExecutorRunner(worker, open_with)


async def _interrupt() -> None:
    raise KeyboardInterrupt


@contextlib.asynccontextmanager
async def open_with(
    target: StoreLike,
    settings: Settings,
    *,
    execute: bool,
    create: bool = True,
    clock: Callable[[], float] = time.time,
) -> AsyncIterator[Any]:
    """An `Engine` if it is to `execute`, and otherwise a `Client`."""
    async with _opened(target, create) as store, open_group() as outer:
        loop = Loop()
        driver = Driver(loop, functools.partial(outer.start_soon, _interrupt))
        access = StoreAccess(store, driver, clock)
        watcher = Watcher(access, settings.poll)
        tracing = _OpenTelemetry()
        versions = Versions(access, settings.version)
        worker = None
        if execute:
            worker = Worker(access, watcher, settings, tracing, versions, _executors_for)
        leaving, closed = loop.library.Event(), loop.library.Event()

        async def drive() -> None:
            loop.group.start_soon(driver.run)
            loop.group.start_soon(driver.timers.run)
            await leaving.wait()
            if worker is not None:
                await worker.stop()
            await access.finish()

        async def serve() -> None:
            # Shielded, so that when the caller is cancelled the runs are stopped and not cancelled.
            with loop.library.CancelScope(shield=True):
                async with open_engine_group() as loop.group:
                    try:
                        watcher.start()
                        await drive()
                    except loop.cancelled:
                        if worker is not None and driver.is_cancelled:
                            await drive_again(worker)
                        raise
                    finally:
                        closed.set()
                        access.close()
                        if worker is not None:
                            worker.retain_detached()
                            worker.abandon()
                        watcher.close()
                        loop.group.cancel_scope.cancel()

        async def drive_again(worker: Worker) -> None:
            """`asyncio.run` has cancelled every task as it ends. Free the runs all the same."""
            with loop.library.CancelScope(shield=True):
                async with open_engine_group() as loop.group:
                    worker.release_all()
                    await drive()
                    loop.group.cancel_scope.cancel()

        outer.start_soon(serve)
        try:
            if worker is None:
                yield Client(access, watcher, NoLocalRuns(), tracing, versions)
            else:
                yield Engine(worker)
        finally:
            leaving.set()
            if worker is not None:
                try:
                    # Ctrl-C gets through a shield, and so does asyncio's own cancellation.
                    with loop.library.CancelScope(shield=True):
                        await closed.wait()
                finally:
                    worker.hurry()


def open_client(
    store: StoreLike = None, *, version: str | None = None
) -> contextlib.AbstractAsyncContextManager[Client]:
    """Open a `Client`, which starts, finds and talks to runs but executes none.

    Use it with `async with`, on trio or asyncio. It suits a web server whose runs are executed by
    workers in other processes.

    Args:
        store: As for `open_engine`.
        version: As for `open_engine`.

    Raises:
        StoreError: The store cannot be opened.

    Example::

        async with tercet.open_client("runs.db") as client:
            run = await client.start("send_invoice", 17)
            assert await run.status() == "pending"  # Until a worker takes it.
    """
    return open_with(store, Settings(version=version), execute=False)


@contextlib.asynccontextmanager
async def open_engine(
    store: StoreLike = None,
    workflows: Iterable[Runnable[Any]] = (),
    *,
    queues: Iterable[str] = (DEFAULT_QUEUE,),
    lease: Duration = 15,
    max_runs: int = 1000,
    max_threads: int = 100,
    idle: Duration = 1,
    grace: Duration | None = None,
    version: str | None = None,
    drain: bool = False,
) -> AsyncIterator[Engine]:
    """Open an `Engine`, which executes runs for as long as the `async with` block lasts.

    It works on trio and on asyncio. Leaving the block stops the runs without cancelling them, so
    another engine can resume them. Durations are seconds or a `timedelta`.

    Args:
        store: The path of a SQLite file, `":memory:"`, a `postgresql://` or `redis://` URL, or a
            store object. The default is `$TERCET_STORE`, or else `tercet.db`.
        workflows: The workflows and compiled graphs whose stored runs this engine takes up. A
            workflow that you start through the engine is added to these.
        queues: The queues that the engine takes runs from.
        lease: How long this process may be unresponsive before other engines take its runs.
        max_runs: The most runs to work on at once. Runs that are waiting do not count.
        max_threads: The most `def` tasks to run at once.
        idle: How long a waiting run stays in memory before it is unloaded.
        grace: How long tasks under way may take to finish when the block is left. The default is 20
            seconds, but if an exception, a cancellation or Ctrl-C ends the block, the default stops
            at once the async tasks that can safely run again. If a `def` task outlasts the grace,
            this process keeps its run until the thread ends, and stores the result.
        version: The name of this version of your code. The default is `$TERCET_VERSION`, or else a
            digest of each workflow's source files.
        drain: Take only the runs that are pinned to this version, or that another has refused.

    Raises:
        StoreError: The store cannot be opened.
        InvalidArgument: An option is out of range, or two of `workflows` have the same name.

    Example::

        @tercet.workflow
        async def greet(name: str) -> str:
            return f"Hello, {name}"

        async with tercet.open_engine("runs.db", [greet]) as engine:
            assert await engine.run(greet, "Ada") == "Hello, Ada"
    """
    check_count(max_runs, "max_runs")
    check_count(max_threads, "max_threads")
    if not (lease := seconds(lease, "lease")):
        raise InvalidArgument("lease must be more than 0")
    names = [queues] if isinstance(queues, str) else queues
    settings = Settings(
        queues=frozenset(checked_name(name, "a queue's name") for name in names),
        lease=lease,
        heartbeat=True,
        poll=min(0.5, lease / 2),
        max_runs=max_runs,
        max_threads=max_threads,
        idle=seconds(idle, "idle"),
        is_listed=True,
        version=version,
        drain=drain,
    )
    if grace is not None:
        grace = seconds(grace, "grace")
        settings = attrs.evolve(settings, grace=grace, thread_grace=grace)
    async with open_with(store, settings, execute=True) as engine:
        await recover(engine, workflows)
        await declarations.publish(engine._access, [*dict.fromkeys(engine._worker.served.values())])
        with sharing(engine):
            yield engine
        if grace is None:
            engine._worker.configure(attrs.evolve(settings, grace=GRACE))


@contextlib.contextmanager
def sharing(engine: Engine) -> Iterator[None]:
    OPEN_ENGINES.append(engine)
    try:
        yield
    finally:
        # It is gone already in a process that has been forked.
        with contextlib.suppress(ValueError):
            OPEN_ENGINES.remove(engine)


async def recover(engine: Engine, workflows: Iterable[Runnable[Any]]) -> None:
    """Serve these workflows, and take up their runs."""
    worker, access = engine._worker, engine._access
    if workflows := list(workflows):
        await access.wait_for_application()
    for workflow in map(as_workflow, workflows):
        if worker.served.get(workflow.name, workflow) is not workflow:
            raise InvalidArgument(
                f"Two workflows are named {workflow.name!r}. Give one @workflow(name=...)."
            )
        workflow._hooks.on_serve(access.store)
        worker.serve(workflow)
    for workflow in list(worker.served.values()):
        if workflow._hooks.former_names is not None:
            for name in await access.read(workflow._names_in, access.store):
                worker.workflows.serve_as(name, worker.served.get(name, workflow))
    if worker.served:
        await worker.fleet.keep_up()
        await worker.fleet.revive_held()
        worker.look_for_work()


class _RunOptions(CommonKeywords, total=False):
    store: StoreLike
    run_id: str | None
    durability: Durability
    backend: Backend


@overload
def run(
    workflow: Workflow[..., R],
    first: dict[str, Any],
    /,
    *args: object,
    **options: Unpack[_RunOptions],
) -> R: ...
@overload
def run(
    workflow: Callable[[*Ts], Coroutine[Any, Any, R]], *args: *Ts, **options: Unpack[_RunOptions]
) -> R: ...
@overload
def run(workflow: Workflow[P, R], *args: P.args, **kwargs: P.kwargs) -> R: ...
@overload
def run(
    workflow: Workflow[..., R],
    *args: object,
    kwargs: Mapping[str, object],
    **options: Unpack[_RunOptions],
) -> R: ...
@overload
def run(workflow: Compiled[Any], *args: object, **options: Any) -> Any: ...
def run(workflow: Any, *args: object, **options: Any) -> Any:
    """Run a workflow to its end and return its result, blocking as `trio.run` does.

    This executes one run and its children, and no other run in the store. It raises what
    `Client.start` and `Run.result` raise, including the workflow's own exception.

    Args:
        workflow: A workflow or a compiled graph.
        *args: The workflow's arguments.
        store: As for `open_engine`.
        run_id: The run's id. If that run exists, it is resumed or, if it has ended, its stored
            result is returned. The default is a random id, so each call starts a new run.
        durability: As for `Client.start`.
        backend: The event loop that async tasks run on: `"trio"` or `"asyncio"`.
        **options: `priority`, `delay`, `deadline`, `attributes`, `pinned` and the workflow's
            keyword arguments, as for `Client.start`.

    Example::

        charges = []

        @tercet.task
        def charge(cents: int) -> str:
            charges.append(cents)
            return "paid"

        @tercet.workflow
        async def order(cents: int) -> str:
            return await charge(cents)

        assert tercet.run(order, 500, store="runs.db", run_id="order-1") == "paid"
        assert tercet.run(order, 500, store="runs.db", run_id="order-1") == "paid"
        assert charges == [500]
    """
    target = as_workflow(workflow)
    given, kwargs = split_keywords(
        target.name, target._signature.names, args, options, _RunOptions.__annotations__
    )
    store, backend = given.pop("store", None), given.pop("backend", "trio")
    # These are checked before a store is created for the run.
    check_choice(backend, "backend", "trio", "asyncio")
    name = given["run_id"] = StartOptions(**given).run_id or os.urandom(10).hex()
    target._dump_arguments(args, kwargs, NOT_STORED)

    async def main() -> Any:
        async with open_solo(store, workflow, name) as engine:
            return await engine.run(workflow, *args, kwargs=kwargs, **given)

    return run_blocking(main, backend)


@contextlib.asynccontextmanager
async def open_solo(
    store: StoreLike, workflow: Runnable[Any], run_id: str
) -> AsyncIterator[Engine]:
    """An engine for one run, which may exist already, and for its descendants."""
    settings = Settings(group=run_id, heartbeat=True)
    async with open_with(store, settings, execute=True) as engine:
        access, worker = engine._access, engine._worker
        rows = await access.read(access.store.get, [run_id])
        for row in rows.values():
            await write_retained(access, row.group)
            worker.configure(
                attrs.evolve(settings, queues={DEFAULT_QUEUE, row.lane.queue}, group=row.group)
            )
            await recover(engine, [workflow])
            # Otherwise the caller would wait for ever, with no word of why.
            await worker.fleet.check_pin(row, as_workflow(workflow))
        yield engine


def replay(
    workflow: Runnable[R], run_id: str, *, store: StoreLike = None, until: int | None = None
) -> Replay[R]:
    """Replay a stored run on the current code, and return a `Replay` of where it got to.

    No task runs and nothing is written. Use it to check new code against old runs before you
    deploy. This call blocks; the async form is `Client.replay`.

    Args:
        workflow: The run's workflow or compiled graph.
        run_id: The run's id.
        store: As for `open_engine`, except that the store must exist.
        until: The `seq` of the last entry to apply. The default is the whole journal.

    Raises:
        NondeterminismError: The code does not do what the journal recorded.
        RunNotFound: The store has no such run.
        InvalidArgument: The run is of another workflow, or has no entry `until`.
    """

    async def main() -> Replay[R]:
        async with open_with(store, Settings(), execute=False, create=False) as opened:
            client: Client = opened
            return await client.replay(workflow, run_id, until)

    return run_blocking(main)
