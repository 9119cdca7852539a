"""What a reader knows of a thread at one position. `apply_changes.py` builds it from the journal.

A `ThreadState` that has been handed out is never changed again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import attrs

from tercet._journal.entries import FORMAT, Entry
from tercet._records import evolve, frozen
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._scheduling.graph_state import GraphState, NodeRun
from tercet.graph._threads.turn import Turn
from tercet.graph._types import Values


@frozen
class CheckpointInfo:
    """What `StateSnapshot` shows of a checkpoint, besides the state."""

    id: str
    parent: str | None
    step: int
    source: str
    at: float
    metadata: dict[str, Any]


class Noted(NamedTuple):
    """One note of a subgraph, and where it is in the journal."""

    note: list[Any]
    entry: Entry
    run: str
    #: Its place among the entry's notes.
    place: int
    #: That of the turn.
    metadata: dict[str, Any]
    #: For a graph that a node has called: how many notes it had made before.
    number: int = 0
    #: False if version 0.1 began the turn, whose subgraphs started without their defaults.
    has_defaults: bool = True


@attrs.define(eq=False)
class SubgraphNotes:
    """The notes of a live subgraph, as a linked list. `subgraph_states.py` applies them."""

    #: The values of the graph around it, when it began.
    state: Values
    newest: Noted | None = None
    older: SubgraphNotes | None = None
    #: The subgraph's state after all of these notes, once that has been wanted.
    applied: ThreadState | None = None


class Beginning(TypedDict):
    """What a graph that a node has called starts from. This is stored."""

    #: The keys of this run of the graph, of the `Scope` that called it, and of that one's node run.
    key: str
    caller: str
    node_run: str
    #: The graph's name and signature.
    name: str
    graph: str
    #: Its input, and the seed of the ids that were given to the messages in it.
    input: list[Values]
    ids: str
    #: For a graph with `checkpointer=True`: the `GraphState` that its last run ended with.
    saved: dict[str, Any] | None
    #: The snapshot to go on from, if it continues an earlier turn's call or is part of a snapshot.
    state: dict[str, Any] | None


@attrs.frozen(eq=False)
class Called:
    """A graph that an unfinished node has called."""

    #: The turn that made the call.
    run: str
    _load_beginning: Callable[[], Beginning]
    notes: SubgraphNotes

    @property
    def beginning(self) -> Beginning:
        return self._load_beginning()

    @property
    def count(self) -> int:
        """How many notes the graph has made as it ran."""
        assert self.notes.newest is not None
        return self.notes.newest.number + 1


@attrs.define
class ThreadState:
    """A thread, or one of its subgraphs, at a position."""

    graph_state: GraphState
    checkpoint_info: CheckpointInfo | None = None
    run: str | None = None
    seq: int = -1
    turn: Turn = attrs.Factory(Turn)
    #: The version of the machine's rules under which that turn began.
    version: int = FORMAT["machine"]
    #: The run options that the turn has now, if they are known.
    rules: RunOptions | None = None
    #: Whether a call's `Request` is the last thing that has happened to the turn's graphs.
    is_renewed: bool = False
    inner: dict[int, SubgraphNotes] = attrs.Factory(dict)
    bytes_since_snapshot: int = 0
    bytes_when_measured: int = 0
    #: The run ended by a rule of the graph, and not by a task's failure.
    stuck: bool = False
    #: By token, each edit that the run has seen: an empty list, or the reason it was refused.
    acks: dict[str, list[str]] = attrs.Factory(dict)
    #: For a subgraph: the updates of its nodes, in the order in which they have folded.
    kept: list[Values] | None = None
    #: For a subgraph: as `Checkpoint.node_results`, from the notes that were applied last.
    node_results: dict[int, NodeRun] = attrs.Factory(dict)
    #: For a thread: the graphs that nodes have called, by outermost node run and then by key.
    called: dict[int, dict[str, Called]] = attrs.Factory(dict)
    #: For a thread: the state of each subgraph with `checkpointer=True`. Replace it to change it.
    saved: dict[str, dict[str, Any]] = attrs.Factory(dict)
    #: For a thread: the `Turn.salt` of the input that its node runs come from.
    salt: str = ""

    @property
    def position(self) -> str | None:
        return None if self.run is None else f"{self.run}@{self.seq}"

    @property
    def checkpoint_id(self) -> str | None:
        return None if self.checkpoint_info is None else self.checkpoint_info.id

    def log_at(self, namespace: str) -> list[Any]:
        """The log of the LangGraph graph that remembers its state in this node, if there is one."""
        here = (each for name, each in self.saved.items() if name.rpartition("|")[0] == namespace)
        return next((each["log"] for each in here if "log" in each), [])

    def copy(self) -> ThreadState:
        return evolve(
            self,
            graph_state=self.graph_state.copy(),
            inner={**self.inner},
            called={number: {**calls} for number, calls in self.called.items()},
            acks={**self.acks},
            kept=None if self.kept is None else [*self.kept],
        )


@attrs.frozen
class Checkpoint:
    thread_state: ThreadState
    #: By id, each node run as it was when it later finished, failed or was interrupted.
    node_results: dict[int, NodeRun]
