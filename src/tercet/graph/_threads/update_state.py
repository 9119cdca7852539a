"""`update_state`: an edit is a turn of its own, or a request to the current turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tercet._engine.extension import StoredRun, TreeStatus
from tercet._errors import InvalidArgument
from tercet._journal.commands import root_scope_of
from tercet._journal.entries import Kind
from tercet.graph._execution.journaled import task_key
from tercet.graph._scheduling.base import Edit
from tercet.graph._threads.busy import busy_error, read_status
from tercet.graph._threads.continuing import plan_edit
from tercet.graph._threads.edits import plan_edits
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.stored import Position
from tercet.graph._threads.thread import Thread
from tercet.graph._threads.thread_state import ThreadState
from tercet.graph._threads.turn import Request, is_subgraph_checkpoint
from tercet.graph._types import InvalidUpdateError, StateUpdate
from tercet.stores._protocol import ENDED, Status


async def update_state(thread: Thread, steps: Sequence[Sequence[StateUpdate]]) -> dict[str, Any]:
    """Apply each step's updates as one checkpoint, and return the config of the last."""
    while True:
        position = await thread.locate()
        view = _view_to_edit(thread, position)
        status, busy = None, False
        if position.live:
            status, busy = await read_status(thread, position.live[0])
        plan = await plan_edits(thread, view, steps, busy)
        if status is not None:
            # The current turn cannot be edited from outside where a node's own code is in between.
            needs_turn = position.is_fork or plan.edits is None or view.is_in_call
            if needs_turn and (busy or position.live[1:]):
                raise busy_error(thread, position.live[0], len(position.live) - 1)
            if view.is_in_call and not position.is_fork:
                await thread.series.read(_refuse_to_repeat_tasks, thread, position, view)
            if needs_turn or status.rows[0].status is Status.HELD:
                await thread.cancel(status.rows[0], superseded=True)
                continue
        async with thread.executing_quietly(runs_tasks=False):
            if status is None:
                edited = await _start_edit(thread, position, plan.notes)
            else:
                edited = await _send_edit(thread, status, view, plan.edits or [], busy)
        if edited is not None:
            root = thread.stored.view(edited)
            after = next((each for each in root.tree() if each.key == view.key), root)
            return after.config(after.thread_state.checkpoint_id)


def _view_to_edit(thread: Thread, position: Position) -> GraphView:
    namespace, wanted = thread.stored.namespace, thread.stored.checkpoint_id
    root = thread.stored.view(position.thread_state)
    view = root.find(namespace, wanted if is_subgraph_checkpoint(wanted) else None)
    node = root.graph.nodes.get(namespace)
    if view is None and node and node.spec.callee and node.spec.callee.is_langgraph:
        raise InvalidUpdateError(
            f"The subgraph {namespace!r} is a LangGraph graph, whose own state tercet cannot "
            "edit. Give the parent's state that key too, and edit it there: the graph gets it "
            "as input on its next turn. Or build the subgraph with tercet's StateGraph."
        )
    if view is None:
        raise InvalidArgument(
            f"The subgraph {namespace!r} is not running. To fork the thread from a time when it "
            "was, pass the config of one of its checkpoints."
        )
    if view.is_guess:
        raise InvalidArgument(
            f"Cannot tell which of several graphs named {view.graph.name!r} ran as {namespace!r}. "
            "Give each its own name, with compile(name=...)."
        )
    return view


def _refuse_to_repeat_tasks(thread: Thread, position: Position, view: GraphView) -> None:
    """A new turn would not know of the tasks that the unfinished nodes have called."""
    root = thread.stored.view(position.thread_state)
    unfinished = {
        root_scope_of(task_key(f"{each.key}/{node_run.id}"))
        for each in root.tree()
        for node_run in each.thread_state.graph_state.unfinished()
    }
    for entry in StoredRun.read(thread.series.store, position.live[0].id, whole=False).entries:
        callers = [part for part in entry.call.split("/")[:-1] if part.startswith("@")]
        is_effect = entry.kind is Kind.CALLED and entry.calls[0].kind not in ("workflow", "ask")
        if is_effect and callers and callers[-1] in unfinished:
            raise InvalidUpdateError(
                f"Editing the subgraph {view.namespace!r} would repeat the call of "
                f"{entry.calls[0].name!r} that an unfinished node has made. Resume the thread "
                "instead, or add the subgraph as a node, which can be edited in place."
            )


async def _start_edit(
    thread: Thread, position: Position, notes: list[list[Any]]
) -> ThreadState | None:
    turn = thread.turn(position, notes=notes)
    if not (position.is_fork or thread.stored.namespace):
        root = thread.stored.view(position.thread_state)
        await thread.series.read(plan_edit, thread.reader, root, turn)
    run = await thread.start(position.head, turn, "sync")
    if run is None:
        return None
    await thread.series.run(run).result()
    return (await thread.series.read(thread.reader.latest, run))[1]


async def _send_edit(
    thread: Thread, status: TreeStatus, view: GraphView, edits: list[list[Edit]], busy: bool
) -> ThreadState | None:
    """The thread's state once its current turn has seen the edit. None if the turn ended first."""
    series, row = thread.series, status.rows[0]
    token = series.token(6)
    request = Request(edits=edits, hold=not busy, path=list(view.path), token=token)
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
