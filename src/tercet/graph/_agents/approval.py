"""Asking a person before a tool runs: which calls need it, and what the answers mean."""

from __future__ import annotations

import functools
import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, TypeAlias

import attrs

from tercet._dsl.signatures import is_async, name_of
from tercet._errors import InvalidArgument
from tercet.graph._agents.tool_calls import ToolCall, ToolCallRequest
from tercet.graph._types import nearest

Predicate: TypeAlias = Callable[[ToolCallRequest], object]
NeedsApproval: TypeAlias = bool | Collection[Any] | Mapping[str, bool | Predicate] | Predicate

_HOW_TO_ANSWER = (
    'Answer True, False, {"approve": True, "args": {...}} or {"approve": False, "reason": "..."}.'
)


def approval_rule(given: NeedsApproval, tools: Collection[str]) -> Predicate:
    """The function that says whether a request needs approval. `tools` has the tools' names."""
    if isinstance(given, bool) or callable(given):
        if getattr(given, "name", None) in tools or name_of(given) in tools:  # type: ignore[arg-type]
            # Called as a predicate, the tool would run with no approval.
            return approval_rule([given], tools)
        return _as_predicate(given)
    if not isinstance(given, Collection):
        raise InvalidArgument(
            "`needs_approval` takes a bool, a list of tools or their names, a function of the "
            f"request, or a dict from names to bools or functions; got {given!r}."
        )
    if not isinstance(given, Mapping):
        listed = [given] if isinstance(given, str) else given
        given = dict.fromkeys(map(tool_name, listed), True)
    run_options = {name: _as_predicate(rule) for name, rule in given.items()}
    for name in run_options.keys() - tools:
        raise InvalidArgument(
            f"`needs_approval` names the unknown tool {name!r}. {nearest(name, tools)}"
        )
    return functools.partial(_by_name, run_options)


def _by_name(run_options: Mapping[str, Predicate], request: ToolCallRequest) -> bool:
    # A wrapper may have put another tool in the request, or another name in the call.
    names = {request.tool_call["name"], tool_name(request.tool)}
    return any(run_options[name](request) for name in names & run_options.keys())


def _always(answer: bool, request: ToolCallRequest) -> bool:
    return answer


def tool_name(tool: Any) -> str:
    return tool if isinstance(tool, str) else getattr(tool, "name", None) or name_of(tool)


def _as_predicate(rule: object) -> Predicate:
    if isinstance(rule, bool):
        return functools.partial(_always, rule)
    if not callable(rule) or is_async(rule):
        raise InvalidArgument(
            f"A rule in `needs_approval` is a bool or a function that is not async; got {rule!r}."
        )
    return rule


@attrs.frozen
class Decision:
    approve: bool = attrs.field(validator=attrs.validators.instance_of(bool))
    #: The arguments to run the tool with, in place of the model's.
    args: dict[str, Any] | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.instance_of(dict))
    )
    reason: str = attrs.field(default="", validator=attrs.validators.instance_of(str))

    def note(self) -> str:
        """What the model has to know about this decision, if anything."""
        notes = [] if self.approve else ["A person rejected this call, so the tool did not run."]
        if self.approve and self.args is not None:
            args = json.dumps(self.args, ensure_ascii=False, default=repr)
            notes.append(f"A person changed this call's arguments to {args}.")
        if self.reason:
            notes.append(f"The person's reason: {self.reason}")
        return " ".join(notes)


async def ask_for_approval(call: ToolCall, interrupt: Callable[[Any], Awaitable[Any]]) -> Decision:
    """Interrupt until the answer is a decision. To raise instead would strand the thread."""
    question = call.as_dict() | {"type": "tool_approval"}
    while True:
        answer = await interrupt(question)
        try:
            return Decision(**answer) if isinstance(answer, Mapping) else Decision(answer)
        except TypeError:
            question = question | {"error": f"{answer!r:.80} is not a decision. {_HOW_TO_ANSWER}"}
