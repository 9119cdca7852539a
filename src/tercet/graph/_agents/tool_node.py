"""`ToolNode`: runs the tool calls of a model's last message, all at once.

Each call is a task of its own, so one that has finished does not run again when the node does:
after a crash, a retry or a sibling's `interrupt`. Replies and interrupts keep the calls' order.
"""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from tercet._dsl.bridge import run_blocking
from tercet._dsl.concurrency import gather, in_trio
from tercet._dsl.context import BRIDGE
from tercet._errors import InvalidArgument
from tercet._reflection import signature_of
from tercet.graph._agents.approval import NeedsApproval, approval_rule
from tercet.graph._agents.calling import as_callee
from tercet.graph._agents.messages import field_of, role_of
from tercet.graph._agents.tool_calls import (
    AsyncToolCallWrapper,
    PlainToolRuntime,
    ToolCall,
    ToolCallRequest,
    ToolCallWrapper,
    ToolInvocationError,
    calls_in,
)
from tercet.graph._agents.tool_jobs import Job, Toolbox, ToolJob, Unjournaled, WrapperJob
from tercet.graph._agents.tool_results import update_from
from tercet.graph._agents.tool_text import without_hidden
from tercet.graph._agents.tools import Tool
from tercet.graph._execution.node import _state_for
from tercet.graph._execution.node_context import NODE_CONTEXT, NodeContext
from tercet.graph._model.definition import Callee
from tercet.graph._model.messages import is_langchain_message, uses_langchain
from tercet.graph._model.runtime import Runtime
from tercet.graph._model.signatures import resolve
from tercet.graph._types import UNSET

#: The methods of langchain-core's `Runnable` that a `ToolNode` has too.
_RUNNABLE_METHODS = (
    *("abatch", "astream", "batch", "map", "pick", "pipe", "stream"),
    *("with_config", "with_fallbacks", "with_listeners", "with_retry"),
)


