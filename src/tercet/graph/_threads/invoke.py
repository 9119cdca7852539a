"""`invoke` and `update_state` on a thread: choosing between a new turn and the live one."""

from __future__ import annotations

import functools
from typing import Any, cast

import attrs

from tercet._engine.extension import TreeStatus
from tercet._errors import InvalidArgument, UnknownName, UsageError
from tercet.graph._execution.chunks import Reporter
from tercet.graph._execution.graph_runner import root_of
from tercet.graph._execution.journaled import task_of
from tercet.graph._execution.node import add_edges, interpret, read_input
from tercet.graph._execution.node_context import Scope
from tercet.graph._model.copy_on_read import ATOMS
from tercet.graph._model.definition import Body
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._scheduling.graph_state import Outcome, Stage
from tercet.graph._threads.apply_changes import ThreadState
from tercet.graph._threads.interrupts import (
    by_interrupt_id,
    interrupts_of,
    is_breakpoint,
    match_answers,
    warn_unused,
)
from tercet.graph._threads.snapshots import GraphView, current_values, in_order
from tercet.graph._threads.thread import Thread
from tercet.graph._threads.turn import Edit, Request, Turn
from tercet.graph._types import (
    END,
    START,
    UNSET,
    Command,
    Interrupt,
    InvalidUpdateError,
    Values,
    nearest,
)
from tercet.stores._protocol import ENDED, RunRow, Status


@attrs.frozen
class _Position:
    """The point in a thread that a call continues from."""

    head: RunRow | None
    thread_state: ThreadState
    #: The position, in the form of `Turn.after`.
    after: str | None
    #: Whether it is an older checkpoint than the head's.
    is_fork: bool = False

    @property
    def live(self) -> RunRow | None:
        return self.head if self.head is not None and self.head.status not in ENDED else None


async def _locate(thread: Thread) -> _Position:
    head, thread_state = await thread.head()
    wanted = thread.call.config["configurable"].get("checkpoint_id")
    if wanted is None or wanted == thread_state.checkpoint_id:
        return _Position(head, thread_state, thread_state.position)
    return _Position(head, await thread.series.read(thread.reader.at, str(wanted)), wanted, True)


def _turn(thread: Thread, position: _Position, **fields: Any) -> Turn:
    given = thread.call.config.get("metadata", {})
    metadata = {key: value for key, value in given.items() if type(value) in ATOMS}
    turn = {"after": position.after, "metadata": metadata, **fields}
    kept = {key: value for key, value in turn.items() if value or key in ("input", "entry")}
    return cast(Turn, kept)


