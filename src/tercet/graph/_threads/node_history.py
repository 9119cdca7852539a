"""Which nodes a run of a graph has run, and which routes it has taken, for showing to a person.

`NodeHistory` is a `ChangeApplier` that keeps the node runs that have finished, and loads no values.
A thread's turn has the state changes in its notes, as a spawned subgraph does. Other runs keep
none, so they are replayed to make them. The functions here block.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, cast

import attrs

from tercet._dsl.context import WorkflowContext, current
from tercet._engine.extension import StoredRun, original_key
from tercet._journal import codec, rewind
from tercet._journal.entries import Entry
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.journaled import JournaledRunner
from tercet.graph._execution.subgraphs import Progress
from tercet.graph._model.definition import Graph
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.schema import Fold
from tercet.graph._scheduling.graph_state import GraphState, NodeOutcome, NodeRun, StateChange
from tercet.graph._threads.apply_changes import ChangeApplier, turn_of
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.snapshots import current_values
from tercet.graph._threads.spawned import ChildReader, noted_key
from tercet.graph._threads.subgraph_states import progress_in
from tercet.graph._threads.thread_state import ThreadState
from tercet.graph._threads.turn import keeps_subgraphs
from tercet.graph._threads.workflow import graph_workflow
from tercet.graph._types import END, Values
from tercet.stores._protocol import RunRow, Store


class Mark(NamedTuple):
    """A checkpoint, without its state."""

    run: str
    step: int
    #: The entry that made it.
    seq: int
    source: str
    #: The nodes whose updates were folded last.
    nodes: list[str]


class NodeHistory(ChangeApplier):
    """The node runs of one run of a graph, or of a subgraph, so far."""

    def __init__(
        self, graph: Graph, key: str, graph_state: GraphState, progress: Mapping[int, Progress]
    ) -> None:
        super().__init__(ThreadState(graph_state.copy()))
        self.graph, self.key = graph, key
        #: By id. Those that have finished or were dropped are here too.
        self.node_runs = {each.id: each for each in self.graph_state.unfinished()}
        for node_run in self.node_runs.values():
            node_run.question = node_run.error = None
        #: By node run, the latest attempt at its subgraph.
        self.inner: dict[int, NodeHistory] = {}
        for number, each in progress.items():
            self._begin_subgraph(number, each.graph_state, each.inner)
        #: How often each source has led to each target.
        self.routes: collections.Counter[tuple[str, str]] = collections.Counter()

    @property
    def graph_state(self) -> GraphState:
        return self.thread_state.graph_state

    def _begin_subgraph(
        self, number: int, graph_state: GraphState | None, progress: Mapping[int, Progress]
    ) -> None:
        if subgraph := self.graph.node(self.node_runs[number].node).subgraph:
            graph_state = graph_state or GraphState(subgraph.graph.schema)
            key = f"{self.key}/{number}"
            self.inner[number] = NodeHistory(subgraph.graph, key, graph_state, progress)

    def follow(self, note: list[Any], entry: Entry) -> Iterator[str]:
        """Apply a note, and pause at each of this graph's checkpoints to yield its source."""
        if type(number := note[0]) is int:
            if note[1] == ["recall"] or (type(note[1]) is list and note[1][0] == "begin"):
                self._begin_subgraph(number, None, {})
            if number in self.inner:
                list(self.inner[number].follow(note[1:], entry))
            return
        for change in note:
            first_new, last = self.graph_state.next_id, self.thread_state.checkpoint_info
            self._apply(change, entry)
            live = self.graph_state.node_runs
            new = range(first_new, self.graph_state.next_id)
            # An edit adds a node run that is done already. No node has run for it.
            if change[0] != "insert":
                self.node_runs.update((each, live[each]) for each in new if each in live)
            if (checkpoint := self.thread_state.checkpoint_info) and checkpoint is not last:
                yield checkpoint.source

    def _apply(self, change: StateChange, entry: Entry) -> None:
        graph_state, schema = self.graph_state, self.graph.schema
        live = graph_state.node_runs
        match change:
            case ["recall"]:
                self.thread_state.graph_state = GraphState.load(schema, codec.load(entry.data))
            case ["begin", keep_barriers, *_]:
                self.node_runs.clear()
                self.inner.clear()
                given = [{schema.key: None}] if isinstance(schema, FunctionSchema) else []
                graph_state.begin(given, keep_barriers)
            case ["done", number, *outcome]:
                route = _route_in(outcome[0] if outcome else entry.data)
                graph_state.finish(live[number], route, True)
                self._count_routes(live[number])
            case ["insert", node, outcome, *_]:
                self._count_routes(graph_state.insert(node, _route_in(outcome)))
            case ["fold" | "step", numbers, *_]:
                graph_state.fold([live[each] for each in numbers], Fold(schema, graph_state.values))
            case ["ask", number, question]:
                graph_state.ask(live[number], question, None)
            case ["answered", number, *_]:
                graph_state.answered(live[number])
            case _:
                super()._apply(change, entry)

    def _count_routes(self, done: NodeRun) -> None:
        targets = [each if type(each) is str else each[0] for each in done.outcome["goto"]]
        targets += [barrier.target for barrier in self.graph.node(done.node).barriers]
        self.routes.update((done.node, target) for target in targets or [END])


