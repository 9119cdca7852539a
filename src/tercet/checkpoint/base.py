"""The class of all checkpointers, for hints, as in `langgraph.checkpoint.base`."""

from tercet.graph._threads.savers import Saver as BaseCheckpointSaver

__all__ = ["BaseCheckpointSaver"]
