"""A graph's state values and its live node runs, as plain data.

A scheduler decides, and `GraphState` carries the decision out. Each method that changes the state
also logs a `StateChange`, a short list that refers to results and does not repeat them. Applying
those changes to an empty `GraphState` rebuilds it with no scheduler and no knowledge of the graph's
edges. That is how a thread is read without a replay, however the graph has been edited since.
`_threads/apply_changes.py` does it.

The changes, and the names of the fields in a snapshot, are part of the stored format.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypedDict

import attrs

from tercet._journal import codec
from tercet._records import evolve
from tercet.graph._model.copy_on_read import stored_form
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.schema import Fold, Schema
from tercet.graph._model.stamps import Stamp, is_stamping, new_stamp
from tercet.graph._scheduling.folding import (
    FoldRecord,
    Preview,
    apply_all,
    record_of,
    repeat,
    replayed_record,
)
from tercet.graph._types import START, Values

StateChange: TypeAlias = list[Any]
_PLAIN_CHANGES = frozenset({"mark", "begin", "to", "ready", "send", "drop", "ask", "answered"})


class NodeOutcome(TypedDict, total=False):
    """The result of a node's task."""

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
    #: The result came from the cache.
    cached: bool
    #: The node failed, and this is its error handler's result. None of the node's edges is taken.
    handled: bool
    #: The call was being drained, so the node has not run.
    drained: bool
    #: The node called `interrupt` with the value in this list, and has not finished.
    interrupt: list[Any]
    #: With `interrupt`: why its latest answer did not fit. The same interrupt is open again.
    refused: str
    #: The graph ends, and this is the outcome of its node in the parent graph.
    parent: NodeOutcome


def is_plain(changes: list[StateChange]) -> bool:
    """Whether these hold only numbers and names, and so are in their stored form already."""
    for change in changes:
        kind = change[0]
        if kind == "next" or kind == "fold" or kind == "step":
            # The last item of a fold's record has its patches.
            if change[-1] != {}:
                return False
        elif kind == "done":
            if len(change) > 2:
                return False
        elif kind not in _PLAIN_CHANGES:
            return False
    return True


def add_stamp(outcome: NodeOutcome, schema: Schema, updates: list[Values], key: str) -> None:
    if updates and schema.needs_stamp(updates) and is_stamping():
        outcome["stamp"] = new_stamp(key)


class Stage(enum.IntEnum):
    #: Triggered, and held up by a join or by `defer`.
    WAITING = 0
    #: Free to run, once it has its locks.
    READY = 1
    AT_BREAKPOINT = 2
    RUNNING = 3
    #: Finished, with updates that are not folded yet.
    DONE = 4


@attrs.define(eq=False)
class NodeRun:
    """One run of a node. Ids are never reused in a thread."""

    id: int
    node: str
    depth: int = 0
    #: The steps along its branch since the latest call or wait, itself included. This is what
    #: `recursion_limit` limits.
    spent: int = 0
    stage: Stage = Stage.WAITING
    triggers: set[str] = attrs.Factory(set)
    #: For a `Send`, the id of the node run that sent it. Otherwise 0.
    batch: int = 0
    #: The argument of a `Send`, or the input's updates for `START`.
    arg: Any = None
    #: The batch and node of each `Send` among its triggers.
    after: set[tuple[int, str]] = attrs.Factory(set)
    #: Whether one of its triggers is in `interrupt_after`.
    stop: bool = False
    outcome: NodeOutcome = attrs.Factory(NodeOutcome)
    #: The id and the value of its open interrupt, and of its latest one.
    question: tuple[str, Any] | None = None
    asked: tuple[str, Any] | None = None
    #: For a reader: the id and the answer of each interrupt so far. Replace it to change it.
    answers: Sequence[Sequence[Any]] = ()
    error: str | None = None
    #: The state that it runs on.
    state: Values = attrs.Factory(dict)

    @property
    def updates(self) -> list[Values]:
        return (self.node == START and self.arg) or self.outcome.get("updates", [])

    def __str__(self) -> str:
        return "the input" if self.node == START and self.arg else f"node {self.node!r}"


