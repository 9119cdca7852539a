"""What a new turn takes over from the turns before it, when it has no new input.

Such a turn follows an edit, a cancellation, or a failure that a retry cannot mend. Its unfinished
nodes keep their answers and the record of the calls that they have made, and its subgraphs go on
unless their input has changed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from tercet._engine.extension import (
    CleanUp,
    StoredRun,
    find_clean_up,
    has_records,
    inherited_records,
    unfinished_tasks,
)
from tercet._errors import UsageError
from tercet._journal.codec import Json
from tercet._journal.entries import Entry
from tercet.graph._execution.graph_runner import answers_key, question_id
from tercet.graph._execution.journaled import scope_of
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.folding import CALLED
from tercet.graph._scheduling.graph_state import NodeRun, StateChange
from tercet.graph._threads.apply_changes import turn_of
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.resume_child import latest_children
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.turn import Turn
from tercet.graph._types import InvalidUpdateError

#: By its scope, each unfinished node's graph and name.
_Nodes = dict[str, tuple[GraphView, str]]


def plan_edit(reader: ThreadReader, root: GraphView, turn: Turn) -> None:
    """Complete a turn that edits the end of its thread. It blocks."""
    changes = _changes_in(turn)
    dropped = {change[1] for change in changes if change[0] == "drop"}
    is_input = any(change[0] == "begin" for change in changes)
    unfinished = [] if is_input else root.thread_state.graph_state.unfinished()
    going_on = [each for each in unfinished if each.id not in dropped]
    turn["afresh"] = _starting_afresh(reader, root, turn, going_on)


def plan_continuation(reader: ThreadReader, root: GraphView, turn: Turn) -> Json:
    """Complete a turn that goes on from the end of its thread, and give its records. It blocks."""
    own = root.thread_state.graph_state.unfinished()
    turn["afresh"] = afresh = _starting_afresh(reader, root, turn, own)
    views = [root, *root.within(each for each in own if each.id not in afresh)]
    if answers := _answers_in(views):
        turn["answers"] = answers
    nodes = _unfinished_in(views)
    _refuse_cleaned_up(reader, turn, nodes)
    return _records(reader, turn, set(nodes))


def check_retry(reader: ThreadReader, root: GraphView, after: str | None) -> None:
    """Refuse to go on with a failed or a left turn, if a node has cleaned up. It blocks."""
    turn = Turn(after=after) if after else Turn()
    _refuse_cleaned_up(reader, turn, _unfinished_in(root.tree()))


def _unfinished_in(views: Iterable[GraphView]) -> _Nodes:
    return {
        scope_of(f"{view.key}/{node_run.id}"): (view, node_run.node)
        for view in views
        for node_run in view.thread_state.graph_state.unfinished()
    }


def _refuse_cleaned_up(reader: ThreadReader, turn: Turn, nodes: _Nodes) -> None:
    """Only the user knows whether a clean-up has undone the work before it."""
    for earlier, run, entries in _turns_before(reader, turn) if nodes else ():
        if ["copy"] in _changes_in(earlier):
            return
        if not _has_run_nodes(earlier, entries):
            continue
        if found := find_clean_up(run, entries, nodes, of_workflows=True):
            view, name = nodes[found.scope]
            raise _refusal(name, found, view, name)
        for key, child in latest_children(reader.store, run).items():
            if (node := nodes.get(scope_of(key))) and (inside := _clean_up_in(reader, child.id)):
                raise _refusal(*inside, *node)


def _clean_up_in(reader: ThreadReader, child: str) -> tuple[str, CleanUp] | None:
    """A node that has cleaned up in a spawned subgraph, at any depth."""
    entries = StoredRun.read(reader.store, child, whole=False).entries
    names = unfinished_tasks(entries)
    if found := find_clean_up(child, entries, names, of_workflows=True):
        return names[found.scope], found
    inner = (_clean_up_in(reader, it.id) for it in latest_children(reader.store, child).values())
    return next(filter(None, inner), None)


def _refusal(name: str, found: CleanUp, view: GraphView, as_node: str) -> UsageError:
    """`as_node` is the node of `view` that is the one with this name, or has it inside."""
    config = repr(view.config(None)) if view.namespace else "config"
    return UsageError(
        f"Node {name!r} cannot go on, because {found} Or give the result of {as_node!r} with "
        f"`update_state({config}, values, as_node={as_node!r})`, or give the thread new input."
    )


def last_asked(root: GraphView) -> set[str]:
    """The id of the latest interrupt of each unfinished node that has had one."""
    node_runs = (it for view in root.tree() for it in view.thread_state.graph_state.unfinished())
    return {each.asked[0] for each in node_runs if each.asked}


def _changes_in(turn: Turn) -> list[StateChange]:
    return [change for note in turn.get("notes", ()) for change in note if type(change) is list]


def _written_by(turn: Turn) -> set[str]:
    """The keys that a turn's edits or its command write."""
    outcomes = [turn.get("command", {}), *(it[2] for it in _changes_in(turn) if it[0] == "insert")]
    return {key for each in outcomes for update in each.get("updates", ()) for key in update}


