"""What a transaction needs to know about the run that calls it, if one does.

The methods that use the store block.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from tercet._dsl.context import CURRENT
from tercet._dsl.signatures import Signature
from tercet._engine.storage.store_id import id_of
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.run_body import Dumped
from tercet._engine.transactions.outcomes import Row
from tercet._journal import codec
from tercet._journal.entries import Kind, unseal
from tercet.stores._protocol import RunRow, Status

#: Seconds by which two workers' clocks may differ.
_SKEW = 3600


class Caller:
    """A call with no journal. It cannot outlive this process, so its result stays in memory."""

    #: Whether an attempt before this one may have committed.
    is_in_doubt = False
    _value: object = None

    @property
    def needs_outcome(self) -> bool:
        """Whether a run would journal the outcome, so that even a cancelled call must find it."""
        return False

    @property
    def is_cancel_due(self) -> bool:
        """Whether the call is to be cancelled once it is known not to have committed."""
        return False

    def row(self) -> Row:
        return Row(os.urandom(16).hex(), "", "", time.time())

    def owns_run(self) -> bool:
        return True

    def end_doubt(self) -> None:
        """No earlier attempt has committed, and none can."""

    def dump(self, value: object) -> str:
        self._value = value
        return ""

    def load(self, text: str) -> object:
        """What the task returns for this recorded result."""
        return self._value

    def needs(self, rows: Sequence[Row]) -> list[bool]:
        """For each of these old rows, whether its run may still make that call again."""
        return [False] * len(rows)


class RunCaller(Caller):
    def __init__(self, context: TaskContext, signature: Signature) -> None:
        self._call = call = context.task_call
        self._key = str(context.info().idempotency_key)
        self._signature = signature
        self._store = call.access.store
        self.is_in_doubt = call.is_in_doubt

    @property
    def needs_outcome(self) -> bool:
        return not self._call.owner.lifecycle.is_stopped

    @property
    def is_cancel_due(self) -> bool:
        return self._call.is_cancel_due

    def row(self) -> Row:
        # Several stores may use one database, and none may delete the rows of another.
        call = self._call
        return Row(self._key, id_of(self._store), call.owner.row.id, call.access.clock())

    def owns_run(self) -> bool:
        owner = self._call.owner
        if not owner.is_ownership_in_doubt():
            return True
        found = self._store.get([owner.row.id]).get(owner.row.id)
        return found is not None and found.epoch == owner.row.epoch

    def end_doubt(self) -> None:
        if self._call.is_in_doubt:
            self._call.access.loop.call_soon(self._call.end_doubt)

    def dump(self, value: object) -> str:
        text = codec.to_text(self._signature.dump_result(value, self._call.owner.shared.secrecy))
        encrypt = getattr(self._store, "encrypt", None)
        return encrypt(text, self._key) if encrypt else text

    def load(self, text: str) -> object:
        decrypt = getattr(self._store, "decrypt", None)
        return Dumped(Kind.RETURNED, codec.from_text(decrypt(text, self._key) if decrypt else text))

    def needs(self, rows: Sequence[Row]) -> list[bool]:
        runs = self._store.get({row.run for row in rows})
        began = {
            run.id: self._began(run) for run in runs.values() if run.status != Status.COMPLETED
        }
        return [row.run in began and began[row.run] < row.made + _SKEW for row in rows]

    def _began(self, run: RunRow) -> float:
        """When the run's oldest entry was made. A restart drops the calls that came before it."""
        page = None if run.in_series else self._store.read(run.id, entries=0, limit=1)
        return unseal(run.id, *page.entries[0]).now if page and page.entries else run.created


def current_caller(signature: Signature) -> Caller:
    context = CURRENT.get()
    return RunCaller(context, signature) if isinstance(context, TaskContext) else Caller()
