"""The state of each node run of a graph, in the words that the inspector shows.

The graph's own changes say which node runs have finished, failed or asked something. For the rest,
the call of each node's task tells whether it is at work, and the run's status whether anything is.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from tercet._engine.extension import CallSummary, Outline, StoredRun
from tercet._journal.commands import root_scope_of
from tercet._journal.entries import Entry, Origin, unseal
from tercet.graph._execution.journaled import task_key
from tercet.graph._scheduling.graph_state import NodeRun, Stage
from tercet.graph._threads.node_history import NodeHistory
from tercet.server._step_states import OpenSteps
from tercet.stores._protocol import ENDED, Status

State: TypeAlias = Literal[
    "failed", "held", "running", "waiting", "pending", "cancelled", "finished"
]


class NodeStates:
    """The states at the time `now` or, with `until`, as they were just after that entry."""

    def __init__(self, stored: StoredRun, now: float, until: int | None) -> None:
        row = stored.row
        entries = [each for each in stored.entries if until is None or each.seq <= until]
        outline = Outline(row.id, entries)
        self._status = row.status if until is None else Status.RUNNING
        if until is None:
            outline.notice(row)
        self._open_steps = OpenSteps(outline, now if until is None else entries[-1].now)
        scopes = {(each.seq, call.id): call.scope for each in entries for call in each.calls}
        #: By scope, the latest call. All the tasks of one node run have one scope.
        self._calls = {scopes[it.seq, it.id]: it for it in outline.steps if not it.void}
        #: By the key of a subgraph's node run, the spawn of its child run, and that run's status.
        self._children: dict[str, tuple[CallSummary, Status]] = {}
        for step in outline.steps:
            if step.child and step.parent is None and step.state != "completed" and not step.void:
                page = stored.store.read(step.child, entries=0, limit=1)
                if page is not None and page.entries:
                    key = _key_of_subgraph(step.child, unseal(step.child, *page.entries[0]))
                    self._children[key] = step, page.row.status if until is None else Status.RUNNING

    def of(self, history: NodeHistory, is_over: bool = False) -> dict[int, State]:
        """By node run. `is_over` says that the node around this subgraph has ended."""
        is_over = is_over or self._status in ENDED
        states = {
            number: self._state(history, node_run, is_over)
            for number, node_run in history.node_runs.items()
        }
        return {number: state for number, state in states.items() if state is not None}

    def _state(self, history: NodeHistory, node_run: NodeRun, is_over: bool) -> State | None:
        """None for a node run that was dropped before it started."""
        if node_run.stage is Stage.DONE:
            return "finished"
        key = f"{history.key}/{node_run.id}"
        step, status = self._children.get(key, (None, self._status))
        step = step or self._calls.get(root_scope_of(task_key(key)))
        if step is not None and step.ended is None:
            return self._open_steps.state(step, status)
        if node_run.error is not None:
            return "failed"
        if step is not None and step.state == "cancelled":
            return "cancelled"
        is_dropped = node_run.id not in history.graph_state.node_runs
        inner = history.inner.get(node_run.id)
        if not (is_over or is_dropped):
            return self._state_without_task(node_run, inner)
        if step is not None and step.state == "completed" and node_run.question is None:
            return "finished"  # It left its subgraph with `Command.PARENT`.
        if step is None and inner is None and is_dropped:
            return None
        if self._status is Status.CANCELLED:
            return "cancelled"
        if step is not None and step.state == "failed":
            return "failed"  # The graph records only its first failure.
        return "pending" if step is None and inner is None else "cancelled"

    def _state_without_task(self, node_run: NodeRun, inner: NodeHistory | None) -> State:
        inside = set(self.of(inner).values()) if inner is not None else set()
        if active := inside & {"running", "held"}:
            return active.pop()
        if node_run.question is not None or "waiting" in inside:
            return "waiting"
        if node_run.stage is Stage.WAITING or self._status is Status.PENDING:
            return "pending"
        # It is at a breakpoint, between two attempts, or waiting for a lock.
        return "held" if self._status is Status.HELD else "waiting"


def _key_of_subgraph(run_id: str, created: Entry) -> str:
    (_, how), _ = Origin.load(run_id, created.data).arguments
    return str(how["subgraph"]["place"]["key"])