def _starting_afresh(
    reader: ThreadReader, root: GraphView, turn: Turn, node_runs: list[NodeRun]
) -> list[int]:
    """The ids of those whose subgraphs cannot go on. Raises if that would repeat a task."""
    written, afresh = _written_by(turn), []
    for node_run in node_runs:
        views = list(root.within([node_run]))
        if any(
            each.node not in view.graph.nodes
            for view in views
            for each in view.thread_state.graph_state.unfinished()
        ):
            afresh.append(node_run.id)
        elif keys := _read_by(root.graph, node_run, written):
            afresh.append(node_run.id)
            scopes = {
                scope_of(f"{view.key}/{number}")
                for view in views
                for number in range(view.thread_state.graph_state.next_id)
            }
            if _answers_in(views) or has_records(_records(reader, turn, scopes)):
                raise InvalidUpdateError(
                    f"Subgraph {node_run.node!r} takes {min(keys)!r} as input, so this update "
                    "would start it afresh, and repeat the tasks and interrupts that it has "
                    "finished. Pass its own config, `get_state(config).tasks[i].state`, to "
                    "`update_state`, or go on with no update."
                )
    return afresh


def _read_by(graph: Graph, node_run: NodeRun, keys: set[str]) -> set[str]:
    """Those of the keys on which the input of a node run's subgraph depends."""
    node = graph.node(node_run.node)
    if node.subgraph is None:
        return set()
    if node_run.batch:
        return keys & node.spec.locks
    shape = node.subgraph.graph.schema.input
    return keys if shape is None or graph.schema.whole else keys & shape.fields.keys()


def _answers_in(views: Iterable[GraphView]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for view in views:
        for node_run in view.thread_state.graph_state.unfinished():
            key, root = f"{view.key}/{node_run.id}", view.root or node_run.id
            for question, answer in node_run.answers:
                is_handler = question != question_id(root, key, len(found.get(key, ())))
                found.setdefault(answers_key(key, is_handler), []).append(answer)
    return found


def _records(reader: ThreadReader, turn: Turn, scopes: set[str]) -> Json:
    """The records of these scopes, from the last turn before this one that ran nodes."""
    is_edited = bool(_written_by(turn))
    for earlier, run, entries in _turns_before(reader, turn) if scopes else ():
        if _has_run_nodes(earlier, entries):
            return inherited_records(
                run, entries, scopes, needs_entries=_makes_no_notes, is_edited=is_edited
            )
        is_edited = is_edited or bool(_written_by(earlier))
    return None


def _turns_before(reader: ThreadReader, turn: Turn) -> Iterator[tuple[Turn, str, list[Entry]]]:
    """Each, with its run's id and entries, newest first, back to the last that ran nodes."""
    while (found := reader.run_ending_at(turn.get("after"))) is not None:
        run, entries = found
        turn = turn_of(run, entries[0])
        yield turn, run, entries
        if _has_run_nodes(turn, entries):
            return


def last_to_run_nodes(reader: ThreadReader, after: str | None) -> str | None:
    """The id of the latest such turn that a position is after. It blocks."""
    turns = _turns_before(reader, Turn(after=after)) if after else ()
    return next((run for turn, run, its in turns if _has_run_nodes(turn, its)), None)


def _has_run_nodes(turn: Turn, entries: list[Entry]) -> bool:
    """An edit runs no node, and nor does queued input that was cancelled."""
    return "notes" not in turn and ("input" not in turn or any(it.calls for it in entries))


def _makes_no_notes(entries: list[Entry]) -> bool:
    """A graph that a node has called goes on from its notes instead."""
    notes = (note for entry in entries for note in entry.notes)
    return not any(type(note) is list and note[:1] == [CALLED] for note in notes)
