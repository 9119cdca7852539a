"""Time, randomness and the other things that code asks of the run that it is in."""

from __future__ import annotations

import random as _random
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NoReturn

import trio

from tercet._dsl.context import CURRENT, Emit, Info, WorkflowContext, current, perform
from tercet._dsl.options import Duration, checked_name, seconds
from tercet._dsl.signatures import dump
from tercet._errors import InvalidArgument, UsageError
from tercet._journal import codec
from tercet._journal.commands import After, Restart, Wait
from tercet._journal.entries import REFUSED, Call
from tercet._machine.ambient import thread


def info() -> Info:
    """Which run this is, and in a task which attempt."""
    return current("tercet.info()").info()


def unix_time() -> float:
    if (ambient := thread.ambient) is not None:
        return ambient.clock()
    context = CURRENT.get()
    return time.time() if context is None else context.time()


def now() -> datetime:
    """The time in UTC. In a workflow it is the journal's, so it is the same in a replay."""
    return datetime.fromtimestamp(unix_time(), UTC)


def random() -> _random.Random:
    """A generator that gives the same numbers in a replay, and in each attempt of a task."""
    if (ambient := thread.ambient) is not None and ambient.is_reducers:
        return ambient.random()
    context = CURRENT.get()
    return _random.Random() if context is None else context.random()


def uuid4() -> uuid.UUID:
    """A random id, drawn from `tercet.random()`."""
    return uuid.UUID(int=random().getrandbits(128), version=4)


async def _sleep(until: After) -> None:
    context = CURRENT.get()
    if isinstance(context, WorkflowContext):
        await (trio.sleep_until if until.absolute else trio.sleep)(until.seconds)
    elif context is not None:
        await context.call(Wait("sleep", None, [until]))
    else:
        import anyio

        await anyio.sleep(max(0, until.seconds - time.time()) if until.absolute else until.seconds)


async def sleep(duration: Duration) -> None:
    """Sleep durably, in a workflow or a task."""
    await _sleep(After(seconds(duration)))


async def sleep_until(when: datetime | float) -> None:
    """Sleep durably until an aware datetime or a Unix time."""
    if isinstance(when, datetime):
        if when.utcoffset() is None:
            raise InvalidArgument(f"sleep_until needs a datetime with a time zone; got {when!r}")
        when = when.timestamp()
    await _sleep(After(seconds(when, "a Unix time"), absolute=True))


async def wait_until(predicate: Callable[[], object]) -> None:
    """Wait until a function of the code's own variables is true."""
    context = CURRENT.get()
    if isinstance(context, WorkflowContext):
        await context.machine.wait_until(predicate)
        return
    import anyio

    # Nothing tells us when a task's variables change.
    await anyio.sleep(0)
    while not predicate():
        await anyio.sleep(0.005)


def _workflow(what: str) -> WorkflowContext:
    context = current(what)
    if not isinstance(context, WorkflowContext):
        raise UsageError(f"{what} is for workflow code. A task's body is not replayed.")
    return context


def patched(change: str) -> bool:
    """Guard a change to a workflow that has runs under way.

    False if the run first got here before the change, and True otherwise. A run keeps its answer.
    """
    return _workflow("tercet.patched()").machine.patched(checked_name(change, "a patch's id"))


def mark_failure(name: str, error: Exception, *, refuses_result: bool = False) -> None:
    """Note that the workflow has met an error which no call raised.

    If that ends it, a retry goes back to here. With `refuses_result`, the retry repeats the call
    whose result the workflow has just been given.
    """
    machine = _workflow("A graph").machine
    if machine.is_live:
        fingerprint = codec.fingerprint(codec.dump_error(error))
        reference = REFUSED if refuses_result else ""
        machine.entry.calls.append(Call("", "failure", name, fingerprint, reference=reference))


def is_retried(name: str) -> bool:
    """Whether a retry has gone back to the failure with this name."""
    context = _workflow("A graph")
    may_be = not context.machine.is_live or name in context.shared.retried
    return may_be and context.machine.patched(f"retried {name}")


def note(value: object) -> None:
    """Keep a value in the current journal entry's `notes`, to be read without a replay."""
    machine = _workflow("tercet.note()").machine
    data = dump(value, Any, "a note")
    if machine.is_live:
        machine.entry.notes.append(data)


def emit(value: object) -> None:
    """Add a value to the run's stream. Does nothing in a replay, or outside any run."""
    if (context := CURRENT.get()) is not None:
        context.notify(Emit(dump(value, Any, "an emitted value")))


async def restart(*args: object, keep_history: bool = False) -> NoReturn:
    """Cancel the workflow, and start it again with these arguments and an empty journal.

    The run keeps its id, its stream and its unread messages. With `keep_history` the old
    entries stay in the store, though they are never replayed again.
    """
    arguments = dump([list(args), {}], Any, "an argument of restart")
    await perform(current("tercet.restart()"), Restart("", arguments, keep_history))
    raise AssertionError("a restart ends only in cancellation or an error")
