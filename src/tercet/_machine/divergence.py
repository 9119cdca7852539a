"""The error for code that no longer does what its journal recorded."""

from __future__ import annotations

from tercet._errors import NondeterminismError
from tercet._journal.commands import Command, Invocation
from tercet._journal.entries import Call

_EDITED = (
    "The workflow's code has changed since this run started. Put the old code back, or guard the "
    "change with `tercet.patched(...)`."
)
_CAUSES = (
    "something that differs between processes: the order of a set (use `sorted`), a global (use a "
    "task), a random value after a draw that is cached, or a memory address in a text such as "
    "`str(Cancelled)`"
)
_UNSTABLE = f"The arguments differ. Either the code has changed, or they depend on {_CAUSES}."
_SHOWN = (
    "The workflow's code is unchanged, but its emits or the ids of its questions differ from what "
    f"the run has shown. So they depend on {_CAUSES}. Any edit to the code lifts this check."
)
_NAMESAKE = (
    "The recorded call was to another function that has the same name. Give each its own with "
    "`name=...`, or if this one replaces the other, delete the other."
)


def side_by_side(recorded: Call | str, called: Command | str) -> str:
    """The lines that show a recorded call, the one that was made, and where they differ."""
    if isinstance(called, str):
        return f"  recorded: {recorded}\n  called:   {called}\n"
    lines = f"  recorded: {recorded}\n  called:   {called.record('')}\n"
    if _is_same_callee(recorded, called) and isinstance(recorded, Call):
        place = called.difference(recorded)
        lines += f"  first difference: {place}\n" if place else ""
    return lines


def diverged(
    run_id: str, seq: int, recorded: Call | str, called: Command | str, call_id: str, where: str
) -> NondeterminismError:
    if not _is_same_callee(recorded, called):
        cause = _EDITED
    elif isinstance(called, Invocation) and isinstance(recorded, Call):
        cause = _NAMESAKE if called.is_for_namesake(recorded) else _UNSTABLE
    else:
        cause = _UNSTABLE if call_id else _SHOWN
    branch, _, position = call_id.rpartition(":")
    place = f" (branch {branch}, call {position})" if call_id else ""
    return NondeterminismError(
        f"Run {run_id!r} does not replay at entry {seq}{place}.\n"
        f"{side_by_side(recorded, called)}"
        f"  at {where}\n"
        f"{cause} The journal is unchanged."
    )


def other_draws(run_id: str, seq: int, where: str) -> NondeterminismError:
    return NondeterminismError(
        f"Run {run_id!r} does not replay at entry {seq}: it has drawn more or fewer random values "
        "than it had the first time, so its ids and random numbers may not be the same.\n"
        f"  before {where}\n"
        "An edit may have added or removed a use of `random` or `uuid4`, also as a field's "
        "`default_factory`. Put the old code back, or guard the change with `tercet.patched(...)`. "
        "Or a function draws a value once and caches it, as with `functools.cache`. Call such a "
        "function in a task or on import. The journal is unchanged."
    )


def _is_same_callee(recorded: Call | str, called: Command | str) -> bool:
    if isinstance(recorded, str) or isinstance(called, str):
        return False
    return (recorded.kind, recorded.name) == (called.kind, called.name)
