"""What the journaled models, tools and guardrails know of the run of the SDK that they are in."""

from __future__ import annotations

import contextvars

import attrs
from agents.mcp import MCPServer

from tercet._errors import UsageError
from tercet.integrations._options import AgentOptions


@attrs.define
class Scope:
    """One call of `Runner.run`: the outermost, or that of an agent which is used as a tool."""

    options: AgentOptions
    stream: bool
    #: By the id of each MCP server that the user has not connected, a copy that is connected.
    servers: dict[int, MCPServer]
    #: The ids of the tool calls that this run is inside. They tell parallel sub-agents apart.
    path: tuple[str, ...] = ()
    #: The name of the agent whose turn it is.
    agent_name: str = ""


SCOPE: contextvars.ContextVar[Scope] = contextvars.ContextVar("durable agent")


def current_scope() -> Scope:
    if (scope := SCOPE.get(None)) is None:
        raise UsageError(
            "A tool from `durable(agent).as_tool` works only for an agent that is durable too. "
            "Run the outer agent with `durable(agent).run`."
        )
    return scope
