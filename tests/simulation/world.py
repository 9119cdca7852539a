"""One simulation: a store, a few processes, some stories, and a spell of bad weather.

Everything that happens follows from the seed. When the weather clears, every run must end.
"""

import functools
import itertools
import logging
import random
from collections import Counter

import trio

import tercet
from tercet._dsl import discovery
from tercet._engine.state.replay import replay_entries
from tercet._engine.storage.journals import read_journal
from tercet._engine.worker.settings import Settings
from tercet._journal import codec
from tercet.stores import MemoryStore
from tercet.stores._protocol import LIVE, Status
from tests.simulation import loop, programs, stories, tenants
from tests.simulation.audit import Audit
from tests.simulation.processes import Process, Weather, simulated

_EPOCH = 1_800_000_000
_LEASE = 3
#: Virtual seconds of bad weather, and how many more the runs then have to end.
_STORM, _PATIENCE = 10, 150
_WORKFLOWS = (programs.interpret, programs.collect, tenants.order)


class Broken(AssertionError):
    def __init__(self, world):
        self.promise, what = world.faults[0]
        self.log = world.log
        super().__init__(
            f"seed {world.seed} breaks {self.promise!r}: {what}\n"
            f"To see every step: python -m tests.simulation --show {world.seed}"
        )


class World:
    def __init__(self, seed, tales):
        self.seed = seed
        self.time = loop.Clock()
        self.later = self.time.later
        self.rng = rng = random.Random(seed)
        self.log, self.faults, self.tally = [], [], Counter()
        self.steps, self.children, self.results = {}, {}, {}
        #: The ids of the runs whose fatal task now works, and of those that may be cancelled.
        self.mended, self.cancelled = set(), set()
        #: The ids of the runs that have been taken from a worker whose lease ran out.
        self.orphaned = set()
        #: The tasks of `tenants` that are executing.
        self.at_work = []
        self.workflows = {each.name: each for each in _WORKFLOWS}
        self.store = MemoryStore(self.clock)
        self.audit = Audit(self)
        self.skews = rng.choice([[0], [0], [-0.2, 0, 0.2], [-4, 0, 4]])
        self.weather = Weather(
            crash=rng.choice([0, 0.02, 0.08]),
            failed_write=rng.choice([0, 0.02, 0.1]),
            failed_read=rng.choice([0, 0, 0.03]),
            slow=rng.choice([0, 0.01, 0.05]),
            freeze=rng.choice([0, 0.02, 0.05]),
            lost_notice=rng.choice([0, 0.3, 1]),
        )
        self._tales = tales
        self._labels = itertools.count()
        self._processes = []

    # What the other modules use.

    def clock(self):
        return _EPOCH + self.time.now

    def label(self):
        return f"s{next(self._labels)}"

    def strikes(self, fault):
        chance = getattr(self.weather, fault)
        # Notifications go on being lost, since the engine must not need them.
        stormy = self.time.now < _STORM or fault == "lost_notice"
        return chance and stormy and self.rng.random() < chance

    def trace(self, *what):
        self.log.append((self.time.now, *what))

    def note(self, event, process, *details):
        self.tally[event] += 1
        self.trace(process.name, event.upper(), *details)

    def broken(self, promise, what):
        self.trace("BROKEN", promise, what)
        self.faults.append((promise, what))
        # Not at once, since the caller may be workflow code, on a trio runner of its own.
        self._token.run_sync_soon(self._patience.cancel)

    async def pause(self):
        await trio.sleep(self.rng.choice([0, 0.05, 1.5]) * self.rng.random())

    async def ask_any(self, call):
        """Call with the client of some process, and again with another's until one answers."""
        while True:
            if up := [each for each in self._processes if each.client and not each.frozen]:
                process = self.rng.choice(up)
                token = loop.PROCESS.set(process)
                try:
                    with trio.CancelScope() as scope:
                        process.callers.append(scope)
                        result = await call(process.client)
                        if not process.dead:
                            return result
                except tercet.StoreError:
                    pass
                except tercet.TercetError:
                    if not process.ending.is_set():
                        raise
                finally:
                    process.callers.remove(scope)
                    loop.PROCESS.reset(token)
            await trio.sleep(0.3)

    async def on_run(self, run_id, action):
        async def call(client):
            return await action(await client.get(run_id))

        return await self.ask_any(call)

    # Running it.

    async def main(self):
        rng = self.rng
        self._token = trio.lowlevel.current_trio_token()
        self._patience = trio.move_on_after(_STORM + _PATIENCE)
        self._over = False
        tales = [rng.choice(self._tales) for _ in range(rng.choice([1, 1, 1, 1, 1, 2]))]
        tales = [each(self) for each in tales]
        async with trio.open_nursery() as nursery:
            for name in ["a", "b", "c"][: rng.choice([1, 2, 2, 2, 3])]:
                nursery.start_soon(self._keep_up, name, True)
            if rng.random() < 0.5:
                nursery.start_soon(self._keep_up, "client", False)
            for _ in range(rng.choice([0, 1, 3])):
                self.later(rng.choice([0.3, 2, 6]) * rng.random(), self._disturb)
            try:
                await self._tell(tales)
            finally:
                self._over = True
                for process in self._processes:
                    process.crash()

    async def _tell(self, tales):
        with self._patience:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(stories.operator, self)
                await tercet.gather(*tales)
                while self.store.runs(statuses=[*LIVE, Status.FAILED]):
                    await trio.sleep(0.5)
                while self._leftovers():
                    await trio.sleep(0.5)
                nursery.cancel_scope.cancel()
        if self._patience.cancelled_caught and not self.faults:
            live = [(row.id, row.status, row.detail) for row in self.store.runs(statuses=LIVE)]
            self.broken("every run ends", live or self._leftovers() or "a caller still waits")

    def _leftovers(self):
        workers = [each.worker for each in self._processes if each.client and each.worker]
        return [
            f"a worker still has {[*each.runs]} and {each.access.driver.executing} tasks"
            for each in workers
            if each.runs or each.access.driver.executing or each.expected
        ] + [
            *(f"a worker still has a place for {run}" for it in workers for run in _places(it)),
            *(f"the store still has {it.name}" for it in self.store.documents("limits/")),
        ]

    async def _keep_up(self, name, executes):
        rng = self.rng
        for life in itertools.count():
            settings = Settings(
                lease=_LEASE,
                poll=_LEASE / 2,
                idle=rng.choice([0, 0.1, 1, 1]),
                grace=rng.choice([0, 0, 0.1]),
                max_runs=rng.choice([2, 1000, 1000]),
            )
            if self._over:
                return
            process = Process(self, f"{name}{life}", settings, executes)
            self._processes.append(process)
            await process.live(_WORKFLOWS)
            loop.PROCESS.set(None)
            self._processes.remove(process)
            if not self._over:
                await trio.sleep(rng.random())

    def _disturb(self):
        """Trouble that does not wait for a commit."""
        if self._over or not self._processes:
            return
        process = self.rng.choice(self._processes)
        match self.rng.choice(["crash", "freeze", "stop", "stop", "set clock"]):
            case "crash":
                self.note("crash between commits", process)
                process.crash()
            case "freeze":
                process.freeze()
            case "stop":
                self.note("stop", process)
                process.stop()
            case "set clock":
                self.note("set clock", process)
                process.skew += self.rng.uniform(-3, 3)

    def check_journals(self):
        for row in self.store.runs():
            _, entries = read_journal(self.store, row.id)
            workflow = self.workflows[row.lane.workflow]
            try:
                replay = replay_entries(workflow, row.id, entries, None, (self.store, row))
            except tercet.TercetError as error:
                self.faults.append(("replay", str(error)))
                continue
            if row.status is Status.COMPLETED:
                stored = codec.load(entries[-1].data, workflow._signature.returns)
                if not replay.result == stored == self.results.get(row.id, stored):
                    self.faults.append(("replay", f"{row.id} gave {stored}, then {replay.result}"))


def _places(worker):
    return worker.task_runner.limits.places


def simulate(seed, tales=stories.STORIES):
    """Returns the world as it ended, or raises `Broken`."""
    world = programs.world = World(seed, tales)
    # What is found in the steps of one world must not be taken for the next one's channels.
    discovery._found.clear()
    logging.disable()
    try:
        with simulated(world.time, 200 if seed % 3 == 0 else 2**24):
            spinning = functools.partial(world.broken, "every run ends", "a busy loop")
            loop.run(world.main, world.time, seed, spinning)
        if not world.faults:
            world.check_journals()
    except Exception as error:
        world.faults.append(("no surprises", repr(error)))
        raise Broken(world) from error
    finally:
        logging.disable(logging.NOTSET)
    if world.faults:
        raise Broken(world)
    return world
