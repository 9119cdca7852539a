"""A turn: the run that continues a thread from one position, and journals its state changes.

Its stored argument is a small `Turn`, which refers to the position and does not hold the state.
From time to time the run restarts from a snapshot, so that readers and recoveries have few entries
to read. It does so only once the journal since the last snapshot is several times the size of the
state. So snapshots add only a fraction to what is stored, and the cost of opening a thread is in
proportion to its state.
"""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable
from typing import Any, TypedDict

import attrs
import trio

from tercet._dsl.concurrency import reraise
from tercet._dsl.context import current
from tercet._dsl.runtime import note, patched, restart
from tercet._dsl.waits import wait_for
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.graph_runner import GraphRunner, refuse_parent
from tercet.graph._execution.journaled import JournaledRunner
from tercet.graph._execution.subgraphs import Progress
from tercet.graph._model.copy_on_read import estimate_size
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._scheduling.graph_state import GraphState, Outcome, Stage, StateChange
from tercet.graph._scheduling.independent import fold_order
from tercet.graph._types import InvalidUpdateError, Values

#: The channel on which a live turn gets `Request`s.
CONTROL = "__graph__"
#: No snapshot is taken until the journal has grown by this much since the last.
_MIN_BYTES_BEFORE_SNAPSHOT = 16_000
#: Roughly what one step adds to the journal, apart from its updates.
_ESTIMATED_BYTES_PER_STEP = 250
#: A snapshot is taken only when that part of the journal is this many times the state's size.
_JOURNAL_TO_STATE_RATIO = 4


class Edit(TypedDict):
    """A call of `update_state`, as arguments for `Scheduler.update`."""

    node: str
    outcome: Outcome
    guessed: bool


class Turn(TypedDict, total=False):
    #: "run:step" for a checkpoint, or "run@seq" for all that a run had done by an entry.
    after: str
    snapshot: dict[str, Any]
    rules: RunOptions
    metadata: dict[str, Any]
    #: New input, and the plain edges from `START` if it has no router.
    input: list[Values]
    entry: list[str]
    #: Or what to do before going on with the live nodes: mark a fork, and apply a `Command`.
    fork: bool
    command: Outcome
    #: Or an edit, after which the run ends with no node run.
    edit: Edit


def only_continues(turn: Turn) -> bool:
    """Whether it goes on from where the last stopped with nothing changed, subgraphs included."""
    return not turn.keys() & {"input", "snapshot", "fork", "command", "edit"}


class Request(TypedDict, total=False):
    """Either a new call that continues the turn, or an edit to be acknowledged under its token."""

    rules: RunOptions
    again: bool
    command: Outcome
    edit: Edit
    hold: bool
    path: list[int]
    token: str


@attrs.frozen
class LoadedTurn:
    """A `Turn`, with the graph state that it starts from. This is never stored."""

    turn: Turn
    key: str
    call: GraphCall
    graph_state: GraphState
    #: The bytes of journal since the last snapshot: now, and when the state was last measured.
    bytes_since_snapshot: int
    bytes_when_measured: int
    progress: dict[int, Progress] = attrs.Factory(dict)


