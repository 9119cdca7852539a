"""Letting a run leave memory while the sub-agent of one of its tools waits for approval.

A tool's body runs again when its run is loaded again, so normally a tool that waits keeps its run
in memory. But most tools that run a sub-agent do nothing before that, so nothing would repeat.
Any other tool could wait only in memory, and would repeat its effects if the worker restarted in
the meantime. So its sub-agent may not ask, unless the tool's `unload` option says what is wanted.
"""

from __future__ import annotations

import contextlib
import contextvars
import dis
import inspect
from collections.abc import Iterator
from types import FrameType

from tercet._dsl.context import CURRENT
from tercet._dsl.tasks import Task
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._errors import UsageError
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
#: The name of a tool that has called this agent, or one above it, and that cannot run again.
_ACTING_TOOL = contextvars.ContextVar("acting tool", default="")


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
def called_by(tool: Task[..., object] | None) -> Iterator[None]:
    """Around the run of an agent. `tool` is from `delegating_tool`."""
    context, options = CURRENT.get(), _calls.TOOL_OPTIONS.get(None)
    with contextlib.ExitStack() as stack:
        is_acting = tool is None and options is not None and "unload" not in options
        if is_acting and isinstance(context, TaskContext):
            stack.callback(_ACTING_TOOL.reset, _ACTING_TOOL.set(context.task_call.name))
        yield


def check_may_wait(agent: str) -> None:
    """Refuse to wait for an approval inside a tool that may have acted already."""
    if tool := _ACTING_TOOL.get():
        raise UsageError(
            f"Agent {agent!r} needs an approval, but the tool {tool!r} that runs it does other "
            "things first, which would be repeated when the run goes on after the wait. Make the "
            "agent's `run` the tool's first call. Or put the tool's effects in tasks, which are "
            f'not repeated, and pass durable(..., tools={{"{tool}": {{"unload": True}}}}).'
        )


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
