"""The board: a graph's state and its live activations, as plain data.

A scheduler decides, and the board carries the decision out. Each method that changes the board
also logs a *move*, a short list that refers to results and never repeats them. Playing the moves
on an empty board rebuilds it with no scheduler and no knowledge of the graph's edges. That is how a
thread is read without a replay, however the graph has been edited since.

The moves are part of the stored format.
"""

from __future__ import annotations

import copy
import enum
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypedDict

import attrs

from tercet.graph._model.schema import Fold, Schema, is_overwrite
from tercet.graph._model.stamps import Stamp, is_stamping, new_stamp
from tercet.graph._types import START, Values

StateChange: TypeAlias = list[Any]


class Outcome(TypedDict, total=False):
    """What running a node came to. This is the result of the node's task."""

    updates: list[Values]
    #: Every next node, by name, or as `[name, argument]` for a `Send`.
    goto: list[Any]
    #: Plain keys that the node returned unchanged.
    same: list[str]
    #: In a subgraph, those of them that it set itself, with their values. The parent gets these.
    repeated: Values
    finish: bool
    #: The time and the seed for the reducers of its updates.
    stamp: Stamp
    #: The node waited on a channel or a timer.
    waited: bool
    #: The node called `interrupt` with the value in this list, and has not finished.
    interrupt: list[Any]
    #: The graph ends, and this is the outcome of its node in the parent graph.
    parent: Outcome


def add_stamp(outcome: Outcome, schema: Schema, updates: list[Values], key: str) -> None:
    if updates and schema.needs_stamp(updates) and is_stamping():
        outcome["stamp"] = new_stamp(key)


class Stage(enum.IntEnum):
    #: Triggered, and held up by a join or by `defer`.
    WAITING = 0
    #: Free to run, once it has its locks.
    READY = 1
    #: At a breakpoint.
    HELD = 2
    RUNNING = 3
    #: Finished, with updates that are not folded yet.
    DONE = 4


@attrs.define(eq=False)
class NodeRun:
    """One run of a node. Ids are never reused in a thread."""

    id: int
    node: str
    depth: int = 0
    #: Steps along its branch since the latest call or wait, itself included.
    spent: int = 0
    stage: Stage = Stage.WAITING
    triggers: set[str] = attrs.Factory(set)
    #: For a `Send`, the id of the activation that sent it. Otherwise 0.
    batch: int = 0
    #: The argument of a `Send`, or the input's updates for `START`.
    arg: Any = None
    #: The batch and node of each `Send` among its triggers.
    after: set[tuple[int, str]] = attrs.Factory(set)
    #: A trigger is in `interrupt_after`.
    stop: bool = False
    outcome: Outcome = attrs.Factory(Outcome)
    #: The id and the value of its open interrupt, and of its latest one.
    question: tuple[str, Any] | None = None
    asked: tuple[str, Any] | None = None
    error: str | None = None
    #: The state that it runs on.
    state: Values = attrs.Factory(dict)

    @property
    def updates(self) -> list[Values]:
        return (self.node == START and self.arg) or self.outcome.get("updates", [])

    def __str__(self) -> str:
        return "the input" if self.node == START and self.arg else f"node {self.node!r}"


