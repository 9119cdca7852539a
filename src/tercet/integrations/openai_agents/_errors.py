"""Storing the SDK's errors, which refer to tercet's copies of the agents and to the user's context.

Those parts are taken off an error before its task ends, and are put back for the agent's caller.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from agents import AgentsException, RunContextWrapper, RunErrorDetails
from agents.usage import deserialize_usage, serialize_usage

from tercet._journal.codec import register_type
from tercet.integrations.openai_agents import _result

#: The attribute of an error that has those parts in a form that can be stored.
_PARTS = "_stored_parts"


class _Details(RunErrorDetails):
    """If the caller raises the error in turn, this is stored as None, since it has the context."""


register_type(_Details, lambda _: None, lambda _: None, "RunErrorDetails")  # type: ignore[arg-type,return-value]


def detach(error: BaseException | None) -> None:
    while error is not None:
        if isinstance(error, AgentsException):
            live = vars(error)
            names = live.keys() & {"guardrail", "guardrail_result"}
            parts = {name: _result.dump(live[name]) for name in names}
            if (details := error.run_data) is not None:
                names = {each.name for each in dataclasses.fields(details)} - {"context_wrapper"}
                parts["run_data"] = {it: _result.dump(getattr(details, it)) for it in sorted(names)}
                parts["usage"] = serialize_usage(details.context_wrapper.usage)
            live |= dict.fromkeys(parts.keys() - {"usage"}) | {_PARTS: parts}
        error = error.__cause__


def attach(error: AgentsException, named: dict[str, object], context: object) -> None:
    """Undo `detach`. `named` is from `_result.named_objects`."""
    # The parts may have been too large to store.
    if not isinstance(parts := vars(error).pop(_PARTS, None), dict):
        return
    if "run_data" in parts:
        wrapper = RunContextWrapper(context, deserialize_usage(parts.pop("usage")))
        fields: Any = {it: _result.load(each, named) for it, each in parts.pop("run_data").items()}
        error.run_data = _Details(context_wrapper=wrapper, **fields)
    vars(error).update({name: _result.load(each, named) for name, each in parts.items()})
