"""A LangGraph checkpointer that keeps its checkpoints in the journal of the run.

The graph runs as the body of a task. Whatever LangGraph saves is a *change*, and each batch of
changes is the result of a small task that this body calls. When the body runs again, after a crash
or an answer, the saver reads those results back and LangGraph goes on from its last checkpoint.
Subgraphs inherit the saver, even if a function calls them.

LangGraph takes going on from a checkpoint as permission to pass a breakpoint there. So a checkpoint
is journaled only once a node is about to start from it, or together with the news of the pause.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from typing import Any, Self, TypeVar

import anyio
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.errors import GraphRecursionError

from tercet._dsl.options import Retry
from tercet._dsl.signatures import dump
from tercet._engine.aio.idle_probe import IdleProbe
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._journal import codec
from tercet.graph._threads.called_graphs import twice_at_once
from tercet.integrations._calls import call_step
from tercet.integrations._changes import keeping_changes
from tercet.integrations.langgraph._checkpoints import (
    CALLER,
    Checkpoints,
    Memory,
    config_at,
    is_remembered,
    namespace_of,
    task_of,
)
from tercet.integrations.langgraph._packing import Packer
from tercet.integrations.langgraph._steps import OWN_STEP

T = TypeVar("T")

#: After this many seconds in one step of a node, the loop is taken to be blocked by that node.
_PATIENCE = 2.0
#: The saver of the graph that this code is part of. None if nothing is journaled.
SAVER: contextvars.ContextVar[JournalSaver | None] = contextvars.ContextVar("saver", default=None)


class JournalSaver(BaseCheckpointSaver[int]):
    """Make it on the graph's event loop. LangGraph may then call it from any thread."""

    def __init__(
        self, context: TaskContext, name: str, packer: Packer, state: object, memory: Memory
    ) -> None:
        """`packer` has learned the graph's input. `state` is the graph's runtime context."""
        super().__init__()
        self.saved = Checkpoints(packer)
        #: Each batch also records what has changed in this.
        self.state = state
        #: An error that must end the graph, even if a node catches it.
        self.refusal: Exception | None = None
        #: The errors of direct calls, each with the policy by which its call is to be retried.
        self.retries: list[tuple[BaseException, Retry]] = []
        self.recursion_limit: int | None = None
        self.loop = asyncio.get_running_loop()
        self._name = f"{name}.checkpoint"
        self._packer = packer
        self._loop_thread = threading.get_ident()
        self._variables = contextvars.copy_context()
        self._lock = threading.RLock()
        self._journaling = asyncio.Lock()
        #: By namespace: the newest checkpoint, while no node has started from it.
        self._unused: dict[str, list[Any]] = {}
        #: By namespace: the journaling of the checkpoint that its nodes start from.
        self._starting: dict[str, Future[None]] = {}
        #: The namespaces of graphs that block the loop's thread. They cannot wait for the journal.
        self._blocking: tuple[str, ...] = ()
        #: The stored forms of the changes that are not in the journal yet.
        self._unjournaled: list[codec.Json] = []
        self._under_way: set[Future[None]] = set()
        #: By the id of a node's run, what to call and wait for once its writes are journaled.
        self._after_writes: dict[str, Callable[[], Future[None]]] = {}
        #: Whether the graph has taken its input, and so has a checkpoint to go on from.
        self.has_begun = False
        #: By the namespace of a subgraph that remembers: its latest caller, and the outermost
        #: checkpoint that that began from.
        self._callers: dict[str, tuple[str, object]] = {}
        self.saved.recall(memory)
        batches = context.results_of(self._name)
        self._batches = len(batches)
        for batch in batches:
            for change in codec.load(batch, exact=True)["result"]:
                self.saved.apply(*change)
                self.has_begun |= change[0] == "checkpoint"
        #: The effects of the nodes that an earlier attempt was in when it was cut short.
        self.cut_short = dict(self.saved.effects)

    # LangGraph's interface.

    def with_allowlist(self, extra_allowlist: object) -> Self:
        # The list is for LangGraph's serializer, which is not used here.
        return self

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if threading.get_ident() == self._loop_thread:
            self._blocking += (namespace_of(config),)
        return self._get(config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._get(config)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        namespace, parent = namespace_of(config), config["configurable"].get("checkpoint_id")
        values = checkpoint["channel_values"]
        changed = {name: values[name] for name in new_versions if name in values}
        rest = {**checkpoint, "channel_values": {}}
        about: dict[str, Any] = dict(metadata)
        with self._lock:
            if namespace in self._callers:
                about[CALLER] = self._callers[namespace][0]
            self._use(namespace)
            self._unused[namespace] = [namespace, parent, rest, about, *changed.items()]
        return config_at(config, checkpoint["id"])

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return self.put(*args, **kwargs)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        if (saved := self._put_writes(config, writes, task_id, task_path)) is not None:
            saved.result()

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await wait_for(self._put_writes(config, writes, task_id, task_path))

    # For the rest of the integration.

    async def before_node(self, namespace: str) -> None:
        """Wait until the journal has the checkpoint from which a node is about to start."""
        self._check_refusal()
        with self._lock:
            if self._use(namespace):
                self._starting[namespace] = self.in_background(self._journal())
        if not namespace.startswith(self._blocking):
            await wait_for(self._starting.get(namespace))

    def check_step(self, step: int) -> None:
        """Apply the outermost graph's recursion limit, which LangGraph renews after a crash."""
        if self.recursion_limit and step > self.saved.first_step + self.recursion_limit + 2:
            raise GraphRecursionError(
                f"Recursion limit of {self.recursion_limit} reached without hitting a stop "
                "condition. You can increase the limit by setting the `recursion_limit` config key."
            )

    def after_writes(self, metadata: dict[str, Any], end: Callable[[], Future[None]]) -> None:
        """Call `end` once the journal has the output of the node with this metadata."""
        self._after_writes[task_of(metadata["langgraph_checkpoint_ns"])] = end

    def note(self, kind: str, node: str, *fields: Any) -> Future[None]:
        """Journal an "effect", a "reply" or a "timed" request of the node with this namespace."""
        with self._lock:
            self._change(kind, task_of(node), *fields)
        return self.in_background(self._journal())

    def note_request(self, node: str, identity: str, outline: str) -> None:
        """Note a "request" of the node with this namespace. Its next writes will journal that."""
        with self._lock:
            self._change("request", task_of(node), identity, outline)

    def is_blocked_by(self, node: str, is_sync: bool) -> bool:
        """Whether the loop is blocked until the calling code, which is in `node`, has returned."""
        if node.startswith(self._blocking):
            return True
        if threading.get_ident() == self._loop_thread:
            return is_sync
        # An async node may be waiting for the threads of `batch`, or of a parallel chain.
        has_turned = threading.Event()
        self.loop.call_soon_threadsafe(has_turned.set)
        while not has_turned.wait(_PATIENCE):
            config: Any = IdleProbe(var_child_runnable_config).running_owner(self.loop) or {}
            running = config.get("metadata", {}).get("langgraph_checkpoint_ns")
            if running and node.startswith(running):
                self._blocking += (running,)
                return True
        return False

    async def pack(self, value: Any) -> Any:
        """Pack a task's result. All that the result refers to is in the journal by then."""
        with self._lock:
            packed = self._packer.pack(value)
        if self._unjournaled:
            # A result that has come despite a cancellation is kept.
            with anyio.CancelScope(shield=True):
                await wait_for(self.in_background(self._journal()))
        return packed

    def unpack(self, packed: Any) -> Any:
        return self._packer.unpack(packed)

    async def pause(self, number: int, outcome: Any) -> None:
        """Journal the checkpoints at which the graph has paused, along with how it has."""
        with self._lock:
            for namespace in list(self._unused):
                self._use(namespace)
            self._change("pause", number, outcome)
        await wait_for(self.in_background(self._journal()))

    def in_background(self, call: Coroutine[Any, Any, None], step: str = "") -> Future[None]:
        """Make a durable call as the graph's own task, from any of its threads or nested tasks."""
        variables = self._variables.copy()
        variables.run(OWN_STEP.set, step)
        future = variables.run(asyncio.run_coroutine_threadsafe, call, self.loop)
        self._under_way.add(future)
        future.add_done_callback(self._under_way.discard)
        return future

    async def finish(self) -> None:
        for future in list(self._under_way):
            await wait_for(future)
        if self.refusal is not None:
            await wait_for(self.in_background(self._journal()))
        self._check_refusal()

    # Reading and changing what is saved.

    def _get(self, config: RunnableConfig) -> CheckpointTuple | None:
        namespace, settings = namespace_of(config), config["configurable"]
        node = config.get("metadata", {}).get("langgraph_checkpoint_ns")
        with self._lock:
            self._use(namespace)
            if is_remembered(namespace) and node and not settings.get("checkpoint_id"):
                self._begin_call(namespace, task_of(node), settings)
            return self.saved.get(config)

    def _begin_call(self, namespace: str, task: str, settings: dict[str, Any]) -> None:
        """A task is calling a subgraph that remembers."""
        step = settings.get("checkpoint_map", {}).get("")
        other, its_step = self._callers.get(namespace, (task, step))
        if other != task and its_step == step and other not in self.saved.finished:
            self.refusal = twice_at_once(namespace)
            raise self.refusal
        self._callers[namespace] = task, step
        if task not in self.saved.callers.get(namespace, ()):
            # If its parent is going on after a crash or an answer, LangGraph would take the end of
            # the last call for that of this one, and drop the input. It has no option for this.
            settings.pop("__pregel_resuming", None)

    def _put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> Future[None] | None:
        if any(isinstance(value, asyncio.CancelledError) for _, value in writes):
            return None
        self._check_refusal()
        namespace, checkpoint = namespace_of(config), config["configurable"]["checkpoint_id"]
        # LangGraph's own savers also keep only the text of an error.
        pairs = [(name, repr(it) if isinstance(it, BaseException) else it) for name, it in writes]
        with self._lock:
            if namespace in self._unused and self._unused[namespace][2]["id"] == checkpoint:
                self._use(namespace)
            self._change("writes", namespace, checkpoint, task, path, *pairs)
        saved = self.in_background(self._journal_writes(task))
        return None if namespace.startswith(self._blocking) else saved

    async def _journal_writes(self, task: str) -> None:
        await self._journal()
        if (end := self._after_writes.pop(task, None)) is not None:
            await wait_for(end())

    def _check_refusal(self) -> None:
        if self.refusal is not None:
            raise self.refusal

    def _use(self, namespace: str) -> bool:
        """Make the namespace's unused checkpoint a change, if it has one."""
        if (unused := self._unused.get(namespace)) is not None:
            # One that cannot be stored stays, and so fails every node that would start from it.
            self._change("checkpoint", *unused)
            del self._unused[namespace]
        return unused is not None

    def _change(self, kind: str, *fields: Any) -> None:
        change = dump([kind, *map(self._packer.pack, fields)], Any, "The state of the graph")
        self._unjournaled.append(change)
        # It is applied as it will be read back, so that the packer learns the same both times.
        self.saved.apply(*codec.load(change, exact=True))

    async def _journal(self) -> None:
        async with self._journaling:
            with self._lock:
                changes = list(self._unjournaled)
            if not changes:
                return

            async def batch() -> Any:
                return codec.load(changes, exact=True)

            OWN_STEP.set(f"batch {self._batches}")
            call = functools.partial(call_step, self._name, [self._batches])
            await keeping_changes([self.state], call, batch, resumes=True)
            self._batches += 1
            with self._lock:
                del self._unjournaled[: len(changes)]


async def wait_for(future: Future[T] | None) -> T | None:
    """A caller that is cancelled leaves the work to go on, since others may be waiting for it."""
    if future is None:
        return None
    wrapped = asyncio.wrap_future(future)
    # Once its caller has gone, asyncio would log the error with which a stopped run ends it.
    wrapped.add_done_callback(lambda done: done.cancelled() or done.exception())
    return await asyncio.shield(wrapped)
