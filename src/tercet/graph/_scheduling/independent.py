"""The independent scheduler: a node starts as soon as its own predecessors allow.

Finished updates are folded only when some node becomes ready, and then in a fixed order, so that
timing changes the result as little as it can. docs/graphs.md has the rules.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from tercet.graph._model.definition import Graph
from tercet.graph._model.sameness import began_in_version_1, same_write
from tercet.graph._model.schema import Fold, is_overwrite
from tercet.graph._scheduling.base import RunOptions, Scheduler, clash
from tercet.graph._scheduling.graph_state import GraphState, NodeRun, Outcome, Stage
from tercet.graph._scheduling.locks import Locks
from tercet.graph._types import END, START

K = TypeVar("K")


def fold_order(activation: NodeRun) -> tuple[int, str, int]:
    return activation.depth, activation.node, activation.id


def _count(counts: dict[K, int], key: K, change: int) -> None:
    counts[key] = total = counts.get(key, 0) + change
    if not total:
        del counts[key]


class Independent(Scheduler):
    def __init__(self, graph: Graph, board: GraphState, rules: RunOptions) -> None:
        super().__init__(graph, board, rules)
        # Version 1 of the rules knew only declared routes, and its journals must replay.
        self._paths = graph.paths if began_in_version_1() else graph.join_paths
        #: Unfinished activations: by node, by batch, and by batch and node.
        self._live: dict[str, int] = {}
        self._batches: dict[int, int] = {}
        self._fellows: dict[tuple[int, str], int] = {}
        #: Finished ones that fold when a node is next ready, and those that wait for their batch.
        self._due: list[NodeRun] = []
        self._withheld: dict[int, list[NodeRun]] = {}
        #: Ready ones that have yet to be checked for a breakpoint, and then for their locks.
        self._fresh: list[NodeRun] = []
        self._queued: list[NodeRun] = []
        self._locks = Locks()
        #: By depth and plain key, what was written and by whom.
        self._writes: dict[tuple[int, str], tuple[Any, NodeRun]] = {}
        self._prune_at = 64
        #: The last node to finish, and the state before and after its update alone.
        self._trial: tuple[NodeRun, Any, Fold] | None = None
        self._unmarked = False
        for activation in board.activations.values():
            if activation.stage is Stage.DONE:
                self._due.append(activation)
            else:
                self._enter(activation)
                if activation.stage not in (Stage.WAITING, Stage.HELD):
                    self._queued.append(activation)

    def start(self) -> list[NodeRun]:
        return self._held() + self._advance()

    def finish(self, activation: NodeRun, outcome: Outcome, recorded: bool) -> list[NodeRun]:
        board = self.board
        updates = activation.arg if activation.node == START else outcome.get("updates", ())
        locks = self.graph.node(activation.node).body.locks
        # A bad update is refused now, before it has triggered anything.
        if self._writes or len(board.activations) > 1:
            self._refuse_clashes(activation, updates, locks)
        trial = Fold(board.schema, board.values)
        for update in updates:
            trial.apply(update, activation, outcome.get("stamp"))
        if len(board.activations) == 1 and (after := self._sole_successor(activation, outcome)):
            return self._go_on(activation, outcome, recorded, trial, after)
        self._trial = (activation, board.values, trial)

        self._leave(activation)
        board.finish(activation, outcome, recorded)
        if outcome.get("finish"):
            return self._wind_up(sorted(board.finished(), key=fold_order))
        if outcome.get("waited"):
            activation.spent = 0
        self._route(activation, activation.node in self._after)
        if locks:
            self._settle([activation])
        elif activation.batch:
            self._withheld.setdefault(activation.batch, []).append(activation)
        else:
            self._due.append(activation)
        if activation.batch not in self._batches:
            self._due += self._withheld.pop(activation.batch, ())
        self.halted = not self._live and activation.node in self._after
        return self._advance()

    def _sole_successor(self, activation: NodeRun, outcome: Outcome) -> str | None:
        """The one node that follows the only live one, if no rule has a say in that step."""
        goto = outcome.get("goto", ())
        if len(goto) != 1 or type(goto[0]) is not str or "finish" in outcome or "waited" in outcome:
            return None
        if activation.batch or self._before or self._after:
            return None
        node = self.graph.node(activation.node)
        if node.barriers or node.body.locks or self.graph.node(goto[0]).body.locks:
            return None
        return goto[0]

    def _go_on(
        self, activation: NodeRun, outcome: Outcome, recorded: bool, fold: Fold, node: str
    ) -> list[NodeRun]:
        """What the rest of `finish` comes to for a sole successor, as in most steps."""
        board = self.board
        board.finish(activation, outcome, recorded)
        successor = board.trigger(activation, node)
        board.ready(successor)
        self._live = {node: 1}
        self._fold([activation], fold)
        self._unmarked = self.halted = False
        board.checkpoint()
        return [self._run(successor)]

    def release(self, activation: NodeRun) -> list[NodeRun]:
        activation.spent = min(activation.spent, 1)
        activation.stage = Stage.READY
        self._queued.append(activation)
        self._settle_all()
        return self._advance()

    def wake(self, activation: NodeRun) -> None:
        self._settle_all()
        self._mark()
        super().wake(activation)

    def update(self, node: str, outcome: Outcome, hold: bool, guessed: bool) -> list[NodeRun]:
        self._settle_all()
        if node:
            outcome = self._replace(self._displaced(node, guessed), outcome)
        self._fold_outside(node, outcome)
        self._unmarked = True
        return self._advance(hold, "update")

    def command(self, outcome: Outcome) -> list[NodeRun]:
        self._settle_all()
        self._mark()
        goto = outcome.get("goto", ())
        twins = [each for each in self.board.unfinished() if not each.batch and each.node in goto]
        self._fold_outside("", self._replace(twins, outcome))
        return self._advance()

    def _displaced(self, node: str, guessed: bool) -> list[NodeRun]:
        """What an update as `node` takes the place of. Other branches go on as they were."""
        live = self.board.unfinished()
        if guessed:
            return [each for each in live if each.triggers == {node}]
        if node == END:
            return live
        related = self.graph.paths.related(node)
        own = [each for each in live if each.node == node]
        return own or [each for each in live if each.node in related or node in each.triggers]

    # Who is live.

    def _enter(self, activation: NodeRun, change: int = 1) -> None:
        _count(self._live, activation.node, change)
        if activation.batch:
            _count(self._batches, activation.batch, change)
            _count(self._fellows, (activation.batch, activation.node), change)

    def _leave(self, activation: NodeRun) -> None:
        self._enter(activation, -1)
        self._locks.release(activation)

    def _drop(self, activations: Iterable[NodeRun]) -> None:
        activations = set(activations)
        for activation in activations:
            self._leave(activation)
        self._queued = [each for each in self._queued if each not in activations]
        self._locks.withdraw(activations)
        super()._drop(sorted(activations, key=fold_order))

    def _route_outside(self, activation: NodeRun) -> None:
        self._route(activation, stop=False)

    def _route(self, source: NodeRun, stop: bool) -> None:
        board = self.board
        first_new = board.next_id
        triggered, sent = self._follow(source)
        # A node that was sent many times has finished, for a barrier, when its last `Send` has.
        if (source.batch, source.node) not in self._fellows:
            for barrier in self.graph.node(source.node).barriers:
                arrived = board.arrive(source, barrier.key)
                if len(arrived) >= len(barrier.sources) and barrier.sources.issubset(arrived):
                    target = board.lift(barrier.key, barrier.target)
                    members = [source, *(e for done in self._withheld.values() for e in done)]
                    target.after.update(
                        (each.batch, each.node) for each in members if each.node in barrier.sources
                    )
                    triggered.append(target)
        for number in range(first_new, board.next_id):
            self._enter(board.activations[number])
        self._fresh += sent
        for target in (*triggered, *sent):
            target.stop = target.stop or stop
            if target.stage is Stage.WAITING and self.graph.node(target.node).join == "any":
                board.ready(target)
                self._fresh.append(target)

    # Joins.

    def _holders(self, waiter: NodeRun) -> Iterable[str]:
        for pair in waiter.after:
            if pair in self._fellows:
                # Stands for the other `Send`s, which are busy whatever else their node is.
                yield START
                return
        yield from self._paths.holders(waiter.node, waiter.triggers, self._live)

    def _is_busy(self, node: str) -> bool:
        """Whether a node that holds another up is more than waiting itself."""
        return node == START or self._live[node] > (node in self.board.waiting)

    def _unblocked(self) -> list[NodeRun]:
        waiting = self.board.waiting
        if len(waiting) == 1 and len(self._live) == 1 and sum(self._live.values()) == 1:
            return list(waiting.values())
        free, deferred = [], []
        #: Those that wait only for other waiting nodes, and for which.
        stuck: dict[str, list[str]] = {}
        for name, waiter in waiting.items():
            holders = []
            for holder in self._holders(waiter):
                if self._is_busy(holder):
                    break
                holders.append(holder)
            else:
                if holders:
                    stuck[name] = holders
                elif self.graph.node(name).defer:
                    deferred.append(waiter)
                else:
                    free.append(waiter)
        quiet = bool(deferred or stuck) and not free and not any(map(self._is_busy, self._live))
        for name in _deadlocked(stuck):
            if quiet or not self.graph.node(name).defer:
                return [*free, waiting[name]]
        return deferred if quiet else free

    # Starting and folding.

    def _advance(self, hold: bool = False, source: str = "loop") -> list[NodeRun]:
        ready, self._fresh = self._fresh, []
        if self.board.waiting:
            for activation in self._unblocked():
                self.board.ready(activation)
                ready.append(activation)
        if len(ready) > 1:
            ready.sort(key=fold_order)
        held = []
        for activation in ready:
            for batch, _ in sorted(activation.after) if self._withheld else ():
                self._due += self._withheld.pop(batch, ())
            if hold or self._stops(activation):
                activation.stage = Stage.HELD
                held.append(activation)
            else:
                self._queued.append(activation)
        admitted = self._admit()
        if self._due and (ready or admitted or not self._live):
            due, self._due = self._due, []
            self._settle(due)
        self._mark(source)
        for activation in admitted:
            self._run(activation)
        return admitted + held

    def _admit(self) -> list[NodeRun]:
        queued, self._queued = self._queued, []
        admitted = []
        for activation in queued:
            if keys := self.graph.node(activation.node).body.locks:
                self._locks.request(activation, keys)
            else:
                admitted.append(activation)
        return admitted + self._locks.grant() if self._locks.queue else admitted

    def _settle_all(self) -> None:
        done = [*self._due, *(each for batch in self._withheld.values() for each in batch)]
        self._due, self._withheld = [], {}
        if done:
            self._settle(done)

    def _settle(self, done: list[NodeRun]) -> None:
        trial = self._trial
        if len(done) == 1 and trial and trial[0] is done[0] and trial[1] is self.board.values:
            fold = trial[2]
        else:
            done.sort(key=fold_order)
            fold = self._folded(done)
        self._fold(done, fold)
        self._unmarked = True

    def _mark(self, source: str = "loop") -> None:
        if self._unmarked:
            self._unmarked = False
            self.board.checkpoint(source)

    def _refuse_clashes(
        self, activation: NodeRun, updates: Sequence[dict[str, Any]], locks: frozenset[str]
    ) -> None:
        schema = self.board.schema
        if schema.open:
            return
        own = {
            (activation.depth, key): (value, activation)
            for update in updates
            for key, value in update.items()
            if key not in locks and (is_overwrite(value) or not schema.folds(key, value))
        }
        for place, (value, _) in own.items():
            if (earlier := self._writes.get(place)) and not same_write(earlier[0], value):
                raise clash(place[1], earlier[1], activation)
        self._writes.update(own)
        if len(self.board.activations) == 1 or len(self._writes) > self._prune_at:
            others = (each.depth for each in self.board.unfinished() if each is not activation)
            floor = min(others, default=activation.depth + 1)
            self._writes = {at: write for at, write in self._writes.items() if at[0] >= floor}
            self._prune_at = 2 * len(self._writes) + len(self.board.activations) + 64


def _deadlocked(stuck: dict[str, list[str]]) -> Iterable[str]:
    """Oldest first, the waiting nodes that wait only for nodes that in turn wait for them."""
    reach: dict[str, set[str]] = {}
    for name in stuck:
        found = reach[name] = set()
        stack = [name]
        while stack:
            new = set(stuck.get(stack.pop(), ())) - found
            found |= new
            stack += new
    return (name for name in stuck if all(name in reach.get(other, ()) for other in reach[name]))
