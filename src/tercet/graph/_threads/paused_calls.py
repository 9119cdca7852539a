"""Restarting a turn while a node or a tool is in the call of a graph, such as a chat.

A restart makes each unfinished node run again. So it waits for a moment at which they all have to
in any case: the turn is being loaded for an answer, and no node has started yet. The engine keeps
the records of the calls that those nodes have made. Each called graph gets a new machine, which
goes on from the notes that the graph had made.

That must lose nothing. So each such graph has to be at the first interrupt of its only node run.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs

from tercet._dsl.context import Shared
from tercet._engine.extension import RunDetail
from tercet._journal.codec import Json
from tercet.graph._execution.graph_runner import GraphRunner, question_id
from tercet.graph._execution.journaled import scope_of
from tercet.graph._scheduling.base import Underway
from tercet.graph._scheduling.graph_state import GraphState, Stage
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._types import UNSET
from tercet.stores._protocol import RunRow

#: A turn restarts as it is loaded once that replays this many entries.
_ENTRIES_BETWEEN_RESTARTS = 24


@attrs.frozen
class PausedCall:
    #: The keys of the node run that has called the graph, and of the node run in it.
    caller: str
    asker: str


def find_paused_calls(reader: ThreadReader, root: GraphView, row: RunRow) -> dict[str, PausedCall]:
    """By key, the calls that could go on, if a turn is due to restart as it loads. It blocks."""
    detail = RunDetail.of(row)
    if not detail.questions or detail.resting:
        return {}
    thread_state = reader.latest(row)[1]
    if not thread_state.called or thread_state.seq - detail.start < _ENTRIES_BETWEEN_RESTARTS:
        return {}
    calls = {key: call for each in thread_state.called.values() for key, call in each.items()}
    # After a restart, a node could not continue the call that an earlier turn has left for it.
    if any(call.run != thread_state.run for call in calls.values()):
        return {}
    found = {}
    for view in attrs.evolve(root, thread_state=thread_state).tree():
        node_runs = view.thread_state.graph_state.node_runs
        if view.key in calls and len(node_runs) == 1:
            (node_run,) = node_runs.values()
            asker = f"{view.key}/{node_run.id}"
            if node_run.question and node_run.question[0] == question_id(view.root, asker, 0):
                found[view.key] = PausedCall(calls[view.key].beginning["caller"], asker)
    return found


def plan_restart(
    calls: Mapping[str, PausedCall], runner: GraphRunner, shared: Shared, paused: Mapping[str, Json]
) -> tuple[Underway, dict[str, str], list[str]] | None:
    """What is under way, the key of each call by its id, and the scopes whose records to keep.

    `calls` are from `find_paused_calls`, and `paused` has each nested workflow's `Beginning`.
    """
    keys = {
        call: each.get("key", "") if type(each) is dict else "" for call, each in paused.items()
    }
    underway = runner.underway()
    if underway is None or not keys or not all(key in calls for key in keys.values()):
        return None
    scopes = [f"{call_id}/{scope_of(calls[key].asker)}" for call_id, key in keys.items()]
    callers = {calls[key].caller for key in keys.values()}
    for each, its_underway in _with_underway(runner, underway):
        values = each.graph_state.values
        for number, answers in its_underway["answers"]:
            node_run = each.graph_state.node_runs[number]
            scopes.append(scope_of(key := each.key_of(node_run)))
            has_calls = shared.has_records(scopes[-1])
            if has_calls and answers and key not in callers:
                # It may need the state that it had before its first interrupt.
                return None
            if node_run.state is not values and (has_calls or node_run.question is None):
                older = {k: v for k, v in node_run.state.items() if values.get(k, UNSET) is not v}
                its_underway.setdefault("states", []).append([number, [*node_run.state], older])
    return underway, keys, scopes


def _with_underway(
    runner: GraphRunner, underway: Underway
) -> Iterator[tuple[GraphRunner, Underway]]:
    yield runner, underway
    for number, inner in underway["subgraphs"]:
        yield from _with_underway(runner.children[number], inner)


def underway_in(graph_state: GraphState) -> Underway:
    """What the graph of a `PausedCall` has under way."""
    (number,) = graph_state.node_runs
    runs = [[number, int(Stage.RUNNING), 1, False, []]]
    return Underway(runs=runs, answers=[[number, []]], subgraphs=[], waited=False)
