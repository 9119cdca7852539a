"""Routes that joins learn of only when a branch takes them.

From then on, joins wait along such a route as if it had been declared. A join that has started
already would run a second time for it, which is refused. A loop also runs a join again, so the two
are told apart as in `_model/joins.py`: a later lap has passed through the join, one of its triggers
or its dominator.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tercet.graph._model.joins import Paths
from tercet.graph._model.sameness import began_in_version_1, follows_rule
from tercet.graph._scheduling.graph_state import NodeRun
from tercet.graph._types import InvalidUpdateError


class _Start(NamedTuple):
    #: Nodes that became ready together have the same number, and later ones a greater.
    number: int
    #: Empty if it cannot have missed a branch, because it was sent or nothing else was live.
    triggers: set[str]


class UndeclaredRoutes:
    def __init__(self, paths: Paths) -> None:
        #: The graph's paths, with the routes that have been learned.
        self.paths = paths
        #: By node, the last time that it became ready. It is empty until the graph has branched.
        self.starts: dict[str, _Start] = {}
        #: By source and target, the number of the latest start when the route was first taken.
        self._learned: dict[tuple[str, str], int] = {}
        self._number = 0

    def dump(self) -> list[Any]:
        starts = [[node, it.number, sorted(it.triggers)] for node, it in self.starts.items()]
        return [self._number, starts, [[*route, at] for route, at in self._learned.items()]]

    def load(self, data: list[Any]) -> None:
        self._number, starts, learned = data
        self.starts = {node: _Start(number, set(triggers)) for node, number, triggers in starts}
        for source, target, number in learned:
            self._learn(source, target, number)

    def taken(self, source: str, target: str) -> None:
        if source in self.paths.predecessors.get(target, ()) or began_in_version_1():
            return
        if follows_rule(f"learn the route from {source!r} to {target!r}"):
            self._learn(source, target, self._number)

    def _learn(self, source: str, target: str, number: int) -> None:
        # An update from outside has no node, and an edit of the graph may have removed one.
        if source in self.paths.successors and target in self.paths.successors:
            if not self._learned:
                self.paths = Paths(self.paths.successors)
            self._learned[source, target] = number
            self.paths.add(source, target)

    def started(self, ready: Sequence[NodeRun], is_alone: bool) -> dict[str, InvalidUpdateError]:
        """These node runs have become ready. Returns an error for each node that is a repeat."""
        errors = {
            each.node: _repeated(each.node, *route)
            for each in (ready if self._learned else ())
            if not each.batch and (route := self._missed_route(each))
        }
        self._number += 1
        for each in ready:
            triggers = set() if is_alone or each.batch else each.triggers
            self.starts[each.node] = _Start(self._number, triggers)
        return errors

    def _missed_route(self, node_run: NodeRun) -> tuple[str, str] | None:
        """The new route that has led to a node run, unless that belongs to a later lap."""
        join, last = node_run.node, self.starts.get(node_run.node)
        if last is None or not last.triggers or node_run.triggers & last.triggers:
            return None
        # Go back along its branches, as far as the nodes that were live when the join last started.
        routes = [(source, join) for source in sorted(node_run.triggers)]
        passed: set[str] = set()
        for source, _ in routes:
            start = self.starts.get(source)
            if start is not None and start.number >= last.number and source not in passed:
                if source == join or source in last.triggers:
                    return None
                passed.add(source)
                if start.number > last.number:
                    before = sorted(self.paths.predecessors.get(source, ()))
                    routes += ((each, source) for each in before)
        route = next((it for it in routes if self._learned.get(it, -1) >= last.number), None)
        return None if route is None or self.paths.dominator(join) in passed else route


def _repeated(join: str, source: str, target: str) -> InvalidUpdateError:
    return InvalidUpdateError(
        f"Node {join!r} would run a second time. It did not wait for {source!r}, whose route to "
        f"{target!r} is not declared. Declare that with a path map or `destinations`. Or, to run "
        f"{join!r} once for each branch, add it with join='any'."
    )
