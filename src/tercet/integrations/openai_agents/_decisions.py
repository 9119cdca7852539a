"""Journaling the user's functions that decide what an agent does next, such as guardrails.

Such a function may read a database, and so decide otherwise when the loop runs again. A finished
call of a tool would then be lost, or be asked about and made a second time.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from agents import FunctionTool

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
