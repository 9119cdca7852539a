"""The real `Runnable` behind a compiled graph's runnable methods."""

from __future__ import annotations

import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig

from tercet.graph._execution.stream import GraphStream


class GraphRunnable(Runnable[Any, Any]):
    """Has the methods that `Runnable` builds on `invoke` and `stream`."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self.name = app.name
        self._streams: weakref.WeakSet[GraphStream] = weakref.WeakSet()

    def abandon_streams(self) -> None:
        """Stop the graph for each `astream` that is open, as if its reader had dropped it."""
        for stream in list(self._streams):
            stream._abandon()

    def __getattr__(self, name: str) -> Any:
        # A binding passes unknown names on to this, so `app.with_retry().get_state` works.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._app, name)

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self._app.get_input_schema(config)

    def get_output_schema(self, config: RunnableConfig | None = None) -> Any:
        return self._app.get_output_schema(config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._app.invoke(input, config, **options)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        return await self._app.ainvoke(input, config, **options)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        yield from self._app.stream(input, config, **options)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        async with self._app.astream(input, config, **options) as chunks:
            self._streams.add(chunks)
            async for chunk in chunks:
                yield chunk
