"""A subgraph that is spawned, as the workflow of its child run.

Like a turn, it notes its state changes, and from time to time restarts and takes a snapshot. So
loading it reads and replays only a few entries.
"""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, cast

import attrs

from tercet._dsl.context import Shared, WorkflowContext, current
from tercet._dsl.options import Limit
from tercet._dsl.runtime import info, marked, note, restart
from tercet._journal import codec
from tercet._journal.entries import Call, Entry, Kind, Origin
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.journaled import JournaledRunner
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._execution.subgraphs import GraphEnding, Progress
from tercet.graph._model.definition import Graph, Node
from tercet.graph._scheduling.base import Underway, restore_node_runs
from tercet.graph._scheduling.graph_state import GraphState, NodeOutcome, StateChange
from tercet.graph._threads.called_graphs import TurnMemory
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.load_turn import snapshot_if_due
from tercet.graph._threads.paused_calls import has_long_call, plan_restart
from tercet.graph._threads.previews import keep_previews
from tercet.graph._threads.restarts import Restarter
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.subgraph_states import progress_of
from tercet.graph._threads.thread_state import ThreadState
from tercet.graph._threads.turn import Restart, Turn, note_snapshot
from tercet.graph._types import Values
from tercet.stores._protocol import RunRow, Store

#: The marker of a child that notes its changes. One that version 0.1 began does not.
_NOTES_CHANGES = "note changes"


@attrs.frozen
class LoadedChild:
    #: The place, the run options and the namespace that its parent has given it.
    given: dict[str, Any]
    call: GraphCall
    #: If it has restarted, how far it had got.
    progress: Progress | None
    #: As for a `LoadedTurn`.
    snapshot: StateChange | None
    memory: TurnMemory
    has_long_call: bool


class ChildReader(ThreadReader):
    def __init__(self, graph: Graph, store: Store, row: RunRow) -> None:
        super().__init__(graph, store, f"child:{row.id}")

    def empty(self) -> ThreadState:
        return ThreadState(GraphState(self._graph.schema), kept=[])

    def _is_own(self, row: RunRow) -> bool:
        # A child may continue an earlier one, whose journal its positions then refer to.
        return True


def noted_key(run: str, entries: Sequence[Entry]) -> str | None:
    """The key of a run's graph, if the run is a spawned subgraph that notes its changes."""
    started = next((each for each in entries if each.kind is Kind.STARTED), None)
    if started is None or Call("", "patch", _NOTES_CHANGES) not in started.calls:
        return None
    how = codec.load(Origin.load(run, entries[0].data).arguments[0][1])
    return str(how["subgraph"]["place"]["key"])


def load_child(
    graph: Graph, store: Store, row: RunRow, how: dict[str, Any], call: GraphCall
) -> LoadedChild:
    """`how` is the run's second argument. It blocks."""
    given, progress, snapshot = how["subgraph"], None, None
    reader, key = ChildReader(graph, store, row), given["place"]["key"]
    turn = Turn(restart=how["restart"]) if "restart" in how else Turn()
    base = reader.start_of(turn)
    if "restart" in how:
        progress = progress_of(graph, base, key)
        progress.underway = how["restart"]["underway"]
        snapshot = snapshot_if_due(graph, base, key, turn)
    call = attrs.evolve(call, namespace=tuple(given["namespace"]))
    memory = TurnMemory(reader, row, GraphView(graph, base, "", key), turn, None)
    return LoadedChild(given, call, progress, snapshot, memory, has_long_call(reader, row))


class _ChildRunner(JournaledRunner):
    is_thread = True

    def __init__(self, child: LoadedChild) -> None:
        self.restarter = Restarter(self._restart)
        self._child = child
        self._machine = cast(WorkflowContext, current("A graph")).machine
        self._run_id, self._start = info().run_id, self._machine.entry.seq - 1

    def execute(
        self, node: Node, node_context: NodeContext, slots: Limit | None
    ) -> Awaitable[NodeOutcome]:
        call_task = functools.partial(super().execute, node, node_context, slots)
        return self.restarter.execute(node_context, call_task)

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        note([*path, *changes])

    async def _restart(self, underway: Underway) -> None:
        await restart(None, self._restarted(self._machine.entry.seq, underway), keep_history=True)

    def _restarted(self, seq: int, underway: Underway) -> dict[str, Any]:
        """The run's second argument, for going on from this entry."""
        step = self.restarter.runner.graph_state.step
        place = Restart(at=f"{self._run_id}@{seq}", start=self._start, step=step, underway=underway)
        return {"subgraph": self._child.given, "restart": place}

    def restart_at_load(
        self, shared: Shared, seq: int, workflows: Mapping[str, list[Entry]]
    ) -> tuple[list[Any], list[str], set[str]] | None:
        """See `Shared.restart_at_load`."""
        restarter, is_long = self.restarter, self._child.has_long_call
        if restarter.is_trying or not (is_long or restarter.is_overdue):
            return None
        plan = plan_restart(is_long, self._child.memory.kept, restarter.runner, shared, workflows)
        if plan is None:
            return None
        underway, calls, scopes, without_entries = plan
        how = self._restarted(seq, underway)
        how["restart"]["calls"] = calls
        return [None, how], scopes, without_entries


async def run_child(
    graph: Graph,
    input: list[Values],
    child: LoadedChild,
    begun: Callable[[GraphRunner], None] | None,
) -> GraphEnding:
    given, progress = child.given, child.progress or Progress()
    node_runner = _ChildRunner(child) if marked(_NOTES_CHANGES) else JournaledRunner()
    if child.snapshot is not None and node_runner.is_live:
        note_snapshot(child.snapshot)
    how = given["rules"], child.call, node_runner
    if progress.graph_state is None or progress.underway is None:
        runner = GraphRunner.begin(graph, input, *how, **given["place"])
    else:
        restore_node_runs(progress.graph_state, progress.underway)
        runner = GraphRunner(graph, progress.graph_state, *how, **given["place"])
    runner.scheduler.kept, runner.progress = progress.kept, progress.inner
    if isinstance(node_runner, _ChildRunner):
        node_runner.restarter.runner = runner
        runner.place = attrs.evolve(runner.place, memory=child.memory)
        keep_previews(runner)
        if not node_runner.is_live:
            current("A graph").shared.offer_restart(node_runner.restart_at_load)
    if begun is not None:
        begun(runner)
    return await runner.with_earlier_updates(await runner.run(progress.underway), progress, None)
