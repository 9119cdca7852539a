"""A store in a PostgreSQL schema, for workers on many machines. Needs the `postgres` extra."""

from __future__ import annotations

from tercet.stores._network.address import Address
from tercet.stores._network.store import NetworkStore
from tercet.stores.postgres import _connection

__all__ = ["PostgresStore"]


class PostgresStore(NetworkStore):
    """Keeps runs in one schema of a PostgreSQL database.

    `url` is a libpq URL. `schema` (default "tercet") and `retry_for`, the seconds for which a call
    rides out an outage (default 60), may also be options in it; an argument wins.
    """

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        schema: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        options = {"schema", "retry_for", *_connection.OPTIONS}
        address = Address.parse(url, ["postgresql", "postgres"], options)
        address = address.with_options(schema=schema, retry_for=retry_for)
        name = address.name("schema")
        super().__init__(
            address,
            lambda wait: _connection.PostgresLink(address, name, wait),
            lambda link: link.prepare(create),
            _connection.VERSION,
        )
