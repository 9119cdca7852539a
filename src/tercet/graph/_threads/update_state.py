"""`update_state`: an edit is a turn of its own, or a request to the current turn."""

from __future__ import annotations

from typing import Any

import attrs

from tercet._engine.extension import TreeStatus
from tercet._errors import UsageError
from tercet.graph._execution.journaled import task_of
from tercet.graph._execution.node import add_edges, interpret
from tercet.graph._execution.node_context import Scope
from tercet.graph._model.definition import Body
from tercet.graph._scheduling.graph_state import Outcome, Stage
from tercet.graph._threads.apply_changes import ThreadState
from tercet.graph._threads.busy import busy_error, read_status
from tercet.graph._threads.snapshots import GraphView, current_values
from tercet.graph._threads.stored import Position
from tercet.graph._threads.thread import Thread
from tercet.graph._threads.turn import Edit, Request
from tercet.graph._types import (
    END,
    START,
    InvalidUpdateError,
    Values,
    nearest,
)
from tercet.stores._protocol import ENDED, Status


def check_updates(thread: Thread, body: Body, outcome: Outcome, values: Values) -> None:
    updates = outcome.get("updates", [])
    if updates:
        if body.schema.needs_stamp(updates):
            outcome["stamp"] = thread.stamp()
        after = body.schema.fold(values, updates, "the update", outcome.get("stamp"))
        body.schema.check_written(after, updates, "The update")


async def update_state(thread: Thread, values: Any, as_node: str | None) -> dict[str, Any]:
    namespace = thread.call.config["configurable"].get("checkpoint_ns") or ""
    while True:
        position = await (thread.latest() if namespace else thread.locate())
        view = GraphView(thread.graph, position.thread_state, thread.id, thread.key).find(namespace)
        if view is None or (namespace and not position.live):
            raise UsageError(f"The subgraph {namespace!r} is no longer running.")
        status, busy = None, False
        if position.live:
            status, busy = await read_status(thread, position.live[0])
            if position.is_fork and (busy or position.live[1:]):
                raise busy_error(thread, position.live[0], len(position.live) - 1)
        edit = await _edit(thread, view, values, as_node, busy)
        thread.check_storable(edit["outcome"].get("updates", []))
        if status is not None and (position.is_fork or status.rows[0].status is Status.HELD):
            await thread.cancel(status.rows[0], superseded=True)
            continue
        async with thread.executing_quietly(runs_tasks=False):
            if status is None:
                edited = await _start_edit(thread, position, edit)
            else:
                edited = await _send_edit(thread, status, view, edit, busy)
        if edited is not None:
            after = GraphView(thread.graph, edited, thread.id, thread.key)
            after = after.find(namespace) or after
            return after.config(after.thread_state.checkpoint_id)


async def _start_edit(thread: Thread, position: Position, edit: Edit) -> ThreadState | None:
    run = await thread.start(position.head, thread.turn(position.after, edit=edit), "sync")
    if run is None:
        return None
    await thread.series.run(run).result()
    return (await thread.series.read(thread.reader.latest, run))[1]


async def _send_edit(
    thread: Thread, status: TreeStatus, view: GraphView, edit: Edit, busy: bool
) -> ThreadState | None:
    """The thread's state once its current turn has seen the edit. None if the turn ended first."""
    series, row = thread.series, status.rows[0]
    token = series.token(6)
    request = Request(edit=edit, hold=not busy, path=list(view.path), token=token)
    if row.status in ENDED or not await thread.request(status, request, {}):
        return None
    with series.watching(row) as next_commit:
        while True:
            row, thread_state = await series.read(thread.reader.latest, row)
            if token in thread_state.acks:
                if thread_state.acks[token]:
                    raise InvalidUpdateError(*thread_state.acks[token])
                return thread_state
            if row.status in ENDED:
                return None
            if row.status is Status.HELD:
                await series.run(row).result()
            await series.take_up(TreeStatus([row], [], False))
            await next_commit()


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
    check_updates(thread, body, outcome, state)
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
