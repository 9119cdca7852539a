"""Types for the parts of trio and anyio that tercet uses.

The two libraries have nearly the same interface, so code that must run on both trio and asyncio
holds one of the two modules as a `Library` and calls it directly. These protocols let mypy check
such code, and cost nothing at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, Protocol, Self, TypeAlias, TypeVarTuple, cast

import trio

Args = TypeVarTuple("Args")


class _EventStatistics(Protocol):
    @property
    def tasks_waiting(self) -> int: ...


class LoopEvent(Protocol):
    def set(self) -> None: ...
    def is_set(self) -> bool: ...
    async def wait(self) -> None: ...
    def statistics(self) -> _EventStatistics: ...


class CancelScope(Protocol):
    deadline: float
    shield: bool

    @property
    def cancel_called(self) -> bool: ...
    @property
    def cancelled_caught(self) -> bool: ...
    def cancel(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> bool: ...


class Lock(Protocol):
    async def acquire(self) -> None: ...
    def acquire_nowait(self) -> None: ...
    def release(self) -> None: ...
    async def __aenter__(self) -> object: ...
    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...


class Semaphore(Lock, Protocol):
    @property
    def value(self) -> int: ...


class Nursery(Protocol):
    """A trio nursery or an anyio task group."""

    @property
    def cancel_scope(self) -> CancelScope: ...
    async def start(
        self, function: Callable[..., Coroutine[Any, Any, object]], /, *args: object
    ) -> Any: ...
    def start_soon(
        self,
        function: Callable[[*Args], Coroutine[Any, Any, object]],
        /,
        *args: *Args,
        name: object = None,
    ) -> object: ...


class _LowLevel(Protocol):
    async def checkpoint(self) -> None: ...
    async def checkpoint_if_cancelled(self) -> None: ...
    async def cancel_shielded_checkpoint(self) -> None: ...


# Inside `Library`, the names of the classes above refer to its own methods.
_Event: TypeAlias = LoopEvent
_CancelScope: TypeAlias = CancelScope
_Lock: TypeAlias = Lock
_Semaphore: TypeAlias = Semaphore


class Library(Protocol):
    """The `trio` module or the `anyio` module."""

    @property
    def lowlevel(self) -> _LowLevel: ...
    def current_time(self) -> float: ...
    def current_effective_deadline(self) -> float: ...
    def Event(self) -> _Event: ...
    def Lock(self) -> _Lock: ...
    def Semaphore(self, initial_value: int, /) -> _Semaphore: ...
    def CancelScope(self, *, deadline: float = ..., shield: bool = ...) -> _CancelScope: ...
    def move_on_after(
        self, seconds: float, /, *, shield: bool = ...
    ) -> AbstractContextManager[_CancelScope, bool]: ...
    async def sleep(self, seconds: float, /) -> None: ...
    async def sleep_until(self, deadline: float, /) -> None: ...
    async def sleep_forever(self) -> None: ...


#: The cast is needed because mypy does not count the submodule `trio.lowlevel` as a member.
TRIO = cast(Library, trio)
