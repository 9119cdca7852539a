"""`durable`: running an agent of the OpenAI Agents SDK as a task, and storing its result."""

from __future__ import annotations

import contextlib
import copy
import functools
import json
from collections.abc import Mapping
from typing import Any, Generic, NoReturn, TypeVar

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    RunState,
    ToolApprovalItem,
    TResponseInputItem,
)
from agents.mcp import MCPServer
from agents.usage import deserialize_usage, serialize_usage
from pydantic_core import to_jsonable_python

from tercet._dsl.tasks import from_thread
from tercet._errors import InvalidArgument
from tercet._journal.codec import Json
from tercet._journal.commands import digest
from tercet.integrations._approvals import Stop, run_to_end
from tercet.integrations._options import AgentOptions, CallOptions
from tercet.integrations.openai_agents import _errors, _result
from tercet.integrations.openai_agents._scope import SCOPE, Scope
from tercet.integrations.openai_agents._streamed import StreamedRun
from tercet.integrations.openai_agents._team import Team, journaled_options
from tercet.integrations.openai_agents._tools import AgentTool, is_agent_tool, parse_arguments

Context = TypeVar("Context")

_TRIPWIRES = {"input": InputGuardrailTripwireTriggered, "output": OutputGuardrailTripwireTriggered}
#: The fields of a `RunResult` that are stored as they are, through `_result.dump`, in order.
_FIELDS = ["new_items", "raw_responses", "final_output"]
_FIELDS += [
    f"{kind}_guardrail_results" for kind in ("input", "output", "tool_input", "tool_output")
]
_FIELDS += ["last_agent"]


def durable(
    agent: Agent[Context],
    *,
    model: CallOptions | None = None,
    tools: Mapping[str, CallOptions] | None = None,
    stream: bool = True,
) -> DurableAgent[Context]:
    """Return a version of an agent whose model calls and tool calls are journaled.

    This covers the agents that it hands off to or has as tools, and so do the options.

    Args:
        agent: An agent of the OpenAI Agents SDK. It is not changed.
        model: The `CallOptions` for each model call. By default a call is made up to five times
            if its errors are transient.
        tools: The `CallOptions` for each tool, by its name. Those under `"*"` apply to every tool.
            By default a tool is called once.
        stream: Whether to ask the model for a stream, and emit its tokens as they come. Pass False
            for a server that cannot stream, or that reports no usage in a stream.

    Raises:
        InvalidArgument: An option is wrong, two agents have the same name, or an agent has a tool
            whose calls cannot be journaled.
    """
    if not isinstance(agent, Agent):
        raise InvalidArgument(f"durable takes an Agent of the OpenAI Agents SDK; got {agent!r}")
    Team(agent)
    return DurableAgent(agent, AgentOptions(model, tools), stream)


