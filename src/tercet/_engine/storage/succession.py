"""Starting a child run from a copy of an earlier one's journal, so that its work is not repeated.

This is how a `CONTINUABLE` child goes on after it has failed, timed out or been cancelled.
"""

from __future__ import annotations

import attrs

from tercet._engine.state.creation import NewRun
from tercet._engine.state.event_buffer import first_cursor
from tercet._engine.state.inherited_records import cleaning_scopes, find_clean_up, unfinished_tasks
from tercet._engine.state.messages import RunDetail
from tercet._engine.state.published import Published
from tercet._engine.storage.journals import read_journal
from tercet._errors import RunHeld, UsageError
from tercet._journal import rewind
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind, Origin, seal
from tercet.stores._protocol import Append, Create, Operation, Status, Store


def _continuing(old: Json, new: Json) -> Json:
    """The new arguments. The last is a dict, and keeps any keys that a restart has added to it."""
    (*_, old_last), _ = old
    (*args, last), kwargs = new
    return [[*args, old_last | last], kwargs]


def succeeding(store: Store, new: NewRun, old_id: str, afresh: bool) -> list[Operation]:
    """Create `new` as if it were the old run, retried. It blocks.

    A node that has cleaned up after finished work is refused, unless it may start `afresh`.
    """
    old, entries = read_journal(store, old_id)
    if old.status is Status.HELD:
        raise RunHeld(
            f"The subgraph cannot go on while its earlier run {old_id!r} is held. Retry that run."
        )
    standing = rewind.standing(entries)
    origin = Origin.load(old_id, entries[0].data)
    origin = attrs.evolve(origin, arguments=_continuing(origin.arguments, new.origin.arguments))
    if not any(entry.kind is Kind.STARTED for entry in standing):
        return (attrs.evolve(new, origin=origin) if entries[0].seq else new).operations()
    was_cancelled = any(each.kind is Kind.CANCEL_REQUESTED and not each.call for each in standing)
    if old.status is Status.FAILED and not was_cancelled:
        plan = rewind.before_failure(standing, "", entries[-1].data)
    else:
        plan = rewind.before_cancellation(standing, "")
    if plan.obstacle is not None:
        raise UsageError(
            f"The subgraph cannot go on from where its run {old_id!r} stopped, because that has "
            f"called {plan.obstacle} to clean up. Starting afresh would repeat its finished nodes. "
            "To do so, invoke the graph with new input."
        )
    nodes, rewound = unfinished_tasks(entries), plan.dump()
    if not afresh and (found := find_clean_up(old_id, entries, nodes, of_workflows=False)):
        raise UsageError(f"Node {nodes[found.scope]!r} cannot go on, because {found}")
    rewound["undone"] = dict.fromkeys(cleaning_scopes(old_id, entries, nodes), new.origin.seed)
    rewound["afresh"] = afresh
    first = attrs.evolve(entries[0], data=origin.dump())
    row = attrs.evolve(
        new.row, epoch=old.epoch + 1, detail=RunDetail(started=new.row.created).dump()
    )
    now, cursor = row.created, first_cursor(row.epoch) + 1
    last = Entry(entries[-1].seq + 1, Kind.RETRIED, now, now, cursor, "", rewound)
    sealed = [seal(each) for each in [first, *entries[1:], last]]
    published = Published.of([*entries, last]).operations(row.id, Published())
    return [Create(row), Append(row.id, first.seq, sealed), *published]
