"""All that this integration reads of the SDK and that is not public. Importing this checks it.

The SDK has no public way to tell which agent a hand-off leads to, without running its `on_handoff`.
Nor has it one to reach the tools of the agent inside a tool from `Agent.as_tool`. The user's own
objects are only read, and all changes are made to copies.
"""

from __future__ import annotations

import copy
import inspect
import types
from collections.abc import Callable
from typing import Any

import agents
from agents import Agent, FunctionTool, Handoff

from tercet._errors import InvalidArgument

_VARIABLES = {"self", "session", "resolve_run_config"}


def target_of(handoff: Handoff[Any, Any]) -> object:
    return handoff._agent_ref and handoff._agent_ref()


def with_variables(tool: FunctionTool, change: Callable[[dict[str, Any]], Any]) -> FunctionTool:
    """A copy of a tool from `Agent.as_tool`, which runs another agent or has other options.

    The SDK keeps the agent and the options only in the closure of the tool's function, with the
    agent as "self". `change` is given those variables by name, and returns the ones to replace.
    """
    twin = copy.copy(tool)
    invoker: Any = twin.on_invoke_tool
    function: Any = getattr(invoker, "_invoke_tool_impl", None)
    names = function.__code__.co_freevars if inspect.isfunction(function) else ()
    if not _VARIABLES.issubset(names):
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


def check() -> None:
    """Raise `ImportError` unless each function here works on this version of the SDK."""
    agent, other = Agent[Any]("first"), Agent[Any]("second")
    tool = agent.as_tool("tool", "")

    def changes_a_copy() -> bool:
        found: list[dict[str, Any]] = []
        for each in (with_variables(tool, lambda _: {"self": other}), tool):
            with_variables(each, lambda variables: found.append(variables) or {})  # type: ignore[func-returns-value]
        return found[0]["self"] is other and found[1]["self"] is tool._agent_instance is agent

    probes: dict[str, Callable[[], bool]] = {
        "Handoff._agent_ref": lambda: target_of(agents.handoff(agent)) is agent,
        "the function inside Agent.as_tool": changes_a_copy,
    }
    for name, probe in probes.items():
        try:
            is_as_expected = probe()
        except (AttributeError, InvalidArgument):
            is_as_expected = False
        if not is_as_expected:
            raise ImportError(
                f"tercet relies on {name}, which is different in openai-agents "
                f'{agents.__version__}. Install a supported version: pip install ".[openai-agents]"'
            )


check()
