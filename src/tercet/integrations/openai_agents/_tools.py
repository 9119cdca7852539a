"""Journaling the SDK's tool calls."""

from __future__ import annotations

import copy
import functools
import inspect
import json
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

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
from tercet.integrations.openai_agents._decisions import with_journaled_checks
from tercet.integrations.openai_agents._scope import SCOPE, Scope, current_scope

#: After one of these a tool may have had its effect, so the model is not invited to try it again.
_FATAL = (CodecError, LimitExceeded, TaskInterrupted, ToolTimeoutError)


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


def with_variables(tool: FunctionTool, change: Callable[[dict[str, Any]], Any]) -> FunctionTool:
    """A copy of a tool from `Agent.as_tool`, which runs another agent or has other options.

    The SDK keeps the agent and the options only in the closure of the tool's function, with the
    agent as "self". `change` is given those variables by name, and returns the ones to replace.
    """
    twin = copy.copy(tool)
    invoker: Any = twin.on_invoke_tool
    function: Any = getattr(invoker, "_invoke_tool_impl", None)
    names = function.__code__.co_freevars if inspect.isfunction(function) else ()
    if not {"self", "session", "resolve_run_config"}.issubset(names):
        raise InvalidArgument(
            f"Cannot journal the agent inside the tool {tool.name!r}. Make the tool with "
            "`durable(agent).as_tool(...)`."
        )
    variables = dict(inspect.getclosurevars(function).nonlocals)
    variables |= change(variables)
    cells = tuple(types.CellType(variables[name]) for name in names)
    invoker._invoke_tool_impl = types.FunctionType(
        function.__code__, function.__globals__, closure=cells
    )
    twin._agent_instance = variables["self"]
    return twin


def is_plain_agent(tool: Tool) -> TypeGuard[FunctionTool]:
    # The SDK has no public way to tell that a tool is an agent.
    return isinstance(tool, FunctionTool) and tool._is_agent_tool and not is_durable_agent(tool)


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
    raising = _raising(tool)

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
        except Exception as error:
            return await _tell_model(tool, context, error)

    needs_approval: Any = tool.needs_approval
    if callable(needs_approval) and hasattr(tool.on_invoke_tool, "prepare_arguments"):
        needs_approval = functools.partial(_needs_approval, tool)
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
    if message is None or not hasattr(tool.on_invoke_tool, "__agents_bind_function_tool__"):
        raise error
    return message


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
