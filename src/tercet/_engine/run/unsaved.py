"""What an engine had not been able to commit when it closed, kept for the next in this process.

`tercet.run` and each call of a graph open an engine of their own. Without this, a caller that tries
again after a `StoreError` would repeat the task whose result could not be written.
"""

from __future__ import annotations

import os

from tercet._engine.run.write_buffer import Part
from tercet.stores._protocol import RunRow, Store

#: By the store's URL and the run's id: the run's row as its owner had it, and the owner's parts.
_kept: dict[tuple[str, str], tuple[RunRow, list[Part]]] = {}


def keep(store: Store, row: RunRow, parts: list[Part]) -> None:
    parts = [part for part in parts if part.entries or part.operations]
    if parts and store.url is not None:
        _kept[store.url, row.id] = row, parts


def take(store: Store, row: RunRow) -> list[Part]:
    """The parts of a run that has just been claimed, unless it has had another owner since."""
    if not _kept or (found := _kept.pop((store.url or "", row.id), None)) is None:
        return []
    before, parts = found
    # The epoch grows by one when the run is freed, and by one when it is claimed.
    return parts if (row.created, row.epoch) == (before.created, before.epoch + 2) else []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kept.clear)
