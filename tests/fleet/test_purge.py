import pytest

import tercet
from tercet import task, workflow
from tests.support.processes import Script
from tests.support.waiting import emits

pytestmark = pytest.mark.anyio


@task
async def key():
    tercet.emit("ran")
    return tercet.info().idempotency_key


@workflow
async def child(waits: bool):
    return await tercet.wait_for("inbox") if waits else await key()


@workflow
async def family(waits: bool = False):
    kid = await tercet.spawn(child, waits, detach=waits)
    return await key(), kid.id if waits else await kid.result()


PURGE = """
    import trio, tercet
    from tercet.stores._network import store as network
    from tercet.stores._sqlite import _store as sqlite

    network._PURGE_STEP = sqlite._GROUPS_AT_ONCE = 3
    steps = []

    def in_a_transaction(transaction, purge=sqlite.Transaction.purge, **options):
        steps.append(1)
        if len(steps) == 2:
            trace = lambda sql: "DELETE FROM tercet_runs" in sql and mark("die")
            transaction._db.set_trace_callback(trace)
        return purge(transaction, **options)

    def before_a_reply(store, *args, once=network.NetworkStore._once, **options):
        if (reply := once(store, *args, **options))["count"]:
            mark("die")
        return reply

    sqlite.Transaction.purge = in_a_transaction
    network.NetworkStore._once = before_a_reply

    async def main():
        async with tercet.open_client() as client:
            await client.purge(0)

    trio.run(main)
"""


@pytest.mark.sampled("store_url")
async def test_a_crash_in_a_purge_leaves_whole_families_and_ids_start_afresh(store_url, tmp_path):
    async with tercet.open_engine(store_url) as engine:
        first = {f"f{n}": await engine.run(family, run_id=f"f{n}") for n in range(9)}
        waiting = await engine.start(child, True)
        await waiting.wait_idle()
        Script(tmp_path, PURGE, store=store_url).crash(at="die")

        parents = await engine.list(workflow=family)
        kids = [run for run in await engine.list(workflow=child) if run.parent]
        assert 0 < len(parents) < 9
        assert sorted(kid.parent for kid in kids) == sorted(run.id for run in parents)
        for run in parents:
            assert (await engine.replay(family, run.id)).result == first[run.id]
        for run in parents + kids:
            assert await emits(run) == ["ran"]

        reused = min(first.keys() - {run.id for run in parents})
        assert set(await engine.run(family, run_id=reused)).isdisjoint(first[reused])
        assert await emits(await engine.get(reused)) == ["ran"]
        await waiting.send("inbox", "still here")
        assert await waiting.result() == ["still here"]


async def test_a_live_child_keeps_its_finished_parent(store_url):
    async with tercet.open_engine(store_url) as engine:
        _, kid_id = await engine.run(family, True)
        assert await engine.purge(0) == 0
        kid = await engine.get(kid_id)
        await kid.send("inbox", None)
        await kid.result()
        assert await engine.purge(3600) == 0
        assert await engine.purge(0) == 2
        with pytest.raises(tercet.RunNotFound):
            await kid.status()


async def test_a_fork_outlives_its_source_and_the_sources_children(store_url):
    @workflow
    async def then_waits():
        return await family(), await tercet.wait_for("inbox")

    async with tercet.open_engine(store_url, idle=0) as engine:
        source = await engine.start(then_waits)
        await source.send("inbox", "source")
        keys, _ = await source.result()
        fork = await source.fork(at=(await source.history())[-3].seq)
        assert await engine.purge(0) == 2
        await fork.send("inbox", "fork")
        assert await fork.result() == (keys, ["fork"])