def _route_in(outcome: Any) -> NodeOutcome:
    """Only the route of an outcome, which may be in its stored form."""
    return {"goto": outcome.get("goto", [])}


@attrs.frozen
class GraphRun:
    """A run's entries, the graph's notes for each by its number, and what those start from."""

    stored: StoredRun
    notes: Mapping[int, list[Any]]
    start: Callable[[], NodeHistory]
    #: The state at the checkpoint with a given step, or at present.
    values: Callable[[int | None], Values]

    def history(self, until: int | None = None) -> tuple[NodeHistory, list[Mark]]:
        """The history and the checkpoints up to the one with the step `until`, or all of them."""
        history, marks = self.start(), list[Mark]()
        for entry in rewind.standing(self.stored.entries):
            notes = iter(self.notes.get(entry.seq, ()))
            for note in notes:
                for source in history.follow(note, entry):
                    step, nodes = history.graph_state.step, history.graph_state.last
                    marks.append(Mark(self.stored.row.id, step, entry.seq, source, nodes))
                    if step == until:
                        # The subgraphs that start from this checkpoint do so in the same entry.
                        for inner in itertools.takewhile(lambda it: type(it[0]) is int, notes):
                            list(history.follow(inner, entry))
                        return history, marks
        return history, marks


def read_graph_run(graph: Graph, store: Store, row: RunRow) -> GraphRun:
    stored = StoredRun.read(store, row.id, whole=row.in_series or row.parent is not None)
    if row.in_series:
        reader = ThreadReader(graph, store, row.group)
        return _read_notes(graph, stored, reader, original_key(row.group))
    if (key := noted_key(row.id, stored.entries)) is not None:
        return _read_notes(graph, stored, ChildReader(graph, store, row), key)
    return _replay(graph, stored)


def _read_notes(graph: Graph, stored: StoredRun, reader: ThreadReader, key: str) -> GraphRun:
    row = stored.row
    turn = turn_of(row.id, stored.entries[0])
    base, key = reader.start_of(turn), key + turn.get("salt", "")

    def start() -> NodeHistory:
        progress = progress_in(graph, base, key) if keeps_subgraphs(turn) else {}
        return NodeHistory(graph, key, base.graph_state, progress)

    def values(step: int | None) -> Values:
        if step is None:
            return current_values(graph, reader.latest(row)[1].graph_state)
        return reader.at(f"{row.id}:{step}").graph_state.values

    # The others are a workflow's own, a saved subgraph's, or those of a graph that a node called.
    notes = {
        entry.seq: [each for each in entry.notes if _is_of_graph(each)]
        for entry in stored.entries
        if entry.notes and not entry.scope
    }
    return GraphRun(stored, notes, start, values)


def _is_of_graph(note: Any) -> bool:
    return type(note) is list and bool(note) and type(note[0]) is not str


class _Recorder(JournaledRunner):
    """Takes over a replay's graph, and keeps the notes that a turn would have journaled."""

    is_thread = True

    def __init__(self) -> None:
        self.notes: dict[int, list[Any]] = collections.defaultdict(list)
        #: The state at each checkpoint, by step.
        self.values: dict[int | None, Values] = {}
        self.runner: GraphRunner | None = None

    def attach(self, runner: GraphRunner) -> None:
        self.runner, runner.node_runner = runner, self
        runner.graph_state.log = []
        self.note((), [["begin", 0], ["mark", "input"]])

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        assert self.runner is not None
        entry = cast(WorkflowContext, current("A graph")).machine.entry
        self.notes[entry.seq].append([*path, *changes])
        self.values.setdefault(self.runner.graph_state.step, self.runner.graph_state.values)


def _replay(graph: Graph, stored: StoredRun) -> GraphRun:
    recorder, notes = _Recorder(), dict[int, list[Any]]()

    def look(machine: object) -> None:
        # Read them now, since unwinding the machine afterwards cancels the live nodes.
        notes.update((seq, [*each]) for seq, each in recorder.notes.items())
        runner = recorder.runner
        graph_state = runner.graph_state if runner else GraphState(graph.schema)
        recorder.values[None] = current_values(graph, graph_state)

    stored.replay(graph_workflow(graph, stored.row.lane.workflow, recorder.attach), None, look)
    key = recorder.runner.place.key if recorder.runner else ""
    return GraphRun(
        stored,
        notes,
        lambda: NodeHistory(graph, key, GraphState(graph.schema), {}),
        recorder.values.__getitem__,
    )


def earlier_marks(graph: Graph, store: Store, row: RunRow) -> list[Mark]:
    """The checkpoints that the turns before this one have made in its thread, oldest first."""
    if not row.in_series:
        return []
    reader, marks = ThreadReader(graph, store, row.group), []
    bases: dict[str, ThreadState] = {}
    for turn in reversed(store.runs(key=row.key, after=row.id)):
        for checkpoint in reader.checkpoints(turn.id, bases):
            state = checkpoint.thread_state
            assert state.checkpoint_info is not None
            step, source = state.checkpoint_info.step, state.checkpoint_info.source
            marks.append(Mark(turn.id, step, state.seq, source, state.graph_state.last))
    return marks
