"""`gather` and `race`: nurseries for the two commonest cases."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable
from typing import Any, NoReturn, TypeVar

import trio

from tercet._dsl.options import check_count
from tercet._dsl.primitives import Nursery
from tercet._errors import InvalidArgument
from tercet._journal.codec import safe_repr

A = TypeVar("A")
_NOTED = 10


def reraise(error: BaseException) -> NoReturn:
    """Raise an exception without making whatever is being handled its context."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context


def in_trio() -> bool:
    try:
        trio.lowlevel.current_task()
    except RuntimeError:
        return False
    return True


def shielded() -> contextlib.AbstractContextManager[object]:
    if in_trio():
        return trio.CancelScope(shield=True)
    import anyio

    return anyio.CancelScope(shield=True)


@contextlib.asynccontextmanager
async def open_group(first_only: bool = False) -> AsyncIterator[Nursery]:
    """A nursery on either backend, which raises a lone exception bare.

    Under trio it is trio's own, so that a new anyio cannot change how workflows are scheduled.
    With `first_only`, the first of several failures is raised, and the others become its notes:
    how many calls fail before they are cancelled is luck, and must not decide what is caught.
    """
    manager: contextlib.AbstractAsyncContextManager[Nursery]
    if in_trio():
        manager = trio.open_nursery()
    else:
        import anyio

        manager = anyio.create_task_group()
    try:
        async with manager as group:
            yield group
    except BaseExceptionGroup as errors:
        first, *others = errors.exceptions
        if others and not (first_only and isinstance(errors, ExceptionGroup)):
            raise
        for other in others[:_NOTED]:
            first.add_note(f"Another call failed too: {safe_repr(other)}")
        reraise(first)


def _checked(calls: tuple[Awaitable[A], ...], what: str) -> tuple[Awaitable[A], ...]:
    for call in calls:
        if not isinstance(call, Awaitable):
            raise TypeError(
                f"{what} takes calls, as in {what}(fetch(a), fetch(b)) or {what}(*calls); "
                f"got {type(call).__name__}"
            )
    return calls


def _discard(calls: Iterable[object]) -> None:
    """Keep calls that never started from warning that they were never awaited."""
    for call in calls:
        if isinstance(call, Coroutine):
            call.close()


async def gather(*calls: Awaitable[A], limit: int | None = None) -> list[A]:
    """Await several calls concurrently, and return a list of their results in order.

    If a call fails, the others are cancelled and its exception is raised as it is, not in an
    `ExceptionGroup`. Other failures are added to that exception as notes.

    Args:
        *calls: Awaitables, such as `fetch(url)`.
        limit: The most calls to have under way at once. By default all start together.

    Example::

        @tercet.task
        async def square(number: int) -> int:
            return number * number

        @tercet.workflow
        async def squares() -> list[int]:
            return await tercet.gather(*(square(n) for n in range(4)), limit=2)

        assert tercet.run(squares) == [0, 1, 4, 9]
    """
    results: list[Any] = [None] * len(calls)
    queue = enumerate(calls)

    async def work(index: int, call: Awaitable[Any]) -> None:
        results[index] = await call
        if limit is not None:
            for later, call in queue:
                results[later] = await call

    try:
        _checked(calls, "gather")
        if limit is not None:
            check_count(limit, "gather's limit")
        async with open_group(first_only=True) as group:
            for _ in calls[:limit]:
                group.start_soon(work, *next(queue))
    finally:
        _discard(calls)
    return results


async def race(*calls: Awaitable[A]) -> A:
    """Await several calls concurrently, and return the result of the first to finish.

    The other calls are cancelled. If the first to finish raises an exception, so does `race`.

    Args:
        *calls: Awaitables, such as `fetch(url)`.

    Raises:
        InvalidArgument: There are no calls.
    """
    if not calls:
        raise InvalidArgument("race needs at least one call")
    results: list[A] = []
    errors: list[Exception] = []

    async def run(call: Awaitable[A]) -> None:
        try:
            results.append(await call)
        except Exception as error:
            if not results:
                errors.append(error)
        group.cancel_scope.cancel()

    try:
        _checked(calls, "race")
        async with open_group() as group:
            for call in calls:
                group.start_soon(run, call)
    finally:
        _discard(calls)
    if errors:
        reraise(errors[0])
    return results[0]
