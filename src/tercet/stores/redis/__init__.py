"""A store under a Redis key prefix, for workers on many machines. Needs the `redis` extra."""

from __future__ import annotations

from tercet._errors import StoreError
from tercet.stores._network.address import Address
from tercet.stores._network.store import NetworkStore
from tercet.stores.redis import _connection

__all__ = ["RedisStore"]


class RedisStore(NetworkStore):
    """Keeps runs under one key prefix of a Redis server, version 7 or later.

    `url` is a redis-py URL. `prefix` (default "tercet") and `retry_for`, the seconds for which a
    call rides out an outage (default 60), may also be options in it; an argument wins.

    A server that evicts keys is refused with `StoreError`. So is one that does not persist its
    writes, unless the URL has `require_persistence=false`.
    """

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        prefix: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        options = {"prefix", "retry_for", "require_persistence", *_connection.OPTIONS}
        address = Address.parse(url, ["redis", "rediss"], options)
        address = address.with_options(prefix=prefix, retry_for=retry_for)
        name = address.name("prefix")
        persistence = address.options.get("require_persistence", "true").lower()
        if persistence not in ("true", "false"):
            raise StoreError(f"require_persistence is true or false, not {persistence!r}")
        super().__init__(
            address,
            lambda wait: _connection.RedisLink(address, name, wait),
            lambda link: link.prepare(create, persistence == "true"),
            _connection.VERSION,
        )
