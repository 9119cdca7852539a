"""Gates: the places at which bodies, sends and the test's own messages wait for their turn.

The engine runs freely between two steps, but the user's code that has effects does not. It stops at
a `Gate`, which offers the events that would let it go on.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias

import attrs

from tercet._dsl.loop import Loop
from tercet._dsl.primitives import LoopEvent
from tercet.testing._explore.schedules import Event

Origin: TypeAlias = tuple[str, str] | None


@attrs.define(eq=False)
class Gate:
    #: The run and the call that wait here. None for `drive`, which a crash leaves in place.
    origin: Origin
    #: The first of these is the ordinary way through.
    events: Callable[[], Sequence[Event]]
    #: Lets the code that waits here unwind, once its worker has crashed or the trial is over.
    drop: Callable[[], object]
    #: For a sleep: when it is over.
    not_before: float = 0
    #: Whether one of its events must be the very next step.
    is_urgent: bool = False
    #: Whether, in the ordinary order, it lets all other work go first.
    goes_last: bool = False
    #: Whether it has come since the last step.
    is_new: bool = True


class Gates:
    """The gates at which something waits, oldest first, and the trial's clock."""

    def __init__(self, loop: Loop, now: float) -> None:
        self.loop = loop
        self.now = now
        self.waiting: dict[Gate, None] = {}
        #: Why the steps may not cover all that could happen.
        self.doubts: dict[str, None] = {}
        #: The values of `Event.delays` that could change what the run does.
        self.relevant: set[Hashable] = set()
        self._uses: dict[Hashable, int] = {}

    def key(self, *parts: Hashable) -> Hashable:
        """An event's key, which counts the earlier events that had these parts."""
        uses = self._uses[parts] = self._uses.get(parts, 0) + 1
        return parts, uses

    async def hold(self, gate: Gate, opened: LoopEvent) -> None:
        self.waiting[gate] = None
        try:
            await opened.wait()
        finally:
            self.waiting.pop(gate, None)

    def sort_new(self, calls: Callable[[], Iterable[Origin]]) -> None:
        """Put the gates that one step has led to in the order of their calls, on either loop."""
        new = []
        for gate in reversed(self.waiting):
            if not gate.is_new:
                break
            gate.is_new = False
            new.append(gate)
        if len(new) > 1:
            places = {call: place for place, call in enumerate(calls())}
            new.reverse()
            for gate in sorted(new, key=lambda gate: places.get(gate.origin, math.inf)):
                self.waiting[gate] = self.waiting.pop(gate)

    async def wait(
        self,
        origin: Origin,
        describe: Callable[[], str],
        seconds: float = 0,
        opens_if_dropped: bool = False,
    ) -> None:
        """Wait at a gate that has one way through, which opens after `seconds`."""
        opened = self.loop.library.Event()

        def happen() -> None:
            self.now = max(self.now, gate.not_before)
            opened.set()

        events = [Event(self.key(origin), "work", describe, happen, may_wait=True)]
        not_before = self.now + seconds if seconds > 0 else 0
        gate = Gate(origin, lambda: events, opened.set if opens_if_dropped else tuple, not_before)
        await self.hold(gate, opened)

    async def decide(self, origin: Origin, *choices: Event) -> int:
        """Have one of these events happen as the next step, and return its index."""
        library = self.loop.library
        decided, chosen = library.Event(), []

        def noting(event: Event) -> Event:
            def happen() -> None:
                chosen.append(event)
                event.happen()
                decided.set()

            return event._replace(happen=happen)

        events = [noting(each) for each in choices]
        gate = Gate(origin, lambda: events, decided.set, is_urgent=True)
        with library.CancelScope(shield=True):
            await self.hold(gate, decided)
        return choices.index(chosen[0]) if chosen else 0
