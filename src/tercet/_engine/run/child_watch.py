"""Learning from the store that a child has ended, where no message may ever say so.

A child posts its end to the run that spawned it. But a handle can outlast the journal that spawned
the child, by way of a restart or stored state, and can be passed to another run. And a run that has
failed receives no messages until it is retried. In those cases the child's row is watched.
"""

from __future__ import annotations

from collections.abc import Iterable

from trio.lowlevel import enable_ki_protection

from tercet._engine.run.context import RunContext
from tercet._engine.run.events import ChildFoundEnded
from tercet._engine.state.run_state import not_found
from tercet._engine.storage.watcher import Watch
from tercet._engine.tasks.events import HoldRun
from tercet._errors import JournalError, StoreError
from tercet._journal import codec
from tercet._journal.commands import ChildEnd, Condition
from tercet._journal.entries import Kind, unseal
from tercet.stores._protocol import ENDED, Page


class ChildWatches:
    """A run with an open watch is not idle, since nothing would load it when the child ends."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        #: By the id of the call that waits, a watch for each child.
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
                self._run.involve_other_runs()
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
    def __init__(self, run: RunContext, call_id: str, child: str) -> None:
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
        with run.owner.watcher.watch(self._child, raises=False) as self._watch:
            while not (self.done or access.closed):
                try:
                    page = await run.keep_trying(
                        lambda: access.read(access.store.read, self._child, entries=-1)
                    )
                except StoreError:
                    return
                if not self.done:
                    self._take_in(page)
                    run.wake()
                    await self._watch.wait()

    def _take_in(self, page: Page | None) -> None:
        run, child = self._run, self._child
        self.has_read = True
        if page is None:
            run.settle(self._call_id, Kind.RAISED, codec.dump_error(not_found(child)))
        elif page.row.status not in ENDED:
            if page.row.parent != run.id:
                return
        elif child not in run.shared.children:
            try:
                last = unseal(child, *page.entries[0])
            except JournalError as error:
                run.post(HoldRun(error))
            else:
                run.post(ChildFoundEnded(child, last, last.now))
        self.stop()
