"""Reading a stored journal back into the state of a run. Recovery and `replay` share this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from tercet._dsl.context import Shared, WorkflowContext
from tercet._dsl.discovery import channels_of
from tercet._dsl.workflows import Workflow, unfit_arguments
from tercet._engine.state import tracer
from tercet._engine.state.call_records import CallRecords
from tercet._engine.state.channels import ChannelState
from tercet._engine.state.messages import RunDetail, check_imported
from tercet._engine.storage.access import Link
from tercet._errors import CodecError, JournalError, RunNotFound
from tercet._journal import rewind
from tercet._journal.codec import Secrecy
from tercet._journal.entries import Entry, Kind, Origin, check_whole, unseal, unseal_all
from tercet.stores._paging import pages
from tercet.stores._protocol import Page, RunRow, Store

#: Entries replayed between visits to the event loop.
_STRIDE = 2000


def not_found(run_id: str) -> RunNotFound:
    return RunNotFound(f"There is no run with the id {run_id!r} in this store.")


def read_journal(store: Store, run_id: str, whole: bool = False) -> tuple[RunRow, list[Entry]]:
    """A run's entries since its last restart or, if `whole`, all that are kept. It blocks."""
    row = store.get([run_id]).get(run_id)
    page = store.read(run_id, entries=0 if whole or row is None else RunDetail.of(row).start)
    if page is None:
        raise not_found(run_id)
    check_imported(page.row)
    entries = unseal_all(run_id, page.entries)
    return page.row, entries if whole else since_restart(entries)


async def load_journal(link: Link, row: RunRow, start: int) -> tuple[Page | None, list[Entry]]:
    """A run's row and inbox, and its entries since its last restart. Other runs go on meanwhile."""
    reader = pages(link.store, row.id, entries=start, messages=0)
    entries: list[Entry] = []

    def read_page() -> Page | None:
        if (page := next(reader, None)) is not None and page.row.epoch == row.epoch:
            entries.extend(unseal(row.id, seq, text) for seq, text in page.entries)
            return attrs.evolve(page, entries=())
        return None

    # Most journals are one small page, which is not worth a thread.
    page = await link.read(read_page)
    while page is not None and page.cut:
        page = await link.call(read_page)
    return page, since_restart(check_whole(row.id, entries)) if page else []


def since_restart(entries: list[Entry]) -> list[Entry]:
    start = max(index for index, entry in enumerate(entries) if entry.kind is Kind.CREATED)
    return entries[start:] if start else entries


async def bind(link: Link, workflow: Workflow[..., Any], row: RunRow, origin: Origin) -> Any:
    """The `main` of a run's own machine."""
    if workflow._prepare is None:
        return checked_bind(workflow, row.id, origin)
    return await link.read(checked_bind, workflow, row.id, origin, link.store, row)


def checked_bind(workflow: Workflow[..., Any], run_id: str, origin: Origin, *stored: Any) -> Any:
    try:
        return workflow._bind(origin.arguments, *stored)
    except (TypeError, CodecError) as error:
        raise unfit_arguments(run_id, error) from None


@attrs.define
class RunState:
    """Everything about a run that follows from its journal."""

    origin: Origin
    shared: Shared
    ledger: CallRecords
    mailbox: ChannelState
    root: WorkflowContext

    @classmethod
    def begin(
        cls,
        run_id: str,
        workflow: Workflow[..., Any],
        origin: Origin,
        main: Callable[[], Any],
        secrecy: Secrecy,
    ) -> RunState:
        ledger, found = CallRecords(origin.seed, origin.versions["journal"]), channels_of(workflow)
        declared = {
            name: described
            for name, described in found.described.items()
            if origin.channels.get(name) != described
        }
        shared = Shared(
            run_id,
            secrecy.hiding(workflow._hidden_keys),
            dependants=ledger.dependants,
            channels=dict(found.by_name),
            declared=declared,
            retried=ledger.failures,
            versions=origin.versions,
        )
        root = WorkflowContext(main, shared, "", origin.seed, workflow._code)
        tracer.mute(root)
        return cls(origin, shared, ledger, ChannelState(shared), root)

    def strides(self, entries: Sequence[Entry]) -> Any:
        """Replay the entries, as a generator that pauses now and then."""
        run_id = self.shared.run_id
        due: list[Entry] = []
        try:
            void, carry = rewind.voided(entries)
            for entry in entries:
                if entry.kind is not Kind.RETURNED:
                    # Messages are read and sent even where the entry is taken back.
                    self.mailbox.absorb(entry)
                if entry.seq in void:
                    self.ledger.absorb_void(entry, entry.seq in carry)
                    continue
                self.ledger.absorb(entry)
                if rewind.machine_of(entry) == "":
                    due.append(entry)
                if len(due) == _STRIDE or entry.kind is Kind.FORKED:
                    self.root.machine.replay(due)
                    due = []
                    if entry.kind is Kind.FORKED:
                        self.root.reseed(self.ledger.seed)
                    yield
            if due:
                self.root.machine.replay(due)
        except (
            TypeError,
            ValueError,
            LookupError,
            AttributeError,
            AssertionError,
            StopIteration,
        ) as error:
            if type(error).__module__ != "builtins":
                raise
            raise JournalError(
                f"the journal of run {run_id!r} makes no sense: {error!r}"
            ) from error
