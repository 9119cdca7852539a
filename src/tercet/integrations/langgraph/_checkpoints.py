"""What follows from the changes that a `JournalSaver` has made. There is no I/O here.

A change is a list of its kind and its fields, each of them packed. Runs store these:

- `"checkpoint"`: the namespace, the parent's id, the checkpoint without its values, its metadata,
  and then a pair of name and value for each channel that has changed.
- `"writes"`: the namespace, the checkpoint's id, a task's id, its path, and then a pair of channel
  and value for each write.
- `"pause"`: the number of a stretch of the graph that ended in a pause, and its outcome.
"""

from __future__ import annotations

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME

from tercet.integrations.langgraph._packing import Packer


class Checkpoints:
    """It holds values as the packer's digests, so that its memory is linear too."""

    def __init__(self, packer: Packer) -> None:
        #: The outcome of each stretch that has paused, by its number.
        self.pauses: dict[int, Any] = {}
        #: The ids of the interrupts whose answers have been taken.
        self.answered: set[str] = set()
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
        is_interrupted = node.rpartition(":")[2] in self._raised_by.values()
        return is_interrupted or any(each.startswith(node) for each in list(self._checkpoints))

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
            return
        pairs = [(recall(name), value) for name, value in map(self._packer.items_of, keys[4:])]
        if kind == "writes":
            self._add_writes(pairs, *map(recall, keys[:4]))
            return
        namespace, parent, checkpoint = map(recall, keys[:3])
        self._checkpoints.setdefault(namespace, {})[checkpoint["id"]] = keys[2], keys[3], parent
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
        if RESUME in by_channel:
            self.answered |= {each for each, raiser in self._raised_by.items() if raiser == task}
        for interrupt in (
            self._packer.recall(by_channel[INTERRUPT]) if INTERRUPT in by_channel else ()
        ):
            if self._raised_by.setdefault(interrupt.id, task) == task:
                self.answered.discard(interrupt.id)


def namespace_of(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


def config_at(config: RunnableConfig, checkpoint: str) -> RunnableConfig:
    place = {"checkpoint_ns": namespace_of(config), "checkpoint_id": checkpoint}
    return {"configurable": {"thread_id": config["configurable"]["thread_id"], **place}}
