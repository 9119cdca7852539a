"""The API's routes, other than the stream. docs/http.md is their contract.

Replies are made from stored data, so they are the same whether or not this process has the
workflow's code.
"""

from __future__ import annotations

import contextlib
from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from tercet import Run
from tercet._engine import extension
from tercet._errors import (
    CodecError,
    LimitExceeded,
    TercetError,
    UnknownName,
)
from tercet._journal.codec import Json
from tercet.graph._threads.turn import CONTROL
from tercet.server._replies import Refused, reply
from tercet.server._requests import Exchange
from tercet.stores._protocol import ENDED, RunRow, Status

#: The fields that say what to start and how, for one run or for a schedule.
START_OPTIONS: dict[str, type] = {
    "workflow": str,
    "args": list,
    "kwargs": dict,
    "queue": str,
    "durability": str,
    "priority": int,
    "delay": float,
    "deadline": float,
    "attributes": dict,
    "pinned": bool,
}


def summary(row: RunRow) -> Json:
    """The engine's summary of a run, cut down and under the names that the API documents."""
    about = extension.summarize(row)
    has_limit = any(each.startswith("the limit ") for each in about["waits"])
    is_waiting = row.status is Status.WAITING or (row.status is Status.PENDING and has_limit)
    same = ("id", "workflow", "status", "queue", "key", "parent", "priority", "attributes")
    code = ("version", "pinned")
    times = ("created", "not_before", "started", "updated", "ended", "deadline")
    return {name: about[name] for name in same + times + code} | {
        "waits_for": [each for each in about["waits"] if is_waiting and each != CONTROL],
        "wakes_at": about["until"] if is_waiting else None,
    }


async def outcome(run: Run[Any], timeout: float) -> Json:
    """The run's status, with its result or error if it has one within `timeout`."""
    status, value = await extension.wait_for_outcome(run, timeout)
    if status in (*ENDED, Status.HELD):
        return {"status": status, "result" if status is Status.COMPLETED else "error": value}
    return {"status": status}


def located(exchange: Exchange, run: Run[Any], status: int) -> Response:
    name = f"-?run={run.id}" if run.id in (".", "..") else quote(run.id, safe="")
    root = quote(exchange.request.scope.get("root_path", ""))
    return reply(summary(extension.row_of(run)), status, {"location": f"{root}/runs/{name}"})


async def _accepted(run: Run[Any]) -> Response:
    return reply(summary((await extension.read_page(run)).row), 202)


async def workflows(exchange: Exchange) -> Response:
    exchange.query()
    return reply(
        {"workflows": [{"name": name} for name in extension.served_workflows(exchange.client)]}
    )


def check_served(exchange: Exchange, name: str, options: dict[str, Any]) -> None:
    served = extension.served_workflows(exchange.client)
    if served and name not in served and "queue" not in options:
        raise UnknownName(
            f"This server has no workflow {name!r}. It has: {', '.join(served)}. To start a run "
            "for another worker, name its queue."
        )


async def start(exchange: Exchange) -> Response:
    exchange.query()
    options = await exchange.body("workflow", **START_OPTIONS, run_id=str, key=str, on_busy=str)
    name, args = options.pop("workflow"), options.pop("args", [])
    check_served(exchange, name, options)
    try:
        run = await exchange.client.start(name, *args, **{"kwargs": {}} | options)
    except TypeError as error:
        raise CodecError(str(error)) from None
    return located(exchange, run, 201 if extension.was_created(run) else 200)


async def status(exchange: Exchange) -> Response:
    run = await exchange.run()
    # This ends a run that has missed its deadline for want of a worker.
    await run.status()
    published = await extension.plain_published_status(run)
    unserved = await run.why_unserved()
    return reply(
        summary(extension.row_of(run)) | {"published_status": published, "unserved": unserved}
    )


async def result(exchange: Exchange) -> Response:
    run = await exchange.run("wait")
    timeout = exchange.wait()
    async with exchange.while_connected():
        found = await outcome(run, timeout)
    return reply(found, 200 if "result" in found else 409 if "error" in found else 202)


async def questions(exchange: Exchange) -> Response:
    run = await exchange.run()
    return reply({"questions": [extension.plain_question(each) for each in await run.questions()]})


async def answer(exchange: Exchange) -> Response:
    run = await exchange.run()
    await run.answer(**await exchange.body("id", "value", id=str, value=object))
    return await _accepted(run)


async def send(exchange: Exchange) -> Response:
    run = await exchange.run("wait")
    message = await exchange.body("channel", "value", channel=str, value=object, message_id=str)
    await deliver(exchange, run, message)
    return await _accepted(run)


async def deliver(exchange: Exchange, run: Run[Any], message: dict[str, Any]) -> None:
    time_limit = exchange.within_wait("the channel is still full. The message was taken back.")
    try:
        # Only a bounded channel is waited for. Any other send is seen through.
        is_bounded = await extension.may_wait_for_room(run, message["channel"], message["value"])
        async with time_limit if is_bounded else contextlib.nullcontext():
            await run.send(**message)
    except LimitExceeded as error:
        if "limits.unread_messages" not in str(error):
            raise
        raise Refused(429, str(error)) from None


async def call(exchange: Exchange) -> Response:
    run = await exchange.run("wait")
    body = await exchange.body("name", name=str, args=list, call_id=str)
    try:
        async with exchange.within_wait(
            "the run has not replied. It may still carry out the call."
        ):
            ok, data = await extension.call_handler(
                run, body["name"], body.get("args", ()), body.get("call_id")
            )
    except TercetError:
        if extension.row_of(run).status is not Status.HELD:
            raise
        return reply(await outcome(run, 0), 409)
    if ok:
        return reply({"result": data})
    return reply({"error": data}, 404 if data["type"] == UnknownName.__name__ else 422)


async def cancel(exchange: Exchange) -> Response:
    run = await exchange.run()
    await run.cancel(**await exchange.body(force=bool))
    return await _accepted(run)


async def retry(exchange: Exchange) -> Response:
    run = await exchange.run()
    await run.retry(**await exchange.body(deadline=float))
    return await _accepted(run)


async def fork(exchange: Exchange) -> Response:
    run = await exchange.run()
    return located(
        exchange, await run.fork(**await exchange.body(at=int, run_id=str, deadline=float)), 201
    )