class Invocation:
    """One call of `invoke` or `stream` on a thread."""

    def __init__(self, thread: Thread, rules: RunOptions, durability: str, on_busy: str) -> None:
        self._thread, self._graph = thread, thread.graph
        self._rules, self._durability, self._on_busy = rules, durability, on_busy
        listener = self._listener = thread.call.listener
        self._reporter = Reporter(listener, thread.graph, (), True) if listener else None
        #: A resume value whose interrupt has to be raised again before it can be answered. Only
        #: node runs with ids below the number may get it.
        self._early_answer: tuple[Any, int] | None = None

    async def run(self, input: Any) -> tuple[Values, list[Interrupt]]:
        """Run until the thread ends or pauses, and return its state and its open interrupts."""
        thread = self._thread
        if thread.call.config["configurable"].get("checkpoint_ns"):
            raise InvalidArgument(
                "tercet does not support invoking a subgraph's checkpoint. Pass the config of the "
                "outermost graph."
            )
        await thread.wait_for_earlier_calls(queue=self._on_busy == "enqueue")
        run: RunRow | None = None
        while run is None:
            position = await _locate(thread)
            if input is not None and not isinstance(input, Command):
                run = await self._begin(position, input)
                continue
            command: Command[Any] = input or Command()
            outcome = self._read_command(position, command)
            if not (
                position.live
                or outcome
                or position.thread_state.graph_state.node_runs
                or position.is_fork
            ):
                if command.resume is not UNSET and not match_answers(command.resume, {}):
                    warn_unused(thread.id)
                self._report_start(position.thread_state)
                return position.thread_state.graph_state.values, []
            run = await self._continue(position, command, outcome)
        return await self._finish(run)

    async def _end_live_turn(self, position: _Position) -> _Position | None:
        """Apply `on_busy` to the live turn, if any. None means: read the position again."""
        thread, live = self._thread, position.live
        if live is None:
            return position
        busy = await thread.is_busy(live)
        if busy and self._on_busy == "reject":
            raise thread.busy_error(live)
        if busy and self._on_busy == "enqueue":
            thread.attach(live)
            await thread.series.wait_settled(live)
            return None
        await thread.cancel(live)
        if not (busy and self._on_busy == "rollback") or position.is_fork:
            return None
        head, thread_state = await thread.head()
        if head is None or head.id != live.id:
            return None
        after = thread_state.turn.get("after")
        return _Position(head, await thread.series.read(thread.reader.at, after), after)

    async def _begin(self, position: _Position, input: Any) -> RunRow | None:
        """Start a turn with new input. None means: read the position again."""
        graph = self._graph
        updates = read_input(graph.schema, input, position.thread_state.graph_state.values)
        self._thread.check_storable(updates)
        cleared = await self._end_live_turn(position)
        if cleared is None:
            return None
        fields: dict[str, Any] = {"input": updates, "rules": self._rules}
        if not (start := graph.nodes[START].body).routers:
            fields["entry"] = add_edges({}, start).get("goto", [])
        turn = _turn(self._thread, cleared, **fields)
        return await self._thread.start(cleared.head, turn, self._durability)

    def _read_command(self, position: _Position, command: Command[Any]) -> Outcome:
        graph, graph_state = self._graph, position.thread_state.graph_state
        if command.graph is not None or command.finish:
            raise InvalidUpdateError("Only a node's Command can have `graph` or `finish`.")
        body = attrs.evolve(graph.nodes[START].body, name="")
        outcome = interpret(body, command, {}, None)
        if position.thread_state.checkpoint_info is None and not outcome and position.live is None:
            raise InvalidUpdateError(
                f"Thread {self._thread.id!r} has nothing to continue. Start it with a dict of "
                "state keys as the input."
            )
        _check_updates(self._thread, body, outcome, current_values(graph, graph_state))
        for node_run in graph_state.unfinished():
            if node_run.node not in graph.nodes:
                raise UnknownName(graph.lost(node_run.node))
        return outcome

    async def _continue(
        self, position: _Position, command: Command[Any], outcome: Outcome
    ) -> RunRow | None:
        thread, head, thread_state = self._thread, position.head, position.thread_state
        if head is not None and not position.is_fork:
            can_retry = head.status is Status.FAILED and not thread_state.stuck and not outcome
            if head.status is Status.HELD or can_retry:
                if head.status is Status.HELD:
                    match_answers(command.resume, by_interrupt_id(await thread.series.status(head)))
                if await thread.series.retry(head):
                    return None
            elif position.live:
                return await self._resume(head, thread_state, command, outcome)
        cleared = await self._end_live_turn(position)
        if cleared is None:
            return None
        self._keep_early_answer(command.resume, thread_state)
        turn = _turn(thread, cleared, rules=self._rules, fork=position.is_fork, command=outcome)
        self._report_start(thread_state)
        return await thread.start(cleared.head, turn, self._durability)

    async def _resume(
        self, head: RunRow, thread_state: ThreadState, command: Command[Any], outcome: Outcome
    ) -> RunRow | None:
        thread = self._thread
        status = await thread.series.status(head)
        stops = [each for each in status.questions if is_breakpoint(each)]
        if stops and len(stops) == len(status.questions):
            answers = {}
            self._keep_early_answer(command.resume, thread_state)
        else:
            answers = match_answers(command.resume, by_interrupt_id(status))
            if command.resume is not UNSET and not answers:
                warn_unused(thread.id)
        request = Request(rules=self._rules, again=command.resume is UNSET)
        if outcome:
            request["command"] = outcome
        if not await thread.request(status, request, dict.fromkeys(stops) | answers):
            return None
        self._report_start(thread_state)
        thread.attach(head)
        return head

    def _keep_early_answer(self, resume: Any, thread_state: ThreadState) -> None:
        if resume is not UNSET:
            self._early_answer = resume, thread_state.graph_state.next_id
            if self._listener is not None:
                self._listener.has_answer = True

    def _report_start(self, thread_state: ThreadState) -> None:
        if self._reporter is None:
            return
        graph, graph_state = self._graph, thread_state.graph_state
        self._reporter.values(
            graph_state.values if graph.superstep else current_values(graph, graph_state)
        )
        for node_run in in_order(graph, graph_state.finished()) if graph.superstep else ():
            self._reporter.cached(node_run)

    async def _finish(self, run: RunRow) -> tuple[Values, list[Interrupt]]:
        thread, listener = self._thread, self._listener
        if listener is not None:
            listener.flushed = functools.partial(thread.series.flushed, run)
        try:
            status = await thread.series.wait_settled(run)
            while await self._give_early_answer(status):
                status = await thread.series.wait_settled(run)
        finally:
            if listener is not None:
                listener.flushed, listener.has_answer = None, False
        await thread.raise_failure(status)
        _, thread_state = await thread.series.read(thread.reader.latest, status.rows[0])
        graph_state, interrupts = thread_state.graph_state, interrupts_of(status)
        values = current_values(self._graph, graph_state)
        if self._reporter is not None:
            self._reporter.paused(graph_state, values, interrupts)
        return values, interrupts

    async def _give_early_answer(self, status: TreeStatus) -> bool:
        if self._early_answer is None:
            return False
        (resume, newer), self._early_answer = self._early_answer, None
        if self._listener is not None:
            self._listener.has_answer = False
        asked = {
            id: each for id, each in by_interrupt_id(status).items() if (root_of(id) or 0) < newer
        }
        answers = match_answers(resume, asked)
        request = Request(rules=self._rules, again=False)
        return bool(answers) and await self._thread.request(status, request, answers)


