"""One connection to PostgreSQL.

Each call is a single simple-protocol query that holds its own BEGIN and COMMIT. The server runs
none of it until all has arrived, and sends the answer only after the commit, so a client frozen
while it sends or receives holds no lock. The extended protocol gives neither promise. Nothing is
prepared or set for the session, except by a listener, so a pooler may move the client between any
two calls.
"""

from __future__ import annotations

import os
import selectors
from collections.abc import Mapping
from importlib import resources

import psycopg
from psycopg import pq

from tercet.stores._network import wire
from tercet.stores._network.address import Address
from tercet.stores._network.pool import Failure, Wait
from tercet.stores._protocol import OLD_WORKERS

VERSION = 2

OPTIONS = frozenset(option.keyword.decode() for option in pq.Conninfo.get_defaults())

# Without these, a server that vanishes without closing its connections is noticed after hours.
DEFAULTS = {
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5"),
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "tcp_user_timeout": "15000",
    "fallback_application_name": "tercet",
}

# SQLSTATE prefixes: connection lost, deadlock or serialization failure, shutting down or starting,
# too many connections, lock timeout, and a primary that has become a standby.
_TRANSIENT = (b"08", b"40", b"57P", b"53300", b"55P03", b"25006")

# No such schema, and no such function.
_GONE = (b"3F000", b"42883")

# SQL_ASCII stores any bytes as they come. Every other encoding lacks most of Unicode.
_ENCODINGS = (b"UTF8", b"SQL_ASCII")

_WRITERS = frozenset({"write", "take", "reap", "purge"})

# The procedures take locks and then look again, which needs a new snapshot for each statement
# whatever the database's default is.
_BEGIN = b"BEGIN ISOLATION LEVEL READ COMMITTED;"

_FIND = "SELECT 1 FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'tercet_version'"

# SQL that the client sends itself, since a change to a stored procedure needs a new schema version.
# `{a}` stands for the arguments, and `{stored}` for the call of the procedure with that name.
_STATEMENTS = {
    "overdue": """
        SELECT coalesce(json_object_agg(id, extract(epoch FROM expires)::text), '{{}}')
        FROM workers WHERE id <> {a}::jsonb->>'worker' AND expires < now()""",
    # The procedure reaps every lease that ran out before now(), so the others are moved to now().
    "reap": """
        SELECT pass_gate(true);
        UPDATE workers SET expires = now() WHERE expires < now()
            AND {a}::jsonb->'dead'->>id IS DISTINCT FROM extract(epoch FROM expires)::text;
        {stored}""",
}

# Creates the store or brings it up to date, unless another process has done so meanwhile.
_INSTALL = """
DO $install$
DECLARE
    has integer := 0;
    procedures text := $script$ {procedures} $script$;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('{schema}'), 1);
    -- CREATE SCHEMA IF NOT EXISTS needs a right that the owner of a ready-made schema may lack.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
        CREATE SCHEMA "{schema}";
    END IF;
    SET LOCAL search_path = "{schema}", pg_temp;
    IF EXISTS ({find}) THEN
        SELECT version INTO has FROM tercet_version;
    END IF;
    {steps}
    IF has < {version} THEN
        -- In a new store, a function that is there already is another program's.
        EXECUTE CASE has WHEN 0 THEN procedures
            ELSE replace(procedures, 'CREATE FUNCTION', 'CREATE OR REPLACE FUNCTION') END;
        UPDATE tercet_version SET version = {version};
    END IF;
END $install$;
COMMIT
"""


def _installation(schema: str) -> bytes:
    def script(name: str) -> str:
        return (resources.files(__package__) / f"{name}.sql").read_text()

    steps = "".join(
        f"IF has < {n} THEN EXECUTE $script$ {script(f'version_{n}')} $script$; END IF;"
        for n in range(1, VERSION + 1)
    )
    return _INSTALL.format(
        schema=schema,
        find=_FIND.format(schema=schema),
        steps=steps,
        procedures=script("read") + script("search") + script("joined") + script("write"),
        version=VERSION,
    ).encode()


