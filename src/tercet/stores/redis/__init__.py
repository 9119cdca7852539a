"""A store under a Redis key prefix, for workers on many machines. Needs the `redis` extra."""

from __future__ import annotations

from tercet.stores._network.address import Address
from tercet.stores._network.store import NetworkStore
from tercet.stores.redis import _link

__all__ = ["RedisStore"]


class RedisStore(NetworkStore):
    """Keeps runs under one key prefix of a Redis server, version 7 or later.

    `url` is a redis-py URL. `prefix` (default "tercet") and `retry_for`, the seconds for which a
    call rides out an outage (default 60), may also be options in it; an argument wins.
    """

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        prefix: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        options = {"prefix", "retry_for", *_link.OPTIONS}
        address = Address.parse(url, ["redis", "rediss"], options)
        address = address.with_options(prefix=prefix, retry_for=retry_for)
        name = address.name("prefix")
        super().__init__(
            address,
            lambda wait: _link.RedisLink(address, name, wait),
            lambda link: link.prepare(create),
            _link.VERSION,
        )
