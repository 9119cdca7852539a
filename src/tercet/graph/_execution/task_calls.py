"""A call of a `tercet.func.task`. It runs as a graph of one node, inside the node that calls it.

So a task has a node's interrupts, retries and streams. Each attempt is a durable call by the
calling node, and when that node runs again it gets the recorded outcome.

A call is recognised by its *key*: a digest of its arguments, and a number that tells apart calls
with the same ones. The order of calls does not matter, so no call can get another's result. A
change of arguments holds the run, as in every task.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import types
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import anyio

from tercet._dsl.concurrency import in_trio, open_group
from tercet._dsl.context import CURRENT, IS_REPORTING, Context, perform
from tercet._dsl.handling import HANDLED, handled_in, refuse_if_pausing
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
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._execution.tokens import unseen
from tercet.graph._model.copy_on_read import ATOMS, stored_form
from tercet.graph._model.definition import Graph, Node
from tercet.graph._model.function import RETURN, Arguments, previous_in
from tercet.graph._model.messages import Message, is_langchain_message
from tercet.graph._scheduling.graph_state import NodeOutcome

#: The attributes that tell apart functions, agents and models, and are the same in every process.
_NAMES = ("__qualname__", "name", "model", "model_name")


@runtime_checkable
class _Journaled(Protocol):
    """The context of a node whose calls are recorded. See `TaskContext`."""

    def recorded_calls(self) -> Sequence[Call]: ...


def recorded_calls() -> Sequence[Call]:
    """The durable calls that the current node has made, in this attempt and in earlier ones."""
    context = CURRENT.get()
    return context.recorded_calls() if isinstance(context, _Journaled) else ()


def start_call(node_context: NodeContext, graph: Graph, arguments: Arguments) -> Any:
    """Start a task from the node with this context, and return a future."""
    live: list[Any] = []
    given = codec.fingerprint(_comparable(tuple(arguments), live)) if node_context.stored else ""
    stem = digest(graph.name, given, size=10)

    def start() -> TaskFuture[Any]:
        if (handled := handled_in(context := CURRENT.get())) is not None:
            refuse_if_pausing(context, handled, f"task {graph.name!r}")
        futures = node_context.futures = node_context.futures or Futures()
        if futures.keys is None:
            futures.keys = _Keys(recorded_calls())
        key, label = futures.keys.next(graph.name, stem, live)
        run = functools.partial(_run, node_context, graph, arguments, key, label, handled)
        return futures.start(graph.name, run)

    async def on_the_loop() -> TaskFuture[Any]:
        return start()

    if blocking_bridge() is not None:
        return from_thread(on_the_loop)
    return start() if in_trio() else AsyncioFuture(start())


class _Keys:
    """Gives keys to the calls of one attempt.

    A key says little of a *live* argument, one that cannot be stored, since such an object may
    change from run to run. So the journal has each call's *label*: its key, and then a digest of
    the plain attributes of its live arguments. Among calls that are otherwise alike, a call takes
    the key that was recorded with its digest, or else the first one that is free.
    """

    def __init__(self, recorded: Sequence[Call]) -> None:
        #: By a key's stem, the lowest number that may be free.
        self._counts: collections.Counter[str] = collections.Counter()
        #: The recorded labels by key, and the recorded keys by stem and digest, last first.
        self._labels: dict[str, str] = {}
        self._recorded: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
        self._used: set[str] = set()
        #: By `id`, each live argument and its attributes as this attempt first saw them.
        self._seen: dict[int, tuple[Any, str]] = {}
        for call in reversed(recorded):
            key, mark, detail = call.preview.strip("'").partition(" #")
            if mark and call.kind == "task":
                self._labels[key] = f"{key} #{detail}"
                self._recorded[key.partition(".")[0], detail].append(key)

    def next(self, name: str, stem: str, live: Sequence[Any]) -> tuple[str, str]:
        """The key and the label of a new call. `stem` is the digest of its arguments."""
        for each in live:
            if id(each) not in self._seen:
                self._seen[id(each)] = each, _plain_attributes(each)
        detail = digest(*(self._seen[id(each)][1] for each in live), size=4) if live else ""
        if recorded := self._recorded.get((stem, detail)):
            if (key := recorded.pop()) in self._used:
                raise NondeterminismError(
                    f"Task {name!r} takes an object that cannot be stored, and has been called "
                    "with other such objects than before, so one call has got another's result. "
                    "Also pass the task something that tells the objects apart, such as an id."
                )
        else:
            while (key := f"{stem}.{self._counts[stem]}") in self._used:
                self._counts[stem] += 1
        self._used.add(key)
        return key, self._labels.get(key, f"{key} #{detail}")


def _is_nodes_config(value: Any) -> bool:
    settings = value.get("configurable") if isinstance(value, dict) else None
    return isinstance(settings, dict) and "checkpoint_ns" in settings


def _plain_attributes(value: Any) -> str:
    """The text and numbers that an object holds directly."""
    if _is_nodes_config(value):
        held = value["configurable"]
    elif isinstance(value, types.FunctionType):
        held = dict(inspect.getclosurevars(value).nonlocals)
    elif isinstance(value, functools.partial):
        held = {str(at): each for at, each in enumerate(value.args)} | value.keywords
    else:
        # This reads slots too, and runs none of the object's own code.
        state = object.__getstate__(getattr(value, "__self__", value))
        parts: Any = state if isinstance(state, tuple) else [state]
        held = {name: each for part in parts for name, each in (part or {}).items()}
    return repr(sorted(item for item in held.items() if type(item[1]) in (str, int, float, bool)))


def _comparable(value: Any, live: list[Any]) -> codec.Json:
    """A value's stored form, with only the class and name of each part that cannot be stored.

    Those parts are added to `live`, as is a node's config. Messages lose their ids, since
    `add_messages` makes new ones each time that a function runs.
    """
    if type(value) in ATOMS and codec.are_plain([value]):
        # What `stored_form` would give. A long conversation has thousands of these.
        return [value]
    if _is_nodes_config(value):
        # Each call of the graph brings its own.
        live.append(value)
        return "config"
    if type(value) is Message:
        value = {**value, "id": None}
    elif is_langchain_message(value):
        value = {**vars(value), "id": None}
    if type(value) not in ATOMS:
        if isinstance(value, dict) and all(type(key) is str for key in value):
            return {f".{key}": _comparable(item, live) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [_comparable(item, live) for item in value]
    if (data := stored_form([value])) is not None:
        return data
    live.append(value)
    names = [getattr(value, each, None) for each in _NAMES]
    return [type(value).__qualname__, *(name for name in names if type(name) is str)]


async def _run(
    node_context: NodeContext,
    graph: Graph,
    arguments: Arguments,
    key: str,
    label: str,
    handled: BaseException | None,
) -> Any:
    context, call = CURRENT.get(), call_for_task(node_context, graph)
    assert context is not None
    if handled is not None:
        HANDLED.set((context, handled))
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
    place: dict[str, Any] = {"key": f"{node_context.key}/{key}", "root": node_context.root}
    runner = GraphRunner.begin(graph, updates, {}, call, node_runner, **place)
    runner.graph_state.step, runner.graph_state.values = (
        node_context.step - 1,
        previous_in(node_context.state),
    )
    runner._slots = slots
    async with waiting:
        ending = await runner.run()
    if not node_runner.is_live and call.listener and node_context.streams("messages"):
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

    async def execute(
        self, node: Node, node_context: NodeContext, slots: Limit | None
    ) -> NodeOutcome:
        task = task_of(node)._keyed(self._key, slots)
        attempts = node_context.attempt
        try:
            command = RunTask(task.name, [[self._label], {}], task, ((node_context,), {}))
            outcome: NodeOutcome = await perform(self._context, command)
        finally:
            # An earlier call has streamed an outcome that was recorded.
            self._is_live = node_context.attempt > attempts
            IS_REPORTING.set(True)
        return outcome

    @staticmethod
    def mark_failure(name: str, error: Exception, *, refuses_result: bool = False) -> None:
        """The error fails the calling node, and a retry of the run comes back there."""

    @staticmethod
    def is_retried(name: str) -> bool:
        return False