class GraphState:
    #: What its unfolded updates came to when they were last shown. It may be out of date.
    preview: Preview | None = None

    def __init__(self, schema: Schema, values: Values | None = None) -> None:
        self.schema = schema
        self.values = schema.initial() if values is None else values
        #: By id, the node runs that are unfinished or not yet folded, oldest first.
        self.node_runs: dict[int, NodeRun] = {}
        #: The one node run of each node that further triggers would join.
        self.waiting: dict[str, NodeRun] = {}
        #: For each edge with a list of sources, the depth and `spent` of those that have finished.
        self.barriers: dict[str, dict[str, list[int]]] = {}
        #: The number of the latest checkpoint. A thread's first is -1.
        self.step = -2
        self.next_id = 1
        #: The nodes in the latest fold.
        self.last: list[str] = []
        self.log: list[StateChange] | None = None
        #: What the notes of its changes start with: the ids of the node runs that it is inside.
        self.path: tuple[int, ...] = ()

    def _note(self, *change: Any) -> None:
        if self.log is not None:
            self.log.append(list(change))

    def _add(self, node: str) -> NodeRun:
        node_run = self.node_runs[self.next_id] = NodeRun(self.next_id, node)
        self.next_id += 1
        return node_run

    def unfinished(self) -> list[NodeRun]:
        return [each for each in self.node_runs.values() if each.stage is not Stage.DONE]

    def finished(self) -> list[NodeRun]:
        return [each for each in self.node_runs.values() if each.stage is Stage.DONE]

    # Changes.

    def begin(self, updates: list[Values], keep_barriers: bool) -> NodeRun:
        """Start a turn on this input, and give up whatever the last one left unfinished."""
        self._note("begin", int(keep_barriers))
        if self.schema.keeps_finished_sends:
            sent = [each for each in self.finished() if each.batch]
            updates = [*(update for each in sent for update in each.updates), *updates]
        self.node_runs.clear()
        self.waiting.clear()
        if not keep_barriers:
            self.barriers.clear()
        if isinstance(self.schema, FunctionSchema):
            # The input is the function's argument, as if a `Send` had brought it.
            start = self._add(self.schema.entry)
            start.arg, start.batch = updates[0][self.schema.key], start.id
        else:
            start = self._add(START)
            start.arg = updates
        start.stage = Stage.READY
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
        """Add a node run for each `Send` in the source's outcome."""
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

    def ready(self, node_run: NodeRun) -> None:
        self._note("ready", node_run.id)
        del self.waiting[node_run.node]
        node_run.stage = Stage.READY

    def finish(self, node_run: NodeRun, outcome: NodeOutcome, recorded: bool) -> None:
        """Store the outcome. If `recorded`, the journal entry has it, so the change omits it."""
        self._note("done", node_run.id, *(() if recorded else (outcome,)))
        node_run.stage, node_run.outcome = Stage.DONE, outcome
        node_run.question = node_run.error = None
        node_run.state = {}

    def insert(self, node: str, outcome: NodeOutcome, task: int | None = None) -> NodeRun:
        """Add an update from outside, as if a node had returned it. `node` may be empty.

        `task` is the id of the node run whose result the history is to show it as.
        """
        self._note("insert", node, outcome, *([task] if task else ()))
        if self.preview is not None and self.preview.step == self.step:
            self.preview = None
        depth = min((each.depth for each in self.unfinished()), default=1)
        node_run = self._add(node)
        node_run.stage, node_run.outcome, node_run.depth = Stage.DONE, outcome, depth - 1
        return node_run

    def drop(self, node_run: NodeRun) -> None:
        self._note("drop", node_run.id)
        del self.node_runs[node_run.id]
        if node_run.stage is Stage.WAITING:
            del self.waiting[node_run.node]

    def ask(self, node_run: NodeRun, question: str, value: Any) -> None:
        """Open an interrupt. The change omits `value`, which its journal entry has."""
        self._note("ask", node_run.id, question)
        node_run.question = node_run.asked = (question, value)

    def answered(self, node_run: NodeRun, has_answer: bool = False) -> None:
        """Close an interrupt. If it `has_answer`, that is in the change's journal entry."""
        self._note("answered", node_run.id, *([1] if has_answer else ()))
        node_run.question = None

    def fail(self, node_run: NodeRun, error: str) -> None:
        """Mark a node run as failed, and so as unfinished."""
        self._note("fail", node_run.id, error)
        node_run.stage, node_run.outcome, node_run.error = Stage.READY, {}, error

    def folded(self, done: Sequence[NodeRun], together: bool = False) -> Fold:
        """Fold these updates in order, without changing this state.

        With `together`, an `Overwrite` takes precedence over later writes to its key.
        """
        fold = Fold(self.schema, self.values)
        if (
            (preview := self.preview)
            and preview.step == self.step
            and preview.begins(done, together)
        ):
            repeat(fold, done[: preview.size], together, preview.record)
            done = done[preview.size :]
        apply_all(fold, done, together)
        return fold

    def fold(self, done: Sequence[NodeRun], fold: Fold, together: bool = False) -> None:
        """Adopt the result of `folded`."""
        if self.log is not None:
            numbers = [each.id for each in done]
            fold, record = self._recorded(done, numbers, fold, together)
            self.log.append(["step" if together else "fold", numbers, *record])
        self.values = fold.values
        if nodes := sorted({each.node for each in done if each.node}):
            self.last = nodes
        for each in done:
            del self.node_runs[each.id]

    def _recorded(
        self, done: Sequence[NodeRun], numbers: list[int], fold: Fold, together: bool
    ) -> tuple[Fold, FoldRecord]:
        """The fold to adopt, and the record to note. A replay gets the fold that was recorded."""
        record = replayed_record(self.path, numbers)
        if record is None:
            return fold, record_of(fold, self.values, done)
        fold = Fold(self.schema, self.values)
        repeat(fold, done, together, record)
        return fold, []

    def follow(
        self, node_run: NodeRun, outcome: NodeOutcome, recorded: bool, fold: Fold, node: str
    ) -> NodeRun:
        """Finish and fold the only node run, and make its only successor ready.

        Most steps are like this, so if the outcome is `recorded`, one change stands for the four.
        """
        node_run.stage, node_run.outcome, node_run.state = Stage.DONE, outcome, {}
        number, source = node_run.id, node_run.node
        successor = NodeRun(
            self.next_id, node, node_run.depth + 1, node_run.spent + 1, Stage.READY, {source}
        )
        if (log := self.log) is not None:
            fold, record = self._recorded([node_run], [number], fold, False)
            if recorded:
                log.append(["next", number, node, *record])
            else:
                log += ["done", number, outcome], ["to", number, node], ["ready", successor.id]
                log.append(["fold", [number], *record])
        self.node_runs[successor.id] = successor
        del self.node_runs[number]
        self.values, self.last, self.next_id = fold.values, [source], successor.id + 1
        return successor

    def checkpoint(self, source: str = "loop") -> None:
        if self.log is not None:
            self.log.append(["mark"] if source == "loop" else ["mark", source])
        # Only an input can be step -1.
        self.step = self.step + 1 if source == "input" else max(self.step + 1, 0)

    # Copies.

    def copy(self) -> GraphState:
        """A copy that shares only the state's values, which are never changed in place."""
        clone = GraphState(self.schema, self.values)
        clone.step, clone.next_id, clone.last = self.step, self.next_id, self.last
        clone.path, clone.preview = self.path, self.preview
        for key, arrived in self.barriers.items():
            clone.barriers[key] = dict(arrived)
        if self.node_runs:
            clone._place(
                evolve(each, triggers=set(each.triggers), after=set(each.after))
                for each in self.node_runs.values()
            )
        return clone

    def _place(self, node_runs: Any) -> None:
        self.node_runs = {each.id: each for each in node_runs}
        self.waiting = {
            each.node: each for each in self.node_runs.values() if each.stage is Stage.WAITING
        }

    def dump(self) -> dict[str, Any]:
        """A snapshot. It is taken when no node is in flight, so there are no open interrupts."""
        rows = [
            {name: getattr(each, name) for name in _STORED_NODE_RUN_FIELDS}
            | {"stage": int(each.stage), "triggers": sorted(each.triggers)}
            | {"after": [list(pair) for pair in sorted(each.after)]}
            for each in self.node_runs.values()
        ]
        data = {name: getattr(self, name) for name in _STORED_STATE_FIELDS} | {"activations": rows}
        if self.preview is not None and self.finished():
            data["preview"] = [*self.preview[:-1], codec.load(self.preview.record)]
        return data

    @classmethod
    def load(cls, schema: Schema, snapshot: dict[str, Any]) -> GraphState:
        graph_state = cls(schema)
        for name in _STORED_STATE_FIELDS:
            setattr(graph_state, name, snapshot[name])
        graph_state.values = schema.initial() | graph_state.values
        if "preview" in snapshot:
            step, size, name, record = snapshot["preview"]
            graph_state.preview = Preview(step, size, name, stored_form(record))
        graph_state._place(
            NodeRun(
                **{name: row[name] for name in _STORED_NODE_RUN_FIELDS},
                stage=Stage(row["stage"]),
                triggers=set(row["triggers"]),
                after={(batch, node) for batch, node in row["after"]},
            )
            for row in snapshot["activations"]
        )
        return graph_state


_STORED_NODE_RUN_FIELDS = ("id", "node", "depth", "spent", "batch", "arg", "stop", "outcome")
_STORED_STATE_FIELDS = ("values", "barriers", "step", "next_id", "last")


def updates_for_parent(done: Sequence[NodeRun]) -> list[Values]:
    """What these nodes of a subgraph pass on to the reducers of its parent."""
    updates: list[Values] = []
    for each in done:
        if "repeated" in each.outcome:
            updates.append(each.outcome["repeated"])
        if each.node != START:
            updates += each.updates
    return updates
