"""A simulated process: a real engine or client, with its own clock and a bad line to the store.

Only clocks and threads are replaced. Where the engine would hand a call of the store to a thread,
the call takes some virtual time to get there and some to come back.
"""

import contextlib
import contextvars
import functools
import types
from unittest import mock

import attrs
import outcome
import trio

import tercet
from tercet import StoreError
from tercet._engine import open as opening
from tercet._engine.run import context, write_buffer
from tercet._engine.storage import access, committer, versions
from tercet._engine.tasks import detached
from tercet._engine.worker import lease
from tercet.graph import _thread_methods
from tercet.graph._threads import called_graphs
from tercet.stores._protocol import LIVE, Claimed, Create, Post
from tests.simulation import loop


@attrs.frozen
class Weather:
    """The chance of each fault, for each call of the store or each notification."""

    crash: float = 0
    failed_write: float = 0
    failed_read: float = 0
    slow: float = 0
    freeze: float = 0
    lost_notice: float = 0


class Process:
    """It is also the `Store` that its engine sees."""

    url = None

    def __init__(self, world, name, settings, executes):
        self.world = world
        self.name = name
        self.medium = world.rng.choice(["memory", "network", "network"])
        self.skew = world.rng.choice(world.skews)
        self.client = self.worker = None
        self.dead = self.frozen = False
        self.set_aside = []
        self.ending = trio.Event()
        #: The scopes of the calls that are being made through it, which end when it does.
        self.callers = []
        self.links = []
        self._settings = settings
        self._executes = executes
        #: The ids of its workers: its engine's, and that of each engine that graphs open.
        self.workers = set()
        self._unreported = {}
        self._sharing = contextlib.ExitStack()

    def clock(self):
        return round(self.world.clock() + self.skew, 6)

    async def live(self, workflows):
        loop.PROCESS.set(self)
        async with opening.open_with(self, self._settings, execute=self._executes) as client:
            if self._executes:
                self.worker = client._worker
                # Recovery uses the store, so a crash has to end it as it does any other caller.
                with contextlib.suppress(StoreError), trio.CancelScope() as scope:
                    self.callers.append(scope)
                    if not self.ending.is_set():
                        await opening.recover(client, workflows)
                self.worker.look_for_work()
            self.client = None if self.ending.is_set() else client
            with self._sharing:
                await self.ending.wait()

    def share_engine(self, workflow):
        """Serve a graph, and have its calls in this process use this engine, as `app.open` does."""
        self.worker.serve(workflow)
        self._sharing.enter_context(opening.sharing(self.client))

    def stop(self):
        self.client = None
        self.ending.set()
        for scope in self.callers:
            scope.cancel()

    def crash(self):
        self.dead = True
        self.stop()
        for each in self.links:
            if each.loop.group is not None:
                each.loop.group.cancel_scope.cancel()
        loop.thaw(self)

    def freeze(self):
        if not self.frozen and not self.dead:
            self.world.note("freeze", self)
            self.frozen = True
            seconds = self.world.rng.uniform(0.2, 2.5) * self._settings.lease
            self.world.later(seconds, loop.thaw, self)

    def delay(self):
        """How long one leg of a call to the store takes."""
        world = self.world
        if self.dead:
            return 0
        if world.strikes("slow"):
            return world.rng.choice([0.1, 0.5, 1.5 * self._settings.lease]) * world.rng.random()
        return world.rng.random() * 0.004

    # The store.

    def write(self, batches, *, wait=True):
        world = self.world
        if self.dead:
            return ["fenced"] * len(batches)
        # A write to another run is the first half of something, so a crash there tells more.
        halfway = any(isinstance(each, Create | Post) for batch in batches for each in batch)
        if world.strikes("crash") or (halfway and world.strikes("crash")):
            # Before the commit, after it, or with the commit still on its way.
            when = world.rng.choice(["before", "after", "late"])
            world.note(f"crash {when} commit", self)
            if when == "after":
                self._apply(batches)
            elif when == "late":
                world.later(world.rng.random() * 2 * self._settings.lease, self._apply, batches)
            self.crash()
            return ["fenced"] * len(batches)
        if world.strikes("failed_write"):
            applied = [batch for batch in batches if world.rng.random() < 0.6]
            world.note("ambiguous write" if applied else "failed write", self)
            self._apply(applied)
            raise StoreError("the write timed out")
        if world.strikes("freeze"):
            self.freeze()
        return self._apply(batches)

    def _apply(self, batches):
        return [self.world.audit.commit(self, batch) for batch in batches]

    def claim(self, lease, now, wanted, limit, group=None, postponed=()):
        if self.dead:
            return Claimed((), None)
        self.workers.add(lease.worker)
        owners = {row.id: row.owner for row in self.world.store.runs(statuses=LIVE) if row.owner}
        claimed = self.world.store.claim(lease, now, wanted, limit, group, postponed=postponed)
        rows = self.world.store.get(owners).values()
        self.world.orphaned.update(row.id for row in rows if row.owner != owners[row.id])
        for row in claimed.rows:
            self.world.note("claim", self, row.id, row.epoch)
        self._unreported.setdefault(lease.worker, []).extend(claimed.rows)
        self._maybe_fail()
        # As the network stores do, it reports again the runs that a failed claim took.
        rows = self._unreported.pop(lease.worker)
        owned = self.world.store.get([row.id for row in rows])
        rows = [row for row in rows if owned[row.id].epoch == row.epoch]
        return Claimed(rows, claimed.next_wake)

    def _maybe_fail(self):
        if not self.dead and self.world.strikes("failed_read"):
            self.world.note("failed read", self)
            raise StoreError("the read timed out")

    def _read(self, method, *args, **kwargs):
        self._maybe_fail()
        return getattr(self.world.store, method)(*args, **kwargs)

    get = functools.partialmethod(_read, "get")
    read = functools.partialmethod(_read, "read")
    read_page = functools.partialmethod(_read, "read_page")
    list_documents = functools.partialmethod(_read, "list_documents")
    list_message_ids = functools.partialmethod(_read, "list_message_ids")
    runs = functools.partialmethod(_read, "runs")
    documents = functools.partialmethod(_read, "documents")

    def subscribe(self, changed):
        def pass_on(topics):
            world = self.world
            if world.audit.writer is self:
                changed(topics)
            elif world.strikes("lost_notice"):
                world.tally["lost notification"] += 1
            else:
                world.later(self.delay(), lambda: self.client and changed(topics))

        return self.world.store.subscribe(pass_on)


