"""Deleting a series, whatever state its runs are in. No workflow's code is needed."""

from __future__ import annotations

from tercet._engine.client.client import Engine
from tercet._engine.client.run import Run
from tercet._engine.state import batches
from tercet._engine.state.messages import SUPERSEDED, InboxMessage, RunDetail
from tercet._engine.worker.settings import GRACE
from tercet._errors import RunBusy, RunNotFound
from tercet.stores._protocol import LIVE, ExpectMail, RunRow, Store


def _live_runs(store: Store, key: str) -> list[RunRow]:
    """Those of the series, newest first, and then their descendants."""
    rows = store.runs(key=key)
    for row in rows:
        rows += store.runs(parent=row.id)
    return [row for row in rows if row.status in LIVE]


async def delete_series(client: Engine, key: str) -> None:
    """End the live runs, and purge the group. Only those that are executing do any clean-up."""
    access, store = client._access, client._access.store
    await access.wait_for_application()
    with client._worker.callers, access.loop.library.move_on_after(GRACE):
        while True:
            await access.call(store.purge, access.clock() + 1e9, key)
            if not await access.read(store.runs, key=key, limit=1):
                return
            for row in await access.call(_live_runs, store, key):
                try:
                    await _end(client, row)
                except RunNotFound:
                    break
    raise RunBusy(
        f"A task that cannot be interrupted is still under way after {GRACE:g} s. Its run has been "
        "cancelled, so try again when that task has ended."
    )


async def _end(client: Engine, row: RunRow) -> None:
    access, has_asked = client._access, False
    run: Run[object] = Run(client, row)
    with client._watcher.watch(row.id) as watch:
        while (page := await run._read(entries=-1)).row.status in LIVE:
            row, now = page.row, access.clock()
            detail = RunDetail.of(row)
            if row.owner is None or row.epoch == 0 or (detail.resting and row.seen == row.mail):
                entries = await run._readable_entries()
                ending = batches.cancelling(row, page.entries[0][0], entries, now)
                await client._write([ExpectMail(row.id, row.mail), *ending], row.id)
            elif not has_asked:
                has_asked = True
                cancel = InboxMessage("cancel", now, value=SUPERSEDED).post(row.id)
                await client._write([cancel], row.id)
            else:
                await watch.wait()
