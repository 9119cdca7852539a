"""Refusing an agent that is not durable, when a durable agent's tool runs it.

pydantic-ai has no hook that reaches the calls of such an agent, so a crash would repeat them. But
`capture_run_messages` shows that one has started: a run first replaces what is in the list.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import weakref
from collections.abc import Iterator
from typing import TypeVar

import anyio
from pydantic_ai import ModelRequest, capture_run_messages

from tercet.integrations._calls import Body, may_repeat, plain_agent_error

T = TypeVar("T")

_IS_WATCHED = contextvars.ContextVar("is watched for plain agents", default=False)


async def refusing_plain_agents(body: Body[T]) -> T:
    """Await the body of a task, and cancel it as soon as it starts an agent that is not durable."""
    if not may_repeat():
        return await body()
    loop, token = asyncio.get_running_loop(), _IS_WATCHED.set(True)
    with capture_run_messages() as messages, anyio.CancelScope() as scope:
        messages.append(ModelRequest(parts=[]))
        unused = weakref.finalize(messages[0], lambda: loop.call_soon_threadsafe(scope.cancel))
        try:
            result = await body()
        finally:
            _IS_WATCHED.reset(token)
            is_refused = unused.detach() is None
    if is_refused:
        raise plain_agent_error("`durable(agent).run(...)`")
    return result


@contextlib.contextmanager
def as_durable_agent() -> Iterator[None]:
    """Keep the run of a durable agent from being taken for that of a plain one."""
    with capture_run_messages() if _IS_WATCHED.get() else contextlib.nullcontext():
        yield
