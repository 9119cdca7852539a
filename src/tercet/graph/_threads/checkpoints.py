"""Finding a thread's state at any position, from the nearest snapshot or from what was read last.

Every method here blocks.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence

from tercet._engine.extension import not_found, replay_start
from tercet._errors import JournalError, RunNotFound
from tercet._forks import fork_safe
from tercet._journal.entries import REWINDS, Entry, Kind, unseal
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.graph_state import GraphState, NodeRun
from tercet.graph._threads.apply_changes import ChangeApplier, Checkpoint, ThreadState, turn_of
from tercet.stores._protocol import RunRow, Store

#: How many threads have their latest state cached, for each graph and store.
_CACHED_THREADS = 256
_POSITION = re.compile(r"(.+)(?:@(\d+)|:(-?\d+))")
_lock = fork_safe(threading.Lock())
#: By checkpoint id, the results that its node runs had in later turns.
Later = dict[str | None, dict[int, NodeRun]]


class ThreadReader:
    """Reads one thread's state from the journals of its turns."""

    def __init__(self, graph: Graph, store: Store, key: str) -> None:
        self._graph, self._store, self._key = graph, store, key
        with _lock:
            threads = graph.thread_states.setdefault(store, {})
            #: By position: the head as it was last read, and where its run started from.
            self._cache: dict[str, ThreadState] = threads.pop(key, {})
            threads[key] = self._cache
            if len(threads) > _CACHED_THREADS:
                del threads[next(iter(threads))]

    def empty(self) -> ThreadState:
        return ThreadState(GraphState(self._graph.schema))

    def head(self) -> tuple[RunRow | None, ThreadState]:
        rows = self._store.runs(key=self._key, limit=1)
        return self.latest(rows[0]) if rows else (None, self.empty())

    def latest(self, row: RunRow) -> tuple[RunRow, ThreadState]:
        """The run's current row, and the thread's state after all that the run has done."""
        start = replay_start(row)
        known = max(
            (each for each in list(self._cache.values()) if each.run == row.id),
            key=lambda each: each.seq,
            default=None,
        )
        if known is not None and known.seq >= start:
            fresh, rows = self._read(row.id, known.seq + 1)
            if not rows:
                return fresh, known
            if not any(entry.kind in REWINDS for entry, _ in rows):
                return fresh, self._remember(_apply_entries(known.copy(), row.id, rows))
        fresh, rows = self._read(row.id, start)
        turn = turn_of(row.id, rows[0][0])
        base = self.empty() if "snapshot" in turn else self.at(turn.get("after"))
        return fresh, self._remember(_apply_entries(base.copy(), row.id, rows), base)

    def _remember(self, thread_state: ThreadState, base: ThreadState | None = None) -> ThreadState:
        after = thread_state.turn.get("after")
        base = base or self._cache.get(after or "")
        self._cache.clear()
        if after is not None and base is not None and base.run is not None:
            self._cache[after] = base
        self._cache[thread_state.position or ""] = thread_state
        return thread_state

    def _read(self, run: str, start: int) -> tuple[RunRow, list[tuple[Entry, int]]]:
        page = self._store.read(run, entries=start)
        if page is None or page.row.key != self._key:
            raise not_found(run)
        for expected, (seq, _) in enumerate(page.entries, start):
            if seq != expected:
                raise JournalError(f"the journal of run {run!r} has lost entry {expected}")
        return page.row, [(unseal(run, seq, text), len(text)) for seq, text in page.entries]

    def at(self, position: str | None) -> ThreadState:
        """The thread's state at a position, rebuilt from the nearest snapshot before it."""
        segments = []
        base = None
        while position is not None and (base := self._cache.get(position)) is None:
            run, seq, step = self._parse(position)
            rows = self._segment(run, seq, step)
            segments.append((run, rows, step))
            turn = turn_of(run, rows[0][0])
            position = None if "snapshot" in turn else turn.get("after")
        if base is not None and not segments:
            return base
        applier = ChangeApplier(self.empty() if base is None else base.copy())
        for run, rows, step in reversed(segments):
            if step is None:
                applier.entries(run, rows)
            else:
                applier = ChangeApplier(self._at_step(applier.thread_state, run, rows, step).copy())
        return applier.thread_state

    def _parse(self, position: str) -> tuple[str, int | None, int | None]:
        found = _POSITION.fullmatch(position)
        if found is None:
            raise self._unknown(position)
        return found[1], found[2] and int(found[2]), found[3] and int(found[3])  # type: ignore[return-value]

    def _unknown(self, position: str) -> RunNotFound:
        thread = self._key.partition(":")[2]
        return RunNotFound(f"Thread {thread!r} has no checkpoint {position!r}.")

    def _segment(self, run: str, seq: int | None, step: int | None) -> list[tuple[Entry, int]]:
        """A run's entries from its last restart before a position, and up to a `seq`."""
        first = self._store.read(run, entries=0, limit=16)
        if first is None or first.row.key != self._key:
            raise self._unknown(f"{run}@{seq}" if step is None else f"{run}:{step}")
        start = replay_start(first.row)
        if len(first.entries) < 16:
            rows = [(unseal(run, number, text), len(text)) for number, text in first.entries]
        else:
            _, rows = self._read(run, start if seq is not None and seq >= start else 0)
        if seq is not None:
            rows = [row for row in rows if row[0].seq <= seq]
        starts = [index for index, (entry, _) in enumerate(rows) if entry.kind is Kind.CREATED]
        if step is not None:
            snapshots = [turn_of(run, rows[index][0]).get("snapshot") for index in starts]
            count = sum(each is None or each["step"] < step for each in snapshots)
            return rows[starts[count - 1] : (*starts, None)[count]]
        return rows[starts[-1] :]

    def _at_step(
        self, base: ThreadState, run: str, rows: Sequence[tuple[Entry, int]], step: int
    ) -> ThreadState:
        kept: list[Checkpoint] = []
        ChangeApplier(base, kept).entries(run, rows)
        for checkpoint in kept:
            if checkpoint.thread_state.graph_state.step == step:
                return checkpoint.thread_state
        raise self._unknown(f"{run}:{step}")

    def checkpoints(
        self, run: str, bases: dict[str, ThreadState] | None = None, later: Later | None = None
    ) -> list[Checkpoint]:
        """A run's checkpoints, oldest first. `bases` gathers where later runs start from."""
        bases = {} if bases is None else bases
        _, rows = self._read(run, 0)
        after = turn_of(run, rows[0][0]).get("after")
        kept: list[Checkpoint] = []
        applier = ChangeApplier((bases.get(after or "") or self.at(after)).copy(), kept)
        origin = applier.thread_state.checkpoint_id
        applier.entries(run, rows)
        if later is not None:
            later.setdefault(origin, {}).update(applier.first_node_results)
        bases[applier.thread_state.position or ""] = applier.thread_state
        return kept

    def checkpoint(self, checkpoint_id: object) -> Checkpoint:
        run, _, _ = self._parse(str(checkpoint_id))
        row = self._store.get([run]).get(run)
        for each in self.checkpoints(run) if row is not None and row.key == self._key else ():
            if each.thread_state.checkpoint_id == checkpoint_id:
                return each
        raise self._unknown(str(checkpoint_id))

    def history(self) -> Iterator[list[Checkpoint]]:
        """Each run's checkpoints, newest first, in pages that double in size."""
        size, after = 4, None
        later: Later = {}
        while rows := self._store.runs(key=self._key, after=after, limit=size):
            bases: dict[str, ThreadState] = {}
            page = [it for row in reversed(rows) for it in self.checkpoints(row.id, bases, later)]
            for index, each in enumerate(page):
                if more := later.pop(each.thread_state.checkpoint_id, None):
                    page[index] = Checkpoint(each.thread_state, each.node_results | more)
            yield page[::-1]
            size, after = size * 2, rows[-1].id


def _apply_entries(
    thread_state: ThreadState, run: str, rows: Sequence[tuple[Entry, int]]
) -> ThreadState:
    ChangeApplier(thread_state).entries(run, rows)
    return thread_state
