"""Tasks with `backend="asyncio"` under a trio engine."""

import asyncio

import anyio

import tercet


def test_engine_after_engine_uses_one_loop_so_that_clients_keep_their_connections():
    loops = []

    @tercet.task(backend="asyncio")
    async def use_client():
        loops.append(asyncio.get_running_loop())

    @tercet.workflow
    async def job():
        await use_client()

    tercet.run(job)
    tercet.run(job)
    assert loops[0] is loops[1] and not loops[0].is_closed()


def test_the_engine_closes_though_a_body_leaves_a_task_behind_in_a_durable_call():
    started, left_behind = [], []

    @tercet.task
    async def slow_to_cancel():
        started.append(True)
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.05)

    @tercet.task(backend="asyncio")
    async def careless():
        left_behind.append(asyncio.create_task(slow_to_cancel()))
        while not started:
            await asyncio.sleep(0.001)
        left_behind[0].cancel()
        await asyncio.sleep(0.01)
        return "done"

    @tercet.workflow
    async def job():
        return await careless()

    assert tercet.run(job) == "done"
