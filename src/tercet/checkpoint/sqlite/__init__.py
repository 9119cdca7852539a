"""`SqliteSaver`, as in `langgraph.checkpoint.sqlite`."""

from tercet.graph._threads.savers import SqliteSaver

__all__ = ["SqliteSaver"]
