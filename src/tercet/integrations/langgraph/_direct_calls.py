"""The model calls and tool calls that are not nodes of the graph that `durable` has copied.

A node's function makes them, or a sub-agent that is not wrapped in `durable`. Each has a `StandIn`.
LangChain's cache can give a model call its recorded reply, if the call asks it. Nothing can do that
for a tool, so only the checkpoint of a node that has no other work keeps a tool from running twice.
Under `durable`, any other call is refused at once. In a graph with no wrapper it is made, and noted
as an *effect* of its node, so that it can be refused if that node is cut short and makes it again.
There a model call that streams, or that blocks the loop, has its reply saved with the checkpoints.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from tercet._dsl.context import CURRENT
from tercet._dsl.options import checked_limits
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._errors import UsageError
from tercet._journal.commands import digest
from tercet.integrations._calls import Body, call_model, call_step
from tercet.integrations._options import AgentOptions, CallOptions
from tercet.integrations.langgraph._checkpoints import task_of
from tercet.integrations.langgraph._requests import Request
from tercet.integrations.langgraph._saver import JournalSaver
from tercet.integrations.langgraph._stand_ins import StandIn
from tercet.integrations.langgraph._steps import running_loop, step_of

#: The options of the innermost durable graph.
OPTIONS: contextvars.ContextVar[AgentOptions] = contextvars.ContextVar("options of the graph")
#: In the task of a tool call: its step, and whether it runs again when its sub-agent fails.
TOOL_TASK: contextvars.ContextVar[tuple[str, bool]] = contextvars.ContextVar("tool task")

_IN_A_TASK = "make the call in a function that is a `@tercet.task`"


class DirectCalls:
    """Journals the direct calls of one stretch of a graph."""

    def __init__(self, name: str, saver: JournalSaver, is_strict: bool) -> None:
        self.saver = saver
        self._name = name
        self._is_strict = is_strict
        #: By the namespace of a sub-agent, the place in a limit that its caller lends to it.
        self._lent: dict[str, asyncio.Lock] = {}
        #: By a node's namespace, those of its `before_question` requests that it has yet to repeat.
        self._expected: dict[str, dict[str, str]] = {}
        #: Likewise for its `timed` requests, and for its `replies`.
        self._timed: dict[str, list[list[str]]] = {}
        self._replies: dict[str, list[tuple[str, str]]] = {}

    def begin_node(self, node: str) -> None:
        if timed := self.saver.saved.timed.get(task_of(node)):
            self._timed[node] = list(timed)
        if replies := self.saver.saved.replies.get(task_of(node)):
            self._replies[node] = list(replies)
        if requests := self.saver.saved.before_question.get(task_of(node)):
            self._expected[node] = dict(requests)

    def begin_model(
        self, metadata: dict[str, Any], request: Request, is_async: bool
    ) -> StandIn | None:
        if self.saver.is_blocked_by(_node_of(metadata), is_sync=not is_async):
            self.check_unjournaled_model(
                metadata,
                "blocks the event loop on a model call",
                "In async code, use `await` and `ainvoke`",
            )
            return None
        options = OPTIONS.get()
        name = f"{self._name}.{metadata.get('langgraph_node')}.model"
        own = self._options(metadata, options.model, options.has_model_retry, "its model")
        call = functools.partial(call_model, name, [])
        # With a step of its own, a call is never compared with those that asked something else.
        step = f"{step_of(metadata)}/{self._identity_of(metadata, request)}"
        return self._stand_in(metadata, step, call, own, is_async)

    def recall(self, metadata: dict[str, Any], request: Request) -> tuple[str, list[Any]]:
        """For a model call with no stand-in: its identity, and its saved replies if it has any."""
        identity = self._identity_of(metadata, request)
        left = self._replies.get(_node_of(metadata), [])
        if found := next((each for each in left if each[0] == identity), None):
            left.remove(found)
        return identity, self.saver.saved.replies_at(found[1]) if found else []

    def _as_first_asked(self, node: str, request: Request) -> str:
        """The identity that a request had when its node first made it, at another time."""
        left = self._timed.get(node, [])
        same = [each for each in left if each[1] == request.exact]
        if same := same or [each for each in left if each[2] == request.timeless]:
            left.remove(same[0])
            return same[0][0]
        if request.timeless != request.exact:
            self.saver.note("timed", node, request.identity, request.exact, request.timeless)
        return request.identity

    def _identity_of(self, metadata: dict[str, Any], request: Request) -> str:
        """A node that goes on after a question must get the replies that the answer was about."""
        node = _node_of(metadata)
        identity = self._as_first_asked(node, request)
        known = self.saver.saved.before_question.get(task_of(node), {})
        if (expected := self._expected.get(node, {})) and identity not in known:
            alike = [each for each, outline in list(expected.items()) if outline == request.outline]
            if len(alike) != 1:
                self.saver.note_request(node, "", "")
                raise self._refusal(
                    f"Node {metadata.get('langgraph_node')!r} has run again after its interrupt, "
                    "and asks its model something else than before. The answer may have been about "
                    "the first reply. Build the prompt in an earlier node, or get what varies from "
                    "a `@tercet.task`. Continue or retry the run to go on with a new reply."
                )
            (identity,) = alike
        expected.pop(identity, None)
        self.saver.note_request(node, identity, request.outline)
        return identity

    def check_unjournaled_model(self, metadata: dict[str, Any], what: str, cure: str) -> None:
        # A sub-agent that is wrapped may have options, which could not apply.
        if self._is_strict or OPTIONS.get().model.keys() - {"retry"}:
            raise self._refusal(
                f"Node {metadata.get('langgraph_node')!r} {what}, which cannot be "
                f"journaled, and so would be repeated after a crash. {cure}, or {_IN_A_TASK}."
            )

    def note(self, kind: str, metadata: dict[str, Any], *fields: Any) -> Future[None] | None:
        """A call with no stand-in has finished. Returns what to wait for, if it can wait."""
        noted = self.saver.note(kind, _node_of(metadata), *fields)
        return None if self.saver.is_blocked_by(_node_of(metadata), is_sync=False) else noted

    def refuse_repeat(self, metadata: dict[str, Any], what: str) -> None:
        """Refuse, the first time, to repeat an effect."""
        if what in self.saver.cut_short.get(task_of(node := _node_of(metadata)), ()):
            self.saver.note("effect", node, "")
            raise self._refusal(
                f"Node {metadata.get('langgraph_node')!r} was cut short after it had called "
                f"{what}, and LangChain cannot be given that call's result. Continue the thread "
                "again to repeat the call. To avoid this, call a tool from a `ToolNode` and a "
                f"model with `await model.ainvoke(...)`, or {_IN_A_TASK}."
            )

    def begin_tool(
        self, metadata: dict[str, Any], name: str, arguments: Any, is_whole_node: bool
    ) -> StandIn | None:
        """`is_whole_node` says that the node was sent this one call, as in LangChain's agents."""
        node, options = metadata.get("langgraph_node"), OPTIONS.get().for_tool(name)
        if self._is_strict and not is_whole_node:
            raise self._refusal(
                f"Node {node!r} calls the tool {name!r} in a way that cannot be journaled, so a "
                "crash could repeat it. Use a `ToolNode` as the node, wrap the graph in `durable` "
                f"if it is a sub-agent, or {_IN_A_TASK}."
            )
        is_async = running_loop() is self.saver.loop
        if not is_whole_node:
            self.refuse_repeat(metadata, f"the tool {name!r}")
        if not (is_whole_node and options):
            return None
        if self.saver.is_blocked_by(_node_of(metadata), is_sync=not is_async):
            if self._is_strict:
                raise self._refusal(
                    f"The options of the tool {name!r} cannot apply while its sub-agent blocks the "
                    "event loop. In async code, call the sub-agent with `await` and `ainvoke`."
                )
            return None
        own = self._options(metadata, options, True, f"its tool {name!r}")
        said = digest(json.dumps(arguments, sort_keys=True))
        step = f"{step_of(metadata)}/{name}/{said}"

        async def call(body: Body[Any], options: CallOptions) -> Any:
            return await call_step(name, [arguments], body, arguments, **options)

        return self._stand_in(metadata, step, call, own, is_async)

    def _options(
        self, metadata: dict[str, Any], options: CallOptions, is_asked_for: bool, what: str
    ) -> CallOptions:
        """The options of a stand-in. Only running its caller again can retry a call."""
        step, is_retried = TOOL_TASK.get((step_of(metadata), True))
        if options.get("retry") and is_asked_for and step != step_of(metadata) and not is_retried:
            raise self._refusal(
                f"A tool has called a sub-agent that is not durable, so `retry` cannot apply to "
                f"{what}. Wrap the sub-agent in `durable`, with the options that it needs."
            )
        return {**options, "retry": None}

    def _stand_in(
        self,
        metadata: dict[str, Any],
        step: str,
        call: Callable[[Body[Any], CallOptions], Awaitable[Any]],
        options: CallOptions,
        is_async: bool,
    ) -> StandIn:
        context, limits = CURRENT.get(), checked_limits(options.get("limit"))
        assert isinstance(context, TaskContext)
        turn: contextlib.AbstractAsyncContextManager[None] = contextlib.nullcontext()
        held = checked_limits(context.task_call.task.limit)
        if lent := [each for each in limits if each.concurrent and not each.key and each in held]:
            # The tool that waits for this sub-agent may hold the last place, so it lends its own.
            turn = self._lent.setdefault(_node_of(metadata).rpartition("|")[0], asyncio.Lock())
            options = {**options, "limit": [each for each in limits if each not in lent]}

        async def in_turn(body: Body[Any]) -> Any:
            async with turn:
                return await call(body, options)

        is_here = is_async and running_loop() is self.saver.loop
        return StandIn(self.saver.loop, step, in_turn, asyncio.current_task() if is_here else None)

    def _refusal(self, message: str) -> UsageError:
        self.saver.refusal = error = UsageError(message)
        return error


def _node_of(metadata: dict[str, Any]) -> str:
    return str(metadata.get("langgraph_checkpoint_ns", ""))
