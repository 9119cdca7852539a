"""Restarting a turn while its nodes are in the middle of calls, such as that of a chat graph.

A restart makes each unfinished node run again. So it waits for a moment at which they all have to
in any case: the turn is being loaded, and no node has started yet. The engine keeps the records of
the calls that those nodes have made, and the entries of the workflows and graphs among them.

A called graph's entries may be what has grown. Its machine has not been replayed at that moment, so
it notes what it has under way whenever the run goes idle. It then gets a new machine, which goes on
from that note and its state changes. All of this holds for a spawned subgraph's run too.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from tercet._dsl.context import Shared
from tercet._engine.extension import RunDetail
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import Entry
from tercet._machine import Machine
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.journaled import scope_of
from tercet.graph._execution.subgraphs import Progress
from tercet.graph._scheduling.base import Underway
from tercet.graph._scheduling.graph_state import Stage
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.restarts import steps_to_pay_for
from tercet.graph._types import UNSET, Values
from tercet.stores._protocol import RunRow

#: A turn with a called graph restarts as it is loaded once that replays this many entries.
_ENTRIES_BETWEEN_RESTARTS = 24
#: The key of a note that holds a `_Pause`.
_PAUSED = "$paused"
#: A pause that costs no more than this many steps is noted after any change.
_SMALL_PAUSE = 16


class _Pause(NamedTuple):
    """A called graph, as it was when its run went idle. This is stored, as a list."""

    call_id: str
    key: str
    #: The last entry that its machine had been given, and how many notes it had made.
    seq: int
    notes: int
    #: The scopes of its unfinished nodes' calls, and the stored form of its `Underway`.
    scopes: list[str]
    underway: Json


def _pauses_in(shared: Shared) -> dict[str, _Pause]:
    """By call id, the latest that the journal had when it was loaded."""
    notes = (note[_PAUSED] for note in shared.noted if type(note) is dict)
    return {each[0]: _Pause(*each) for each in notes}


class PauseNotes:
    """Makes the notes of one called graph's pauses."""

    def __init__(self, runner: GraphRunner, machine: Machine, is_resumed: bool) -> None:
        """A graph that `is_resumed` has gone on from a pause, so it needs one to restart."""
        self._runner, self._machine, self._is_resumed = runner, machine, is_resumed
        self._last: _Pause | None = None

    def at_rest(self, shared: Shared, notes: int) -> list[Json]:
        """`notes` is the number of notes that the graph has made."""
        runner, call_id, seq = self._runner, self._machine.scope, self._machine.entry.seq
        # A graph that has done little is cheap to replay, and most never pause again.
        if notes < _ENTRIES_BETWEEN_RESTARTS // 2 and not self._is_resumed:
            return []
        last = self._last = self._last or _pauses_in(shared).get(call_id)
        if last and (
            last.seq == seq or notes - last.notes + _SMALL_PAUSE < steps_to_pay_for(runner)
        ):
            return []
        if (found := _underway_and_scopes(runner, shared, f"{call_id}/")) is not None:
            with contextlib.suppress(CodecError, LimitExceeded):
                underway = codec.dump(found[0], Any, shared.secrecy)
                self._last = _Pause(call_id, runner.place.key, seq, notes, found[1], underway)
                return [{_PAUSED: list(self._last)}]
        return []


def has_long_call(reader: ThreadReader, row: RunRow) -> bool:
    """Whether a restart is due for the sake of the graphs that nodes have called. It blocks."""
    detail = RunDetail.of(row)
    if not detail.questions or detail.resting:
        return False
    thread_state = reader.latest(row)[1]
    if not thread_state.called or thread_state.seq - detail.start < _ENTRIES_BETWEEN_RESTARTS:
        return False
    # After a restart, a node could not continue the call that an earlier turn has left for it.
    calls = (call for each in thread_state.called.values() for call in each.values())
    return all(call.run == thread_state.run for call in calls)


def plan_restart(
    is_long: bool,
    resumed: Collection[str],
    runner: GraphRunner,
    shared: Shared,
    workflows: Mapping[str, list[Entry]],
) -> tuple[Underway, dict[str, str], list[str], set[str]] | None:
    """What is under way, `Restart.calls`, and the last two items that a `RestartPlanner` gives.

    `is_long` is from `has_long_call`. `resumed` has the ids of the calls that went on from a pause
    at the last restart, whose entries cannot be replayed after the next.
    """
    if (found := _underway_and_scopes(runner, shared, "")) is None:
        return None
    (underway, scopes), keys = found, {}
    pauses = _pauses_in(shared) if is_long else {}
    for call_id, entries in workflows.items():
        if (pause := pauses.get(call_id)) is not None and pause.seq == entries[-1].seq:
            keys[call_id] = pause.key
            scopes += pause.scopes
            underway.setdefault("calls", {})[call_id] = codec.load(pause.underway)
        elif call_id in resumed:
            return None
    # A child that has ended is not kept.
    if not shared.children.keys().isdisjoint(_children_in(underway)):
        return None
    return underway, keys, scopes, {*keys, *resumed}


def _underway_and_scopes(
    runner: GraphRunner, shared: Shared, prefix: str
) -> tuple[Underway, list[str]] | None:
    """With the older states that nodes must see again. Scopes in its machine have this prefix."""
    if (underway := runner.underway()) is None:
        return None
    scopes = []
    for each, its in _with_underway(runner, underway):
        values = each.graph_state.values
        for number, _ in (*its["answers"], *its.get("spawned", ())):
            node_run = each.graph_state.node_runs[number]
            scopes.append(prefix + scope_of(each.key_of(node_run)))
            has_calls = shared.has_records(scopes[-1])
            if node_run.state is not values and (has_calls or node_run.question is None):
                its.setdefault("states", []).append([number, *_older(node_run.state, values)])
            if (first := each.first_states.get(number)) is not None:
                its.setdefault("first_states", []).append([number, *_older(first, values)])
    return underway, scopes


def _older(state: Values, values: Values) -> tuple[list[str], Values]:
    return [*state], {key: it for key, it in state.items() if values.get(key, UNSET) is not it}


def _with_underway(
    runner: GraphRunner, underway: Underway
) -> Iterator[tuple[GraphRunner, Underway]]:
    yield runner, underway
    for number, inner in underway["subgraphs"]:
        yield from _with_underway(runner.children[number], inner)


def _children_in(underway: Underway) -> Iterator[str]:
    yield from (child for _, child in underway.get("spawned", ()))
    for inner in (*(it for _, it in underway["subgraphs"]), *underway.get("calls", {}).values()):
        yield from _children_in(inner)


def underway_in(progress: Progress) -> Underway:
    """For a call that an older restart has kept with no `Underway`. It has one live node run."""
    assert progress.graph_state is not None
    (number,) = progress.graph_state.node_runs
    runs = [[number, int(Stage.RUNNING), 1, False, []]]
    underway = Underway(runs=runs, answers=[], subgraphs=[], waited=False)
    if number in progress.inner:
        underway["subgraphs"].append([number, underway_in(progress.inner[number])])
    else:
        underway["answers"].append([number, []])
    return underway
