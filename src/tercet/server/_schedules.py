"""The API's routes for schedules."""

from __future__ import annotations

from starlette.responses import Response

from tercet._engine import extension
from tercet._errors import CodecError, UnknownName
from tercet.server._api import START_OPTIONS, check_served, located
from tercet.server._replies import reply
from tercet.server._requests import Exchange


async def _described(exchange: Exchange, name: str) -> Response:
    return reply(extension.plain_schedule(await exchange.client.get_schedule(name)))


async def schedules(exchange: Exchange) -> Response:
    exchange.query()
    found = await exchange.client.schedules()
    return reply({"schedules": [extension.plain_schedule(each) for each in found]})


async def get_schedule(exchange: Exchange) -> Response:
    return await _described(exchange, exchange.name("schedule"))


async def put_schedule(exchange: Exchange) -> Response:
    name = exchange.name("schedule")
    options = await exchange.body(
        "workflow", "cron", cron=str, tz=str, overlap=str, **START_OPTIONS
    )
    workflow, args = options.pop("workflow"), options.pop("args", [])
    check_served(exchange, workflow, options)
    options.setdefault("kwargs", {})
    try:
        await exchange.client.schedule(name, workflow, *args, **options)
    except TypeError as error:
        raise CodecError(str(error)) from None
    return await _described(exchange, name)


async def delete_schedule(exchange: Exchange) -> Response:
    name = exchange.name("schedule")
    if not await exchange.client.unschedule(name):
        raise UnknownName(f"There is no schedule named {name!r} in this store.")
    return reply({"name": name})


async def pause(exchange: Exchange) -> Response:
    name = exchange.name("schedule")
    await exchange.client.pause_schedule(name, **await exchange.body())
    return await _described(exchange, name)


async def resume(exchange: Exchange) -> Response:
    name = exchange.name("schedule")
    await exchange.client.resume_schedule(name, **await exchange.body())
    return await _described(exchange, name)


async def trigger(exchange: Exchange) -> Response:
    name = exchange.name("schedule")
    run = await exchange.client.trigger_schedule(name, **await exchange.body(run_id=str))
    return located(exchange, run, 201 if extension.was_created(run) else 200)


async def backfill(exchange: Exchange) -> Response:
    name = exchange.name("schedule")
    period = await exchange.body("start", start=object, end=object, force=bool)
    runs = await exchange.client.backfill_schedule(name, **period)
    return reply({"runs": [run.id for run in runs]})
