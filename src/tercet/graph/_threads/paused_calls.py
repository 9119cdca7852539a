"""Restarting a turn while its nodes are in the middle of calls, such as that of a chat graph.

A restart makes each unfinished node run again. So it waits for a moment at which they all have to
in any case: the turn is being loaded, and no node has started yet. The engine keeps the records of
the calls that those nodes have made, and the entries of the workflows and graphs among them.

A called graph's entries may be what has grown. If it has a single live node run, which has had no
answer and no second try, its notes tell all that it has under way. It then gets a new machine,
which goes on from those.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

import attrs

from tercet._dsl.context import Shared
from tercet._engine.extension import RunDetail, calls_in, open_in
from tercet._journal.entries import INPUT_TASK, OUTCOMES, Entry
from tercet.graph._execution.graph_runner import GraphRunner, question_id
from tercet.graph._execution.journaled import scope_of
from tercet.graph._execution.subgraphs import Progress
from tercet.graph._scheduling.base import Underway
from tercet.graph._scheduling.graph_state import Stage
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._types import UNSET
from tercet.stores._protocol import RunRow

#: A turn with a called graph restarts as it is loaded once that replays this many entries.
_ENTRIES_BETWEEN_RESTARTS = 24


@attrs.frozen
class PausedCall:
    #: The key of the node run that has called the graph.
    caller: str
    #: The key of the graph's only live node run, or of that of its subgraph.
    node_run: str
    #: Whether that is at its first interrupt. Otherwise it has had none.
    is_asking: bool


def find_paused_calls(reader: ThreadReader, root: GraphView, row: RunRow) -> dict[str, PausedCall]:
    """By key, the calls that could go on from their notes, if a restart is due. It blocks."""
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
    views = attrs.evolve(root, thread_state=thread_state).tree()
    return {
        view.key: call
        for view in views
        if view.key in calls and (call := _paused_call(calls[view.key].beginning["caller"], view))
    }


def _paused_call(caller: str, view: GraphView, is_timed: bool = False) -> PausedCall | None:
    node_runs = view.thread_state.graph_state.node_runs
    if len(node_runs) != 1:
        return None
    (node_run,) = node_runs.values()
    node, key = view.graph.node(node_run.node), f"{view.key}/{node_run.id}"
    if node.subgraph is not None:
        inner = [] if node.retry else view.inside(node_run)
        return _paused_call(caller, inner[0], is_timed or bool(node.timeout)) if inner else None
    if node.spec.callee is None:
        return None
    if node_run.question and node_run.question[0] == question_id(view.root, key, 0):
        return PausedCall(caller, key, True)
    return None if node_run.asked or is_timed else PausedCall(caller, key, False)


def plan_restart(
    calls: Mapping[str, PausedCall],
    resumed: Collection[str],
    runner: GraphRunner,
    shared: Shared,
    workflows: Mapping[str, list[Entry]],
) -> tuple[Underway, dict[str, str], list[str], set[str]] | None:
    """What is under way, `Restart.calls`, and the last two items that a `RestartPlanner` gives.

    `calls` are from `find_paused_calls`. `resumed` has the ids of the calls that went on from their
    notes at the last restart, whose entries cannot be replayed after the next.
    """
    if (underway := runner.underway()) is None:
        return None
    keys, scopes = {}, []
    for call_id, entries in workflows.items():
        call = calls.get(key := _key_in(entries))
        if call is not None and _has_only(call, call_id, entries):
            keys[call_id] = key
            scopes.append(f"{call_id}/{scope_of(call.node_run)}")
        elif call_id in resumed:
            return None
    callers = {calls[key].caller for key in keys.values()}
    for each, its_underway in _with_underway(runner, underway):
        values = each.graph_state.values
        # A child that has ended is not kept.
        if any(child in shared.children for _, child in its_underway.get("spawned", ())):
            return None
        answers = dict(its_underway["answers"])
        for number, _ in (*its_underway["answers"], *its_underway.get("spawned", ())):
            node_run = each.graph_state.node_runs[number]
            scopes.append(scope_of(key := each.key_of(node_run)))
            has_calls = shared.has_records(scopes[-1])
            if has_calls and answers.get(number) and key not in callers:
                # It may need the state that it had before its first interrupt.
                return None
            if node_run.state is not values and (has_calls or node_run.question is None):
                older = {k: v for k, v in node_run.state.items() if values.get(k, UNSET) is not v}
                its_underway.setdefault("states", []).append([number, [*node_run.state], older])
    return underway, keys, scopes, {*keys, *resumed}


def _key_in(entries: Sequence[Entry]) -> str:
    """The key in the `Beginning` of a called graph. It is empty for any other workflow."""
    first = next(iter(calls_in(entries[:1])), None)
    if first is None or first.name != INPUT_TASK:
        return ""
    data = next((it.data for it in entries if it.call == first.id and it.kind in OUTCOMES), None)
    return str(data.get("key", "")) if type(data) is dict else ""


def _has_only(call: PausedCall, call_id: str, entries: Sequence[Entry]) -> bool:
    """Whether a graph's machine waits only for that interrupt, or for that node's first task."""
    open_calls = open_in(entries)
    if call.is_asking:
        return [each.kind for each in open_calls] == ["ask"]
    scope = f"{call_id}/{scope_of(call.node_run)}"
    own = [each for each in calls_in(entries) if each.scope == scope]
    return len(own) == 1 and own == open_calls


def _with_underway(
    runner: GraphRunner, underway: Underway
) -> Iterator[tuple[GraphRunner, Underway]]:
    yield runner, underway
    for number, inner in underway["subgraphs"]:
        yield from _with_underway(runner.children[number], inner)


def underway_in(progress: Progress) -> Underway:
    """What the graph of a `PausedCall` has under way."""
    assert progress.graph_state is not None
    (number,) = progress.graph_state.node_runs
    runs = [[number, int(Stage.RUNNING), 1, False, []]]
    underway = Underway(runs=runs, answers=[], subgraphs=[], waited=False)
    if number in progress.inner:
        underway["subgraphs"].append([number, underway_in(progress.inner[number])])
    else:
        underway["answers"].append([number, []])
    return underway
