"""Following a graph through LangChain's callbacks, which reach every model, tool and subgraph."""

from __future__ import annotations

import contextvars
import json
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.types import Command

from tercet.integrations._calls import Usage, call_model, publish
from tercet.integrations._options import IncompleteReply
from tercet.integrations.langgraph._saver import JournalSaver
from tercet.integrations.langgraph._steps import step_of

#: In the task of a model node: its step, and a list for the usage of its first model call.
MODEL_TASK: contextvars.ContextVar[tuple[str, list[Usage]]] = contextvars.ContextVar("model task")
#: In the task of a tool call: its step. That task reports the call itself.
TOOL_TASK: contextvars.ContextVar[str] = contextvars.ContextVar("tool task")
#: Their streams end with one of these keys. For other servers, LangChain checks only on request.
_PROVIDERS = ("openai", "azure", "anthropic")
_END_OF_REPLY = ("finish_reason", "stop_reason", "status")
_FROM_MODEL = "A model call raised this."


class Observer(BaseCallbackHandler):
    """Holds each node back until its checkpoint is journaled, and records usage and tool calls."""

    # The methods need the context of the code that they hear from, and its order.
    run_inline = True
    raise_error = True

    def __init__(self, name: str, saver: JournalSaver | None) -> None:
        self._name = name
        self._saver = saver
        #: For each call that is under way: a model's metadata, or a tool's name and call id.
        self._models: dict[UUID, dict[str, Any]] = {}
        self._tools: dict[UUID, dict[str, Any]] = {}

    async def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        if self._saver and any(tag.startswith("graph:step:") for tag in about["tags"] or ()):
            node = about["metadata"]["langgraph_checkpoint_ns"]
            await self._saver.before_node(node.rpartition("|")[0])

    def on_chat_model_start(self, serialized: Any, messages: Any, **about: Any) -> None:
        self._models[about["run_id"]] = {**(about["metadata"] or {}), "tags": about["tags"] or ()}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **about: Any) -> None:
        if (model := self._models.get(about["run_id"])) is not None:
            model["is_streamed"] = True
            if chunk is not None and chunk.text and "nostream" not in model["tags"]:
                publish(str(chunk.text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **about: Any) -> None:
        model = self._models.pop(run_id, None)
        reply = getattr(response.generations[0][0], "message", None) if model else None
        if model is None or not isinstance(reply, AIMessage):
            return
        is_whole = any(reply.response_metadata.get(key) for key in _END_OF_REPLY)
        if model.get("is_streamed") and model.get("ls_provider") in _PROVIDERS and not is_whole:
            error = IncompleteReply("The model's stream ended before its reply did.")
            error.add_note(_FROM_MODEL)
            raise error
        counts: Any = reply.usage_metadata or {}
        name = reply.response_metadata.get("model_name") or model.get("ls_model_name", "")
        usage = Usage(name, counts.get("input_tokens", 0), counts.get("output_tokens", 0))
        step, usages = MODEL_TASK.get((None, []))
        if step == step_of(model) and not usages:
            usages.append(usage)
        elif self._saver is not None:
            # This may be on a thread that is blocking the engine's loop, so it must not wait.
            self._saver.in_background(self._record(usage), step=str(run_id))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self._models.pop(run_id, None)
        error.add_note(_FROM_MODEL)

    async def _record(self, usage: Usage) -> None:
        async def body() -> tuple[None, Usage]:
            return None, usage

        await call_model(f"{self._name}.usage", [], body, {})

    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> None:
        if TOOL_TASK.get(None) != step_of(about["metadata"]):
            call = {"tool": serialized["name"], "id": about.get("tool_call_id")}
            self._tools[about["run_id"]] = call
            # A tool that code calls may be given anything, and an event must be storable.
            arguments = json.loads(json.dumps(about.get("inputs") or {}, default=repr))
            publish({"type": "tool_call", **call, "arguments": arguments})

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        if (call := self._tools.pop(run_id, None)) is not None:
            publish({"type": "tool_result", **call, "result": text_of(output, call["id"])})

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self._tools.pop(run_id, None)


class StreamingObserver(Observer):
    """By these two methods a model knows that someone wants its tokens."""

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


def is_from_model(error: Exception) -> bool:
    return _FROM_MODEL in getattr(error, "__notes__", ())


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
