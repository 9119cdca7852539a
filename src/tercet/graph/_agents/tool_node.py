"""`ToolNode`: runs the tool calls of a model's last message, all at once.

Each call is a task of its own, so one that has finished does not run again when the node does:
after a crash, a retry or a sibling's `interrupt`. Replies and interrupts keep the calls' order.
"""

from __future__ import annotations

import contextlib
import functools
import json
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import attrs

from tercet._dsl.concurrency import gather, reraise
from tercet._dsl.context import BRIDGE
from tercet._dsl.tasks import Task
from tercet._engine.extension import on_asyncio, run_blocking
from tercet._errors import InvalidArgument
from tercet._journal.commands import digest
from tercet._reflection import signature_of
from tercet.graph._agents.tools import Tool, ToolCall, ToolInvocationError, as_text
from tercet.graph._execution.langchain import inherited_config
from tercet.graph._execution.node import as_commands, only
from tercet.graph._execution.node_context import SCOPE, Handoff, Pause, interrupt
from tercet.graph._model.copy_on_read import View
from tercet.graph._model.messages import is_langchain_message, uses_langchain
from tercet.graph._model.schema import as_updates
from tercet.graph._model.signatures import resolve
from tercet.graph._types import UNSET, Command, InvalidUpdateError, Send, refuse_unsupported

#: What a call's task returns: `{"pause": value}`, or `{"parts": [...]}`, in which each part is
#: `{"reply": message}` or `{"command": fields}`.
Record = dict[str, Any]


def _field(holder: Any, name: str, default: Any = None) -> Any:
    return (
        holder.get(name, default) if isinstance(holder, Mapping) else getattr(holder, name, default)
    )


def _history(state: Any, key: str) -> Sequence[Any]:
    messages = state if isinstance(state, list) else _field(state, key)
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
    return "tools" if _field(_history(state, messages_key)[-1], "tool_calls") else "__end__"


