"""Recording what a turn's unfolded updates come to, whenever the turn stops.

`invoke` and `get_state` show the state with those updates folded in. With the record, they show the
same after a reducer has been edited, and the turn goes on from the value that was shown.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tercet._dsl.context import Shared, current
from tercet._errors import TercetError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.subgraphs import Progress
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.folding import Preview, record_of
from tercet.graph._scheduling.graph_state import GraphState
from tercet.graph._scheduling.order import in_order
from tercet.graph._types import InvalidUpdateError


def keep_previews(runner: GraphRunner, head: Sequence[Any] = (), name: str = "") -> None:
    """Have a spawned or called graph go on from its previews, and note new ones.

    Each of its notes starts with `head`. `name` is for `Shared.withdraw_notes`.
    """
    shared, size = current("A graph").shared, len(head)
    own = [note[size:] for note in shared.noted if type(note) is list and note[:size] == [*head]]
    runner.previews = previews_in(own)
    runner.graph_state.preview = runner.previews.get((), runner.graph_state.preview)
    shared.offer_notes(functools.partial(preview_notes, runner, prefix=head), name)


def preview_notes(runner: GraphRunner, shared: Shared, prefix: Sequence[Any] = ()) -> list[Json]:
    """The stored notes for a graph and its subgraphs, where they have new unfolded updates."""
    notes = []
    for graph, graph_state in _tree(runner.graph, runner.graph_state, runner.progress):
        if not (done := in_order(graph, graph_state.finished())):
            continue
        head = graph_state.step, len(done), Preview.name_of(done)
        if graph_state.preview is not None and graph_state.preview[:-1] == head:
            continue
        # An update that is refused now is refused again when it is folded, and fails its node then.
        with contextlib.suppress(InvalidUpdateError, TercetError):
            record = record_of(graph_state.folded(done, graph.superstep), graph_state.values, done)
            note = [*prefix, *graph_state.path, ["preview", *head, *record]]
            notes.append(codec.dump(note, Any, shared.secrecy))
            graph_state.preview = Preview(*head, notes[-1][-1][4:])
    return notes


def previews_in(notes: list[Json]) -> dict[tuple[int, ...], Preview]:
    """By the path to each graph, the last of its previews among notes from `preview_notes`."""
    return {
        tuple(path): Preview(step, size, name, record)
        for *path, (_, step, size, name, *record) in (each for each in notes if type(each) is list)
    }


def _tree(
    graph: Graph, graph_state: GraphState, progress: Mapping[int, Progress]
) -> Iterator[tuple[Graph, GraphState]]:
    yield graph, graph_state
    for number, each in progress.items():
        node_run = graph_state.node_runs.get(number)
        if node_run and each.graph_state and (subgraph := graph.node(node_run.node).subgraph):
            yield from _tree(subgraph.graph, each.graph_state, each.inner)