class PostgresConnection:
    def __init__(self, address: Address, schema: str, wait: Wait) -> None:
        self._schema = schema
        self._is_direct = False
        self.wait = wait
        options = {**DEFAULTS, **{k: v for k, v in address.options.items() if k in OPTIONS}}
        options["client_encoding"] = "UTF8"
        options |= {k: v for k, v in [("user", address.user), ("password", address.password)] if v}
        try:
            self._connection = psycopg.connect(
                psycopg.conninfo.make_conninfo(address.url(), **options), autocommit=True
            )
        except (psycopg.Error, UnicodeError) as error:
            # The server repeats the user's name, which may be "user%3Apassword" escaped too much.
            cause = str(error).replace(address.user, "...") if ":" in address.user else error
            raise Failure(cause, transient=True) from None
        self._pq = self._connection.pgconn
        self._selector = selectors.DefaultSelector()
        self._socket = self._selector.register(self._pq.socket, selectors.EVENT_READ).fd

    def prepare(self, create: bool, upgrade: bool) -> int | None:
        encoding = self._query(b"SHOW server_encoding")
        if encoding not in _ENCODINGS:
            raise Failure(
                f"this database's encoding is {encoding.decode()}, which cannot hold every run id "
                "and name. Make one with CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0",
                transient=False,
            )
        found = self._version()
        if found is None and create:
            self._query(_BEGIN + _installation(self._schema))
        elif found is not None and found < VERSION and upgrade:
            self._upgrade(found)
        else:
            return found
        return self._version()

    def _upgrade(self, found: int) -> None:
        try:
            self._query(_BEGIN + _installation(self._schema))
        except Failure as failure:
            if str(failure) == "object_in_use":
                raise Failure(OLD_WORKERS, transient=False) from None
            raise Failure(
                f"cannot upgrade the store from schema version {found} to {VERSION}: {failure}. "
                "Open it once on the primary server, as the role that created it",
                transient=False,
            ) from None

    def _version(self) -> int | None:
        if not self._query(_FIND.format(schema=self._schema).encode()):
            return None
        return int(self._query(f'SELECT version FROM "{self._schema}".tercet_version'.encode()))

    def call(self, procedure: str, arguments: Mapping[str, object]) -> bytes:
        query = self._select(procedure, arguments)
        if procedure in _WRITERS:
            # Notifying takes a lock on the whole server until the commit is done. In a transaction
            # of its own it is not held while the disk flushes, so workers can share flushes.
            answer = self._select("answer", {**arguments, "batches": None})
            query = b"%b%b;COMMIT;%b" % (_BEGIN, query, answer)
        return self._query(query)

    def listen(self) -> bool:
        # A pooler makes up the process id that it tells a client. LISTEN would stay behind on
        # a server connection, and its notifications would go to whoever has that one next.
        self._is_direct = self._is_direct or (
            int(self._query(b"SELECT pg_backend_pid()")) == self._pq.backend_pid
        )
        if not self._is_direct:
            return False
        # If this process is frozen, the server must not wait for it to read. Over TCP the server
        # can give up by itself. Otherwise another process ends it, and knows it by this query.
        listen = f"""LISTEN "{self._schema}";SET tcp_user_timeout = '5s';"""
        self._query(listen.encode() + self._select("end_stuck_listeners", {}))
        return True

    def notices(self, timeout: float) -> list[bytes]:
        try:
            self._selector.select(timeout)
            self._pq.consume_input()
        except psycopg.Error as error:
            raise Failure(error, transient=True) from None
        return [notice.extra for notice in iter(self._pq.notifies, None)]

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def _select(self, procedure: str, arguments: Mapping[str, object]) -> bytes:
        # Dollar quotes need no escaping, so long as the JSON cannot spell the closing one.
        literal = b"$j$%b$j$" % wire.dumps(arguments).replace(b"$j", b"\\u0024j")
        # With the version in its name, a procedure is out of reach for a client of another one.
        name = f'"{self._schema}".tercet_v{VERSION}_{procedure}'
        query = b"SELECT %b(%b)" % (name.encode(), literal)
        if statement := _STATEMENTS.get(procedure):
            query = statement.format(a=literal.decode(), stored=query.decode()).encode()
        return b'SET LOCAL search_path = "%b", pg_temp;%b' % (self._schema.encode(), query)

    def _query(self, query: bytes) -> bytes:
        """The first value of the last result, or nothing if it has none."""
        try:
            self._pq.send_query(query)
            if self._pq.flush():
                self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                while self._pq.flush():
                    self._receive()
                self._selector.modify(self._socket, selectors.EVENT_READ)
            value = None
            while True:
                while self._pq.is_busy():
                    self._receive()
                if (result := self._pq.get_result()) is None:
                    return value or b""
                if result.status == pq.ExecStatus.FATAL_ERROR:
                    state = result.error_field(pq.DiagnosticField.SQLSTATE)
                    cause = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY)
                    cause = cause or result.error_message
                    if state in _GONE:
                        cause = b"the store was renamed or dropped (%b)" % cause
                    raise Failure(
                        cause.decode(errors="replace"),
                        transient=state is None or state.startswith(_TRANSIENT),
                    )
                value = result.get_value(0, 0) if result.ntuples else None
        except psycopg.Error as error:
            raise Failure(error, transient=True) from None

    def _receive(self) -> None:
        self.wait(self._read)

    def _read(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        # Even if the socket is quiet: libpq 17 can leave the end of a reply in OpenSSL's buffer.
        self._pq.consume_input()
        return bool(ready) or not self._pq.is_busy()
