"""What a new turn takes over from the turns before it, when it has no new input.

Such a turn follows an edit, a cancellation, or a failure that a retry cannot mend. Its unfinished
nodes keep the record of the calls that they have made, and its subgraphs go on unless their input
has changed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tercet._engine.extension import inherited_records
from tercet._journal.codec import Json
from tercet._journal.entries import Entry
from tercet.graph._execution.journaled import scope_of
from tercet.graph._scheduling.folding import CALLED
from tercet.graph._scheduling.graph_state import NodeOutcome, NodeRun
from tercet.graph._threads.apply_changes import turn_of
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.turn import Turn


def outcomes_in(notes: Sequence[list[Any]]) -> list[NodeOutcome]:
    """The updates from outside, in the notes of edits."""
    changes = (change for note in notes for change in note if type(change) is list)
    return [change[2] for change in changes if change[0] == "insert"]


def starting_afresh(root: GraphView, outcomes: Iterable[NodeOutcome]) -> list[int]:
    """The ids of the node runs whose subgraphs cannot go on after these updates."""
    written = {key for each in outcomes for update in each.get("updates", ()) for key in update}

    def has_other_input(node_run: NodeRun) -> bool:
        node = root.graph.node(node_run.node)
        if node.subgraph is None or not written:
            return False
        if node_run.batch:
            return not written.isdisjoint(node.spec.locks)
        shape = node.subgraph.graph.schema.input
        return not shape or bool(root.graph.schema.whole or written & shape.fields.keys())

    def has_lost_a_node(node_run: NodeRun) -> bool:
        return any(
            each.node not in view.graph.nodes
            for view in root.within([node_run])
            for each in view.thread_state.graph_state.unfinished()
        )

    unfinished = root.thread_state.graph_state.unfinished()
    return [each.id for each in unfinished if has_other_input(each) or has_lost_a_node(each)]


def records_for(reader: ThreadReader, root: GraphView, turn: Turn) -> Json:
    """The call records for a turn that goes on from the end of its thread. It blocks."""
    own = root.thread_state.graph_state.unfinished()
    views = [root, *root.within(each for each in own if each.id not in turn["afresh"])]
    scopes = {
        scope_of(f"{view.key}/{node_run.id}")
        for view in views
        for node_run in view.thread_state.graph_state.unfinished()
    }
    outcomes = [turn.get("command", {})]
    while scopes and (found := reader.run_ending_at(turn.get("after"))) is not None:
        run, entries = found
        turn = turn_of(run, entries[0])
        # An edit runs no node, and nor does queued input that was cancelled.
        if "notes" in turn or ("input" in turn and not any(entry.calls for entry in entries)):
            outcomes += outcomes_in(turn.get("notes", ()))
            continue
        return inherited_records(
            run,
            entries,
            scopes,
            needs_entries=_makes_no_notes,
            is_edited=any("updates" in each for each in outcomes),
        )
    return None


def _makes_no_notes(entries: list[Entry]) -> bool:
    """A graph that a node has called goes on from its notes instead."""
    notes = (note for entry in entries for note in entry.notes)
    return not any(type(note) is list and note[:1] == [CALLED] for note in notes)
