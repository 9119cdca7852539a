"""Schedules, each with its state."""

from __future__ import annotations

from starlette.responses import Response

from tercet import Client
from tercet._engine import extension
from tercet._journal.codec import Json
from tercet.server._replies import reply
from tercet.server._requests import Exchange


async def schedules_of(client: Client) -> list[Json]:
    workers, found = await client.workers(), []
    for each in await client.schedules():
        is_served = extension.is_schedule_served(each, workers)
        state = "paused" if each.paused else "active" if is_served else "not served"
        found.append(extension.plain_schedule(each) | {"state": state, "is_served": is_served})
    return found


async def schedule_states(exchange: Exchange) -> Response:
    exchange.query()
    client = exchange.client
    found = await schedules_of(client)
    ids = [each["last_run"] for each in found if each["last_run"]]
    rows = await extension.with_store(client, lambda store: store.get(ids))
    for each in found:
        # The last run may have been purged.
        row = rows.get(each["last_run"])
        each["last_run"] = row and {"id": row.id, "status": row.status}
    return reply({"schedules": found, "now": extension.clock_time(client)})