def _history(state: Any, key: str) -> Sequence[Any]:
    messages = state if isinstance(state, list) else field_of(state, key)
    if not messages:
        raise InvalidArgument(f"The state has no messages under the key {key!r}.")
    return messages


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router that goes to the node `"tools"` if the last message calls a tool, or else to `END`.

    Args:
        state: The graph's state, or a list of messages.
        messages_key: The state key that holds the messages.

    Raises:
        InvalidArgument: There are no messages.
    """
    return "tools" if field_of(_history(state, messages_key)[-1], "tool_calls") else "__end__"


class ToolNode:
    """A node that runs the tool calls in the model's last message, and adds their replies.

    The calls run concurrently. Each is a task, so a call that has finished does not run again after
    a crash, a retry or another tool's `interrupt`. With langchain-core installed, the node has a
    runnable's methods too, such as `with_fallbacks`.

    Args:
        tools: Plain functions or langchain-core tools.
        name: The node's name.
        tags: Tags to add to the config that the tools receive.
        handle_tool_errors: Which exceptions become replies to the model instead of failing the
            node. By default, only errors in a call's arguments do. Pass True for all, False for
            none, an exception class or a tuple of them, a string to reply with, or a function from
            the exception to the reply. A function handles the classes in its parameter's type hint.
        messages_key: The state key that holds the messages.
        wrap_tool_call: A function that runs in place of each call. It takes a `ToolCallRequest` and
            a handler, and returns a tool message or a `Command`. `handler(request)` runs the tool,
            and may be called any number of times.
        awrap_tool_call: The same as an `async def`, which awaits the handler. Either wrapper alone
            serves every call. If both are given, this one is used under asyncio.
        needs_approval: Which calls wait for a person before they run: True for all, a list of tools
            or their names, a function that takes the `ToolCallRequest`, or a dict from names to
            bools or such functions. The node interrupts with the call's `name`, `args` and `id`.
            Resume it with True, False, `{"approve": True, "args": {...}}` to run the tool with
            other arguments, or `{"approve": False, "reason": "..."}`.

    Raises:
        InvalidArgument: Two tools have the same name, or an option is not acceptable.

    Example::

        from tercet.graph import ToolNode

        def add(a: int, b: int) -> int:
            return a + b

        call = {"id": "1", "function": {"name": "add", "arguments": '{"a": 2, "b": 3}'}}
        state = {"messages": [{"role": "assistant", "tool_calls": [call]}]}
        assert ToolNode([add]).invoke(state)["messages"][0]["content"] == "5"
    """

    def __init__(
        self,
        tools: Sequence[Any],
        *,
        name: str = "tools",
        tags: Sequence[str] | None = None,
        handle_tool_errors: Any = UNSET,
        messages_key: str = "messages",
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
        needs_approval: NeedsApproval = False,
    ) -> None:
        self.name = name
        by_name = _by_name(tools)
        rule = approval_rule(needs_approval, by_name)
        self._box = Toolbox(by_name, messages_key, *_error_policy(handle_tool_errors), rule)
        self._tags = list(tags or ())
        self._wrappers = _wrappers(wrap_tool_call, awrap_tool_call)

    @property
    def tools_by_name(self) -> dict[str, Any]:
        """The tools. In a process that has imported langchain-core, they are all its tools."""
        return {name: tool.shown(not uses_langchain()) for name, tool in self._box.tools.items()}

    async def __call__(self, state: Any, config: Any = None) -> Any:
        """The async form of `invoke`."""
        return await self._run(state, config, is_blocking=in_trio())

    ainvoke = __call__

    def invoke(self, state: Any, config: Any = None) -> Any:
        """Run the tool calls in the model's last message, and return the update with their replies.

        Args:
            state: The graph's state, a list of messages, or a list of tool calls.
            config: The config to pass to the tools.

        Raises:
            InvalidArgument: The state has no message from the model.
        """
        run = functools.partial(self._run, state, config, is_blocking=True)
        return (BRIDGE.get() or run_blocking)(run)

    def _as_runnable(self) -> Any:
        from langchain_core.runnables import RunnableLambda

        return RunnableLambda(self.invoke, self.ainvoke, name=self.name)

    def __getattr__(self, name: str) -> Any:
        if name not in _RUNNABLE_METHODS:
            raise AttributeError(f"A ToolNode has no attribute {name!r}")
        return getattr(self._as_runnable(), name)

    def __or__(self, other: Any) -> Any:
        return self._as_runnable() | other

    async def _run(self, given: Any, config: Any, is_blocking: bool) -> Any:
        calls, state = self._read(given)
        wrapper = self._wrappers[0 if is_blocking else -1] if self._wrappers else None
        jobs: list[Job] = []
        node_context = NODE_CONTEXT.get()
        unjournaled = Unjournaled(node_context)
        for index, call in enumerate(calls):
            job = (self._box, str(index), call, self._request(call, state, config), unjournaled)
            jobs.append(ToolJob(*job) if wrapper is None else WrapperJob(*job, wrapper=wrapper))
        if node_context is not None and len(jobs) == 1 and self._is_whole_node(node_context):
            jobs[0].take_imported_answers(node_context)
        # A failure cancels nothing, since a tool that is cut short would have to run again.
        limit = (config or (node_context.config if node_context else {})).get("max_concurrency")
        await gather(*(each.run() for each in jobs), limit=limit)
        for each in jobs:
            each.check()
        parts = [part for each in jobs for part in await each.finish()]
        return update_from(parts, self._box.key, isinstance(state, list))

    def _is_whole_node(self, node_context: NodeContext) -> bool:
        """Whether the node runs nothing else, so that all its questions are those of tools."""
        function = node_context.spec.callee and node_context.spec.callee.function
        # The prebuilt agent's node is a method of `Routes`.
        return getattr(getattr(function, "__self__", None), "tool_node", function) is self

    def _read(self, given: Any) -> tuple[list[ToolCall], Any]:
        """The calls to make, and the state that their tools see."""
        if isinstance(given, Mapping) and given.get("__type") == "tool_call_with_context":
            return [ToolCall.read(given["tool_call"], not uses_langchain())], given["state"]
        sent = given if isinstance(given, list) else [given]
        if sent and _is_call(sent[-1]):
            # The calls themselves, as from a `Send`.
            state, node_context = graph_state(), NODE_CONTEXT.get()
            # Reading `state` would copy the message, with all its calls, once for each call.
            message = last_from_model(
                (node_context and node_context.state.get(self._box.key)) or ()
            )
            is_plain = not (is_langchain_message(message) if message else uses_langchain())
            return [ToolCall.read(each, is_plain) for each in sent], state
        if (message := last_from_model(_history(given, self._box.key))) is None:
            raise InvalidArgument(f"Node {self.name!r} found no message from the model to act on.")
        return calls_in(message), given

    def _request(self, call: ToolCall, state: Any, config: Any) -> ToolCallRequest:
        node_context = NODE_CONTEXT.get()
        config = dict(config or (node_context.config if node_context else {}))
        config["metadata"] = {**config.get("metadata", {}), "lc_tool_call_id": call.id}
        if self._tags:
            config["tags"] = [*config.get("tags", ()), *self._tags]
        cls = PlainToolRuntime
        if uses_langchain():
            from tercet.graph._agents.injected import ToolRuntime as cls
        of_node = node_context.runtime if node_context else Runtime()
        tools = {name: tool.shown(call.is_plain) for name, tool in self._box.tools.items()}
        runtime = cls(
            state=state,
            context=of_node.context,
            config=config,
            stream_writer=of_node.stream_writer,
            tool_call_id=call.id,
            store=of_node.store,
            tools=list(tools.values()),
            execution_info=of_node.execution_info,
            server_info=of_node.server_info,
        )
        return ToolCallRequest(call.as_dict(), tools.get(call.name), state, runtime)


def last_from_model(messages: Sequence[Any]) -> Any:
    """The model's last message, or None."""
    return next((each for each in reversed(messages) if role_of(each) == "assistant"), None)


