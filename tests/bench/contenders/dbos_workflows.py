"""DBOS. On SQLite it is given WAL mode, which it ships without, and which flushes each commit."""

import asyncio
import contextlib
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS, SetWorkflowID

from tests.bench.contenders.floor import time_import
from tests.bench.trial import die
from tests.bench.workloads import BRANCHES, STEPS_A_RUN, checksum, message

#: Callers at once. On each store it was the fastest of 1, 2, 4 and 8.
_THREADS = {"sqlite": 1, "postgres": 2}
_fatal_step = None
_replay = {}


@contextlib.contextmanager
def _launched(store):
    if not store.startswith("postgresql:"):
        with contextlib.closing(sqlite3.connect(store)) as db:
            db.execute("PRAGMA journal_mode = WAL")
        store = f"sqlite:///{store}"
    config = {"name": "bench", "application_version": "1", "log_level": "ERROR"}
    DBOS(config={**config, "system_database_url": store, "enable_otlp": False})
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


@DBOS.step()
def add_one(number):
    if number == _fatal_step:
        die()
    return number + 1


@DBOS.step()
async def add_one_async(number):
    return number + 1


reply = DBOS.step()(message)


@DBOS.step()
def nap(seconds):
    time.sleep(seconds)
    return 1


def _count(steps):
    number = 0
    for _ in range(steps):
        number = add_one(number)
    return number


count = DBOS.workflow()(_count)


@DBOS.workflow()
async def spread(steps):
    return sum(await asyncio.gather(*map(add_one_async, range(steps))))


@DBOS.workflow()
def monologue(steps):
    return checksum([reply(number) for number in range(steps)])


@DBOS.workflow()
def branch(naps):
    return sum(map(nap, naps))


@DBOS.workflow()
def two_branches(steps):
    # Steps must start in a fixed order, so a branch has to be a child workflow.
    children = [DBOS.start_workflow(branch, naps[:steps]) for naps in BRANCHES]
    return sum(child.get_result() for child in children)


def _one_run(flow):
    def measure(trial):
        with _launched(trial.store):
            for size in trial.rounds():
                result = flow(size)
        return result

    return measure


chain, chat, uneven = map(_one_run, (count, monologue, two_branches))


async def _fan_out(trial):
    with _launched(trial.store):
        for size in trial.rounds():
            result = await spread(size)
    return result


def fan_out(trial):
    return asyncio.run(_fan_out(trial))


def many(trial):
    threads = _THREADS["postgres" if trial.server else "sqlite"]
    with _launched(trial.store), ThreadPoolExecutor(threads) as pool:
        for size in trial.rounds():
            results = list(pool.map(count, [STEPS_A_RUN] * size))
    return sum(results)


@DBOS.workflow()
def watched_count(steps):
    wall, cpu = time.perf_counter(), time.process_time()
    result = _count(steps)
    _replay.update(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)
    return result


def crash(trial):
    global _fatal_step
    _fatal_step = trial.size - 1
    with _launched(trial.path(trial.size)), SetWorkflowID("it"):
        watched_count(trial.size)


def recovery(trial):
    """Only the workflow's function is timed: not the launch, nor the polling for its result."""
    with _launched(trial.path(trial.size)):
        result = DBOS.retrieve_workflow("it").get_result()
    trial.figures.update(_replay)
    return result


def importing(trial):
    return time_import(trial, "import dbos")
