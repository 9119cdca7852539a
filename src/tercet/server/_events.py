"""A run's stream as server-sent events. An event's id is its cursor, so a reader can resume."""

from __future__ import annotations

import contextlib
from typing import Any

import anyio
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tercet import Run
from tercet._dsl.concurrency import open_group
from tercet._engine import extension
from tercet._errors import TercetError
from tercet._journal.codec import Json
from tercet.server._replies import explain, to_json
from tercet.server._requests import Exchange, whole_number
from tercet.stores._protocol import ENDED, Status

#: Seconds of silence after which a comment is sent, so that proxies keep the connection.
KEEP_ALIVE = 15.0
#: Events read ahead of a slow reader. Those that are ready together share a write.
_AHEAD = 256


async def events(exchange: Exchange) -> Response:
    run = await exchange.run("after")
    # A browser that reconnects sends the same URL, so the header is the newer of the two.
    last = exchange.request.headers.get("last-event-id")
    after = whole_number(last, "Last-Event-ID") if last else exchange.integer("after")
    if after is not None and extension.row_of(run).status in (*ENDED, Status.HELD):
        async with run.stream(after) as stream:
            if await anext(stream, None) is None:
                # The one status that tells an `EventSource` not to connect again.
                return Response(status_code=204)
    return _EventStream(exchange, run, after)


def _frame(kind: str, data: Json, cursor: int | None = None) -> str:
    head = "" if cursor is None else f"id: {cursor}\n"
    return f"{head}event: {kind}\ndata: {to_json(data)}\n\n"


class _EventStream(Response):
    """Not a `StreamingResponse`, whose generator could not hold a task group open."""

    def __init__(self, exchange: Exchange, run: Run[Any], after: int | None) -> None:
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        super().__init__(headers=headers, media_type="text/event-stream")
        del self.headers["content-length"]
        self._exchange, self._run, self._after = exchange, run, after

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        if scope["method"] != "HEAD":
            # Servers report a reader's going away either as a message or as an error in `send`.
            try:
                async with self._exchange.while_connected():
                    await self._relay(write)
            except* (ClientDisconnect, OSError):
                pass
        with contextlib.suppress(OSError):
            await write("", more=False)

    async def _relay(self, write: Any) -> None:
        inlet, outlet = anyio.create_memory_object_stream[str](_AHEAD)

        async def put(frame: str) -> None:
            try:
                inlet.send_nowait(frame)
            except anyio.WouldBlock:
                await inlet.send(frame)

        async def read() -> None:
            with inlet:
                try:
                    async with self._run.stream(self._after) as stream:
                        async for event in stream:
                            await put(
                                _frame(event.kind, extension.plain_event(event), event.cursor)
                            )
                    await put(_frame("end", {"status": await self._run.status()}))
                except TercetError as error:
                    # Not named "error", which an `EventSource` uses for a lost connection.
                    await put(_frame("end", explain(error)[1]))

        with inlet, outlet:
            await write("retry: 1000\n\n")
            async with open_group() as group:
                group.start_soon(read)
                with contextlib.suppress(anyio.EndOfStream):
                    while True:
                        frames = []
                        with anyio.move_on_after(KEEP_ALIVE):
                            frames.append(await outlet.receive())
                        ready = outlet.statistics().current_buffer_used
                        frames += [outlet.receive_nowait() for _ in range(ready)]
                        await write("".join(frames) or ":\n\n")
