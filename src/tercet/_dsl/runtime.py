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
    """Return an `Info` about the run, and the task if any, that this code is in.

    Raises:
        UsageError: The code is not in a run.
    """
    return current("tercet.info()").info()


def unix_time() -> float:
    if (ambient := thread.ambient) is not None:
        return ambient.clock()
    context = CURRENT.get()
    return time.time() if context is None else context.time()


def now() -> datetime:
    """Return the current time as a `datetime` in UTC.

    In workflow code this is the time that the journal recorded, so it is the same in a replay, and
    does not move between awaits. Elsewhere it is the real time.
    """
    return datetime.fromtimestamp(unix_time(), UTC)


def random() -> _random.Random:
    """Return a `random.Random` that gives the same numbers in a replay and in each task attempt.

    The numbers are not secret, since the seed is in the journal. Outside a run, this returns an
    ordinary new generator.
    """
    if (ambient := thread.ambient) is not None and ambient.is_reducers:
        return ambient.random()
    context = CURRENT.get()
    return _random.Random() if context is None else context.random()


def uuid4() -> uuid.UUID:
    """Return a UUID that is drawn from `tercet.random()`, and so is the same in a replay."""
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
    """Sleep durably: after a crash, the sleep still ends at its original time.

    In workflow code this is the same as `trio.sleep`. It also works in a task, where `trio.sleep`
    is not durable. Outside a run it is an ordinary sleep.

    Args:
        duration: Seconds, or a `timedelta`.

    Raises:
        InvalidArgument: The duration is negative.
    """
    await _sleep(After(seconds(duration)))


async def sleep_until(when: datetime | float) -> None:
    """Sleep durably until a given time, as `sleep` does for a duration.

    Args:
        when: A `datetime` with a time zone, or a Unix time. A time in the past ends the sleep at
            once.

    Raises:
        InvalidArgument: The `datetime` has no time zone.
    """
    if isinstance(when, datetime):
        if when.utcoffset() is None:
            raise InvalidArgument(f"sleep_until needs a datetime with a time zone; got {when!r}")
        when = when.timestamp()
    await _sleep(After(seconds(when, "a Unix time"), absolute=True))


async def wait_until(predicate: Callable[[], object]) -> None:
    """Wait until a condition on your own variables is true.

    Args:
        predicate: A function with no arguments and no side effects. It is called again whenever
            other code may have changed the variables. In workflow code it must not read the clock,
            or the run is held. For a deadline, use `trio.move_on_after`.
    """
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
    """Return whether this run should take the new path of a change to its workflow.

    Put new calls under `if tercet.patched("some change"):` so that runs which have already passed
    that place still replay. The result is False in those runs, and True in all others.

    Args:
        change: An id for the change. A run always gets the same result for the same id.

    Raises:
        UsageError: It was called outside workflow code, such as in a task.
    """
    return _workflow("tercet.patched()").machine.patched(checked_name(change, "a patch's id"))


def marked(name: str) -> bool:
    """Like `patched`, for a choice that tercet's own workflow code makes."""
    return _workflow("A graph").machine.marked(name)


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
    return may_be and context.machine.marked(f"retried {name}")


def note(value: object) -> None:
    """Attach `value` to the current journal entry, where it can be read without a replay.

    It appears in `Entry.notes`, in the entries that `Run.history` returns.

    Raises:
        UsageError: It was called outside workflow code, such as in a task.
        CodecError: The value cannot be stored.
    """
    machine = _workflow("tercet.note()").machine
    data = dump(value, Any, "a note")
    if machine.is_live:
        machine.entry.notes.append(data)


def emit(value: object) -> None:
    """Add `value` to the run's stream, which `Run.stream` reads.

    Call it from a workflow, a task or a `def` task's thread. It does not block. In a replay, and
    outside any run, it does nothing.

    Raises:
        CodecError: The value cannot be stored.
    """
    if (context := CURRENT.get()) is not None:
        context.notify(Emit(dump(value, Any, "an emitted value")))


async def restart(*args: object, keep_history: bool = False, **kwargs: object) -> NoReturn:
    """Start the current run again with new arguments and an empty journal. This does not return.

    Use it in a run that goes on indefinitely, since a long journal takes long to replay. The
    workflow is cancelled first, and its clean-up runs. The run keeps its id, what it has emitted
    and its unread messages.

    Args:
        *args: The workflow's new arguments.
        keep_history: Keep the old entries in the store. They are not replayed.
        **kwargs: The workflow's new keyword arguments.

    Example::

        @tercet.workflow
        async def count_down(left: int) -> str:
            if left:
                await tercet.restart(left - 1)
            return "done"

        assert tercet.run(count_down, 3) == "done"
    """
    arguments = dump([list(args), kwargs], Any, "an argument of restart")
    await perform(current("tercet.restart()"), Restart("", arguments, keep_history))
    raise AssertionError("a restart ends only in cancellation or an error")
