"""Reading a run's journal from the store."""

from __future__ import annotations

from typing import Any

import attrs

from tercet._dsl.workflows import Workflow
from tercet._engine.state.messages import RunDetail, check_imported
from tercet._engine.state.run_state import checked_bind, not_found, since_restart
from tercet._engine.state.series_fork import call_document, copying
from tercet._engine.storage.access import StoreAccess
from tercet._journal.entries import Entry, Origin, check_whole, unseal, unseal_all
from tercet.stores._paging import pages
from tercet.stores._protocol import Append, Create, Operation, Page, Put, RunRow, Store


def read_journal(store: Store, run_id: str, whole: bool = False) -> tuple[RunRow, list[Entry]]:
    """A run's entries since its last restart or, if `whole`, all that are kept. It blocks."""
    row = store.get([run_id]).get(run_id)
    page = store.read(run_id, entries=0 if whole or row is None else RunDetail.of(row).start)
    if page is None:
        raise not_found(run_id)
    check_imported(page.row)
    entries = unseal_all(run_id, page.entries)
    return page.row, entries if whole else since_restart(entries)


def with_series(
    store: Store, source: RunRow, entries: list[Entry], forking: list[Operation]
) -> list[Operation]:
    """Add what the fork of a run in a series needs to the batch that creates it. It blocks."""
    create, append, *_ = forking
    assert isinstance(create, Create) and isinstance(append, Append)
    fork, batch = create.row, []
    for row in reversed(store.runs(key=source.key, after=source.id)):
        batch += copying(*read_journal(store, row.id, whole=True), fork.group, fork.created)
    if before_restart := [each for each in entries if each.seq < append.seq]:
        batch += copying(source, before_restart, fork.group, fork.created)
    described = [
        Put(call_document(fork.id), each.text, run=fork.id)
        for each in store.documents(call_document(source.id))
        if each.run == source.id
    ]
    return [*batch, *forking, *described]


async def load_journal(
    access: StoreAccess, row: RunRow, start: int
) -> tuple[Page | None, list[Entry]]:
    """A run's row and inbox, and its entries since its last restart. Other runs go on meanwhile."""
    reader = pages(access.store, row.id, entries=start, messages=0)
    entries: list[Entry] = []

    def read_page() -> Page | None:
        if (page := next(reader, None)) is not None and page.row.epoch == row.epoch:
            entries.extend(unseal(row.id, seq, text) for seq, text in page.entries)
            return attrs.evolve(page, entries=())
        return None

    # Most journals are one small page, which is not worth a thread.
    page = await access.read(read_page)
    while page is not None and page.cut:
        page = await access.call(read_page)
    return page, since_restart(check_whole(row.id, entries)) if page else []


async def bind(
    access: StoreAccess, workflow: Workflow[..., Any], row: RunRow, origin: Origin
) -> Any:
    """The `main` of a run's own machine."""
    if workflow._hooks.prepare is None:
        return checked_bind(workflow, row.id, origin)
    return await access.glance(checked_bind, workflow, row.id, origin, access.store, row)
