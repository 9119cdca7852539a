"""Which nodes a triggered node has to wait for.

It waits for a live node that has a path to it which starts at, and passes through, none of its
triggers and none of its dominators. A path through a trigger or a dominator belongs to a later lap
of a loop, and waiting for it would be waiting for ever or merging two laps.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Set

from tercet.graph._types import START

_CACHED = 1024


class Paths:
    def __init__(self, successors: Mapping[str, Collection[str]]) -> None:
        self.successors = dict(successors)
        self.predecessors: dict[str, set[str]] = {}
        for source, targets in successors.items():
            for target in targets:
                self.predecessors.setdefault(target, set()).add(source)
        self._blockers: dict[tuple[str, frozenset[str]], Set[str]] = {}

    def add(self, source: str, target: str) -> None:
        self.successors[source] = [*self.successors[source], target]
        self.predecessors.setdefault(target, set()).add(source)
        self._blockers.clear()
        vars(self).pop("_dominator", None)

    def blockers(self, node: str, triggers: Set[str], live: Iterable[str]) -> Iterable[str]:
        """The live nodes that `node` waits for. The first comes cheaply in a wide fan-in."""
        direct = self.predecessors.get(node, set())
        if direct <= triggers:
            return
        fence = self._dominator.get(node)
        for name in live:
            if name in direct and name not in triggers and name != fence and name != node:
                yield name
        blockers = self._search(node, frozenset(triggers))
        yield from (name for name in live if name in blockers and name not in direct)

    def _search(self, node: str, triggers: frozenset[str]) -> Set[str]:
        found = self._blockers.get((node, triggers))
        if found is None:
            if len(self._blockers) >= _CACHED:
                self._blockers.clear()
            # Any path from a farther dominator passes through the nearest.
            avoid = {node, self.dominator(node), *triggers}
            found = self._blockers[node, triggers] = _reach(self.predecessors, node, avoid)
        return found

    def dominator(self, node: str) -> str:
        """The nearest node that every path from `START` to `node` passes."""
        return self._dominator.get(node, START)

    def related(self, node: str) -> Set[str]:
        """The nodes that lead to `node`, or that it leads to."""
        return _reach(self.predecessors, node, set()) | _reach(self.successors, node, set())

    @functools.cached_property
    def _dominator(self) -> dict[str, str]:
        """Each node's nearest dominator, by the iteration of Cooper, Harvey and Kennedy."""
        # A node that only an undeclared route reaches may be entered from anywhere.
        unreached = self.successors.keys() - _reach(self.successors, START, set()) - {START}
        roots = sorted(unreached - self.predecessors.keys())
        for root in roots:
            unreached -= {root, *_reach(self.successors, root, set())}
        entered = {*roots, *unreached}
        order = _postorder({**self.successors, START: [*self.successors[START], *sorted(entered)]})
        rank = {name: index for index, name in enumerate(order)}
        nearest = {START: START}

        def meet(left: str, right: str) -> str:
            while left != right:
                if rank[left] < rank[right]:
                    left = nearest[left]
                else:
                    right = nearest[right]
            return left

        changed = True
        while changed:
            changed = False
            for name in reversed(order[:-1]):
                sources = [START] if name in entered else self.predecessors[name]
                found = functools.reduce(meet, [each for each in sources if each in nearest])
                changed |= nearest.get(name) != found
                nearest[name] = found
        return nearest


def _reach(edges: Mapping[str, Collection[str]], origin: str, avoid: Set[str]) -> set[str]:
    found: set[str] = set()
    stack = [origin]
    while stack:
        for name in edges.get(stack.pop(), ()):
            if name not in found and name not in avoid:
                found.add(name)
                stack.append(name)
    return found


def _postorder(edges: Mapping[str, Collection[str]]) -> list[str]:
    order, seen = [], {START}
    stack = [(START, iter(edges[START]))]
    while stack:
        name = next((each for each in stack[-1][1] if each not in seen), None)
        if name is None:
            order.append(stack.pop()[0])
        else:
            seen.add(name)
            stack.append((name, iter(edges.get(name, ()))))
    return order
