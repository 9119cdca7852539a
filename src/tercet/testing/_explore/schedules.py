"""Schedules, and the ways of choosing them: in order, at random, and by shrinking one that fails.

A schedule is a list of steps. At each, the trial lists the events that could come next, with the
ordinary one first. To choose another, or to let time pass first, is a *departure*. A schedule is
identified by its departures, which are its `Plan`. Nothing here knows of the engine.
"""

from __future__ import annotations

import heapq
import itertools
import math
import random
import re
from collections.abc import Awaitable, Callable, Container, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from tercet._errors import InvalidArgument

#: By how many seconds a delay puts one timer after another.
_MARGIN = 0.001


class Event(NamedTuple):
    """Something that can happen next."""

    #: Names the event in any schedule that has it.
    key: Hashable
    #: A fault happens only as a departure.
    kind: Literal["work", "time", "fault"]
    #: Gives an empty text for an event that is not worth showing.
    describe: Callable[[], str]
    happen: Callable[[], object]
    #: Whether time may pass before it.
    may_wait: bool = False
    #: For the fault that puts something off, and for the work that then does it: what that is.
    delays: Hashable = None


class Step(NamedTuple):
    events: Sequence[Event]
    choice: int
    #: The seconds that passed before the event.
    delay: float
    #: The time before the step, and the times of the timers that were set then.
    now: float
    timers: Sequence[float]

    @property
    def event(self) -> Event:
        return self.events[self.choice]

    @property
    def departs(self) -> bool:
        return bool(self.choice or self.delay)


class Departure(NamedTuple):
    step: int
    choice: int
    delay: float = 0


Plan: TypeAlias = tuple[Departure, ...]


def plan_of(steps: Sequence[Step]) -> Plan:
    return tuple(Departure(n, it.choice, it.delay) for n, it in enumerate(steps) if it.departs)


def plan_to_text(plan: Plan) -> str:
    words = (f"{n + 1}:{choice}" + (f"+{delay:.6f}" if delay else "") for n, choice, delay in plan)
    return " ".join(words) or "ordinary"


def plan_from_text(text: str) -> Plan:
    words = text.split() if isinstance(text, str) else []
    if words == ["ordinary"]:
        return ()
    found = [re.fullmatch(r"([1-9]\d*):(\d+)(?:\+(\d+\.\d+))?", word) for word in words]
    if not (found and all(found)):
        raise InvalidArgument(
            f"schedule takes the text that a failure of explore gave, such as '3:1'; got {text!r}"
        )
    return tuple(Departure(int(m[1]) - 1, int(m[2]), float(m[3] or 0)) for m in found if m)


class Chooser(Protocol):
    def __call__(self, step: int, events: Sequence[Event], room: float) -> tuple[int, float]:
        """The index of the next event, and a delay. `room` is the time until the next timer."""


def following(plan: Plan) -> Chooser:
    choices = {each.step: (each.choice, each.delay) for each in plan}
    return lambda step, events, room: choices.get(step, (0, 0))


def events_hash(steps: Sequence[Step]) -> int:
    """The same for two trials only if the same events could happen at each of these steps."""
    return [*_hashes(steps)][-1] if steps else 0


def _hashes(steps: Sequence[Step]) -> Iterator[int]:
    so_far = 0
    for step in steps:
        yield (so_far := hash((so_far, *(event.key for event in step.events))))


class Systematic:
    """Gives every plan once, those with the fewest departures first, and at most `most` in all."""

    def __init__(self, most: int) -> None:
        #: Whether there are known to be more than `most`.
        self.overflows = False
        #: Whether some trial did not repeat the steps that an earlier one took up to its departure.
        self.has_diverged = False
        self._most = most
        #: For each plan so far, the `events_hash` that it should have at its last departure.
        self._expected: dict[Plan, int] = {(): 0}
        self._heap: list[tuple[int, int, Plan]] = []

    def next(self) -> Plan | None:
        return heapq.heappop(self._heap)[2] if self._heap else None

    def learn(self, plan: Plan, steps: Sequence[Step], relevant: Container[Hashable]) -> None:
        """Add the plans that have one more departure than this one, which took these steps.

        `relevant` has the values of `Event.delays` that could have changed this trial.
        """
        hashes, first = [*_hashes(steps)], plan[-1].step + 1 if plan else 0
        if plan and hashes[first - 1 : first] != [self._expected[plan]]:
            self.has_diverged = True
            return
        for number, _, _ in plan:
            delays, following = steps[number].event.delays, steps[number + 1 : number + 2]
            if delays and following and following[0].event.delays == delays:
                # Nothing came in between, so from here on it is like a plan without the delay.
                steps = steps[: number + 2]
                break
        later = (
            (*plan, Departure(number, choice))
            for number in range(first, len(steps))
            for choice, event in enumerate(steps[number].events[1:], 1)
            if not (event.delays and event.kind == "fault")
        )
        # It may have taken later departures to show that an earlier delay is relevant.
        slow = (
            (*(each for each in plan if each.step < number), Departure(number, choice))
            for number, step in enumerate(steps if relevant else ())
            for choice, event in enumerate(step.events)
            if event.kind == "fault" and event.delays in relevant
        )
        for new in itertools.chain(later, slow, _with_delays(plan, steps)):
            if new not in self._expected:
                if len(self._expected) == self._most:
                    self.overflows = True
                    return
                self._expected[new] = hashes[new[-1].step]
                heapq.heappush(self._heap, (len(new), len(self._expected), new))


