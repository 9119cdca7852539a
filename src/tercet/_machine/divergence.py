"""The error for code that no longer does what its journal recorded."""

from __future__ import annotations

from tercet._errors import NondeterminismError
from tercet._journal.entries import Call

_EDITED = (
    "The workflow's code has changed since this run started. Put the old code back, or guard the "
    "change with `tercet.patched(...)`."
)
_UNSTABLE = (
    "The arguments differ. Either the code has changed, or they depend on something that differs "
    "between processes: the order of a set (use `sorted`), the real clock (`tercet.now()`), "
    "`random` or `uuid` (`tercet.random()`, `tercet.uuid4()`), a global or a file (use a task), "
    "or a memory address in a text such as `str(Cancelled)`."
)


def diverged(
    run_id: str, seq: int, recorded: Call | str, called: Call | str, where: str
) -> NondeterminismError:
    calls = [side for side in (recorded, called) if isinstance(side, Call)]
    same_callee = len(calls) == 2 and calls[0][1:3] == calls[1][1:3]
    place = ""
    if calls:
        branch, _, position = calls[0].id.rpartition(":")
        place = f" (branch {branch}, call {position})"
    return NondeterminismError(
        f"Run {run_id!r} does not replay at entry {seq}{place}.\n"
        f"  recorded: {recorded}\n"
        f"  called:   {called}\n"
        f"  at {where}\n"
        f"{_UNSTABLE if same_callee else _EDITED} The journal is unchanged."
    )