class DurableAgent(Generic[Context]):
    """What `durable` returns.

    Attributes:
        wrapped: The agent itself.
    """

    def __init__(self, agent: Agent[Context], options: AgentOptions, stream: bool) -> None:
        self.wrapped = agent
        self._options = options
        self._stream = stream

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"A durable agent has no {name!r}. Call its `run` in place of `Runner.run`, as in "
            "`await agent.run(input)`, and its `run_streamed` in place of `Runner.run_streamed`. "
            "The agent itself, which is not durable, is `.wrapped`."
        )

    async def run(
        self,
        input: str | list[TResponseInputItem],
        *,
        context: Context | None = None,
        **options: Any,
    ) -> RunResult:
        """Run the agent from a workflow, a task or a node, as `Runner.run` would.

        When a tool needs approval, this asks a question and waits for `True` or `False`. In a
        graph's node it calls `interrupt` instead. So the result never has `interruptions`.

        Args:
            input: As for `Runner.run`, except that it cannot be a `RunState`.
            context: As for `Runner.run`.
            **options: The other arguments of `Runner.run`, such as `max_turns` and `session`.
        """
        if not isinstance(input, str | list):
            raise InvalidArgument(f"input must be a string or a list of items; got {input!r}")
        team, given = self._team(), to_jsonable_python(input)
        live = {"context": context, **options}
        if session := options.get("session"):
            live["session"] = session.session_id
        named = _result.named_objects(team, options.get("run_config"))
        try:
            end = await run_to_end(
                self.wrapped.name,
                _identity(given),
                {"original_input": given},
                functools.partial(self._proceed, team, context, options),
                [context],
                {name: value for name, value in live.items() if value is not None},
            )
        except AgentsException as error:
            _errors.attach(error, named, context)
            raise
        fields = {name: _result.load(data, named) for name, data in end.value.items()}
        for kind, tripwire in _TRIPWIRES.items():
            if kind in fields:
                raise tripwire(fields[kind])
        wrapper = RunContextWrapper(context, deserialize_usage(end.state["usage"]))
        *first, last_agent = (fields[name] for name in _FIELDS)
        # The last agent has a place among the arguments, but no public keyword.
        arguments: list[Any] = [end.state.get("original_input", given), *first, wrapper, last_agent]
        return RunResult(*arguments)

    def run_sync(self, input: str | list[TResponseInputItem], **options: Any) -> RunResult:
        """Do what `run` does, from a task or a node that is a `def` function."""
        return from_thread(functools.partial(self.run, input, **options))

    def run_streamed(self, input: str | list[TResponseInputItem], **options: Any) -> StreamedRun:
        """Take the place of `Runner.run_streamed`. The arguments are those of `run`.

        The result's `stream_events` runs the agent to its end, and then gives the events of its
        items and hand-offs, with each message's text as one delta. A replay gives the same events.
        The tokens go to the run's stream as they arrive.
        """
        return StreamedRun(self.wrapped, functools.partial(self.run, input, **options))

    def as_tool(
        self, tool_name: str | None, tool_description: str | None, **options: Any
    ) -> FunctionTool:
        """Return a tool that runs this agent, for another durable agent to use.

        The arguments are those of `Agent.as_tool`. This agent's calls have its own `CallOptions`.
        """
        team = self._team()
        tool = team.first.as_tool(tool_name, tool_description, **journaled_options(options))
        return AgentTool(tool, self._options, self._stream, list(team.mcp_servers())).as_tool()

    def _team(self) -> Team:
        """Copy the agents as they are now, since a hand-off back is added after they are made."""
        team = Team(self.wrapped)
        if not any(agent.mcp_servers for agent in team.originals.values()):
            functions = (tool for tool in team.tools() if isinstance(tool, FunctionTool))
            self._options.check_tool_names([t.name for t in functions if not is_agent_tool(t)])
        return team

    async def _proceed(
        self, team: Team, context: object, options: dict[str, Any], start: Stop, answers: list[bool]
    ) -> Stop:
        async with contextlib.AsyncExitStack() as stack:
            if options.get("run_config") is None:
                options = options | {"run_config": (config := RunConfig())}
                stack.push_async_callback(config.model_provider.aclose)
            servers = await _connect(team, stack)
            stack.callback(SCOPE.reset, SCOPE.set(Scope(self._options, self._stream, servers)))
            options = journaled_options(options)
            given, session = copy.deepcopy(start.state), options.get("session")
            if start.requests:
                if session is not None:
                    given["original_input"] = await session.expand(given["original_input"], context)
                given = await RunState.from_json(
                    team.first, given, context_override=RunContextWrapper(context)
                )
                for item, is_approved in zip(given.get_interruptions(), answers, strict=True):
                    (given.approve if is_approved else given.reject)(item)
            else:
                given, options = given["original_input"], options | {"context": context}
            try:
                result = await Runner.run(team.first, given, **options)
            except InputGuardrailTripwireTriggered as error:
                return Stop({}, {"input": _result.dump(error.guardrail_result)})
            except OutputGuardrailTripwireTriggered as error:
                return Stop({}, {"output": _result.dump(error.guardrail_result)})
            except Exception as error:
                _errors.detach(error)
                raise
            stop = _pause(result) if result.interruptions else _finish(result, session is None)
            if session is not None and stop.requests:
                whole = stop.state["original_input"]
                stop.state["original_input"] = await session.abbreviate(whole, context)
            return stop


def _identity(input: Json) -> list[str]:
    """What was said. The items' ids may differ each time the caller builds them."""
    if isinstance(input, str):
        return [input]
    return [digest(*(json.dumps(item.get("content")) for item in input))]


async def _connect(team: Team, stack: contextlib.AsyncExitStack) -> dict[int, MCPServer]:
    """Connect a copy of each server that is not connected, so that runs do not share a session."""
    connected: dict[int, MCPServer] = {}
    for server in team.mcp_servers():
        if getattr(server, "session", True) is None and id(server) not in connected:
            twin = connected[id(server)] = copy.deepcopy(server)
            await twin.connect()  # type: ignore[no-untyped-call]
            stack.push_async_callback(twin.cleanup)
    return connected


def _finish(result: RunResult, with_input: bool) -> Stop:
    """With a session the input is not stored, because the SDK has put the whole history in it."""
    fields = {name: _result.dump(getattr(result, name)) for name in _FIELDS}
    state = {"original_input": to_jsonable_python(result.input)} if with_input else {}
    return Stop(state | {"usage": serialize_usage(result.context_wrapper.usage)}, fields)


def _pause(result: RunResult) -> Stop:
    state = result.to_state()
    data = _without_context(state.to_json(context_serializer=lambda context: {}))
    return Stop(data, None, [_request(item) for item in state.get_interruptions()])


def _request(item: ToolApprovalItem) -> dict[str, Any]:
    arguments = parse_arguments(item.arguments)
    return {"tool": item.qualified_name, "arguments": arguments, "id": item.call_id}


def _without_context(data: Any) -> Json:
    """A state without the user's context, which the SDK includes if that is a dict.

    The context may hold secrets and live objects, and the caller passes it again.
    """
    if isinstance(data, list | tuple):
        return [_without_context(each) for each in data]
    if not isinstance(data, dict):
        return data
    if "context_meta" in data and "context" in data:
        # The SDK would warn that it cannot rebuild the context of an agent that is a tool.
        meta = data["context_meta"] | {"requires_deserializer": False, "omitted": False}
        data = data | {"context": {}, "context_meta": meta}
    return {key: _without_context(value) for key, value in data.items()}
