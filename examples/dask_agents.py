"""A supervisor whose sub-agents run on Dask workers, and survive the loss of one.

    python examples/dask_agents.py

Needs the `dask` extra. It starts a cluster on this machine. Each sub-agent says which process it
is in: `kill -9` one, and the report is the same. Finished steps are not repeated.

For a real cluster, connect with `Client("tcp://scheduler:8786")` and set TERCET_STORE to a
PostgreSQL or Redis URL that its workers can reach.
"""

import os
import time

import trio
from distributed import Client, LocalCluster, get_client

import tercet
from tercet import Channel, task, workflow

news = Channel("news", str)


@task
def try_seeds(seeds: range) -> tuple[int, int]:
    """Stands for heavy work: the longest Collatz chain that starts in a range, and its seed."""
    time.sleep(0.5)
    longest = (0, 0)
    for seed in seeds:
        n, steps = seed, 0
        while n > 1:
            n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
        longest = max(longest, (steps, seed))
    return longest


@task
def whereabouts() -> int:
    return os.getpid()


@workflow
async def search(supervisor: str, start: int) -> tuple[int, int]:
    """A sub-agent, with its own journal. It reports to its supervisor as it goes."""
    best = (0, 0)
    for low in range(start, start + 3000, 1000):
        best = max(best, await try_seeds(range(low, low + 1000)))
        await news.send(f"{low + 1000} reached in process {await whereabouts()}", to=supervisor)
    return best


@workflow
async def supervise() -> tuple[int, int]:
    async def relay() -> None:
        async for line in news:
            tercet.emit(line)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(relay)
        me = tercet.info().run_id
        agents = [await tercet.spawn(search, me, start, executor=get_client) for start in (0, 3000)]
        results = [await agent.result() for agent in agents]
        news.close()
    return max(results)


async def main() -> None:
    async with tercet.open_engine() as engine:
        run = await engine.start(supervise)
        async with run.stream() as events:
            async for event in events:
                if event.kind == "emit":
                    print(event.data, flush=True)
        steps, seed = await run.result()
        print(f"report: {seed} takes {steps} steps")


if __name__ == "__main__":
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        # Dask's defaults listen on every interface.
        host="127.0.0.1",
        protocol="tcp",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster):
        trio.run(main)
