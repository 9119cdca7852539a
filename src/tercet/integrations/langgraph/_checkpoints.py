"""What follows from the changes that a `JournalSaver` has made. There is no I/O here.

A change is a list of its kind and its fields, each of them packed. Runs store these:

- `"checkpoint"`: the namespace, the parent's id, the checkpoint without its values, its metadata,
  and then a pair of name and value for each channel that has changed.
- `"writes"`: the namespace, the checkpoint's id, a task's id, its path, and then a pair of channel
  and value for each write.
- `"pause"`: the number of a stretch of the graph that ended in a pause, and its outcome. The
  number is -1 if the graph has met its recursion limit.
- `"effect"`: a node's task id, and the name of a call that it has finished and that cannot be
  replayed. With no name, the node may repeat its calls.
- `"request"`: a node's task id, and the identity and the outline of a request that it has made of a
  model. With no identity, the node's earlier requests no longer count.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME

from tercet.integrations.langgraph._packing import Packer

#: By namespace, what a graph with `checkpointer=True` remembers: a checkpoint without its values,
#: its metadata, and the values by channel. Then, for channels whose values are spread over earlier
#: checkpoints, the value that each began with, and the writes to each since.
Memory: TypeAlias = dict[str, list[Any]]
#: In the metadata of such a graph's checkpoint: the id of the task that has called the graph.
CALLER = "tercet_caller"
#: Starts the id of an interrupt whose value is the seconds to wait before a retry.
RETRY = "retry-"


class Checkpoints:
    """It holds values as the packer's digests, so that its memory is linear too."""

    def __init__(self, packer: Packer) -> None:
        #: The outcome of each stretch that has paused, by its number.
        self.pauses: dict[int, Any] = {}
        #: The ids of the interrupts whose answers have been taken.
        self.answered: set[str] = set()
        #: By a task's id, the names of its "effects", until it has written its outcome.
        self.effects: dict[str, set[str]] = {}
        #: By a task's id: the outline of each request that it has made, by that request's identity.
        self._requests: dict[str, dict[str, str]] = {}
        #: The same for the requests that came before the task's latest question.
        self.before_question: dict[str, dict[str, str]] = {}
        #: By a task's id: the identity, the exact form and the timeless form of each request
        #: that had the current time in it.
        self.timed: dict[str, list[list[str]]] = {}
        #: Likewise: the identity and the packed replies of each model call that has no stand-in.
        self.replies: dict[str, list[tuple[str, str]]] = {}
        #: The tasks that have written an outcome other than an interrupt.
        self.finished: set[str] = set()
        #: By the namespace of each subgraph that remembers, the tasks that have called it here.
        self.callers: dict[str, set[str]] = {}
        #: The step of the outermost graph's latest checkpoint, and the step that it last started
        #: or went on from, other than after a crash. LangGraph's first checkpoint is at step -1.
        self.step = self.first_step = -2
        self._packer = packer
        #: By namespace and then id, oldest first: a checkpoint, its metadata and its parent's id.
        self._checkpoints: dict[str, dict[str, tuple[str, str, str | None]]] = {}
        #: By namespace, channel and version.
        self._values: dict[tuple[str, str, Any], str] = {}
        #: By namespace and checkpoint, and then by a task's path, its id and an index.
        self._writes: dict[tuple[str, str], dict[tuple[str, str, int], tuple[str, str]]] = {}
        #: By an interrupt's id, the task that first raised it. Its ancestors raise it later.
        self._raised_by: dict[str, str] = {}

    def has_progress(self, node: str) -> bool:
        """Whether the run of a node with this namespace has been interrupted, or run a subgraph."""
        task = task_of(node)
        return (
            task in self._raised_by.values()
            or any(task in each for each in list(self.callers.values()))
            or any(each.startswith(node) for each in list(self._checkpoints))
        )

    def replies_at(self, key: str) -> list[Any]:
        return list(self._packer.recall(key))

    def recall(self, memory: Memory) -> None:
        for namespace, (checkpoint, metadata, values, *history) in memory.items():
            parent = None
            if history:
                parent, (seeds, writes) = "earlier", history
                first = {**checkpoint, "id": parent, "channel_versions": dict.fromkeys(seeds, 0)}
                self.apply("checkpoint", namespace, None, first, {}, *seeds.items())
                pairs = [(name, each) for name in writes for each in writes[name]]
                self.apply("writes", namespace, parent, "", "", *pairs)
            metadata = {key: each for key, each in metadata.items() if key != CALLER}
            self.apply("checkpoint", namespace, parent, checkpoint, metadata, *values.items())
        self.first_step = self.step

    def get(self, config: RunnableConfig) -> CheckpointTuple | None:
        namespace, recall = namespace_of(config), self._packer.recall
        saved = self._checkpoints.get(namespace, {})
        wanted = config["configurable"].get("checkpoint_id") or next(reversed(saved), "")
        if wanted not in saved:
            return None
        rest, metadata, parent = saved[wanted]
        checkpoint = recall(rest)
        checkpoint["channel_values"] = {
            name: recall(self._values[namespace, name, version])
            for name, version in checkpoint["channel_versions"].items()
            if (namespace, name, version) in self._values
        }
        writes = sorted(self._writes.get((namespace, wanted), {}).items())
        return CheckpointTuple(
            config_at(config, wanted),
            checkpoint,
            recall(metadata),
            None if parent is None else config_at(config, parent),
            [(task, channel, recall(value)) for (_, task, _), (channel, value) in writes],
        )

    def apply(self, kind: str, *fields: Any) -> None:
        keys, recall = list(map(self._packer.learn, fields)), self._packer.recall
        if kind == "pause":
            self.pauses[recall(keys[0])] = recall(keys[1])
            self.first_step = self.step
            return
        if kind == "request":
            task, identity, outline = map(recall, keys)
            if identity:
                self._requests.setdefault(task, {})[identity] = outline
            else:
                self._requests[task], self.before_question[task] = {}, {}
            return
        if kind == "timed":
            self.timed.setdefault(recall(keys[0]), []).append([*map(recall, keys[1:])])
            return
        if kind == "reply":
            self.replies.setdefault(recall(keys[0]), []).append((recall(keys[1]), keys[2]))
            return
        if kind == "effect":
            task, name = map(recall, keys)
            self.effects[task] = self.effects.get(task, set()) | {name} if name else set()
            return
        pairs = [(recall(name), value) for name, value in map(self._packer.items_of, keys[4:])]
        if kind == "writes":
            self._add_writes(pairs, *map(recall, keys[:4]))
            return
        namespace, parent, checkpoint = map(recall, keys[:3])
        self._checkpoints.setdefault(namespace, {})[checkpoint["id"]] = keys[2], keys[3], parent
        if not namespace:
            self.step = recall(keys[3])["step"]
        if is_remembered(namespace) and (caller := recall(keys[3]).get(CALLER)):
            self.callers.setdefault(namespace, set()).add(caller)
        for name, value in pairs:
            self._values[namespace, name, checkpoint["channel_versions"][name]] = value

    def _add_writes(
        self, pairs: list[tuple[str, str]], namespace: str, checkpoint: str, task: str, path: str
    ) -> None:
        writes = self._writes.setdefault((namespace, checkpoint), {})
        for index, (channel, value) in enumerate(pairs):
            # As in any saver, a task's first output stands, and its interrupt or error is replaced.
            place = path, task, WRITES_IDX_MAP.get(channel, index)
            if channel in WRITES_IDX_MAP or place not in writes:
                writes[place] = channel, value
        by_channel = dict(pairs)
        self.effects.pop(task, None)
        if by_channel.keys() - {INTERRUPT, RESUME}:
            self.finished.add(task)
        if RESUME in by_channel:
            self.answered |= {each for each, raiser in self._raised_by.items() if raiser == task}
        for interrupt in (
            self._packer.recall(by_channel[INTERRUPT]) if INTERRUPT in by_channel else ()
        ):
            if not interrupt.id.startswith(RETRY):
                self.before_question[task] = dict(self._requests.get(task, {}))
            if self._raised_by.setdefault(interrupt.id, task) == task:
                self.answered.discard(interrupt.id)


def is_remembered(namespace: str) -> bool:
    """LangGraph leaves the ids of tasks out of the namespace of a subgraph that remembers."""
    return bool(namespace) and ":" not in namespace


def task_of(node: str) -> str:
    """The id of the task that runs a node, from that node's namespace."""
    return node.rpartition(":")[2]


def namespace_of(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


def config_at(config: RunnableConfig, checkpoint: str) -> RunnableConfig:
    place = {"checkpoint_ns": namespace_of(config), "checkpoint_id": checkpoint}
    return {"configurable": {"thread_id": config["configurable"]["thread_id"], **place}}
