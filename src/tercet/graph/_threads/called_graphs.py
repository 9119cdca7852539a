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
from tercet._dsl.runtime import info, note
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
from tercet.graph._scheduling.base import RunOptions, restore_node_runs
from tercet.graph._scheduling.folding import CALLED
from tercet.graph._scheduling.graph_state import GraphState, StateChange
from tercet.graph._threads.apply_changes import SAVED, log_in
from tercet.graph._threads.checkpoint_stream import CheckpointStream
from tercet.graph._threads.known_graphs import signature_of
from tercet.graph._threads.paused_calls import underway_in
from tercet.graph._threads.previews import keep_previews
from tercet.graph._threads.stored_state import called_state, dump_state, load_state
from tercet.graph._threads.subgraph_states import progress_of
from tercet.graph._threads.thread_state import Beginning, Called, ThreadState
from tercet.graph._types import InvalidUpdateError


@Task
def _read(function: Callable[[], Any]) -> Any:
    return function()


_read_thread: Task[..., Any] = _read.options(name=INPUT_TASK, check_args=False)


class TurnMemory:
    """A loaded turn's `Memory`. Tasks use it too, from their own threads."""

    def __init__(
        self,
        read: Callable[[], ThreadState],
        continues_calls: bool,
        stream: CheckpointStream,
        kept: dict[str, Called],
        answers: dict[str, list[Any]],
    ) -> None:
        """`read` gives the thread's state as it is committed now. It blocks."""
        #: Whether an earlier turn has left calls of graphs for this one to continue.
        self.continues_calls = continues_calls
        self.stream = stream
        #: By call id, the calls that were paused when the turn last restarted, as they were then.
        self.kept = kept
        #: The turn's `answers`.
        self.answers = answers
        self._read = read
        self._lock = threading.Lock()
        #: What has been saved since the turn was loaded, which may not be committed yet.
        self._saved: dict[str, dict[str, Any]] = {}
        self._saved_before: dict[str, dict[str, Any]] | None = None
        #: By name, the keys of the graph runs that are using a state, oldest first.
        self._users: dict[str, dict[str, object]] = {}
        #: By name, the graph that last used a state, and the outermost node run that it was in.
        self._last_user: dict[str, tuple[Graph, str]] = {}
        self._continued: set[str] = set()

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
        self._head, self._count = [CALLED, root, key], count
        self.on_note: Callable[[tuple[int, ...], list[StateChange]], None] | None = None

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        note([*self._head, self._count, *path, *changes])
        self._count += 1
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
            if kept := self.memory.kept.get(call_id):
                recorded = await keep(kept.beginning | {"input": [], "saved": None, "state": None})
            elif ready is None:
                recorded = await _read_thread(lambda: self.beginning(key))
            else:
                recorded = await keep(ready | {"key": key})
            if isinstance(recorded, list):
                return recorded
            return await self._run_from(recorded, kept)

    async def _run_from(self, beginning: Beginning, kept: Called | None) -> GraphEnding:
        graph, node_context, key = self.graph, self.node_context, beginning["key"]
        underway = None
        node_runner = _CalledRunner(node_context.root, key, kept.count if kept else 0)
        node_runner.note((), [])
        how = self.run_options, self.call, node_runner
        if kept is not None:
            progress = progress_of(graph, called_state(graph, kept), key)
            assert progress.graph_state is not None
            restore_node_runs(progress.graph_state, underway := underway_in(progress))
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
        node_runner.on_note = functools.partial(self.memory.stream.noted, runner)
        keep_previews(runner, [CALLED, node_context.root, key, -1], key)
        ending = await runner.run(underway)
        current("A graph").shared.withdraw_notes(key)
        if graph.persists:
            self.memory.save(self._name, runner.graph_state)
        return ending
