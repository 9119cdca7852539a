"""LangGraph's functional API: `@entrypoint(checkpointer=...)`, and tasks that return futures.

These are for programs that were written for `langgraph.func`. They are not `tercet.entrypoint` and
`tercet.task`, which make workflows.
"""

from tercet.graph._functional import entrypoint, task

__all__ = ["entrypoint", "task"]
