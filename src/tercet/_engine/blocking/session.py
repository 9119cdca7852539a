"""The event loop that a blocking client's calls run on, and how a thread waits for one of them.

A `Session` is one store, open in any number of forked processes. Each process starts a loop and an
async `Client` of its own when it makes its first call. The loop's thread is a daemon, so it never
delays the process's exit.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

import outcome
import trio

from tercet._dsl.bridge import SIGNAL_CHECK_SECONDS, LoopCall, SideLoop
from tercet._dsl.context import CURRENT, WorkflowContext
from tercet._dsl.databases import IN_CALLERS_THREAD
from tercet._dsl.options import Duration, seconds
from tercet._engine.client.client import Client
from tercet._engine.client.local import NoLocalRuns
from tercet._engine.open import StoreLike, is_store_object, open_with
from tercet._engine.worker.settings import Settings
from tercet._errors import UsageError
from tercet._forks import fork_safe
from tercet._machine.frames import misuse
from tercet.stores import Store, open_store

T = TypeVar("T")

#: The loops of this process's ancestors. Collecting one would run its tasks' clean-up here.
_inherited: list[ClientLoop] = []


class ClientLoop:
    """One process's loop, on which an async `Client` is open."""

    def __init__(self, store: Store, settings: Settings, local: NoLocalRuns) -> None:
        self.process = os.getpid()
        self._side = SideLoop("trio")
        #: What to close once the client has closed.
        self._then = contextlib.ExitStack()

        async def hold(task_status: trio.TaskStatus[Client]) -> None:
            with self._then:
                async with open_with(store, settings, execute=False) as client:
                    # The workflows that it knows, and so their type hints, outlast a fork.
                    client._local = local
                    task_status.started(client)
                    await trio.sleep_forever()

        async def start() -> Client:
            group = self._side.loop.group
            assert isinstance(group, trio.Nursery)
            client: Client = await group.start(hold)  # type: ignore[assignment, unused-ignore]
            return client

        try:
            # The first caller's context variables must not stay with the client's own tasks.
            self.client = contextvars.Context().run(self._side.call, start)
        except BaseException:
            self._side.close()
            raise

    def call(self, function: Callable[[], Awaitable[T]], timeout: Duration | None, what: str) -> T:
        """Block until `function` has ended on the loop. Ctrl-C cancels it, and is then raised."""
        limit = math.inf if timeout is None else seconds(timeout, "timeout")
        #: What the call needs this thread to do, and then None when the call has ended.
        jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()

        async def bounded() -> T:
            IN_CALLERS_THREAD.set(functools.partial(self._in_thread, jobs.put))
            with trio.move_on_after(limit):
                return await function()
            raise TimeoutError(f"{what} took longer than its timeout, {limit:g} s")

        ended = threading.Event()

        def end() -> None:
            ended.set()
            jobs.put(None)

        def serve() -> None:
            while not ended.is_set():
                with contextlib.suppress(queue.Empty):
                    if job := jobs.get(timeout=SIGNAL_CHECK_SECONDS):
                        job()

        call = LoopCall(self._side.loop, bounded, end)
        try:
            serve()
        except BaseException:
            call.cancel()
            serve()
            raise
        if call.outcome is None:
            raise UsageError(f"The client was closed during {what}, which may have had its effect.")
        return call.outcome.unwrap()

    async def _in_thread(
        self, submit: Callable[[Callable[[], object]], None], function: Callable[[], T]
    ) -> T:
        done = trio.Event()
        result: outcome.Outcome[T] = outcome.Error(RuntimeError("the caller was interrupted"))

        def job() -> None:
            nonlocal result
            try:
                result = outcome.Value(function())
            except Exception as error:
                result = outcome.Error(error)
            finally:
                self._side.loop.call_soon(done.set)

        submit(job)
        with trio.CancelScope(shield=True):
            await done.wait()
        return result.unwrap()

    def start_soon(self, function: Callable[[], Awaitable[object]]) -> None:
        """Have `function` called, without waiting for it. A finalizer may use this."""
        if self.process == os.getpid():
            LoopCall(self._side.loop, function, tuple)

    def close(self, then: Callable[[], object]) -> None:
        self._then.callback(then)
        self._side.close()

    def join(self) -> None:
        self._side.join()


class Session:
    _close_store: Callable[[], object]

    def __init__(self, target: StoreLike, version: str | None) -> None:
        self._settings = Settings(version=version)
        if is_store_object(target):
            self.store, self._close_store = target, tuple
        else:
            self.store = open_store(target)
            self._close_store = self.store.close
        self._local = NoLocalRuns()
        self._lock = fork_safe(threading.Lock())
        self._loop: ClientLoop | None = None
        self._is_closed = False

    def loop(self) -> ClientLoop:
        """This process's loop, which is started if need be."""
        if isinstance(CURRENT.get(), WorkflowContext):
            raise misuse("Workflow code cannot use a client. Use it in a task, or call `spawn`.")
        with self._lock:
            if self._is_closed:
                raise UsageError("This client is closed. Use its runs inside its `with` block.")
            self._loop = self._own_loop() or ClientLoop(self.store, self._settings, self._local)
            return self._loop

    def _own_loop(self) -> ClientLoop | None:
        if self._loop is not None and self._loop.process != os.getpid():
            _inherited.append(self._loop)
            self._loop = None
        return self._loop

    def close(self) -> None:
        with self._lock:
            was_closed, self._is_closed = self._is_closed, True
            loop = self._own_loop()
        if loop is None:
            self._close_store()
            return
        if not was_closed:
            loop.close(self._close_store)
        loop.join()

    def abandon(self) -> None:
        """Nothing refers to the client any more. This may run in any thread, so it cannot wait."""
        if not self._is_closed and (loop := self._own_loop()):
            loop.close(self._close_store)
