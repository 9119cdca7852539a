"""Restarting a turn while a node is in the call of a graph, such as a chat in a subgraph.

A restart makes each unfinished node run again, and forgets the calls that the node has made. So it
waits for a moment at which the node has to run again in any case: the turn has been loaded for an
answer, and the node has yet to start. Its task then *defers* to the restart, by returning at once.
When the node does run, its call goes on from the notes that the graph had made.

That must lose nothing. So the graph has to be at the first interrupt of its only node run, and
neither that node nor the one around it may have made any other call.
"""

from __future__ import annotations

import attrs

from tercet._dsl.context import current
from tercet._engine.extension import RunDetail
from tercet._journal.commands import root_scope_of
from tercet.graph._execution.graph_runner import question_id
from tercet.graph._execution.journaled import task_key
from tercet.graph._execution.task_calls import recorded_calls
from tercet.graph._scheduling.base import Underway
from tercet.graph._scheduling.graph_state import GraphState, Stage
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.snapshots import GraphView
from tercet.stores._protocol import RunRow

#: A node defers to a restart once a load replays this many entries.
_ENTRIES_BETWEEN_RESTARTS = 24


@attrs.frozen
class PausedCall:
    #: The keys of the node run that has called the graph, of the call, and of the node run in it.
    caller: str
    key: str
    asker: str

    def is_only_call(self) -> bool:
        """In the caller's task: whether the journal has no call of either node but this one."""
        calls = recorded_calls()
        if len(calls) != 1 or calls[0].kind != "workflow":
            return False
        scope = f"{calls[0].id}/{root_scope_of(task_key(self.asker))}"
        return not current("A node").shared.has_records(scope)


def find_paused_call(reader: ThreadReader, root: GraphView, row: RunRow) -> PausedCall | None:
    """The call for which a turn that is being loaded is due to restart, if any. It blocks."""
    detail = RunDetail.of(row)
    if not detail.questions or detail.resting:
        return None
    thread_state = reader.latest(row)[1]
    if not thread_state.called or thread_state.seq - detail.start < _ENTRIES_BETWEEN_RESTARTS:
        return None
    *outer, inner = views = list(attrs.evolve(root, thread_state=thread_state).tree())
    if any(len(each.thread_state.graph_state.unfinished()) != 1 for each in views):
        return None
    call, graph_state = inner.called.get(inner.key), inner.thread_state.graph_state
    if call is None or inner.is_guess or outer[-1].is_in_call or len(graph_state.node_runs) != 1:
        return None
    (node_run,) = graph_state.node_runs.values()
    asker = f"{inner.key}/{node_run.id}"
    if node_run.question is None or node_run.question[0] != question_id(inner.root, asker, 0):
        return None
    return PausedCall(call.beginning["caller"], inner.key, asker)


def underway_in(graph_state: GraphState) -> Underway:
    """What the graph of a `PausedCall` has under way."""
    (number,) = graph_state.node_runs
    runs = [[number, int(Stage.RUNNING), 1, False, []]]
    return Underway(runs=runs, answers=[[number, []]], subgraphs=[], waited=False)