class _Access(access.StoreAccess):
    def __init__(self, store, driver, clock):
        super().__init__(store, driver, store.clock)
        store.links.append(self)
        self.token = lambda size: store.world.rng.randbytes(size).hex()
        driver.loop._call_soon = lambda function, *args: function(*args)

    async def call(self, method, *args, **kwargs):
        if self.store.medium == "memory":
            return await super().call(method, *args, **kwargs)
        await self._ensure_open()
        results, back = [], trio.Event()

        def deliver(result):
            results.append(result)
            back.set()

        call = functools.partial(contextvars.copy_context().run, method, *args, **kwargs)
        _round_trip(call, deliver, process=self.store)
        await back.wait()
        return results[0].unwrap()


def _round_trip(call, deliver, name=None, process=None):
    process = process or call.func.__self__.store
    later = process.world.later
    later(process.delay(), lambda: later(process.delay(), deliver, outcome.capture(call)))


async def _without_a_thread(function):
    await trio.lowlevel.checkpoint()
    return function()


async def _at_once(function):
    """For what only the first simulation in a process does, which must not change its steps."""
    return function()


@contextlib.contextmanager
def simulated(clock, part_bytes):
    time = types.SimpleNamespace(monotonic=clock.current_time)
    read_thread = tercet.task(_at_once, name=called_graphs._read_thread.name, check_args=False)
    with (
        mock.patch.object(context, "time", time),
        mock.patch.object(write_buffer, "time", time),
        mock.patch.object(write_buffer, "PART_BYTES", part_bytes),
        mock.patch.object(opening, "StoreAccess", _Access),
        # Their threads keep real time.
        mock.patch.object(lease.Heartbeat, "start"),
        mock.patch.object(detached.LeaseKeeper, "start"),
        mock.patch.object(committer, "start_thread_soon", _round_trip),
        mock.patch.object(versions, "call_in_thread", _at_once),
        mock.patch.object(_thread_methods, "call_in_thread", _without_a_thread),
        mock.patch.object(called_graphs, "_read_thread", read_thread),
    ):
        yield
