"""The checkpoints of a thread's subgraphs, found by going through its turns. This blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import attrs

from tercet.graph._scheduling.graph_state import NodeRun
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.stored import StoredThread
from tercet.graph._threads.thread_state import ThreadState

#: A graph at one of its checkpoints, and `Checkpoint.node_results`.
Past = tuple[GraphView, dict[int, NodeRun]]


def subgraph_history(thread: StoredThread, namespace: str) -> Iterator[Past]:
    """The checkpoints with this namespace, newest first."""
    for rows in thread.reader.turns():
        yield from reversed(subgraph_checkpoints(thread, namespace, [r.id for r in rows]))


def subgraph_checkpoints(thread: StoredThread, namespace: str, runs: Iterable[str]) -> list[Past]:
    """The checkpoints with this namespace that these turns made, oldest first."""
    outermost = namespace.partition("|")[0]
    found: dict[str, Past] = {}
    #: By the key of a run of the subgraph, the results that its checkpoints so far share.
    results: dict[str, dict[int, NodeRun]] = {}

    def look(thread_state: ThreadState, number: int) -> None:
        node_run = thread_state.graph_state.node_runs.get(number)
        if node_run is None or not outermost.startswith(node_run.node):
            return
        for view in thread.view(thread_state).within([node_run]):
            info = view.thread_state.checkpoint_info
            if view.namespace != namespace or info is None:
                continue
            results.setdefault(view.key, {}).update(view.thread_state.node_results)
            if info.id not in found and info.id.startswith(f"{thread_state.run}@"):
                if info.source != "loop":
                    results[view.key] = {}
                found[info.id] = attrs.evolve(view, called={}), results[view.key]

    bases: dict[str, ThreadState] = {}
    for run in runs:
        results.clear()
        thread.reader.follow_subgraphs(run, look, bases)
    return list(found.values())
