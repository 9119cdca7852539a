"""Running the app on Hypercorn's trio worker."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Iterable
from typing import Any

import trio
from hypercorn.config import Config, Sockets
from hypercorn.trio.run import worker_serve
from hypercorn.utils import wrap_app

from tercet import Client
from tercet._dsl.concurrency import open_group
from tercet._errors import InvalidArgument
from tercet.server._app import create_app
from tercet.server._guard import is_loopback

_log = logging.getLogger("tercet.server")
# Hypercorn announces its address, which is for the caller to do.
_log.setLevel(logging.WARNING)


async def serve(
    client: Client,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    task_status: trio.TaskStatus[str] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve the HTTP API and the inspector on Hypercorn, under trio, until cancelled.

    Args:
        client: An open engine or client.
        host: The address to listen on. Any address but loopback needs a `token`.
        port: The port to listen on, or 0 for any free one.
        token: As for `create_app`.
        allowed_hosts: As for `create_app`.
        task_status: Supplied by `nursery.start`, which then returns the inspector's URL once the
            server is listening.

    Raises:
        InvalidArgument: `host` is not loopback, and there is no token.
        OSError: The server cannot listen on that address and port.
    """
    if token is None and not is_loopback(host):
        raise InvalidArgument(
            f"Serving on {host!r} needs a token (--token or TERCET_TOKEN), since whoever can reach "
            "that address could read, start and cancel runs."
        )
    if type(port) is not int or not 0 <= port < 2**16:
        raise InvalidArgument(f"A port is a whole number from 0 to 65535; got {port!r}")
    names = [allowed_hosts] if isinstance(allowed_hosts, str) else list(allowed_hosts)
    app: Any = create_app(client, token=token, allowed_hosts=[*names, host] if host else names)

    config = Config()
    config.errorlog = _log
    config.include_server_header = False
    # A stream has no end to wait for.
    config.graceful_timeout = 0
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise OSError(error.errno, f"Cannot listen on {name}:{port}: {cause}") from None
    with listener:
        url = f"http://{name or '127.0.0.1'}:{listener.getsockname()[1]}/"

        async def work(task_status: Any) -> None:
            sockets = Sockets([], [listener], [])
            await worker_serve(
                wrap_app(app, 0, "asgi"), config, sockets=sockets, task_status=task_status
            )

        async with open_group() as group:
            await group.start(work)
            task_status.started(url)
