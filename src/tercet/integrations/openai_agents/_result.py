"""Storing the parts of a `RunResult`, which refer to live agents and guardrails.

Those are stored by name, and load as the user's own objects. An item of a model's output is stored
in the form that the API has. The SDK's dataclasses are stored by their public fields.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import agents
import openai
from agents import Agent, ModelResponse, RunConfig

from tercet.integrations.openai_agents._model import (
    dump_item,
    dump_response,
    load_item,
    load_response,
)
from tercet.integrations.openai_agents._team import Team


def dump(value: Any) -> Any:
    """A value that the codec can store."""
    if isinstance(value, list):
        return [dump(each) for each in value]
    if isinstance(value, Agent) or hasattr(value, "guardrail_function"):
        return {"name": _name_of(value)}
    if isinstance(value, ModelResponse):
        return {"response": dump_response(value)}
    if isinstance(value, openai.BaseModel) and hasattr(value, "type"):
        return {"item": dump_item(value)}
    if dataclasses.is_dataclass(kind := type(value)) and _class_named(kind.__name__) is kind:
        names = [each.name for each in dataclasses.fields(kind) if each.init]
        fields = {name: getattr(value, name) for name in names if not name.startswith("_")}
        return {"class": kind.__name__, "fields": {name: dump(fields[name]) for name in fields}}
    return {"value": value}


def load(data: Any, named: dict[str, object]) -> Any:
    """Undo `dump`. `named` is from `named_objects`."""
    match data:
        case list():
            return [load(each, named) for each in data]
        case {"name": name}:
            # The code may have lost that agent or guardrail since.
            return named.get(name)
        case {"response": response}:
            return load_response(response)
        case {"item": item}:
            return load_item(item)
        case {"class": name, "fields": fields}:
            return _class_named(name)(**{name: load(fields[name], named) for name in fields})
    return data["value"]


def named_objects(team: Team, config: RunConfig | None) -> dict[str, object]:
    """The user's agents and guardrails, by the names that `dump` gives them."""
    found: list[Any] = list(team.originals.values())
    for owner in [*found, config, *team.tools()]:
        for kind in ("input", "output", "tool_input", "tool_output"):
            found += getattr(owner, f"{kind}_guardrails", None) or ()
    return {_name_of(each): each for each in found}


def _name_of(value: Any) -> str:
    if isinstance(value, Agent):
        return f"Agent {value.name}"
    return f"{type(value).__name__} {value.get_name()}"


def _class_named(name: str) -> Any:
    return getattr(agents, name, None) or getattr(agents.items, name, None)
