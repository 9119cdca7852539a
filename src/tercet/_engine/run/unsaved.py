"""What an engine had not been able to commit when it closed.

`tercet.run` and each call of a graph open an engine of their own, which a `StoreError` closes. The
run then keeps its owner, and a `LeaseKeeper` goes on trying to commit. If the application closes
the store, that has to stop, and the parts wait for the next engine in this process to load the run.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from tercet._engine.run.write_buffer import Part
from tercet.stores._protocol import Fence, RunRow, Store

#: By the store's URL and the run's id: the run's row as its owner had it, and the owner's parts.
_kept: dict[tuple[str, str], tuple[RunRow, list[Part]]] = {}


def keep(store: Store, row: RunRow, parts: list[Part]) -> Callable[[Store], None]:
    """Returns a function that commits the parts, unless the run has lost its owner."""
    parts = [part for part in parts if part.entries or part.operations]
    if parts and store.url is not None:
        _kept[store.url, row.id] = row, parts

    def commit(store: Store) -> None:
        while parts:
            batch = parts[0].batch(Fence(row.id, row.owner, row.epoch))
            if not parts[0].is_in(store, row.id) and store.write([batch]) != [None]:
                return
            del parts[0]
            if not parts:
                _kept.pop((store.url or "", row.id), None)

    return commit


def take(store: Store, row: RunRow) -> list[Part]:
    """The parts of a run that has just been claimed, unless it has had another owner since."""
    if not _kept or (found := _kept.pop((store.url or "", row.id), None)) is None:
        return []
    before, parts = found
    # The epoch grows by one when the run is freed, and by one when it is claimed.
    return [*parts] if (row.created, row.epoch) == (before.created, before.epoch + 2) else []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kept.clear)
