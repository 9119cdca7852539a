"""`@task`: a function whose outcome is journaled, so that it may do anything."""

from __future__ import annotations

import contextvars
import copy
import functools
import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

import sniffio

from tercet._dsl.concurrency import UNLIMITED
from tercet._dsl.context import BRIDGE, CURRENT, FORKED, perform, refuse_if_forked, run_variable
from tercet._dsl.identity import home_of, is_namesake, register
from tercet._dsl.options import (
    Backend,
    Duration,
    Limit,
    Retry,
    check_choice,
    check_executor,
    checked_name,
    seconds,
)
from tercet._dsl.signatures import Signature, is_async, name_of
from tercet._errors import CodecError, InvalidArgument, LimitExceeded, UsageError
from tercet._journal import codec
from tercet._journal.commands import RunTask

P = ParamSpec("P")
R = TypeVar("R")

#: While the body of a `def` entrypoint runs: turns a task call into a promise.
PROMISE: contextvars.ContextVar[Callable[..., Any] | None] = run_variable("tercet promise")


class TaskOptions(TypedDict, total=False):
    #: What the journal calls it. The default is the function's name.
    name: str
    retry: Retry | None
    #: For each attempt. One that takes longer is cancelled, and raises `TaskTimeout`.
    timeout: Duration | None
    #: If False, arguments go by reference: they are not copied, nor compared in a replay.
    check_args: bool
    #: After a crash, raise `TaskInterrupted` rather than run again.
    at_most_once: bool
    #: Let a cancelled `def` task's thread run on unwatched, rather than wait for it.
    abandon_on_cancel: bool
    #: The event loop that the body needs, if the engine's may be the other one.
    backend: Backend | None
    limit: Limit | None
    #: Where the body runs: a `concurrent.futures.Executor`, a Dask client, or a function for one.
    executor: Any
    #: Calls from one workflow that share a key share the record of their bodies' durable calls.
    key: str | None


class Task(Generic[P, R]):
    """A function decorated with `@task`. Its options are its attributes."""

    name: str
    retry: Retry | None = None
    timeout: float | None = None
    check_args = True
    at_most_once = False
    abandon_on_cancel = False
    backend: Backend | None = None
    limit: Limit | None = None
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
        functools.update_wrapper(self, function, updated=())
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
            raise InvalidArgument(f"limit takes a Limit(name, concurrent=...); got {self.limit!r}")
        if self.key is not None:
            checked_name(self.key, "a task's key")
        register(self)

    def options(self, **options: Unpack[TaskOptions]) -> Task[P, R]:
        """The same task with other options."""
        variant = copy.copy(self)
        variant._configure(options)
        if variant.name != self.name:
            variant._signature = self._signature.renamed(f"task {variant.name!r}")
        return variant

    def _keyed(self, key: str, limit: Limit | None) -> Task[P, R]:
        """`options`, without its checks, for a caller that varies these at every step."""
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
            if FORKED.get() and not _in_event_loop():
                refuse_if_forked(
                    f"Task {self.name!r}",
                    "Call a plain function there. To run a task in another process, give it an "
                    "executor: @task(executor=...).",
                )
            result = self._call(args, kwargs)
        return result  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<task {self.name}>"

    async def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        context = CURRENT.get()
        if context is None or context.shared.bare:
            return await self._run_bare(args, kwargs)
        if not self.check_args:
            command = RunTask(self.name, None, self, (args, kwargs))
        elif not kwargs and codec.are_plain(args):
            # They cannot change, so the body needs no copy.
            command = RunTask(self.name, [list(args), {}], self, (args, kwargs))
        else:
            try:
                arguments = codec.dump([list(args), kwargs], Any, context.shared.secrecy)
                command = RunTask(self.name, arguments, self)
            except (CodecError, LimitExceeded) as error:
                raise type(error)(
                    f"an argument of task {self.name!r} cannot be stored: {error}\n"
                    "Pass plain data, or use @task(check_args=False) to pass it by reference."
                ) from None
        return await perform(context, command, self._signature.returns)

    async def _run_bare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._is_async and self.backend in (None, sniffio.current_async_library()):
            return await self.function(*args, **kwargs)
        import anyio.from_thread
        import anyio.to_thread

        async def on_the_loop(call: Callable[[], Awaitable[Any]]) -> Any:
            BRIDGE.set(None)
            return await call()

        def body() -> list[Any]:
            call = functools.partial(self.function, *args, **kwargs)
            if self._is_async and self.backend is not None:
                return [anyio.run(call, backend=self.backend)]
            BRIDGE.set(lambda call: anyio.from_thread.run(on_the_loop, call))
            return [call()]

        # A shared limiter could fill up with callers of nested tasks.
        (result,) = await anyio.to_thread.run_sync(
            body,
            abandon_on_cancel=self.abandon_on_cancel or self._is_async,
            limiter=UNLIMITED,
        )
        return await result if isinstance(result, types.CoroutineType) else result


def blocking_bridge() -> Callable[[Callable[[], Awaitable[Any]]], Any] | None:
    """The bridge of the `def` task that this code is in, unless it runs a loop of its own."""
    bridge = BRIDGE.get()
    return None if bridge is None or _in_event_loop() else bridge


def _in_event_loop() -> bool:
    try:
        sniffio.current_async_library()
    except sniffio.AsyncLibraryNotFoundError:
        return False
    return True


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

    An `async def` runs on the engine's loop, and a `def` in a thread. Calling it gives an
    awaitable, except in a `def` task, where the call blocks and returns the value.
    """
    if function is None:
        return functools.partial(Task, **options)
    return Task(function, **options)


def from_thread(function: Callable[..., Awaitable[R]], *args: Any) -> R:
    """From a `def` task, make a durable call such as `from_thread(channel.receive)`."""
    if (bridge := blocking_bridge()) is None:
        refuse_if_forked("tercet.from_thread")
        raise UsageError(
            "tercet.from_thread is for the thread of a `def` task. In async code, use `await`."
        )
    result: R = bridge(functools.partial(function, *args))
    return result
