"""Finding a thread's state at any position, from the nearest snapshot or from what was read last.

Every method here blocks.
"""

from __future__ import annotations

import functools
import math
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs

from tercet._engine.extension import copy_id, is_still, not_found, replay_start
from tercet._errors import JournalError, RunNotFound
from tercet._forks import fork_safe
from tercet._journal import codec
from tercet._journal.entries import REWINDS, Entry, Kind, unseal
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.graph_state import GraphState, NodeRun
from tercet.graph._threads.apply_changes import ChangeApplier, Rows, snapshot_in, turn_of
from tercet.graph._threads.stored_state import load_state
from tercet.graph._threads.thread_state import Checkpoint, ThreadState
from tercet.graph._threads.turn import Turn
from tercet.stores._protocol import RunRow, Status, Store

#: In a position, in place of an entry's number: all that a turn has done by the time that it ends.
LAST_ENTRY = 10**12
#: How many threads have their latest state cached, for each graph and store.
_CACHED_THREADS = 256
#: A cached state is brought up to date if it is at most this many entries behind, or if the run has
#: not restarted since. Otherwise there may be a snapshot in between.
_MOST_TO_CATCH_UP = 500
#: A run that has fewer entries than this is read in one call.
_SHORT_RUN = 64
_POSITION = re.compile(r"(.+)(?:@(\d+)(?:\.(\d+))?|:(-?\d+))")
_lock = fork_safe(threading.Lock())
#: By checkpoint id, the results that its node runs had in later turns.
Later = dict[str | None, dict[int, NodeRun]]


class _Position(NamedTuple):
    run: str
    seq: int | None = None
    note: int | None = None
    step: int | None = None


@attrs.define
class _Cache:
    #: A run's row and the thread's state, as they were last read.
    head: tuple[RunRow, ThreadState] | None = None
    #: What a run last started or restarted from. Loading that run needs it.
    base: ThreadState | None = None
    #: A turn's id and mail, and its `CallRecord`. That is written only along with mail.
    record: tuple[tuple[str, int], Any] | None = None


