"""The newest state of a LangGraph thread, as plain data.

This calls only the compiled graph's `get_state` and its checkpointer's `list` and `get_tuple`, so
it works with any checkpointer, writes nothing, and does not import LangGraph.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import attrs

from tercet.graph import END, START, Overwrite, Send
from tercet.graph._model.function import ResultAndSave

# The names of LangGraph's channels, as its checkpoints store them.
_SENDS = "__pregel_tasks"
_TRIGGER = "branch:to:"
_JOIN = "join:"
_RESUME = "__resume__"
_RETURN = "__return__"
_PREVIOUS = "__previous__"
_UNFINISHED = (_RESUME, "__interrupt__", "__error__", "__error_source_node__")


class NotImportable(Exception):
    """A thread cannot be moved as it is. The message says why."""


@attrs.define(eq=False)
class NodeTask:
    """One run of a node, in the step at which the thread stopped."""

    #: The node's name, or the `Send` that started it.
    target: str | Send
    #: The answers that its earlier interrupts have had, and the value of the open one, if any.
    answers: list[Any] = attrs.Factory(list)
    question: list[Any] = attrs.Factory(list)
    error: str | None = None
    #: Where it leads, if it has finished, and then what it wrote.
    route: list[str | Send] | None = None
    writes: list[tuple[str, Any]] = attrs.Factory(list)
    #: If it is a subgraph that is under way, the step at which that stopped.
    inner: Step | None = None

    @property
    def node(self) -> str:
        return self.target if isinstance(self.target, str) else self.target.node

    @property
    def has_begun(self) -> bool:
        return bool(self.answers or self.question or self.inner) or self.route is not None


@attrs.define(eq=False)
class Step:
    """Where a graph or a subgraph stopped."""

    #: The state as the step began.
    values: Any
    metadata: dict[str, Any]
    tasks: list[NodeTask]
    #: The deferred nodes that have been triggered.
    deferred: list[str]
    #: For each edge with a list of sources, some of which have finished: its target, and those.
    joins: list[tuple[str, set[str]]]

    def all_tasks(self) -> list[NodeTask]:
        inner = (each for task in self.tasks if task.inner for each in task.inner.all_tasks())
        return [*self.tasks, *inner]


def list_threads(graph: Any, only: Sequence[str]) -> dict[str, set[str]]:
    """The ids of the threads, each with the namespaces of the subgraphs that it has run."""
    found: dict[str, set[str]] = {}
    configs: list[Any] = [{"configurable": {"thread_id": each}} for each in only]
    for config in configs or [None]:
        for saved in graph.checkpointer.list(config):
            names = saved.config["configurable"]
            found.setdefault(names["thread_id"], set()).add(names.get("checkpoint_ns", ""))
    return found


def read_thread(graph: Any, thread_id: str, namespaces: Collection[str]) -> Step:
    for namespace in namespaces:
        # Any other subgraph's namespace has the id of the task that ran it.
        if namespace and ":" not in namespace:
            raise NotImportable(
                f"its subgraph {namespace!r} keeps its own state from call to call "
                "(checkpointer=True), which cannot be imported"
            )
    snapshot = graph.get_state({"configurable": {"thread_id": thread_id}}, subgraphs=True)
    checkpoint = graph.checkpointer.get_tuple(snapshot.config).checkpoint
    ran = {name for name in checkpoint["versions_seen"] if not name.startswith("__")}
    if ran and ran.isdisjoint(graph.nodes):
        raise NotImportable(f"it belongs to another graph, which has the node {min(ran)!r}")
    if not is_entrypoint(graph):
        return _read_step(graph, snapshot, namespaces)
    if snapshot.tasks:
        raise NotImportable(
            "its entrypoint has not returned, and LangGraph does not record the arguments by which "
            "the finished tasks would be recognised"
        )
    channels = checkpoint["channel_values"]
    values = ResultAndSave(value=channels.get(END), save=channels.get(_PREVIOUS))
    return attrs.evolve(_read_step(graph, snapshot, namespaces), values=values)


def is_entrypoint(graph: Any) -> bool:
    return _PREVIOUS in graph.channels


def _read_step(graph: Any, snapshot: Any, namespaces: Collection[str]) -> Step:
    saved = graph.checkpointer.get_tuple(snapshot.config)
    channels = saved.checkpoint["channel_values"]
    writes: dict[str, list[tuple[str, Any]]] = {}
    for task_id, channel, value in saved.pending_writes or ():
        writes.setdefault(task_id, []).append((channel, value))
        if channel == _RETURN and snapshot.next:
            raise NotImportable("a node is part of the way through its @task calls")

    tasks = []
    for each in snapshot.tasks:
        if each.name == START:
            raise NotImportable("it stopped before its input was applied")
        is_sent = len(each.path) > 1 and isinstance(each.path[1], int)
        task = NodeTask(_as_send(channels[_SENDS][each.path[1]]) if is_sent else each.name)
        own = writes.get(each.id, [])
        if any(name not in _UNFINISHED for name, _ in own):
            task.route = [
                name.removeprefix(_TRIGGER) for name, _ in own if name.startswith(_TRIGGER)
            ]
            task.route += [_as_send(value) for name, value in own if name == _SENDS]
            task.writes = [(name, _as_write(value)) for name, value in own if _is_state_key(name)]
        elif not any(f"{each.name}:{each.id}" in namespace for namespace in namespaces):
            task.answers = next((list(value) for name, value in own if name == _RESUME), [])
            task.error = None if each.error is None else str(each.error)
            task.question = [] if task.error else [asked.value for asked in each.interrupts[-1:]]
        elif getattr(each.state, "metadata", None) is not None:
            task.inner = _read_step(graph, each.state, namespaces)
        else:
            raise inside_function(each.name)
        tasks.append(task)

    running = {task.target for task in tasks if isinstance(task.target, str)}
    deferred, joins = [], []
    for name, value in channels.items():
        # The channel of a deferred node holds a pair: its value, and whether the node may start.
        value = value[0] if isinstance(value, list | tuple) and value else value
        if name.startswith(_TRIGGER) and name.removeprefix(_TRIGGER) not in running:
            deferred.append(name.removeprefix(_TRIGGER))
        elif name.startswith(_JOIN) and value:
            sources, _, target = name.removeprefix(_JOIN).rpartition(":")
            if set(value) != set(sources.split("+")):
                joins.append((target, set(value)))
            elif target not in running:
                deferred.append(target)
    own_keys = ("source", "step", "parents")
    metadata = {key: value for key, value in snapshot.metadata.items() if key not in own_keys}
    # A config that names the checkpoint leaves out the writes of the tasks that have finished.
    values = (graph.get_state(snapshot.config) if writes else snapshot).values
    return Step(values, metadata, tasks, deferred, joins)


def _is_state_key(channel: str) -> bool:
    return channel == "__root__" or not channel.startswith(("__", _TRIGGER, _JOIN))


def _as_write(value: Any) -> Any:
    return Overwrite(value.value) if type(value).__name__ == "Overwrite" else value


def _as_send(send: Any) -> Send:
    return Send(send.node, send.arg)


def inside_function(node: str) -> NotImportable:
    return NotImportable(f"it stopped inside a graph that the function of node {node!r} calls")
