"""The capability that sends one run's model calls, tool calls and output checks to the journal."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, TypeAlias

import anyio
from pydantic import ValidationError
from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequestNode,
    ModelResponse,
    ModelSettings,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    RunUsage,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolDefinition,
    ToolReturn,
    exceptions,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

from tercet._dsl.context import CURRENT
from tercet._dsl.runtime import emit
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.payloads import REPLY
from tercet.integrations._calls import Body, Usage, ask_approvals, call_model, call_step, call_tool
from tercet.integrations._changes import Outcome, keeping_changes
from tercet.integrations._delegation import check_may_wait
from tercet.integrations._options import AgentOptions, IncompleteReply
from tercet.integrations.pydantic_ai._plain_agents import refusing_plain_agents

#: The name of a method of `RunContext`, and the arguments of a call.
_Action: TypeAlias = tuple[str, tuple[Any, ...], dict[str, Any]]
#: With these a tool tells the agent what to do next. They are results, and are never retried.
_SIGNALS = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.ModelRetry,
    exceptions.ToolFailed,
    exceptions.ToolRetryError,
    ValidationError,
)


class Journaling(AbstractCapability[Any]):
    def __init__(
        self, name: str, options: AgentOptions, stream: bool, key: str | None = None
    ) -> None:
        """`key` is for a run in its caller's own task, and tells its calls from another run's."""
        self.identity = [] if key is None else [key]
        self.agent_name = name
        self.options = options
        self.stream = stream
        #: By id, the tool calls as the model made them. Validation may add varying defaults.
        self.calls: dict[str | None, ToolCallPart] = {}
        #: Set when this has cancelled the run, to wait for approvals.
        self.pending: DeferredToolRequests | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return _JournaledModel(model, self)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _JournaledToolset(toolset, self)

    async def wrap_node_run(
        self, ctx: RunContext[Any], *, node: Any, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """The code that prepares a request, such as a history processor, may run an agent."""
        run = functools.partial(handler, node)
        return await (refusing_plain_agents(run) if isinstance(node, ModelRequestNode) else run())

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: object, args: dict[str, Any]
    ) -> dict[str, Any]:
        self.calls[call.tool_call_id] = call
        return args

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: object,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """Journal the output function and the validators, which may do as much as a tool."""
        call = functools.partial(call_step, f"{self.agent_name}.output", self.identity)
        return await _run_user_code(ctx, [ctx.usage], call, functools.partial(handler, output))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        # If the caller is to execute some of the calls, it gets all the requests as the output.
        if requests.calls:
            return None
        if not self.identity:
            self.pending = requests
            ctx.cancel()
            await anyio.sleep_forever()
        check_may_wait(self.agent_name)
        answers = await ask_approvals(questions := questions_in(requests))
        ids = (each["id"] for each in questions)
        return requests.build_results(approvals=dict(zip(ids, answers, strict=True)))


def questions_in(pending: DeferredToolRequests) -> list[dict[str, Any]]:
    questions = []
    for call in pending.approvals:
        asked = {"tool": call.tool_name, "arguments": call.args_as_dict(), "id": call.tool_call_id}
        metadata = pending.metadata.get(call.tool_call_id)
        questions.append(asked | {"metadata": metadata} if metadata else asked)
    return questions


async def _run_user_code(
    ctx: RunContext[Any],
    changeable: list[object],
    call: Callable[[Body[Outcome]], Awaitable[Outcome]],
    body: Body[Any],
) -> Any:
    async def catching_signals() -> Any:
        try:
            return await refusing_plain_agents(body)
        except _SIGNALS as signal:
            return signal

    result = await keeping_changes(
        [ctx.deps, ctx.pending_messages, *changeable], call, catching_signals
    )
    if isinstance(result, _SIGNALS):
        raise result
    return result


@dataclasses.dataclass
class _JournaledToolset(WrapperToolset[Any]):
    journaling: Journaling

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        leaves: list[AbstractToolset[Any]] = []
        self.wrapped.apply(leaves.append)
        # Other toolsets may have tools that they do not offer at this step.
        if len(fixed := [t for t in leaves if isinstance(t, FunctionToolset)]) == len(leaves):
            self.journaling.options.check_tool_names(set(tools).union(*(t.tools for t in fixed)))
        # A `prepare` function may have withdrawn a tool since a call that is about to be replayed.
        for name in set(_tools_to_replay(self.journaling.agent_name)).difference(tools):
            stand_in = ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(name=name),
                max_retries=1,
                args_validator=SchemaValidator(core_schema.any_schema()),
            )
            tools = tools | {name: stand_in}
        return {name: _with_journaled_validator(name, tool) for name, tool in tools.items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # Another toolset may make a call that the model did not.
        part = self.journaling.calls.get(ctx.tool_call_id) or ToolCallPart(name, tool_args, "")
        call = functools.partial(
            call_tool,
            name,
            part.tool_call_id,
            part.args_as_dict(),
            options=self.journaling.options.for_tool(name),
            describe=_describe,
            is_plain=_is_plain(tool),
        )
        spent, actions, has_run = RunUsage(), list[_Action](), False

        async def body() -> Any:
            nonlocal has_run
            if tool.toolset is self:
                raise exceptions.ModelRetry(f"The tool {name!r} is not available.")
            has_run, own = True, _noting_actions(ctx, actions)
            with counting_apart(ctx.usage, spent) as own.usage:
                return await self.wrapped.call_tool(name, tool_args, own, tool)

        try:
            return await _run_user_code(ctx, [spent, actions], call, body)
        finally:
            ctx.usage.incr(spent)
            for method, args, kwargs in () if has_run else actions:
                if inspect.isawaitable(result := getattr(ctx, method)(*args, **kwargs)):
                    await result


def _with_journaled_validator(name: str, tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    """A validator may read a database, and so refuse a finished call when the loop runs again."""
    if (validator := tool.args_validator_func) is None:
        return tool

    async def validate(ctx: RunContext[Any], /, **arguments: Any) -> None:
        async def body() -> None:
            if inspect.isawaitable(checked := validator(ctx, **arguments)):
                await checked

        call = functools.partial(call_step, f"{name}.args_validator", [ctx.tool_call_id])
        await _run_user_code(ctx, [arguments], call, body)

    return dataclasses.replace(tool, args_validator_func=validate)


def _is_plain(tool: ToolsetTool[Any]) -> bool:
    """Whether the tool is a plain function. A combined toolset wraps the tools of its parts."""
    inner = getattr(tool, "source_tool", None)
    return _is_plain(inner) if inner else not getattr(tool, "is_async", True)


def _tools_to_replay(agent_name: str) -> list[str]:
    """The tools that the next recorded reply calls, and that have recorded results."""
    if not isinstance(context := CURRENT.get(), TaskContext):
        return []
    replies = context.results_of(f"{agent_name}.model")
    parts = codec.load(replies[0])[REPLY]["parts"] if replies else []
    names = [part["tool_name"] for part in parts if part["part_kind"] == "tool-call"]
    return [name for name in names if context.results_of(name)]


def _noting_actions(ctx: RunContext[Any], actions: list[_Action]) -> RunContext[Any]:
    """A copy of `ctx` that notes each call by which a tool steers the run, to be made again."""
    own = copy.copy(ctx)

    def act(method: str, *args: Any, **kwargs: Any) -> Any:
        actions.append((method, args, kwargs))
        return getattr(ctx, method)(*args, **kwargs)

    for method in ("cancel", "load_capability", "submit_output", "unload_capability"):
        setattr(own, method, functools.partial(act, method))
    return own


@contextlib.contextmanager
def counting_apart(total: RunUsage, spent: RunUsage) -> Iterator[RunUsage]:
    """Give a copy of `total` for a sub-agent to count in, and then add what it used to `spent`.

    Parallel sub-agents that shared one count would each record some of the others' usage.
    """
    before = total + spent
    own = copy.copy(before)
    try:
        yield own
    finally:
        spent.incr(own - before)


def _describe(outcome: Outcome) -> str:
    result = outcome["result"]
    if isinstance(result, ToolReturn):
        result = result.return_value
    return repr(result) if isinstance(result, _SIGNALS) else str(result)


class _JournaledModel(WrapperModel):
    def __init__(self, model: Model, journaling: Journaling) -> None:
        super().__init__(model)
        self._journaling = journaling

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async def body() -> tuple[Json, Usage]:
            response = await self._ask(messages, model_settings, model_request_parameters)
            (dumped,) = json.loads(ModelMessagesTypeAdapter.dump_json([response]))
            used, name = response.usage, response.model_name or self.model_name
            return dumped, Usage(name, used.input_tokens, used.output_tokens)

        name, options = f"{self._journaling.agent_name}.model", self._journaling.options.model
        reply = await call_model(name, self._journaling.identity, body, options, self.wrapped)
        (response,) = ModelMessagesTypeAdapter.validate_json(json.dumps([reply]))
        assert isinstance(response, ModelResponse)
        return response

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        """Give an event handler each part of the reply whole, once the reply is recorded."""
        response = await self.request(messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            response, model_request_parameters=model_request_parameters, replay_events=True
        )

    async def _ask(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        if not (self._journaling.stream and _can_stream(self.wrapped)):
            response = await self.wrapped.request(messages, settings, parameters)
            if response.text:
                emit(response.text)
            return response
        async with self.wrapped.request_stream(messages, settings, parameters) as stream:
            async for event in stream:
                match event:
                    case (
                        PartStartEvent(part=TextPart(content=text))
                        | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                    ) if text:
                        emit(text)
        response = stream.get()
        if _was_cut(stream, response):
            raise IncompleteReply(
                f"The stream from {self.model_name} ended with no finish reason, or with an error. "
                "If this server never sends a finish reason, use durable(..., stream=False)."
            )
        return response


def _can_stream(model: Model) -> bool:
    if isinstance(model, WrapperModel):
        return _can_stream(model.wrapped)
    # A `FunctionModel` may have been given no function for streams.
    is_implemented = type(model).request_stream is not Model.request_stream
    return is_implemented and getattr(model, "stream_function", True) is not None


def _was_cut(stream: StreamedResponse, response: ModelResponse) -> bool:
    if response.state == "incomplete" or response.finish_reason == "error":
        return True
    # Models that have no server, such as `TestModel`, give no finish reason.
    if response.state == "suspended" or response.provider_url is None:
        return False
    has_own_reason = "finish_reason" in (response.provider_details or {})
    # For Chat Completions, pydantic-ai puts "stop" in place of a missing finish reason.
    is_chat = any(kind.__name__ == "OpenAIStreamedResponse" for kind in type(stream).__mro__)
    return not has_own_reason and response.finish_reason in (None, "stop" if is_chat else None)
