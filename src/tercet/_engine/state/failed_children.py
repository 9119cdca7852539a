"""Retrying a run that failed because a child which its workflow code awaited did.

The parent's journal says how the child ended, so a plain retry would meet the same error. If the
child has been retried since, and the parent had only just looked at its end, that entry is made
void and the parent waits for the child again. Any other such retry is refused.
"""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from tercet._dsl.children import cancellation
from tercet._errors import UsageError
from tercet._journal import codec, rewind
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind
from tercet._journal.payloads import ChildEnded, Received, Spawned
from tercet.stores._protocol import RunRow, Status


def to_blame(row: RunRow, entries: list[Entry]) -> dict[str, Entry]:
    """By id, the `CHILD_ENDED` entry of each child whose error helped to end the run."""
    if row.status is not Status.FAILED or row.in_series:
        return {}
    standing, error = rewind.standing(entries), entries[-1].data
    ends = {ChildEnded(*it.data).run_id: it for it in standing if it.kind is Kind.CHILD_ENDED}
    if not ends:
        return {}
    void, leaves = set(rewind.before_failure(standing, "", error).void), codec.error_leaves(error)
    # A spawn that is made void, or that a task makes, is repeated along with what led to it.
    return {
        child: ends[child]
        for child, spawn in _spawns(standing).items()
        if child in ends and spawn.seq not in void and rewind.machine_of(spawn) == ""
        if (raised := _error_of(ChildEnded(*ends[child].data))) is not None
        if any(codec.same_error(raised, leaf) for leaf in leaves)
    }


def awaiting_again(
    row: RunRow, entries: list[Entry], plan: rewind.Rewind, children: Mapping[str, RunRow]
) -> rewind.Rewind:
    """Extend a retry's plan. `children` has the rows of those `to_blame` that still exist."""
    if not (blamed := to_blame(row, entries)):
        return plan
    standing = rewind.standing(entries)
    child, end = min(blamed.items(), key=lambda each: each[1].seq)
    spawns = _spawns(standing)
    ends = {ChildEnded(*it.data).run_id: it.seq for it in standing if it.kind is Kind.CHILD_ENDED}
    fork_at = spawns[child].seq - 1
    for other, spawn in reversed(spawns.items()):
        if spawn.seq <= fork_at < ends.get(other, entries[-1].seq):
            fork_at = spawn.seq - 1
    refusal = f"Run {row.id!r} would fail again, because of how its child {child!r} ended."
    cure = (
        f"`run.fork(at={fork_at})` to start a new run that spawns the child again, or `run.fork()` "
        "if the code now handles the error."
    )
    seen = [it for it in standing if it.kind is Kind.RECEIVED and it.seq > end.seq]
    status = children[child].status if child in children else Status.CANCELLED
    # The run's failure has cancelled its children that had not ended.
    if (
        status is Status.CANCELLED
        or any(it not in ends and not Spawned(*spawns[it].data).detached for it in spawns)
        or any(it.seq not in plan.void or Received(*it.data).messages for it in seen)
    ):
        raise UsageError(f"{refusal} Use {cure}")
    if status is Status.FAILED:
        raise UsageError(f"{refusal} Retry that child first, and then this run. Or use {cure}")
    forgotten = {it.seq for it in [*blamed.values(), *seen]}
    carry = [seq for seq in plan.carry if seq not in forgotten]
    return attrs.evolve(plan, void=sorted({*plan.void, *forgotten}), carry=carry)


def _spawns(entries: list[Entry]) -> dict[str, Entry]:
    return {Spawned(*it.data).run_id: it for it in entries if it.kind is Kind.SPAWNED}


def _error_of(ended: ChildEnded) -> Json:
    if ended.kind == Kind.CANCELLED:
        return codec.dump_error(cancellation(ended.run_id, ended.data))
    return ended.data if ended.kind == Kind.FAILED else None
