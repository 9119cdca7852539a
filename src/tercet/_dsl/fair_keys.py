"""Telling at a run's start which other runs are likely to wait for the same limits.

The answer is the run's `RunRow.fair_key`. It only orders claims, so a wrong one breaks no limit.
It is exact if the workflow has limits with keys, and its code is at hand. A task's arguments are
not known yet, and a client may have only a workflow's name. Then the key is taken to be the
argument or field whose name a key function uses, or else the first argument that is text.
"""

from __future__ import annotations

import contextlib
import dis
import gc
import inspect
import operator
from collections.abc import Sequence
from typing import Any

from tercet._dsl.discovery import channels_of
from tercet._dsl.limit_keys import keys_of
from tercet._dsl.workflows import Workflow
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import digest

#: Among `key_names`, it stands for the first argument that is text.
FIRST_TEXT = ""
#: How many calls deep a key function is read.
_DEPTH = 3


def key_names(workflow: Workflow[..., Any]) -> list[str] | None:
    """The names in the key functions of a workflow and its tasks. None if they have no limits."""
    found = (*workflow.limits, *channels_of(workflow).limits)
    limits = [each for each in found if each.scope == "fleet"]
    names: list[str] = []
    for key in (each.key for each in limits if each.key):
        names += *_names_in(key), FIRST_TEXT
    return sorted(dict.fromkeys(names), key=FIRST_TEXT.__eq__) if limits else None


def _names_in(key: object, depth: int = _DEPTH) -> list[str]:
    """The names and strings in a key function, after those in the functions that it calls."""
    if isinstance(key, operator.attrgetter | operator.itemgetter):
        return [str(path).rpartition(".")[2] for path in key.__reduce__()[1]]
    if not (inspect.isfunction(key) and depth):
        return []
    # In `order.tenant`, the field tells more than the parameter.
    steps = sorted(dis.get_instructions(key), key=lambda step: "FAST" in step.opname)
    used = (it.argval if type(it.argval) is tuple else [it.argval] for it in steps)
    names = [name for each in used for name in each if type(name) is str]
    called = [*map(key.__globals__.get, names), *gc.get_referents(*key.__closure__ or ())]
    return [*(name for each in called for name in _names_in(each, depth - 1)), *names]


def fair_key(workflow: Workflow[..., Any], arguments: Json) -> str:
    """The key of a run with these stored arguments."""
    if not (workflow.limits or channels_of(workflow).limits):
        return ""
    if keyed := [each for each in workflow.limits if each.key]:
        # If a key function fails, the worker holds the run and says why.
        with contextlib.suppress(Exception):
            call = workflow._signature.check(*workflow._signature.load_arguments(arguments))
            return digest(workflow.name, *keys_of(keyed, call).values(), size=8)
    names = key_names(workflow)
    return guess_fair_key(workflow.name, arguments, workflow._signature.names.by_position, names)


def guess_fair_key(
    workflow: str, arguments: Json, parameters: Sequence[str], names: Sequence[str] | None
) -> str:
    """`parameters` are the workflow's that take a position, and `names` its `key_names`."""
    if names is None:
        return ""
    args, kwargs = arguments
    first = next((each for each in (*args, *kwargs.values()) if type(each) is str), None)
    places = [dict(zip(parameters, args, strict=False)) | {FIRST_TEXT: first}]
    for each in codec.dicts_in(arguments) if any(names) else ():
        match each:
            case {"~object": [_, dict(fields), *_]} | fields:
                places.append(fields)
    values = (place.get(name) for name in names for place in places)
    return digest(
        workflow, *next(([str(it)] for it in values if type(it) in (str, int)), []), size=8
    )
