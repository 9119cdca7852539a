"""A workflow for workers in other processes: three tasks, and the second waits to be let go."""

import os
from pathlib import Path

import anyio

from tercet import Limit, task, workflow
from tests.support.processes import mark


@task(limit=Limit("errands", concurrent=1))
async def stage(name, folder):
    mark(name, os.getpid())
    while name == "second" and not Path(folder, f"go-{os.getpid()}").exists():
        await anyio.sleep(0.01)
    return os.getpid()


@workflow
async def errand(folder):
    return [await stage(name, folder) for name in ("first", "second", "third")]
