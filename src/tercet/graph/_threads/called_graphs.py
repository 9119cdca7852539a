"""The subgraphs of a turn that need more than their parent's own notes.

A graph that a node calls runs in a machine of its own. Its first task returns a `Beginning`, and it
notes its state changes as a turn does, so readers can show it and a later turn can continue it.

A graph with `checkpointer=True` notes its state when it ends, and its next run gets that state from
a task. So a replay never depends on what this module holds in memory.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, cast

import attrs

from tercet._dsl.context import WorkflowContext, current, perform
from tercet._dsl.runtime import info, marked, note
from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow
from tercet._journal.commands import RunWorkflow, digest
from tercet._journal.entries import INPUT_TASK
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.graph_runner import GraphRunner
from tercet.graph._execution.journaled import JournaledRunner
from tercet.graph._execution.node import new_id, read_input
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._execution.subgraphs import GraphEnding, steady_ids
from tercet.graph._model.definition import Graph
from tercet.graph._model.sameness import same
from tercet.graph._model.schema import Schema
from tercet.graph._scheduling.base import RunOptions, Underway, restore_node_runs
from tercet.graph._scheduling.folding import CALLED
from tercet.graph._scheduling.graph_state import GraphState, StateChange
from tercet.graph._threads.apply_changes import SAVED, log_in
from tercet.graph._threads.checkpoint_stream import CheckpointStream
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.earlier_updates import may_have_reference, read_updates
from tercet.graph._threads.known_graphs import signature_of
from tercet.graph._threads.paused_calls import PauseNotes, underway_in
from tercet.graph._threads.previews import keep_previews
from tercet.graph._threads.snapshots import GraphView
from tercet.graph._threads.stored_state import called_state, dump_state, load_state
from tercet.graph._threads.subgraph_states import progress_of
from tercet.graph._threads.thread_state import Beginning, Called, ThreadState
from tercet.graph._threads.turn import Turn, keeps_subgraphs
from tercet.graph._types import InvalidUpdateError, Values
from tercet.stores._protocol import RunRow


@Task
def _read(function: Callable[[], Any]) -> Any:
    return function()


_read_thread: Task[..., Any] = _read.options(name=INPUT_TASK, check_args=False)


class TurnMemory:
    """The `Memory` of a loaded turn or spawned subgraph. Tasks use it too, from their threads."""

    def __init__(
        self,
        reader: ThreadReader,
        row: RunRow,
        base: GraphView,
        turn: Turn,
        stream: CheckpointStream | None,
    ) -> None:
        """`base` is what the `turn` starts from. A spawned subgraph has no `stream`."""
        self._reader, self._row, self._graph, self._key = reader, row, base.graph, base.key
        self.stream, self.keeps_states = stream, stream is not None
        #: The turn's `answers`.
        self.answers = turn.get("answers", {})
        #: Whether an earlier turn has left calls of graphs for this one to continue.
        self.continues_calls = False
        #: By call id, the calls that were paused when the turn last restarted, as they were then.
        self.kept: dict[str, tuple[Called, Underway | None]] = {}
        if (called := base.thread_state.called) and (restart := turn.get("restart")):
            by_key = {key: call for each in called.values() for key, call in each.items()}
            underway = restart["underway"].get("calls", {})
            for call_id, key in restart.get("calls", {}).items():
                self.kept[call_id] = by_key[key], underway.get(call_id)
        elif called:
            self.continues_calls = keeps_subgraphs(turn)
        self._lock = threading.Lock()
        #: What has been saved since the turn was loaded, which may not be committed yet.
        self._saved: dict[str, dict[str, Any]] = {}
        self._saved_before: dict[str, dict[str, Any]] | None = None
        #: By name, the keys of the graph runs that are using a state, oldest first.
        self._users: dict[str, dict[str, object]] = {}
        #: By name, the graph that last used a state, and the outermost node run that it was in.
        self._last_user: dict[str, tuple[Graph, str]] = {}
        self._continued: set[str] = set()

    def _read(self) -> ThreadState:
        """The thread's state as it is committed now. It blocks."""
        return self._reader.latest(self._row)[1]

    def notes(self, graph: Graph) -> bool:
        """Whether this graph notes its changes when a node calls it."""
        return graph.persists is None or (graph.persists and self.keeps_states)

    def outermost(self, node_context: NodeContext) -> int:
        """The id of the node run of this run's own graph that a node is, or is inside."""
        if self.keeps_states:
            return node_context.root
        return int(node_context.key.removeprefix(f"{self._key}/").partition("/")[0])

    async def read_updates(
        self, key: str, earlier: list[Values], outer: Schema | None
    ) -> list[Values]:
        # The journal records the choice, since a replay may have read `earlier` in another form.
        if not (info().replaying or may_have_reference(earlier)) or not marked(f"read {key}"):
            return earlier
        how = self._reader, self._graph, self._key, key, earlier, outer
        updates: list[Values] = await _read_thread(lambda: read_updates(*how))
        return updates

    @contextlib.contextmanager
    def using(self, name: str, key: str, graph: object) -> Iterator[None]:
        users = self._users.setdefault(name, {})
        users[key] = graph
        try:
            yield
        finally:
            del users[key]

    def recall(self, name: str, key: str) -> Awaitable[dict[str, Any] | None]:
        return _read_thread(lambda: self.saved(name, key))

    def saved(self, name: str, key: str) -> dict[str, Any] | None:
        self.check_turn(name, key)
        return self._saved.get(name) or self._read().saved.get(name)

    def check_turn(self, name: str, key: str) -> None:
        if next(iter(self._users[name].copy()), key) != key:
            raise twice_at_once(name)

    def log(self, name: str) -> list[Any]:
        """The entries in which a LangGraph graph keeps its state. It blocks."""
        if self._saved_before is None:
            self._saved_before = self._read().saved
        return log_in(self._saved.get(name) or self._saved_before.get(name))

    async def write_log(self, name: str, kept: int, entries: list[Any]) -> None:
        """From a node that has read the log: replace all that follows its first `kept` entries."""

        async def write() -> None:
            if not info().replaying:
                self._saved[name] = {"log": [*self.log(name)[:kept], *entries]}
                note([SAVED, name, entries, kept])

        workflow = Workflow(write, name=f"{name.rpartition('|')[2]}.remember")
        await perform(current("A graph"), RunWorkflow(workflow.name, [[], {}], workflow, ((), {})))

    @property
    def has_saved(self) -> bool:
        return bool(self._saved)

    def refuse_namesake(self, name: str, graph: Graph, node_run_key: str) -> None:
        other, where = self._last_user.get(name, (graph, ""))
        if where == node_run_key and other is not graph:
            raise InvalidUpdateError(
                f"One node calls two graphs that have checkpointer=True and the name "
                f"{graph.name!r}, so they would share a state. Give each its own name."
            )
        self._last_user[name] = graph, node_run_key

    def save(self, name: str, graph_state: GraphState) -> None:
        if not info().replaying:
            self._saved[name] = data = graph_state.dump()
            note([SAVED, name, data])

    def predecessor(self, graph: Graph, node_context: NodeContext, input: Any) -> Beginning | None:
        """Continue the call that an earlier turn made here with the same input, if there is one."""
        thread_state = self._read()
        for key, called in thread_state.called.get(node_context.root, {}).items():
            earlier = called.beginning
            if not _is_alike(earlier, graph, node_context) or called.run == thread_state.run:
                continue
            state = called_state(graph, called)
            given = read_input(
                graph.schema, input, state.graph_state.values, steady_ids(earlier["ids"])
            )
            with self._lock:
                if key not in self._continued and same(given[-1:], earlier["input"][-1:]):
                    self._continued.add(key)
                    return {**earlier, "saved": None, "state": dump_state(graph, state, key)}
        return None


