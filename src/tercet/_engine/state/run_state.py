"""Reading a stored journal back into the state of a run. Recovery and `replay` share this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from tercet._dsl.context import Shared, WorkflowContext
from tercet._dsl.discovery import channels_of, keys_hidden_by
from tercet._dsl.workflows import Workflow, unfit_arguments
from tercet._engine.state import tracer
from tercet._engine.state.call_records import CallRecords
from tercet._engine.state.channels import ChannelState
from tercet._engine.state.kept_records import load_kept
from tercet._engine.state.published import Published
from tercet._engine.state.summary import reporting_damage
from tercet._errors import CodecError, JournalError, RunNotFound
from tercet._journal import rewind
from tercet._journal.codec import Secrecy
from tercet._journal.entries import Entry, Kind, Origin
from tercet.stores._protocol import Store

#: Entries replayed between visits to the event loop.
_STRIDE = 2000


def not_found(run_id: str) -> RunNotFound:
    return RunNotFound(f"There is no run with the id {run_id!r} in this store.")


def secrecy_of(store: Store) -> Secrecy:
    return Secrecy(encrypted=getattr(store, "encrypted", False))


def since_restart(entries: list[Entry]) -> list[Entry]:
    start = max(index for index, entry in enumerate(entries) if entry.kind is Kind.CREATED)
    return entries[start:] if start else entries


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
    call_records: CallRecords
    channel_state: ChannelState
    root: WorkflowContext
    published: Published = attrs.Factory(Published)

    @classmethod
    def begin(
        cls,
        run_id: str,
        workflow: Workflow[..., Any],
        origin: Origin,
        main: Callable[[], Any],
        secrecy: Secrecy,
    ) -> RunState:
        call_records, found = (
            CallRecords(origin.seed, origin.versions["journal"]),
            channels_of(workflow),
        )
        declared = {
            name: described
            for name, described in found.described.items()
            if origin.channels.get(name) != described
        }
        shared = Shared(
            run_id,
            secrecy.hiding(keys_hidden_by(workflow)),
            dependants=call_records.dependants,
            channels=dict(found.by_name),
            declared=declared,
            retried=call_records.failures,
            has_records=lambda scope: scope in call_records.scopes or bool(call_records.carried),
            versions=origin.versions,
            scheduled_at=origin.scheduled_at,
        )
        if origin.kept is not None:
            with reporting_damage(run_id):
                load_kept(origin.kept, call_records, shared)
        root = WorkflowContext(main, shared, "", origin.seed, workflow._code)
        tracer.mute(root)
        return cls(origin, shared, call_records, ChannelState(shared), root)

    def strides(self, entries: Sequence[Entry]) -> Any:
        """Replay the entries, as a generator that pauses now and then."""
        run_id = self.shared.run_id
        due: list[Entry] = []
        try:
            void, carry = rewind.voided(entries)
            self.published = Published.of(entries)
            self.shared.recall_notes(it for e in entries if e.kind is Kind.NOTED for it in e.notes)
            for entry in entries:
                is_forgotten = entry.kind is Kind.CHILD_ENDED and entry.seq in void
                if entry.kind is not Kind.RETURNED and not is_forgotten:
                    # Messages are read and sent even where the entry is taken back.
                    self.channel_state.absorb(entry)
                if entry.seq in void:
                    self.call_records.absorb_void(entry, entry.seq in carry)
                    continue
                self.call_records.absorb(entry)
                if rewind.machine_of(entry) == "":
                    due.append(entry)
                if len(due) == _STRIDE or entry.kind is Kind.FORKED:
                    self.root.machine.replay(due)
                    due = []
                    if entry.kind is Kind.FORKED:
                        self.root.reseed(self.call_records.seed)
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
