"""Three workers are killed and frozen, and their server restarted, while runs go through them.

`nox -s chaos` sets CHAOS_RUNS to 1000. There is one round of troubles for each 100 runs or part.
"""

import collections
import contextlib
import functools
import math
import os
import random
import signal
import time

import anyio
import pytest

import tercet
from tests.fleet.orders import items, order
from tests.fleet.workers import Workers, has_logged, write_lock
from tests.support import servers

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(900)]

RUNS = int(os.environ.get("CHAOS_RUNS", 60))
LEASE = 1 if RUNS <= 100 else 2


class Fleet:
    def __init__(self, stack, folder, url, server):
        self.workers = Workers(folder, url, "tests.fleet.orders")
        self._stack, self._url, self._server = stack, url, server
        self._processes = {}
        self._restarts = 0
        for _ in range(3):
            self._start()
        self._wait_for_workers()

    def _wait_for_workers(self):
        for process in self._processes.values():
            servers.wait_until(functools.partial(has_logged, process, "serving"), "a worker", 120)

    def _start(self):
        process = self._stack.enter_context(self.workers.start("--lease", LEASE))
        self._processes[process.popen.pid] = process
        return process

    def busy_worker(self, seen):
        """One that has only just begun a task."""

        def fresh():
            pids = [int(pid) for *_, pid in self.workers.marks("ran")[seen:]]
            return [pid for pid in pids if pid in self._processes]

        return self._processes[servers.wait_until(fresh, "a task to begin", 120)[-1]]

    def kill(self, victim):
        self._processes.pop(victim.popen.pid).kill()
        self._start()

    def freeze(self, victim):
        victim.signal(signal.SIGSTOP)
        time.sleep(2 * LEASE)
        victim.signal(signal.SIGCONT)

    def restart_server(self, victim):
        self._restarts += 1
        if self._server is None:
            # The nearest thing that SQLite has.
            with write_lock(self._url):
                time.sleep(1.5 * LEASE)
        else:
            # A worker that finds no server when it starts exits, and says so.
            self._wait_for_workers()
            self._server.restart(kill=self._restarts % 2 == 1)

    def check_alive(self):
        for process in self._processes.values():
            assert process.popen.poll() is None, process.wait().err


@pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"])
@pytest.mark.slow
async def test_every_run_ends_right_whatever_befalls_the_fleet(store, tmp_path, sqlite_url):
    troubles = [Fleet.kill, Fleet.freeze, Fleet.restart_server] * math.ceil(RUNS / 100)
    random.Random(store).shuffle(troubles)
    results = {}

    async def customer(client, n, delay):
        await anyio.sleep(delay)
        run = await client.start(order, n, run_id=f"order-{n}")
        for item in range(3):
            # Without an id, the store alone must keep a retried send from counting twice.
            for _ in range(1 + n % 2):
                await run.send(items, item, message_id=str(item) if n % 2 else None)
            await anyio.sleep(delay)
        await run.close(items)
        epochs, received, receipts = await run.result()
        assert (received, receipts) == ([0, 1, 2], [n] * (n % 4 == 0)), await run.history()
        results[n] = epochs

    with contextlib.ExitStack() as stack:
        kind = {"postgres": servers.Postgres, "redis": servers.Redis}.get(store)
        server = kind and stack.enter_context(kind())
        url = server.url if server else sqlite_url
        fleet = Fleet(stack, tmp_path, url, server)
        async with tercet.open_client(url) as client, anyio.create_task_group() as group:
            for number, trouble in enumerate(troubles):
                # On a slow machine troubles would outpace the runs, and rightly get some held.
                while number * RUNS / len(troubles) - len(results) > 120:
                    await anyio.sleep(0.05)
                seen = len(fleet.workers.marks("ran"))
                for n in range(number, RUNS, len(troubles)):
                    group.start_soon(customer, client, n, 0.5 * n / RUNS)
                await anyio.sleep(0.4)
                victim = await anyio.to_thread.run_sync(fleet.busy_worker, seen)
                await anyio.to_thread.run_sync(trouble, fleet, victim)
        fleet.check_alive()

    executions = collections.defaultdict(list)
    for n, name, epoch, _ in fleet.workers.marks("ran"):
        executions[int(n), name].append(int(epoch))
    assert sorted(results) == list(range(RUNS))
    committed = {}
    for n, epochs in results.items():
        assert set(epochs) == {"reserve", "price", "charge", *["deliver"] * (n % 4 == 0)}
        committed |= {(n, name): epoch for name, epoch in epochs.items()}
    # No owner ran a task twice, and none ran it after the owner whose result was committed.
    assert all(len(set(epochs)) == len(epochs) for epochs in executions.values())
    assert {call: max(epochs) for call, epochs in executions.items()} == committed
    repeats = sum(map(len, executions.values())) - len(committed)
    print(f"{store}: {RUNS} runs, {len(committed)} tasks, {repeats} cut short")
    assert repeats > 0, "no trouble hit a task"
