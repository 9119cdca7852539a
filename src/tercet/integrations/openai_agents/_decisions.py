"""Journaling the user's functions that decide what an agent does next, such as guardrails.

Such a function may read a database, and so decide otherwise when the loop runs again. A finished
call of a tool would then be lost, or be asked about and made a second time.
"""

from __future__ import annotations

import asyncio
import contextvars
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from agents import Agent, FunctionTool, RunConfig, RunContextWrapper, Runner
from agents.testing import ScriptedModel, function_call

from tercet.integrations._calls import call_step
from tercet.integrations._changes import keeping_changes
from tercet.integrations.openai_agents._scope import current_scope

Guardrail = TypeVar("Guardrail")


async def _decide(
    name: str, identity: list[object], context: Any, function: Callable[..., Any], *args: Any
) -> Any:
    async def body() -> Any:
        verdict = function(*args)
        return await verdict if inspect.isawaitable(verdict) else verdict

    call = functools.partial(call_step, name, [*identity, *current_scope().path])
    return await keeping_changes([context.context], call, body)


def journaled_guardrails(guardrails: list[Guardrail] | None, owner: str) -> list[Guardrail]:
    """Copies of an agent's or a tool's guardrails."""
    # Guardrails run in parallel, and may share a name, so each is known by its place in the list.
    return [_guardrail(each, [owner, place]) for place, each in enumerate(guardrails or ())]


def _guardrail(guardrail: Any, identity: list[object]) -> Any:
    name, function = guardrail.get_name(), guardrail.guardrail_function

    async def check(first: Any, *rest: Any) -> Any:
        # A tool's guardrail has one argument, which holds the context of the tool call.
        context, call_ids = (first, []) if rest else (first.context, [first.context.tool_call_id])
        return await _decide(name, [*identity, *call_ids], context, function, first, *rest)

    return dataclasses.replace(guardrail, guardrail_function=check, name=name)


def journaled_switch(is_enabled: Any, name: str) -> Any:
    """The journaled form of a tool's or a hand-off's `is_enabled`."""

    async def check(context: Any, agent: Any) -> bool:
        return bool(await _decide(f"{name}.is_enabled", [], context, is_enabled, context, agent))

    return check if callable(is_enabled) else is_enabled


def with_journaled_checks(tool: FunctionTool, needs_approval: Any) -> FunctionTool:
    """A copy of a tool with its guardrails journaled, and `needs_approval` too."""

    async def check(context: Any, arguments: dict[str, Any], call_id: str) -> bool:
        name, args = f"{tool.name}.needs_approval", (context, arguments, call_id)
        return bool(await _decide(name, [call_id], context, needs_approval, *args))

    twin = copy.copy(tool)
    twin.needs_approval = check if callable(needs_approval) else needs_approval
    twin.tool_input_guardrails = journaled_guardrails(tool.tool_input_guardrails, "input")
    twin.tool_output_guardrails = journaled_guardrails(tool.tool_output_guardrails, "output")
    return twin


async def asks_for_approval(
    tool: Any, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
) -> bool:
    """Decide as the SDK would for the tool itself, whose `needs_approval` is a function.

    The SDK asks a person, and not that function, if validation changes the arguments. It does so
    only for its own kind of `on_invoke_tool`, which a journaled tool does not have. So this gives
    the SDK the call in a run of its own, which stops at the approval and never calls the tool.
    """
    is_up_to_the_function = False

    async def note(*_: object) -> bool:
        nonlocal is_up_to_the_function
        is_up_to_the_function = True
        return True

    twin = FunctionTool("tool", "", {}, tool.on_invoke_tool, needs_approval=note)
    model = ScriptedModel([[function_call("tool", arguments, call_id="call")]])
    agent, config = Agent[Any]("agent", model=model, tools=[twin]), RunConfig(tracing_disabled=True)
    # With no context variables, it is no part of the agent's trace.
    await asyncio.create_task(
        Runner.run(agent, "", run_config=config), context=contextvars.Context()
    )
    if not is_up_to_the_function:
        return True
    verdict = tool.needs_approval(context, arguments, call_id)
    return bool(await verdict if inspect.isawaitable(verdict) else verdict)
