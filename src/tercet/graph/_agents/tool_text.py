"""Turning a tool's result into text for the model, without the fields that are marked as hidden.

A result that is not JSON is shown by `str`, which prints a pydantic field that has `exclude=True`.
Such fields are blanked in the text and not in the object, since other fields may be computed from
them.
"""

from __future__ import annotations

import collections
import json
import re
import types
from collections.abc import Mapping, ValuesView
from typing import Any

from tercet._journal import codec
from tercet.graph._model.copy_on_read import ATOMS
from tercet.graph._model.state_classes import instance_items

_CONTAINERS = (list, tuple, set, frozenset, collections.deque, ValuesView)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return without_hidden(str(value), value)


def without_hidden(text: str, value: Any) -> str:
    """The `str` or `repr` of a value, with `<hidden>` for the value of each hidden field in it."""
    for name, shown in hidden_values(value).items():
        lengths = sorted(set(map(len, shown)), reverse=True)
        pieces, copied = [], 0
        for match in re.finditer(rf"\b{re.escape(name)}=", text):
            start = match.end()
            ends = (start + each for each in lengths if text[start : start + each] in shown)
            # The value 1 must not be found at the start of the value 10.
            end = next((each for each in ends if not text[each : each + 1].isalnum()), None)
            if start > copied and end is not None:
                pieces.append(text[copied:start])
                copied = end
        text = "<hidden>".join([*pieces, text[copied:]]) if pieces else text
    return text


def hidden_values(value: Any) -> dict[str, set[str]]:
    """By field name, the `repr` of each hidden value inside `value`."""
    found: dict[str, set[str]] = {}
    waiting, seen = [value], {}
    while waiting:
        value = waiting.pop()
        if type(value) in ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Mapping):
            waiting += [*value, *value.values()]
        elif isinstance(value, _CONTAINERS):
            waiting += value
        elif isinstance(value, BaseException):
            waiting += value.args
        else:
            hidden = codec.hidden_fields(type(value))
            for name, field in _fields(value).items():
                if name in hidden:
                    found.setdefault(name, set()).add(repr(field))
                else:
                    waiting.append(field)
    return found


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, types.SimpleNamespace):
        return vars(value)
    if hasattr(type(value), "__pydantic_fields_set__"):
        return dict(value)
    return instance_items(value) or {}