def _with_delays(plan: Plan, steps: Sequence[Step]) -> Iterator[Plan]:
    """Plans in which a timer is set so much later that an older timer comes before it."""
    for number, step in enumerate(steps):
        if step.event.kind != "time":
            continue
        due = step.timers[0]
        setters = (n for n in reversed(range(number)) if steps[n].event.may_wait)
        if (n := next((n for n in setters if due not in steps[n].timers), None)) is None:
            continue
        setter = steps[n]
        if older := [each for each in setter.timers if each > due and each in step.timers]:
            delay = round(setter.delay + older[0] - due + _MARGIN, 6)
            # With a longer delay some timer comes before the step, and another plan has that.
            if setter.now + delay < setter.timers[0]:
                yield (
                    *(each for each in plan if each.step < n),
                    Departure(n, setter.choice, delay),
                )


def at_random(chance: random.Random, length: int) -> Chooser:
    """Choose one random schedule. `length` is that of the ordinary one.

    Each event gets a random priority when it first becomes possible, and the highest goes next. So
    one task may lag for many steps, which a fresh draw at each step would almost never give.
    """
    priorities: dict[Hashable, float] = {}
    rare = chance.choice([0.5, 1, 3]) / max(length, 1)
    time_rate = chance.choice([rare, rare, 0.3])

    def choose(step: int, events: Sequence[Event], room: float) -> tuple[int, float]:
        by_kind: dict[str, list[int]] = {"work": [], "time": [], "fault": []}
        for index, event in enumerate(events):
            by_kind[event.kind].append(index)
        if by_kind["fault"] and chance.random() < rare:
            return chance.choice(by_kind["fault"]), 0
        if by_kind["time"] and (not by_kind["work"] or chance.random() < time_rate):
            return by_kind["time"][0], 0
        for index in by_kind["work"]:
            if events[index].key not in priorities:
                priorities[events[index].key] = chance.random()
        choice = max(by_kind["work"], key=lambda index: priorities[events[index].key])
        waits = room < math.inf and chance.random() < rare
        return choice, round(room * chance.random(), 6) if waits else 0

    return choose


class _Swap(NamedTuple):
    """A departure that keeps its meaning when the steps before it change."""

    #: The event that it goes ahead of. With None, it goes as soon as it can.
    ordinary: Hashable
    chosen: Hashable
    delay: float


def _swaps_of(steps: Sequence[Step]) -> list[_Swap]:
    return [_Swap(it.events[0].key, it.event.key, it.delay) for it in steps if it.departs]


def _swapping(swaps: Sequence[_Swap]) -> Chooser:
    def choose(step: int, events: Sequence[Event], room: float) -> tuple[int, float]:
        keys = [event.key for event in events]
        for swap in swaps:
            if swap.ordinary in (None, keys[0]) and swap.chosen in keys:
                return keys.index(swap.chosen), swap.delay
        return 0, 0

    return choose


def _simpler(steps: Sequence[Step]) -> Iterator[Chooser]:
    """Schedules like this one, most of which have fewer departures."""
    swaps = _swaps_of(steps)
    size = len(swaps)
    while size := size // 2:
        for start in reversed(range(0, len(swaps), size)):
            yield _swapping(swaps[:start] + swaps[start + size :])
    # An event may have needed several departures to get to where one would take it.
    for gone, kept in itertools.permutations(swaps, 2):
        for ordinary in gone.ordinary, None:
            moved = kept._replace(ordinary=ordinary)
            yield _swapping([moved if it is kept else it for it in swaps if it is not gone])


async def shrink(
    steps: Sequence[Step], fails: Callable[[Chooser], Awaitable[Sequence[Step] | None]], most: int
) -> Plan:
    """The shortest failing plan that `most` trials find. `fails` gives a failing trial's steps."""
    simpler = _simpler(steps)
    for _ in range(most):
        if (chooser := next(simpler, None)) is None:
            break
        found = await fails(chooser)
        if found is not None and len(plan_of(found)) < len(plan_of(steps)):
            steps, simpler = found, _simpler(found)
    return plan_of(steps)
