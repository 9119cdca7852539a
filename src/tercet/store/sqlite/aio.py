"""`AsyncSqliteStore`, in the module where LangGraph has it."""

from tercet.store.sqlite import AsyncSqliteStore

__all__ = ["AsyncSqliteStore"]
