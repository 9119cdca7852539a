"""A callback handler that hears when a graph pauses and resumes. This needs langchain-core."""

from tercet.graph._execution.lifecycle import (
    GraphCallbackHandler,
    GraphInterruptEvent,
    GraphLifecycleEvent,
    GraphResumeEvent,
)

__all__ = ["GraphCallbackHandler", "GraphInterruptEvent", "GraphLifecycleEvent", "GraphResumeEvent"]
