"""`AsyncPostgresStore`, in the module where LangGraph has it."""

from tercet.store.postgres import AsyncPostgresStore

__all__ = ["AsyncPostgresStore"]
