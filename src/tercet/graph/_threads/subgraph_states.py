"""Applying the notes of a thread's subgraphs, which is put off until their state is wanted."""

from __future__ import annotations

from collections.abc import Callable

from tercet._journal import codec
from tercet.graph._execution.subgraphs import Progress, input_for
from tercet.graph._model.definition import Graph
from tercet.graph._model.stamps import stamp_at
from tercet.graph._scheduling.graph_state import GraphState
from tercet.graph._threads.apply_changes import ChangeApplier
from tercet.graph._threads.thread_state import Noted, SubgraphNotes, ThreadState
from tercet.graph._threads.turn import Turn


def applied(notes: SubgraphNotes, before: Callable[[Noted], ThreadState]) -> ThreadState:
    """A subgraph's state after its notes. `before` gives its state before the first of them."""
    unapplied: list[Noted] = []
    link: SubgraphNotes | None = notes
    known = None
    while link is not None:
        # Another thread may set `applied` and then clear `older`, so read them in the other order.
        older, known = link.older, link.applied
        if known is not None:
            break
        assert link.newest is not None
        unapplied.append(link.newest)
        link = older
    if known is not None and not unapplied:
        return known
    applier = ChangeApplier(before(unapplied[-1]) if known is None else known.copy())
    notes.applied = applier.subgraph_notes(reversed(unapplied))
    return notes.applied


def subgraph_state(
    graph: Graph, thread_state: ThreadState, number: int, key: str
) -> ThreadState | None:
    """The subgraph that a node run is running, if it runs in the same run."""
    node_run, notes = thread_state.graph_state.node_runs[number], thread_state.inner.get(number)
    node = graph.node(node_run.node)
    if notes is None or node.subgraph is None:
        return None
    schema = node.subgraph.graph.schema

    def before(first: Noted) -> ThreadState:
        stamp = stamp_at(first.entry.now, key)
        saved = codec.load(first.entry.data) if first.note[0] == ["recall"] else None
        given = input_for(graph, node, node_run, notes.state, key, stamp, saved, first.has_defaults)
        turn = Turn(input=given)
        graph_state = GraphState.load(schema, saved) if saved else GraphState(schema)
        return ThreadState(graph_state, turn=turn, kept=[])

    state = applied(notes, before)
    notes.older = None
    return state


def progress_in(graph: Graph, thread_state: ThreadState, key: str) -> dict[int, Progress]:
    """How far the unfinished subgraphs of the graph with this key have got, by node run."""
    found = {}
    for number in thread_state.inner.keys() & thread_state.graph_state.node_runs.keys():
        subgraph = graph.node(thread_state.graph_state.node_runs[number].node).subgraph
        inner = subgraph_state(graph, thread_state, number, f"{key}/{number}")
        if subgraph is not None and inner is not None:
            found[number] = progress_of(subgraph.graph, inner, f"{key}/{number}")
            found[number].given = thread_state.inner[number].state
    return found


def progress_of(graph: Graph, thread_state: ThreadState, key: str) -> Progress:
    graph_state = thread_state.graph_state.copy()
    graph_state.log = []
    return Progress(graph_state, [], progress_in(graph, thread_state, key), thread_state.kept or [])
