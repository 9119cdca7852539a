"""Refusing an agent that is not durable, when a durable agent's tool gives it to `Runner`.

The SDK has no public hook that reaches the calls of such an agent, so a crash would repeat them.
But it asks the trace provider for a span before an agent's first turn, even if tracing is off.
"""

from __future__ import annotations

import contextvars
from typing import Any, TypeVar

from agents.tracing import AgentSpanData, TraceProvider, get_trace_provider, set_trace_provider

from tercet._dsl.context import CURRENT
from tercet.integrations._calls import Body, may_repeat, plain_agent_error
from tercet.integrations._hooks import GlobalHook

T = TypeVar("T")

#: The context of the tool's task, and a list for the refusal, in case the tool catches that.
_TOOL: contextvars.ContextVar[tuple[object, list[Exception]]] = contextvars.ContextVar("tool")


class _Guard:
    def __init__(self, wrapped: TraceProvider) -> None:
        self.wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)

    def create_span(self, span_data: Any, *args: Any, **kwargs: Any) -> Any:
        context, refusals = _TOOL.get((None, []))
        # A durable agent runs in a task of its own, and so has another context.
        if isinstance(span_data, AgentSpanData) and context and context is CURRENT.get():
            refusals.append(plain_agent_error("`durable(agent).run(...)` in place of `Runner`"))
            raise refusals[-1]
        return self.wrapped.create_span(span_data, *args, **kwargs)


_PROVIDER = GlobalHook(get_trace_provider, set_trace_provider, _Guard)


async def refusing_plain_agents(body: Body[T]) -> T:
    """Await the body of a tool's task, which fails if it starts an agent that is not durable."""
    if not may_repeat():
        return await body()
    refusals: list[Exception] = []
    token = _TOOL.set((CURRENT.get(), refusals))
    try:
        with _PROVIDER.installed():
            result = await body()
    finally:
        _TOOL.reset(token)
    if refusals:
        raise refusals[0]
    return result
