"""Making one engine's commits, one at a time: on the event loop, or in a thread."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import outcome
from trio.lowlevel import start_thread_soon

from tercet._dsl.loop import Loop
from tercet._engine.state.meter import Meter
from tercet.stores._protocol import Append, Batch, BatchesRejected, Fence, Refusal, Store, StoreBusy

Result: TypeAlias = Refusal | Exception | None

#: A commit may run on the loop's own thread while commits take less than this many seconds.
_QUICK = 0.003
#: The most characters that batches share a commit up to. A server limits the size of a request.
_LARGEST = 32 * 2**20


class Committer:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.meter: Meter | None = None
        self._seconds = 0.0
        #: The thread that is making a commit.
        self._thread: int | None = None

    @property
    def is_quick(self) -> bool:
        return self._seconds < _QUICK

    @property
    def is_writing_here(self) -> bool:
        """Whether the calling thread is inside `write`."""
        return self._thread == threading.get_ident()

    def write(self, batches: Sequence[Batch], wait: bool = True) -> list[Result]:
        began, self._thread = time.perf_counter(), threading.get_ident()
        results: list[Result] = []
        failure = None
        for some in _portions(batches) if len(batches) > 1 else (batches,):
            try:
                # Only the first may be turned away, so that the caller can try all of them again.
                results += self.store.write(some, wait=wait or bool(results))
            except BatchesRejected as error:
                results += error.results
            except Exception as error:
                results += [error] * (len(batches) - len(results))
                failure = error
                break
        self._thread = None
        seconds = time.perf_counter() - began
        self._seconds += (seconds - self._seconds) / 8
        if self.meter is not None and not isinstance(failure, StoreBusy):
            self.meter.commit_ended(seconds, failure)
        return results

    def write_in_thread(
        self, batches: Sequence[Batch], loop: Loop, done: Callable[[Sequence[Result]], object]
    ) -> None:
        """Call `done` on the loop, with a result for each batch."""

        def deliver(results: outcome.Outcome[list[Result]]) -> None:
            loop.call_soon(done, results.unwrap())

        start_thread_soon(functools.partial(self.write, batches), deliver, "tercet commit")


def _portions(batches: Sequence[Batch]) -> Iterator[Sequence[Batch]]:
    start = total = 0
    for index, batch in enumerate(batches):
        size = 0
        for each in batch:
            if type(each) is Append:
                size += sum(map(len, each.entries))
            elif type(each) is not Fence:
                size += len(getattr(each, "text", None) or "")
        if total and total + size > _LARGEST:
            yield batches[start:index]
            start, total = index, 0
        total += size
    yield batches[start:]
