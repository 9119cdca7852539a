"""Putting the app together. It owns no task and needs no lifespan, so it mounts anywhere."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote, unquote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from tercet import Client
from tercet._engine import extension
from tercet._errors import TercetError
from tercet.server import _api, _deploys, _finding, _graph_view, _monitoring, _schedules
from tercet.server._events import events
from tercet.server._guard import Guard, Policy
from tercet.server._inspector import Inspector
from tercet.server._metrics import Metrics
from tercet.server._replies import Refused, failure
from tercet.server._requests import Exchange
from tercet.server._views.comparison import comparison
from tercet.server._views.conversation import Conversations
from tercet.server._views.front_page import FrontPage
from tercet.server._views.inbox import Inbox
from tercet.server._views.runs import recent, search
from tercet.server._views.schedules import schedule_states

Handler: TypeAlias = Callable[[Exchange], Awaitable[Response]]

_STATIC = Path(__file__).parent / "static"


def create_app(
    client: Client | Callable[[], Client],
    *,
    token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    authenticated: bool = False,
) -> Starlette:
    """Return an ASGI app that serves the HTTP API and the inspector.

    The app needs no lifespan, so you can mount it under any prefix of another app, on trio or
    asyncio.

    Args:
        client: An engine or a client that is open on the event loop that serves the requests. If
            you open it later, as in a FastAPI lifespan, pass a function that returns it.
        token: If given, requests must have the header `Authorization: Bearer TOKEN`. Without one,
            the app refuses requests that arrive on any address but loopback. `/health` is exempt.
        allowed_hosts: Host names to accept, besides `localhost` and the server's own address.
        authenticated: Set this if your own middleware checks callers. The app then accepts requests
            on any address without a token.
    """
    if not isinstance(client, Client) and not callable(client):
        raise TypeError(
            f"create_app needs an open engine or client, or a function that gives one; got "
            f"{client!r}. Write `async with tercet.open_engine(...) as engine: create_app(engine)`."
        )
    policy = Policy.of(token, allowed_hosts, authenticated)
    inspector, conversations = Inspector(), Conversations()

    def measured_client() -> Client:
        opened = client if isinstance(client, Client) else client()
        Metrics.of(opened)
        return opened

    if isinstance(client, Client):
        measured_client()

    async def health(request: Request) -> Response:
        return await _monitoring.health(_monitoring.Monitor(measured_client()))

    def route(method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            policy.check_caller(request)
            opened = measured_client()
            if extension.is_closed(opened):
                raise Refused(503, "The engine or client behind this server has been closed.")
            return await handler(Exchange(request, opened))

        return Route(path, endpoint, methods=[method], name=handler.__name__)

    app = Starlette(
        routes=[
            # The page, its files and the health check hold no data, so they need no token.
            Route("/", _page),
            Route("/health", health),
            Mount("/static", StaticFiles(directory=_STATIC)),
            route("GET", "/workflows", _api.workflows),
            route("GET", "/metrics", _monitoring.metrics),
            route("GET", "/stats", _monitoring.stats),
            route("GET", "/workers", _deploys.workers),
            route("GET", "/versions", _deploys.versions),
            route("GET", "/schedules", _schedules.schedules),
            route("GET", "/schedules/{schedule}", _schedules.get_schedule),
            route("PUT", "/schedules/{schedule}", _schedules.put_schedule),
            route("DELETE", "/schedules/{schedule}", _schedules.delete_schedule),
            route("POST", "/schedules/{schedule}/pause", _schedules.pause),
            route("POST", "/schedules/{schedule}/resume", _schedules.resume),
            route("POST", "/schedules/{schedule}/trigger", _schedules.trigger),
            route("POST", "/schedules/{schedule}/backfill", _schedules.backfill),
            route("GET", "/runs", _finding.runs),
            route("GET", "/count", _finding.count),
            route("POST", "/bulk/{action}", _finding.bulk),
            route("POST", "/runs", _api.start),
            route("GET", "/runs/{run}", _api.status),
            route("GET", "/runs/{run}/result", _api.result),
            route("GET", "/runs/{run}/events", events),
            route("GET", "/runs/{run}/questions", _api.questions),
            route("POST", "/runs/{run}/answer", _api.answer),
            route("POST", "/runs/{run}/send", _api.send),
            route("POST", "/runs/{run}/call", _api.call),
            route("POST", "/runs/{run}/cancel", _api.cancel),
            route("POST", "/runs/{run}/retry", _api.retry),
            route("POST", "/runs/{run}/unpin", _deploys.unpin),
            route("POST", "/runs/{run}/fork", _api.fork),
            route("GET", "/inspector/{run}", inspector.overview),
            route("GET", "/inspector/{run}/step", inspector.step),
            route("GET", "/inspector/{run}/graph", _graph_view.graph),
            route("GET", "/inspector/{run}/checkpoints", _graph_view.earlier_checkpoints),
            route("POST", "/inspector/{run}/answer", inspector.answer),
            route("POST", "/inspector/{run}/send", inspector.send),
            route("GET", "/inspector/{run}/turn", conversations.turn),
            route("GET", "/inspector/{run}/conversation", conversations.conversation),
            route("GET", "/inspector/{run}/comparison", comparison),
            route("GET", "/views/front", FrontPage().front_page),
            route("GET", "/views/runs", recent),
            route("GET", "/views/search", search),
            route("GET", "/views/inbox", Inbox().inbox),
            route("GET", "/views/schedules", schedule_states),
        ],
        middleware=[Middleware(Guard, policy), Middleware(_KeepEscapes)],
        # The last is raised again once it has been answered, for the server to log.
        exception_handlers=dict.fromkeys(
            (HTTPException, TercetError, ClientDisconnect, Exception), failure
        ),
    )
    app.router.redirect_slashes = False
    return app


async def _page(request: Request) -> Response:
    return FileResponse(_STATIC / "index.html")


class _KeepEscapes:
    """Route on the path as it was sent, since ASGI's decoded one cannot tell `%2F` from `/`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path, root = scope["path"], scope.get("root_path", "")
            root = root if path.startswith(f"{root}/") else ""
            own = path[len(root) :]
            raw = (scope.get("raw_path") or b"").partition(b"?")[0].decode("latin-1")
            # Some servers leave the prefix out of the raw path.
            tails = (raw, "/" + raw.split("/", root.count("/") + 1)[-1])
            sent = next((tail for tail in tails if unquote(tail) == own), quote(own))
            scope = {**scope, "path": root + sent}
        await self._app(scope, receive, send)
