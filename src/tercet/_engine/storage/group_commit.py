"""Group commit among all of a process's engines and clients that use one store object.

Each call of a graph opens its own engine, so a busy server has hundreds of them. One commit is in
flight at a time, in a thread, and whatever they hand in meanwhile shares the next. Each hands in
one `CommitRequest` at a time, so its writes stay in order.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import outcome
from trio.lowlevel import start_thread_soon

from tercet._dsl.loop import Loop
from tercet.stores._protocol import Append, Batch, BatchesRejected, Create, Refusal, Store

Result: TypeAlias = Refusal | Exception | None

#: A commit may run on the loop's own thread while commits take less than this many seconds.
_QUICK = 0.003
#: The most characters that batches share a commit up to. A server limits the size of a request.
_LARGEST = 32 * 2**20


class CommitRequest(NamedTuple):
    author: object
    batches: Sequence[Batch]
    loop: Loop
    #: Called on that loop, with a result for each batch.
    done: Callable[[Sequence[Result]], object]


class GroupCommit:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.users = 0
        self.forget_threads()
        self._seconds = 0.0
        #: The author of the last commit, if it had only one.
        self._last: object = None
        #: By thread, who is behind the commit that it is making: one author, or one for each run.
        self._authors: dict[int, object] = {}

    def forget_threads(self) -> None:
        self._lock = threading.Lock()
        self._queue: list[CommitRequest] = []
        self._busy = False

    @classmethod
    def join(cls, store: Store) -> GroupCommit:
        with _joining:
            committer = _committers[id(store)] = _committers.get(id(store)) or cls(store)
            committer.users += 1
        return committer

    def leave(self) -> None:
        with _joining:
            self.users -= 1
            self._last = None
            if not self.users:
                del _committers[id(self.store)]

    @property
    def authors(self) -> object:
        return self._authors.get(threading.get_ident())

    def is_quick_for(self, author: object) -> bool:
        """Whether commits are quick, and nobody else seems to have any to share."""
        alone = self.users == 1 or self._last is author
        return alone and not self._busy and self._seconds < _QUICK

    def write(self, authors: object, batches: Sequence[Batch], wait: bool) -> list[Result]:
        began, thread = time.perf_counter(), threading.get_ident()
        self._authors[thread] = self._last = authors
        results: list[Result] = []
        for some in _portions(batches) if len(batches) > 1 else (batches,):
            try:
                # Only the first may be turned away, so that the caller can try all of them again.
                results += self.store.write(some, wait=wait or bool(results))
            except BatchesRejected as error:
                results += error.results
            except Exception as error:
                results += [error] * (len(batches) - len(results))
                break
        del self._authors[thread]
        self._seconds += (time.perf_counter() - began - self._seconds) / 8
        return results

    def hand_in(self, request: CommitRequest) -> None:
        with self._lock:
            self._queue.append(request)
            was_busy, self._busy = self._busy, True
        if not was_busy:
            start_thread_soon(self._write_queued, self._deliver, "tercet commit")

    def _write_queued(self) -> tuple[list[CommitRequest], list[Result]]:
        with self._lock:
            requests, self._queue = self._queue, []
        authors = requests[0].author if len(requests) == 1 else _sole_authors(requests)
        return requests, self.write(authors, [b for each in requests for b in each.batches], True)

    def _deliver(self, written: outcome.Outcome[tuple[list[CommitRequest], list[Result]]]) -> None:
        requests, results = written.unwrap()
        with self._lock:
            self._busy = more = bool(self._queue)
        by_thread: dict[int, list[tuple[CommitRequest, list[Result]]]] = {}
        start = 0
        for request in requests:
            end = start + len(request.batches)
            by_thread.setdefault(request.loop.thread, []).append((request, results[start:end]))
            start = end
        for reports in by_thread.values():
            # The newest, since a thread may have ended one loop and begun another.
            reports[-1][0].loop.call_soon(_report, reports)
        if more:
            start_thread_soon(self._write_queued, self._deliver, "tercet commit")


#: By the id of its store, for as long as it has a user.
_committers: dict[int, GroupCommit] = {}
_joining = threading.Lock()


def _after_fork_in_child() -> None:
    # The thread that was committing is not here to finish, and what was queued is the parent's.
    global _joining
    _joining = threading.Lock()
    for committer in _committers.values():
        committer.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


def _report(reports: list[tuple[CommitRequest, list[Result]]]) -> None:
    for request, results in reports:
        request.done(results)


def _sole_authors(requests: list[CommitRequest]) -> dict[str, object]:
    """For each run that the requests touch, the request's author, or None if there are several."""
    authors: dict[str, object] = {}
    for author, batches, _, _ in requests:
        for batch in batches:
            for each in batch:
                run = each.row.id if type(each) is Create else getattr(each, "run", None)
                if run and authors.setdefault(run, author) is not author:
                    authors[run] = None
    return authors


def _portions(batches: Sequence[Batch]) -> Iterator[Sequence[Batch]]:
    start = total = 0
    for index, batch in enumerate(batches):
        size = 0
        for each in batch:
            if type(each) is Append:
                size += sum(map(len, each.entries))
            else:
                size += len(getattr(each, "text", None) or "")
        if total and total + size > _LARGEST:
            yield batches[start:index]
            start, total = index, 0
        total += size
    yield batches[start:]
