"""Routes that joins learn of only when a branch takes them.

From then on, joins wait along such a route as if it had been declared. A join that has started
already would run a second time for it, which is refused. A loop also runs a join again, so the two
are told apart as in `_model/joins.py`: a later lap has passed through the join, one of its triggers
or its dominator. Laps can overlap, so each node run has its own `_Lineage` to tell that by.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

from tercet.graph._model.definition import Barrier
from tercet.graph._model.joins import Paths
from tercet.graph._model.sameness import began_in_version_1, follows_rule
from tercet.graph._scheduling.graph_state import NodeRun
from tercet.graph._types import InvalidUpdateError

#: What has led to a node run: by node, the number of the latest start when it last finished on the
#: way, and by learned route, the same for when that was first taken. It is never changed in place.
_Lineage: TypeAlias = dict[str | tuple[str, str], int]


class _Start(NamedTuple):
    #: Nodes that became ready together have the same number, and later ones a greater.
    number: int
    #: Empty if it cannot have missed a branch, because it was sent or nothing else was live.
    triggers: set[str]


class UndeclaredRoutes:
    def __init__(self, paths: Paths) -> None:
        #: The graph's paths, with the routes that have been learned.
        self.paths = self._declared = paths
        #: By node, the last time that it became ready. It is empty until the graph has branched.
        self.starts: dict[str, _Start] = {}
        #: By source and target, the number of the latest start when the route was first taken.
        self._learned: dict[tuple[str, str], int] = {}
        self._number = 0
        #: By the id of an unfinished node run, or the key of a barrier, once there are `starts`.
        self._lineages: dict[int | str, _Lineage] = {}

    def dump(self, live: Collection[int | str]) -> list[Any]:
        """`live` has the ids of the node runs, and the keys of the barriers."""
        starts = [[node, it.number, sorted(it.triggers)] for node, it in self.starts.items()]
        learned = [[*route, at] for route, at in self._learned.items()]
        lineages = [[key, [*it.items()]] for key, it in self._lineages.items() if key in live]
        return [self._number, starts, learned, *lineages]

    def load(self, data: list[Any]) -> None:
        self._number, starts, learned, *lineages = data
        self._lineages = {key: dict(items) for key, items in lineages}
        self.starts = {node: _Start(number, set(triggers)) for node, number, triggers in starts}
        for source, target, number in learned:
            self._learn(source, target, number)

    def taken(
        self, source: NodeRun, targets: Sequence[NodeRun], barriers: Sequence[Barrier] = ()
    ) -> None:
        """A node run has finished, has triggered or sent `targets`, and has come to `barriers`."""
        name = source.node
        lineage = {**self._lineages.pop(source.id, {}), name: self._number}
        for barrier in barriers if self.starts else ():
            self._inherit(barrier.key, lineage)
        for target in targets:
            route = name, target.node
            if name not in self.paths.predecessors.get(target.node, ()) and (
                not began_in_version_1()
                and follows_rule(f"learn the route from {name!r} to {target.node!r}")
            ):
                self._learn(*route, self._number)
            if self.starts:
                at = self._learned.get(route)
                self._inherit(target.id, lineage if at is None else {**lineage, route: at})
                for barrier in barriers:
                    if barrier.target == target.node:
                        self._inherit(target.id, self._lineages[barrier.key])

    def _inherit(self, key: int | str, lineage: _Lineage) -> None:
        if (known := self._lineages.setdefault(key, lineage)) is not lineage:
            newer = {it: at for it, at in lineage.items() if at > known.get(it, -1)}
            self._lineages[key] = known | newer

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
        if last is None or not last.triggers:
            return None
        since = [it for it, at in self._lineages.get(node_run.id, {}).items() if at >= last.number]
        route = min((each for each in since if isinstance(each, tuple)), default=None)
        if route is None or {join, self.paths.dominator(join), *last.triggers}.intersection(since):
            return None
        for node in (each for each in since if isinstance(each, str)):
            start = self.starts.get(node, last)
            # A node that has waited for the join comes after it, even if it was not routed to.
            if start.number > last.number and any(
                self._declared.blockers(node, start.triggers, [join])
            ):
                return None
        return route


def _repeated(join: str, source: str, target: str) -> InvalidUpdateError:
    return InvalidUpdateError(
        f"Node {join!r} would run a second time. It did not wait for {source!r}, whose route to "
        f"{target!r} is not declared. Declare that with a path map or `destinations`. Or, to run "
        f"{join!r} once for each branch, add it with join='any'."
    )
