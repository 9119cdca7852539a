"""A PostgreSQL store as an application's transaction sees it. `joined.sql` says how that works."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from tercet._errors import StoreError, UsageError
from tercet.stores._borrowed import Execute
from tercet.stores._network import wire
from tercet.stores._network.pool import Failure
from tercet.stores._network.store import NetworkStore
from tercet.stores._protocol import Batch, Create, Post, Put, Refusal, Update
from tercet.stores.postgres._connection import VERSION

#: The same text as `tercet_v2_identity` gives. It works in a database that has no store.
IDENTITY = "SELECT current_database() || ' ' || extract(epoch FROM pg_postmaster_start_time())"


class JoinedStore(NetworkStore):
    """It has no connections of its own, so it only reads runs and documents, and writes."""

    def __init__(self, schema: str, execute: Execute) -> None:
        self._schema = schema
        self._execute = execute

    def write(self, batches: Sequence[Batch], *, wait: bool = True) -> list[Refusal | None]:
        return [self._write_one(batch) for batch in batches]

    def _write_one(self, batch: Batch) -> Refusal | None:
        touched: set[str] = set()
        written = sorted(set(_written_by(batch)))
        reply = self._join(
            batch=wire.dump_batch(batch, touched),
            notices=[*wire.dump_notices(touched), json.dumps(wire.work_topics([batch]))],
            writes=written,
            # A message changes nothing that a later call must see, so it is never repeated for one.
            reads=[*written, *(f"run {op.run}" for op in batch if isinstance(op, Post))],
            keyed=any(name.startswith("key ") for name in written) or None,
        )
        refusal: Refusal | None = reply["refusal"]
        return refusal

    def _call(self, procedure: str, **arguments: Any) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        reads = [f"run {each}" for each in given.get("ids", ())]
        for name, kind in ("run", "run"), ("key", "key"), ("prefix", "document"):
            reads += [f"{kind} {given[name]}"] if name in given else []
        keyed = "key" in given or None
        return self._join(procedure=procedure, arguments=given, reads=reads, keyed=keyed)

    def _join(self, **arguments: object) -> Any:
        try:
            text = wire.dumps({**arguments, "schema": self._schema}).decode()
        except Failure as failure:
            raise StoreError(str(failure)) from None
        call = f'"{self._schema}".tercet_v{VERSION}_join(CAST(CAST(:a AS text) AS jsonb))'
        reply = json.loads(self._execute(f"SELECT CAST({call} AS text)", {"a": text}).fetchone()[0])
        if level := reply.get("isolation"):
            raise UsageError(
                f"A run's `key` cannot be used in a {level.upper()} transaction, which would not "
                "see the other runs with that key. Use READ COMMITTED, or a `run_id` instead."
            )
        return reply


def _written_by(batch: Batch) -> Iterator[str]:
    for op in batch:
        match op:
            case Create(row):
                yield f"run {row.id}"
                if row.key is not None:
                    yield f"key {row.key}"
            case Update():
                yield f"run {op.run}"
            case Put():
                yield f"document {op.name}"
