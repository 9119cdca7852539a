"""Reading a thread from its journals, by playing the moves that its turns have noted.

No node, router or scheduler runs, and a reducer runs only where it did more than append. Every
function here blocks. A `Reading` that has been handed out is never changed again.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from tercet._engine.journals import not_found
from tercet._engine.letters import Detail
from tercet._errors import JournalError, RunNotFound
from tercet._journal import codec, rewind
from tercet._journal.entries import REWINDS, Entry, Kind, Origin, unseal
from tercet.graph._board import Activation, Board, Move, apply_all
from tercet.graph._definition import Graph
from tercet.graph._schema import Fold
from tercet.graph._subgraphs import input_for
from tercet.graph._turns import Turn
from tercet.graph._types import Values
from tercet.stores import RunRow, Store

#: Threads whose latest readings are kept, for each graph and store.
_CACHED_THREADS = 256
_POSITION = re.compile(r"(.+)(?:@(\d+)|:(-?\d+))")
_lock = threading.Lock()
#: By checkpoint id, what later runs made of its activations.
Later = dict[str | None, dict[int, Activation]]


@attrs.frozen
class Mark:
    """A checkpoint."""

    id: str
    parent: str | None
    step: int
    source: str
    at: float
    metadata: dict[str, Any]


@attrs.frozen
class Inner:
    """The notes of a live subgraph. Most are never looked at, so they are played on demand."""

    state: Values
    #: The newest note with its entry, and then the older ones.
    notes: tuple[Any, ...]


@attrs.define
class Reading:
    """A thread, or one of its subgraphs, at a position."""

    board: Board
    mark: Mark | None = None
    run: str | None = None
    seq: int = -1
    turn: Turn = attrs.Factory(Turn)
    inner: dict[int, Inner] = attrs.Factory(dict)
    debt: int = 0
    weighed: int = 0
    #: The run ended by a rule of the graph, and not by a task's failure.
    stuck: bool = False
    #: For each edit that the run has seen: nothing, or why it was refused.
    acks: dict[str, list[str]] = attrs.Factory(dict)

    @property
    def position(self) -> str | None:
        return None if self.run is None else f"{self.run}@{self.seq}"

    @property
    def checkpoint_id(self) -> str | None:
        return None if self.mark is None else self.mark.id

    def copy(self) -> Reading:
        return attrs.evolve(self, board=self.board.copy(), inner={**self.inner}, acks={**self.acks})


@attrs.frozen
class Checkpoint:
    reading: Reading
    #: What became of the run's activations later on, by id.
    fates: dict[int, Activation]


class _Player:
    def __init__(self, reading: Reading, kept: list[Checkpoint] | None = None) -> None:
        self.reading = reading
        self._kept = kept
        self._fates: dict[int, Activation] = {}
        #: Those that belong to the checkpoint which the run started from, in an earlier run.
        self.first_fates = self._fates
        #: The activations that were dropped since the last checkpoint.
        self._dropped: list[Activation] = []
        #: Kept from one fold to the next, so that a long list grows in place.
        self._fold: Fold | None = None

    def entries(self, run: str, rows: Sequence[tuple[Entry, int]]) -> None:
        void, _ = rewind.voided([entry for entry, _ in rows])
        try:
            for entry, size in rows:
                self.reading.seq = entry.seq
                self.reading.debt += size
                if entry.kind is Kind.CREATED:
                    self._created(run, entry)
                if entry.notes and not entry.scope and entry.seq not in void:
                    for note in entry.notes:
                        self.note(note, entry)
        except (LookupError, AttributeError, AssertionError) as error:
            raise JournalError(
                f"the graph's notes in run {run!r} make no sense: {error!r}"
            ) from error

    def _created(self, run: str, entry: Entry) -> None:
        reading, turn = self.reading, turn_of(run, entry)
        if reading.run != run:
            self._fates = self.first_fates = {}
        reading.run, reading.turn = run, turn
        reading.inner, reading.acks, reading.stuck = {}, reading.acks if entry.seq else {}, False
        if "snapshot" in turn:
            reading.board = Board.load(reading.board.schema, turn["snapshot"])
            reading.debt = reading.weighed = 0
            self._fold = None
            step = reading.board.step
            parent, metadata = f"{run}:{step - 1}", turn.get("metadata", {})
            reading.mark = Mark(f"{run}:{step}", parent, step, "loop", entry.at, metadata)
        else:
            for activation in reading.board.activations.values():
                activation.question = activation.error = None

    def note(self, note: list[Any], entry: Entry) -> None:
        if type(note[0]) is not int:
            for move in note:
                self._move(move, entry)
            return
        inner = self.reading.inner
        if note[0] not in inner or _begins(note[1]):
            self._fold = None
            inner[note[0]] = Inner(self.reading.board.values, ())
        old = inner[note[0]]
        inner[note[0]] = Inner(old.state, (note[1:], entry, old.notes))

    def _move(self, move: Move, entry: Entry) -> None:
        reading = self.reading
        board = reading.board
        known = board.activations
        match move:
            case ["done", number, *given]:
                self._fates[number] = known[number]
                board.finish(known[number], codec.load(given[0] if given else entry.data), True)
                reading.inner.pop(number, None)
            case ["to", number, node]:
                board.trigger(known[number], node)
            case ["ready", number]:
                board.ready(known[number])
            case ["fold" | "step" as kind, numbers, *appends]:
                done = [known[number] for number in numbers]
                self._fold = self._fold or Fold(board.schema, board.values)
                apply_all(self._fold, done, kind == "step", appends)
                board.fold(done, self._fold)
            case ["mark", *source]:
                self._mark(source[0] if source else "loop", entry)
            case ["begin", keep_barriers]:
                board.begin(reading.turn["input"], keep_barriers)
            case ["send", number]:
                board.send(known[number])
            case ["arrive", number, barrier]:
                board.arrive(known[number], barrier)
            case ["lift", barrier, node]:
                board.lift(barrier, node)
            case ["insert", node, outcome]:
                # In the history, the update shows as the result of the node that it stands for.
                pending = [each for each in (*known.values(), *self._dropped) if each.node == node]
                inserted = board.insert(node, codec.load(outcome))
                if pending:
                    first = min(pending, key=lambda each: (not each.batch, each.id))
                    self._fates.setdefault(first.id, inserted)
            case ["drop", number]:
                self._dropped.append(known[number])
                board.drop(known[number])
                reading.inner.pop(number, None)
            case ["ask", number, question]:
                self._fates[number] = known[number]
                board.ask(known[number], question, codec.load(entry.data)["interrupt"][0])
            case ["answered", number]:
                board.answered(known[number])
            case ["fail", number, error]:
                self._fates[number] = known[number]
                board.fail(known[number], codec.load(error))
            case ["stuck"]:
                reading.stuck = True
            case ["weighed"]:
                reading.weighed = reading.debt
            case ["ack", token, *refusal]:
                reading.acks[token] = codec.load(refusal)
            case _:
                raise JournalError(
                    f"run {reading.run!r} has the move {move!r}, which a newer tercet may know"
                )

    def _mark(self, source: str, entry: Entry) -> None:
        reading = self.reading
        reading.board.checkpoint(source)
        self._dropped.clear()
        step, parent = reading.board.step, reading.checkpoint_id
        metadata = reading.turn.get("metadata", {})
        reading.mark = Mark(f"{reading.run}:{step}", parent, step, source, entry.at, metadata)
        if self._kept is not None:
            self._fold = None
            if source != "loop":
                # What runs after an edit did not run from the checkpoints before it.
                self._fates = {}
            self._kept.append(Checkpoint(reading.copy(), self._fates))


def _begins(first: Any) -> bool:
    return type(first) is list and first[0] == "begin"


def turn_of(run: str, created: Entry) -> Turn:
    args, _ = Origin.load(run, created.data).arguments
    if len(args) != 2 or not isinstance(args[1], dict) or "turn" not in args[1]:
        raise JournalError(f"Run {run!r} has a thread's key, but is not a turn of a graph.")
    turn: Turn = codec.load(args[1]["turn"])
    return turn


def inner_reading(graph: Graph, reading: Reading, number: int, key: str) -> Reading | None:
    """The subgraph that an activation is running, if it runs in the same run."""
    activation, inner = reading.board.activations[number], reading.inner.get(number)
    node = graph.node(activation.node)
    if inner is None or node.subgraph is None:
        return None
    turn = Turn(input=input_for(graph, node, activation, inner.state, key))
    player = _Player(Reading(Board(node.subgraph.graph.schema), run=reading.run, turn=turn))
    notes, rest = [], inner.notes
    while rest:
        note, entry, rest = rest
        notes.append((note, entry))
    for note, entry in reversed(notes):
        player.note(note, entry)
    return player.reading


class Records:
    """One thread's journals."""

    def __init__(self, graph: Graph, store: Store, key: str) -> None:
        self._graph, self._store, self._key = graph, store, key
        with _lock:
            threads = graph.readings.setdefault(store, {})
            #: By position: the head as it was last read, and where its run started from.
            self._cache: dict[str, Reading] = threads.pop(key, {})
            threads[key] = self._cache
            if len(threads) > _CACHED_THREADS:
                del threads[next(iter(threads))]

    def empty(self) -> Reading:
        return Reading(Board(self._graph.schema))

    def head(self) -> tuple[RunRow | None, Reading]:
        rows = self._store.runs(key=self._key, limit=1)
        return self.latest(rows[0]) if rows else (None, self.empty())

    def latest(self, row: RunRow) -> tuple[RunRow, Reading]:
        """All that a run has done, and its row at that moment."""
        start = Detail.of(row).start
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
                return fresh, self._remember(_play(known.copy(), row.id, rows))
        fresh, rows = self._read(row.id, start)
        turn = turn_of(row.id, rows[0][0])
        base = self.empty() if "snapshot" in turn else self.at(turn.get("after"))
        return fresh, self._remember(_play(base.copy(), row.id, rows), base)

    def _remember(self, reading: Reading, base: Reading | None = None) -> Reading:
        after = reading.turn.get("after")
        base = base or self._cache.get(after or "")
        self._cache.clear()
        if after is not None and base is not None and base.run is not None:
            self._cache[after] = base
        self._cache[reading.position or ""] = reading
        return reading

    def _read(self, run: str, start: int) -> tuple[RunRow, list[tuple[Entry, int]]]:
        page = self._store.read(run, entries=start)
        if page is None or page.row.key != self._key:
            raise not_found(run)
        for expected, (seq, _) in enumerate(page.entries, start):
            if seq != expected:
                raise JournalError(f"the journal of run {run!r} has lost entry {expected}")
        return page.row, [(unseal(run, seq, text), len(text)) for seq, text in page.entries]

    def at(self, position: str | None) -> Reading:
        """The thread at a position, played from the nearest snapshot before it."""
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
        player = _Player(self.empty() if base is None else base.copy())
        for run, rows, step in reversed(segments):
            if step is None:
                player.entries(run, rows)
            else:
                player = _Player(self._at_step(player.reading, run, rows, step).copy())
        return player.reading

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
        start = Detail.of(first.row).start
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
        self, base: Reading, run: str, rows: Sequence[tuple[Entry, int]], step: int
    ) -> Reading:
        kept: list[Checkpoint] = []
        _Player(base, kept).entries(run, rows)
        for checkpoint in kept:
            if checkpoint.reading.board.step == step:
                return checkpoint.reading
        raise self._unknown(f"{run}:{step}")

    def checkpoints(
        self, run: str, bases: dict[str, Reading] | None = None, later: Later | None = None
    ) -> list[Checkpoint]:
        """A run's checkpoints, oldest first. `bases` gathers where later runs start from."""
        bases = {} if bases is None else bases
        _, rows = self._read(run, 0)
        after = turn_of(run, rows[0][0]).get("after")
        kept: list[Checkpoint] = []
        player = _Player((bases.get(after or "") or self.at(after)).copy(), kept)
        origin = player.reading.checkpoint_id
        player.entries(run, rows)
        if later is not None:
            later.setdefault(origin, {}).update(player.first_fates)
        bases[player.reading.position or ""] = player.reading
        return kept

    def checkpoint(self, checkpoint_id: object) -> Checkpoint:
        run, _, _ = self._parse(str(checkpoint_id))
        row = self._store.get([run]).get(run)
        for each in self.checkpoints(run) if row is not None and row.key == self._key else ():
            if each.reading.checkpoint_id == checkpoint_id:
                return each
        raise self._unknown(str(checkpoint_id))

    def history(self) -> Iterator[list[Checkpoint]]:
        """Each run's checkpoints, newest first, in pages that double in size."""
        size, after = 4, None
        later: Later = {}
        while rows := self._store.runs(key=self._key, after=after, limit=size):
            bases: dict[str, Reading] = {}
            page = [it for row in reversed(rows) for it in self.checkpoints(row.id, bases, later)]
            for index, each in enumerate(page):
                if more := later.pop(each.reading.checkpoint_id, None):
                    page[index] = Checkpoint(each.reading, each.fates | more)
            yield page[::-1]
            size, after = size * 2, rows[-1].id


def _play(reading: Reading, run: str, rows: Sequence[tuple[Entry, int]]) -> Reading:
    _Player(reading).entries(run, rows)
    return reading