class _TurnRunner(JournaledRunner):
    """Also journals each state change as a note, and decides when to take a snapshot."""

    is_thread = True

    def __init__(self, loaded: LoadedTurn) -> None:
        self._turn = loaded.turn
        self._bytes_since_snapshot = loaded.bytes_since_snapshot
        self._bytes_when_measured = loaded.bytes_when_measured
        self._first_step = loaded.graph_state.step
        self._at_checkpoint = False

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        self._bytes_since_snapshot += _ESTIMATED_BYTES_PER_STEP
        self._at_checkpoint = not path and changes[-1] == ["mark"]
        note([*path, *changes])

    def between_steps(self, runner: GraphRunner, outcome: Outcome) -> Awaitable[None] | None:
        graph_state = runner.graph_state
        is_live = self.is_live
        if "updates" in outcome and is_live:
            self._bytes_since_snapshot += estimate_size(outcome["updates"])
        # Measuring a large state is slow, so the journal must grow by half between measurements.
        threshold = max(_MIN_BYTES_BEFORE_SNAPSHOT, self._bytes_when_measured * 3 // 2)
        if is_live and self._bytes_since_snapshot < threshold:
            return None
        # Readers assume that a snapshot is at a checkpoint, and not at the first one of its run.
        if (
            runner.branches > 1
            or not self._at_checkpoint
            or graph_state.step < self._first_step + 2
        ):
            return None
        if any(each.stage in (Stage.HELD, Stage.DONE) for each in graph_state.node_runs.values()):
            return None
        # The restart would cancel the children that nodes have spawned and left running.
        shared = current("A snapshot").shared
        if is_live and shared.dependants - shared.children.keys():
            return None
        largest = self._bytes_since_snapshot / _JOURNAL_TO_STATE_RATIO
        if is_live and estimate_size(graph_state.dump(), largest) > largest:
            self._bytes_when_measured = self._bytes_since_snapshot
            note([["weighed"]])
            return None
        # The journal records the choice, so a replay does not depend on the estimates of size.
        if not patched(f"snapshot {graph_state.step}"):
            return None
        turn = Turn(snapshot=graph_state.dump(), rules=runner.scheduler.rules)
        turn["metadata"] = self._turn.get("metadata", {})
        if "after" in self._turn:
            turn["after"] = self._turn["after"]
        return restart(None, {"turn": turn}, keep_history=True)


async def run_turn(graph: Graph, loaded: LoadedTurn) -> None:
    turn, graph_state = loaded.turn, loaded.graph_state
    node_runner = _TurnRunner(loaded)
    graph_state.log = []
    if "input" in turn:
        # Fold the updates that the last turn left unfolded, since its caller has seen them. The
        # superstep scheduler drops an unfinished step instead, as LangGraph does.
        if not graph.superstep and (done := sorted(graph_state.finished(), key=fold_order)):
            with contextlib.suppress(InvalidUpdateError):
                graph_state.fold(done, graph_state.folded(done))
        graph_state.begin(turn["input"], keep_barriers=graph.superstep)
        graph_state.checkpoint("input")
    elif turn.get("fork"):
        graph_state.checkpoint("fork")
    runner = GraphRunner(
        graph, graph_state, turn.get("rules", {}), loaded.call, node_runner, loaded.key
    )
    runner.entry, runner.progress = turn.get("entry"), loaded.progress
    scheduler = runner.scheduler
    if edit := turn.get("edit"):
        runner.decide(scheduler.update, edit["node"], edit["outcome"], True, edit["guessed"])
        return
    if "input" not in turn and "snapshot" not in turn:
        scheduler.renew(scheduler.rules)
    if "command" in turn:
        runner.decide(scheduler.command, turn["command"])
        # Only its effect on the graph state is wanted, since a new runner starts from that state.
        for node_run in graph_state.unfinished():
            node_run.stage = min(node_run.stage, Stage.READY)
        runner = GraphRunner(
            graph, graph_state, scheduler.rules, loaded.call, node_runner, loaded.key
        )
        runner.scheduler.renew(scheduler.rules)

    failure = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_read_requests, runner)
        try:
            refuse_parent(await runner.run())
        except Exception as error:
            failure = error
        nursery.cancel_scope.cancel()
    if failure is not None:
        reraise(failure)


async def _read_requests(runner: GraphRunner) -> None:
    while True:
        request: Request
        (request,) = await wait_for(CONTROL)
        refusal = []
        try:
            _apply_request(runner, request)
        except InvalidUpdateError as error:
            refusal = [str(error)]
        if "token" in request:
            note([["ack", request["token"], *refusal]])


def _apply_request(runner: GraphRunner, request: Request) -> None:
    for number in request.get("path", ()):
        if number not in runner.children:
            raise InvalidUpdateError("That subgraph is no longer running.")
        runner = runner.children[number]
    scheduler = runner.scheduler
    if edit := request.get("edit"):
        node, hold = edit["node"], request["hold"]
        started = runner.decide(scheduler.update, node, edit["outcome"], hold, edit["guessed"])
    else:
        started = (
            runner.decide(scheduler.command, request["command"]) if "command" in request else []
        )
        runner.resume(request["rules"], request["again"])
    runner.launch(started, keep=False)