class ThreadReader:
    """Reads one thread's state from the journals of its turns."""

    def __init__(self, graph: Graph, store: Store, key: str) -> None:
        self._graph, self._store, self._key = graph, store, key
        with _lock:
            threads = graph.thread_states.setdefault(store, {})
            self._cache: _Cache = threads.pop(key, None) or _Cache()
            threads[key] = self._cache
            if len(threads) > _CACHED_THREADS:
                del threads[next(iter(threads))]

    @property
    def store(self) -> Store:
        return self._store

    def empty(self) -> ThreadState:
        return ThreadState(GraphState(self._graph.schema))

    def keep(self, row: RunRow, thread_state: ThreadState) -> None:
        """Be told what `latest` would give, by a caller that knows without reading."""
        self._cache.head = row, thread_state

    def keep_record(self, at: tuple[str, int], record: Any) -> None:
        self._cache.record = at, record

    @property
    def last_answered(self) -> str:
        """The id of the turn that `keep_record` was last given, or an empty string."""
        kept = self._cache.record
        return "" if kept is None else kept[0][0]

    def record_at(self, at: tuple[str, int]) -> Any:
        """What `keep_record` was last given for this turn and this count of mail, or None."""
        kept = self._cache.record
        return kept[1] if kept is not None and kept[0] == at else None

    def as_of(self, row: RunRow) -> tuple[RunRow, ThreadState]:
        """Like `latest`, for a row that has just been read."""
        last = self._cache.head
        return last if last is not None and is_still(row) and last[0] == row else self.latest(row)

    def latest(self, row: RunRow) -> tuple[RunRow, ThreadState]:
        """The run's current row, and the thread's state after all that the run has done."""
        last = self._cache.head
        if (
            last is not None
            and row.id == last[0].id
            and last[0].status is row.status is Status.COMPLETED
        ):
            return row, last[1]
        start = replay_start(row)
        if (known := self._nearest(row.id, math.inf, start - _MOST_TO_CATCH_UP)) is not None:
            fresh, rows = self._read(row.id, known.seq + 1)
            if (thread_state := _caught_up(known, rows)) is not None:
                self._cache.head = fresh, thread_state
                return fresh, thread_state
        fresh, rows = self._read(row.id, start)
        base = self._snapshot_in(rows) or self.start_of(turn_of(row.id, rows[0][0]))
        applier = ChangeApplier(base.copy())
        applier.entries(row.id, rows)
        self._cache.base, self._cache.head = base, (fresh, applier.thread_state)
        return fresh, applier.thread_state

    def start_of(self, turn: Turn) -> ThreadState:
        """The state that a run starts or restarts from, given its argument."""
        if "snapshot" in turn:
            return ThreadState(GraphState.load(self._graph.schema, turn["snapshot"]))
        position, start = _source_of(turn)
        base = self.at(position, start)
        # Only a state that holds all the notes of its last entry can be brought up to date.
        if position in (base.position, f"{base.run}@{LAST_ENTRY}"):
            self._cache.base = base
        return base

    def at(self, position: str | None, start: int | None = None) -> ThreadState:
        """The thread's state at a position, rebuilt from the nearest snapshot before it.

        `start` is the entry at which the run last restarted before the position, if that is known.
        """
        if (head := self._cache.head) is not None and head[1].position == position:
            return head[1]
        segments: list[tuple[_Position, Rows]] = []
        base = None
        while position is not None and base is None:
            place = self._parse(position)
            if (base := self._from_cache(place)) is None:
                rows = self._segment(place, start, position)
                segments.append((place, rows))
                if (base := self._snapshot_in(rows)) is None:
                    position, start = _source_of(turn_of(place.run, rows[0][0]))
        if base is not None and not segments:
            return base
        applier = ChangeApplier(self.empty() if base is None else base.copy())
        for place, rows in reversed(segments):
            if place.step is None:
                applier.entries(place.run, rows, place.note)
            else:
                applier = ChangeApplier(self._at_step(applier.thread_state, place, rows).copy())
        return applier.thread_state

    def run_ending_at(self, position: str | None) -> tuple[str, list[Entry]] | None:
        """If a position is after all that a run did: its id, and its entries since it restarted."""
        if position is None or (place := self._parse(position)).seq is None:
            return None
        row = self._store.get([place.run]).get(place.run)
        if row is None or place.note is not None:
            return None
        entries = [entry for entry, _ in self._read(row.id, replay_start(row))[1]]
        return (row.id, entries) if entries[-1].seq <= place.seq else None

    def _nearest(self, run: str, latest: float, earliest: float) -> ThreadState | None:
        """The newest cached state that is within this range of a run's entries."""
        head = self._cache.head
        known = [
            each
            for each in (head and head[1], self._cache.base)
            if each and each.run == run and earliest <= each.seq <= latest
        ]
        return max(known, key=lambda each: each.seq, default=None)

    def _from_cache(self, place: _Position) -> ThreadState | None:
        if place.seq is None or place.note is not None:
            return None
        earliest = 0 if place.seq == LAST_ENTRY else place.seq - _MOST_TO_CATCH_UP
        known = self._nearest(place.run, place.seq, earliest)
        if known is None or known.seq == place.seq:
            return known
        return _caught_up(known, self._read(place.run, known.seq + 1, place.seq - known.seq)[1])

    def _snapshot_in(self, rows: Rows) -> ThreadState | None:
        data = snapshot_in(rows)
        return None if data is None else load_state(self._graph, codec.load(data))

    def _is_own(self, row: RunRow) -> bool:
        return row.key == self._key

    def _read(self, run: str, start: int, limit: int | None = None) -> tuple[RunRow, Rows]:
        page = self._store.read(run, entries=start, limit=limit)
        if page is None or not self._is_own(page.row):
            raise not_found(run)
        rows = [(unseal(run, seq, text), len(text)) for seq, text in page.entries]
        # The journal of a fork begins where its source last restarted.
        if not start and rows and rows[0][0].kind is Kind.CREATED:
            start = rows[0][0].seq
        for expected, (entry, _) in enumerate(rows, start):
            if entry.seq != expected:
                raise JournalError(f"the journal of run {run!r} has lost entry {expected}")
        return page.row, rows

    def _parse(self, position: str) -> _Position:
        found = _POSITION.fullmatch(position)
        if found is None:
            raise self.unknown(position)
        seq, note, step = (None if each is None else int(each) for each in found.groups()[1:])
        # In a forked thread, a position may name a run of its source, of which it has a copy.
        copy = copy_id(self._key, found[1])
        run = copy if copy is not None and self._store.get([copy]) else found[1]
        return _Position(run, seq, note, step)

    def unknown(self, position: str) -> RunNotFound:
        thread = self._key.partition(":")[2]
        return RunNotFound(f"Thread {thread!r} has no checkpoint {position!r}.")

    def _segment(self, place: _Position, start: int | None, position: str) -> Rows:
        """A run's entries from its last restart before a position, and up to a `seq`."""
        run, seq, _, step = place
        if start is not None and seq is not None:
            _, rows = self._read(run, start, seq + 1 - start)
            if rows and rows[0][0].kind is Kind.CREATED:
                return rows
        try:
            row, rows = self._read(run, 0, _SHORT_RUN)
        except RunNotFound:
            raise self.unknown(position) from None
        if len(rows) == _SHORT_RUN:
            start = replay_start(row)
            _, rows = self._read(run, start if seq is not None and seq >= start else 0)
        if seq is not None:
            rows = [each for each in rows if each[0].seq <= seq]
            if not rows or (place.note is not None and rows[-1][0].seq != seq):
                raise self.unknown(position)
        starts = [index for index, (entry, _) in enumerate(rows) if entry.kind is Kind.CREATED]
        if step is None:
            return rows[starts[-1] :]
        later = (turn_of(run, rows[index][0]) for index in starts[1:])
        count = sum((turn.get("restart") or turn["snapshot"])["step"] < step for turn in later)
        return rows[starts[count] : (*starts, None)[count + 1]]

    def _at_step(self, base: ThreadState, place: _Position, rows: Rows) -> ThreadState:
        kept: list[Checkpoint] = []
        ChangeApplier(base, kept).entries(place.run, rows)
        for checkpoint in kept:
            if checkpoint.thread_state.graph_state.step == place.step:
                return checkpoint.thread_state
        raise self.unknown(f"{place.run}:{place.step}")

    def checkpoints(
        self, run: str, bases: dict[str, ThreadState] | None = None, later: Later | None = None
    ) -> list[Checkpoint]:
        """A run's checkpoints, oldest first. `bases` gathers where later runs start from."""
        bases = {} if bases is None else bases
        _, rows = self._read(run, 0)
        kept: list[Checkpoint] = []
        applier = ChangeApplier(self._base_of(run, rows, bases).copy(), kept)
        origin = applier.thread_state.checkpoint_id
        applier.entries(run, rows)
        if later is not None:
            later.setdefault(origin, {}).update(applier.first_node_results)
        bases[applier.thread_state.position or ""] = applier.thread_state
        return kept

    def _base_of(self, run: str, rows: Rows, bases: dict[str, ThreadState]) -> ThreadState:
        after, start = _source_of(turn_of(run, rows[0][0]))
        return bases.get(after or "") or self._snapshot_in(rows) or self.at(after, start)

    def follow_subgraphs(
        self, run: str, look: Callable[[ThreadState, int], None], bases: dict[str, ThreadState]
    ) -> None:
        """Go through a run, and call `look` after each note of a subgraph.

        It gets the thread's state, which then goes on changing, and the outermost node run's id.
        """
        _, rows = self._read(run, 0)
        applier = ChangeApplier(self._base_of(run, rows, bases).copy())
        applier.on_subgraph_note = functools.partial(look, applier.thread_state)
        applier.entries(run, rows)
        bases[applier.thread_state.position or ""] = applier.thread_state

    def run_of(self, checkpoint_id: object) -> str:
        """The id of the turn that made a checkpoint."""
        run = self._parse(str(checkpoint_id)).run
        if (row := self._store.get([run]).get(run)) is None or row.key != self._key:
            raise self.unknown(str(checkpoint_id))
        return run

    def turns(self) -> Iterator[list[RunRow]]:
        """The thread's turns in pages that double in size: the newest page first, each in order."""
        size, after = 4, None
        while rows := self._store.runs(key=self._key, after=after, limit=size):
            yield rows[::-1]
            size, after = size * 2, rows[-1].number

    def checkpoint(self, checkpoint_id: object) -> Checkpoint:
        for each in self.checkpoints(self.run_of(checkpoint_id)):
            if each.thread_state.checkpoint_id == checkpoint_id:
                return each
        raise self.unknown(str(checkpoint_id))

    def history(self) -> Iterator[list[Checkpoint]]:
        """Each run's checkpoints, newest first, in pages that double in size."""
        later: Later = {}
        for rows in self.turns():
            bases: dict[str, ThreadState] = {}
            page = [it for row in rows for it in self.checkpoints(row.id, bases, later)]
            for index, each in enumerate(page):
                if more := later.pop(each.thread_state.checkpoint_id, None):
                    page[index] = Checkpoint(each.thread_state, each.node_results | more)
            yield page[::-1]


def _source_of(turn: Turn) -> tuple[str | None, int | None]:
    """The arguments of `ThreadReader.at` for what a run starts or restarts from."""
    if restart := turn.get("restart"):
        return restart["at"], restart["start"]
    return None if "snapshot" in turn else turn.get("after"), None


def _caught_up(known: ThreadState, rows: Rows) -> ThreadState | None:
    """The state after the next entries of its run. None if those take earlier ones back."""
    if not rows:
        return known
    if any(entry.kind in REWINDS for entry, _ in rows):
        return None
    applier = ChangeApplier(known.copy())
    applier.entries(known.run or "", rows)
    return applier.thread_state
