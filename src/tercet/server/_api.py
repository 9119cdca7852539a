"""The API's routes, other than the stream. docs/http.md is their contract.

Replies are made from stored data, so they are the same whether or not this process has the
workflow's code.
"""

from __future__ import annotations

import contextlib
from typing import Any
from urllib.parse import quote

import anyio
from starlette.responses import Response

from tercet._engine.client.run import Question, Run
from tercet._engine.state.messages import RunDetail
from tercet._errors import (
    CodecError,
    InvalidArgument,
    LimitExceeded,
    RunCancelled,
    TercetError,
    UnknownName,
)
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import unseal
from tercet.graph._threads.turn import CONTROL
from tercet.server._replies import Refused, reply
from tercet.server._requests import Exchange
from tercet.stores._protocol import ENDED, RunRow, Status


def summary(row: RunRow) -> Json:
    detail = RunDetail.of(row)
    is_waiting = row.status is Status.WAITING
    return {
        "id": row.id,
        "workflow": row.lane.workflow,
        "status": row.status,
        "queue": row.lane.queue,
        "key": row.key,
        "parent": row.parent,
        "created": row.created,
        "updated": row.updated,
        "waits_for": [each for each in detail.waits or () if is_waiting and each != CONTROL],
        "wakes_at": detail.until if is_waiting else None,
    }


def shown_question(question: Question) -> Json:
    return {
        "id": question.id,
        "payload": codec.plain(question._payload),
        "type": codec.describe_shape(question._shape),
    }


async def outcome(run: Run[Any]) -> Json:
    """The run's status, with its result or error if it has one."""
    page = await run._read(entries=-1)
    status = page.row.status
    if status is Status.HELD:
        return {"status": status, "error": codec.plain(RunDetail.of(page.row).error)}
    if status is Status.CANCELLED:
        message = f"Run {run.id!r} was cancelled"
        return {"status": status, "error": {"type": RunCancelled.__name__, "message": message}}
    if status in ENDED:
        data = codec.plain(unseal(run.id, *page.entries[0]).data)
        return {"status": status, "result" if status is Status.COMPLETED else "error": data}
    return {"status": status}


def _served(exchange: Exchange) -> list[str]:
    worker = exchange.client._worker
    return sorted(worker.served) if worker else []


def _located(exchange: Exchange, run: Run[Any], status: int) -> Response:
    name = f"-?run={run.id}" if run.id in (".", "..") else quote(run.id, safe="")
    root = quote(exchange.request.scope.get("root_path", ""))
    return reply(summary(run._row), status, {"location": f"{root}/runs/{name}"})


async def _accepted(run: Run[Any]) -> Response:
    return reply(summary((await run._read()).row), 202)


async def workflows(exchange: Exchange) -> Response:
    exchange.query()
    return reply({"workflows": [{"name": name} for name in _served(exchange)]})


async def runs(exchange: Exchange) -> Response:
    filters: dict[str, Any] = exchange.query(
        "status", "workflow", "key", "parent", "after", "limit"
    )
    for name, text in filters.items():
        if not text or not text.isprintable():
            raise InvalidArgument(f"The parameter {name!r} must be printable text; got {text!r}")
    limit = exchange.integer("limit", 1, 1000) or 100
    filters["limit"] = limit + 1
    found = await exchange.client.list(**filters)
    page = [summary(run._row) for run in found[:limit]]
    return reply({"runs": page, "next": page[-1]["id"] if len(found) > limit else None})


async def start(exchange: Exchange) -> Response:
    exchange.query()
    options = await exchange.body(
        "workflow",
        workflow=str,
        args=list,
        run_id=str,
        key=str,
        on_busy=str,
        queue=str,
        durability=str,
    )
    name, args = options.pop("workflow"), options.pop("args", [])
    served = _served(exchange)
    if served and name not in served and "queue" not in options:
        raise UnknownName(
            f"This server has no workflow {name!r}. It has: {', '.join(served)}. To start a run "
            "for another worker, name its queue."
        )
    try:
        run = await exchange.client.start(name, *args, **options)
    except TypeError as error:
        raise CodecError(str(error)) from None
    # Only the handle of a run that has just been created knows its origin already.
    return _located(exchange, run, 200 if run._origin is None else 201)


async def status(exchange: Exchange) -> Response:
    return reply(summary((await exchange.run())._row))


async def result(exchange: Exchange) -> Response:
    run = await exchange.run("wait")
    deadline = anyio.current_time() + exchange.wait()
    async with exchange.while_connected():
        with run._watcher.watch(run.id) as watch:
            while (found := await outcome(run)).keys() == {"status"}:
                with anyio.CancelScope(deadline=deadline):
                    await watch.wait()
                if anyio.current_time() >= deadline:
                    found = await outcome(run)
                    break
    return reply(found, 200 if "result" in found else 409 if "error" in found else 202)


async def questions(exchange: Exchange) -> Response:
    run = await exchange.run()
    return reply({"questions": [shown_question(each) for each in await run.questions()]})


async def answer(exchange: Exchange) -> Response:
    run = await exchange.run()
    await run.answer(**await exchange.body("id", "value", id=str, value=object))
    return await _accepted(run)


async def send(exchange: Exchange) -> Response:
    run = await exchange.run("wait")
    message = await exchange.body("channel", "value", channel=str, value=object, message_id=str)
    patience = exchange.patiently("the channel is still full. The message was taken back.")
    try:
        # Only a bounded channel is waited for. Any other send is seen through.
        letter = await run._envelope(message["channel"], message["value"], None)
        async with contextlib.nullcontext() if letter.capacity is None else patience:
            await run.send(**message)
    except LimitExceeded as error:
        if "limits.unread_messages" not in str(error):
            raise
        raise Refused(429, str(error)) from None
    return await _accepted(run)


async def call(exchange: Exchange) -> Response:
    run = await exchange.run("wait")
    body = await exchange.body("name", name=str, args=list, call_id=str)
    try:
        async with exchange.patiently("the run has not replied. It may still carry out the call."):
            ok, data = await run._call(
                body["name"], tuple(body.get("args", ())), body.get("call_id")
            )
    except TercetError:
        if run._row.status is not Status.HELD:
            raise
        return reply(await outcome(run), 409)
    if ok:
        return reply({"result": codec.plain(data)})
    error = codec.plain(data)
    return reply({"error": error}, 404 if error["type"] == UnknownName.__name__ else 422)


async def cancel(exchange: Exchange) -> Response:
    run = await exchange.run()
    await run.cancel(**await exchange.body(force=bool))
    return await _accepted(run)


async def retry(exchange: Exchange) -> Response:
    run = await exchange.run()
    await exchange.body()
    await run.retry()
    return await _accepted(run)


async def fork(exchange: Exchange) -> Response:
    run = await exchange.run()
    return _located(exchange, await run.fork(**await exchange.body(at=int, run_id=str)), 201)
