"""Letting a run leave memory while the sub-agent of one of its tools waits for approval.

A tool's body runs again when its run is loaded again, so normally a tool that waits keeps its run
in memory. But most tools that run a sub-agent do nothing before that, so nothing would repeat.
"""

from __future__ import annotations

import contextlib
import dis
import inspect
from collections.abc import Iterator
from types import FrameType

from tercet._dsl.context import CURRENT
from tercet._dsl.tasks import Task
from tercet._engine.tasks.nested_calls import TaskContext
from tercet.integrations import _calls

#: Their code is between a tool's task and the tool's function, and may run again.
_LIBRARIES = ("agents", "pydantic_ai", "tercet")
#: The instructions that assign to anything but a local variable, or import, begin with these.
_EFFECTS: tuple[str, ...] = (
    "STORE_ATTR",
    "STORE_SUBSCR",
    "STORE_SLICE",
    "STORE_GLOBAL",
    "STORE_DEREF",
)
_EFFECTS += ("DELETE_", "IMPORT_")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")


def delegating_tool() -> Task[..., object] | None:
    """The task of the tool that is calling, if that has done nothing but call its sub-agent."""
    context, frame = CURRENT.get(), inspect.currentframe()
    # The walk ends at the function inside `call_tool` that is the body of the tool's task.
    while frame is not None and frame.f_code not in _calls.call_tool.__code__.co_consts:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _LIBRARIES and not _is_in_first_call(frame):
            return None
        frame = frame.f_back
    return context.task_call.task if frame and isinstance(context, TaskContext) else None


def _is_in_first_call(frame: FrameType) -> bool:
    """Whether a function is awaiting the first call that it makes, and has no loop or clean-up."""
    calls: list[int] = []
    for each in dis.get_instructions(frame.f_code):
        if each.offset <= frame.f_lasti:
            calls += [each.offset] if each.opname in _CALLS else []
            if each.opname.startswith(_EFFECTS):
                return False
            continue
        is_loop = each.opcode in dis.hasjrel and each.argval < max(calls, default=0)
        if is_loop or each.opname == "PUSH_EXC_INFO":
            return False
    return len(calls) == 1


@contextlib.contextmanager
def unloading(tool: Task[..., object] | None) -> Iterator[None]:
    """Give a tool's task, which serves this one call, the option `unload` for a while."""
    if tool is None or tool.unload:
        yield
        return
    tool.unload = True
    try:
        yield
    finally:
        tool.unload = False
