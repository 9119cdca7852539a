"""Copies of an agent and of those that it hands off to, whose calls go to the journal.

The user's agents are never changed. A copy has a journaled model, journaled guardrails and
hand-offs to other copies, and wraps each tool as the SDK lists it, so that MCP tools are covered.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, cast

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    Model,
    RunConfig,
    RunContextWrapper,
    Tool,
    handoff,
)
from agents.mcp import MCPServer

from tercet._errors import InvalidArgument
from tercet.integrations._calls import call_step
from tercet.integrations._changes import keeping_changes
from tercet.integrations.openai_agents._decisions import journaled_guardrails, journaled_switch
from tercet.integrations.openai_agents._internals import target_of, with_variables
from tercet.integrations.openai_agents._model import JournaledModel, journaled_config
from tercet.integrations.openai_agents._scope import SCOPE, current_scope
from tercet.integrations.openai_agents._session import JournaledSession
from tercet.integrations.openai_agents._tools import (
    AgentTool,
    check_tool,
    is_plain_agent,
    journaled_tool,
)


class Team:
    """An agent, and all that it can hand off to or has as plain tools, directly or not.

    Attributes:
        originals: The user's agents, by name.
        first: The copy of the agent that starts.
    """

    def __init__(self, agent: Agent[Any]) -> None:
        self.originals: dict[str, Agent[Any]] = {}
        self._copies: dict[str, Agent[Any]] = {}
        self.first = self._copy(agent)

    def tools(self) -> list[Tool]:
        return [tool for agent in self.originals.values() for tool in agent.tools]

    def mcp_servers(self) -> Iterator[MCPServer]:
        """The servers of these agents, and of the agents that they use as tools."""
        for agent in self.originals.values():
            yield from agent.mcp_servers
        for tool in self.tools():
            if isinstance(invoker := getattr(tool, "on_invoke_tool", None), AgentTool):
                yield from invoker.mcp_servers

    def _copy(self, agent: Agent[Any]) -> Agent[Any]:
        if self.originals.setdefault(agent.name, agent) is not agent:
            raise InvalidArgument(
                f"Two agents are named {agent.name!r}. The journal knows an agent by its name, so "
                "give each its own."
            )
        if agent.name in self._copies:
            return self._copies[agent.name]
        for tool in agent.tools:
            check_tool(tool, agent.name)
        twin = self._copies[agent.name] = copy.copy(agent)
        twin.__class__ = _journaled_class(cast(Any, type(agent)))
        if isinstance(agent.model, Model):
            twin.model = JournaledModel(agent.model)
        twin.input_guardrails = journaled_guardrails(agent.input_guardrails, agent.name)
        twin.output_guardrails = journaled_guardrails(agent.output_guardrails, agent.name)
        twin.handoffs = [self._copy_handoff(each) for each in agent.handoffs]
        twin.tools = [self._copy_tool(each) for each in agent.tools]
        return twin

    def _copy_tool(self, tool: Tool) -> Tool:
        if is_plain_agent(tool):
            tool = AgentTool(with_variables(tool, self._copy_inner)).as_tool()
        if isinstance(tool, FunctionTool) and callable(tool.is_enabled):
            tool = copy.copy(tool)
            tool.is_enabled = journaled_switch(tool.is_enabled, tool.name)
        return tool

    def _copy_inner(self, variables: dict[str, Any]) -> dict[str, Any]:
        """The journaled forms of the agent and the options in a tool from `Agent.as_tool`."""
        own_config = variables["resolve_run_config"](None)
        options = journaled_options({"session": variables["session"], "run_config": own_config})
        return {
            "self": self._copy(variables["self"]),
            "session": options["session"],
            "resolve_run_config": lambda outer: options["run_config"] or outer,
        }

    def _copy_handoff(self, given: Agent[Any] | Handoff[Any, Any]) -> Any:
        if isinstance(given, Agent):
            return self._copy(given)
        if not isinstance(given, Handoff):
            raise InvalidArgument(
                f"A hand-off must be an Agent or a Handoff; got {given!r}. Only the first agent "
                "needs `durable`, which covers those that it hands off to."
            )
        target = target_of(given)
        if not isinstance(target, Agent):
            raise InvalidArgument(
                f"Cannot tell which agent the hand-off {given.tool_name!r} leads to. Make it with "
                "`agents.handoff(agent, ...)`."
            )

        async def on_invoke_handoff(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            async def body() -> str:
                return str((await given.on_invoke_handoff(context, arguments)).name)

            call = functools.partial(call_step, given.tool_name, current_scope().path)
            return self._copies[await keeping_changes([context.context], call, body)]

        twin = handoff(self._copy(target))
        for field in dataclasses.fields(given):
            if field.init:
                setattr(twin, field.name, getattr(given, field.name))
        twin.on_invoke_handoff = on_invoke_handoff
        twin.is_enabled = journaled_switch(given.is_enabled, given.tool_name)
        return twin


@functools.cache
def _journaled_class(kind: Any) -> Any:
    class Journaled(kind):  # type: ignore[misc]
        async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
            # The SDK calls this at the start of each turn.
            scope = current_scope()
            scope.agent_name = self.name
            return [journaled_tool(tool) for tool in await super().get_all_tools(run_context)]

        @property
        def mcp_servers(self) -> list[MCPServer]:
            scope = SCOPE.get(None)
            connected = scope.servers if scope else {}
            return [connected.get(id(each), each) for each in vars(self)["mcp_servers"]]

        @mcp_servers.setter
        def mcp_servers(self, servers: list[MCPServer]) -> None:
            self.__dict__["mcp_servers"] = servers

    return Journaled


def journaled_options(options: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments of a run, with a journaled `session` and `run_config`."""
    options = dict(options)
    if options.get("session") is not None:
        options["session"] = JournaledSession(options["session"])
    if (config := options.get("run_config")) is not None:
        config = journaled_config(RunConfig(**config) if isinstance(config, dict) else config)
        config.input_guardrails = journaled_guardrails(config.input_guardrails, "")
        config.output_guardrails = journaled_guardrails(config.output_guardrails, "")
        options["run_config"] = config
    return options
