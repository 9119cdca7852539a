"""Schedules in the store. Each is a `VersionedValue`.

Whoever starts a schedule's run changes the schedule in the same batch. So of several who decide
from the same version, only one starts anything, and a crash leaves no run that is not recorded.
"""

from __future__ import annotations

import contextlib

from tercet._dsl.options import checked_name
from tercet._engine.state.schedule import StoredSchedule
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.versioned_value import VersionedValue, values_in
from tercet._errors import JournalError
from tercet.stores._protocol import LIVE, Batch, Put, RunRow, Store

KIND = "schedule"
#: A document that changes when someone changes when a schedule is due. It is all that workers poll.
STAMP = "schedules"


def all_schedules(store: Store) -> list[VersionedValue]:
    return values_in(store.documents(f"{KIND}/"))


async def find_schedule(access: StoreAccess, name: str) -> VersionedValue:
    checked_name(name, "a schedule's name")
    return await VersionedValue.absent(access, KIND, name).reread(access)


async def announce(
    access: StoreAccess, stored_value: VersionedValue, schedule: StoredSchedule | None
) -> bool:
    """Replace or remove a schedule, and tell the workers. False if it has changed meanwhile."""
    _, batch = stored_value.change(access, schedule and schedule.dump())
    await access.wait_for_application()
    return await access.write([*batch, Put(STAMP, "")]) is None


async def run_in_the_way(access: StoreAccess, schedule: StoredSchedule) -> RunRow | None:
    """The live run because of which the schedule is to skip its next one."""
    if schedule.overlap != "skip":
        return None
    rows = await access.read(access.store.runs, key=schedule.key, statuses=LIVE, limit=1)
    if not rows and schedule.last_run is not None:
        # It has no key if it was started while the policy was "allow".
        rows = [*(await access.read(access.store.get, [schedule.last_run])).values()]
    return next((row for row in rows if row.status in LIVE), None)


def is_bookkeeping(name: str) -> bool:
    """Whether `restoring` writes the document with this name anew, so that it needs no copy."""
    return name == STAMP or (name.startswith(f"{KIND}/") and name.endswith("/"))


def is_schedule(name: str) -> bool:
    """Whether the document with this name is a schedule."""
    return name.startswith(f"{KIND}/") and not is_bookkeeping(name)


def restoring(put: Put) -> tuple[str, Batch] | None:
    """If this adds another store's schedule: a description of it, and the whole batch for that.

    The batch is refused if the store has a schedule with the same name.
    """
    if not put.name.startswith(f"{KIND}/"):
        return None
    what = f"document {put.name}"
    with contextlib.suppress(JournalError):
        what = f"schedule {StoredSchedule.load(put.text or '').name}"
    folder = put.name[: put.name.rindex("/") + 1]
    return what, [Put(folder, "", 0), put, Put(STAMP, "")]
