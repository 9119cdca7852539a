"""Temporal, on its development server with a SQLite file.

Steps are activities, started eagerly. Local activities are quicker, but are not saved one by one.
"""

import asyncio
import contextlib
import os
import socket
import subprocess
import tempfile
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.bench.contenders import ENVIRONMENT
from tests.bench.workloads import BRANCHES, STEPS_A_RUN


@contextlib.contextmanager
def server():
    from tests.support.servers import HOST, free_port, wait_until

    port = free_port()

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with tempfile.TemporaryDirectory() as folder:
        command = f"""
            temporal server start-dev --headless --ip {HOST} --port {port} --db-filename t.db
            --log-level never --disable-config-file --disable-config-env
            --sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=FULL
            --dynamic-config-value frontend.enableServerVersionCheck=false
            --dynamic-config-value system.enableActivityEagerExecution=true
        """
        with subprocess.Popen(
            command.split(), cwd=folder, env=os.environ | ENVIRONMENT, stdout=subprocess.DEVNULL
        ) as process:
            try:
                wait_until(answers, "Temporal")
                yield f"{HOST}:{port}"
            finally:
                process.kill()


@activity.defn
async def add_one(number: int) -> int:
    return number + 1


@activity.defn
async def nap(seconds: float) -> int:
    await asyncio.sleep(seconds)
    return 1


def _step(function, argument):
    return workflow.execute_activity(
        function, argument, start_to_close_timeout=timedelta(minutes=5)
    )


@workflow.defn
class Count:
    @workflow.run
    async def run(self, steps: int) -> int:
        number = 0
        for _ in range(steps):
            number = await _step(add_one, number)
        return number


@workflow.defn
class Spread:
    @workflow.run
    async def run(self, steps: int) -> int:
        return sum(await asyncio.gather(*(_step(add_one, number) for number in range(steps))))


@workflow.defn
class TwoBranches:
    @workflow.run
    async def run(self, steps: int) -> int:
        async def branch(naps):
            return sum([await _step(nap, seconds) for seconds in naps[:steps]])

        return sum(await asyncio.gather(*map(branch, BRANCHES)))


def _runs(flow, inputs):
    async def measure(trial):
        client = await Client.connect(trial.server)

        def run(input):
            options = {"id": os.urandom(8).hex(), "request_eager_start": True}
            return client.execute_workflow(flow.run, input, task_queue="bench", **options)

        async with Worker(
            client,
            task_queue="bench",
            workflows=[flow],
            activities=[add_one, nap],
            workflow_runner=UnsandboxedWorkflowRunner(),
        ):
            for size in trial.rounds():
                results = await asyncio.gather(*map(run, inputs(size)))
        return sum(results)

    return measure


chain, fan_out, uneven = (_runs(flow, lambda size: [size]) for flow in (Count, Spread, TwoBranches))
many = _runs(Count, lambda size: [STEPS_A_RUN] * size)
