"""`PostgresSaver`, as in `langgraph.checkpoint.postgres`."""

from tercet.graph._threads.savers import PostgresSaver

__all__ = ["PostgresSaver"]
