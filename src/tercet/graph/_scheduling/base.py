"""The base class of both schedulers. A scheduler is synchronous and pure.

A `GraphRunner` tells the scheduler what has happened, and the scheduler changes the `GraphState`.
Each method returns the node runs that the runner must now act on: those that are `RUNNING` are to
be executed, and those that are `HELD` are to wait at a breakpoint. The runner cancels the node runs
in `dropped`. A method that raises leaves a state from which the graph can continue.
"""

from __future__ import annotations

import abc
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NotRequired, TypedDict

from tercet.graph._model.definition import Barrier, Graph
from tercet.graph._model.schema import Fold
from tercet.graph._scheduling.folding import apply_all
from tercet.graph._scheduling.graph_state import (
    GraphState,
    NodeOutcome,
    NodeRun,
    Stage,
    updates_for_parent,
)
from tercet.graph._types import END, START, GraphRecursionError, InvalidUpdateError, Values

DEFAULT_RECURSION_LIMIT = 10_000


class RunOptions(TypedDict, total=False):
    """The settings of a call that steer scheduling, and so are journaled."""

    limit: int
    concurrency: int
    before: list[str]
    after: list[str]


class Edit(TypedDict):
    """An update from outside, as if a node had this outcome. With no `node`, it is only folded."""

    node: str
    outcome: NodeOutcome
    #: Whether the caller did not name the node.
    guessed: bool
    #: The id of the node run that it stands for, if the caller named one.
    task: NotRequired[int]


class Underway(TypedDict, total=False):
    """What a restart stores of a live graph: that which its state changes do not record."""

    #: For each node run: its id, `stage`, `spent`, `stop` and `after`.
    runs: list[list[Any]]
    #: The writes that a slower branch could clash with: the depth, key, digest and node of each.
    digests: list[list[Any]]
    #: The same, as older turns stored it: the depth, update and node of each.
    writes: list[list[Any]]
    #: From `UndeclaredRoutes.dump`.
    routes: list[Any]
    #: For each running node, its node run's id and its answers so far.
    answers: list[list[Any]]
    #: For each node that must see an older state again: its node run's id, that state's keys, and
    #: the values that have changed since.
    states: list[list[Any]]
    #: The same for `GraphRunner.first_states`.
    first_states: list[list[Any]]
    #: For a run's own graph: by call id, the same for each called graph that is to go on.
    calls: dict[str, Underway]
    #: For each node run that is running a subgraph, its id and the same for that graph.
    subgraphs: list[list[Any]]
    #: For each node run that waits for a spawned subgraph, its id and that of the child run.
    spawned: list[list[Any]]
    #: For each node run that is past its first attempt, its id and the attempt's number.
    attempts: list[list[int]]
    waited: bool


def restore_node_runs(graph_state: GraphState, underway: Underway) -> None:
    for number, stage, spent, stop, after in underway["runs"]:
        node_run = graph_state.node_runs[number]
        node_run.stage, node_run.spent, node_run.stop = Stage(stage), spent, stop
        node_run.after = {(batch, node) for batch, node in after}


