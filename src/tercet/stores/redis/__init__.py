"""A store under a Redis key prefix, for workers on many machines. Needs the `redis` extra."""

from __future__ import annotations

from tercet._errors import StoreError
from tercet.stores._network.address import Address
from tercet.stores._network.store import NetworkStore
from tercet.stores.redis import _connection

__all__ = ["RedisStore"]


class RedisStore(NetworkStore):
    """A store under one key prefix of Redis 7 or later. It needs the `redis` extra.

    `prefix` and `retry_for` can also be options in the URL. An argument overrides the URL's option.

    Args:
        url: A redis-py URL, such as `redis://cache:6379/0`.
        create: Whether to create the store if it does not exist.
        upgrade: Whether to upgrade a store of an older tercet, which then cannot use it.
        prefix: What all of the store's keys start with. The default is `tercet`.
        retry_for: How many seconds a call keeps retrying during an outage. The default is 60.

    Raises:
        StoreError: The URL is not valid, the server cannot be reached, or the server may lose data.
            That is, it evicts keys, or it does not persist its writes and the URL lacks
            `require_persistence=false`.
    """

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        upgrade: bool = True,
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
            lambda wait: _connection.RedisConnection(address, name, wait),
            lambda connection: connection.prepare(create, upgrade, persistence == "true"),
            _connection.VERSION,
        )
