"""Reporting one call of a graph to callback handlers. `_execution/tracing.py` has its nodes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.lifecycle import (
    GraphCallbackHandler,
    GraphInterruptEvent,
    GraphResumeEvent,
)
from tercet.graph._execution.tracing import HiddenKeys, Span, Trace, notify
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._threads.workflow import hidden_keys
from tercet.graph._types import INTERRUPT, Command, Config, StateSnapshot


async def traced(
    run: Callable[[], Awaitable[Any]],
    graph: Graph,
    input: Any,
    call: GraphCall,
    own: Config,
    run_options: RunOptions,
    read_state: Callable[[], Awaitable[StateSnapshot]] | None,
) -> Any:
    """Make the call inside a span.

    `own` is the part of the call's config that it has not inherited from a node. `read_state` is
    None unless the call is on a thread.
    """
    config = call.config
    thread = {key: value for key, value in config["configurable"].items() if key == "thread_id"}
    span = Span(
        config | {"metadata": thread | config.get("metadata", {})}, run_id=own.get("run_id")
    )
    # `dispatch_custom_event` needs a parent even if nothing hears it.
    config["callbacks"] = span.children
    if not span.handlers:
        return await run()
    if keys := hidden_keys(graph):
        span.handlers.append(HiddenKeys(keys))
        span.children.add_handler(span.handlers[-1])
    trace = Trace.attach(graph, call.namespace, span.children)
    hearers: list[Any] = [each for each in span.handlers if isinstance(each, GraphCallbackHandler)]

    async def pause() -> tuple[Any, ...] | None:
        """The fields of an event, if the thread has not ended."""
        if read_state is None or not (state := await read_state()).next:
            return None
        is_before = not set(state.next).isdisjoint(run_options.get("before", ()))
        stop = "interrupt_before" if is_before else "interrupt_after"
        status = (
            "pending" if state.interrupts or not run_options.keys() & {"before", "after"} else stop
        )
        return span.id, status, state.config["configurable"]["checkpoint_id"], ()

    try:
        await span.start(own.get("run_name", graph.name), input)
        if hearers and (input is None or isinstance(input, Command)) and (at := await pause()):
            await notify(hearers, "on_resume", GraphResumeEvent(*at))
        output = span.output = await run()
        interrupts = tuple(output.get(INTERRUPT, ())) if isinstance(output, dict) else ()
        if hearers and ((at := await pause()) or interrupts):
            event = GraphInterruptEvent(*(at or (span.id, "pending", "", ())), interrupts)  # type: ignore[call-arg]
            await notify(hearers, "on_interrupt", event)
        if call.listener is not None and call.listener.has_reader and not call.namespace:
            # `astream_events` drops the chunks that it gets after the end of their span.
            await call.listener.caught_up()
    except BaseException as error:
        await trace.close(error)
        await span.end(error)
        raise
    await trace.close(None)
    await span.end()
    return output
