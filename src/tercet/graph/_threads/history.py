"""`get_state` and `get_state_history`. Both block, and neither needs an engine."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from tercet._engine.extension import tree_of
from tercet.graph._execution.config import merge_configs
from tercet.graph._threads.interrupts import interrupts_of
from tercet.graph._threads.snapshots import empty_snapshot
from tercet.graph._threads.stored import StoredThread
from tercet.graph._threads.subgraph_history import Past, subgraph_checkpoints, subgraph_history
from tercet.graph._threads.turn import is_subgraph_checkpoint
from tercet.graph._types import Config, StateSnapshot


def state_of(thread: StoredThread, subgraphs: bool) -> StateSnapshot:
    if thread.checkpoint_id is not None:
        return _past_snapshot(thread, _checkpoint(thread, thread.checkpoint_id), subgraphs)
    return _latest(thread, thread.namespace, subgraphs)


def _latest(thread: StoredThread, namespace: str, subgraphs: bool) -> StateSnapshot:
    position = thread.latest()
    root = thread.view(position.thread_state)
    if not namespace:
        interrupts = []
        if position.live:
            interrupts = interrupts_of(tree_of(thread.store, position.live[0], time.time()))
        return root.snapshot(interrupts, subgraphs=subgraphs)
    if (live := root.find(namespace)) is not None:
        return live.snapshot(subgraphs=subgraphs)
    if (last := next(_checkpoints(thread, namespace), None)) is not None:
        return _past_snapshot(thread, last, subgraphs)
    empty = empty_snapshot({"configurable": {"thread_id": thread.id, "checkpoint_ns": namespace}})
    if log := position.thread_state.log_at(namespace):
        # The integration is built on this package, and needs LangGraph.
        memory = import_module("tercet.integrations.langgraph._memory")
        return empty._replace(values=memory.state_in(log))
    return empty


def _past_snapshot(thread: StoredThread, past: Past, subgraphs: bool = False) -> StateSnapshot:
    view, node_results = past
    snapshot = view.snapshot(node_results=node_results)
    if not subgraphs:
        return snapshot
    tasks = [
        task._replace(state=_latest(thread, task.state["configurable"]["checkpoint_ns"], True))
        if task.state
        else task
        for task in snapshot.tasks
    ]
    return snapshot._replace(tasks=tuple(tasks))


def _checkpoint(thread: StoredThread, wanted: object) -> Past:
    reader = thread.reader
    if not is_subgraph_checkpoint(wanted):
        checkpoint = reader.checkpoint(wanted)
        return thread.view(checkpoint.thread_state), checkpoint.node_results
    run = reader.run_of(wanted)
    view = thread.view(reader.at(str(wanted))).find("", wanted)
    for past in subgraph_checkpoints(thread, view.namespace, [run]) if view else ():
        if past[0].thread_state.checkpoint_id == wanted:
            return past
    raise reader.unknown(str(wanted))


def _checkpoints(thread: StoredThread, namespace: str) -> Iterator[Past]:
    """Those of the thread's own graph or of a subgraph, newest first."""
    if namespace:
        return subgraph_history(thread, namespace)
    pages = thread.reader.history()
    return ((thread.view(each.thread_state), each.node_results) for page in pages for each in page)


def history(
    thread: StoredThread,
    filter: Mapping[str, Any] | None = None,
    before: Config | None = None,
    limit: int | None = None,
) -> list[StateSnapshot]:
    if thread.checkpoint_id is not None:
        return [_past_snapshot(thread, _checkpoint(thread, thread.checkpoint_id))]
    skip_to = merge_configs(before)["configurable"].get("checkpoint_id")
    found: list[StateSnapshot] = []
    checkpoints = _checkpoints(thread, thread.namespace)
    while len(found) != limit and (past := next(checkpoints, None)) is not None:
        if skip_to is not None:
            skip_to = None if past[0].thread_state.checkpoint_id == skip_to else skip_to
            continue
        snapshot = _past_snapshot(thread, past)
        if (filter or {}).items() <= (snapshot.metadata or {}).items():
            found.append(snapshot)
    return found
