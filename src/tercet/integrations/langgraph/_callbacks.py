"""Following a graph through LangChain's callbacks, which reach every model, tool and subgraph."""

from __future__ import annotations

import contextvars
import json
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any
from uuid import UUID

import attrs
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.types import Command

from tercet._dsl.bridge import ThreadCancelled, _loop_is_running
from tercet._dsl.options import Retry
from tercet.integrations._calls import Usage, call_model, publish
from tercet.integrations._changes import begin_node
from tercet.integrations._options import IncompleteReply
from tercet.integrations._threads import THREAD
from tercet.integrations.langgraph._direct_calls import OPTIONS, TOOL_TASK, DirectCalls
from tercet.integrations.langgraph._requests import STARTED, Request
from tercet.integrations.langgraph._saver import wait_for
from tercet.integrations.langgraph._stand_ins import StandIn
from tercet.integrations.langgraph._steps import is_in_graphs_task, running_loop, step_of

#: In the task of a model node: its step, and a list for the usage of its first model call.
MODEL_TASK: contextvars.ContextVar[tuple[str, list[Usage]]] = contextvars.ContextVar("model task")
#: Their streams end with one of these keys. For other servers, LangChain checks only on request.
_PROVIDERS = ("openai", "azure", "anthropic")
_END_OF_REPLY = ("finish_reason", "stop_reason", "status")
_MODEL = "a model"


@attrs.define(eq=False)
class _Call:
    """A model call or a tool call that is under way."""

    metadata: dict[str, Any]
    #: None if the call needs no stand-in, because it is part of a task's own work.
    direct: DirectCalls | None
    retry: Retry | None
    #: For a tool: its name and call id. For a model: its tags.
    about: Any
    stand_in: StandIn | None = None
    has_asked_cache: bool = False
    is_streamed: bool = False
    is_whole_node: bool = False
    #: For a model call with no stand-in: the identity to save its reply under, and the saved reply.
    identity: str = ""
    recalled: list[Any] = attrs.Factory(list)

    def look_up(self, request: Request, is_async: bool) -> Future[list[Any] | None] | None:
        self.has_asked_cache = True
        if self.direct:
            self.stand_in = self.direct.begin_model(self.metadata, request, is_async)
        if self.stand_in or not self.recall(request):
            return self.stand_in.begun if self.stand_in else None
        recorded: Future[list[Any] | None] = Future()
        recorded.set_result([self.recalled])
        return recorded

    def recall(self, request: Request) -> list[Any]:
        if self.direct:
            self.check_journaled()
            self.identity, self.recalled = self.direct.recall(self.metadata, request)
        return self.recalled

    def abandon(self) -> None:
        if self.stand_in:
            self.stand_in.ended.cancel()
            self.stand_in = None

    def check_journaled(self) -> None:
        if self.direct and not self.has_asked_cache:
            self.direct.check_unjournaled_model(
                self.metadata,
                "calls `stream` on a model, or calls one that has its own `cache` setting",
                "Call `invoke` or `ainvoke`, whose tokens reach the run's stream too, on a chat "
                "model with no `cache`",
            )


