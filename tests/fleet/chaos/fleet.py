"""The processes of a chaos test, and the troubles that befall them."""

import contextlib
import functools
import itertools
import os
import random
import resource
import signal
import sqlite3
import time

from tests.fleet.chaos.constants import BOOKS
from tests.fleet.workers import write_lock
from tests.support import servers
from tests.support.processes import ROOT, Script

#: On an overloaded machine, a worker can miss a short lease with no trouble to blame.
LEASE = float(os.environ.get("CHAOS_LEASE", 2))
_PATIENCE = 300
_PROGRAM = """
    import sys
    import tercet._cli
    from tests.fleet.chaos import customers, ledger, old_faults

    ledger.watch_this_process()
    old_faults.put_back()
    {"worker": tercet._cli.main, "call": customers.main, "finish": customers.finish}[sys.argv[1]]()
"""


class Fleet:
    """Three workers, on trio and on asyncio, and a process of callers."""

    def __init__(self, stack, folder, server, ledger, old_fault="", lease=LEASE, watch=None):
        """`watch` is called during every wait, and may raise."""
        self._lease, self._watch = lease, watch
        self._stack, self._server, self._ledger = stack, server, ledger
        self._script = Script(folder, _PROGRAM, store=server and server.url)
        self._environment = {"CHAOS_LEDGER": ledger.pipe, "CHAOS_OLD_FAULT": old_fault}
        self._backends = itertools.cycle(["trio", "asyncio"])
        self._release = "1"
        #: Every process that should be alive, by its id.
        self._live = {}
        with contextlib.closing(sqlite3.connect(folder / BOOKS)) as db:
            db.execute("CREATE TABLE books (run, receipt)")
        self._workers = [self._start_worker() for _ in range(3)]
        self._callers = self._start("call")
        self._drainer = None

    # Processes.

    def _start(self, *arguments):
        path = os.pathsep.join([f"{ROOT}/tests/fleet/chaos/release_{self._release}", str(ROOT)])
        process = self._script.start(*arguments, PYTHONPATH=path, **self._environment)
        self._live[process.popen.pid] = self._stack.enter_context(process)
        self._ledger.record("started", pid=process.popen.pid, what=[self._release, *arguments])
        return process

    def _start_worker(self, *options):
        options = "--lease", self._lease, "--backend", next(self._backends), *options
        return self._start("worker", "tests.fleet.chaos.served", *options)

    def _wait_until(self, condition, what):
        def check():
            for process in self._live.values():
                assert process.popen.poll() is None, process.wait().err
            if self._watch:
                self._watch()
            time.sleep(0.05)
            return condition()

        return servers.wait_until(check, what, _PATIENCE)

    def _wait_until_ready(self):
        def is_ready(pid):
            logs = self._ledger("log", pid=pid)
            return self._ledger("ready", pid=pid) or any("is serving" in it.text for it in logs)

        for pid in self._live:
            self._wait_until(functools.partial(is_ready, pid), "a process to start")

    def _wait_for_exits(self, *processes):
        for process in processes:
            del self._live[process.popen.pid]
        for process in processes:
            self._wait_until(lambda it=process: it.popen.poll() is not None, "a process to end")
            assert process.popen.returncode == 0, process.wait().err

    def _stop(self, *processes):
        for process in processes:
            self._ledger.record("stopping", pid=process.popen.pid)
            process.signal(signal.SIGTERM)
        self._wait_for_exits(*processes)

    def _kill(self, process):
        self._ledger.record("killed", pid=process.popen.pid)
        self._live.pop(process.popen.pid).kill()

    def _busy(self, processes):
        """One of these that has only just begun a task."""
        by_id, seen = {it.popen.pid: it for it in processes}, len(self._ledger("began"))

        def fresh():
            return [by_id[it.pid] for it in self._ledger("began")[seen:] if it.pid in by_id]

        return self._wait_until(fresh, "a task to begin")[-1]

    def let_work(self):
        """Wait for some orders. On a slow machine, troubles must not outpace the runs."""
        self._wait_until_ready()
        enough = len(self._ledger("order completed")) + 8
        self._wait_until(lambda: len(self._ledger("order completed")) >= enough, "orders")

    def finish(self):
        self._stop(self._callers)
        self._wait_for_exits(self._start("finish"))
        self._stop(*self._live.values())

    # Troubles.

    def kill_worker(self):
        self._workers.remove(victim := self._busy(self._workers))
        self._kill(victim)
        self._workers.append(self._start_worker())

    def kill_callers(self):
        self._kill(self._busy([self._callers]))
        self._callers = self._start("call")

    def freeze_worker(self):
        victim = self._busy(self._workers)
        victim.signal(signal.SIGSTOP)
        time.sleep(2.5 * LEASE)
        victim.signal(signal.SIGCONT)

    def interrupt_store(self):
        self._busy(self._workers)
        if self._server is None:
            # The nearest thing to a restart that SQLite has.
            with write_lock(self._script.store):
                time.sleep(1.5 * LEASE)
        else:
            self._server.kill() if random.random() < 0.5 else self._server.stop()
            time.sleep(1.5 * LEASE)
            self._server.start()

    def fill_disk(self):
        self._busy(self._workers)
        self._set_full(True)
        time.sleep(2 * LEASE)
        self._set_full(False)

    def _set_full(self, is_full):
        """Have the store refuse writes, and go on answering reads."""
        self._ledger.record("disk", is_full=is_full)
        match self._server:
            case None:
                size = 0 if is_full else resource.RLIM_INFINITY
                for pid in self._live:
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            case servers.Postgres():
                # As hosted servers do when their disk is nearly full.
                self._server.sql(f"ALTER SYSTEM SET default_transaction_read_only = {is_full}")
                self._server.sql("SELECT pg_reload_conf()")
            case servers.Redis():
                with self._server.connect() as client:
                    client.config_set("maxmemory", int(is_full))

    def deploy(self):
        """Roll the second release out, and then back, as the manual says to."""
        self._replace_all("2")
        self.let_work()
        old_drainer, self._drainer = self._drainer, self._start_worker("--drain")
        self._replace_all("1", *filter(None, [old_drainer]))

    def _replace_all(self, release, *others):
        self._release = release
        old = [*self._workers, self._callers, *others]
        self._workers = [self._start_worker() for _ in self._workers]
        self._callers = self._start("call")
        # Both releases work side by side for a while.
        self.let_work()
        self._stop(*old)


TROUBLES = [
    Fleet.kill_worker,
    Fleet.kill_callers,
    Fleet.freeze_worker,
    Fleet.interrupt_store,
    Fleet.fill_disk,
    Fleet.deploy,
]
