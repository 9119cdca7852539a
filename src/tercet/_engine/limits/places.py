"""A loaded run's place in a line: the part of a wait for limits that a worker keeps in memory."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Protocol

from tercet._engine.limits.records import Bound, Line, Ticket
from tercet.stores._protocol import RunRow


class Waiter(Protocol):
    """A task's attempt, or a run that has yet to begin."""

    @property
    def since(self) -> float:
        """When it came. This is the same each time that its run is loaded."""

    def admit(self, ticket: Ticket, starts_at: float) -> None:
        """It has left its place, has a slot in each bound, and may start at this Unix time."""


class PlaceOwner(Protocol):
    @property
    def is_stopped(self) -> bool:
        """Whether the run is leaving this worker. Its place in the store then stays."""

    def place_changed(self, place: Place) -> None:
        """`Place.is_settled` has changed."""


class Place:
    """A run has one place in a line, however many of its tasks wait there."""

    def __init__(
        self, owner: PlaceOwner, row: RunRow, bounds: Sequence[Bound], for_run: bool = False
    ) -> None:
        """With `for_run`, a slot lasts until the run ends, and not only while it is loaded."""
        self.owner = owner
        self.row = row
        self.bounds = bounds
        self.for_run = for_run
        self.line: Line = tuple(each.id for each in bounds)
        self.waiters: OrderedDict[Waiter, None] = OrderedDict()
        #: The name of its document, once it has one.
        self.name: str | None = None
        #: Whether the store has it as it should be. Only then is the run sure to be woken when its
        #: turn comes, so only then may the run be idle.
        self.is_settled = False

    def set_settled(self, is_settled: bool) -> None:
        if is_settled != self.is_settled:
            self.is_settled = is_settled
            self.owner.place_changed(self)
