"""Keeps a batch that a store cannot apply from failing the other batches of the same write."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tercet._errors import StoreError
from tercet.stores._protocol import (
    Append,
    Batch,
    BatchesRejected,
    Consume,
    Create,
    Fence,
    Move,
    Publish,
    Refusal,
    SetAttributes,
    Take,
    Trim,
    Update,
)

_OWN_STATE = (Create, Fence, Append, Trim, Publish, Consume, Update, Take, Move, SetAttributes)


class Rejected(Exception):
    """The store is there, but cannot apply these batches together, and has applied none of them."""


def write_around_rejections(
    write: Callable[[Sequence[Batch]], Sequence[Refusal | None]],
    portions: Sequence[Sequence[Batch]],
) -> list[Refusal | None]:
    """Call `write` for each portion in order, and again for each half of one that is `Rejected`.

    A later batch for the same run as a rejected one fails too, or the run's journal would have a
    gap. A `StoreError` from `write` means that the store itself is in trouble, and ends the call.

    Raises:
        BatchesRejected: Some batches failed, but not all.
        StoreError: All batches failed.
    """
    refusals: list[Refusal | None] = []
    errors: dict[int, StoreError] = {}
    failed_runs: dict[str, StoreError] = {}

    def fail(batches: Sequence[Batch], error: StoreError) -> None:
        for batch in batches:
            errors[len(refusals)] = error
            refusals.append(None)
            failed_runs.update(dict.fromkeys(_runs_of(batch), error))

    todo = list(reversed(portions))
    while todo:
        portion = todo.pop()
        error = _first_error(portion, failed_runs) if failed_runs else None
        if error is None:
            try:
                refusals += write(portion)
                continue
            except Rejected as rejection:
                error = StoreError(*rejection.args)
            except StoreError as trouble:
                fail([batch for each in (portion, *reversed(todo)) for batch in each], trouble)
                break
        if half := len(portion) // 2:
            todo += [portion[half:], portion[:half]]
        else:
            fail(portion, error)
    if not errors:
        return refusals
    if len(errors) == len(refusals):
        raise errors[0]
    raise BatchesRejected([errors.get(n, refusal) for n, refusal in enumerate(refusals)])


def _first_error(batches: Sequence[Batch], errors: dict[str, StoreError]) -> StoreError | None:
    return next((errors[run] for each in batches for run in _runs_of(each) if run in errors), None)


def _runs_of(batch: Batch) -> list[str]:
    """The runs whose own state a batch writes. Posting a message to a run does not count."""
    return [
        op.row.id if isinstance(op, Create) else op.run
        for op in batch
        if isinstance(op, _OWN_STATE)
    ]
