"""Having each async model call in a graph take its turn with its client: see `_connections`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseLanguageModel

from tercet.integrations._connections import take_turn


class Turns(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self._ends: dict[UUID, Callable[[], object]] = {}

    async def on_chat_model_start(self, *args: Any, run_id: UUID, **about: Any) -> None:
        # A callback is not given the model, but a method of the model is among its callers.
        frame = inspect.currentframe()
        while frame and not isinstance(frame.f_locals.get("self"), BaseLanguageModel):
            frame = frame.f_back
        is_async = frame and frame.f_code.co_flags & (
            inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
        )
        if frame and is_async and (task := asyncio.current_task()):
            end = self._ends[run_id] = await take_turn(frame.f_locals["self"])
            # LangChain does not report a call that is cancelled.
            task.add_done_callback(lambda _: end())

    def on_llm_end(self, *args: Any, run_id: UUID, **about: Any) -> None:
        self._ends.pop(run_id, tuple)()

    on_llm_start = on_chat_model_start
    on_llm_error = on_llm_end
