"""`Runtime`, which tells a node about the call that it is part of, and the values that it holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, Self, TypeAlias, TypeVar

import attrs

T = TypeVar("T")
#: A function that adds a chunk to the `"custom"` stream.
StreamWriter: TypeAlias = Callable[[Any], None]


@attrs.frozen
class ExecutionInfo:
    """Which run of a node this is, as `Runtime.execution_info`.

    Attributes:
        checkpoint_id: The latest checkpoint when the node started. It is empty if the graph does
            not run on a thread.
        checkpoint_ns: The path of the node through any subgraphs, with the id of each node run.
        task_id: The id of this node run, as in `StateSnapshot.tasks`.
        thread_id: The config's `thread_id`, or None.
        run_id: The config's `run_id`, or None.
        node_attempt: The number of this attempt, counting from 1.
        node_first_attempt_time: The Unix time of the first attempt that this process made.
    """

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None

    def patch(self, **overrides: Any) -> Self:
        """Return a copy with the fields in `overrides` replaced."""
        return attrs.evolve(self, **overrides)


@attrs.frozen
class ServerInfo:
    """What a server that hosts the graph has put in the config, as `Runtime.server_info`.

    Attributes:
        assistant_id: The config's `assistant_id`.
        graph_id: The config's `graph_id`.
        user: The config's `langgraph_auth_user`, or None.
    """

    assistant_id: str
    graph_id: str
    user: Any = None


class RunControl:
    """Stops a call between nodes, as for a shutdown. Pass it to `invoke` or `stream` as `control`.

    After `request_drain`, the nodes that are running finish and no other starts. If that leaves
    work undone, the call raises `GraphDrained`, and `invoke(None, config)` continues the thread.

    Attributes:
        drain_reason: What was passed to `request_drain`, or None.
    """

    def __init__(self) -> None:
        self.drain_reason: str | None = None

    def request_drain(self, reason: str = "shutdown") -> None:
        """Let no more nodes start, for this `reason`. Any thread or signal handler may call it."""
        self.drain_reason = reason

    @property
    def drain_requested(self) -> bool:
        """Whether `request_drain` has been called."""
        return self.drain_reason is not None


def _do_nothing(*args: Any) -> None:
    """The writer and the heartbeat of a `Runtime` that was made by hand."""


@attrs.frozen(kw_only=True)
class Runtime(Generic[T]):
    """What a node receives if it has a parameter named `runtime`. `get_runtime` returns it too.

    Attributes:
        context: The `context` that was passed to `invoke` or `stream`.
        store: The `store` that was passed to `compile`.
        stream_writer: A function that adds a chunk to the `"custom"` stream.
        heartbeat: A function to call, with no arguments, to restart the node's `idle_timeout`.
        previous: In an entrypoint of `tercet.func`, what its last call on the thread saved.
        execution_info: An `ExecutionInfo`.
        server_info: A `ServerInfo`, or None.
        control: The call's `RunControl`.
    """

    context: T = attrs.field(default=None)
    store: Any = None
    stream_writer: StreamWriter = _do_nothing
    heartbeat: Callable[[], None] = _do_nothing
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    server_info: ServerInfo | None = None
    control: RunControl | None = None

    def override(self, **overrides: Any) -> Self:
        """Return a copy with the fields in `overrides` replaced."""
        return attrs.evolve(self, **overrides)

    def merge(self, other: Runtime[T]) -> Self:
        """Return a copy that has each field of `other` that is not at its default."""
        fields = attrs.asdict(
            other, recurse=False, filter=lambda field, it: it is not field.default
        )
        return self.override(**fields)

    @property
    def drain_reason(self) -> str | None:
        """The `drain_reason` of `control`."""
        return None if self.control is None else self.control.drain_reason

    @property
    def drain_requested(self) -> bool:
        """Whether the call is being drained, so that a long node should finish soon."""
        return self.drain_reason is not None
