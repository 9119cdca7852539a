"""A `ThreadState` as a snapshot, from which a reader goes on without the entries before it.

The names of a snapshot's fields are part of the stored format.
"""

from __future__ import annotations

from itertools import islice
from typing import Any

import attrs

from tercet._journal.entries import Entry, Kind
from tercet.graph._model.definition import Graph
from tercet.graph._model.schema import Schema
from tercet.graph._scheduling.graph_state import GraphState
from tercet.graph._threads.subgraph_states import applied, subgraph_state
from tercet.graph._threads.thread_state import (
    Called,
    CheckpointInfo,
    Noted,
    SubgraphNotes,
    ThreadState,
)
from tercet.graph._threads.turn import Turn
from tercet.graph._types import Values

#: Only an edit whose caller is still waiting needs its acknowledgement, so the oldest are left out.
_ACKS_KEPT = 16
#: The key of a reference that stands for a subgraph's updates. See `earlier_updates.py`.
EARLIER = "$earlier updates"
#: A restart's snapshot has a reference in place of more updates than this.
MOST_KEPT = 16


def dump_state(
    graph: Graph, thread_state: ThreadState, key: str, source: list[Any] | None = None
) -> dict[str, Any]:
    """`source` has the arguments of `ThreadReader.at` that give the state, if it is a restart's."""
    graph_state, info = thread_state.graph_state, thread_state.checkpoint_info
    subgraphs = []
    for number, notes in thread_state.inner.items():
        inner = subgraph_state(graph, thread_state, number, f"{key}/{number}")
        subgraph = graph.node(graph_state.node_runs[number].node).subgraph
        if inner is not None and subgraph is not None:
            changed = {
                k: v for k, v in notes.state.items() if graph_state.values.get(k, k) is not v
            }
            subgraphs.append(
                {
                    "id": number,
                    "given": [list(notes.state), changed],
                    "kept": dump_kept(graph.schema, inner, source),
                    "state": dump_state(subgraph.graph, inner, f"{key}/{number}", source),
                }
            )
    parts = {
        "position": thread_state.run and [thread_state.run, thread_state.seq],
        "checkpoint": info and attrs.asdict(info, recurse=False),
        "stopped": [
            [each.id, each.question is not None, each.asked and list(each.asked), each.error]
            for each in graph_state.node_runs.values()
            if each.asked or each.error
        ],
        "answers": [[it.id, it.answers] for it in graph_state.unfinished() if it.answers],
        "subgraphs": subgraphs,
        "saved": thread_state.saved,
        "acks": dict(list(thread_state.acks.items())[-_ACKS_KEPT:]),
    }
    return {"graph": graph_state.dump()} | {name: part for name, part in parts.items() if part}


def dump_kept(outer: Schema | None, inner: ThreadState, source: list[Any] | None) -> list[Values]:
    updates = inner.kept or []
    if source is not None:
        needed = (it for it in updates if not outer or any(outer.folds(key, []) for key in it))
        if any(EARLIER in each for each in updates[:2]) or [
            *islice(needed, MOST_KEPT, MOST_KEPT + 1)
        ]:
            return [{EARLIER: source}]
    return updates if outer is None else needed_by(outer, updates, inner.graph_state.values)


def needed_by(outer: Schema, updates: list[Values], values: Values) -> list[Values]:
    """A subgraph's updates so far, without those that its parent will take a final value for."""
    written = {key for update in updates for key in update}
    plain = {key: values[key] for key in values if key in written and not outer.folds(key, [])}
    rest = ({key: value for key, value in each.items() if key not in plain} for each in updates)
    return [plain, *filter(None, rest)]


def load_state(graph: Graph, data: dict[str, Any]) -> ThreadState:
    graph_state = GraphState.load(graph.schema, data["graph"])
    info = CheckpointInfo(**data["checkpoint"]) if "checkpoint" in data else None
    thread_state = ThreadState(graph_state, info, *data.get("position", ()))
    thread_state.acks, thread_state.saved = data.get("acks", {}), data.get("saved", {})
    thread_state.kept = data.get("kept")
    for number, is_open, asked, error in data.get("stopped", ()):
        node_run = graph_state.node_runs[number]
        node_run.asked, node_run.error = asked and tuple(asked), error
        node_run.question = node_run.asked if is_open else None
    for number, answers in data.get("answers", ()):
        graph_state.node_runs[number].answers = answers
    for each in data.get("subgraphs", ()):
        if (subgraph := graph.node(graph_state.node_runs[each["id"]].node).subgraph) is not None:
            inner = load_state(subgraph.graph, each["state"])
            inner.kept = each["kept"]
            keys, changed = each["given"]
            given = {key: (changed if key in changed else graph_state.values)[key] for key in keys}
            thread_state.inner[each["id"]] = SubgraphNotes(given, applied=inner)
    for outermost, run, count, beginning in data.get("called", ()):
        # An empty note stands for those that the snapshot has taken in.
        noted = Noted([], Entry(0, Kind.STARTED, 0, 0), run, 0, {}, count - 1)
        called = Called(run, beginning.copy, SubgraphNotes({}, noted))
        thread_state.called.setdefault(outermost, {})[beginning["key"]] = called
    return thread_state


def dump_called(
    graph: Graph, outermost: int, called: Called, source: list[Any] | None
) -> list[Any]:
    """An item of a snapshot's "called"."""
    state = dump_state(graph, called_state(graph, called), called.beginning["key"], source)
    return [outermost, called.run, called.count, called.beginning | {"saved": None, "state": state}]


def called_state(graph: Graph, called: Called) -> ThreadState:
    """The state of a graph that a node has called."""

    def before(first: Noted) -> ThreadState:
        beginning = called.beginning
        if beginning["state"]:
            return load_state(graph, beginning["state"])
        saved, schema = beginning["saved"], graph.schema
        graph_state = GraphState.load(schema, saved) if saved else GraphState(schema)
        return ThreadState(graph_state, turn=Turn(input=beginning["input"]))

    return applied(called.notes, before)
