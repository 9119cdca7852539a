"""The API's routes for workers, versions of the code, and pinned runs."""

from __future__ import annotations

import attrs
from starlette.responses import Response

from tercet.server._replies import reply
from tercet.server._requests import Exchange


async def workers(exchange: Exchange) -> Response:
    exchange.query()
    return reply({"workers": [attrs.asdict(each) for each in await exchange.client.workers()]})


async def versions(exchange: Exchange) -> Response:
    exchange.query()
    return reply({"versions": [attrs.asdict(each) for each in await exchange.client.versions()]})


async def unpin(exchange: Exchange) -> Response:
    run = await exchange.run()
    return reply({"id": run.id, "was_pinned": await run.unpin(**await exchange.body())})
