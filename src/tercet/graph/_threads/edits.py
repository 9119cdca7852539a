"""Turning the arguments of `update_state` into checked edits, before anything is stored.

The edits are tried on a copy of the graph's state. That finds whatever is wrong with them, and
gives the notes that a turn of their own has to make.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from tercet._errors import InvalidArgument
from tercet.graph._execution.journaled import task_of
from tercet.graph._execution.node import add_edges, interpret, new_id, read_input, with_defaults
from tercet.graph._execution.node_context import NodeContext, task_id
from tercet.graph._model.definition import NodeSpec
from tercet.graph._scheduling.base import Edit
from tercet.graph._scheduling.graph_state import NodeOutcome, NodeRun, Stage, StateChange
from tercet.graph._scheduling.independent import Independent
from tercet.graph._scheduling.superstep import Superstep
from tercet.graph._threads.snapshots import GraphView, current_values
from tercet.graph._threads.thread import Thread
from tercet.graph._types import END, START, InvalidUpdateError, StateUpdate, Values, nearest

#: In place of a node's name: give the graph new input, or copy the checkpoint.
_INPUT, _COPY = "__input__", "__copy__"


@attrs.frozen
class Plan:
    #: The edits of each step, for a live turn. None if a step does what only a new turn can.
    edits: list[list[Edit]] | None
    notes: list[list[Any]]


def checked_steps(supersteps: Sequence[Sequence[Any]]) -> list[list[StateUpdate]]:
    """The argument of `bulk_update_state`, with the updates that follow a copy as a step."""
    if not supersteps:
        raise InvalidArgument("No supersteps provided: give a list of lists of StateUpdate.")
    steps = []
    for step in supersteps:
        if not step:
            raise InvalidArgument("No updates provided: each superstep needs a StateUpdate.")
        if not all(isinstance(each, (tuple, list)) and 0 < len(each) < 4 for each in step):
            raise InvalidUpdateError(
                "Each superstep is a list of StateUpdate, or of (values, as_node) tuples."
            )
        updates = [StateUpdate(*each) for each in step]
        if updates[1:] and any(each.as_node in (None, END, _INPUT, _COPY) for each in updates):
            raise InvalidUpdateError(
                "Each of several updates in one superstep needs the name of a node as its as_node."
            )
        steps.append(updates)
        if updates[0].as_node == _COPY and updates[0].values:
            steps += checked_steps([updates[0].values])
    return steps


async def plan_edits(
    thread: Thread, view: GraphView, steps: Sequence[Sequence[StateUpdate]], busy: bool
) -> Plan:
    view = attrs.evolve(view, thread_state=view.thread_state.copy())
    graph, graph_state = view.graph, view.thread_state.graph_state
    planned: list[list[Edit]] = []
    notes: list[list[Any]] = []
    for updates in steps:
        log: list[StateChange] = []
        graph_state.log = log
        # A new turn closes the interrupts that were open.
        for node_run in graph_state.unfinished() if view.namespace else ():
            if node_run.question is not None:
                graph_state.answered(node_run)
        if updates[0].as_node == _COPY:
            if view.thread_state.checkpoint_info is None and not notes:
                raise InvalidUpdateError(f"Thread {thread.id!r} has no checkpoint to copy.")
            graph_state.checkpoint("fork")
            log[-1] = ["copy"]
        elif updates[0].as_node == _INPUT:
            if view.namespace:
                raise InvalidUpdateError("Only the outermost graph can be given new input.")
            given = read_input(graph.schema, updates[0].values, graph_state.values)
            thread.check_storable(given)
            graph_state.begin(given, keep_barriers=graph.superstep)
            log[-1].append(given)
            graph_state.checkpoint("input")
        else:
            planned.append([await _edit(thread, view, update, busy) for update in updates])
            _refuse_clashes(view, planned[-1])
            scheduler = (Superstep if graph.superstep else Independent)(graph, graph_state, {})
            scheduler.update(planned[-1], True)
        notes.append([*view.path, *log])
    return Plan(planned if len(planned) == len(steps) else None, notes)


def _refuse_clashes(view: GraphView, edits: Sequence[Edit]) -> None:
    schema = view.graph.schema
    writers: dict[str, Edit] = {}
    for edit in edits:
        for update in edit["outcome"].get("updates", ()):
            for key, value in update.items():
                if writers.setdefault(key, edit) is not edit and not schema.folds(key, value):
                    raise InvalidUpdateError(
                        f"At key {key!r}: two updates in one superstep write to it, and it can "
                        "receive only one value."
                    )


def check_updates(thread: Thread, spec: NodeSpec, outcome: NodeOutcome, values: Values) -> None:
    updates = outcome.get("updates", [])
    if updates:
        updates = outcome["updates"] = with_defaults(spec.schema, values, updates, new_id, False)
        if spec.schema.needs_stamp(updates):
            outcome["stamp"] = thread.stamp()
        after = spec.schema.fold(values, updates, "the update", outcome.get("stamp"))
        spec.schema.check_written(after, updates, "The update")


async def _edit(thread: Thread, view: GraphView, update: StateUpdate, busy: bool) -> Edit:
    """The update as a node's outcome. That node's routers run here, on the updated state."""
    graph, graph_state = view.graph, view.thread_state.graph_state
    values, as_node, task = update.values, update.as_node, None
    if update.task_id is not None:
        task = _node_run_of(view, update)
        as_node = task.node
    guessed = as_node is None and bool(graph_state.last)
    if as_node is None:
        as_node = _guess_node(view, busy)
    elif as_node not in graph.nodes and as_node != END:
        hint = nearest(as_node, list(graph.nodes)[1:])
        raise InvalidUpdateError(f"as_node names the unknown node {as_node!r}. {hint}")
    node = graph.node("" if as_node == END else as_node)
    spec = attrs.evolve(node.spec, callee=None, nodes=graph.nodes[START].spec.nodes)
    state = (
        graph_state.values if graph.superstep and as_node else current_values(graph, graph_state)
    )
    outcome = interpret(attrs.evolve(spec, name=""), values, {}, None)
    check_updates(thread, spec, outcome, state)
    updates = outcome.get("updates", [])
    thread.check_storable(updates)
    edit = Edit(node=as_node, outcome=outcome, guessed=guessed)
    if task is not None:
        edit["task"] = task.id
    if not spec.routers:
        add_edges(outcome, spec)
        return edit
    node_context = NodeContext(
        spec, thread.call, view.key, 0, graph_state.step + 1, state, True, None, updates
    )
    node_context.stamp = outcome.get("stamp")
    routed = await task_of(attrs.evolve(node, spec=spec, tasks={}))._run_bare((node_context,), {})
    if "interrupt" in routed:
        raise InvalidUpdateError(f"The router of {as_node!r} called interrupt() in update_state.")
    outcome["goto"] = [*outcome.get("goto", ()), *routed.get("goto", ())]
    return edit


def _node_run_of(view: GraphView, update: StateUpdate) -> NodeRun:
    for node_run in view.thread_state.graph_state.unfinished():
        is_named = update.as_node in (None, node_run.node)
        if is_named and task_id(f"{view.key}/{node_run.id}") == update.task_id:
            return node_run
    whose = "" if update.as_node is None else f" of node {update.as_node!r}"
    raise InvalidUpdateError(f"There is no unfinished task{whose} with the id {update.task_id!r}.")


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
        len(graph_state.last) == 1 and graph.node(graph_state.last[0]).spec.routers and not finished
    )
    return graph_state.last[0] if rerouted else ""