def _check_updates(thread: Thread, body: Body, outcome: Outcome, values: Values) -> None:
    updates = outcome.get("updates", [])
    if updates:
        if body.schema.needs_stamp(updates):
            outcome["stamp"] = thread.stamp()
        after = body.schema.fold(values, updates, "the update", outcome.get("stamp"))
        body.schema.check_written(after, updates, "The update")


async def update_state(thread: Thread, values: Any, as_node: str | None) -> dict[str, Any]:
    await thread.wait_for_earlier_calls(queue=False)
    namespace = thread.call.config["configurable"].get("checkpoint_ns") or ""
    while True:
        if namespace:
            head, thread_state = await thread.head()
            position = _Position(head, thread_state, thread_state.position)
        else:
            position = await _locate(thread)
        view = GraphView(thread.graph, position.thread_state, thread.id, thread.key).find(namespace)
        live = position.live
        if view is None or (namespace and live is None):
            raise UsageError(f"The subgraph {namespace!r} is no longer running.")
        busy = live is not None and await thread.is_busy(live)
        if live is not None and position.is_fork and busy:
            raise thread.busy_error(live)
        edit = await _edit(thread, view, values, as_node, busy)
        thread.check_storable(edit["outcome"].get("updates", []))
        if live is not None and (position.is_fork or live.status is Status.HELD):
            await thread.cancel(live)
            continue
        if live is None:
            edited = await _start_edit(thread, position, edit)
        else:
            edited = await _send_edit(thread, live, view, edit, busy)
        if edited is not None:
            after = GraphView(thread.graph, edited, thread.id, thread.key)
            after = after.find(namespace) or after
            return after.config(after.thread_state.checkpoint_id)


async def _start_edit(thread: Thread, position: _Position, edit: Edit) -> ThreadState | None:
    run = await thread.start(position.head, _turn(thread, position, edit=edit), "sync")
    if run is None:
        return None
    await thread.series.result(run)
    return (await thread.series.read(thread.reader.latest, run))[1]


async def _send_edit(
    thread: Thread, live: RunRow, view: GraphView, edit: Edit, busy: bool
) -> ThreadState | None:
    token = thread.series.token(6)
    request = Request(edit=edit, hold=not busy, path=list(view.path), token=token)
    if not await thread.request(TreeStatus([live], [], False), request, {}):
        return None
    thread_state = await thread.acknowledged(live, token)
    if thread_state is not None and thread_state.acks[token]:
        raise InvalidUpdateError(*thread_state.acks[token])
    return thread_state


async def _edit(
    thread: Thread, view: GraphView, values: Any, as_node: str | None, busy: bool
) -> Edit:
    """The update as a node's outcome. That node's routers run here, on the updated state."""
    graph, graph_state = view.graph, view.thread_state.graph_state
    guessed = as_node is None and bool(graph_state.last)
    if as_node is None:
        as_node = _guess_node(view, busy)
    elif as_node not in graph.nodes and as_node != END:
        hint = nearest(as_node, list(graph.nodes)[1:])
        raise InvalidUpdateError(f"as_node names the unknown node {as_node!r}. {hint}")
    node = graph.node("" if as_node == END else as_node)
    body = attrs.evolve(node.body, callee=None, nodes=graph.nodes[START].body.nodes)
    state = (
        graph_state.values if graph.superstep and as_node else current_values(graph, graph_state)
    )
    outcome = interpret(attrs.evolve(body, name=""), values, {}, None)
    _check_updates(thread, body, outcome, state)
    if not body.routers:
        return Edit(node=as_node, outcome=add_edges(outcome, body), guessed=guessed)
    updates = outcome.get("updates", [])
    scope = Scope(body, thread.call, view.key, 0, graph_state.step + 1, state, True, None, updates)
    scope.stamp = outcome.get("stamp")
    routed = await task_of(attrs.evolve(node, body=body, tasks={}))._run_bare((scope,), {})
    if "interrupt" in routed:
        raise InvalidUpdateError(f"The router of {as_node!r} called interrupt() in update_state.")
    outcome["goto"] = [*outcome.get("goto", ()), *routed.get("goto", ())]
    return Edit(node=as_node, outcome=outcome, guessed=guessed)


def _guess_node(view: GraphView, busy: bool) -> str:
    """The node that an update stands for when the caller names none. Empty to leave the route."""
    graph, graph_state = view.graph, view.thread_state.graph_state
    if busy:
        return ""
    if not graph_state.last:
        return START
    if graph.superstep:
        if len(graph_state.last) > 1:
            raise InvalidUpdateError(
                f"Ambiguous update, specify as_node: one of {graph_state.last}."
            )
        return graph_state.last[0] if graph_state.last[0] in graph.nodes else ""
    # Only a router can change its mind, and only while nothing that it chose has finished.
    finished = any(each.stage is Stage.DONE for each in graph_state.node_runs.values())
    rerouted = (
        len(graph_state.last) == 1 and graph.node(graph_state.last[0]).body.routers and not finished
    )
    return graph_state.last[0] if rerouted else ""
