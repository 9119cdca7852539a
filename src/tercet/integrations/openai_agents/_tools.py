"""Journaling the SDK's tool calls."""

from __future__ import annotations

import copy
import functools
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
from agents import (
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    RunContextWrapper,
    ShellTool,
    Tool,
    ToolTimeoutError,
)
from agents.mcp import MCPServer
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from tercet._errors import CodecError, InvalidArgument, LimitExceeded, TaskInterrupted
from tercet.integrations._calls import call_tool
from tercet.integrations._changes import keeping_changes
from tercet.integrations._options import AgentOptions
from tercet.integrations.openai_agents._scope import SCOPE, Scope, current_scope


@attrs.frozen(eq=False)
class AgentTool:
    """Invokes a durable agent as a tool.

    This is no task, because the SDK must see the inner run each time, to find the approvals that it
    waits for. The inner agent's own model calls and tool calls are journaled.
    """

    invoke: Callable[[ToolContext[Any], str], Awaitable[Any]]
    options: AgentOptions
    stream: bool
    mcp_servers: list[MCPServer]

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        outer = current_scope()
        path = (*outer.path, context.tool_call_id)
        token = SCOPE.set(Scope(self.options, self.stream, outer.servers, path))
        try:
            return await self.invoke(context, arguments)
        finally:
            SCOPE.reset(token)


def check_tool(tool: Tool, agent_name: str) -> None:
    """Refuse a tool whose work would be repeated after a crash."""
    is_local = isinstance(tool, ApplyPatchTool | ComputerTool | CustomTool | LocalShellTool)
    if is_local or (isinstance(tool, ShellTool) and tool.executor is not None):
        raise InvalidArgument(
            f"Agent {agent_name!r} has a {type(tool).__name__}, whose calls tercet cannot journal. "
            "Give it a function tool that does the same."
        )
    # The SDK has no public way to tell that a tool is an agent, or to give it another agent.
    if isinstance(tool, FunctionTool) and tool._is_agent_tool and not is_durable_agent(tool):
        raise InvalidArgument(
            f"The tool {tool.name!r} of agent {agent_name!r} is an agent that is not durable. "
            "Make the tool with `durable(agent).as_tool(...)`."
        )


def is_durable_agent(tool: FunctionTool) -> bool:
    return isinstance(tool.on_invoke_tool, AgentTool)


def journaled_tool(tool: Tool) -> Tool:
    """A copy of a function tool whose calls are tasks. The provider runs the other kinds."""
    if not isinstance(tool, FunctionTool) or is_durable_agent(tool):
        return tool
    # The SDK turns an error into a message for the model. That must wait for the last retry.
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        scope = current_scope()
        call = functools.partial(
            call_tool,
            tool.qualified_name,
            "/".join([*scope.path, context.tool_call_id]),
            parse_arguments(arguments),
            options=scope.options.for_tool(tool.name),
            describe=lambda outcome: str(outcome["result"]),
        )
        body = functools.partial(
            invoke_function_tool, function_tool=raising, context=context, arguments=arguments
        )
        try:
            return await keeping_changes([context.context], call, body)
        except (CodecError, LimitExceeded, TaskInterrupted, ToolTimeoutError):
            # The tool may have had its effect, so the model must not be invited to try it again.
            raise
        except Exception as error:
            message = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            # A hand-made `FunctionTool` has no such handling, and its errors end the run.
            if message is None or not hasattr(tool.on_invoke_tool, "__agents_bind_function_tool__"):
                raise
            return message

    twin = copy.copy(tool)
    # The tool's own timeout applies inside the task, so that its outcome is recorded.
    twin.on_invoke_tool, twin.timeout_seconds = invoke, None
    if callable(tool.needs_approval) and hasattr(tool.on_invoke_tool, "prepare_arguments"):
        twin.needs_approval = functools.partial(_needs_approval, tool)
    return twin


async def _needs_approval(
    tool: Any, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
) -> bool:
    """Ask whenever validation changes the arguments, as the SDK does for a tool that it made."""
    prepared = tool.on_invoke_tool.prepare_arguments(json.dumps(arguments), tool.name)
    if prepared is not None and not prepared.unchanged:
        return True
    verdict = tool.needs_approval(context, arguments, call_id)
    return await verdict if inspect.isawaitable(verdict) else verdict  # type: ignore[no-any-return]


def parse_arguments(text: str | None) -> dict[str, Any]:
    """A tool call's arguments for people to read. A model may send text that is no JSON object."""
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"text": text}
