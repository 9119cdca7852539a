"""A thread as its store has it. Nothing here needs an engine, and every method blocks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from tercet._dsl.options import checked_name
from tercet._engine.extension import original_key
from tercet._errors import InvalidArgument
from tercet.graph._model.definition import Graph
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.thread_state import ThreadState
from tercet.graph._threads.turn import is_subgraph_checkpoint
from tercet.stores._protocol import ENDED, LIVE, RunRow, Status, Store

THREAD = "thread:"


def thread_key(config: Mapping[str, Any]) -> str:
    thread_id = config["configurable"].get("thread_id")
    if thread_id is None:
        raise InvalidArgument(
            "A graph with a checkpointer needs a thread_id in its config, as in "
            '{"configurable": {"thread_id": "1"}}.'
        )
    return THREAD + checked_name(str(thread_id), "a thread_id")


def turns_of(store: Store, key: str) -> tuple[RunRow | None, list[RunRow]]:
    """A thread's newest turn, and its live turns: the current one, and then those in its queue."""
    rows = store.runs(key=key, limit=1)
    if not rows:
        return None, []
    head = rows[0]
    # A turn with any other status has begun, and so had no live turn ahead of it.
    if head.status not in (Status.PENDING, Status.CANCELLED):
        return head, [] if head.status in ENDED else [head]
    live = store.runs(key=key, statuses=LIVE)[::-1]
    return head, live


@attrs.define
class Position:
    """The point in a thread that a call continues from."""

    head: RunRow | None
    #: The turns that have not ended, oldest first.
    live: list[RunRow]
    thread_state: ThreadState
    #: The position, in the form of `Turn.after`.
    after: str | None
    #: Whether it is an older checkpoint than the newest.
    is_fork: bool = False

    @property
    def current(self) -> RunRow | None:
        """The turn that the thread's state comes from."""
        return self.live[0] if self.live else self.head


class StoredThread:
    def __init__(self, graph: Graph, store: Store, config: dict[str, Any]) -> None:
        self.graph, self.store, self.config = graph, store, config
        self.key = thread_key(config)
        self.id = self.key.removeprefix(THREAD)
        self.reader = ThreadReader(graph, store, self.key)
        #: The graph and the checkpoint that the config names.
        self.namespace: str = config["configurable"].get("checkpoint_ns") or ""
        self.checkpoint_id: object = config["configurable"].get("checkpoint_id")
        # An id that version 0.1 gave a subgraph looks like the thread's own, and named nothing.
        if self.namespace and not is_subgraph_checkpoint(self.checkpoint_id):
            self.checkpoint_id = None

    def view(self, thread_state: ThreadState) -> GraphView:
        return GraphView(
            self.graph, thread_state, self.id, original_key(self.key) + thread_state.salt
        )

    def latest(self) -> Position:
        """The position after all that the thread has done."""
        while True:
            head, live = turns_of(self.store, self.key)
            if head is None:
                return Position(None, [], self.reader.empty(), None)
            known = live[0] if live else head
            row, thread_state = self.reader.as_of(known)
            if (row.status in ENDED) == (known.status in ENDED):
                head, live = row if row.id == head.id else head, live and [row, *live[1:]]
                return Position(head, live, thread_state, thread_state.position)

    def find_turn(self, run_id: str | None) -> RunRow | None:
        """The turn with this id, or by default the current one, or else the last."""
        if run_id is None:
            head, live = turns_of(self.store, self.key)
            return live[0] if live else head
        row = self.store.get([checked_name(run_id, "a turn's id")]).get(run_id)
        return row if row is not None and row.key == self.key else None

    def locate(self) -> Position:
        """The position that the config names: its checkpoint if it has one, or else the latest."""
        position = self.latest()
        wanted = self.checkpoint_id
        if wanted is None or wanted == position.thread_state.checkpoint_id:
            return position
        if is_subgraph_checkpoint(wanted) and self.view(position.thread_state).find("", wanted):
            return position
        thread_state = self.reader.at(str(wanted))
        return Position(position.head, position.live, thread_state, str(wanted), is_fork=True)
