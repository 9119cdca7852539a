"""Whether the steps that have not ended are at work. The journal says only that they have begun."""

from __future__ import annotations

import collections
from typing import Literal, TypeAlias

from tercet._engine.extension import CallSummary, Outline
from tercet._journal.commands import REQUESTS
from tercet.stores._protocol import Status

OpenState: TypeAlias = Literal["running", "waiting", "pending", "held"]
#: What a task that has not ended is doing, where the status of its run says that none is at work.
_AT_REST: dict[Status, OpenState] = {
    Status.WAITING: "waiting",
    Status.PENDING: "pending",
    Status.HELD: "held",
}


class OpenSteps:
    def __init__(self, outline: Outline, now: float) -> None:
        self._now = now
        self._by_parent: dict[int | None, list[CallSummary]] = collections.defaultdict(list)
        for step in outline.open_steps():
            if step.name != REQUESTS:
                self._by_parent[step.parent].append(step)

    def state(self, step: CallSummary, status: Status) -> OpenState:
        """`status` is that of the run that does the step's work."""
        return "waiting" if self._only_waits(step) else _AT_REST.get(status, "running")

    def idle_tasks(self, status: Status) -> dict[int, OpenState]:
        """By number, the state of each open task or nested workflow that is not running."""
        states = {
            step.number: self.state(step, status)
            for steps in self._by_parent.values()
            for step in steps
            if step.kind in ("task", "workflow")
        }
        return {number: state for number, state in states.items() if state != "running"}

    def _only_waits(self, step: CallSummary) -> bool:
        if step.state == "retrying":
            return bool(step.failures[-1]["retry_at"] > self._now)
        calls = self._by_parent.get(step.number)
        return step.state == "waiting" or bool(calls and all(map(self._only_waits, calls)))
