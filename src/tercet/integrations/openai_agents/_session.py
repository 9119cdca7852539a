"""A session that is written once, and that reads as it did at first when the loop runs again."""

from __future__ import annotations

import functools
import inspect
import json
from typing import Any

from agents import (
    OpenAIConversationsSession,
    RunContextWrapper,
    Session,
    SQLiteSession,
    TResponseInputItem,
)
from agents.memory.session_settings import resolve_session_limit

from tercet._dsl.context import CURRENT
from tercet._errors import InvalidArgument, UsageError
from tercet._journal.codec import Json
from tercet._journal.commands import digest
from tercet.integrations._calls import call_step
from tercet.integrations._delta import difference, restore


class JournaledSession:
    """Journals only the length of the history, since the session itself stores the items."""

    def __init__(self, session: Session) -> None:
        if isinstance(session, OpenAIConversationsSession) or hasattr(session, "run_compaction"):
            raise InvalidArgument(
                f"A durable agent needs a session that keeps its items as they were added, and "
                f"{type(session).__name__} does not. Use another, such as SQLiteSession."
            )
        is_in_memory = isinstance(session, SQLiteSession) and str(session.db_path) == ":memory:"
        if is_in_memory and (caller := CURRENT.get()) is not None and not caller.shared.bare:
            raise InvalidArgument(
                f"The session {session.session_id!r} is only in memory, so a run that continues "
                "later would have lost the conversation. Give SQLiteSession the path of a file."
            )
        self._session = session
        self.session_id = session.session_id
        self.session_settings = getattr(session, "session_settings", None)
        for name in ("get_items", "add_items", "pop_item", "clear_session"):
            # The SDK reads the signatures, to learn whether to pass its context.
            method = functools.partial(getattr(self, f"_{name}"))
            setattr(self, name, functools.update_wrapper(method, getattr(session, name)))

    async def abbreviate(self, input: Json, context: object) -> Json:
        """A form of a run's input that refers to the session's items, and does not repeat them."""
        items = await self._history(context)
        return {"length": len(items), "digest": _digest(items), "rest": difference(items, input)}

    async def expand(self, short: Json, context: object) -> Json:
        """Undo `abbreviate`."""
        items = (await self._history(context))[: short["length"]]
        if _digest(items) != short["digest"]:
            raise UsageError(
                f"The session {self.session_id!r} has lost or changed some of the "
                f"{short['length']} items that it had when the agent asked for approval."
            )
        return restore(items, short["rest"])

    async def _history(self, context: object) -> list[TResponseInputItem]:
        if "wrapper" in inspect.signature(self._session.get_items).parameters:
            return await self._everything(wrapper=RunContextWrapper(context))
        return await self._everything()

    async def _everything(self, **context: Any) -> list[TResponseInputItem]:
        # Without a limit, a session would apply the one in its settings.
        return await self._session.get_items(limit=2**31 - 1, **context)

    async def _length(self, **context: Any) -> int:
        async def count() -> int:
            return len(await self._everything(**context))

        return await call_step("session.length", [], count)

    async def _get_items(
        self, limit: int | None = None, **context: Any
    ) -> list[TResponseInputItem]:
        length = await self._length(**context)
        limit = resolve_session_limit(limit, self.session_settings)
        start = 0 if limit is None else max(0, length - limit)
        return (await self._everything(**context))[start:length]

    async def _add_items(self, items: list[TResponseInputItem], **context: Any) -> None:
        async def add() -> None:
            # A crash may have come between adding the items and recording that.
            if (await self._everything(**context))[length : length + len(items)] != items:
                await self._session.add_items(items, **context)

        if items:
            length = await self._length(**context)
            await call_step("session.add_items", [], add)

    async def _pop_item(self, **context: Any) -> TResponseInputItem | None:
        pop = functools.partial(self._session.pop_item, **context)
        return await call_step("session.pop_item", [], pop)

    async def _clear_session(self, **context: Any) -> None:
        clear = functools.partial(self._session.clear_session, **context)
        await call_step("session.clear_session", [], clear)


def _digest(items: list[TResponseInputItem]) -> str:
    return digest(json.dumps(items, sort_keys=True))
