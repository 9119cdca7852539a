"""`get_state` and `get_state_history`. Both block, and neither needs an engine."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from tercet._engine.extension import read_tree
from tercet._errors import InvalidArgument, UsageError
from tercet.graph._execution.config import merge_configs
from tercet.graph._threads.apply_changes import Checkpoint
from tercet.graph._threads.interrupts import interrupts_of
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.stored import StoredThread
from tercet.graph._types import Config, StateSnapshot


def _snapshot(
    thread: StoredThread, checkpoint: Checkpoint, subgraphs: bool = False
) -> StateSnapshot:
    view = GraphView(thread.graph, checkpoint.thread_state, thread.id, thread.key)
    return view.snapshot(node_results=checkpoint.node_results, subgraphs=subgraphs)


def state_of(thread: StoredThread, subgraphs: bool) -> StateSnapshot:
    configurable = thread.config["configurable"]
    namespace, wanted = configurable.get("checkpoint_ns"), configurable.get("checkpoint_id")
    if wanted is not None and not namespace:
        return _snapshot(thread, thread.reader.checkpoint(wanted), subgraphs)
    position = thread.latest()
    view = GraphView(thread.graph, position.thread_state, thread.id, thread.key)
    if not namespace:
        interrupts = []
        if position.live:
            interrupts = interrupts_of(read_tree(thread.store, position.live[0].id, time.time()))
        return view.snapshot(interrupts, subgraphs=subgraphs)
    if (inner := view.find(namespace)) is None:
        raise UsageError(f"The subgraph {namespace!r} is no longer running.")
    return inner.snapshot(subgraphs=subgraphs)


def history(
    thread: StoredThread,
    filter: Mapping[str, Any] | None = None,
    before: Config | None = None,
    limit: int | None = None,
) -> list[StateSnapshot]:
    configurable = thread.config["configurable"]
    if configurable.get("checkpoint_ns"):
        raise InvalidArgument("tercet does not support the history of a subgraph.")
    if (wanted := configurable.get("checkpoint_id")) is not None:
        return [_snapshot(thread, thread.reader.checkpoint(wanted))]
    skip_to = merge_configs(before)["configurable"].get("checkpoint_id")
    found: list[StateSnapshot] = []
    pages = thread.reader.history()
    while len(found) != limit and (page := next(pages, None)) is not None:
        for checkpoint in page:
            if skip_to is not None:
                skip_to = None if checkpoint.thread_state.checkpoint_id == skip_to else skip_to
            elif len(found) != limit:
                snapshot = _snapshot(thread, checkpoint)
                if (filter or {}).items() <= (snapshot.metadata or {}).items():
                    found.append(snapshot)
    return found