class GraphState:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.values = schema.initial()
        #: Those that are live or unfolded, oldest first.
        self.activations: dict[int, NodeRun] = {}
        #: The one activation of each node that further triggers would join.
        self.waiting: dict[str, NodeRun] = {}
        #: For each edge with a list of sources, the depth and `spent` of those that have finished.
        self.barriers: dict[str, dict[str, list[int]]] = {}
        #: The number of the latest checkpoint. A thread's first is -1.
        self.step = -2
        self.next_id = 1
        #: The nodes in the latest fold.
        self.last: list[str] = []
        self.log: list[StateChange] | None = None

    def _note(self, *move: Any) -> None:
        if self.log is not None:
            self.log.append(list(move))

    def _add(self, node: str) -> NodeRun:
        activation = self.activations[self.next_id] = NodeRun(self.next_id, node)
        self.next_id += 1
        return activation

    def unfinished(self) -> list[NodeRun]:
        return [each for each in self.activations.values() if each.stage is not Stage.DONE]

    def finished(self) -> list[NodeRun]:
        return [each for each in self.activations.values() if each.stage is Stage.DONE]

    # Moves.

    def begin(self, updates: list[Values], keep_barriers: bool) -> NodeRun:
        """Start a turn on this input, and give up whatever the last one left unfinished."""
        self._note("begin", int(keep_barriers))
        self.activations.clear()
        self.waiting.clear()
        if not keep_barriers:
            self.barriers.clear()
        start = self._add(START)
        start.arg, start.stage = updates, Stage.READY
        return start

    def trigger(self, source: NodeRun, node: str) -> NodeRun:
        self._note("to", source.id, node)
        target = self._join(node, source.node, source.depth, source.spent)
        if source.batch:
            target.after.add((source.batch, source.node))
        return target

    def _join(self, node: str, trigger: str, depth: int, spent: int) -> NodeRun:
        target = self.waiting.get(node)
        if target is None:
            target = self.waiting[node] = self._add(node)
            target.spent = spent
        target.triggers.add(trigger)
        if depth >= target.depth:
            target.depth = depth + 1
        if spent >= target.spent:
            target.spent = spent + 1
        return target

    def send(self, source: NodeRun) -> list[NodeRun]:
        """Make an activation of each `Send` in the source's outcome."""
        self._note("send", source.id)
        sent = []
        for target in source.outcome["goto"]:
            if type(target) is not str:
                each = self._add(target[0])
                each.arg, each.batch, each.stage = target[1], source.id, Stage.READY
                each.depth, each.spent = source.depth + 1, source.spent + 1
                each.triggers.add(source.node)
                if source.batch:
                    each.after.add((source.batch, source.node))
                sent.append(each)
        return sent

    def arrive(self, source: NodeRun, barrier: str) -> Collection[str]:
        self._note("arrive", source.id, barrier)
        arrived = self.barriers.setdefault(barrier, {})
        arrived[source.node] = [source.depth, source.spent]
        return arrived

    def lift(self, barrier: str, node: str) -> NodeRun:
        self._note("lift", barrier, node)
        for trigger, (depth, spent) in self.barriers.pop(barrier).items():
            target = self._join(node, trigger, depth, spent)
        return target

    def ready(self, activation: NodeRun) -> None:
        self._note("ready", activation.id)
        del self.waiting[activation.node]
        activation.stage = Stage.READY

    def finish(self, activation: NodeRun, outcome: Outcome, recorded: bool) -> None:
        """`recorded` says that the outcome is the data of the entry that this move goes with."""
        self._note("done", activation.id, *(() if recorded else (outcome,)))
        activation.stage, activation.outcome = Stage.DONE, outcome
        activation.question = activation.error = None
        activation.state = {}

    def insert(self, node: str, outcome: Outcome) -> NodeRun:
        """Add an update from outside, as if a node had returned it. `node` may be empty."""
        self._note("insert", node, outcome)
        depth = min((each.depth for each in self.unfinished()), default=1)
        activation = self._add(node)
        activation.stage, activation.outcome, activation.depth = Stage.DONE, outcome, depth - 1
        return activation

    def drop(self, activation: NodeRun) -> None:
        self._note("drop", activation.id)
        del self.activations[activation.id]
        if activation.stage is Stage.WAITING:
            del self.waiting[activation.node]

    def ask(self, activation: NodeRun, question: str, value: Any) -> None:
        """The value is in the outcome that this move's entry holds."""
        self._note("ask", activation.id, question)
        activation.question = activation.asked = (question, value)

    def answered(self, activation: NodeRun) -> None:
        self._note("answered", activation.id)
        activation.question = None

    def fail(self, activation: NodeRun, error: str) -> None:
        """Mark an activation as failed, and so as unfinished."""
        self._note("fail", activation.id, error)
        activation.stage, activation.outcome, activation.error = Stage.READY, {}, error

    def folded(self, done: Sequence[NodeRun], together: bool = False) -> Fold:
        """What folding would give, in this order. `together`, an `Overwrite` beats later writes."""
        fold = Fold(self.schema, self.values)
        apply_all(fold, done, together)
        return fold

    def fold(self, done: Sequence[NodeRun], fold: Fold, together: bool = False) -> None:
        """Adopt the result of `folded`."""
        if self.log is not None:
            appends: list[str] = []
            if reducers := self.schema.reducers:
                written = {key for each in done for update in each.updates for key in update}
                appends = sorted((written - fold.rewritten) & reducers.keys())
            self._note("step" if together else "fold", [each.id for each in done], *appends)
        self.values = fold.values
        if nodes := sorted({each.node for each in done if each.node}):
            self.last = nodes
        for each in done:
            del self.activations[each.id]

    def checkpoint(self, source: str = "loop") -> None:
        if self.log is not None:
            self.log.append(["mark"] if source == "loop" else ["mark", source])
        # Only an input can be step -1.
        self.step = self.step + 1 if source == "input" else max(self.step + 1, 0)

    # Copies.

    def copy(self) -> GraphState:
        """A board that shares only values, which are never changed."""
        twin = copy.copy(self)
        twin.log = None
        twin.barriers = {key: dict(arrived) for key, arrived in self.barriers.items()}
        twin._place(
            attrs.evolve(each, triggers=set(each.triggers), after=set(each.after))
            for each in self.activations.values()
        )
        return twin

    def _place(self, activations: Any) -> None:
        self.activations = {each.id: each for each in activations}
        self.waiting = {
            each.node: each for each in self.activations.values() if each.stage is Stage.WAITING
        }

    def dump(self) -> dict[str, Any]:
        """A snapshot. It is taken when no node is in flight, so there are no open interrupts."""
        rows = [
            {name: getattr(each, name) for name in _KEPT}
            | {"stage": int(each.stage), "triggers": sorted(each.triggers)}
            | {"after": [list(pair) for pair in sorted(each.after)]}
            for each in self.activations.values()
        ]
        return {name: getattr(self, name) for name in _KEPT_OF_BOARD} | {"activations": rows}

    @classmethod
    def load(cls, schema: Schema, snapshot: dict[str, Any]) -> GraphState:
        board = cls(schema)
        for name in _KEPT_OF_BOARD:
            setattr(board, name, snapshot[name])
        board.values = schema.initial() | board.values
        board._place(
            NodeRun(
                **{name: row[name] for name in _KEPT},
                stage=Stage(row["stage"]),
                triggers=set(row["triggers"]),
                after={(batch, node) for batch, node in row["after"]},
            )
            for row in snapshot["activations"]
        )
        return board


_KEPT = ("id", "node", "depth", "spent", "batch", "arg", "stop", "outcome")
_KEPT_OF_BOARD = ("values", "barriers", "step", "next_id", "last")


def updates_for_parent(done: Sequence[NodeRun]) -> list[Values]:
    """What these nodes of a subgraph pass on to the reducers of its parent."""
    updates: list[Values] = []
    for each in done:
        if "repeated" in each.outcome:
            updates.append(each.outcome["repeated"])
        if each.node != START:
            updates += each.updates
    return updates


def apply_all(
    fold: Fold, done: Sequence[NodeRun], together: bool, appends: Collection[str] = ()
) -> None:
    forced: set[str] = set()
    for activation in done:
        for update in activation.updates:
            if together and len(done) > 1:
                update = {key: value for key, value in update.items() if key not in forced}
                forced.update(key for key, value in update.items() if is_overwrite(value))
            fold.apply(update, activation, activation.outcome.get("stamp"), appends)
