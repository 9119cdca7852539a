"""Replaying a stored run against the current code, without running a task or writing anything."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import attrs

from tercet._dsl.workflows import Workflow
from tercet._engine.state.run_state import RunState, checked_bind, secrecy_of, since_restart
from tercet._errors import CodecError, InvalidArgument, JournalError, NondeterminismError
from tercet._journal import codec
from tercet._journal.entries import ENDINGS, REWINDS, Entry, Kind, Origin
from tercet._machine import Machine

R = TypeVar("R")


@attrs.frozen
class Replay(Generic[R]):
    """The state that a workflow's code reached in a replay. `replay` returns one.

    Attributes:
        finished: Whether the workflow had ended. If it was cancelled, `result` and `error` are both
            None.
        result: What the workflow returned, or None.
        error: The exception that the workflow raised, or None.
        position: The `seq` of the last entry that was applied.
        stacks: For each branch that was still running, the frames of your code, outermost first.
    """

    finished: bool
    result: R | None
    error: BaseException | None
    position: int
    stacks: dict[str, traceback.StackSummary]


def replay_entries(
    workflow: Workflow[..., R],
    run_id: str,
    entries: list[Entry],
    until: int | None = None,
    stored: tuple[Any, ...] = (),
    pause: Callable[[Machine], object] | None = None,
) -> Replay[R]:
    """`stored` is the store and the run's row. `pause` is called while the frames are live."""
    first, last = entries[0].seq, entries[-1].seq
    if until is not None:
        if type(until) is not int or not first <= until <= last:
            raise InvalidArgument(f"Run {run_id!r} has entries {first} to {last}; got {until!r}.")
        entries = entries[: until - first + 1]
    entries = since_restart(entries)
    origin = Origin.load(run_id, entries[0].data)
    if origin.workflow not in (workflow.name, *(workflow._names_in(stored[0]) if stored else ())):
        raise InvalidArgument(
            f"Run {run_id!r} is of workflow {origin.workflow!r}, not of {workflow.name!r}."
        )
    main = checked_bind(workflow, run_id, origin, *stored)
    # An export is read into memory, and may have come from an encrypted store.
    is_original = stored and stored[0].medium != "memory"
    secrecy = secrecy_of(stored[0]) if is_original else codec.NOT_STORED
    state = RunState.begin(run_id, workflow, origin, main, secrecy)
    machine = state.root.machine
    try:
        for _ in state.strides(entries):
            pass
        if until is None or until == last:
            _check_ending(run_id, machine, entries)
            if machine.ending is None:
                _check_nested_errors(run_id, state)
        if pause is not None:
            pause(machine)
        ending = machine.ending
        kind = ending and ending.kind
        return Replay(
            finished=ending is not None or entries[-1].kind is Kind.CANCELLED,
            result=(
                codec.load(ending.value, workflow._signature.returns)
                if ending and kind is Kind.COMPLETED
                else None
            ),
            error=ending.value if ending and kind is Kind.FAILED else None,
            position=entries[-1].seq,
            stacks={
                branch: traceback.StackSummary.extract(iter(frames))
                for branch, frames in machine.frames().items()
            },
        )
    finally:
        machine.close()


def _check_nested_errors(run_id: str, state: RunState) -> None:
    """A task's body is not replayed, but when it runs again it meets the errors of its calls."""
    for records in state.call_records.scopes.values():
        for record in records.values():
            for entry in filter(None, [record.outcome, *record.entries]):
                try:
                    if entry.kind is Kind.RAISED:
                        codec.load_error(entry.data, exact=True)
                except CodecError as error:
                    raise NondeterminismError(
                        f"Run {run_id!r} cannot read the error at entry {entry.seq}: {error}"
                    ) from None


def _check_ending(run_id: str, machine: Machine, entries: list[Entry]) -> None:
    recorded = entries[-1].kind
    replayed = machine.ending and machine.ending.kind
    if recorded in ENDINGS:
        # A run that was held or had not started can be cancelled without running its code, so its
        # replay has no ending.
        asked = any(entry.kind is Kind.CANCEL_REQUESTED for entry in entries)
        if replayed is not recorded and (recorded is not Kind.CANCELLED or asked):
            if machine.entry is None:
                raise JournalError(f"the journal of run {run_id!r} ends without having started")
            raise machine.mismatch(f"the workflow {recorded}")
    elif replayed is Kind.FAILED and recorded not in REWINDS:
        raise machine.mismatch("the workflow going on")
