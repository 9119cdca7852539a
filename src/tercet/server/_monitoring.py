"""The routes that report on a client or an engine, and `Monitor`, which can serve them alone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import anyio.to_thread
import attrs
from prometheus_client.core import Metric
from prometheus_client.exposition import generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tercet import Client
from tercet.server._guard import Guard, Policy
from tercet.server._listening import listen, names_for, serve_in_thread
from tercet.server._metrics import Metrics
from tercet.server._replies import failure, reply
from tercet.server._requests import Exchange

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class Monitor:
    """The health and the Prometheus metrics of an engine or a client.

    A monitor is a Prometheus collector, so `prometheus_client.REGISTRY.register(monitor)` adds its
    metrics to your own. Or `serve` gives it a port. Its methods may be called from any thread.

    Args:
        client: The engine or client to `watch`, if it is open already.

    Example::

        from tercet.server import Monitor

        monitor = Monitor()
        with monitor.serve(port=0) as url:
            async with tercet.open_engine("runs.db") as engine:
                monitor.watch(engine)
                print(f"See {url}health and {url}metrics")
            assert monitor.problems() == ["The engine or client is closed."]
    """

    def __init__(self, client: Client | None = None) -> None:
        self._metrics: Metrics | None = None
        if client is not None:
            self.watch(client)

    def watch(self, client: Client) -> None:
        """Report on `client` from now on. It begins to measure its tasks and its commits."""
        if not isinstance(client, Client):
            raise TypeError(f"A Monitor watches an open engine or client; got {client!r}")
        self._metrics = Metrics.of(client)

    def problems(self) -> list[str]:
        """Return a sentence for each thing that is wrong, or none if all is well.

        This waits up to two seconds for the store and for the engine's event loop, so call it from
        another thread than that loop's.
        """
        return self._metrics.health.problems() if self._metrics else ["The engine is not open yet."]

    def collect(self) -> Iterable[Metric]:
        """Return the metrics, for prometheus-client. This waits up to two seconds for the store."""
        return self._metrics.collect() if self._metrics else ()

    @contextlib.contextmanager
    def serve(
        self,
        port: int,
        *,
        host: str = "127.0.0.1",
        token: str | None = None,
        allowed_hosts: Iterable[str] = (),
    ) -> Iterator[str]:
        """Serve `/health` and `/metrics` from a thread for a `with` block, which gets their URL.

        Put the block around the engine's own, so that `/health` also tells when it is stopping.

        Args:
            port: The port to listen on, or 0 for any free one.
            host: The address to listen on. Any address but loopback needs a `token`.
            token: If given, `/metrics` needs the header `Authorization: Bearer TOKEN`.
            allowed_hosts: As for `create_app`.

        Raises:
            InvalidArgument: `host` is not loopback, and there is no token.
            OSError: The server cannot listen on that address and port.
        """
        policy = Policy.of(token, names_for(host, allowed_hosts), authenticated=False)

        async def get_health(request: Request) -> Response:
            return await health(self)

        async def get_metrics(request: Request) -> Response:
            policy.check_caller(request)
            return await _exposition(self)

        app = Starlette(
            routes=[Route("/health", get_health), Route("/metrics", get_metrics)],
            middleware=[Middleware(Guard, policy)],
            exception_handlers={HTTPException: failure},
        )
        with listen(host, port, token) as listener, serve_in_thread(app, listener, host) as url:
            yield url


async def health(monitor: Monitor) -> Response:
    problems = await anyio.to_thread.run_sync(monitor.problems, abandon_on_cancel=True)
    body = {"status": "unhealthy" if problems else "ok", "problems": problems}
    return reply(body, 503 if problems else 200)


async def _exposition(monitor: Monitor) -> Response:
    text = await anyio.to_thread.run_sync(generate_latest, monitor, abandon_on_cancel=True)
    return Response(text, headers={"content-type": _TEXT_FORMAT, "cache-control": "no-store"})


async def metrics(exchange: Exchange) -> Response:
    return await _exposition(Monitor(exchange.client))


async def stats(exchange: Exchange) -> Response:
    exchange.query()
    take = Metrics.of(exchange.client).health.census
    return reply(attrs.asdict(await anyio.to_thread.run_sync(take, abandon_on_cancel=True)))
