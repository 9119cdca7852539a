"""Shapes for a question to a person and for the answer, as in `langgraph.prebuilt.interrupt`.

They are conventions between a program and its user interface. tercet does not read them.
"""

from typing import Any, Literal, TypedDict

__all__ = ["ActionRequest", "HumanInterrupt", "HumanInterruptConfig", "HumanResponse"]


class ActionRequest(TypedDict):
    """The action that a program wants to take, and its arguments."""

    action: str
    args: dict[str, Any]


class HumanInterruptConfig(TypedDict):
    """Which kinds of answer the person may give."""

    allow_ignore: bool
    allow_respond: bool
    allow_edit: bool
    allow_accept: bool


class HumanInterrupt(TypedDict):
    """A value to pass to `interrupt`."""

    action_request: ActionRequest
    config: HumanInterruptConfig
    description: str | None


class HumanResponse(TypedDict):
    """A value to resume with. `args` is the text of a response, or the edited action."""

    type: Literal["accept", "ignore", "response", "edit"]
    args: str | ActionRequest | None
