"""Asking a person about a graph's interrupts, and checking answers before the graph gets them."""

from __future__ import annotations

from typing import Any

from tercet._dsl.concurrency import gather
from tercet._dsl.waits import ask
from tercet.graph._execution.node_context import NODE_CONTEXT, interrupt

_BREAKPOINT = {"type": "breakpoint", "description": "The graph has stopped. Answer True to go on."}


async def ask_about(values: list[Any], error: str = "") -> list[Any]:
    """Get an answer to each interrupt: with interrupts in a graph's node, and else questions."""
    if NODE_CONTEXT.get() is None:
        return await gather(*(_answer_to(value, error) for value in values))
    return [await _answer_to(value, error) for value in values]


async def pass_breakpoint() -> None:
    while await _ask(_BREAKPOINT) is not True:
        pass


async def _ask(value: Any) -> Any:
    return await ask(value) if NODE_CONTEXT.get() is None else interrupt(value)


async def _answer_to(value: Any, error: str) -> Any:
    """LangChain's requests for approval also take True or False, as in the other integrations."""
    if not isinstance(value, dict):
        return await _ask(value)
    while True:
        answer = await _ask(value | {"error": error} if error else value)
        decision = {"type": "approve" if answer is True else "reject"}
        if value.get("type") == "tool_approval" and isinstance(answer, bool):
            return decision
        if not value.keys() >= {"action_requests", "review_configs"}:
            return answer
        allowed = [each["allowed_decisions"] for each in value["review_configs"]]
        given = {"decisions": [decision] * len(allowed)} if isinstance(answer, bool) else answer
        # An answer is final, so one that the middleware would raise on must not reach it.
        if _fits(given, allowed):
            return given
        error = (
            'Answer True, False, or {"decisions": [{"type": ...}]} with an allowed decision for '
            f"each action, not {answer!r}."
        )


def _fits(answer: Any, allowed: list[list[str]]) -> bool:
    match answer:
        case {"decisions": [*decisions]} if len(decisions) == len(allowed):
            return all(map(_is_allowed, decisions, allowed))
    return False


def _is_allowed(decision: Any, allowed: list[str]) -> bool:
    match decision:
        case (
            {"type": "approve" | "reject"}
            | {"type": "edit", "edited_action": {"name": str(), "args": dict()}}
            | {"type": "respond", "message": _}
        ):
            return decision["type"] in allowed
    return False
