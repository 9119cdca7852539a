"""Running an app on Hypercorn's trio worker."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import socket
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any

import trio
from hypercorn.config import Config, Sockets
from hypercorn.trio.run import worker_serve
from hypercorn.utils import wrap_app

from tercet._dsl.concurrency import open_group
from tercet._errors import InvalidArgument
from tercet.server._guard import is_loopback

_log = logging.getLogger("tercet.server")
# Hypercorn announces its address, which is for the caller to do.
_log.setLevel(logging.WARNING)


def names_for(host: str, allowed_hosts: Iterable[str]) -> list[str]:
    """The host names that a server on this address accepts."""
    names = [allowed_hosts] if isinstance(allowed_hosts, str) else list(allowed_hosts)
    return [*names, host] if host else names


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token is None and not is_loopback(host):
        raise InvalidArgument(
            f"Serving on {host!r} needs a token (--token or TERCET_TOKEN), since whoever can reach "
            "that address could otherwise use every route."
        )
    if type(port) is not int or not 0 <= port < 2**16:
        raise InvalidArgument(f"A port is a whole number from 0 to 65535; got {port!r}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise OSError(error.errno, f"Cannot listen on {_in_url(host)}:{port}: {cause}") from None


async def serve_app(app: Any, listener: socket.socket, host: str, *, task_status: Any) -> None:
    """Serve until cancelled. `task_status` is given the URL."""
    config = Config()
    config.errorlog = _log
    config.include_server_header = False
    # A stream has no end to wait for.
    config.graceful_timeout = 0
    url = f"http://{_in_url(host) or '127.0.0.1'}:{listener.getsockname()[1]}/"

    async def work(task_status: Any) -> None:
        sockets = Sockets([], [listener], [])
        await worker_serve(
            wrap_app(app, 0, "asgi"), config, sockets=sockets, task_status=task_status
        )

    async with open_group() as group:
        await group.start(work)
        task_status.started(url)


@contextlib.contextmanager
def serve_in_thread(app: Any, listener: socket.socket, host: str) -> Iterator[str]:
    """Serve for the block, which gets the URL. anyio's portal cannot be used on trio's thread."""
    started: Future[tuple[str, trio.lowlevel.TrioToken, trio.CancelScope]] = Future()

    async def main() -> None:
        try:
            async with trio.open_nursery() as nursery:
                url = await nursery.start(functools.partial(serve_app, app, listener, host))
                started.set_result((url, trio.lowlevel.current_trio_token(), nursery.cancel_scope))
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(None, trio.run, "tercet monitor", [main], daemon=True)
    thread.start()
    url, token, scope = started.result()
    try:
        yield url
    finally:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(scope.cancel)
        thread.join()
