"""Finding the channels that a workflow uses, so that a sender who has only a name can be checked.

This reads the code's references, so it misses channels whose names are computed. What it finds also
gives a type and a capacity to a channel that the workflow's own code uses by name.
"""

from __future__ import annotations

import difflib
import inspect
import types
import weakref
from collections.abc import Collection, Iterator
from typing import Any

import attrs

from tercet._dsl.channels import Channel
from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow
from tercet._journal import codec
from tercet._journal.codec import Json


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_objects(constant)


def _references(function: types.FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue
    for code in _code_objects(function.__code__):
        yield from (function.__globals__.get(name) for name in code.co_names)
        yield from (constant for constant in code.co_consts if isinstance(constant, str))


@attrs.frozen
class Channels:
    by_name: dict[str, Channel[Any]]
    #: For each name, the capacity and the shape of the type, as `Origin` stores them.
    described: dict[str, Json]


_found: weakref.WeakKeyDictionary[Workflow[..., Any], Channels] = weakref.WeakKeyDictionary()


def channels_of(workflow: Workflow[..., Any]) -> Channels:
    if workflow in _found:
        return _found[workflow]
    channels = {channel.name: channel for channel in workflow.channels}
    strings: set[str] = set()
    todo = [inspect.unwrap(workflow.function)]
    seen = set()
    while todo:
        function = todo.pop()
        if not isinstance(function, types.FunctionType) or function in seen:
            continue
        seen.add(function)
        for each in _references(function):
            if isinstance(each, Channel):
                channels.setdefault(each.name, each)
            elif isinstance(each, str):
                strings.add(each)
            elif isinstance(each, Task) or (
                isinstance(each, types.FunctionType) and each.__module__ == function.__module__
            ):
                todo.append(inspect.unwrap(each))
    described = {name: [each.capacity, codec.shape(each.type)] for name, each in channels.items()}
    # A string in the code that resembles a channel's name may be another channel's.
    lookalikes = sorted(text for text in strings if channels and misspelling_of(text, channels))
    described.update({text: [None, None] for text in lookalikes})
    _found[workflow] = Channels(channels, described)
    return _found[workflow]


def misspelling_of(name: str, known: Collection[str]) -> str | None:
    """The known name that this one is probably a slip for. Numbered variants are not slips."""
    if name in known or any(character.isdigit() for character in name):
        return None
    return next(iter(difflib.get_close_matches(name, known, n=1, cutoff=0.8)), None)
