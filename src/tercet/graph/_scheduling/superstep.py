"""The superstep scheduler: run all the nodes of a step, then fold, route and checkpoint.

Its order of folding, its breakpoints and its count of steps are LangGraph's.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import is_overwrite
from tercet.graph._scheduling.base import Edit, NodeScheduler, RunOptions, Underway, clash, route_of
from tercet.graph._scheduling.graph_state import GraphState, NodeOutcome, NodeRun, Stage
from tercet.graph._types import END


def fold_order(node_run: NodeRun) -> tuple[int, str, int]:
    """Nodes by name, and then each `Send` in the order it was made."""
    return (1, "", node_run.id) if node_run.batch else (0, node_run.node, node_run.id)


class Superstep(NodeScheduler):
    # LangGraph gives a resumed call two steps more than its limit.
    _spent_on_resume = -1

    def __init__(self, graph: Graph, graph_state: GraphState, run_options: RunOptions) -> None:
        super().__init__(graph, graph_state, run_options)
        #: The node runs of this step that have not finished.
        self._left = 0

    def start(self) -> list[NodeRun]:
        # Version 0.1 took a snapshot once the next step had been opened, before its nodes started.
        for each in self._frontier():
            if each.stage is Stage.RUNNING:
                each.stage = Stage.READY
        if self.graph_state.finished() and not self._frontier():
            return self._end_step()
        return self._at_breakpoints() + self._open_step(stop_next=False)

    def take_up(self, underway: Underway) -> list[NodeRun]:
        self._left = len(self._frontier())
        return super().take_up(underway)

    def finish(self, node_run: NodeRun, outcome: NodeOutcome, recorded: bool) -> list[NodeRun]:
        self.graph_state.finish(node_run, outcome, recorded)
        if outcome.get("finish"):
            return self._finish_early(self._done(), together=True)
        self._left -= 1
        return [] if self._left else self._end_step()

    def release(self, node_run: NodeRun) -> list[NodeRun]:
        node_run.spent = min(node_run.spent, 1)
        return [self._run(node_run)]

    def update(self, edits: Sequence[Edit], stop_next: bool) -> list[NodeRun]:
        goto, is_nodes = route_of(edits), any(edit["node"] for edit in edits)
        if is_nodes:
            clears = edits[0]["node"] == END
            # The update takes the place of the whole step, even of its finished nodes.
            # A deferred node that is triggered again has to wait again.
            self._drop(each for each in self._named_again(goto) if self.graph.node(each.node).defer)
            step = [
                each
                for each in self.graph_state.node_runs.values()
                if each.stage is not Stage.WAITING
                and (each.node in goto or clears or not self._lasts(each))
            ]
            edits = self._replace(step, edits)
        self._fold_outside(edits)
        names = {each.node for each in self._frontier() if not each.batch}
        triggered = {*self.graph_state.waiting, *(name for name in names if name in goto)}
        self._drop([each for name, each in self.graph_state.waiting.items() if name in names])
        if is_nodes and all(self.graph.node(name).defer for name in triggered):
            for each in list(self.graph_state.waiting.values()):
                self.graph_state.ready(each)
        started = self._open_step(stop_next)
        self.graph_state.checkpoint("update")
        return started

    def _lasts(self, node_run: NodeRun) -> bool:
        """Whether it survives an update that replaces its step.

        A deferred node does, and so does the target of an edge with a list of sources.
        """
        if node_run.batch or node_run.stage is Stage.DONE:
            return False
        return self.graph.node(node_run.node).defer or any(
            barrier.target == node_run.node and barrier.sources <= node_run.triggers
            for trigger in node_run.triggers
            for barrier in self.graph.node(trigger).barriers
        )

    def command(self, outcome: NodeOutcome) -> list[NodeRun]:
        edits = [Edit(node="", outcome=outcome, guessed=False)]
        self._fold_outside(self._replace(self._named_again(route_of(edits)), edits))
        return self._open_step(stop_next=False)

    def _named_again(self, goto: Collection[str]) -> list[NodeRun]:
        """The nodes of this step that a `goto` names again. A step runs a node once."""
        return [each for each in self._frontier() if not each.batch and each.node in goto]

    def _route_outside(self, done: Sequence[NodeRun]) -> None:
        self._route(done)

    def _frontier(self) -> list[NodeRun]:
        return [each for each in self.graph_state.unfinished() if each.stage is not Stage.WAITING]

    def _done(self) -> list[NodeRun]:
        done = sorted(self.graph_state.finished(), key=fold_order)
        if len(done) > 1 and not self.graph_state.schema.open:
            self._refuse_clashes(done)
        return done

    def _refuse_clashes(self, done: Sequence[NodeRun]) -> None:
        writers: dict[str, NodeRun] = {}
        for each in done:
            keys = [
                key
                for update in each.updates
                for key, value in update.items()
                if is_overwrite(value) or not self.graph_state.schema.folds(key, value)
            ]
            for key in (*keys, *each.outcome.get("same", ())):
                if writers.setdefault(key, each) is not each:
                    error = clash(key, writers[key], each)
                    self._undo(each, error)
                    self._undo(writers[key], error)
                    raise error

    def _end_step(self) -> list[NodeRun]:
        done = self._done()
        fold = self._folded(done, together=True)
        waited = any(each.outcome.get("waited") for each in done)
        spent = 0 if waited else max(each.spent for each in done)
        for each in done:
            each.spent = spent
        self._route(done)
        self._fold(done, fold, together=True)
        stop = any(each.node in self._after for each in done)
        started = self._open_step(stop, spent + 1)
        self.graph_state.checkpoint()
        self.halted = stop and not started
        if spent >= self.limit and not stop:
            # As in LangGraph, it takes one more step to see that there is nothing left to run.
            raise self._too_deep(f"after {done[-1]}")
        return started

    def _route(self, done: Sequence[NodeRun]) -> None:
        full = {}
        for source in done:
            self._follow(source)
            for barrier in self._barriers_of(source):
                if barrier.sources.issubset(self.graph_state.arrive(source, barrier.key)):
                    full[barrier.key] = barrier.target
        for key, target in full.items():
            self.graph_state.lift(key, target)

    def _open_step(self, stop_next: bool, spent: int | None = None) -> list[NodeRun]:
        waiting = list(self.graph_state.waiting.values())
        due = [each for each in waiting if not self.graph.node(each.node).defer]
        # As in LangGraph, a `Send` does not keep a deferred node waiting.
        for each in due if due or not all(each.batch for each in self._frontier()) else waiting:
            self.graph_state.ready(each)
        frontier = self._frontier()
        self._left = len(frontier)
        fresh = sorted((each for each in frontier if each.stage is Stage.READY), key=fold_order)
        # Only a step's end stops for `interrupt_before`: a call that resumes passes it.
        stop_next = stop_next or (spent is not None and any(map(self._stops, fresh)))
        for each in fresh:
            if spent is not None:
                each.spent = spent
            if stop_next:
                each.stage = Stage.AT_BREAKPOINT
            else:
                self._run(each)
        return fresh
