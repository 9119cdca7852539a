"""A run's way through its workflow's limits.

A run takes its slots before its first step, and again after a retry or a fork. It has them until
it ends, whether or not it is loaded. A run that cannot have them yet is released at once, with a
place in a line, and is loaded again when its turn comes.
"""

from __future__ import annotations

from tercet._dsl.limit_keys import keys_of
from tercet._dsl.loop import Flag
from tercet._dsl.workflows import unfit_arguments
from tercet._engine.limits.places import Place
from tercet._engine.limits.records import Bound, Ticket, bounds_of
from tercet._engine.run.context import RunContext
from tercet._engine.run.loading import Replayed
from tercet._engine.state.messages import due_since, read_messages
from tercet._errors import CodecError
from tercet._journal.entries import Kind

#: A journal that ends with one of these is of a run that has yet to begin, or to begin again.
_BEGINNINGS = (Kind.CREATED, Kind.RETRIED, Kind.FORKED)


class Admission:
    """It is both the `PlaceOwner` and the `Waiter` of the run's place."""

    def __init__(self, run: RunContext) -> None:
        self.since = due_since(run.row)
        #: If the run is released, when to load it again even though its turn has not come.
        self.wake_at = run.deadline
        self.is_stopped = False
        self._run = run
        self._limits = run.owner.task_runner.limits
        self._changed = Flag(run.access.loop)
        self._bounds: list[Bound] = []
        self._place: Place | None = None
        self._starts_at: float | None = None

    @property
    def line(self) -> list[str]:
        """The bounds that the run has asked for."""
        return [*self._place.line] if self._place else []

    async def wait(self, replayed: Replayed) -> bool:
        """Returns whether the run may go on. If not, it is to be released until `wake_at`."""
        run, access = self._run, self._run.access
        try:
            args, kwargs = run.workflow._signature.load_arguments(replayed.state.origin.arguments)
        except (TypeError, CodecError) as error:
            raise unfit_arguments(run.id, error) from None
        call = run.workflow._signature.check(args, kwargs)
        self._bounds = bounds_of("run", keys_of(run.workflow.limits, call))
        if replayed.last.kind not in _BEGINNINGS or self._is_to_end(replayed):
            return True
        if self.since > access.clock() and self.since > run.row.created:
            # A message has woken it before its delay is over.
            self.wake_at = min(self.since, run.deadline)
            return False
        if not (bounds := await self._not_inherited(self._bounds)):
            return True
        place = self._place = Place(self, run.row, bounds, for_run=True)
        if replayed.last.kind is not Kind.CREATED:
            self.since = replayed.last.now
        if not self.is_stopped:
            place.waiters[self] = None
            self._limits.add(place)
        while not (self.is_stopped or self._starts_at):
            await self._changed.wait()
        if self._starts_at is None:
            return False
        run.note_admission(place.line)
        await access.loop.library.sleep(max(0, self._starts_at - access.clock()))
        return True

    def _is_to_end(self, replayed: Replayed) -> bool:
        row = self._run.row
        if self._run.deadline <= self._run.now():
            return True
        inbox = read_messages(row.id, replayed.page.messages)
        return any(it.kind == "cancel" and it.sender in (None, row.parent) for _, it in inbox)

    async def _not_inherited(self, bounds: list[Bound]) -> list[Bound]:
        """A child shares its ancestors' slots. If it waited for one, it might wait for ever."""
        access, parent, ancestors = self._run.access, self._run.row.parent, set()
        while parent is not None and any(each.concurrent for each in bounds):
            ancestors.add(parent)
            row = (await access.read(access.store.get, [parent])).get(parent)
            parent = row.parent if row else None
        return [
            each
            for each in bounds
            if not (ancestors and each.concurrent)
            or ancestors.isdisjoint(await self._limits.holders(each.id))
        ]

    def admit(self, ticket: Ticket, starts_at: float) -> None:
        self._starts_at = starts_at
        self._changed.set()

    def place_changed(self, place: Place) -> None:
        if place.is_settled and place.waiters:
            self.stop()

    def stop(self) -> None:
        self.is_stopped = True
        self._changed.set()
        if self._place is not None:
            self._limits.forget(self._place)

    def run_ended(self) -> None:
        if any(each.concurrent for each in self._bounds):
            self._limits.give_back(tuple(it.id for it in self._bounds), Ticket("", self._run.id))
