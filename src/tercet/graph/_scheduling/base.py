"""What both schedulers share. A scheduler is synchronous and pure, and keeps its facts on a board.

Its driver tells it what happened. Each method returns the activations that the driver must now take
up: those `RUNNING` are to be run, and those `HELD` are to wait at a breakpoint. The driver cancels
the ones in `dropped`. A method that raises leaves the board fit to go on from.
"""

from __future__ import annotations

import abc
from collections.abc import Collection, Iterable, Sequence
from typing import TypedDict

from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import Fold
from tercet.graph._scheduling.graph_state import (
    GraphState,
    NodeRun,
    Outcome,
    Stage,
    apply_all,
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


class Scheduler(abc.ABC):
    #: What `spent` is for the first nodes of a call that continues a thread.
    _spent_on_resume = 1

    def __init__(self, graph: Graph, board: GraphState, rules: RunOptions) -> None:
        self.graph = graph
        self.board = board
        self.dropped: list[NodeRun] = []
        #: The last node to finish was in `interrupt_after`, and had no successor to hold.
        self.halted = False
        #: Some fold has written to the state since the driver last cleared this.
        self.wrote = False
        #: Set it to a list to collect the updates of nodes, in the order in which they fold.
        self.kept: list[Values] | None = None
        self._adopt(rules)

    def _adopt(self, rules: RunOptions) -> None:
        self.rules = rules
        self.limit = rules.get("limit", DEFAULT_RECURSION_LIMIT)
        self._before = frozenset(rules.get("before", ()))
        self._after = frozenset(rules.get("after", ()))

    @abc.abstractmethod
    def start(self) -> list[NodeRun]:
        """Take up the board as it is. Whatever was ready has passed its breakpoint."""

    @abc.abstractmethod
    def finish(self, activation: NodeRun, outcome: Outcome, recorded: bool) -> list[NodeRun]:
        """A node has finished."""

    @abc.abstractmethod
    def release(self, activation: NodeRun) -> list[NodeRun]:
        """An activation may pass its breakpoint."""

    @abc.abstractmethod
    def update(self, node: str, outcome: Outcome, hold: bool, guessed: bool) -> list[NodeRun]:
        """`update_state`, as if `node` had come to this outcome; with no `node`, just fold it.

        With `hold`, nothing new runs until it is released. `guessed`, the caller named no node.
        """

    @abc.abstractmethod
    def command(self, outcome: Outcome) -> list[NodeRun]:
        """A `Command` was given as input: fold its update, and add its `goto` to what is live."""

    def renew(self, rules: RunOptions) -> None:
        """A new call is continuing the thread."""
        self._adopt(rules)
        for activation in self.board.activations.values():
            activation.spent = self._spent_on_resume

    def wake(self, activation: NodeRun) -> None:
        """An interrupted node is about to run again."""
        activation.spent = min(activation.spent, 1)
        activation.state = self.board.values

    def check_depth(self, activation: NodeRun) -> None:
        if activation.spent > self.limit:
            raise self._too_deep(f"before node {activation.node!r}")

    def _too_deep(self, where: str) -> GraphRecursionError:
        return GraphRecursionError(
            f"Recursion limit of {self.limit} reached {where}. If the graph is not in an endless "
            "loop, raise `recursion_limit` in the config."
        )

    def _held(self) -> list[NodeRun]:
        return [each for each in self.board.activations.values() if each.stage is Stage.HELD]

    def _run(self, activation: NodeRun) -> NodeRun:
        activation.stage, activation.state = Stage.RUNNING, self.board.values
        return activation

    def _drop(self, activations: Iterable[NodeRun]) -> None:
        for activation in list(activations):
            self.board.drop(activation)
            self.dropped.append(activation)

    def _replace(self, old: Collection[NodeRun], outcome: Outcome) -> Outcome:
        """Drop activations for an outcome's route, but keep any that it would only make again.

        One that is kept keeps its interrupt's id and the record of the tasks that it has called.
        """
        goto = outcome.get("goto", [])
        kept = {
            each.node: each
            for each in old
            if not each.batch and each.stage is not Stage.DONE and each.node in goto
        }
        self._drop(each for each in old if kept.get(each.node) is not each)
        rest = [target for target in goto if type(target) is not str or target not in kept]
        return {**outcome, "goto": rest}

    def _follow(self, source: NodeRun) -> tuple[list[NodeRun], list[NodeRun]]:
        """Trigger the nodes on a finished activation's route, and make its `Send`s."""
        triggered, sends = [], False
        for target in source.outcome.get("goto", ()):
            if type(target) is str:
                triggered.append(self.board.trigger(source, target))
            else:
                sends = True
        return triggered, self.board.send(source) if sends else []

    def _folded(self, done: Sequence[NodeRun], together: bool = False) -> Fold:
        """What these updates fold to. One that is refused is undone, to be run again."""
        try:
            return self.board.folded(done, together)
        except InvalidUpdateError:
            fold = Fold(self.board.schema, self.board.values)
            for activation in done:
                try:
                    apply_all(fold, [activation], False)
                except InvalidUpdateError as error:
                    self._undo(activation, error)
                    raise
            raise

    def _undo(self, activation: NodeRun, error: Exception) -> None:
        self.board.fail(activation, repr(error))

    def _fold(self, done: Sequence[NodeRun], fold: Fold, together: bool = False) -> None:
        # A key that was returned unchanged counts, since a live object may have changed in place.
        self.wrote = self.wrote or any(any(each.updates) or "same" in each.outcome for each in done)
        if self.kept is not None:
            self.kept += updates_for_parent(done)
        self.board.fold(done, fold, together)

    def _fold_outside(self, node: str, outcome: Outcome) -> NodeRun:
        """Insert and fold an outside update, or raise with nothing changed."""
        fold = Fold(self.board.schema, self.board.values)
        for update in outcome.get("updates", ()):
            fold.apply(update, "the update", outcome.get("stamp"))
        activation = self.board.insert("" if node == END else node, outcome)
        self._route_outside(activation)
        self._fold([activation], fold)
        return activation

    @abc.abstractmethod
    def _route_outside(self, activation: NodeRun) -> None:
        """Trigger what follows an outside update."""

    def _wind_up(self, done: Sequence[NodeRun], together: bool = False) -> list[NodeRun]:
        """`Command(finish=True)`: keep what has finished, and drop the rest."""
        fold = self._folded(done, together)
        self._drop(self.board.unfinished())
        self._fold(done, fold, together)
        self.board.checkpoint()
        return []

    def _stops(self, activation: NodeRun) -> bool:
        return activation.stop or (activation.node in self._before and activation.node != START)


def clash(key: str, first: NodeRun, second: NodeRun) -> InvalidUpdateError:
    return InvalidUpdateError(
        f"At key {key!r}: {first} and {second} both wrote to it in one step, and it can receive "
        f"only one value. Give the key a reducer, as in `{key}: Annotated[list, operator.add]`."
    )
