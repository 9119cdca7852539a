"""Running a graph inside a run: nodes are tasks, and interrupts are questions.

This is workflow code, so it must be deterministic.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from tercet._dsl.children import start_child
from tercet._dsl.context import current, perform
from tercet._dsl.options import Limit
from tercet._dsl.primitives import TRIO, Library, Nursery
from tercet._dsl.runtime import info, is_retried, mark_failure, marked
from tercet._dsl.tasks import Task
from tercet._dsl.waits import ask
from tercet._journal.commands import CancelRun, RunTask, Spawn, digest, root_scope_of
from tercet.graph._execution.attempts import run_after_earlier_attempt
from tercet.graph._execution.graph_runner import GraphRunner, as_retry
from tercet.graph._execution.node import needs_thread, run_in_thread, run_on_loop
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._execution.subgraphs import GraphEnding, Progress, without_run_options
from tercet.graph._execution.timeouts import timed_out
from tercet.graph._model.definition import Node, NodeSpec
from tercet.graph._scheduling.graph_state import NodeOutcome, StateChange
from tercet.graph._types import GraphRecursionError, Values


class _NodeTask(Task[[NodeContext], Any]):
    spec: NodeSpec

    def _timed_out(self) -> Exception:
        return timed_out(self.spec)


def task_of(node: Node) -> Task[[NodeContext], Any]:
    task: Task[[NodeContext], Any] | None = node.tasks.get("task")
    if task is None:
        function: Callable[[NodeContext], Any] = (
            run_in_thread if needs_thread(node.spec) else run_on_loop
        )
        if function is run_in_thread and node.timeout is not None:
            function = functools.partial(run_after_earlier_attempt, node.timeout)
        task = _NodeTask(
            function,
            name=node.spec.name,
            # The state would be stored at every step otherwise.
            check_args=False,
        )
        task.spec = node.spec
        if node.subgraph is None:
            task = task.options(
                retry=as_retry(node.retry[0]) if len(node.retry) == 1 else None,
                timeout=node.timeout,
                # A thread cannot be interrupted, so only leaving it behind makes a timeout count.
                abandon_on_cancel=node.timeout is not None,
                executor=node.executor,
                unload=node.unload,
            )
        node.tasks["task"] = task
    return task


def task_key(node_run_key: str) -> str:
    """This lets a node that runs again after an interrupt find the tasks that it has called."""
    return digest(node_run_key, size=8)


def scope_of(node_run_key: str) -> str:
    """The scope of the calls that a node makes, within the machine that runs it."""
    return root_scope_of(task_key(node_run_key))


class JournaledRunner:
    stored = True
    is_thread = False
    library: Library = TRIO

    @property
    def is_live(self) -> bool:
        return not info().replaying

    def open_group(self) -> contextlib.AbstractAsyncContextManager[Nursery]:
        return trio.open_nursery()

    def slots(self, key: str, count: int) -> Limit:
        return Limit(f"graph {digest(key)} of {count}", concurrent=count, scope="run")

    def execute(
        self, node: Node, node_context: NodeContext, slots: Limit | None
    ) -> Awaitable[NodeOutcome]:
        task = task_of(node)._keyed(task_key(node_context.key), slots)
        return perform(current("A graph"), RunTask(task.name, None, task, ((node_context,), {})))

    def ask(self, question: str, value: Any) -> Awaitable[Any]:
        return ask(value, id=question)

    async def spawn(
        self, node: Node, updates: list[Values], child: dict[str, Any], progress: Progress
    ) -> GraphEnding:
        assert node.subgraph is not None
        workflow = node.subgraph.workflow
        arguments = workflow._dump_arguments([updates, {"subgraph": child}], {})
        command = Spawn(
            workflow.name,
            arguments,
            workflow,
            run_id=None,
            queue=node.subgraph.queue,
            executor=node.executor,
            detach=False,
            identity=without_run_options(arguments),
            after=progress.child,
            kept=progress.live_child,
        )
        run = await start_child(command)
        progress.child = progress.live_child = run.id
        try:
            ending: GraphEnding = await run.result()
        except trio.Cancelled:
            with trio.CancelScope(shield=True):
                await perform(current("A graph"), CancelRun(run.id, None, waits=True))
            raise
        except Exception as error:
            mark_failure("", error)
            # Only a new turn can give the child a higher limit. A retry cannot take back a spawn
            # that version 1 recorded.
            versions = current("A graph").shared.versions
            if isinstance(error, GraphRecursionError) or versions["journal"] == 1:
                self.note((), [["stuck"]])
            raise
        finally:
            progress.live_child = None
        return ending

    def continues_subgraphs(self) -> bool:
        return marked("continue subgraphs")

    mark_failure = staticmethod(mark_failure)
    is_retried = staticmethod(is_retried)

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None:
        """Do nothing. Only a thread's turn journals its changes."""

    def count(self, change: int) -> None:
        """Do nothing. The engine knows when a run is idle."""

    def between_steps(self, runner: GraphRunner, outcome: NodeOutcome) -> Awaitable[None] | None:
        return None
