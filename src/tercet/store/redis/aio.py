"""`AsyncRedisStore`, in the module where LangGraph has it."""

from tercet.store.redis import AsyncRedisStore

__all__ = ["AsyncRedisStore"]
