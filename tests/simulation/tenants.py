"""A workflow whose runs and tasks wait for limits, and checks that the limits hold."""

import trio

import tercet
from tercet import Limit
from tercet._dsl.context import CURRENT
from tercet._journal.entries import Kind, unseal
from tercet.stores._protocol import LIVE
from tests.simulation import programs

RUNS_PER_TENANT, TASKS_PER_TENANT, TASKS_IN_ALL = 3, 1, 2


def _tenant(tenant, *rest):
    return tenant


def _check_tasks(world, tenant):
    rows = world.store.get({run for run, *_ in world.at_work})
    # Nothing can stop the tasks of a worker that has yet to learn of its loss.
    tenants = [it for run, epoch, it, _ in world.at_work if rows[run].epoch == epoch]
    if len(tenants) > TASKS_IN_ALL or tenants.count(tenant) > TASKS_PER_TENANT:
        world.broken("limits", f"too many tasks are at work: {world.at_work}")


def _check_runs(world, tenant):
    begun = []
    for row in world.store.runs(statuses=LIVE, prefix=f"{tenant}."):
        [last] = world.store.read(row.id, entries=-1).entries
        is_waiting = unseal(row.id, *last).kind in (Kind.CREATED, Kind.RETRIED)
        if not is_waiting and row.id not in world.cancelled:
            begun.append(row.id)
    if len(begun) > RUNS_PER_TENANT:
        world.broken("limits", f"too many runs are live: {begun}")


@tercet.task(
    limit=[
        Limit("tenant", concurrent=TASKS_PER_TENANT, key=_tenant),
        Limit("all", concurrent=TASKS_IN_ALL, per_second=4),
    ]
)
async def serve(tenant: str, seconds: float, is_fatal: bool) -> None:
    world, row = programs.world, CURRENT.get().task_call.owner.row
    world.at_work.append(mine := (row.id, row.epoch, tenant, object()))
    try:
        _check_tasks(world, tenant)
        _check_runs(world, tenant)
        await trio.sleep(seconds)
    finally:
        world.at_work.remove(mine)
    if is_fatal and row.id not in world.mended:
        raise programs.Fatal(row.id)


@tercet.workflow(limit=Limit("orders", concurrent=RUNS_PER_TENANT, key=_tenant))
async def order(tenant: str, batches: list[list[float]], patience: float, is_fatal: bool) -> list:
    for batch in batches:
        with trio.move_on_after(patience):
            await tercet.gather(*(serve(tenant, seconds, False) for seconds in batch))
    await serve(tenant, 0, is_fatal)
    return []
