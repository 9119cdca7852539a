"""`@task`: a function whose outcome is journaled, so that it may do anything."""

from __future__ import annotations

import contextvars
import copy
import functools
import inspect
import logging
import os
import sys
import types
from collections.abc import Awaitable, Callable, Coroutine
from threading import current_thread, main_thread
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

import sniffio
import trio

from tercet._dsl.attempts import ATTEMPT, Timeout, run_attempts
from tercet._dsl.bridge import ThreadBridge, _loop_is_running, call_with_bridge, run_until
from tercet._dsl.context import (
    BRIDGE,
    CURRENT,
    FORKED,
    Context,
    WorkflowContext,
    perform,
    refuse_if_forked,
    run_variable,
)
from tercet._dsl.handling import with_handled
from tercet._dsl.identity import home_of, is_namesake, register
from tercet._dsl.logs import log_failed_attempt
from tercet._dsl.loop import current_library
from tercet._dsl.options import (
    Backend,
    Duration,
    Limit,
    Limits,
    Retry,
    check_choice,
    check_executor,
    checked_limits,
    checked_name,
    retry_delay,
    seconds,
)
from tercet._dsl.signatures import FunctionLike, Signature, is_async, name_of
from tercet._errors import CodecError, InvalidArgument, LimitExceeded, TaskInterrupted, TaskTimeout
from tercet._journal import codec
from tercet._journal.commands import RunTask, RunTaskWithLists, digest
from tercet._machine.frames import misuse

_log = logging.getLogger("tercet")

P = ParamSpec("P")
R = TypeVar("R")

#: While the body of a `def` entrypoint runs: turns a task call into a promise.
PROMISE: contextvars.ContextVar[Callable[..., Any] | None] = run_variable("tercet promise")


class TaskOptions(TypedDict, total=False):
    """The keyword arguments of `task`, which describes them."""

    name: str
    retry: Retry | None
    timeout: Duration | None
    check_args: bool
    at_most_once: bool
    abandon_on_cancel: bool
    unload: bool
    backend: Backend | None
    limit: Limits
    executor: Any
    key: str | None


