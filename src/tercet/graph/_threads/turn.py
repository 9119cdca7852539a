"""A turn: the run that carries a thread on from one position, and notes its moves as it goes.

Its stored argument is a small `Turn`, which refers to the position and does not hold the state.
Now and then the run restarts from a snapshot, so that no reader and no recovery has far to go. It
does so only once the journal since the last snapshot outweighs the state several times over. So
snapshots add a fraction to what is stored, and opening a thread costs in proportion to its state.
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
from tercet.graph._model.copy_on_read import weigh
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._scheduling.graph_state import GraphState, Outcome, Stage, StateChange
from tercet.graph._scheduling.independent import fold_order
from tercet.graph._types import InvalidUpdateError, Values

#: The channel on which a live turn gets `Request`s.
CONTROL = "__graph__"
#: The bytes of journal that are too few to bother with a snapshot, and about those of one step.
_LEAST_DEBT = 16_000
_STEP = 250
#: How many times over the journal must outweigh the state.
_RATIO = 4


class Edit(TypedDict):
    """What `update_state` comes to, as the scheduler's `update` takes it."""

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
class Opened:
    """A turn with its position read. This is never stored."""

    turn: Turn
    key: str
    call: GraphCall
    board: GraphState
    #: The bytes of journal since the last snapshot, and how many when the state was last weighed.
    debt: int
    weighed: int
    progress: dict[int, Progress] = attrs.Factory(dict)


class _Host(JournaledRunner):
    is_thread = True

    def __init__(self, opened: Opened) -> None:
        self._turn = opened.turn
        self._debt, self._weighed = opened.debt, opened.weighed
        self._first_step = opened.board.step
        self._marked = False

    def note(self, path: tuple[int, ...], moves: list[StateChange]) -> None:
        self._debt += _STEP
        self._marked = not path and moves[-1] == ["mark"]
        note([*path, *moves])

    def between_steps(self, driver: GraphRunner, outcome: Outcome) -> Awaitable[None] | None:
        board = driver.board
        is_live = self.is_live
        if "updates" in outcome and is_live:
            self._debt += weigh(outcome["updates"])
        if is_live and self._debt < max(_LEAST_DEBT, self._weighed * 3 // 2):
            return None
        # A reader takes a snapshot to be at a checkpoint, which has another before it in this run.
        if driver.branches > 1 or not self._marked or board.step < self._first_step + 2:
            return None
        if any(each.stage in (Stage.HELD, Stage.DONE) for each in board.activations.values()):
            return None
        # The restart would cancel the children that nodes have spawned and left running.
        shared = current("A snapshot").shared
        if is_live and shared.dependants - shared.children.keys():
            return None
        if is_live and weigh(board.dump(), self._debt / _RATIO) > self._debt / _RATIO:
            self._weighed = self._debt
            note([["weighed"]])
            return None
        # The journal records the choice, so a replay does not depend on how things are weighed.
        if not patched(f"snapshot {board.step}"):
            return None
        turn = Turn(snapshot=board.dump(), rules=driver.scheduler.rules)
        turn["metadata"] = self._turn.get("metadata", {})
        if "after" in self._turn:
            turn["after"] = self._turn["after"]
        return restart(None, {"turn": turn}, keep_history=True)


async def run_turn(graph: Graph, opened: Opened) -> None:
    turn, board = opened.turn, opened.board
    host = _Host(opened)
    board.log = []
    if "input" in turn:
        # The caller has seen these. In supersteps, as in LangGraph, an unfinished step is lost.
        if not graph.superstep and (done := sorted(board.finished(), key=fold_order)):
            with contextlib.suppress(InvalidUpdateError):
                board.fold(done, board.folded(done))
        board.begin(turn["input"], keep_barriers=graph.superstep)
        board.checkpoint("input")
    elif turn.get("fork"):
        board.checkpoint("fork")
    driver = GraphRunner(graph, board, turn.get("rules", {}), opened.call, host, opened.key)
    driver.entry, driver.progress = turn.get("entry"), opened.progress
    scheduler = driver.scheduler
    if edit := turn.get("edit"):
        driver.decide(scheduler.update, edit["node"], edit["outcome"], True, edit["guessed"])
        return
    if "input" not in turn and "snapshot" not in turn:
        scheduler.renew(scheduler.rules)
    if "command" in turn:
        driver.decide(scheduler.command, turn["command"])
        # Only its effect on the board is wanted, since the driver takes up everything afresh.
        for activation in board.unfinished():
            activation.stage = min(activation.stage, Stage.READY)
        driver = GraphRunner(graph, board, scheduler.rules, opened.call, host, opened.key)
        driver.scheduler.renew(scheduler.rules)

    failure = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_serve, driver)
        try:
            refuse_parent(await driver.run())
        except Exception as error:
            failure = error
        nursery.cancel_scope.cancel()
    if failure is not None:
        reraise(failure)


async def _serve(driver: GraphRunner) -> None:
    while True:
        request: Request
        (request,) = await wait_for(CONTROL)
        refusal = []
        try:
            _obey(driver, request)
        except InvalidUpdateError as error:
            refusal = [str(error)]
        if "token" in request:
            note([["ack", request["token"], *refusal]])


def _obey(driver: GraphRunner, request: Request) -> None:
    for number in request.get("path", ()):
        if number not in driver.children:
            raise InvalidUpdateError("That subgraph is no longer running.")
        driver = driver.children[number]
    scheduler = driver.scheduler
    if edit := request.get("edit"):
        node, hold = edit["node"], request["hold"]
        started = driver.decide(scheduler.update, node, edit["outcome"], hold, edit["guessed"])
    else:
        started = (
            driver.decide(scheduler.command, request["command"]) if "command" in request else []
        )
        driver.resume(request["rules"], request["again"])
    driver.launch(started, keep=False)
