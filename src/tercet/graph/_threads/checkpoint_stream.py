"""The `checkpoints` stream, and the part of the `debug` stream that shows checkpoints."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

from tercet._dsl.context import WorkflowContext, current
from tercet._dsl.runtime import unix_time
from tercet._journal.entries import Entry
from tercet.graph._execution.chunks import debug_chunk
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._scheduling.folding import CALLED
from tercet.graph._scheduling.graph_state import StateChange
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.thread_state import CheckpointInfo, ThreadState
from tercet.graph._types import NodeSnapshot, fields_of
from tercet.stores._protocol import RunRow

_MODES = ("checkpoints", "debug")


def wants_checkpoints(call: GraphCall) -> bool:
    listener = call.listener
    return any(listener.wants(mode, call.namespace) for mode in _MODES) if listener else False


def stream_checkpoint(call: GraphCall, view: GraphView) -> None:
    """Add the checkpoint that `view` is at to the call's stream."""
    for mode in _MODES:
        if call.listener is None or not call.listener.wants(mode, call.namespace):
            continue
        snapshot = view.snapshot(node_results={})
        if snapshot.metadata is None:
            return
        payload = {
            "config": snapshot.config,
            "parent_config": snapshot.parent_config,
            "values": snapshot.values,
            "metadata": snapshot.metadata,
            "next": [task.name for task in snapshot.tasks],
            "tasks": [_shown(task) for task in snapshot.tasks],
        }
        if mode == "debug":
            payload = debug_chunk("checkpoint", snapshot.metadata["step"], payload)
        call.listener.put(call.namespace, mode, payload)


def _shown(task: NodeSnapshot) -> dict[str, Any]:
    shown = {"id": task.id, "name": task.name, "state": task.state}
    if task.error:
        return shown | {"error": task.error}
    interrupts = tuple(fields_of(each) for each in task.interrupts)
    return shown | {"interrupts": interrupts} | ({"result": task.result} if task.result else {})


class CheckpointStream:
    """Streams the checkpoints of a turn as it notes them, with the ids that a reader gives them."""

    def __init__(self, row: RunRow, live: Iterable[GraphView]) -> None:
        """`live` is the turn's graph as it starts, and the subgraphs that it continues."""
        self._run, self._thread_id = row.id, row.group.partition(":")[2]
        #: By the key of each graph run, its namespace and the id of its latest checkpoint.
        self._latest: dict[str, tuple[str, str | None]] = {
            each.key: (each.namespace, each.thread_state.checkpoint_id) for each in live
        }
        #: For `_place_of`: the latest entry, how many of its notes it has seen, and what it found.
        self._entry: Entry | None = None
        self._indexed = 0
        self._places: dict[str, int] = {}

    def noted(self, root: GraphRunner, path: tuple[int, ...], changes: list[StateChange]) -> None:
        """This is workflow code. Call it after noting the changes of the graph at `path`.

        `root` is the turn's own graph, or one that a node has called.
        """
        for mark in reversed(changes):
            if mark[0] == "mark":
                break
        else:
            return
        runner = root
        for number in path:
            runner = runner.children[number]
        key, step = runner.place.key, runner.graph_state.step
        name = f"{self._run}:{step}"
        if runner.place.names:
            entry = cast(WorkflowContext, current("A graph")).machine.entry
            name = f"{self._run}@{entry.seq}.{self._place_of(entry, path, mark)}"
        namespace, parent = "|".join(runner.call.namespace), self._latest.get(key, ("", None))[1]
        self._latest[key] = namespace, name
        if runner.place.names and not runner.graph_state.node_runs:
            del self._latest[key]
        if wants_checkpoints(runner.call) and runner.node_runner.is_live:
            info = CheckpointInfo(name, parent, step, [*mark, "loop"][1], unix_time(), {})
            outer = (key[:end] for end, letter in enumerate(key) if letter == "/")
            parents = dict(self._latest[each] for each in outer if each in self._latest)
            state = ThreadState(runner.graph_state, info)
            view = GraphView(runner.graph, state, self._thread_id, key, namespace, parents=parents)
            stream_checkpoint(runner.call, view)

    def _place_of(self, entry: Entry, path: tuple[int, ...], mark: StateChange) -> int:
        """The index of the last note that has this path and this mark.

        In a replay the entry has all of its notes already, so that may not be its last note.
        """
        if entry is not self._entry:
            self._entry, self._indexed, self._places = entry, 0, {}
        for place, note in enumerate(entry.notes[self._indexed :], self._indexed):
            if type(note) is list:
                parts = note[4:] if note[:1] == [CALLED] else note
                its_path = [each for each in parts if type(each) is int]
                marks = (each for each in parts if type(each) is list and each[:1] == ["mark"])
                self._places |= {str([*its_path, each]): place for each in marks}
        self._indexed = len(entry.notes)
        return self._places.get(str([*path, mark]), 0)
