"""Restarting a long turn, so that loading it replays only a few entries.

A restart stores no state values. It stores a position, from which a reader finds those, and what
the schedulers had under way. So it is cheap however large the state is.

A restart cancels every call that is open. It is therefore made just before a node would execute,
and only when no other node is executing. Each node run is then about to execute, or is waiting for
an answer, a breakpoint or a join, and the new machine takes it up at that point.
"""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable
from typing import cast

import anyio
import trio

from tercet._dsl.context import WorkflowContext, current
from tercet._dsl.runtime import marked, wait_until
from tercet._dsl.tasks import Task
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.journaled import scope_of
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._scheduling.base import Underway
from tercet.graph._scheduling.graph_state import NodeOutcome
from tercet.graph._types import END

#: A restart is due once this many nodes have executed since the last one.
_STEPS_BETWEEN_RESTARTS = 80
#: An interrupt that was replayed counts as this many steps, since each answer may load the turn.
_STEPS_PER_INTERRUPT = 20
#: A restart takes time for each live node run, so a wide graph needs more steps between them.
_STEPS_PER_LIVE_NODE_RUN = 2
#: It also stores a little for each earlier step that a slower branch could clash with. It may store
#: this many of those for each step since the last restart, which keeps the total linear.
_REMEMBERED_PER_STEP = 16
#: A restart has to read all that came before it, so one is put off for a node that leads nowhere,
#: since the graph may well end there. Such a node may loop by a `Command`, so this has a bound.
_MOST_PUT_OFF = 1
#: A node waits for the others to finish for as long as the node that finished last had taken. So a
#: slow branch waits for a quick one, and not the reverse. These bound that time, in seconds.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 5.0


@Task
async def _sleep(seconds: float) -> None:
    await anyio.sleep(seconds)


# A durable timer would let the run go idle, and its caller would take the turn to have paused.
_wait_for_branches: Task[[float], None] = _sleep.options(
    name="wait for other branches", check_args=False
)


def steps_to_pay_for(runner: GraphRunner) -> int:
    """How many steps must come between two copies of what a graph has under way."""
    runners = runner.tree()
    live = sum(len(each.graph_state.node_runs) for each in runners)
    remembered = sum(each.scheduler.remembered for each in runners)
    return max(_STEPS_PER_LIVE_NODE_RUN * live, remembered // _REMEMBERED_PER_STEP)


class Restarter:
    """Stands between a turn's nodes and their tasks, and restarts the turn when that is due."""

    def __init__(self, restart: Callable[[Underway], Awaitable[None]]) -> None:
        self._restart = restart
        self._machine = cast(WorkflowContext, current("A graph")).machine
        #: The turn's outermost graph. Set it before any node executes.
        self.runner: GraphRunner
        self._started = self._finished = self._interrupts = self._executing = 0
        self._last_took = 0.0
        #: Each node tries for a restart once, and again when `_finished` has doubled.
        self._tried: set[str] = set()
        self._try_again_at = 0
        self._put_off = 0
        #: While a restart is being tried: set if it is given up.
        self._given_up: trio.Event | None = None

    @property
    def is_trying(self) -> bool:
        return self._given_up is not None

    @property
    def is_overdue(self) -> bool:
        """Whether so many steps have passed that something must be preventing a restart."""
        steps = self._finished + self._interrupts * _STEPS_PER_INTERRUPT
        return steps >= 2 * _STEPS_BETWEEN_RESTARTS and self._is_worth_its_cost()

    async def execute(
        self, node_context: NodeContext, call_task: Callable[[], Awaitable[NodeOutcome]]
    ) -> NodeOutcome:
        self._started += 1
        if self._given_up is not None:
            await self._given_up.wait()
        elif (not self._machine.is_live or self._is_due(node_context)) and self._is_chosen():
            await self._try_restart()
        self._executing += 1
        began = self._machine.clock.now
        try:
            outcome = await call_task()
        finally:
            self._executing -= 1
        self._finished += 1
        self._interrupts += "interrupt" in outcome and not self._machine.is_live
        self._last_took = 0 if "waited" in outcome else self._machine.clock.now - began
        return outcome

    def _is_chosen(self) -> bool:
        # The journal records each choice, so a replay does not depend on how it was made.
        return marked(f"try restart {self._started}")

    def _is_due(self, node_context: NodeContext) -> bool:
        if (
            self._finished + self._interrupts * _STEPS_PER_INTERRUPT < _STEPS_BETWEEN_RESTARTS
            or node_context.answers
            or node_context.updates is not None
        ):
            return False
        spec = node_context.spec
        if self._put_off < _MOST_PUT_OFF and not spec.routers and {END}.issuperset(spec.edges):
            self._put_off += 1
            return False
        if self._finished >= self._try_again_at:
            self._tried.clear()
            self._try_again_at = 2 * self._finished
        if spec.name in self._tried:
            return False
        self._tried.add(spec.name)
        return self._is_worth_its_cost()

    def _is_worth_its_cost(self) -> bool:
        return self._finished >= steps_to_pay_for(self.runner)

    async def _try_restart(self) -> None:
        """Keep nodes from executing, and restart once none is. Returns if that is not possible."""
        self._given_up = given_up = trio.Event()
        try:
            async with trio.open_nursery() as nursery:
                if self._executing:
                    nursery.start_soon(self._give_up_later, nursery.cancel_scope)
                # The first look is made at once. Later ones are made when every branch is blocked.
                looks = itertools.count()
                await wait_until(lambda: next(looks) and not self._executing)
                if (underway := self.runner.underway()) and self._loses_nothing():
                    await self._restart(underway)
                nursery.cancel_scope.cancel()
        finally:
            self._given_up = None
            given_up.set()

    async def _give_up_later(self, scope: trio.CancelScope) -> None:
        await _wait_for_branches(min(max(self._last_took, _SHORTEST_WAIT), _LONGEST_WAIT))
        if self._executing:
            scope.cancel()

    def _loses_nothing(self) -> bool:
        """Whether no child would be cancelled, and no record of an unfinished node's calls lost."""
        shared = current("A restart").shared
        if self._machine.is_live and (
            shared.dependants - shared.children.keys()
            or any(
                shared.has_records(scope_of(runner.key_of(node_run)))
                for runner in self.runner.tree()
                for node_run in runner.graph_state.unfinished()
            )
        ):
            return False
        return marked(f"restart {self._started}")