def twice_at_once(name: str) -> InvalidUpdateError:
    return InvalidUpdateError(
        f"The subgraph {name!r} has checkpointer=True, so it has one state in a thread and cannot "
        "run twice at once. Run it once at a time, or compile it with no checkpointer."
    )


def _is_alike(earlier: Beginning, graph: Graph, node_context: NodeContext) -> bool:
    return earlier["caller"] == node_context.key and earlier["graph"] == signature_of(graph)


class _CalledRunner(JournaledRunner):
    is_thread = True

    def __init__(self, root: int, key: str, count: int) -> None:
        self._head, self.notes = [CALLED, root, key], count
        self.on_note: Callable[[tuple[int, ...], list[StateChange]], None] | None = None

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        note([*self._head, self.notes, *path, *changes])
        self.notes += 1
        if self.on_note is not None:
            self.on_note(path, changes)


@attrs.frozen
class GraphInNode:
    """One call of a graph by a node of a thread. The node's task makes this."""

    graph: Graph
    input: Any
    run_options: RunOptions
    call: GraphCall
    node_context: NodeContext
    memory: TurnMemory

    @property
    def _name(self) -> str:
        return "|".join(
            (*self.node_context.place.names, self.node_context.spec.name, self.graph.name)
        )

    @property
    def reads_thread(self) -> bool:
        return bool(self.graph.persists or self.memory.continues_calls)

    def beginning(self, key: str) -> Beginning:
        """It blocks if `reads_thread`."""
        graph, node_context, memory = self.graph, self.node_context, self.memory
        if memory.continues_calls and (
            earlier := memory.predecessor(graph, node_context, self.input)
        ):
            return earlier
        number = node_context.key.removeprefix(f"{node_context.place.key}/").partition("/")[0]
        node_run_key, ids, saved = f"{node_context.place.key}/{number}", new_id(), None
        if graph.persists:
            memory.refuse_namesake(self._name, graph, node_run_key)
            saved = memory.saved(self._name, key)
        values = graph.schema.initial() | (saved["values"] if saved else {})
        return Beginning(
            key=key,
            caller=node_context.key,
            node_run=node_run_key,
            name=graph.name,
            graph=signature_of(graph),
            ids=ids,
            input=read_input(graph.schema, self.input, values, steady_ids(ids)),
            saved=saved,
            state=None,
        )

    async def run(self, keep: Callable[[Any], Awaitable[Any]], ready: Beginning | None) -> Any:
        """This is the workflow code of the graph's machine.

        `ready` is the `beginning`, unless that reads the thread, and `keep` is a task that returns
        it. A call that version 0.1 began has recorded only its input, which is then returned.
        """
        # Not a random number, which would change those that a call from version 0.1 draws.
        call_id = cast(WorkflowContext, current("A graph")).machine.scope
        graph, key = self.graph, f"{self.node_context.key}/{digest(info().run_id, call_id, size=6)}"
        with contextlib.ExitStack() as stack:
            if graph.persists:
                stack.enter_context(self.memory.using(self._name, key, graph))
            kept, underway = self.memory.kept.get(call_id, (None, None))
            if kept:
                recorded = await keep(kept.beginning | {"input": [], "saved": None, "state": None})
            elif ready is None:
                recorded = await _read_thread(lambda: self.beginning(key))
            else:
                recorded = await keep(ready | {"key": key})
            if isinstance(recorded, list):
                return recorded
            return await self._run_from(recorded, kept, underway)

    async def _run_from(
        self, beginning: Beginning, kept: Called | None, underway: Underway | None
    ) -> GraphEnding:
        graph, node_context, key = self.graph, self.node_context, beginning["key"]
        context, outermost = current("A graph"), self.memory.outermost(node_context)
        node_runner = _CalledRunner(outermost, key, kept.count if kept else 0)
        node_runner.note((), [])
        how = self.run_options, self.call, node_runner
        if kept is not None:
            progress = progress_of(graph, called_state(graph, kept), key)
            assert progress.graph_state is not None
            restore_node_runs(progress.graph_state, underway := underway or underway_in(progress))
            runner = GraphRunner(graph, progress.graph_state, *how, key, node_context.root)
            runner.progress = progress.inner
        elif beginning["state"]:
            progress = progress_of(graph, load_state(graph, beginning["state"]), key)
            assert progress.graph_state is not None
            runner = GraphRunner(graph, progress.graph_state, *how, key, node_context.root)
            runner.progress = progress.inner
            runner.scheduler.renew(self.run_options)
            runner.earlier_answers.update(self.memory.answers)
        else:
            saved = beginning["saved"]
            runner = GraphRunner.begin(
                graph, beginning["input"], *how, saved=saved, key=key, root=node_context.root
            )
        runner.place = node_context.place.within(node_context.spec.name, key)
        if self.memory.stream is not None:
            node_runner.on_note = functools.partial(self.memory.stream.noted, runner)
        keep_previews(runner, [CALLED, outermost, key, -1], key)
        machine = cast(WorkflowContext, context).machine
        pauses, name = PauseNotes(runner, machine, kept is not None), machine.scope
        context.shared.offer_notes(lambda shared: pauses.at_rest(shared, node_runner.notes), name)
        try:
            ending = await runner.run(underway)
        finally:
            context.shared.withdraw_notes(name)
        # The previews of a graph that has failed are still wanted, since it may go on.
        context.shared.withdraw_notes(key)
        if graph.persists:
            self.memory.save(self._name, runner.graph_state)
        return ending
