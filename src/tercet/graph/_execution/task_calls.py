"""A call of a `tercet.func.task`. It runs as a graph of one node, inside the node that calls it.

So a task has a node's interrupts, retries and streams. Each attempt is a durable call by the
calling node, and when that node runs again it gets the recorded outcome.

A call is recognised by its *key*: a digest of its arguments, and the number of earlier calls with
the same ones. The order of calls does not matter, so no call can get another's result. There is one
exception. A person's answer is about the results that came before the question, so after an
interrupt a call with other arguments, such as a later time, takes over the key of the call that the
function had made at that place. Any other change of arguments holds the run, as in every task.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import anyio

from tercet._dsl.concurrency import in_trio, open_group
from tercet._dsl.context import CURRENT, Context, perform
from tercet._dsl.options import Limit
from tercet._dsl.primitives import TRIO, Nursery
from tercet._dsl.tasks import blocking_bridge, from_thread
from tercet._errors import NondeterminismError
from tercet._journal import codec
from tercet._journal.commands import RunTask, digest
from tercet._journal.entries import Call
from tercet.graph._execution.futures import AsyncioFuture, Futures, TaskFuture
from tercet.graph._execution.graph_runner import GraphRunner, NodeRunner
from tercet.graph._execution.in_memory import InMemoryContext
from tercet.graph._execution.journaled import JournaledRunner, task_of
from tercet.graph._execution.langchain import call_for_task
from tercet.graph._execution.node_context import Scope
from tercet.graph._execution.tokens import unseen
from tercet.graph._model.copy_on_read import ATOMS, stored_form
from tercet.graph._model.definition import Graph, Node
from tercet.graph._model.function import RETURN, Arguments, previous_in
from tercet.graph._model.messages import Message, is_langchain_message
from tercet.graph._scheduling.graph_state import Outcome

#: The attributes that tell apart functions, agents and models, and are the same in every process.
_NAMES = ("__qualname__", "name", "model", "model_name")


@runtime_checkable
class _Journaled(Protocol):
    """The context of a node whose calls are recorded. See `TaskContext`."""

    @property
    def is_in_root(self) -> bool: ...

    def recorded_calls(self) -> Sequence[tuple[Call, bool]]: ...


def start_call(scope: Scope, graph: Graph, arguments: Arguments) -> Any:
    """Start a task from the node with this scope, and return a future."""
    stem = digest(graph.name, _fingerprint(arguments) if scope.stored else "", size=10)

    def start() -> TaskFuture[Any]:
        futures = scope.futures = scope.futures or Futures()
        if futures.keys is None:
            futures.keys = _Keys(CURRENT.get())
        key, label = futures.keys.next(graph.name, stem)
        run = functools.partial(_run, scope, graph, arguments, key, label)
        return futures.start(graph.name, run)

    async def on_the_loop() -> TaskFuture[Any]:
        return start()

    if blocking_bridge() is not None:
        return from_thread(on_the_loop)
    return start() if in_trio() else AsyncioFuture(start())


class _Keys:
    """Gives keys to the calls of one attempt.

    The journal has each call's *label*: its key, and then its place among the calls of that task
    which the function made itself, and not from one of several branches.
    """

    def __init__(self, context: object) -> None:
        self._context: _Journaled | None = context if isinstance(context, _Journaled) else None
        self._counts: dict[object, int] = {}
        #: By the task's name and a key, the recorded label.
        self._labels: dict[tuple[str, str], str] = {}
        #: By the task's name and a place, the key of a call that was followed by a question.
        self._questioned: dict[tuple[str, str], str] = {}
        self._used: set[tuple[str, str]] = set()
        if self._context is None:
            return
        for call, is_questioned in self._context.recorded_calls():
            key, mark, place = call.preview.strip("'").partition(" #")
            if mark and call.kind == "task":
                self._labels[call.name, key] = f"{key} #{place}"
                if is_questioned and place:
                    self._questioned[call.name, place] = key

    def _count(self, *what: str) -> int:
        self._counts[what] = self._counts.get(what, -1) + 1
        return self._counts[what]

    def next(self, name: str, stem: str) -> tuple[str, str]:
        """The key and the label of a new call. `stem` is the digest of its arguments."""
        key = f"{stem}.{self._count(stem)}"
        place = (
            str(self._count(name, "place")) if self._context and self._context.is_in_root else ""
        )
        if (name, key) in self._used:
            raise NondeterminismError(
                f"After an interrupt, task {name!r} was called with other arguments than before, "
                "and then with the earlier ones, so one call has got another's result. Make the "
                "same calls on each run, by getting whatever decides them from a task."
            )
        earlier = self._questioned.get((name, place))
        if (name, key) not in self._labels and earlier and (name, earlier) not in self._used:
            key = earlier
        self._used.add((name, key))
        return key, self._labels.get((name, key), f"{key} #{place}")


def _fingerprint(arguments: Arguments) -> str:
    return codec.fingerprint([_comparable(arguments.args), _comparable(arguments.kwargs)])


def _comparable(value: Any) -> codec.Json:
    """A value's stored form, with only the class and name of each part that cannot be stored.

    Messages lose their ids, since `add_messages` makes new ones each time that a function runs.
    """
    if type(value) is Message:
        value = {**value, "id": None}
    elif is_langchain_message(value):
        value = {**vars(value), "id": None}
    if type(value) not in ATOMS:
        if isinstance(value, dict) and all(type(key) is str for key in value):
            return {f".{key}": _comparable(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [_comparable(item) for item in value]
    if (data := stored_form([value])) is not None:
        return data
    names = [getattr(value, each, None) for each in _NAMES]
    return [type(value).__qualname__, *(name for name in names if type(name) is str)]


async def _run(scope: Scope, graph: Graph, arguments: Arguments, key: str, label: str) -> Any:
    context, call = CURRENT.get(), call_for_task(scope, graph)
    assert context is not None
    node_runner: NodeRunner
    slots: Any
    waiting: contextlib.AbstractAsyncContextManager[None]
    if isinstance(context, InMemoryContext):
        node_runner, slots, waiting = context.node_runner, context._slots, context.waiting(False)
    else:
        node_runner, waiting = _NestedRunner(context, key, label), contextlib.nullcontext()
        count = call.config.get("max_concurrency")
        slots = count and node_runner.slots("tasks", count)
    updates = [{RETURN: arguments}]
    place: dict[str, Any] = {"key": f"{scope.key}/{key}", "root": scope.root}
    runner = GraphRunner.begin(graph, updates, {}, call, node_runner, **place)
    runner.graph_state.step, runner.graph_state.values = scope.step - 1, previous_in(scope.state)
    runner._slots = slots
    async with waiting:
        ending = await runner.run()
    if not node_runner.is_live and call.listener and scope.streams("messages"):
        # An earlier stream has had the messages in a recorded result.
        list(unseen([ending["values"]], (), call.listener.messages))
    return ending["values"].get(RETURN)


class _NestedRunner(JournaledRunner):
    """Runs a task's node from the body of another task, where there is no replay."""

    def __init__(self, context: Context, key: str, label: str) -> None:
        self.library = TRIO if in_trio() else anyio
        self._context, self._key, self._label = context, key, label
        self._is_live = True

    @property
    def is_live(self) -> bool:
        return self._is_live

    def open_group(self) -> contextlib.AbstractAsyncContextManager[Nursery]:
        return open_group()

    async def execute(self, node: Node, scope: Scope, slots: Limit | None) -> Outcome:
        task = task_of(node)._keyed(self._key, slots)
        attempts = scope.attempt
        try:
            command = RunTask(task.name, [[self._label], {}], task, ((scope,), {}))
            outcome: Outcome = await perform(self._context, command)
        finally:
            # An earlier call has streamed an outcome that was recorded.
            self._is_live = scope.attempt > attempts
        return outcome

    @staticmethod
    def mark_failure(name: str, error: Exception, *, refuses_result: bool = False) -> None:
        """The error fails the calling node, and a retry of the run comes back there."""

    @staticmethod
    def is_retried(name: str) -> bool:
        return False