class Task(FunctionLike, Generic[P, R]):
    """A function that has been decorated with `@task`. Call it as you would the function.

    Its options are attributes: `name`, `retry`, `timeout`, `at_most_once`, `abandon_on_cancel`,
    `unload`, `check_args`, `backend`, `limit`, `executor` and `key`. See `task` for their meanings.
    """

    name: str
    retry: Retry | None = None
    timeout: float | None = None
    check_args = True
    at_most_once = False
    abandon_on_cancel = False
    unload = False
    backend: Backend | None = None
    limit: Limits = None
    executor: Any = None
    key: str | None = None
    _is_namesake = is_namesake

    def __init__(self, function: Callable[P, Any], **options: Unpack[TaskOptions]) -> None:
        if not callable(function):
            raise TypeError(
                f"@task takes options by keyword, as in @task(name=...); got {function!r}"
            )
        if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError(
                f"A task returns one value, and {name_of(function)} is a generator. To stream "
                "values, call `tercet.emit(value)` where it yields."
            )
        if isinstance(function, Task):
            raise TypeError(f"{function!r} is a task already. To vary it, use `.options(...)`.")
        self._wrap(function)
        self.function = function
        self.name = name_of(function)
        self._is_async = is_async(function)
        self._home = home_of(function)
        self._configure(options)
        self._signature = Signature(function, f"task {self.name!r}")

    def _configure(self, options: TaskOptions) -> None:
        for option, value in options.items():
            if option not in TaskOptions.__annotations__:
                known = ", ".join(TaskOptions.__annotations__)
                raise TypeError(f"a task has no option {option!r}. It has: {known}")
            setattr(self, option, value)
        checked_name(self.name, "a task's name")
        check_choice(self.backend, "a task's backend", None, "trio", "asyncio")
        check_executor(self.executor)
        if self.timeout is not None:
            self.timeout = seconds(self.timeout, "a task's timeout")
        if not isinstance(self.retry, Retry | None):
            raise InvalidArgument(f"retry takes a Retry(attempts=...); got {self.retry!r}")
        if not isinstance(self.limit, Limit | None):
            self.limit = checked_limits(self.limit) or None
        if self.key is not None:
            checked_name(self.key, "a task's key")
        register(self)

    def options(self, **options: Unpack[TaskOptions]) -> Task[P, R]:
        """Return a copy of the task with other `options`, which are those of `task`.

        For example, `await fetch.options(timeout=5)(url)` sets a timeout for one call.
        """
        variant = copy.copy(self)
        variant._configure(options)
        if variant.name != self.name:
            variant._signature = self._signature.renamed(f"task {variant.name!r}")
        return variant

    def _keyed(self, key: str, limit: Limit | None) -> Task[P, R]:
        """A copy with this key and limit. It skips the checks of `options`, for graphs' speed."""
        variant = self.__copy__()
        variant.key, variant.limit = key, limit
        return variant

    def __copy__(self) -> Task[P, R]:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        result: Any
        if (promise := PROMISE.get()) is not None:
            result = promise(self, args, kwargs)
        elif (bridge := blocking_bridge()) is not None:
            result = bridge(functools.partial(self._call, args, kwargs))
        else:
            if FORKED.get() and not _loop_is_running():
                refuse_if_forked(
                    f"Task {self.name!r}",
                    "Call a plain function there. To run a task in another process, give it an "
                    "executor: @task(executor=...).",
                )
            if not (self._is_async or _loop_is_running() or current_thread() is main_thread()):
                # A library has seen a plain function, and calls it in one of its worker threads.
                result = trio.run(self._call, args, kwargs)
            elif sys.exception() is None or isinstance(CURRENT.get(), WorkflowContext):
                result = self._call(args, kwargs)
            else:
                result = with_handled(CURRENT.get(), functools.partial(self._call, args, kwargs))
        return result  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<task {self.name}>"

    async def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        context = CURRENT.get()
        if context is None:
            return await self._run_bare(args, kwargs)
        if context.shared.bare:
            return await self._run_unjournaled(context, args, kwargs)
        if keys := self._signature.hidden_keys:
            context.shared.hide_keys(keys)
        if not self.check_args:
            command = RunTask(self.name, None, self, (args, kwargs))
        elif not kwargs and codec.are_plain(args):
            # Plain scalars are immutable, so the body needs no copy of them.
            command = RunTask(self.name, [list(args), {}], self, (args, kwargs))
        else:
            shared = context.shared
            try:
                arguments, known = shared.lists.dump([list(args), kwargs], shared.secrecy)
            except (CodecError, LimitExceeded) as error:
                raise type(error)(
                    f"an argument of task {self.name!r} cannot be stored: {error}\n"
                    "Pass plain data, or use @task(check_args=False) to pass it by reference."
                ) from None
            if known is None:
                command = RunTask(self.name, arguments, self)
            else:
                command = RunTaskWithLists(self.name, arguments, self, known=known)
        return await perform(context, command, self._signature.returns)

    def _timed_out(self) -> Exception:
        return TaskTimeout(f"task {self.name!r} took longer than its timeout, {self.timeout:g} s")

    def _retry_delay(self, key: str, attempt: int, error: BaseException) -> float | None:
        """The seconds to wait after this attempt has failed, or None if it was the last."""
        if self.retry and isinstance(error, Exception) and not isinstance(error, TaskInterrupted):
            try:
                return retry_delay(self.retry, attempt, error, key)
            except Exception:
                _log.exception("The retry predicate of task %r raised", self.name)
        return None

    async def _run_unjournaled(
        self, context: Context, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Run the function with its retries and timeout, in a graph that has no checkpointer."""
        if self.key is None:
            key = os.urandom(16).hex()
        else:
            key = digest(str(context.info().idempotency_key), self.name, self.key, size=16)

        async def attempt(number: int) -> Any:
            token = ATTEMPT.set((context, number, key))
            try:
                return await self._run_bare(args, kwargs)
            finally:
                ATTEMPT.reset(token)

        timeout, library = None, current_library()
        if self.timeout is not None:
            timeout = Timeout(self._timed_out, self.timeout, library)

        def delay_after(number: int, error: Exception) -> float | None:
            if (delay := self._retry_delay(key, number, error)) is not None:
                log_failed_attempt("", self.name, number, codec.dump_error(error), delay)
            return delay

        return await run_attempts(attempt, delay_after, timeout, library)

    async def _run_bare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], block_for: float = 0
    ) -> Any:
        """Just run the function, with no journal, retry, timeout or limit.

        `block_for` is for `call_with_bridge`.
        """
        if self._is_async and self.backend in (None, sniffio.current_async_library()):
            return await self.function(*args, **kwargs)

        async def on_the_loop(call: Callable[[], Awaitable[Any]]) -> Any:
            BRIDGE.set(None)
            return await call()

        def in_thread(bridge: ThreadBridge) -> Any:
            body = functools.partial(self.function, *args, **kwargs)
            if self._is_async and self.backend is not None:
                return run_until(body, bridge.wait_cancelled, self.backend)
            BRIDGE.set(lambda call: bridge.call(functools.partial(on_the_loop, call)))
            return body()

        abandons = self.abandon_on_cancel and not self._is_async
        result = await call_with_bridge(in_thread, abandons, block_for)
        return await result if isinstance(result, types.CoroutineType) else result


def blocking_bridge() -> Callable[[Callable[[], Awaitable[Any]]], Any] | None:
    """The `BRIDGE` of the enclosing `def` task, or None if this code runs an event loop itself."""
    bridge = BRIDGE.get()
    return None if bridge is None or _loop_is_running() else bridge


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


@overload
def task(
    function: Callable[P, Coroutine[Any, Any, R]], /, **options: Unpack[TaskOptions]
) -> Task[P, R]: ...
@overload
def task(function: Callable[P, R], /, **options: Unpack[TaskOptions]) -> Task[P, R]: ...
@overload
def task(**options: Unpack[TaskOptions]) -> _Decorator: ...
def task(function: Any = None, /, **options: Unpack[TaskOptions]) -> Any:
    """Make a function a durable step: once its outcome is committed, it never runs again.

    Use it as `@task` or `@task(...)`. A task may do anything, including I/O. If a crash cuts it
    short, it runs again, with the same `info().idempotency_key`. An `async def` runs on the
    engine's event loop, and a `def` in a thread.

    Calling a task gives an awaitable, except inside a `def` task, where the call blocks and returns
    the result. So does a call to a `def` task from any other worker thread. The call raises
    `CodecError` if an argument or the result cannot be stored. Outside a run, a call just runs the
    function.

    Args:
        function: The function to decorate.
        **options: Any of the keyword arguments below.

    Keyword Args:
        name: What the journal calls the task. The default is the function's name. Set it to keep
            the old name when you rename the function.
        retry: A `Retry`. By default a task that fails is not tried again.
        timeout: The time allowed for each attempt. A longer attempt is cancelled, and raises
            `TaskTimeout`.
        at_most_once: If a crash cuts an attempt short, raise `TaskInterrupted` instead of running
            the task again.
        abandon_on_cancel: When a `def` task is cancelled or times out, leave its thread running
            instead of waiting for it.
        unload: Let the run leave memory while the body does nothing but wait. The body then runs
            again from the top.
        check_args: If False, arguments are passed by reference. They may then be objects that
            cannot be stored, and a replay does not compare them.
        backend: `"trio"` or `"asyncio"`, if the function needs that event loop and the engine may
            be on the other.
        limit: A `Limit` on how many attempts run at once or start each second, or a list of them.
        executor: A `concurrent.futures.Executor` or a Dask client to run the function on, or a
            function that returns one.
        key: Calls of this task from one workflow that have the same key share an idempotency key,
            and the recorded results of the durable calls that they make.

    Example::

        @tercet.task(timeout=30)
        async def fetch(url: str) -> str:
            return f"the page at {url}"

        @tercet.workflow
        async def crawl() -> str:
            return await fetch("/home")

        assert tercet.run(crawl) == "the page at /home"
    """
    if function is None:
        return functools.partial(Task, **options)
    return Task(function, **options)


def from_thread(function: Callable[..., Awaitable[R]], *args: Any) -> R:
    """Make a durable async call from a `def` task, and block until it returns.

    For example, `from_thread(channel.receive)` or `from_thread(tercet.sleep, 60)`. Tasks and
    workflows do not need this: a `def` task calls them directly.

    Args:
        function: An async function.
        *args: Its arguments.

    Raises:
        UsageError: It was not called from the thread of a `def` task or node.
    """
    if (bridge := blocking_bridge()) is None:
        refuse_if_forked("tercet.from_thread")
        raise misuse(
            "tercet.from_thread is for the thread of a `def` task. In async code, use `await`."
        )
    result: R = bridge(functools.partial(function, *args))
    return result
