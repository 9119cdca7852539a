"""The table `tercet_outcomes`, which has a row for each call whose transaction has committed.

An attempt inserts its row before the body runs, and fills in the result after. So of two attempts
at one call, only one is ever in its body.
"""

from __future__ import annotations

from typing import NamedTuple

from tercet._dsl.databases import ENDED_BY_BODY, Database
from tercet._errors import UsageError

#: Seconds for which a row is kept before anyone asks whether its run still needs it.
KEPT = 24 * 3600
PAGE = 100

_CREATE = (
    """CREATE TABLE IF NOT EXISTS tercet_outcomes (
        call TEXT PRIMARY KEY, store TEXT NOT NULL, run TEXT NOT NULL,
        made DOUBLE PRECISION NOT NULL, review DOUBLE PRECISION NOT NULL, result TEXT)""",
    "CREATE INDEX IF NOT EXISTS tercet_outcomes_review ON tercet_outcomes (store, review)",
)
_FIND = {
    "sqlite": "SELECT 'main' FROM main.sqlite_master WHERE name = 'tercet_outcomes'",
    "postgresql": """SELECT CAST(CAST(relnamespace AS regnamespace) AS text) FROM pg_class
        WHERE oid = to_regclass('tercet_outcomes')""",
}
# The journal is about to say that the writes were made, so they must outlast a crash of the server.
_LOCK = """SELECT pg_try_advisory_xact_lock(hashtextextended(:name, 0)),
    CASE current_setting('synchronous_commit') WHEN 'off'
        THEN set_config('synchronous_commit', 'on', true) END"""
_END_HOLDER = """SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND usename = current_user
        AND datname = current_database()
        AND (CAST(classid AS bigint) << 32 | CAST(objid AS bigint)) = hashtextextended(:name, 0)"""


class Row(NamedTuple):
    #: The call's idempotency key.
    call: str
    #: The id of the run's store and the run's own id. Both are empty for a call with no journal.
    store: str
    run: str
    made: float


class Outcomes:
    """The table, within one transaction."""

    def __init__(self, database: Database, schema: str) -> None:
        self._database = database
        # In full, since the body may change the search path.
        self._table = f"{schema}.tercet_outcomes"

    @classmethod
    async def find(cls, database: Database) -> Outcomes | None:
        """None if the table had to be created, which the caller should commit at once."""
        if found := (await database.execute(_FIND[database.dialect])).fetchone():
            return cls(database, found[0])
        if database.dialect == "postgresql":
            await database.execute("SELECT pg_advisory_xact_lock(hashtext('tercet_outcomes'))")
        for statement in _CREATE:
            await database.execute(statement)
        return None

    async def lock(self, name: str) -> bool:
        """False if another transaction has this lock. SQLite lets only one write at a time."""
        if self._database.dialect == "sqlite":
            return True
        return bool((await self._database.execute(_LOCK, {"name": f"tercet {name}"})).fetchone()[0])

    async def end_holder(self, name: str) -> None:
        """End the session that has this lock, which rolls its transaction back."""
        await self._database.execute(_END_HOLDER, {"name": f"tercet {name}"})

    async def claim(self, row: Row) -> str | None:
        """Insert the row, or return the result that the call already has."""
        inserted = await self._database.execute(
            f"INSERT INTO {self._table} VALUES (:call, :store, :run, :made, :review, NULL) "
            "ON CONFLICT DO NOTHING",
            {**row._asdict(), "review": row.made + KEPT},
        )
        if inserted.rowcount:
            return None
        select = f"SELECT result FROM {self._table} WHERE call = :call"
        result: str | None = (await self._database.execute(select, {"call": row.call})).rows[0][0]
        if result is None:
            raise UsageError(
                "An earlier attempt at this call committed a part of its writes by itself, so it "
                f"is not run again. {ENDED_BY_BODY}"
            )
        return result

    async def record(self, call: str, result: str) -> None:
        updated = await self._database.execute(
            f"UPDATE {self._table} SET result = :result WHERE call = :call",
            {"call": call, "result": result},
        )
        if not updated.rowcount:
            raise UsageError(ENDED_BY_BODY)

    async def due_for_review(self, store: str, now: float) -> list[Row]:
        found = await self._database.execute(
            f"SELECT call, store, run, made FROM {self._table} "
            f"WHERE store IN (:store, '') AND review < :now LIMIT {PAGE}",
            {"store": store, "now": now},
        )
        return [Row(*each) for each in found]

    async def keep(self, call: str, now: float) -> None:
        update = f"UPDATE {self._table} SET review = :review WHERE call = :call"
        await self._database.execute(update, {"call": call, "review": now + KEPT})

    async def delete(self, call: str) -> None:
        await self._database.execute(
            f"DELETE FROM {self._table} WHERE call = :call", {"call": call}
        )
