"""What one attempt emits, compared with what the stream has kept of an attempt that was cut short.

The stream keeps what a body emitted before its last durable call, and that call's entry has an
`EmitSummary` of it. When the body runs again, as many emits are held back. If they are the same,
they are dropped. Otherwise the earlier emits are taken back, and the new ones replace them.
"""

from __future__ import annotations

import hashlib
import threading

from tercet._engine.tasks.events import BeginCall, EmitValue, ReplaceEmits
from tercet._engine.tasks.task_state import TaskState
from tercet._journal.payloads import EmitSummary


class AttemptEmits:
    def __init__(self, task_call: TaskState, earlier: EmitSummary | None = None) -> None:
        self._owner, self._call_id = task_call.owner, task_call.id
        #: The summary of the emits that this attempt has yet to repeat or replace.
        self._earlier = earlier
        self._held: list[EmitValue] = []
        self._count, self._hash = 0, hashlib.blake2b(digest_size=8)
        #: Any thread may emit, and a call's summary must cover exactly the emits posted before it.
        self._lock = threading.RLock()

    def add(self, emit: EmitValue) -> None:
        with self._lock:
            self._count += 1
            self._hash.update(f"{emit.value!r}\n".encode())
            if self._earlier is None:
                self._owner.emit(emit)
                return
            self._held.append(emit)
            if self._count >= self._earlier.emits:
                self.end_comparison()

    def end_comparison(self) -> None:
        """The body has passed the point up to which the stream has kept its earlier emits."""
        with self._lock:
            earlier, held, self._earlier, self._held = self._earlier, self._held, None, []
            if earlier is not None and (held or earlier.emits) and earlier != self._summary():
                self._owner.post(ReplaceEmits(self._call_id))
                for emit in held:
                    self._owner.emit(emit)

    def post(self, call: BeginCall) -> None:
        with self._lock:
            is_known = self._count and self._earlier is None
            self._owner.post(call._replace(emitted=self._summary()) if is_known else call)

    def _summary(self) -> EmitSummary:
        return EmitSummary(self._count, self._hash.hexdigest())
