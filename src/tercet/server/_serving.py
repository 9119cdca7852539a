"""`serve`, which runs the whole app."""

from __future__ import annotations

from collections.abc import Iterable

import trio

from tercet import Client
from tercet.server._app import create_app
from tercet.server._listening import listen, names_for, serve_app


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
    app = create_app(client, token=token, allowed_hosts=names_for(host, allowed_hosts))
    with listen(host, port, token) as listener:
        await serve_app(app, listener, host, task_status=task_status)
