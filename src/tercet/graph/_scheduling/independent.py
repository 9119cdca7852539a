"""The independent scheduler: a node starts as soon as its own predecessors allow.

Finished updates are folded only when some node becomes ready, and then in a fixed order, so that
timing changes the result as little as it can. docs/graphs.md has the rules.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from tercet.graph._model.definition import Graph, Node
from tercet.graph._model.sameness import Digest, began_in_version_1, same_write
from tercet.graph._model.schema import Fold, is_overwrite
from tercet.graph._scheduling.base import Edit, NodeScheduler, RunOptions, Underway, clash
from tercet.graph._scheduling.graph_state import GraphState, NodeOutcome, NodeRun, Stage
from tercet.graph._scheduling.locks import Locks
from tercet.graph._scheduling.undeclared_routes import UndeclaredRoutes
from tercet.graph._types import END, START

K = TypeVar("K")


def fold_order(node_run: NodeRun) -> tuple[int, str, int]:
    return node_run.depth, node_run.node, node_run.id


def _count(counts: dict[K, int], key: K, change: int) -> None:
    counts[key] = total = counts.get(key, 0) + change
    if not total:
        del counts[key]


class Independent(NodeScheduler):
    def __init__(self, graph: Graph, graph_state: GraphState, run_options: RunOptions) -> None:
        super().__init__(graph, graph_state, run_options)
        # Version 1 of the rules knew only declared routes, and its journals must replay.
        self._routes = UndeclaredRoutes(graph.paths if began_in_version_1() else graph.join_paths)
        #: The counts of unfinished node runs: by node, by batch, and by batch and node.
        self._live: dict[str, int] = {}
        self._batches: dict[int, int] = {}
        self._live_sends: dict[tuple[int, str], int] = {}
        #: Finished node runs that are folded when a node is next ready, and those that are withheld
        #: until their whole batch of `Send`s has finished.
        self._due: list[NodeRun] = []
        self._withheld: dict[int, list[NodeRun]] = {}
        #: Ready node runs that have yet to be checked for a breakpoint, and those that have yet to
        #: get their locks.
        self._fresh: list[NodeRun] = []
        self._queued: list[NodeRun] = []
        self._locks = Locks()
        #: By depth and plain key, what was written and by whom.
        self._writes: dict[tuple[int, str], tuple[Any, NodeRun]] = {}
        self._prune_at = 64
        #: The last node to finish, and the state before and after its update alone.
        self._last_fold: tuple[NodeRun, Any, Fold] | None = None
        self._needs_checkpoint = False
        for node_run in graph_state.node_runs.values():
            if node_run.stage is Stage.DONE:
                self._due.append(node_run)
            else:
                self._enter(node_run)
                if node_run.stage not in (Stage.WAITING, Stage.AT_BREAKPOINT):
                    self._queued.append(node_run)
        if self._due and not began_in_version_1():
            self._withhold()

    def _withhold(self) -> None:
        """Hold back the finished `Send`s whose batches have not finished."""
        done, self._due = self._due, []
        for each in done:
            is_withheld = each.batch in self._batches
            (self._withheld.setdefault(each.batch, []) if is_withheld else self._due).append(each)

    def start(self) -> list[NodeRun]:
        return self._at_breakpoints() + self._advance()

    def underway(self) -> Underway:
        floor = min((each.depth for each in self.graph_state.unfinished()), default=0)
        digests = [
            [depth, key, Digest.of(value).text, writer.node]
            for (depth, key), (value, writer) in self._writes.items()
            if depth >= floor
        ]
        routes = self._routes.dump({*self.graph_state.node_runs, *self.graph_state.barriers})
        return super().underway() | Underway(digests=digests, routes=routes)

    @property
    def remembered(self) -> int:
        return len(self._writes) + len(self._routes.starts)

    def take_up(self, underway: Underway) -> list[NodeRun]:
        for depth, update, node in underway.get("writes", ()):
            self._writes |= {(depth, key): (update[key], NodeRun(0, node)) for key in update}
        writers = {node: NodeRun(0, node) for node in {it[3] for it in underway.get("digests", ())}}
        for depth, key, text, node in underway.get("digests", ()):
            self._writes[depth, key] = Digest(text), writers[node]
        if "routes" in underway:
            self._routes.load(underway["routes"])
        self._withhold()
        # Those that were running get their locks back, and the others queue for theirs again.
        self._queued.sort(key=lambda each: each.stage is not Stage.RUNNING)
        for each in self._admit():
            self._run(each)
        return super().take_up(underway)

    def finish(self, node_run: NodeRun, outcome: NodeOutcome, recorded: bool) -> list[NodeRun]:
        graph_state = self.graph_state
        updates = node_run.arg if node_run.node == START else outcome.get("updates", ())
        node = self.graph.node(node_run.node)
        locks = node.spec.locks
        # A bad update is refused now, before it has triggered anything.
        if self._writes or len(graph_state.node_runs) > 1:
            self._refuse_clashes(node_run, updates, locks)
        trial = Fold(graph_state.schema, graph_state.values)
        for update in updates:
            trial.apply(update, node_run, outcome.get("stamp"))
        if len(graph_state.node_runs) == 1 and (
            after := self._sole_successor(node, node_run, outcome)
        ):
            return self._finish_with_sole_successor(node_run, outcome, recorded, trial, after)
        self._last_fold = (node_run, graph_state.values, trial)

        self._leave(node_run)
        graph_state.finish(node_run, outcome, recorded)
        if outcome.get("finish"):
            return self._finish_early(sorted(graph_state.finished(), key=fold_order))
        if outcome.get("waited"):
            node_run.spent = 0
        self._route(node_run, node_run.node in self._after)
        if locks:
            self._fold_finished([node_run])
        elif node_run.batch:
            self._withheld.setdefault(node_run.batch, []).append(node_run)
        else:
            self._due.append(node_run)
        if node_run.batch not in self._batches:
            self._due += self._withheld.pop(node_run.batch, ())
        self.halted = not self._live and node_run.node in self._after
        return self._advance()

    def _sole_successor(self, node: Node, node_run: NodeRun, outcome: NodeOutcome) -> str | None:
        """The only successor of the only live node, if no join, lock or breakpoint applies."""
        goto = outcome.get("goto", ())
        if len(goto) != 1 or type(goto[0]) is not str or "finish" in outcome or "waited" in outcome:
            return None
        if node_run.batch or self._before or self._after:
            return None
        if node.barriers or node.spec.locks or self.graph.node(goto[0]).spec.locks:
            return None
        return goto[0]

    def _finish_with_sole_successor(
        self, node_run: NodeRun, outcome: NodeOutcome, recorded: bool, fold: Fold, node: str
    ) -> list[NodeRun]:
        """A fast path for most steps, with the same effect as the rest of `finish`."""
        graph_state = self.graph_state
        successor = graph_state.follow(node_run, outcome, recorded, fold, node)
        self._live = {node: 1}
        self._record_writes([node_run])
        self._needs_checkpoint = self.halted = False
        graph_state.checkpoint()
        if self._routes.starts:
            self._routes.taken(node_run, [successor])
            self._refuse_repeats([successor])
        return [self._run(successor)]

    def release(self, node_run: NodeRun) -> list[NodeRun]:
        node_run.spent = min(node_run.spent, 1)
        node_run.stage = Stage.READY
        self._queued.append(node_run)
        self._fold_on_resuming()
        return self._advance()

    def wake(self, node_run: NodeRun) -> None:
        self._fold_on_resuming()
        self._checkpoint()
        super().wake(node_run)

    def update(self, edits: Sequence[Edit], stop_next: bool) -> list[NodeRun]:
        self._fold_all_finished()
        displaced = {each: None for edit in edits if edit["node"] for each in self._displaced(edit)}
        self._fold_outside(self._replace(displaced, edits))
        self._needs_checkpoint = True
        return self._advance(stop_next, "update")

    def command(self, outcome: NodeOutcome) -> list[NodeRun]:
        self._fold_all_finished()
        self._checkpoint()
        goto = outcome.get("goto", ())
        named_again = [
            each for each in self.graph_state.unfinished() if not each.batch and each.node in goto
        ]
        edit = Edit(node="", outcome=outcome, guessed=False)
        self._fold_outside(self._replace(named_again, [edit]))
        return self._advance()

    def _displaced(self, edit: Edit) -> list[NodeRun]:
        """What an update takes the place of. Other branches go on as they were."""
        live, node = self.graph_state.unfinished(), edit["node"]
        if "task" in edit:
            return [each for each in live if each.id == edit["task"]]
        if edit["guessed"]:
            return [each for each in live if each.triggers == {node}]
        if node == END:
            return live
        related = self.graph.paths.related(node)
        own = [each for each in live if each.node == node]
        return own or [each for each in live if each.node in related or node in each.triggers]

    # Counting the live node runs.

    def _enter(self, node_run: NodeRun, change: int = 1) -> None:
        _count(self._live, node_run.node, change)
        if node_run.batch:
            _count(self._batches, node_run.batch, change)
            _count(self._live_sends, (node_run.batch, node_run.node), change)

    def _leave(self, node_run: NodeRun) -> None:
        self._enter(node_run, -1)
        self._locks.release(node_run)

    def _drop(self, node_runs: Iterable[NodeRun]) -> None:
        node_runs = set(node_runs)
        for node_run in node_runs:
            self._leave(node_run)
        self._queued = [each for each in self._queued if each not in node_runs]
        self._locks.withdraw(node_runs)
        super()._drop(sorted(node_runs, key=fold_order))

    def _route_outside(self, done: Sequence[NodeRun]) -> None:
        # The caller has chosen what runs next, even if that has run before.
        self._routes.starts.clear()
        for node_run in done:
            self._route(node_run, stop=False)

    def _route(self, source: NodeRun, stop: bool) -> None:
        graph_state = self.graph_state
        first_new = graph_state.next_id
        triggered, sent = self._follow(source)
        # A node that was sent many times has finished, for a barrier, when its last `Send` has.
        if (source.batch, source.node) not in self._live_sends:
            for barrier in self._barriers_of(source):
                arrived = graph_state.arrive(source, barrier.key)
                if len(arrived) >= len(barrier.sources) and barrier.sources.issubset(arrived):
                    target = graph_state.lift(barrier.key, barrier.target)
                    members = [source, *(e for done in self._withheld.values() for e in done)]
                    target.after.update(
                        (each.batch, each.node) for each in members if each.node in barrier.sources
                    )
                    triggered.append(target)
        for number in range(first_new, graph_state.next_id):
            self._enter(graph_state.node_runs[number])
        self._fresh += sent
        self._routes.taken(source, targets := [*triggered, *sent], self._barriers_of(source))
        for target in targets:
            target.stop = target.stop or stop
            if target.stage is Stage.WAITING and self.graph.node(target.node).join == "any":
                graph_state.ready(target)
                self._fresh.append(target)

    # Joins.

    def _blockers_of(self, waiter: NodeRun) -> Iterable[str]:
        for pair in waiter.after:
            if pair in self._live_sends:
                # `START` stands for the other `Send`s of the batch, and always counts as busy.
                yield START
                return
        yield from self._routes.paths.blockers(waiter.node, waiter.triggers, self._live)

    def _is_busy(self, node: str) -> bool:
        """Whether a blocking node has work under way, and is not only waiting itself."""
        return node == START or self._live[node] > (node in self.graph_state.waiting)

    def _unblocked(self) -> list[NodeRun]:
        waiting = self.graph_state.waiting
        if len(waiting) == 1 and len(self._live) == 1 and sum(self._live.values()) == 1:
            return list(waiting.values())
        free, deferred = [], []
        #: The nodes that wait only for other waiting nodes, and the nodes that they wait for.
        stuck: dict[str, list[str]] = {}
        for name, waiter in waiting.items():
            blockers = []
            for blocker in self._blockers_of(waiter):
                if self._is_busy(blocker):
                    break
                blockers.append(blocker)
            else:
                if blockers:
                    stuck[name] = blockers
                elif self.graph.node(name).defer:
                    deferred.append(waiter)
                else:
                    free.append(waiter)
        quiet = bool(deferred or stuck) and not free and not any(map(self._is_busy, self._live))
        for name in _deadlocked(stuck):
            if quiet or not self.graph.node(name).defer:
                return [*free, waiting[name]]
        return deferred if quiet else free

    def _refuse_repeats(self, ready: Sequence[NodeRun]) -> None:
        is_alone = len(self.graph_state.node_runs) == 1
        for node, error in self._routes.started(ready, is_alone).items():
            if self.graph.node(node).join == "all":
                raise error

    # Starting and folding.

    def _advance(self, stop_next: bool = False, source: str = "loop") -> list[NodeRun]:
        ready, self._fresh = self._fresh, []
        if self.graph_state.waiting:
            for node_run in self._unblocked():
                self.graph_state.ready(node_run)
                ready.append(node_run)
        if len(ready) > 1:
            ready.sort(key=fold_order)
        stopped = []
        for node_run in ready:
            for batch, _ in sorted(node_run.after) if self._withheld else ():
                self._due += self._withheld.pop(batch, ())
            if stop_next or self._stops(node_run):
                node_run.stage = Stage.AT_BREAKPOINT
                stopped.append(node_run)
            else:
                self._queued.append(node_run)
        admitted = self._admit()
        if self._due and (ready or admitted or not self._live):
            self._fold_due()
        self._checkpoint(source)
        if ready and (self._routes.starts or len(self.graph_state.node_runs) > 1):
            self._refuse_repeats(ready)
        for node_run in admitted:
            self._run(node_run)
        return admitted + stopped

    def _admit(self) -> list[NodeRun]:
        queued, self._queued = self._queued, []
        admitted = []
        for node_run in queued:
            if keys := self.graph.node(node_run.node).spec.locks:
                self._locks.request(node_run, keys)
            else:
                admitted.append(node_run)
        return admitted + self._locks.grant() if self._locks.queue else admitted

    def _fold_on_resuming(self) -> None:
        if began_in_version_1():
            # It also folded the `Send`s of unfinished batches, which lost their order.
            self._fold_all_finished()
        elif self._due:
            self._fold_due()

    def _fold_due(self) -> None:
        due, self._due = self._due, []
        self._fold_finished(due)

    def _fold_all_finished(self) -> None:
        done = [*self._due, *(each for batch in self._withheld.values() for each in batch)]
        self._due, self._withheld = [], {}
        if done:
            self._fold_finished(done)

    def _fold_finished(self, done: list[NodeRun]) -> None:
        preview = self.graph_state.preview
        trial = None if preview and preview.step == self.graph_state.step else self._last_fold
        if len(done) == 1 and trial and trial[0] is done[0] and trial[1] is self.graph_state.values:
            fold = trial[2]
        else:
            done.sort(key=fold_order)
            fold = self._folded(done)
        self._fold(done, fold)
        self._needs_checkpoint = True

    def _checkpoint(self, source: str = "loop") -> None:
        if self._needs_checkpoint:
            self._needs_checkpoint = False
            self.graph_state.checkpoint(source)

    def _refuse_clashes(
        self, node_run: NodeRun, updates: Sequence[dict[str, Any]], locks: frozenset[str]
    ) -> None:
        schema = self.graph_state.schema
        if schema.open:
            return
        own = {
            (node_run.depth, key): (value, node_run)
            for update in updates
            for key, value in update.items()
            if key not in locks and (is_overwrite(value) or not schema.folds(key, value))
        }
        for place, (value, _) in own.items():
            if (earlier := self._writes.get(place)) and not same_write(earlier[0], value):
                raise clash(place[1], earlier[1], node_run)
        self._writes.update(own)
        if len(self.graph_state.node_runs) == 1 or len(self._writes) > self._prune_at:
            others = (each.depth for each in self.graph_state.unfinished() if each is not node_run)
            floor = min(others, default=node_run.depth + 1)
            self._writes = {at: write for at, write in self._writes.items() if at[0] >= floor}
            self._prune_at = 2 * len(self._writes) + len(self.graph_state.node_runs) + 64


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