class ToolNode:
    """A node that runs the tool calls in the model's last message, and adds their replies.

    The calls run concurrently. Each is a task, so a call that has finished does not run again after
    a crash, a retry or another tool's `interrupt`.

    Args:
        tools: Plain functions or langchain-core tools.
        name: The node's name.
        tags: Tags to add to the config that the tools receive.
        handle_tool_errors: Which exceptions become replies to the model instead of failing the
            node. By default, only errors in a call's arguments do. Pass True for all, False for
            none, an exception class or a tuple of them, a string to reply with, or a function from
            the exception to the reply. A function handles the classes in its parameter's type hint.
        messages_key: The state key that holds the messages.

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
        **unsupported: Any,
    ) -> None:
        refuse_unsupported("ToolNode", unsupported)
        self.name = name
        self._tools = {tool.name: tool for tool in map(Tool, tools)}
        self.tools_by_name = {name: tool.given for name, tool in self._tools.items()}
        self._tags = list(tags or ())
        self._key = messages_key
        self._handled, self._word = _error_policy(handle_tool_errors)

    async def __call__(self, state: Any, config: Any = None) -> Any:
        """The async form of `invoke`."""
        config = dict(config or {})
        if self._tags:
            config["tags"] = [*config.get("tags", ()), *self._tags]
        calls, is_list = self._calls(state)
        jobs = [_Job(self, index, call, state, config) for index, call in enumerate(calls)]
        # A failure cancels nothing, since a tool that is cut short would have to run again.
        await gather(*(job.run() for job in jobs))
        for job in jobs:
            job.check()
        for job in jobs:
            while "pause" in job.record:
                job.answers.append(interrupt(job.record["pause"]))
                await job.run()
                job.check()
        return self._combine([part for job in jobs for part in job.record["parts"]], is_list)

    ainvoke = __call__

    def invoke(self, state: Any, config: Any = None) -> Any:
        """Run the tool calls in the model's last message, and return the update with their replies.

        Args:
            state: The graph's state, or a list of messages.
            config: The config to pass to the tools.

        Raises:
            InvalidArgument: The state has no message from the model.
        """
        return (BRIDGE.get() or run_blocking)(functools.partial(self, state, config))

    def _calls(self, state: Any) -> tuple[list[ToolCall], bool]:
        """The calls to make, and whether the state is a bare list of messages."""
        if isinstance(state, list) and state and _field(state[-1], "args") is not None:
            # The calls themselves, as from a `Send`.
            return [ToolCall.read(each, not uses_langchain()) for each in state], False
        for message in reversed(_history(state, self._key)):
            if (_field(message, "role") or _field(message, "type")) in ("assistant", "ai"):
                is_plain = not is_langchain_message(message)
                calls = _field(message, "tool_calls") or ()
                return [ToolCall.read(each, is_plain) for each in calls], isinstance(state, list)
        raise InvalidArgument(f"Node {self.name!r} found no message from the model to act on.")

    def _combine(self, parts: list[Record], is_list: bool) -> Any:
        if all("reply" in part for part in parts):
            replies = [part["reply"] for part in parts]
            return replies if is_list else {self._key: replies}
        combined: list[Any] = []
        for part in parts:
            if "reply" in part:
                combined.append({self._key: [part["reply"]]})
            else:
                *first, last = part["command"]["update"] or [None]
                combined += [Command(graph=part["command"]["graph"], update=each) for each in first]
                combined.append(Command(**part["command"] | {"update": last}))
        return combined


@attrs.define
class _Job:
    """One tool call, through its interrupts."""

    node: ToolNode
    index: int
    call: ToolCall
    state: Any
    config: dict[str, Any]
    answers: list[Any] = attrs.Factory(list)
    record: Record = attrs.Factory(dict)
    error: Exception | None = None

    @property
    def tool(self) -> Tool:
        return self.node._tools[self.call.name]

    async def run(self) -> None:
        call, tools = self.call, self.node._tools
        if call.name not in tools:
            text = f"There is no tool {call.name!r}. The tools are {', '.join(tools)}."
            self.record = {"parts": [{"reply": call.reply(text, "error")}]}
            return
        # The arguments are in the task's name, so a call that a person has edited is a new one.
        mark = digest(str(self.index), str(call.id), call.name, _canonical(call.args), size=6)
        outer = SCOPE.get()
        scope = outer and attrs.evolve(
            outer, key=f"{outer.key}/{mark}", answers=self.answers, asked=0
        )
        if scope is not None and outer is not None:
            scope._config = outer.config
        body = self._on_loop if self.tool.is_async else self._in_thread
        task: Any = Task(body, name=f"{call.name:.60}#{mark}", key=mark, check_args=False)
        try:
            self.record = await task(scope)
        except Exception as error:
            self.error = self.error or error

    def check(self) -> None:
        if self.error is not None:
            reraise(self.error)

    def _in_thread(self, scope: Any) -> Any:
        with self._recording(scope) as record:
            record["parts"] = self._parts(self.tool.bind(self.call, self.state, self.config)())
        return record

    async def _on_loop(self, scope: Any) -> Any:
        with self._recording(scope) as record:
            bound = self.tool.bind(self.call, self.state, self.config)
            is_langchain = self.tool.uses_langchain(self.call)
            record["parts"] = self._parts(await (on_asyncio(bound) if is_langchain else bound()))
        return record

    @contextlib.contextmanager
    def _recording(self, scope: Any) -> Iterator[Record]:
        record: Record = {}
        token = SCOPE.set(scope)
        try:
            with inherited_config(scope):
                yield record
        except BaseException as raised:
            if pause := only(raised, Pause):
                record["pause"] = pause.args[0]
            elif handoff := only(raised, Handoff):
                record["parts"] = self._parts(as_commands(handoff.args[0]))
            elif not isinstance(raised, Exception):
                raise
            elif isinstance(error := self.tool.blame(self.call, raised), self.node._handled):
                record["parts"] = [{"reply": self.call.reply(self.node._word(error), "error")}]
            else:
                # The caller gets this very exception, and not the journal's copy.
                self.error = error
                reraise(error)
        finally:
            SCOPE.reset(token)

    def _parts(self, result: Any) -> list[Record]:
        many = isinstance(result, list) and any(type(each) is Command for each in result)
        parts = [self._part(each) for each in (result if many else [result])]
        written = [
            _field(message, "tool_call_id")
            for part in parts
            for update in part.get("command", {}).get("update", ())
            for message in _as_list(update.get(self.node._key))
        ]
        is_own = all(part.get("command", {"graph": True})["graph"] is None for part in parts)
        if (
            is_own
            and any(part["command"]["update"] for part in parts)
            and self.call.id not in written
        ):
            raise InvalidUpdateError(
                f"The tool {self.call.name!r} returned a Command that does not answer its call. "
                f"Add a tool message with the call's `tool_call_id` to the key {self.node._key!r}."
            )
        return parts

    def _part(self, result: Any) -> Record:
        if type(result) is not Command:
            if not is_langchain_message(result):
                return {"reply": self.call.reply(as_text(result))}
            if self.call.is_plain:
                return {
                    "reply": self.call.reply(result.content, _field(result, "status", "success"))
                }
            if not all(isinstance(block, dict) for block in result.content):
                result.content = as_text(result.content)
            return {"reply": result}
        updates = as_updates(result.update, f"The update of tool {self.call.name!r}")
        for update in updates:
            for message in _as_list(update.get(self.node._key)):
                if (
                    is_langchain_message(message)
                    and _field(message, "tool_call_id") == self.call.id
                ):
                    message.name = self.call.name
        goto = [result.goto] if isinstance(result.goto, (str, Send)) else list(result.goto or ())
        goto = [
            Send(each.node, _unviewed(each.arg)) if type(each) is Send else each for each in goto
        ]
        fields = {"graph": result.graph, "update": updates, "goto": goto, "finish": result.finish}
        return {"command": fields}


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list) else [value]


def _unviewed(value: Any) -> Any:
    return value._plain_() if isinstance(value, View) else value


def _canonical(args: Any) -> str:
    return json.dumps(args, sort_keys=True, default=repr)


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
    return f"Error: {error!r}"


def _constant(text: str, error: Exception) -> str:
    return text
