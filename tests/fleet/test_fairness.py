"""One key's backlog does not delay other runs. The delay is counted in loads of runs."""

import dataclasses
import operator

import anyio
import pytest

import tercet
from tercet import Limit, task, workflow
from tercet._dsl.fair_keys import fair_key
from tercet._engine.limits import backlogs
from tercet._engine.worker import worker
from tercet.stores import MemoryStore

pytestmark = pytest.mark.anyio

BACKLOG = 240


@dataclasses.dataclass
class Order:
    id: str
    tenant: str


per_tenant = Limit("tenant", concurrent=1, key=lambda order: order.tenant)


async def loads_before_the_other_run(store, monkeypatch, limited, priority=0, by_name=False):
    monkeypatch.setattr(backlogs, "_POSTPONED_FOR", 1e6)
    monkeypatch.setattr(worker, "_CLAIM_SIZES", (8, 16))
    monkeypatch.setattr(worker, "_LIMITED_LOADING", 1e6)
    loads, load = [], worker.Worker.load

    def count(self, row, **options):
        loads.append(row.id)
        load(self, row, **options)

    monkeypatch.setattr(worker.Worker, "load", count)

    @task(limit=per_tenant if limited == "task" else None)
    async def work(order: Order):
        await anyio.sleep(1000 if order.tenant == "big" else 0)

    @workflow(limit=per_tenant if limited == "workflow" else None)
    async def job(order: Order):
        await work(order)

    if by_name:
        async with tercet.open_engine(store, [job]):
            pass
    async with tercet.open_client(store) as client:

        def start(id, tenant="big", **options):
            return client.start("job" if by_name else job, Order(id, tenant), run_id=id, **options)

        await tercet.gather(*(start(f"{n}") for n in range(BACKLOG)))
        other = await start("other", "small", priority=priority)
        await tercet.gather(*(start(f"late{n}") for n in range(20)))
        async with tercet.open_engine(store, [job], grace=0):
            await other.result()
    return loads.index("other")


@pytest.mark.parametrize("anyio_backend", ["trio"])
async def test_a_run_amid_a_backlog_starts_after_a_few_loads(store_url, monkeypatch):
    assert await loads_before_the_other_run(store_url, monkeypatch, "workflow") < BACKLOG / 2


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(("limited", "by_name"), [("task", False), ("workflow", True)])
async def test_so_does_one_of_lower_priority_whose_key_is_guessed(limited, by_name, monkeypatch):
    loads = await loads_before_the_other_run(MemoryStore(), monkeypatch, limited, -1, by_name)
    assert loads < BACKLOG / 2


@pytest.mark.parametrize(
    ("key", "on_task"),
    [
        (lambda number, tenant: tenant[0], False),
        (lambda tenant: tenant, True),
        (lambda unrelated: unrelated, True),
        (str, True),
    ],
)
def test_runs_share_a_fair_key_if_they_share_a_key(key, on_task):
    limit = Limit("tenant", concurrent=1, key=key)
    step = task(print, limit=limit if on_task else None)

    @workflow(limit=None if on_task else limit)
    async def job(number: int, tenant: str):
        await step(tenant)

    calls = [[1, "a"], {}], [[2], {"tenant": "a" if on_task else "also"}], [[1, "b"], {}]
    first, same, other = (fair_key(job, each) for each in calls)
    assert first == same != other


def tenant_of(order):
    return order.tenant


@pytest.mark.parametrize("key", [lambda it: tenant_of(it), operator.attrgetter("tenant")])
def test_a_field_is_found_that_a_key_does_not_name_itself(key):
    step = task(print, limit=Limit("tenant", concurrent=1, key=key))

    @workflow
    async def job(order: Order):
        await step(order)

    orders = ({"id": id, "tenant": tenant} for id, tenant in ["1a", "2a", "1b"])
    first, same, other = (fair_key(job, [[each], {}]) for each in orders)
    assert first == same != other


def test_a_run_with_no_limit_has_no_fair_key():
    @workflow
    async def job(tenant: str):
        pass

    assert fair_key(job, [["a"], {}]) == ""
