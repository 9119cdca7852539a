"""The engine's end of work that is on an executor."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import socket
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ProcessPoolExecutor
from typing import Any, TypeVar

import anyio
import attrs

from tercet._dsl.bridge import call_in_thread
from tercet._dsl.loop import Flag
from tercet._engine.executors.dask_client import is_dask
from tercet._engine.executors.remote_side import RemoteCall, Say
from tercet._engine.executors.unix_transport import SocketListener, SocketTransport
from tercet._engine.storage.access import StoreAccess
from tercet._errors import InvalidArgument
from tercet._journal import codec
from tercet._journal.codec import Json

T = TypeVar("T")

#: How long an outcome waits for emitted values that were sent before it.
_LATE_EMITS = 5.0


class ExecutorRegistry:
    """What all of one engine's submissions share."""

    def __init__(self, access: StoreAccess, is_guest: bool) -> None:
        self.access = access
        #: Whether this engine is itself on an executor.
        self.is_guest = is_guest
        self.submissions: dict[str, Submission] = {}
        self._made: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._making = anyio.Lock()
        # One at a time, so that work reaches an executor in the order that it was asked for.
        self._submitting = anyio.CapacityLimiter(1)

    async def resolve(self, given: Any) -> Any:
        """The executor itself, where a function that makes one was given. None means here."""
        executor = given if hasattr(given, "submit") else await self._make(given)
        # A pool's process cannot use the pool, and would never end if it started another.
        return None if self.is_guest and isinstance(executor, ProcessPoolExecutor) else executor

    async def _make(self, given: Callable[[], Any]) -> Any:
        async with self._making:
            if given not in self._made:
                made = await _in_thread(given, None)
                if made is not None and not hasattr(made, "submit"):
                    raise InvalidArgument(f"{given!r} must return an executor; got {made!r}")
                self._made[given] = made
            return self._made[given]

    def add(self, key: str, submission: Submission) -> None:
        self.submissions[key] = submission

    def remove(self, key: str) -> None:
        del self.submissions[key]

    def discard(self, executor: object) -> None:
        """Forget an executor that has failed, so that the function that made it is called again."""
        for given in [given for given, made in self._made.items() if made is executor]:
            del self._made[given]

    @functools.cached_property
    def _listener(self) -> SocketListener:
        return SocketListener(self.access.loop, self.hear)

    async def submit(self, executor: Any, remote_call: RemoteCall) -> Future[str]:
        if is_dask(executor):
            from tercet._engine.executors import dask_transport as dask

            dask.make_way()
            hear = functools.partial(self.access.loop.call_soon, self.hear)
            future: Future[str] = contextvars.Context().run(
                dask.submit, executor, remote_call, hear
            )
            return future
        if hasattr(socket, "AF_UNIX"):
            transport = SocketTransport(self._listener.path, _is_near(executor))
            remote_call = attrs.evolve(remote_call, transport=transport)
        # A pool may fork here, and the new process must not be a copy of the event loop's thread.
        # The empty context keeps it from being taken for a process that a task has forked.
        submit: Callable[[], Future[str]] = functools.partial(
            contextvars.Context().run, executor.submit, remote_call
        )
        return await _in_thread(submit, self._submitting)

    def hear(self, message: Json, say: Say) -> None:
        key, emitted = message
        if (submission := self.submissions.get(key)) is None:
            say("stop")
        elif emitted is None:
            submission.greet(say)
        else:
            submission.take(*emitted)


def _is_near(executor: object) -> bool:
    """Whether its work is sure to say hello. Other executors may be on other machines."""
    return isinstance(executor, ProcessPoolExecutor) and hasattr(socket, "AF_UNIX")


async def _in_thread(function: Callable[[], T], limiter: anyio.CapacityLimiter | None) -> T:
    async with limiter or contextlib.nullcontext():
        return await call_in_thread(lambda: contextvars.Context().run(function))


class Submission:
    """One piece of work. It is used as a context manager, and leaving that stops the work."""

    def __init__(
        self,
        executors: ExecutorRegistry,
        executor: Any,
        name: str,
        may_begin: Callable[[bool], bool],
        emit: Callable[[Json], object] = lambda value: None,
    ) -> None:
        """`may_begin` is told whether the work has begun before, on a worker that has died."""
        self.has_begun = self.is_stopped = self._is_detached = False
        self._executors = executors
        self._executor = executor
        self._key = f"{name}-{executors.access.token(16)}"
        self._may_begin = may_begin
        self._emit = emit
        self._heard = 0
        self._say: Say | None = None
        self._future: Future[str] | None = None
        self._news = Flag(executors.access.loop)

    def __enter__(self) -> Submission:
        self._executors.add(self._key, self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._executors.remove(self._key)
        self.stop()
        if self._future is not None and not self._is_detached:
            self._future.cancel()

    async def send(self, work: Callable[..., tuple[str, Json]], pickled: list[bytes]) -> None:
        executors = self._executors
        try:
            self._future = await executors.submit(
                self._executor, RemoteCall(self._key, work, pickled)
            )
        except Exception:
            executors.discard(self._executor)
            raise
        self._future.add_done_callback(lambda _: executors.access.loop.call_soon(self._news.set))

    def greet(self, say: Say) -> None:
        if self.is_stopped or not self._may_begin(self.has_begun):
            say("stop")
            return
        self.has_begun, self._say, self._heard = True, say, 0
        say("go")

    def take(self, value: Json) -> None:
        self._heard += 1
        self._emit(value)
        self._news.set()

    def stop(self) -> None:
        """Ask the work to end. Work that has not begun never will."""
        running = not (self.is_stopped or (self._future is not None and self._future.done()))
        self.is_stopped = True
        self._news.set()
        if running and self._say is not None:
            self._say("stop")

    def detach(self) -> Future[str] | None:
        """Stop the work. If it may be under way, return its future, which outlasts this."""
        self.stop()
        if self._future is None or self._is_called_off(self._future):
            return None
        self._is_detached = True
        return self._future

    def _is_called_off(self, future: Future[str]) -> bool:
        if not self.is_stopped or self.has_begun:
            return False
        return future.cancel() or _is_near(self._executor)

    async def outcome(self) -> tuple[str, Json]:
        """Wait for the work to end. It raises only if the executor itself has failed."""
        future = self._future
        assert future is not None
        while not future.done():
            if self._is_called_off(future):
                return "stopped", None
            await self._news.wait()
        try:
            kind, data, sent, unsent = codec.from_text(future.result())
        except Exception as error:
            self._executors.discard(self._executor)
            if isinstance(error, CancelledError):
                raise RuntimeError("the executor was shut down, or cancelled the work") from None
            raise
        with self._executors.access.loop.library.move_on_after(_LATE_EMITS):
            while self._heard < sent:
                await self._news.wait()
        for value in unsent:
            self._emit(value)
        return kind, data
