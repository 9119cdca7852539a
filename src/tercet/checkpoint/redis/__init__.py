"""`RedisSaver`, as in `langgraph.checkpoint.redis`."""

from tercet.graph._threads.savers import RedisSaver

__all__ = ["RedisSaver"]
