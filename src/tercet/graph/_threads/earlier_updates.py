"""Reading the updates that a long subgraph has yet to pass to its parent, once it has ended.

They grow with each step even if the subgraph's state does not. So a snapshot has only a reference
to them: the position that the snapshot was made from, whose own state may have a reference too.
"""

from __future__ import annotations

from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import Schema
from tercet.graph._threads.checkpoints import LAST_ENTRY, ThreadReader
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.stored_state import EARLIER, MOST_KEPT, needed_by
from tercet.graph._threads.subgraph_states import subgraph_state
from tercet.graph._threads.thread_state import ThreadState
from tercet.graph._types import Values


def may_have_reference(updates: list[Values]) -> bool:
    """Whether any reader may get a reference for these. One that has a cache may get them whole."""
    return len(updates) >= MOST_KEPT // 2 or any(EARLIER in each for each in updates)


def read_updates(
    reader: ThreadReader,
    graph: Graph,
    root_key: str,
    key: str,
    updates: list[Values],
    outer: Schema | None,
) -> list[Values]:
    """The updates of the subgraph with this `key`, with no reference among them. It blocks."""
    parts = []
    while True:
        own = [each for each in updates if EARLIER not in each]
        # The parent takes a plain key's final value, so it needs only to know of the write.
        written = dict.fromkeys(name for each in own for name in each)
        parts.append(own if outer is None else needed_by(outer, own, written))
        if (reference := next((it[EARLIER] for it in updates if EARLIER in it), None)) is None:
            return [each for part in reversed(parts) for each in part if each]
        # A position that names a note is never cached. The cache may have this very snapshot.
        position, start = reference
        root = GraphView(graph, reader.at(f"{position}.{LAST_ENTRY}", start), "", root_key)
        updates = _state_of(root, key).kept or []


def _state_of(root: GraphView, key: str) -> ThreadState:
    # A subgraph that has `checkpointer=False` has no view of its own.
    around = (each for each in root.tree() if f"{key}/".startswith(f"{each.key}/"))
    view = max(around, key=lambda each: len(each.key))
    graph, state, at = view.graph, view.thread_state, view.key
    for number in map(int, key.removeprefix(at).split("/")[1:]):
        subgraph = graph.node(state.graph_state.node_runs[number].node).subgraph
        inner = subgraph_state(graph, state, number, at := f"{at}/{number}")
        assert subgraph is not None and inner is not None
        graph, state = subgraph.graph, inner
    return state
