"""A turn: the run that continues a thread from one position, and journals its state changes.

Its stored argument is a small `Turn`, which refers to the position and does not hold the state.
From time to time the run restarts, so that a recovery has few entries to replay (`restarts.py`).
It then may note a snapshot, so that readers have few to read (`load_turn.py`). So may a new turn.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NotRequired, TypedDict, cast

import trio

from tercet._dsl.context import Shared, WorkflowContext, cannot_read, current
from tercet._dsl.options import Limit
from tercet._dsl.runtime import marked, note, restart
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.commands import Messages, Wait
from tercet._journal.entries import Entry, Kind
from tercet._journal.payloads import Received
from tercet._records import frozen
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.graph_runner import GraphRunner, refuse_parent
from tercet.graph._execution.journaled import JournaledRunner
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._execution.place import Memory, Place
from tercet.graph._execution.subgraphs import Progress
from tercet.graph._model.definition import Graph, Node
from tercet.graph._scheduling.base import Edit, RunOptions, Underway, restore_node_runs
from tercet.graph._scheduling.graph_state import (
    GraphState,
    NodeOutcome,
    Stage,
    StateChange,
    is_plain,
)
from tercet.graph._scheduling.independent import fold_order
from tercet.graph._threads.previews import preview_notes, previews_in
from tercet.graph._threads.restarts import Restarter
from tercet.graph._types import InvalidUpdateError, Values

#: The channel on which a live turn gets `Request`s.
CONTROL = "__graph__"
_NEXT_REQUEST = Wait(CONTROL, None, [Messages(CONTROL)])


class Restart(TypedDict):
    """Where a turn was when it restarted."""

    #: The position, and the entry at which the run had started or restarted before that.
    at: str
    start: int
    #: The number of its latest checkpoint.
    step: int
    underway: Underway
    #: By call id, the key of each called graph that is to go on. See `paused_calls.py`.
    calls: NotRequired[dict[str, str]]


class Turn(TypedDict, total=False):
    #: "run:step" for a checkpoint, or "run@seq" for all that a run had done by an entry.
    after: str
    restart: Restart
    #: In place of `restart`, version 0.1 stored the whole `GraphState`.
    snapshot: dict[str, Any]
    rules: RunOptions
    metadata: dict[str, Any]
    #: Part of its node runs' keys, and so of its interrupts' ids. Each input has a new one, because
    #: the numbers of node runs recur after a rollback, a fork or the thread's deletion.
    salt: str
    #: New input, and the plain edges from `START` if it has no router.
    input: list[Values]
    entry: list[str]
    #: Or what to do before going on with the live nodes: mark a fork, and apply a `Command`.
    fork: bool
    command: NodeOutcome
    #: Or the notes of edits, after which the run ends with no node run. Version 0.1 stored `edit`.
    notes: list[list[Any]]
    edit: Edit
    #: With no input and no fork: the node runs whose subgraphs start afresh. The others go on.
    afresh: list[int]
    #: Likewise: what its unfinished nodes have been answered. See `GraphRunner.earlier_answers`.
    answers: dict[str, list[Any]]


#: The keys of a `Turn` that a restart does not pass on.
_DONE_AT_START = frozenset({"snapshot", "input", "entry", "fork", "command", "edit", "afresh"})


def is_subgraph_checkpoint(position: object) -> bool:
    return re.search(r"@\d+\.\d+$", str(position)) is not None


def keeps_subgraphs(turn: Turn) -> bool:
    """Whether the unfinished subgraphs go on from where they were, rather than start afresh."""
    if turn.keys() & {"input", "snapshot", "edit"}:
        return False
    if "afresh" in turn:
        return True
    if notes := turn.get("notes"):
        # A note of the outermost graph starts with a change, and any other with a path.
        return type(notes[0][0]) is not list
    return not turn.keys() & {"fork", "command"} or is_subgraph_checkpoint(turn.get("after"))


class Request(TypedDict, total=False):
    """Either a new call that continues the turn, or an edit to be acknowledged under its token."""

    rules: RunOptions
    again: bool
    command: NodeOutcome
    #: The edits of each step. Version 0.1 sent one `edit`.
    edits: list[list[Edit]]
    edit: Edit
    hold: bool
    path: list[int]
    token: str


@frozen
class LoadedTurn:
    """A `Turn`, with the graph state that it starts from. This is never stored."""

    turn: Turn
    key: str
    call: GraphCall
    graph_state: GraphState
    progress: dict[int, Progress]
    #: A change to note first: a snapshot of what the turn starts from, or that it is too large.
    snapshot: StateChange | None
    #: To call with the turn's runner, and the path and the changes of each note.
    on_note: Callable[[GraphRunner, tuple[int, ...], list[StateChange]], None]
    memory: Memory
    checkpoint_id: str | None
    #: What a reader knows of the thread before the turn, as a `ThreadState`.
    base: Any
    #: `paused_calls.plan_restart`, and whether a called graph makes such a restart due.
    plan_restart: Callable[..., tuple[Underway, dict[str, str], list[str], set[str]] | None]
    has_long_call: bool


class TurnRunner(JournaledRunner):
    """Also journals each state change as a note, and restarts the turn from time to time."""

    is_thread = True

    def __init__(self, loaded: LoadedTurn) -> None:
        self.restarter = Restarter(self._restart)
        self.on_note: Callable[[tuple[int, ...], list[StateChange]], None] | None = None
        context = cast(WorkflowContext, current("A graph"))
        self._turn, self._graph_state = loaded.turn, loaded.graph_state
        self._machine, self.run_id = context.machine, context.shared.run_id
        #: The number and the id of the checkpoint that it starts from.
        self._first = loaded.graph_state.step, loaded.checkpoint_id or ""
        self._start = self._machine.entry.seq - 1
        self._at_checkpoint = self._offers_previews = False
        self.loaded = loaded
        #: Whether none of the turn has been replayed, and when it made its latest checkpoint.
        self.is_new, self.checkpoint_at = self.is_live, 0.0

    @property
    def is_live(self) -> bool:
        return self._machine.is_live

    def execute(
        self, node: Node, node_context: NodeContext, slots: Limit | None
    ) -> Awaitable[NodeOutcome]:
        step, (first_step, first_id) = self._graph_state.step, self._first
        node_context.checkpoint_id = first_id if step == first_step else f"{self.run_id}:{step}"
        return self.restarter.execute(
            node_context, functools.partial(super().execute, node, node_context, slots)
        )

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        machine = self._machine
        self._at_checkpoint = not path and changes[-1] == ["mark"]
        if self._at_checkpoint:
            self.checkpoint_at = machine.entry.at
        if not is_plain(changes):
            note([*path, *changes])
        elif machine.is_live:
            machine.entry.notes.append([*path, *changes])
        if self.on_note is not None:
            self.on_note(path, changes)

    def taking_requests(self) -> contextlib.AbstractContextManager[None]:
        return self._machine.listening(_NEXT_REQUEST, self._take_request)

    def _take_request(self, entry: Entry) -> bool:
        runner = self.restarter.runner
        if entry.kind is Kind.RAISED:
            raise self._machine.stop(cast(Exception, codec.load_error(entry.data)))
        try:
            request: Request = codec.load(Received(*entry.data).results[0][0], exact=True)
        except CodecError as error:
            problem = cannot_read(current("A graph"), f"the wait for {CONTROL}", entry, error)
            raise self._machine.stop(problem) from None
        refusal = []
        try:
            _apply_request(runner, request)
        except InvalidUpdateError as error:
            refusal = [str(error)]
        except Exception as error:
            runner.abort(error)
            return False
        if "token" in request:
            note([["ack", request["token"], *refusal]])
        return True

    def count(self, change: int) -> None:
        # Only a graph with several branches leaves updates unfolded.
        self.offer_previews()

    def offer_previews(self) -> None:
        if not self._offers_previews:
            self._offers_previews = True
            notes = functools.partial(preview_notes, self.restarter.runner)
            current("A graph").shared.offer_notes(notes)

    async def _restart(self, underway: Underway) -> None:
        turn = self._restarted(self._machine.entry.seq, underway)
        await restart(None, {"turn": turn}, keep_history=True)

    def _restarted(self, seq: int, underway: Underway) -> dict[str, Any]:
        """The `Turn` that goes on from this entry."""
        runner = self.restarter.runner
        turn: dict[str, Any] = {k: v for k, v in self._turn.items() if k not in _DONE_AT_START}
        turn["rules"] = runner.scheduler.run_options
        turn["restart"] = Restart(
            at=f"{self.run_id}@{seq}",
            start=self._start,
            step=runner.graph_state.step,
            underway=underway,
        )
        return turn

    def restart_at_load(
        self, shared: Shared, seq: int, workflows: Mapping[str, list[Entry]]
    ) -> tuple[list[Any], list[str], set[str]] | None:
        """See `Shared.restart_at_load`."""
        restarter = self.restarter
        if restarter.is_trying or not (self.loaded.has_long_call or restarter.is_overdue):
            return None
        if (plan := self.loaded.plan_restart(restarter.runner, shared, workflows)) is None:
            return None
        underway, calls, scopes, without_entries = plan
        turn = self._restarted(seq, underway)
        turn["restart"]["calls"] = calls
        return [None, {"turn": turn}], scopes, without_entries

    def between_steps(self, runner: GraphRunner, outcome: NodeOutcome) -> Awaitable[None] | None:
        """Replay the choice that version 0.1 made to restart with a snapshot as the argument."""
        if self._machine.is_live or runner.branches > 1 or not self._at_checkpoint:
            return None
        if not marked(f"snapshot {runner.graph_state.step}"):
            return None
        turn = Turn(snapshot=runner.graph_state.dump(), rules=runner.scheduler.run_options)
        turn["metadata"] = self._turn.get("metadata", {})
        if "after" in self._turn:
            turn["after"] = self._turn["after"]
        return restart(None, {"turn": turn}, keep_history=True)


def note_snapshot(snapshot: StateChange) -> None:
    try:
        note([snapshot])
    except (CodecError, LimitExceeded):
        # A reducer may make a value that cannot be stored, from updates that can.
        note([["weighed"]])


async def run_turn(graph: Graph, loaded: LoadedTurn) -> None:
    turn, graph_state = loaded.turn, loaded.graph_state
    node_runner = TurnRunner(loaded)
    if loaded.snapshot is not None and node_runner.is_live:
        note_snapshot(loaded.snapshot)
    if "notes" in turn:
        for each in turn["notes"]:
            note(each)
        return
    graph_state.log = []
    underway = turn["restart"]["underway"] if "restart" in turn else None
    if underway is not None:
        restore_node_runs(graph_state, underway)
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
    runner.entry = turn.get("entry")
    scheduler = runner.scheduler
    if edit := turn.get("edit"):
        runner.decide(scheduler.update, [edit], True)
        return
    if not turn.keys() & {"input", "snapshot", "restart"}:
        scheduler.renew(scheduler.run_options)
    if "command" in turn:
        runner.decide(scheduler.command, turn["command"])
        # Only its effect on the graph state is wanted, since a new runner starts from that state.
        for node_run in graph_state.unfinished():
            node_run.stage = min(node_run.stage, Stage.READY)
        runner = GraphRunner(
            graph, graph_state, scheduler.run_options, loaded.call, node_runner, loaded.key
        )
        runner.scheduler.renew(scheduler.run_options)

    runner.progress, runner.place = loaded.progress, Place(loaded.key, (), loaded.memory)
    node_runner.restarter.runner = runner
    if "answers" in turn:
        runner.earlier_answers.update(turn["answers"])
    node_runner.on_note = functools.partial(loaded.on_note, runner)
    if len(graph_state.node_runs) > 1 or loaded.progress:
        node_runner.offer_previews()
    if not node_runner.is_new:
        runner.previews = previews_in(current("A graph").shared.noted)
        graph_state.preview = runner.previews.get((), graph_state.preview)
        current("A graph").shared.offer_restart(node_runner.restart_at_load)
    loaded.call.runners[:] = [runner]
    try:
        refuse_parent(await runner.run(underway, node_runner.taking_requests()))
    finally:
        # A turn that has been cancelled ends as such, however its last node has ended.
        await trio.lowlevel.checkpoint_if_cancelled()


def _apply_request(runner: GraphRunner, request: Request) -> None:
    for number in request.get("path", ()):
        if number not in runner.children:
            raise InvalidUpdateError("That subgraph is no longer running.")
        runner = runner.children[number]
    scheduler = runner.scheduler
    if steps := [[request["edit"]]] if "edit" in request else request.get("edits"):
        for edits in steps:
            runner.launch(runner.decide(scheduler.update, edits, request["hold"]), keep=False)
        return
    started = runner.decide(scheduler.command, request["command"]) if "command" in request else []
    note([["renew", request["rules"]]])
    runner.resume(request["rules"], request["again"])
    runner.launch(started, keep=False)
