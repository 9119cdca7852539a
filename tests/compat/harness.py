"""Runs one source file on LangGraph and on tercet, and puts what they show in comparable form.

A program is a generator in `programs/`, written for LangGraph, that yields what it observes. For
tercet only the file's imports change, and `compile` is given a default scheduler.

`comparable` hides two things. Generated ids become numbers in order of first appearance, so which
ids are equal is still compared. Times become "time".
"""

import asyncio
import contextlib
import dataclasses
import datetime
import functools
import inspect
import os
import re
import sys
import types
from pathlib import Path
from unittest import mock

import trio
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from tercet.graph import StateGraph

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_GENERATED = re.compile(rf"(?:lc_run--|lc_)?{_UUID}(?:-\d+)?|(?:\d+-)?\b[0-9a-f]{{16,32}}\b")
#: The fields of the classes that each library has its own version of.
_FIELDS = {
    "Interrupt": ("value", "id"),
    "Overwrite": ("value",),
    "Item": ("namespace", "key", "value", "created_at", "updated_at"),
    "NodeSnapshot": ("id", "name", "error", "interrupts", "state", "result"),
}
_SAME_AS = {"PregelTask": "NodeSnapshot", "SearchItem": "Item"}


@functools.cache
def load(path: Path, library: str) -> types.ModuleType:
    source = path.read_text("utf-8")
    if library == "tercet":
        source = re.sub(r"(?m)^from langgraph\b", "from tercet", source)
        assert not re.search(r"(?m)^\s*(from|import) langgraph", source)
    module = types.ModuleType(f"{path.stem}_on_{library}")
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def scheduler(name: str) -> contextlib.AbstractContextManager:
    default = functools.partialmethod(StateGraph.compile, scheduler=name)
    return mock.patch.object(StateGraph, "compile", default)


def observe(program, loop="asyncio") -> list:
    """Each observation is converted at once, before the program can change it."""
    ids = {}
    if not inspect.isasyncgenfunction(program):
        return [comparable(each, ids) for each in program()]

    async def main():
        return [comparable(each, ids) async for each in program()]

    return trio.run(main) if loop == "trio" else asyncio.run(main())


def comparable(value, ids):
    def number(generated):
        return f"<id {ids.setdefault(generated, len(ids))}>"

    def convert(value):
        kind = _SAME_AS.get(type(value).__name__, type(value).__name__)
        if kind in _FIELDS:
            return {"class": kind} | {name: convert(getattr(value, name)) for name in _FIELDS[kind]}
        match value:
            case str() if type(value) is str:
                return _GENERATED.sub(lambda match: number(match[0]), value)
            case datetime.datetime():
                return "time"
            case tuple() if kind == "StateSnapshot":
                made = value.created_at and datetime.datetime.fromisoformat(value.created_at)
                return convert(value._replace(created_at=made)._asdict())
            case dict():
                # Sorted, so that ids are numbered in one order.
                return {
                    key: number(value[key]) if key == "checkpoint_id" else convert(value[key])
                    for key in sorted(value, key=str)
                }
            case list():
                return [convert(each) for each in value]
            case tuple():
                return tuple(convert(each) for each in value)
            case BaseMessage() | BaseModel():
                return {"class": kind} | convert(dict(value))
            case BaseException():
                return repr(value)
            case _ if dataclasses.is_dataclass(value):
                return {"class": kind} | convert(vars(value))
        return f"{kind}: {value}" if isinstance(value, (str, float)) else value

    return convert(value)
