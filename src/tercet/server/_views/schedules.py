"""Schedules, each with its state."""

from __future__ import annotations

from starlette.responses import Response

from tercet._engine import extension
from tercet.server._replies import reply
from tercet.server._requests import Exchange


async def schedule_states(exchange: Exchange) -> Response:
    exchange.query()
    client = exchange.client
    found = [extension.plain_schedule(each) for each in await client.schedules()]
    ids = [each["last_run"] for each in found if each["last_run"]]
    rows = await extension.with_store(client, lambda store: store.get(ids))
    for each in found:
        each["state"] = "paused" if each["paused"] else "active" if each["served"] else "not served"
        # The last run may have been purged.
        row = rows.get(each["last_run"])
        each["last_run"] = row and {"id": row.id, "status": row.status}
    return reply({"schedules": found, "now": extension.clock_time(client)})
