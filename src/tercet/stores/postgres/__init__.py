"""A store in a PostgreSQL schema, for workers on many machines. Needs the `postgres` extra."""

from __future__ import annotations

from tercet.stores._borrowed import Execute, elsewhere
from tercet.stores._network.address import Address
from tercet.stores._network.store import NetworkStore
from tercet.stores.postgres import _connection
from tercet.stores.postgres._joined import IDENTITY, JoinedStore

__all__ = ["PostgresStore"]


class PostgresStore(NetworkStore):
    """A store in one schema of a PostgreSQL database. It needs the `postgres` extra.

    `schema` and `retry_for` can also be options in the URL. An argument overrides the URL's option.

    Args:
        url: A libpq URL, such as `postgresql://app@db/app`.
        create: Whether to create the store if it does not exist.
        upgrade: Whether to upgrade a store of an older tercet, which then cannot use it.
        schema: The schema's name. The default is `tercet`.
        retry_for: How many seconds a call keeps retrying during an outage. The default is 60.

    Raises:
        StoreError: The URL is not valid, the server cannot be reached, or the store cannot be
            opened or created.
    """

    _identity = ""

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        upgrade: bool = True,
        schema: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        options = {"schema", "retry_for", *_connection.OPTIONS}
        address = Address.parse(url, ["postgresql", "postgres"], options)
        address = address.with_options(schema=schema, retry_for=retry_for)
        name = self._schema = address.name("schema")
        super().__init__(
            address,
            lambda wait: _connection.PostgresConnection(address, name, wait),
            lambda connection: connection.prepare(create, upgrade),
            _connection.VERSION,
        )

    def joined(self, dialect: str, execute: Execute) -> JoinedStore:
        """This store, read and written within an application's transaction. See `Joinable`."""
        if dialect != "postgresql":
            raise elsewhere(f"at {self._pool.name}", "SQLite")
        (theirs,) = execute(IDENTITY).fetchone()
        if theirs != self._identity:
            # It changes when the server restarts.
            self._identity = self._call("identity")
        if theirs != self._identity:
            names = [each.rpartition(" ")[0] for each in (theirs, self._identity)]
            where = " on another server" if names[0] == names[1] else ""
            raise elsewhere(f"at {self._pool.name}", f"the database {names[0]!r}{where}")
        return JoinedStore(self._schema, execute)
