"""Journaling the SDK's tool calls."""

from __future__ import annotations

import asyncio
import copy
import functools
import json
from collections.abc import Sequence
from typing import Any, TypeGuard

import attrs
from agents import (
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    ShellTool,
    Tool,
    ToolOriginType,
    ToolTimeoutError,
)
from agents.mcp import MCPServer
from agents.tool import (
    get_function_tool_origin,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from tercet._dsl.signatures import is_async
from tercet._errors import CodecError, InvalidArgument, LimitExceeded, TaskInterrupted, UsageError
from tercet._machine import Unloaded
from tercet.integrations._calls import call_tool
from tercet.integrations._changes import keeping_changes
from tercet.integrations._options import AgentOptions
from tercet.integrations.openai_agents._decisions import asks_for_approval, with_journaled_checks
from tercet.integrations.openai_agents._plain_agents import refusing_plain_agents
from tercet.integrations.openai_agents._scope import SCOPE, Scope, current_scope

#: After one of these a tool may have had its effect, so the model is not invited to try it again.
_FATAL = (CodecError, LimitExceeded, TaskInterrupted, ToolTimeoutError, UsageError)


@attrs.frozen(eq=False)
class AgentTool:
    """Invokes a journaled agent as a tool.

    This is no task, because the SDK must see the inner run each time, to find the approvals that it
    waits for. The inner agent's own model calls and tool calls are journaled.
    """

    #: The SDK's tool for that agent.
    tool: FunctionTool
    #: These are None if the agent has no `durable` of its own. Those of the outer agent then apply.
    options: AgentOptions | None = None
    stream: bool | None = None
    mcp_servers: Sequence[MCPServer] = ()

    def as_tool(self) -> FunctionTool:
        twin = copy.copy(self.tool)
        twin.on_invoke_tool = self
        return twin

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        outer = current_scope()
        path = (*outer.path, context.tool_call_id)
        stream = outer.stream if self.stream is None else self.stream
        token = SCOPE.set(Scope(self.options or outer.options, stream, outer.servers, path))
        try:
            return await _raising(self.tool).on_invoke_tool(context, arguments)
        except Exception as error:
            return await _tell_model(self.tool, context, error)
        finally:
            SCOPE.reset(token)


def is_agent_tool(tool: FunctionTool) -> bool:
    return _origin_of(tool) is ToolOriginType.AGENT_AS_TOOL


def _origin_of(tool: FunctionTool) -> ToolOriginType:
    origin = get_function_tool_origin(tool)
    return origin.type if origin else ToolOriginType.FUNCTION


def is_plain_agent(tool: Tool) -> TypeGuard[FunctionTool]:
    return isinstance(tool, FunctionTool) and is_agent_tool(tool) and not is_durable_agent(tool)


def check_tool(tool: Tool, agent_name: str) -> None:
    """Refuse a tool whose work would be repeated after a crash."""
    is_local = isinstance(tool, ApplyPatchTool | ComputerTool | CustomTool | LocalShellTool)
    if is_local or (isinstance(tool, ShellTool) and tool.executor is not None):
        raise InvalidArgument(
            f"Agent {agent_name!r} has a {type(tool).__name__}, whose calls tercet cannot journal. "
            "Give it a function tool that does the same."
        )


def is_durable_agent(tool: FunctionTool) -> bool:
    return isinstance(tool.on_invoke_tool, AgentTool)


def journaled_tool(tool: Tool) -> Tool:
    """A copy of a function tool whose calls are tasks. The provider runs the other kinds."""
    if not isinstance(tool, FunctionTool):
        return tool
    if is_durable_agent(tool):
        return with_journaled_checks(tool, tool.needs_approval)
    raising, function = _raising(tool), getattr(tool, "__wrapped__", None)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        scope = current_scope()
        call = functools.partial(
            call_tool,
            tool.qualified_name,
            "/".join([*scope.path, context.tool_call_id]),
            parse_arguments(arguments),
            options=scope.options.for_tool(tool.name),
            describe=lambda outcome: str(outcome["result"]),
            is_plain=function is not None and not is_async(function),
        )
        body = functools.partial(
            invoke_function_tool, function_tool=raising, context=context, arguments=arguments
        )
        try:
            guarded = functools.partial(refusing_plain_agents, body)
            return await keeping_changes([context.context], call, guarded)
        except Unloaded:
            # The loop has been cancelled, and the SDK would log any other error as fatal.
            raise asyncio.CancelledError from None
        except Exception as error:
            return await _tell_model(tool, context, error)

    needs_approval: Any = tool.needs_approval
    if callable(needs_approval):
        needs_approval = functools.partial(asks_for_approval, tool)
    twin = with_journaled_checks(tool, needs_approval)
    # The tool's own timeout applies inside the task, so that its outcome is recorded.
    twin.on_invoke_tool, twin.timeout_seconds = invoke, None
    return twin


def _raising(tool: FunctionTool) -> FunctionTool:
    """A copy that does not turn an error into a message, which must wait for the last retry."""
    return set_function_tool_failure_error_function(copy.copy(tool), None)


async def _tell_model(tool: FunctionTool, context: ToolContext[Any], error: Exception) -> str:
    """The message that the SDK would give the model for a tool's error. Else raise the error."""
    # The SDK wraps an error that ends an inner agent's run.
    if isinstance(error, _FATAL) or isinstance(error.__cause__, _FATAL):
        raise error
    message = await maybe_invoke_function_tool_failure_error_function(
        function_tool=tool, context=context, error=error
    )
    # A hand-made `FunctionTool` has no such handling, and its errors end the run.
    is_hand_made = _origin_of(tool) is ToolOriginType.FUNCTION and not hasattr(tool, "__wrapped__")
    if message is None or is_hand_made:
        raise error
    return message


def parse_arguments(text: str | None) -> dict[str, Any]:
    """A tool call's arguments for people to read. A model may send text that is no JSON object."""
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"text": text}
