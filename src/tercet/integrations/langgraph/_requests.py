"""Answering a model call from the journal, through LangChain's cache."""

from __future__ import annotations

import contextvars
import datetime
import json
import re
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.outputs import ChatGeneration, Generation

from tercet._journal.commands import digest
from tercet.integrations._hooks import GlobalHook
from tercet.integrations.langgraph._saver import wait_for

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
#: A time within this many seconds of the present is taken to mean "now".
_JUST_NOW = 120
#: The parts of dates, times and ids, in any format.
_VARYING = re.compile(
    r"\b[\da-f]{8}(-?[\da-f]{4}){6}\b|\d+|\b([AP]M"
    r"|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
    r"|(Mon|Tue|Wed|Thu|Fri|Sat|Sun)([a-z]{0,3}day)?)\b"
)


class Request(NamedTuple):
    #: A digest of what is asked of which model.
    identity: str
    #: The same, without the parts of dates, times and ids, or any other number.
    outline: str


class ModelCall(Protocol):
    def look_up(self, request: Request, is_async: bool) -> Future[list[Any] | None] | None:
        """Begin the call, which gives None or a list of its recorded result. None if it cannot."""

    def abandon(self) -> None: ...


#: The calls that this code has just started, and that have yet to ask the cache.
STARTED: contextvars.ContextVar[list[ModelCall]] = contextvars.ContextVar("tercet model calls")


class _JournalCache(BaseCache):
    """Passes everything on to the program's own cache, except the calls that have been recorded."""

    def __init__(self, wrapped: BaseCache | None) -> None:
        self.wrapped = wrapped

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        call = _next_call()
        begun = call and call.look_up(_request(prompt, llm_string), is_async=False)
        if begun and (recorded := begun.result()):
            return _generations(*recorded)
        return self.wrapped.lookup(prompt, llm_string) if self.wrapped else None

    async def alookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        if call := _next_call():
            try:
                recorded = await wait_for(call.look_up(_request(prompt, llm_string), True))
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


def _next_call() -> ModelCall | None:
    started = STARTED.get(None)
    return started.pop(0) if started else None


def _generations(recorded: list[Any]) -> list[Generation]:
    return [ChatGeneration(message=each, generation_info=info) for each, info in recorded]


def _request(prompt: str, model: str) -> Request:
    """What is asked of which model, without what differs each time that a node runs."""
    fields = "type", "content", "name", "tool_calls"
    messages = [
        [each.get("kwargs", {}).get(name) for name in fields] for each in json.loads(prompt)
    ]
    said = _TIME.sub(_unless_now, json.dumps(messages, sort_keys=True))
    model = _ADDRESS.sub("", model)
    return Request(*(digest(each, model, size=12) for each in (said, _VARYING.sub("", said))))


def _unless_now(match: re.Match[str]) -> str:
    try:
        given = datetime.datetime.fromisoformat(match[0])
        times = given.timestamp(), given.replace(tzinfo=given.tzinfo or datetime.UTC).timestamp()
    except (ValueError, OverflowError, OSError):
        return match[0]
    return "now" if any(abs(each - time.time()) < _JUST_NOW for each in times) else match[0]
