"""Where in a graph the running code is, and how it reaches the run from there."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from tercet._dsl.bridge import _loop_is_running
from tercet._dsl.context import BRIDGE, CURRENT
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._errors import UsageError
from tercet.integrations._threads import THREAD

#: The event loop of the durable graph that this code is part of, if any.
LOOP: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "loop", default=None
)
#: The step of one of the integration's own records, which belongs to no node.
OWN_STEP = contextvars.ContextVar("own step", default="")
#: The context of the innermost task that runs a graph or one of its nodes.
_GRAPHS_TASK: contextvars.ContextVar[TaskContext] = contextvars.ContextVar("graph's task")


def step_of(metadata: dict[str, Any] | None) -> str:
    """Names the run of a node that has this metadata, and the tool call if it is in one."""
    keys = "langgraph_checkpoint_ns", "lc_tool_call_id"
    return "/".join(filter(None, map((metadata or {}).get, keys)))


def current_step() -> str:
    return OWN_STEP.get() or step_of((var_child_runnable_config.get() or {}).get("metadata"))


def begin_task() -> TaskContext | None:
    """Prepare a task's body to run a graph or one of its nodes. None if nothing is journaled."""
    # Functions that LangGraph runs in threads can then make durable calls, as a `def` task does.
    BRIDGE.set(_bridge)
    context = CURRENT.get()
    if not isinstance(context, TaskContext):
        return None
    context.divide_into_steps(current_step)
    _GRAPHS_TASK.set(context)
    return context


def is_in_graphs_task() -> bool:
    """False in a task of the user's own, even if that was given the graph's callbacks."""
    return _GRAPHS_TASK.get(None) is CURRENT.get() is not None


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def block_on(call: Coroutine[Any, Any, Any]) -> Any:
    """Run a call on the graph's loop, from one of the graph's threads."""
    if (thread := THREAD.get()) is not None:
        return thread.call(lambda: call)
    loop = LOOP.get()
    assert loop is not None
    return asyncio.run_coroutine_threadsafe(call, loop).result()


def _bridge(function: Callable[[], Awaitable[Any]]) -> Any:
    async def on_the_loop() -> Any:
        BRIDGE.set(None)
        return await function()

    if _loop_is_running():
        raise UsageError("A blocking call cannot be made from async code. Use its async form.")
    return block_on(on_the_loop())
