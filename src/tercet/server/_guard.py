"""Who may talk to the server, and what a browser may do with its replies.

A page on another site can make a browser send requests to loopback, under that site's own name if
it controls the name's address. So the Host and Origin headers are checked even with no token.
"""

from __future__ import annotations

import ipaddress
import re
import secrets
from collections.abc import Iterable

import attrs
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tercet._errors import InvalidArgument
from tercet.server._replies import Refused, refusal

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::[0-9]+)?")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


def _host_of(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority.lower())
    return match and (match[1] or match[2])


def _local_host(request: HTTPConnection) -> str:
    """The address that the request arrived on. It is a path, or nothing, for a Unix socket."""
    return str((request.scope.get("server") or [""])[0])


@attrs.frozen
class Policy:
    token: str | None = attrs.field(repr=False)
    hosts: frozenset[str]
    authenticated: bool

    @classmethod
    def of(cls, token: str | None, hosts: Iterable[str], authenticated: bool) -> Policy:
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise InvalidArgument("A token is one or more ASCII characters, with no spaces.")
        names = [name.lower() for name in ([hosts] if isinstance(hosts, str) else hosts)]
        for name in names:
            if _address(name) is None and _host_of(name) != name:
                raise InvalidArgument(
                    "An allowed host is a name or an address with no scheme, port or wildcard, "
                    f"such as 'ops.example.com'; got {name!r}"
                )
        return cls(token, frozenset(names), authenticated)

    def check_site(self, request: HTTPConnection) -> None:
        authority = request.headers.get("host", "")
        host = _host_of(authority)
        own = (
            host is not None and _address(host) and _address(host) == _address(_local_host(request))
        )
        if host is None or not (own or host in self.hosts or is_loopback(host)):
            raise Refused(
                403,
                f"This server does not go by the name {authority!r}. If it should, list the name "
                "in allowed_hosts (--allow-host).",
            )
        origin = request.headers.get("origin")
        if origin is not None:
            site = origin.lower().partition("://")[2]
            # The second is for a proxy that rewrites the Host header.
            if site != authority.lower() and site not in self.hosts:
                raise Refused(403, f"Pages from {origin!r} may not use this server.")

    def check_caller(self, request: HTTPConnection) -> None:
        if self.token is not None:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":
                raise Refused(401, "This server needs the header `Authorization: Bearer <token>`.")
            if not secrets.compare_digest(given.strip().encode(), self.token.encode()):
                raise Refused(401, "The token is wrong.")
        elif not self.authenticated:
            local = _local_host(request)
            if _address(local) is not None and not is_loopback(local):
                raise Refused(
                    403,
                    "This request did not arrive on loopback, and the server has no token. Give "
                    "create_app a token, or authenticated=True if callers are checked before it.",
                )


class Guard:
    """Checks the site of every request, and adds the security headers to every reply."""

    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app = app
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-cache")
            await send(message)

        app = self._app
        if scope["type"] == "http":
            try:
                self._policy.check_site(HTTPConnection(scope))
            except Refused as error:
                app = refusal(error)
        await app(scope, receive, send_guarded)
