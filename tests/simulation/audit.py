"""Watches every commit and every start of a task, and notes each promise that is broken.

It judges by what the store holds, and not by what any engine believes.
"""

from collections import Counter, defaultdict

import tercet
from tercet._dsl.context import CURRENT
from tercet._engine.state.messages import RunDetail
from tercet._journal import codec
from tercet._journal.entries import Kind, unseal
from tercet.stores._protocol import (
    LIVE,
    Append,
    Consume,
    Create,
    Lease,
    Post,
    Publish,
    Status,
    Take,
    Trim,
    Update,
)
from tests.simulation.loop import PROCESS

RECEIPT = "receipt "


class Audit:
    def __init__(self, world):
        self.world = world
        #: The process whose batch the store is applying.
        self.writer = None
        #: The one receipt that has been committed for each (run, label).
        self.receipts = {}
        self.kinds = Counter()
        #: The runs whose code was told that it is cancelled.
        self.wound_up = set()
        self._keys = {}
        self._labels = {}
        #: By run and scope, the label and the durability of the node that last started there.
        self._nodes = {}
        self._starts = Counter()
        self._calls = defaultdict(set)
        self._next_seq = {}

    def commit(self, process, batch):
        world = self.world
        created = {each.row.id for each in batch if isinstance(each, Create)}
        owners_only = Append | Consume | Publish | Trim | Update
        changed = {each.run for each in batch if isinstance(each, owners_only)} - created
        # A sender deletes its own offer, in the batch that posts the retraction.
        retractions = (op for op in batch if isinstance(op, Post) and '"retract"' in op.text)
        before = world.store.get(changed - {each.run for each in retractions})
        self.writer = process
        try:
            [refusal] = world.store.write([batch])
        except tercet.StoreError as error:
            world.broken("fencing", f"{process.name} wrote over another's entries: {error}")
            return "fenced"
        finally:
            self.writer = None
        if refusal is not None:
            world.note(f"refused: {refusal}", process, *sorted(changed))
            return refusal
        process.workers.update(each.worker for each in batch if isinstance(each, Lease))
        taken = {op.run for op in batch if isinstance(op, Take) or getattr(op, "release", False)}
        taken -= {op.run for op in batch if isinstance(op, Append)}
        for row in before.values():
            # A caller may take a resting run from its owner or free it, and update its row.
            if row.id in taken and RunDetail.of(row).resting:
                continue
            # At epoch 0 a queued run is only reserved for its owner, and anyone may cancel it.
            if row.epoch and row.owner not in (*process.workers, None):
                world.broken("fencing", f"{process.name} wrote to {row.id}, which another owns")
        for each in batch:
            if isinstance(each, Append):
                for seq, text in enumerate(each.entries, each.seq):
                    self._entry(process, each.run, unseal(each.run, seq, text), before)
            else:
                world.trace(process.name, each)
        return None

    def _entry(self, process, run, entry, before):
        world = self.world
        world.trace(process.name, run, entry.seq, entry.kind.value, entry.call, entry.data)
        self.kinds[entry.kind] += 1
        if self._next_seq.get(run, entry.seq) != entry.seq:
            world.broken("fencing", f"entry {entry.seq} of {run} is out of sequence")
        self._next_seq[run] = entry.seq + 1
        if run in before and entry.cursor >> 32 != before[run].epoch:
            world.broken("fencing", f"entry {entry.seq} of {run} comes from an old epoch")
        if entry.kind is Kind.CREATED:
            self._calls[run].clear()
        if entry.kind is Kind.CANCEL_REQUESTED and not entry.call:
            self.wound_up.add(run)
        self._calls[run].update(call.id for call in entry.calls)
        if entry.kind is Kind.STARTED and run in before and (key := before[run].key):
            live = world.store.runs(key=key, statuses=LIVE)
            ids = [row.id for row in world.store.runs(key=key)]
            if live and ids.index(live[-1].id) > ids.index(run):
                world.broken("keys", f"{run} started while {live[-1].id} had its key")
        data = entry.data
        match data:
            case {"updates": [{"receipts": [receipt]}]}:
                data = receipt
        if entry.kind is Kind.RETURNED and isinstance(data, str) and data.startswith(RECEIPT):
            label = data.split()[1]
            if self.receipts.setdefault((run, label), data) != data:
                world.broken("committed once", f"{label} of {run} has two results")

    def task_starts(self, label, at_most_once=False):
        """Called by a task's body. Returns a receipt that no other execution has."""
        world, process, info = self.world, PROCESS.get(), tercet.info()
        if process.dead:
            return ""
        call = CURRENT.get().task_call
        run, key = info.run_id, info.idempotency_key
        world.note("task", process, run, label, info.attempt)
        self._starts[run, label] += 1
        starts = self._starts[run, label]
        if at_most_once and starts > 1:
            world.broken("at most once", f"{label} of {run} started twice")
        earlier, mode = self._nodes.get((run, call.scope), (label, "sync"))
        if call.task.key is not None:
            self._nodes[run, call.scope] = label, call.owner.writes.mode
        if earlier != label and mode != "sync":
            # A crash lost steps, and parallel nodes have now finished in another order.
            world.tally["another path"] += 1
            self._keys = {it: key for it, key in self._keys.items() if it[0] != run}
        if self._keys.setdefault((run, label), key) != key:
            world.broken("same key", f"{label} of {run} ran again with another idempotency key")
        if self._labels.setdefault(key, (run, label)) != (run, label):
            world.broken("same key", f"{label} of {run} has the key of {self._labels[key]}")
        if world.store.get([run])[run].epoch != call.owner.row.epoch:
            # Nothing can stop a worker that has yet to learn of its loss from starting a task.
            world.tally["task on a deposed worker"] += 1
        elif (run, label) in self.receipts:
            world.broken("committed once", f"{label} of {run} ran after it was committed")
        elif call.owner.writes.mode == "sync" and call.id not in self._calls[run]:
            world.broken("durability", f"{label} of {run} started before its call was committed")
        return f"{RECEIPT}{label} {starts}"

    def expect_setback(self, row):
        """A run may be held only for having been in many crashes, and fail only on purpose."""
        if row.status is Status.HELD:
            error = codec.load_error(RunDetail.of(row).error)
        else:
            [last] = self.world.store.read(row.id, entries=-1).entries
            error = codec.load_error(unseal(row.id, *last).data)
        if type(error).__name__ not in ("RunHeld", "Fatal"):
            self.world.broken("every run ends", f"{row.id} is {row.status}: {error!r}")
        self.world.tally[f"run {row.status}"] += 1
