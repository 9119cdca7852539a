"""Following the code of one attempt: when it runs on the event loop, and whether it uses threads.

A *step* is what a coroutine does between two `await`s. The asyncio tasks that a step starts are
part of the attempt too. LangChain, for one, runs every async tool in such a task.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from tercet._dsl.context import CURRENT

T = TypeVar("T")

#: The coroutines with which asyncio and anyio wait for a function in a thread.
_THREAD_CALLS = ("to_thread", "run_sync_in_worker_thread")
#: The names of threads that stay alive when they have nothing to do begin with these.
_POOLS = ("asyncio_", "AnyIO", "ThreadPoolExecutor", "Trio", "tercet")


class Stepper:
    def __init__(self, around_step: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        #: The attempt's coroutines that are waiting for a function in a thread.
        self.in_threads: set[object] = set()
        #: Whether a thread may have worked for the attempt. An unrelated one can make this true.
        self.may_use_threads = False
        self._around_step = around_step
        self._context: object = CURRENT.get()
        self._started: set[threading.Thread] = set()
        self._has_abandoned = False

    async def run(self, body: Callable[[], Awaitable[T]]) -> T:
        try:
            result: T = await _InSteps(body(), self)
        finally:
            self._context = self
        return result

    def has_left_a_thread(self) -> bool:
        """Whether a thread may still be working for the attempt, which has ended."""
        own = (each for each in self._started if not each.name.startswith(_POOLS))
        return self._has_abandoned or any(each.is_alive() for each in own)

    def step(self, coroutine: Any, method: str, *args: Any) -> Any:
        """Call a coroutine's `send` or `throw`."""
        # A task may outlive the attempt, or be one that the engine has started for other work.
        if CURRENT.get() is not self._context:
            return getattr(coroutine, method)(*args)
        if coroutine in self.in_threads and method == "throw":
            self._has_abandoned |= isinstance(args[0], asyncio.CancelledError)
        with self._around_step(), self._adopting():
            self.in_threads.discard(coroutine)
            awaited = getattr(coroutine, method)(*args)
            if _awaits_thread(coroutine, awaited):
                self.in_threads.add(coroutine)
                self.may_use_threads = True
        return awaited

    @contextlib.contextmanager
    def _adopting(self) -> Iterator[None]:
        """Follow the tasks, and note the threads, that start during this block."""
        loop, threads = asyncio.get_running_loop(), threading.enumerate()
        factory: Any = loop.get_task_factory()

        def start(loop: Any, coroutine: Any, /, **options: Any) -> Any:
            own = _InSteps(coroutine, self)
            if factory is None:
                return asyncio.Task(own, loop=loop, **options)
            return factory(loop, own, **options)

        loop.set_task_factory(start)
        try:
            yield
        finally:
            if loop.get_task_factory() is start:
                loop.set_task_factory(factory)
            self._started |= set(threading.enumerate()).difference(threads)
            self.may_use_threads |= bool(self._started)


class _InSteps(Coroutine[Any, Any, Any]):
    """Has its coroutine's attributes too, by which anyio and the engine see what it waits for."""

    def __init__(self, coroutine: Any, stepper: Stepper) -> None:
        self._coroutine = coroutine
        self._stepper = stepper

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    def __await__(self) -> Any:
        return self

    def send(self, value: Any = None) -> Any:
        return self._stepper.step(self._coroutine, "send", value)

    __next__ = send

    def throw(self, *args: Any) -> Any:
        return self._stepper.step(self._coroutine, "throw", *args)

    def close(self) -> None:
        self._coroutine.close()


def _awaits_thread(coroutine: Any, future: object) -> bool:
    names = []
    while hasattr(coroutine, "cr_await"):
        names.append(coroutine.__name__)
        coroutine = coroutine.cr_await
    # The future from `loop.run_in_executor` differs from others only in its callback.
    is_executors = type(future) is asyncio.Future and "_chain_future" in repr(future)
    return any(name in _THREAD_CALLS for name in names) or (
        is_executors and "getaddrinfo" not in names
    )
