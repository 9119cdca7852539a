"""Telling callback handlers that a graph has paused or is resuming. This needs langchain-core."""

from __future__ import annotations

from typing import Any, TypeAlias
from uuid import UUID

import attrs
from langchain_core.callbacks import BaseCallbackHandler

from tercet.graph._types import Interrupt


@attrs.frozen
class GraphResumeEvent:
    """What `GraphCallbackHandler.on_resume` receives.

    Attributes:
        run_id: The id by which callback handlers know this call of the graph.
        status: `"interrupt_before"` or `"interrupt_after"` at a breakpoint, and otherwise
            `"pending"`.
        checkpoint_id: The checkpoint that the thread is at, or `""` with no checkpointer.
        checkpoint_ns: Always `()`. A subgraph's pause is reported as that of the outermost graph.
    """

    run_id: UUID | None
    status: str
    checkpoint_id: str
    checkpoint_ns: tuple[str, ...]


@attrs.frozen
class GraphInterruptEvent:
    """What `GraphCallbackHandler.on_interrupt` receives.

    Attributes:
        run_id: As in `GraphResumeEvent`.
        status: As in `GraphResumeEvent`.
        checkpoint_id: As in `GraphResumeEvent`.
        checkpoint_ns: As in `GraphResumeEvent`.
        interrupts: The open interrupts. A breakpoint has none.
    """

    run_id: UUID | None
    status: str
    checkpoint_id: str
    checkpoint_ns: tuple[str, ...]
    interrupts: tuple[Interrupt, ...]


GraphLifecycleEvent: TypeAlias = GraphInterruptEvent | GraphResumeEvent


class GraphCallbackHandler(BaseCallbackHandler):
    """A langchain-core callback handler with two more methods, which may be `async def`.

    Subclass it, and pass an instance in a config's `callbacks`.
    """

    def on_interrupt(self, event: GraphInterruptEvent) -> Any:
        """Called with an `event` when a call of the graph ends at an interrupt or a breakpoint."""

    def on_resume(self, event: GraphResumeEvent) -> Any:
        """Called with an `event` when a call is about to continue a thread that has not ended."""