class Observer(BaseCallbackHandler):
    """Holds each node back until its checkpoint is journaled, and records models' and tools' calls.

    Its plain methods also serve async code, where they cannot wait. A `Waiter` does that for them.
    """

    # The methods need the context of the code that they hear from, and its order.
    run_inline = True
    raise_error = True

    def __init__(self, name: str, direct: DirectCalls | None) -> None:
        """`direct` is None if nothing is journaled."""
        #: By a call's id, what it is to wait for.
        self.waits: dict[UUID, tuple[_Call, Future[Any]]] = {}
        self._name = name
        self._direct = direct
        self._saver = direct.saver if direct else None
        self._calls: dict[UUID, _Call] = {}
        #: The runs of nodes that were sent one tool call.
        self._sent: set[UUID] = set()
        #: By the run of a sub-agent's node, what to call when it ends.
        self._node_ends: dict[UUID, Callable[[], object]] = {}

    async def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        if self._saver and any(tag.startswith("graph:step:") for tag in about["tags"] or ()):
            match inputs:
                case [{"name": _, "args": _, "id": _}] | {"__type": _, "tool_call": _}:
                    self._sent.add(about["run_id"])
            node = about["metadata"]["langgraph_checkpoint_ns"]
            if self._direct:
                self._direct.begin_node(node)
            if "|" not in node:
                self._saver.check_step(about["metadata"]["langgraph_step"])
            await self._saver.before_node(node.rpartition("|")[0])
            if "|" in node:
                self._node_ends[about["run_id"]] = begin_node(self._saver.state)

    def on_chain_end(self, *args: Any, run_id: UUID, **about: Any) -> None:
        self._node_ends.pop(run_id, tuple)()

    on_chain_error = on_chain_end

    def on_chat_model_start(self, serialized: Any, messages: Any, **about: Any) -> None:
        call = self._start_model(about)
        # A model that is given several prompts starts all their calls before it makes the first.
        earlier = STARTED.get([]) if about.get("batch_size", 1) > 1 else []
        STARTED.set([*earlier, call][-about.get("batch_size", 1) :])

    def on_llm_start(self, serialized: Any, prompts: Any, **about: Any) -> None:
        STARTED.set([])
        self._start_model(about).check_journaled()

    def _start_model(self, about: dict[str, Any]) -> _Call:
        _check_thread()
        direct = self._direct_calls()
        retry = OPTIONS.get().model.get("retry") if direct else None
        if direct:
            direct.refuse_repeat(about["metadata"] or {}, _MODEL)
        call = _Call(about["metadata"] or {}, direct, retry, about["tags"] or ())
        self._calls[about["run_id"]] = call
        return call

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **about: Any) -> None:
        if (call := self._calls.get(about["run_id"])) is not None:
            call.check_journaled()
            call.is_streamed = True
            is_shown = not call.recalled and "nostream" not in call.about
            if is_shown and getattr(chunk, "message", None) and chunk.text:
                publish(str(chunk.text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **about: Any) -> None:
        call = self._calls.pop(run_id, None)
        choices = [each for each in response.generations[0] if isinstance(each, ChatGeneration)]
        if call is None:
            return
        if not choices or not isinstance(reply := choices[0].message, AIMessage):
            self._note_effect(run_id, call, _MODEL)
            return
        call.check_journaled()
        if call.recalled or (call.stand_in and call.stand_in.begun.result()):
            # LangChain has added a cost to the recorded reply, as it does to any from a cache.
            counts: Any = reply.usage_metadata or {}
            reply.usage_metadata = {k: counts[k] for k in counts if k != "total_cost"} or None  # type: ignore[assignment]
            return
        is_whole = any(reply.response_metadata.get(key) for key in _END_OF_REPLY)
        if call.is_streamed and call.metadata.get("ls_provider") in _PROVIDERS and not is_whole:
            error = IncompleteReply("The model's stream ended before its reply did.")
            self._fail(run_id, call, error)
            self.waits.pop(run_id, None)
            raise error
        counts = reply.usage_metadata or {}
        name = reply.response_metadata.get("model_name") or call.metadata.get("ls_model_name", "")
        usage = Usage(name, counts.get("input_tokens", 0), counts.get("output_tokens", 0))
        step, usages = MODEL_TASK.get((None, []))
        replies = [[each.message, each.generation_info] for each in choices]
        if call.direct and call.identity:
            self._wait(
                run_id, call, call.direct.note("reply", call.metadata, call.identity, replies)
            )
        else:
            self._note_effect(run_id, call, _MODEL)
        if call.stand_in:
            self._wait(run_id, call, call.stand_in.finish((replies, usage)))
        elif step == step_of(call.metadata) and not usages:
            usages.append(usage)
        elif self._saver is not None:
            # This may be on a thread that is blocking the engine's loop, so it must not wait.
            self._saver.in_background(self._record(usage), step=str(run_id))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if (call := self._calls.pop(run_id, None)) is not None:
            self._fail(run_id, call, error)

    on_tool_error = on_llm_error

    async def _record(self, usage: Usage) -> None:
        async def body() -> tuple[None, Usage]:
            return None, usage

        await call_model(f"{self._name}.usage", [], body, {})

    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> None:
        metadata, name, run_id = about["metadata"] or {}, serialized["name"], about["run_id"]
        _check_thread()
        # The task of a tool call reports that call itself.
        if TOOL_TASK.get(("", False))[0] == step_of(metadata):
            return
        # A tool that another tool calls is part of that tool's work.
        others = list(self._calls.values())
        is_inner = about["parent_run_id"] not in self._sent and any(
            each.is_whole_node and step_of(each.metadata) == step_of(metadata) for each in others
        )
        direct = None if is_inner else self._direct_calls()
        retry = OPTIONS.get().for_tool(name).get("retry") if direct else None
        call = _Call(metadata, direct, retry, {"tool": name, "id": about.get("tool_call_id")})
        call.is_whole_node = about["parent_run_id"] in self._sent
        # A tool that code calls may be given anything, and an event must be storable.
        arguments = json.loads(json.dumps(about.get("inputs") or {}, default=repr))
        if direct is not None:
            call.stand_in = direct.begin_tool(metadata, name, arguments, call.is_whole_node)
        self._calls[run_id] = call
        self._wait(run_id, call, call.stand_in.begun if call.stand_in else None)
        _check_thread()
        publish({"type": "tool_call", **call.about, "arguments": arguments})

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        if (call := self._calls.pop(run_id, None)) is None:
            return
        publish({"type": "tool_result", **call.about, "result": text_of(output, call.about["id"])})
        if call.stand_in and self._saver:
            # The call counts as finished only once its node will not run again.
            call.stand_in.keep_result()
            self._saver.after_writes(call.metadata, call.stand_in.finish)
        elif not call.is_whole_node:
            self._note_effect(run_id, call, f"the tool {call.about['tool']!r}")

    def _note_effect(self, run_id: UUID, call: _Call, what: str) -> None:
        if call.direct and not call.stand_in:
            self._wait(run_id, call, call.direct.note("effect", call.metadata, what))

    def _direct_calls(self) -> DirectCalls | None:
        return self._direct if is_in_graphs_task() and MODEL_TASK.get(None) is None else None

    def _fail(self, run_id: UUID, call: _Call, error: BaseException) -> None:
        self.note_retry(call, error)
        self._wait(run_id, call, call.stand_in.fail(error) if call.stand_in else None)

    def note_retry(self, call: _Call, error: BaseException) -> None:
        if self._saver and call.retry:
            self._saver.retries.append((error, call.retry))

    def _wait(self, run_id: UUID, call: _Call, future: Future[Any] | None) -> None:
        if future is not None and _loop_is_running():
            self.waits[run_id] = call, future
        elif future is not None:
            future.result()


class StreamingObserver(Observer):
    """By these two methods a model knows that someone wants its tokens."""

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


class Waiter(BaseCallbackHandler):
    """Comes after an `Observer`, and awaits what that has left for it."""

    # LangChain keeps handlers in no order, except that those that run inline come first.
    run_inline = False
    raise_error = True

    def __init__(self, observer: Observer, direct: DirectCalls) -> None:
        self._observer = observer
        self._loop = direct.saver.loop

    async def _wait(self, *args: Any, run_id: UUID, **about: Any) -> None:
        call, future = self._observer.waits.pop(run_id, (None, None))
        # For a blocking call LangChain runs this on another loop, while the graph's may be blocked.
        if call is None or running_loop() is not self._loop:
            return
        try:
            await wait_for(future)
        except BaseException as error:
            self._observer.note_retry(call, error)
            call.abandon()
            raise

    on_llm_end = on_llm_error = on_tool_start = on_tool_end = on_tool_error = _wait


def _check_thread() -> None:
    """Keep a plain function that has been cancelled from making any further call."""
    if (thread := THREAD.get()) is not None and thread.is_cancelled and not _loop_is_running():
        raise ThreadCancelled


def text_of(output: Any, call_id: str | None) -> str:
    """What the model is told of a tool call, given the output of the tool or of its node."""
    return str(output) if call_id is None else "".join(_texts(output, call_id))


def _texts(value: Any, call_id: str) -> list[str]:
    if isinstance(value, ToolMessage):
        return [str(value.text)] if value.tool_call_id == call_id else []
    if isinstance(value, Command):
        value = value.update
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for part in parts for text in _texts(part, call_id)]
