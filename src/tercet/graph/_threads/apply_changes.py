"""Playing the moves that a turn has noted, to get its board back without a replay.

No node, router or scheduler runs, and a reducer runs only where it did more than append. A
`ThreadState` that has been handed out is never changed again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from tercet._errors import JournalError
from tercet._journal import codec, rewind
from tercet._journal.entries import Entry, Kind, Origin
from tercet._machine import cleanup
from tercet._machine.environment import facts_in
from tercet.graph._execution.subgraphs import Progress, input_for
from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import Fold
from tercet.graph._model.stamps import stamp_at
from tercet.graph._scheduling.graph_state import (
    GraphState,
    NodeRun,
    StateChange,
    apply_all,
    updates_for_parent,
)
from tercet.graph._threads.turn import Turn, only_continues
from tercet.graph._types import Values


@attrs.frozen
class CheckpointInfo:
    """A checkpoint."""

    id: str
    parent: str | None
    step: int
    source: str
    at: float
    metadata: dict[str, Any]


@attrs.frozen
class Inner:
    """The notes of a live subgraph. Most are never looked at, so they are played on demand."""

    state: Values
    #: The newest note with its entry, and then the older ones.
    notes: tuple[Any, ...]


@attrs.define
class ThreadState:
    """A thread, or one of its subgraphs, at a position."""

    board: GraphState
    mark: CheckpointInfo | None = None
    run: str | None = None
    seq: int = -1
    turn: Turn = attrs.Factory(Turn)
    inner: dict[int, Inner] = attrs.Factory(dict)
    debt: int = 0
    weighed: int = 0
    #: The run ended by a rule of the graph, and not by a task's failure.
    stuck: bool = False
    #: For each edit that the run has seen: nothing, or why it was refused.
    acks: dict[str, list[str]] = attrs.Factory(dict)

    @property
    def position(self) -> str | None:
        return None if self.run is None else f"{self.run}@{self.seq}"

    @property
    def checkpoint_id(self) -> str | None:
        return None if self.mark is None else self.mark.id

    def copy(self) -> ThreadState:
        return attrs.evolve(self, board=self.board.copy(), inner={**self.inner}, acks={**self.acks})


@attrs.frozen
class Checkpoint:
    reading: ThreadState
    #: What became of the run's activations later on, by id.
    fates: dict[int, NodeRun]


class ChangeApplier:
    def __init__(self, reading: ThreadState, kept: list[Checkpoint] | None = None) -> None:
        self.reading = reading
        self._kept = kept
        #: Set it to a list to collect the updates of nodes, in the order in which they fold.
        self.updates: list[Values] | None = None
        self._fates: dict[int, NodeRun] = {}
        #: Those that belong to the checkpoint which the run started from, in an earlier run.
        self.first_fates = self._fates
        #: The activations that were dropped since the last checkpoint.
        self._dropped: list[NodeRun] = []
        #: Kept from one fold to the next, so that a long list grows in place.
        self._fold: Fold | None = None
        #: What the run had read from its environment by the entry that is being played.
        self._facts: dict[str, str] = {}

    def entries(self, run: str, rows: Sequence[tuple[Entry, int]]) -> None:
        void, _ = rewind.voided([entry for entry, _ in rows])
        try:
            for entry, size in rows:
                self.reading.seq = entry.seq
                self.reading.debt += size
                if entry.kind is Kind.CREATED:
                    self._created(run, entry)
                if entry.calls and not entry.calls[0].id:
                    self._facts.update(facts_in(entry))
                if entry.notes and not entry.scope and entry.seq not in void:
                    for note in entry.notes:
                        if not cleanup.is_report(note):
                            self.note(note, entry)
        except (LookupError, AttributeError, AssertionError) as error:
            raise JournalError(
                f"the graph's notes in run {run!r} make no sense: {error!r}"
            ) from error

    def _created(self, run: str, entry: Entry) -> None:
        reading, turn = self.reading, turn_of(run, entry)
        if reading.run != run:
            self._fates = self.first_fates = {}
        self._facts.clear()
        reading.run, reading.turn = run, turn
        reading.acks, reading.stuck = reading.acks if entry.seq else {}, False
        if not only_continues(turn):
            reading.inner = {}
        if "snapshot" in turn:
            reading.board = GraphState.load(reading.board.schema, turn["snapshot"])
            reading.debt = reading.weighed = 0
            self._fold = None
            step = reading.board.step
            parent, metadata = f"{run}:{step - 1}", turn.get("metadata", {})
            reading.mark = CheckpointInfo(f"{run}:{step}", parent, step, "loop", entry.at, metadata)
        else:
            for activation in reading.board.activations.values():
                activation.question = activation.error = None

    def note(self, note: list[Any], entry: Entry) -> None:
        if type(note[0]) is not int:
            for move in note:
                self._move(move, entry)
            return
        inner = self.reading.inner
        if note[0] not in inner or _begins(note[1]):
            self._fold = None
            inner[note[0]] = Inner(self.reading.board.values, ())
        old = inner[note[0]]
        inner[note[0]] = Inner(old.state, (note[1:], entry, old.notes))

    def _move(self, move: StateChange, entry: Entry) -> None:
        reading = self.reading
        board = reading.board
        known = board.activations
        match move:
            case ["done", number, *given]:
                self._fates[number] = known[number]
                board.finish(known[number], codec.load(given[0] if given else entry.data), True)
                self._stamp(known[number], entry)
                reading.inner.pop(number, None)
            case ["to", number, node]:
                board.trigger(known[number], node)
            case ["ready", number]:
                board.ready(known[number])
            case ["fold" | "step" as kind, numbers, *appends]:
                done = [known[number] for number in numbers]
                self._fold = self._fold or Fold(board.schema, board.values, self._facts)
                apply_all(self._fold, done, kind == "step", appends)
                board.fold(done, self._fold)
                if self.updates is not None:
                    self.updates += updates_for_parent(done)
            case ["mark", *source]:
                self._mark(source[0] if source else "loop", entry)
            case ["begin", keep_barriers]:
                board.begin(reading.turn["input"], keep_barriers)
            case ["send", number]:
                board.send(known[number])
            case ["arrive", number, barrier]:
                board.arrive(known[number], barrier)
            case ["lift", barrier, node]:
                board.lift(barrier, node)
            case ["insert", node, outcome]:
                # In the history, the update shows as the result of the node that it stands for.
                pending = [each for each in (*known.values(), *self._dropped) if each.node == node]
                inserted = board.insert(node, codec.load(outcome))
                self._stamp(inserted, entry)
                if pending:
                    first = min(pending, key=lambda each: (not each.batch, each.id))
                    self._fates.setdefault(first.id, inserted)
            case ["drop", number]:
                self._dropped.append(known[number])
                board.drop(known[number])
                reading.inner.pop(number, None)
            case ["ask", number, question]:
                self._fates[number] = known[number]
                board.ask(known[number], question, codec.load(entry.data)["interrupt"][0])
            case ["answered", number]:
                board.answered(known[number])
            case ["fail", number, error]:
                self._fates[number] = known[number]
                board.fail(known[number], codec.load(error))
            case ["stuck"]:
                reading.stuck = True
            case ["weighed"]:
                reading.weighed = reading.debt
            case ["ack", token, *refusal]:
                reading.acks[token] = codec.load(refusal)
            case _:
                raise JournalError(
                    f"run {reading.run!r} has the move {move!r}, which a newer tercet may know"
                )

    def _stamp(self, activation: NodeRun, entry: Entry) -> None:
        """An update from 0.1, or from before its key had a reducer, has no stamp of its own."""
        outcome = activation.outcome
        if "stamp" not in outcome and self.reading.board.schema.needs_stamp(activation.updates):
            outcome["stamp"] = stamp_at(entry.now, f"{self.reading.run} {activation.id}")

    def _mark(self, source: str, entry: Entry) -> None:
        reading = self.reading
        reading.board.checkpoint(source)
        self._dropped.clear()
        step, parent = reading.board.step, reading.checkpoint_id
        metadata = reading.turn.get("metadata", {})
        reading.mark = CheckpointInfo(
            f"{reading.run}:{step}", parent, step, source, entry.at, metadata
        )
        if self._kept is not None:
            self._fold = None
            if source != "loop":
                # What runs after an edit did not run from the checkpoints before it.
                self._fates = {}
            self._kept.append(Checkpoint(reading.copy(), self._fates))


def _begins(first: Any) -> bool:
    return type(first) is list and first[0] == "begin"


def turn_of(run: str, created: Entry) -> Turn:
    args, _ = Origin.load(run, created.data).arguments
    if len(args) != 2 or not isinstance(args[1], dict) or "turn" not in args[1]:
        raise JournalError(f"Run {run!r} has a thread's key, but is not a turn of a graph.")
    turn: Turn = codec.load(args[1]["turn"])
    return turn


def inner_reading(
    graph: Graph, reading: ThreadState, number: int, key: str, updates: list[Values] | None = None
) -> ThreadState | None:
    """The subgraph that an activation is running, if it runs in the same run."""
    activation, inner = reading.board.activations[number], reading.inner.get(number)
    node = graph.node(activation.node)
    if inner is None or node.subgraph is None:
        return None
    notes, rest = [], inner.notes
    while rest:
        note, entry, rest = rest
        notes.append((note, entry))
    stamp = stamp_at(notes[-1][1].now, key)
    turn = Turn(input=input_for(graph, node, activation, inner.state, key, stamp))
    player = ChangeApplier(
        ThreadState(GraphState(node.subgraph.graph.schema), run=reading.run, turn=turn)
    )
    player.updates = updates
    for note, entry in reversed(notes):
        player.note(note, entry)
    return player.reading


def progress_in(graph: Graph, reading: ThreadState, key: str) -> dict[int, Progress]:
    """How far the unfinished subgraphs of the graph with this key have got, by activation."""
    found = {}
    for number in reading.inner.keys() & reading.board.activations.keys():
        subgraph = graph.node(reading.board.activations[number].node).subgraph
        kept: list[Values] = []
        inner = inner_reading(graph, reading, number, f"{key}/{number}", kept)
        if subgraph is not None and inner is not None:
            inner.board.log = []
            below = progress_in(subgraph.graph, inner, f"{key}/{number}")
            found[number] = Progress(inner.board, kept, below)
    return found