def graph_state() -> Any:
    """The state of the graph that is running, for a node that was given a `Send`'s argument."""
    if (node_context := NODE_CONTEXT.get()) is None:
        return {}
    return _state_for(
        node_context,
        Callee(graph_state, False, shape=node_context.spec.schema.state),
        node_context.state,
    )


def _is_call(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    has_call = {"name", "args", "id"} == value.keys() or {"function", "id"} <= value.keys()
    return has_call or {"name", "args"} == value.keys() or value.get("type") == "tool_call"


def _by_name(tools: Sequence[Any]) -> dict[str, Tool]:
    by_name: dict[str, Tool] = {}
    for tool in map(Tool, tools):
        if by_name.setdefault(tool.name, tool).given != tool.given:
            raise InvalidArgument(
                f"Two tools are named {tool.name!r}, so a model could call only one. Rename one."
            )
    return by_name


def _wrappers(blocking: Any, awaited: Any) -> list[Callee]:
    """Those that are given, with the one for blocking calls first."""
    for name, given in (("wrap_tool_call", blocking), ("awrap_tool_call", awaited)):
        if not (given is None or callable(given)):
            raise InvalidArgument(f"`{name}` takes a function; got {given!r}.")
    wrappers = [] if blocking is None else [as_callee(blocking)]
    return wrappers if awaited is None else [*wrappers, Callee(awaited, is_async=True)]


def _error_policy(given: Any) -> tuple[tuple[type, ...], Callable[[Exception], Any]]:
    """The exception classes that become replies, and the function that words them."""
    if given is UNSET:
        return (ToolInvocationError,), str
    if isinstance(given, bool):
        return (Exception,) if given else (), _describe
    if isinstance(given, str):
        return (Exception,), functools.partial(_constant, given)
    if isinstance(given, (type, tuple)):
        classes, word = given if isinstance(given, tuple) else (given,), _describe
    elif callable(given):
        hint = resolve(next(iter(signature_of(given).parameters.values())).annotation, given)
        classes, word = typing.get_args(hint) or (hint or Exception,), given
    else:
        classes = (given,)
    if not all(isinstance(each, type) and issubclass(each, Exception) for each in classes):
        raise InvalidArgument(
            "`handle_tool_errors` takes a bool, text, exception classes, or a function whose "
            f"argument is an exception; got {given!r}."
        )
    return classes, word


def _describe(error: Exception) -> str:
    return f"Error: {without_hidden(repr(error), error)}"


def _constant(text: str, error: Exception) -> str:
    return text
