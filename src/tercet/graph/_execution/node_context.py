"""What a running node can ask for: its config, the stream, the store, and a person's answer."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from tercet._dsl.context import CURRENT, WorkflowContext, refuse_if_forked, run_variable
from tercet._dsl.handling import PAUSES
from tercet._dsl.runtime import emit
from tercet._errors import UsageError
from tercet._journal.commands import digest
from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.place import NOWHERE, Place
from tercet.graph._execution.recovered_calls import call_behind
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.definition import NodeSpec
from tercet.graph._model.function import previous_of
from tercet.graph._model.runtime import ExecutionInfo, Runtime, ServerInfo
from tercet.graph._model.stamps import Stamp
from tercet.graph._scheduling.base import DEFAULT_RECURSION_LIMIT
from tercet.graph._types import GraphInterrupt, Interrupt, NodeError, Values

if TYPE_CHECKING:
    from tercet.graph._execution.futures import Futures
    from tercet.graph._execution.tracing import Span

T = TypeVar("T")
#: The keys of "configurable" that a node's metadata also has. Any other may be a secret.
_IDS = frozenset(
    {"thread_id", "checkpoint_id", "checkpoint_ns", "task_id", "run_id", "assistant_id", "graph_id"}
)


@attrs.define(eq=False)
class NodeContext:
    """One run of one node. It is the argument of the node's task, and goes by reference."""

    spec: NodeSpec
    call: GraphCall
    #: Names this node run among all those of its thread.
    key: str
    #: The id of the node run, in the outermost graph, that this one is or is inside.
    root: int
    step: int
    state: Values
    #: Whether what it returns will be encoded.
    stored: bool
    #: For a `Send`, a list of its argument.
    sent: list[Any] | None = None
    #: For `START` and for subgraphs, whose task only routes: the updates to route on.
    updates: list[Values] | None = None
    #: The answers to its interrupts so far, and how many of them this run of it has used.
    answers: list[Any] = attrs.Factory(list)
    #: The stamp of `updates`.
    stamp: Stamp | None = None
    #: How many more steps its branch may take.
    remaining: int = DEFAULT_RECURSION_LIMIT
    checkpoint_id: str = ""
    #: For an error handler: what it is to handle.
    error: NodeError | None = None
    place: Place = NOWHERE
    #: The state that it first ran with. `state` also has the edits made while it was interrupted.
    first_state: Values | None = None
    asked: int = 0
    attempt: int = 0
    #: The Unix time of its first attempt.
    began: float | None = None
    #: Set while it has an idle timeout.
    restart_timer: Callable[[], object] | None = None
    #: The calls of `tercet.func` tasks that this attempt has started, if any.
    #: The `CURRENT` context of its latest attempt.
    task_context: Any = attrs.field(default=None, init=False)
    futures: Futures | None = attrs.field(default=None, init=False)
    #: The updates that `push_message` has made in this attempt. None if it can make none.
    pushed: list[Values] | None = attrs.field(default=None, init=False)
    #: This attempt's span, if callback handlers are to hear of it.
    span: Span | None = attrs.field(default=None, init=False)
    _config: dict[str, Any] | None = attrs.field(default=None, init=False)

    @property
    def id(self) -> str:
        return task_id(self.key)

    @property
    def metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = self.config["metadata"]
        return metadata

    @property
    def config(self) -> dict[str, Any]:
        if self._config is None:
            config = self.call.config
            namespace = "|".join((*self.call.namespace, f"{self.spec.name}:{self.id}"))
            metadata = {
                **{key: value for key, value in config["configurable"].items() if key in _IDS},
                **config.get("metadata", {}),
                **self.spec.metadata,
                "langgraph_step": self.step,
                "langgraph_node": self.spec.name,
                "langgraph_triggers": triggers_of(self.spec.name, self.sent is not None),
                "langgraph_checkpoint_ns": namespace,
            }
            configurable = {**config["configurable"], "checkpoint_ns": namespace}
            self._config = {**config, "configurable": configurable, "metadata": metadata}
            # These name the graph's own call, and a model that inherited them would take them over.
            for key in ("run_id", "run_name"):
                self._config.pop(key, None)
        return self._config

    def streams(self, mode: str) -> bool:
        listener = self.call.listener
        return listener is not None and listener.wants(mode, self.call.namespace)

    def write(self, mode: str, data: Any) -> None:
        """Add a chunk to the caller's stream, if it asked for this mode. Any thread may call it."""
        if self.call.listener is not None and self.streams(mode):
            self.call.listener.put(self.call.namespace, mode, data, self.task_context)

    def writer(self, chunk: Any) -> None:
        call = self.call
        if self.spec.timeouts.refresh_on == "auto":
            self.heartbeat()
        has_caller = "thread_id" in call.config["configurable"] or call.listener or not self.stored
        if has_caller and not call.is_away:
            self.write("custom", chunk)
        else:
            # In an ordinary run, and from an executor, the run's stream is the only one.
            emit(chunk)

    def heartbeat(self) -> None:
        if (restart := self.restart_timer) is not None:
            restart()

    @property
    def previous(self) -> Any:
        return previous_of(self.state, self.stored)

    @property
    def runtime(self) -> Runtime[Any]:
        given, run_id = self.config["configurable"], self.call.config.get("run_id")
        hosted = [given.get(key) for key in ("assistant_id", "graph_id", "langgraph_auth_user")]
        assistant, graph, user = hosted
        return Runtime(
            context=self.call.context,
            store=self.call.store,
            stream_writer=self.writer,
            heartbeat=self.heartbeat,
            control=self.call.control,
            previous=self.previous,
            execution_info=ExecutionInfo(
                self.checkpoint_id,
                given["checkpoint_ns"],
                self.id,
                given.get("thread_id"),
                run_id and str(run_id),
                self.attempt,
                self.began,
            ),
            server_info=ServerInfo(assistant or "", graph or "", user) if any(hosted) else None,
        )

    def inject(self, name: str) -> Any:
        return self.call.store if name == "store" else getattr(self, name)


