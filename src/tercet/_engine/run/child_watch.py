"""Learning the end of a child that the journal may never be told about.

A run's own child posts its end to that run. But a handle can outlast the journal that spawned it,
by way of a restart or a thread's state, and can be passed to another run. And a run that
failed takes no mail until it is retried. Then the store is asked.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from trio.lowlevel import enable_ki_protection

from tercet._engine.state.run_state import not_found
from tercet._engine.storage.watcher import Watch
from tercet._errors import JournalError, StoreError
from tercet._journal import codec
from tercet._journal.commands import ChildEnd, Condition
from tercet._journal.entries import Kind, unseal
from tercet._journal.payloads import ChildEnded
from tercet.stores._protocol import ENDED, Page

if TYPE_CHECKING:
    from tercet._engine.run.loaded_run import LoadedRun


class ChildWatches:
    """Nothing would wake the run when another's child ends, so it is not idle while one is open."""

    def __init__(self, run: LoadedRun) -> None:
        self._run = run
        #: By the call that waits, its lookout for each child.
        self._open: dict[str, list[_ChildWatch]] = {}

    def __bool__(self) -> bool:
        return any(not each.done for group in self._open.values() for each in group)

    @property
    def unsure(self) -> bool:
        """Whether a child may have ended long ago, so that no timer should win against it yet."""
        return any(not each.has_read for group in self._open.values() for each in group)

    def open(self, call_id: str, conditions: Iterable[Condition]) -> None:
        ended, call_records = self._run.shared.children, self._run.call_records
        for each in conditions:
            if isinstance(each, ChildEnd) and not (
                each.run_id in ended
                or (each.run_id in call_records.dependants and not call_records.retried)
            ):
                child_watch = _ChildWatch(self._run, call_id, each.run_id)
                self._open.setdefault(call_id, []).append(child_watch)
                self._run.access.loop.group.start_soon(child_watch.run)

    def close(self, call_id: str) -> None:
        for child_watch in self._open.pop(call_id, ()):
            child_watch.stop()

    def close_all(self) -> None:
        for call_id in list(self._open):
            self.close(call_id)


class _ChildWatch:
    def __init__(self, run: LoadedRun, call_id: str, child: str) -> None:
        self.done = self.has_read = False
        self._run, self._call_id, self._child = run, call_id, child
        self._watch: Watch | None = None

    def stop(self) -> None:
        self.done = True
        if self._watch is not None:
            self._watch.set()

    @enable_ki_protection
    async def run(self) -> None:
        run, access = self._run, self._run.access
        with run.worker.watcher.watch(self._child) as self._watch:
            self._watch.raises = False
            while not (self.done or access.closed):
                try:
                    page = await run.lifecycle.persist(
                        lambda: access.read(access.store.read, self._child, entries=-1)
                    )
                except StoreError:
                    return
                if not self.done:
                    run.do(functools.partial(self._take_in, page))
                    await self._watch.wait()

    def _take_in(self, page: Page | None) -> None:
        run, child = self._run, self._child
        self.has_read = True
        if self.done:
            return
        if page is None:
            run.settle(self._call_id, Kind.RAISED, codec.dump_error(not_found(child)))
        elif page.row.status not in ENDED:
            if page.row.parent != run.id:
                return
        elif child not in run.shared.children:
            try:
                last = unseal(child, *page.entries[0])
            except JournalError as error:
                run.hold(error)
            else:
                ended = ChildEnded(child, last.kind, last.data)
                run.record(Kind.CHILD_ENDED, "", list(ended), last.now)
        self.stop()
