"""Answering a model call from the journal, through LangChain's cache."""

from __future__ import annotations

import contextvars
import json
import re
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.outputs import ChatGeneration, Generation

from tercet._journal.commands import digest
from tercet.integrations._hooks import GlobalHook
from tercet.integrations.langgraph._prompt_times import MONTH, WEEKDAY, without_iso_now, without_now
from tercet.integrations.langgraph._saver import wait_for

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
#: The parts of dates, times and ids, in any format.
_VARYING = re.compile(rf"\b[\da-f]{{8}}(-?[\da-f]{{4}}){{6}}\b|\d+|\b([AP]M|{MONTH}|{WEEKDAY})\b")


class Request(NamedTuple):
    #: A digest of what is asked of which model, without the current time in ISO format.
    identity: str
    #: The same, without the parts of dates, times and ids, or any other number.
    outline: str
    #: The same with nothing left out, and without the current time in any format.
    exact: str
    timeless: str


class ModelCall(Protocol):
    def look_up(self, request: Request, is_async: bool) -> Future[list[Any] | None] | None:
        """Begin the call, which gives None or a list of its recorded result. None if it cannot."""

    def recall(self, request: Request) -> list[Any]:
        """Begin a call that can have no task of its own, and give its recorded replies, if any."""

    def abandon(self) -> None: ...


#: The calls that this code has just started, and that have yet to ask the cache.
STARTED: contextvars.ContextVar[list[ModelCall]] = contextvars.ContextVar("tercet model calls")


class _JournalCache(BaseCache):
    """Passes everything on to the program's own cache, except the calls that have been recorded."""

    def __init__(self, wrapped: BaseCache | None) -> None:
        self.wrapped = wrapped

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        call = next_call()
        begun = call and call.look_up(request_of(prompt, llm_string), is_async=False)
        if begun and (recorded := begun.result()):
            return _generations(*recorded)
        return self.wrapped.lookup(prompt, llm_string) if self.wrapped else None

    async def alookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        if call := next_call():
            try:
                recorded = await wait_for(call.look_up(request_of(prompt, llm_string), True))
            except BaseException:
                call.abandon()
                raise
            if recorded:
                return _generations(*recorded)
        return await self.wrapped.alookup(prompt, llm_string) if self.wrapped else None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if self.wrapped:
            self.wrapped.update(prompt, llm_string, return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if self.wrapped:
            await self.wrapped.aupdate(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        if self.wrapped:
            self.wrapped.clear(**kwargs)


CACHE = GlobalHook(get_llm_cache, set_llm_cache, _JournalCache)


def next_call() -> ModelCall | None:
    started = STARTED.get(None)
    return started.pop(0) if started else None


def _generations(recorded: list[Any]) -> list[Generation]:
    return [ChatGeneration(message=each, generation_info=info) for each, info in recorded]


def request_of(prompt: str, model: str) -> Request:
    """What is asked of which model, without what differs each time that a node runs."""
    fields = "type", "content", "name", "tool_calls"
    messages = [
        [each.get("kwargs", {}).get(name) for name in fields] for each in json.loads(prompt)
    ]
    exact = json.dumps(messages, sort_keys=True)
    said = without_iso_now(exact)
    forms = said, _VARYING.sub("", said), exact, without_now(exact)
    model = _ADDRESS.sub("", model)
    return Request(*(digest(each, model, size=12) for each in forms))
