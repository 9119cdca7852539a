"""`entrypoint` and `task`, under the name that LangGraph's users know them by."""

from tercet import entrypoint, task

__all__ = ["entrypoint", "task"]