NODE_CONTEXT: contextvars.ContextVar[NodeContext | None] = run_variable("tercet node")


def write_tool_event(
    node_context: NodeContext, event: str, call_id: str | None, **fields: Any
) -> None:
    node_context.write("tools", {"event": f"tool-{event}", "tool_call_id": call_id, **fields})


def task_id(key: str) -> str:
    return digest(key, size=8)


def triggers_of(node: str, sent: bool) -> tuple[str]:
    """As LangGraph spells them."""
    return ("__pregel_push",) if sent else (f"branch:to:{node}",)


def current_node_context(what: str = "This") -> NodeContext:
    if (node_context := NODE_CONTEXT.get()) is None:
        refuse_if_forked(what)
        raise UsageError(f"{what} works only in the function of a graph's node or router.")
    return node_context


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause this node until a caller passes `Command(resume=answer)`, and return the answer.

    Only this node pauses. To resume it, the graph needs a checkpointer. The node then runs again
    from its start, and this time the call returns the answer. So put any effect that comes before
    the call in a task, which does not run again once it has finished.

    The call pauses by raising, so `finally` blocks run at the pause. A task that one of them calls
    then raises `UsageError`. Clean up in `except Exception`, which lets a pause pass.

    Args:
        value: What to show to the caller, as `Interrupt.value`.
        response_schema: The type that the answer is converted to, which needs pydantic. If an
            answer does not fit, the interrupt stays open and the call that gave the answer raises
            pydantic's error. A dict is a JSON Schema that is only shown to the caller.

    Raises:
        UsageError: It was called outside a node or a router.

    Example::

        from tercet.graph import START, Command, InMemorySaver, StateGraph, interrupt

        def review(state):
            return {"approved": interrupt("Publish?")}

        app = StateGraph().add_node(review).add_edge(START, "review").compile(InMemorySaver())
        config = {"thread_id": "post-1"}
        assert app.invoke({}, config)["__interrupt__"][0].value == "Publish?"
        assert app.invoke(Command(resume=True), config) == {"approved": True}
    """
    node_context = current_node_context("interrupt(), unlike `tercet.ask`,")
    adapter = None
    if response_schema is not None and not isinstance(response_schema, dict):
        import pydantic

        adapter = pydantic.TypeAdapter(response_schema)
    refusal = None
    while node_context.asked < len(node_context.answers):
        node_context.asked += 1
        answer = isolate(node_context.answers[node_context.asked - 1], node_context.stored)
        try:
            return answer if adapter is None else adapter.validate_python(answer)
        except pydantic.ValidationError as error:
            refusal = error
    node_context.asked += 1
    schema = response_schema if adapter is None else adapter.json_schema()
    pause = GraphInterrupt((Interrupt(value, "", response_schema=schema),))
    if node_context.stored:
        vars(pause)[PAUSES] = id(CURRENT.get())
    if refusal is not None:
        vars(refusal)["_refuses_answer"] = True
        # This is journaled, so it leaves out the answer, which may hold a secret.
        vars(pause)["refusal"] = "\n".join(
            f"{'.'.join(map(str, each['loc'])) or 'The answer'}: {each['msg']}"
            for each in refusal.errors()
        )
        node_context.call.errors.append(refusal)
    raise pause


def _source(what: str) -> NodeContext | GraphCall:
    """The node or, in a task that a node has called, the call that the node is part of."""
    context = CURRENT.get()
    if NODE_CONTEXT.get() is not None or context is None or isinstance(context, WorkflowContext):
        return current_node_context(what)
    return call_behind(context) or GraphCall()


def get_config() -> dict[str, Any]:
    """Return the config of the current graph call, from a node or from any code that it calls.

    Raises:
        UsageError: It was called outside a node, a router or a task.
    """
    return _source("get_config()").config


def get_store() -> Any:
    """Return the `store` that the running graph was compiled with, or None if it has none.

    Raises:
        UsageError: It was called outside a node, a router or a task.
    """
    source = _source("get_store()")
    return (source.call if isinstance(source, NodeContext) else source).store


def get_runtime(context_schema: type[T] | None = None) -> Runtime[T]:
    """Return the `Runtime` of the current node, from the node or from any code that it calls.

    Args:
        context_schema: The class of `Runtime.context`, for type checkers.

    Raises:
        UsageError: It was called outside a node, a router or a task.
    """
    source = _source("get_runtime()")
    if isinstance(source, NodeContext):
        return source.runtime
    return Runtime(
        context=source.context, store=source.store, stream_writer=emit, control=source.control
    )


def get_stream_writer() -> Callable[[Any], None]:
    """Return a function that adds a chunk to the running graph's `"custom"` stream.

    Raises:
        UsageError: It was called outside a node, a router or a task.
    """
    source = _source("get_stream_writer()")
    return source.writer if isinstance(source, NodeContext) else emit
