"""Running a model call or a tool call as a task, which LangGraph's interrupts pass through.

A call that has asked a question or run a subgraph cannot simply be retried. LangGraph numbers those
within a run of a node, so a second attempt would start the subgraph afresh, and would shift the
answers. Such a call pauses the graph instead, and is made again when the graph goes on.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, cast

import attrs
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume
from langgraph.types import Interrupt

from tercet._dsl.options import retry_delay
from tercet._dsl.runtime import info
from tercet._journal.commands import digest
from tercet.integrations._calls import Body
from tercet.integrations._changes import keeping_changes
from tercet.integrations._options import CallOptions
from tercet.integrations.langgraph._checkpoints import RETRY
from tercet.integrations.langgraph._saver import SAVER
from tercet.integrations.langgraph._steps import begin_task, current_step


class Paused(Exception):
    """Ends the task of a call that LangGraph has interrupted. The call is made again later."""


class Postponed(Paused):
    """Ends the task of a call that has failed, and is to be retried when the graph goes on."""


async def run_as_task(
    call: Callable[[Body[Any], CallOptions], Awaitable[Any]],
    options: CallOptions,
    body: Body[Any],
    is_delegation: bool = False,
) -> Any:
    """Have `call` run `body` as a task.

    `is_delegation` says that `body` only runs a sub-agent, so it may run again to retry one of that
    sub-agent's calls.
    """
    saver, step, retry = SAVER.get(), current_step(), options.get("retry")
    node = get_config()["metadata"]["langgraph_checkpoint_ns"]
    signals: list[Exception] = []
    failures = 0

    def has_progress() -> bool:
        return saver is not None and saver.saved.has_progress(node)

    async def attempt() -> Any:
        begin_task()
        try:
            output = await body()
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
                signals.append(error)
                raise Paused from None
            inner = saver.retries if saver and is_delegation else []
            policy = retry or next((each for failed, each in inner if failed is error), None)
            number = failures + (info().attempt or 1)
            delay = None if policy is None else retry_delay(policy, number, error, step)
            if delay is not None and has_progress():
                signals.append(GraphInterrupt([Interrupt(delay, id=RETRY + digest(step))]))
                raise Postponed(repr(error)) from error
            raise
        return output if saver is None else await saver.pack(output)

    def is_retried_at_once(error: Exception) -> bool:
        assert retry is not None
        is_wanted = retry_delay(retry, 0, error, step) is not None
        return is_wanted and not (isinstance(error, Paused) or has_progress())

    def journaled(call: Callable[[Body[Any]], Awaitable[Any]]) -> Awaitable[Any]:
        if saver is None or saver.state is None:
            return call(attempt)
        return keeping_changes([saver.state], call, attempt)

    # With the key, a call that is made again after a pause has the same idempotency key, and finds
    # the tasks that it has called.
    keyed = cast(CallOptions, {**options, "key": digest(step, size=12)})
    if retry is not None:
        keyed["retry"] = attrs.evolve(retry, on=is_retried_at_once)
    while not signals:
        try:
            result = await journaled(lambda body: call(body, keyed))
        except Paused as pause:
            # Unless it has left a signal, this is the record of a pause in an earlier stretch.
            failures += isinstance(pause, Postponed)
        else:
            return result if saver is None else saver.unpack(result)
    raise signals[0]