class NodeScheduler(abc.ABC):
    #: What `spent` is for the first nodes of a call that continues a thread.
    _spent_on_resume = 1

    def __init__(self, graph: Graph, graph_state: GraphState, run_options: RunOptions) -> None:
        self.graph = graph
        self.graph_state = graph_state
        self.dropped: list[NodeRun] = []
        #: The last node to finish was in `interrupt_after`, and had no successor to stop.
        self.halted = False
        #: Some fold has written to the state since the runner last cleared this.
        self.wrote = False
        #: Set it to a list to collect the updates of nodes, in the order in which they fold.
        self.kept: list[Values] | None = None
        self._adopt(run_options)

    def _adopt(self, run_options: RunOptions) -> None:
        self.run_options = run_options
        self.limit = run_options.get("limit", DEFAULT_RECURSION_LIMIT)
        self._before = frozenset(run_options.get("before", ()))
        self._after = frozenset(run_options.get("after", ()))

    @abc.abstractmethod
    def start(self) -> list[NodeRun]:
        """Start from the graph state as it is. Ready nodes have passed their breakpoints."""

    def underway(self) -> Underway:
        runs = [
            [each.id, int(each.stage), each.spent, each.stop, [*map(list, sorted(each.after))]]
            for each in self.graph_state.node_runs.values()
        ]
        return Underway(runs=runs)

    @property
    def remembered(self) -> int:
        """How many facts about finished nodes `underway` would hold, at most."""
        return 0

    def take_up(self, underway: Underway) -> list[NodeRun]:
        """Instead of `start`, go on exactly where a restart stopped, after `restore_node_runs`."""
        running = [each for each in self.graph_state.unfinished() if each.stage is Stage.RUNNING]
        return [*map(self._run, running), *self._at_breakpoints()]

    @abc.abstractmethod
    def finish(self, node_run: NodeRun, outcome: NodeOutcome, recorded: bool) -> list[NodeRun]:
        """A node has finished. `recorded` is as for `GraphState.finish`."""

    @abc.abstractmethod
    def release(self, node_run: NodeRun) -> list[NodeRun]:
        """A node run may pass its breakpoint."""

    @abc.abstractmethod
    def update(self, edits: Sequence[Edit], stop_next: bool) -> list[NodeRun]:
        """Apply `update_state`, in one step. With `stop_next`, no new node runs until it is
        released.
        """

    @abc.abstractmethod
    def command(self, outcome: NodeOutcome) -> list[NodeRun]:
        """A `Command` was given as input: fold its update, and add its `goto` to what is live."""

    def renew(self, run_options: RunOptions) -> None:
        """A new call is continuing the thread."""
        self._adopt(run_options)
        for node_run in self.graph_state.node_runs.values():
            node_run.spent = self._spent_on_resume

    def wake(self, node_run: NodeRun) -> None:
        """An interrupted node is about to run again."""
        node_run.spent = min(node_run.spent, 1)
        node_run.state = self.graph_state.values

    def check_depth(self, node_run: NodeRun) -> None:
        if node_run.spent > self.limit:
            raise self._too_deep(f"before node {node_run.node!r}")

    def _too_deep(self, where: str) -> GraphRecursionError:
        return GraphRecursionError(
            f"Recursion limit of {self.limit} reached {where}. If the graph is not in an endless "
            "loop, raise `recursion_limit` in the config."
        )

    def _at_breakpoints(self) -> list[NodeRun]:
        return [
            each
            for each in self.graph_state.node_runs.values()
            if each.stage is Stage.AT_BREAKPOINT
        ]

    def _run(self, node_run: NodeRun) -> NodeRun:
        node_run.stage, node_run.state = Stage.RUNNING, self.graph_state.values
        return node_run

    def _drop(self, node_runs: Iterable[NodeRun]) -> None:
        for node_run in list(node_runs):
            self.graph_state.drop(node_run)
            self.dropped.append(node_run)

    def _replace(self, old: Collection[NodeRun], edits: Sequence[Edit]) -> list[Edit]:
        """Drop node runs for the routes of edits, but keep any that those would only make again.

        One that is kept keeps its interrupt's id and the record of the tasks that it has called.
        """
        goto = route_of(edits)
        kept = {
            each.node: each
            for each in old
            if not each.batch and each.stage is not Stage.DONE and each.node in goto
        }
        self._drop(each for each in old if kept.get(each.node) is not each)

        def without_kept(outcome: NodeOutcome) -> NodeOutcome:
            goto = outcome.get("goto", ())
            return {**outcome, "goto": [to for to in goto if type(to) is not str or to not in kept]}

        return [{**edit, "outcome": without_kept(edit["outcome"])} for edit in edits]

    def _follow(self, source: NodeRun) -> tuple[list[NodeRun], list[NodeRun]]:
        """Trigger the nodes on a finished node run's route, and make its `Send`s."""
        triggered, sends = [], False
        for target in source.outcome.get("goto", ()):
            if type(target) is str:
                triggered.append(self.graph_state.trigger(source, target))
            else:
                sends = True
        return triggered, self.graph_state.send(source) if sends else []

    def _barriers_of(self, source: NodeRun) -> Sequence[Barrier]:
        """The edges with a list of sources at which a finished node run arrives."""
        return () if "handled" in source.outcome else self.graph.node(source.node).barriers

    def _folded(self, done: Sequence[NodeRun], together: bool = False) -> Fold:
        """Fold these updates. If one is refused, mark its node as failed, so that it runs again."""
        try:
            return self.graph_state.folded(done, together)
        except InvalidUpdateError:
            fold = Fold(self.graph_state.schema, self.graph_state.values)
            for node_run in done:
                try:
                    apply_all(fold, [node_run], False)
                except InvalidUpdateError as error:
                    self._undo(node_run, error)
                    raise
            raise

    def _undo(self, node_run: NodeRun, error: Exception) -> None:
        self.graph_state.fail(node_run, repr(error))

    def _fold(self, done: Sequence[NodeRun], fold: Fold, together: bool = False) -> None:
        self._record_writes(done)
        self.graph_state.fold(done, fold, together)

    def _record_writes(self, done: Sequence[NodeRun]) -> None:
        # A key that was returned unchanged counts, since a live object may have changed in place.
        for each in () if self.wrote else done:
            if any(each.updates) or "same" in each.outcome:
                self.wrote = True
                break
        if self.kept is not None:
            self.kept += updates_for_parent(done)

    def _fold_outside(self, edits: Sequence[Edit]) -> None:
        """Insert and fold outside updates, or raise with nothing changed."""
        graph_state = self.graph_state
        fold = Fold(graph_state.schema, graph_state.values)
        for outcome in (edit["outcome"] for edit in edits):
            for update in outcome.get("updates", ()):
                fold.apply(update, "the update", outcome.get("stamp"))
        done = [
            graph_state.insert(
                "" if each["node"] == END else each["node"], each["outcome"], each.get("task")
            )
            for each in edits
        ]
        self._route_outside(done)
        self._fold(done, fold)

    @abc.abstractmethod
    def _route_outside(self, done: Sequence[NodeRun]) -> None:
        """Trigger what follows outside updates."""

    def _finish_early(self, done: Sequence[NodeRun], together: bool = False) -> list[NodeRun]:
        """`Command(finish=True)`: keep what has finished, and drop the rest."""
        fold = self._folded(done, together)
        self._drop(self.graph_state.unfinished())
        self._fold(done, fold, together)
        self.graph_state.checkpoint()
        return []

    def _stops(self, node_run: NodeRun) -> bool:
        return node_run.stop or (node_run.node in self._before and node_run.node != START)


def route_of(edits: Iterable[Edit]) -> set[str]:
    """The nodes that these edits lead to, other than by a `Send`."""
    return {to for edit in edits for to in edit["outcome"].get("goto", ()) if type(to) is str}


def clash(key: str, first: NodeRun, second: NodeRun) -> InvalidUpdateError:
    return InvalidUpdateError(
        f"At key {key!r}: {first} and {second} both wrote to it in one step, and it can receive "
        f"only one value. Give the key a reducer, as in `{key}: Annotated[list, operator.add]`."
    )
