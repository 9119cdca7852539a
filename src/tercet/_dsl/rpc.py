"""Handlers that others call with `run.call(name, ...)`.

The engine answers a query from the code's current variables, and records nothing. An update is a
message on a reserved channel, so it is journaled and replayed like any other.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

from tercet._dsl.channels import wait
from tercet._dsl.concurrency import open_group, shielded
from tercet._dsl.context import Context, Handler, current
from tercet._dsl.signatures import Signature, is_async, name_of
from tercet._dsl.tasks import Task
from tercet._errors import InvalidArgument, RunCancelled
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS, Messages, Reply


def answer_query(handler: Handler, arguments: Json, secrecy: codec.Secrecy, now: float) -> Json:
    """The outcome of a query: `[True, value]` or `[False, error]`."""
    assert handler.answer is not None
    signature = Signature(handler.function, f"query {name_of(handler.function)!r}")
    try:
        args, kwargs = signature.load_arguments(arguments)
        value = handler.answer(lambda: handler.function(*args, **kwargs), now)
        return [True, signature.dump_result(value, secrecy)]
    except Exception as error:
        return [False, codec.dump_error(error)]


async def _update(context: Context, function: Callable[..., Any], request: list[Any]) -> None:
    request_id, name, arguments = request
    signature = Signature(function, f"update {name!r}")
    stopped = RunCancelled(f"update {name!r} was cancelled before it finished")
    outcome = [False, codec.dump_error(stopped)]
    try:
        args, kwargs = signature.load_arguments(codec.from_text(arguments))
        outcome = [True, signature.dump_result(await function(*args, **kwargs))]
    except Exception as error:
        outcome = [False, codec.dump_error(error)]
    finally:
        with shielded():
            await context.call(Reply(request_id, None, outcome))


@contextlib.asynccontextmanager
async def open_rpc(*handlers: Callable[..., Any]) -> AsyncIterator[None]:
    """Let other processes call functions in this run, for as long as an `async with` block lasts.

    Callers use `Run.call` with the function's name. A handler's exception goes to its caller, and
    the run goes on. Leaving the block waits for the updates that are under way.

    Args:
        *handlers: The functions. A `def` is a query, which must only read, and is not recorded. An
            `async def` is an update, which is recorded, runs as a new branch of the run, and may
            change variables and call tasks.

    Raises:
        InvalidArgument: The run would have two open handlers with the same name.

    Example::

        @tercet.workflow
        async def counter() -> int:
            total = 0

            async def add(amount: int) -> int:
                nonlocal total
                total += amount
                return total

            async with tercet.open_rpc(add):
                await tercet.wait_until(lambda: total >= 10)
            return total

        async with tercet.open_engine("runs.db") as engine:
            run = await engine.start(counter)
            assert await run.call("add", 4) == 4
    """
    context = current("tercet.open_rpc")
    table = context.shared.handlers
    functions = {name_of(function): function for function in handlers}
    if len(functions) < len(handlers) or functions.keys() & table.keys():
        names = [*table, *map(name_of, handlers)]
        twice = sorted({name for name in names if names.count(name) > 1})
        raise InvalidArgument(f"a run can have only one handler named {twice[0]!r} at a time")
    updates = {name for name, each in functions.items() if is_async(each) or isinstance(each, Task)}

    async def listen() -> None:
        wanted = Messages(REQUESTS, where=lambda request: request[1] in updates)
        while True:
            ((request,),) = await wait([wanted])
            running.start_soon(_update, context, functions[request[1]], request)

    async with open_group() as running, open_group() as listener:
        if updates:
            listener.start_soon(listen)
        opened = {
            name: Handler(function, None if name in updates else context.inspect)
            for name, function in functions.items()
        }
        with context.shared.serving(opened):
            yield
        listener.cancel_scope.cancel()
