"""Rebuilding a thread's state from the changes that its turns have noted, without a replay.

No node, router or scheduler runs, and a reducer runs only where its result was not recorded.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, TypeAlias

import attrs

from tercet._errors import JournalError
from tercet._journal import codec, rewind
from tercet._journal.entries import Entry, Kind, Origin
from tercet._journal.payloads import Received
from tercet._machine.environment import facts_in
from tercet.graph._model.schema import Fold
from tercet.graph._model.stamps import stamp_at
from tercet.graph._scheduling.folding import CALLED, Preview, repeat
from tercet.graph._scheduling.graph_state import (
    GraphState,
    NodeRun,
    Stage,
    StateChange,
    updates_for_parent,
)
from tercet.graph._threads.thread_state import (
    Called,
    Checkpoint,
    CheckpointInfo,
    Noted,
    SubgraphNotes,
    ThreadState,
)
from tercet.graph._threads.turn import Turn, keeps_subgraphs

#: The first item of a note that has the name and the state of a subgraph with `checkpointer=True`.
#: For a LangGraph graph it has new entries of a log instead, and how many old ones they follow.
SAVED = "$saved"
#: Entries of one run, each with its stored size.
Rows: TypeAlias = Sequence[tuple[Entry, int]]


class ChangeApplier:
    """Applies journal entries to a `ThreadState`, and adds each checkpoint to `kept`, if given."""

    def __init__(self, thread_state: ThreadState, kept: list[Checkpoint] | None = None) -> None:
        self.thread_state = thread_state
        self._kept = kept
        #: The note that is being applied, if this is a subgraph.
        self._noted: Noted | None = None
        #: If set, it is called after each note of a subgraph, with the outermost node run's id.
        self.on_subgraph_note: Callable[[int], None] | None = None
        self._node_results: dict[int, NodeRun] = {}
        #: The results that belong to the checkpoint, in an earlier run, that this run starts from.
        self.first_node_results = self._node_results
        #: The node runs that were dropped since the last checkpoint.
        self._dropped: list[NodeRun] = []
        #: Kept from one fold to the next, so that a long list grows in place.
        self._fold: Fold | None = None
        #: What the run had read from its environment, up to the entry that is being applied.
        self._facts: dict[str, str] = {}

    def entries(self, run: str, rows: Rows, last_note: int | None = None) -> None:
        """With `last_note`, stop after the note with that index in the last entry."""
        void, _ = rewind.voided([entry for entry, _ in rows])
        thread_state = self.thread_state
        try:
            for entry, size in rows:
                thread_state.seq = entry.seq
                thread_state.bytes_since_snapshot += size
                if entry.kind is Kind.CREATED:
                    self._created(run, entry)
                if entry.calls and not entry.calls[0].id:
                    self._facts.update(facts_in(entry))
                if entry.notes and entry.seq not in void:
                    is_cut = last_note is not None and entry is rows[-1][0]
                    self._notes_of(run, entry, (last_note or 0) + 1 if is_cut else None)
        except (LookupError, AttributeError, AssertionError) as error:
            raise JournalError(
                f"the graph's notes in run {run!r} make no sense: {error!r}"
            ) from error

    def _notes_of(self, run: str, entry: Entry, count: int | None) -> None:
        thread_state = self.thread_state
        for place, note in enumerate(entry.notes[:count]):
            # A workflow that a node has called may have notes of its own.
            if type(note) is not list or not note:
                continue
            thread_state.is_renewed = False
            if note[0] == SAVED:
                name, saved = note[1], codec.load(note[2])
                if note[3:]:
                    saved = {"log": [*log_in(thread_state.saved.get(name))[: note[3]], *saved]}
                thread_state.saved = thread_state.saved | {name: saved}
            elif note[0] == CALLED or (type(note[0]) is int and not entry.scope):
                metadata, has_defaults = (
                    thread_state.turn.get("metadata", {}),
                    thread_state.version > 1,
                )
                noted = Noted(note, entry, run, place, metadata, has_defaults=has_defaults)
                outermost = self._keep_called(noted) if note[0] == CALLED else self._pass_on(noted)
                if self.on_subgraph_note is not None:
                    self.on_subgraph_note(outermost)
            elif not entry.scope:
                for change in note:
                    self._apply(change, entry)

    def _keep_called(self, noted: Noted) -> int:
        _, outermost, key, number, *note = noted.note
        noted = noted._replace(note=note, number=number)
        node_run = self.thread_state.graph_state.node_runs.get(outermost)
        # A graph may make notes while it is being cancelled, after its node has been dropped.
        if node_run is None or node_run.stage is Stage.DONE:
            return int(outermost)
        self._show_interrupt(outermost, noted)
        calls = self.thread_state.called.setdefault(outermost, {})
        if not number:
            beginning = functools.cache(functools.partial(codec.load, noted.entry.data))
            calls[key] = Called(noted.run, beginning, SubgraphNotes({}, noted))
        elif (called := calls.get(key)) is not None:
            # A retry of the node takes back the graph's last steps, which are then noted again.
            older = called.notes
            while number > 0 and older.older and (last := older.newest) and last.run == noted.run:
                if last.number < number:
                    break
                older = older.older
            if note and note[-1][0] == "preview":
                # It is not one of the graph's own notes, so it leaves their count as it is.
                noted = noted._replace(number=called.count - 1)
            calls[key] = attrs.evolve(called, notes=SubgraphNotes({}, noted, older))
        return int(outermost)

    def subgraph_notes(self, notes: Iterable[Noted]) -> ThreadState:
        """Apply the notes of a subgraph, whose state `thread_state` is."""
        for noted in notes:
            self._noted, self.thread_state.run = noted, noted.run
            if noted.note and type(noted.note[0]) is int:
                self._pass_on(noted)
            else:
                for change in noted.note:
                    self._apply(change, noted.entry)
        self.thread_state.node_results = self._node_results
        return self.thread_state

    def _pass_on(self, noted: Noted) -> int:
        """Keep a note that starts with the id of a node run, for that node's subgraph."""
        number, *note = noted.note
        old = None if _begins(note[0]) else self.thread_state.inner.get(number)
        if old is None:
            self._fold = None
        state = self.thread_state.graph_state.values if old is None else old.state
        self.thread_state.inner[number] = SubgraphNotes(state, noted._replace(note=note), old)
        self._show_interrupt(number, noted)
        return int(number)

    def _created(self, run: str, entry: Entry) -> None:
        origin = Origin.load(run, entry.data)
        thread_state, turn = self.thread_state, _turn_in(run, origin)
        if thread_state.run != run:
            self._node_results = self.first_node_results = {}
        self._facts.clear()
        thread_state.run, thread_state.turn = run, turn
        if "input" not in turn:
            thread_state.salt = turn.get("salt", "")
        thread_state.version = origin.versions["machine"]
        # Version 1 did not note a change of the run options.
        thread_state.rules = turn.get("rules", {}) if thread_state.version > 1 else None
        thread_state.is_renewed = False
        thread_state.acks, thread_state.stuck = thread_state.acks if entry.seq else {}, False
        if not keeps_subgraphs(turn):
            thread_state.inner = {}
        if ("restart" in turn and "calls" not in turn["restart"]) or not keeps_subgraphs(turn):
            thread_state.called = {}
        for number in turn.get("afresh", ()):
            self._forget_subgraphs(number)
        if "snapshot" in turn:
            graph_state = GraphState.load(thread_state.graph_state.schema, turn["snapshot"])
            thread_state.graph_state, step = graph_state, graph_state.step
            thread_state.bytes_since_snapshot = thread_state.bytes_when_measured = 0
            self._fold = None
            parent, metadata = f"{run}:{step - 1}", turn.get("metadata", {})
            thread_state.checkpoint_info = CheckpointInfo(
                f"{run}:{step}", parent, step, "loop", entry.at, metadata
            )
        elif "restart" not in turn:
            for node_run in thread_state.graph_state.node_runs.values():
                node_run.question = node_run.error = None

    def _apply(self, change: StateChange, entry: Entry) -> None:
        thread_state = self.thread_state
        graph_state = thread_state.graph_state
        known = graph_state.node_runs
        match change:
            case ["next", number, node, *record]:
                self._apply(["done", number], entry)
                graph_state.ready(graph_state.trigger(known[number], node))
                self._apply(["fold", [number], *record], entry)
            case ["done", number, *given]:
                self._node_results[number] = known[number]
                graph_state.finish(
                    known[number], codec.load(given[0] if given else entry.data), True
                )
                self._stamp(known[number], entry)
                self._forget_subgraphs(number)
            case ["to", number, node]:
                graph_state.trigger(known[number], node)
            case ["ready", number]:
                graph_state.ready(known[number])
            case ["fold" | "step" as kind, numbers, *record]:
                done = [known[number] for number in numbers]
                self._fold = self._fold or Fold(graph_state.schema, graph_state.values, self._facts)
                repeat(self._fold, done, kind == "step", record)
                graph_state.fold(done, self._fold)
                if thread_state.kept is not None:
                    thread_state.kept += updates_for_parent(done)
            case ["mark", *source]:
                self._checkpoint(source[0] if source else "loop", entry)
            case ["copy"]:
                self._checkpoint("fork", entry, is_copy=True)
            case ["begin", keep_barriers, *given]:
                updates = codec.load(given[0]) if given else thread_state.turn["input"]
                graph_state.begin(updates, keep_barriers)
                thread_state.inner, thread_state.called = {}, {}
                thread_state.salt = thread_state.turn.get("salt", "")
            case ["recall"]:
                pass  # `subgraph_state` has started from the state in this entry.
            case ["send", number]:
                graph_state.send(known[number])
            case ["arrive", number, barrier]:
                graph_state.arrive(known[number], barrier)
            case ["lift", barrier, node]:
                graph_state.lift(barrier, node)
            case ["insert", node, outcome, *task]:
                inserted = graph_state.insert(node, codec.load(outcome))
                self._stamp(inserted, entry)
                self._show_as_result(inserted, *task)
            case ["drop", number]:
                self._dropped.append(known[number])
                graph_state.drop(known[number])
                self._forget_subgraphs(number)
            case ["ask", number, question]:
                self._node_results[number] = known[number]
                if answers := known[number].answers:
                    # It is asked again if its answer was refused, or in a fork.
                    known[number].answers = [*takewhile(lambda it: it[0] != question, answers)]
                graph_state.ask(known[number], question, codec.load(entry.data)["interrupt"][0])
            case ["answered", number, *has_answer]:
                if has_answer and (asked := known[number].asked):
                    answer = codec.load(Received(*entry.data).messages[0])
                    known[number].answers = [*known[number].answers, [asked[0], answer]]
                graph_state.answered(known[number])
            case ["fail", number, error]:
                self._node_results[number] = known[number]
                graph_state.fail(known[number], codec.load(error))
            case ["renew", rules]:
                thread_state.rules, thread_state.is_renewed = codec.load(rules), True
            case ["preview", step, size, name, *record]:
                graph_state.preview = Preview(step, size, name, record)
            case ["stuck"]:
                thread_state.stuck = True
            case ["snapshot", _]:
                thread_state.bytes_since_snapshot = thread_state.bytes_when_measured = 0
            case ["weighed"]:
                thread_state.bytes_when_measured = thread_state.bytes_since_snapshot
            case ["ack", token, *refusal]:
                thread_state.acks[token] = codec.load(refusal)
            case _:
                raise JournalError(
                    f"run {thread_state.run!r} has the unknown state change {change!r}. "
                    "A newer tercet may have written it"
                )

    def _show_as_result(self, inserted: NodeRun, task: int | None = None) -> None:
        """In the history, an update shows as the result of the node run that it stands for."""
        results = self._node_results
        pending = [
            each
            for each in (*self.thread_state.graph_state.unfinished(), *self._dropped)
            if each.node == inserted.node and results.get(each.id, each) is each
        ]
        if task is None and pending:
            task = min(pending, key=lambda each: (not each.batch, each.id)).id
        if task is not None:
            results.setdefault(task, inserted)

    def _show_interrupt(self, number: int, noted: Noted) -> None:
        """In the history, an interrupt in a subgraph shows on the node run around it too."""
        match noted.note:
            case [*_, ["ask", _, question]]:
                node_run = self._node_results[number] = self.thread_state.graph_state.node_runs[
                    number
                ]
                node_run.asked = question, codec.load(noted.entry.data)["interrupt"][0]

    def _forget_subgraphs(self, number: int) -> None:
        self.thread_state.inner.pop(number, None)
        self.thread_state.called.pop(number, None)

    def _stamp(self, node_run: NodeRun, entry: Entry) -> None:
        """An update from 0.1, or from before its key had a reducer, has no stamp of its own."""
        outcome = node_run.outcome
        if "stamp" not in outcome and self.thread_state.graph_state.schema.needs_stamp(
            node_run.updates
        ):
            outcome["stamp"] = stamp_at(entry.now, f"{self.thread_state.run} {node_run.id}")

    def _checkpoint(self, source: str, entry: Entry, is_copy: bool = False) -> None:
        thread_state = self.thread_state
        thread_state.graph_state.checkpoint(source)
        self._dropped.clear()
        step, last = thread_state.graph_state.step, thread_state.checkpoint_info
        parent = None if last is None else last.parent if is_copy else last.id
        if (noted := self._noted) is None:
            name, metadata = f"{thread_state.run}:{step}", thread_state.turn.get("metadata", {})
        else:
            name, metadata = f"{noted.run}@{entry.seq}.{noted.place}", noted.metadata
        thread_state.checkpoint_info = CheckpointInfo(
            name, parent, step, source, entry.at, metadata
        )
        if self._kept is not None:
            self._fold = None
            if source != "loop":
                # What runs after an edit did not run from the checkpoints before it.
                self._node_results = {}
            self._kept.append(Checkpoint(thread_state.copy(), self._node_results))


def log_in(saved: dict[str, Any] | None) -> list[Any]:
    """The log in the saved state of a LangGraph graph, which may also be one whole memory."""
    if saved and (memory := saved.get("values", {}).get("memory")):
        return [[["", ""], {"": memory}]]
    return list((saved or {}).get("log", ()))


def _begins(first: Any) -> bool:
    return type(first) is list and first[0] in ("begin", "recall")


def turn_of(run: str, created: Entry) -> Turn:
    return _turn_in(run, Origin.load(run, created.data))


def _turn_in(run: str, origin: Origin) -> Turn:
    args, _ = origin.arguments
    if len(args) == 2 and isinstance(args[1], dict) and "subgraph" in args[1]:
        # The run of a spawned subgraph is read as if it were a turn.
        if "restart" in args[1]:
            return Turn(restart=codec.load(args[1]["restart"]))
        return Turn(input=codec.load(args[0]))
    if len(args) != 2 or not isinstance(args[1], dict) or "turn" not in args[1]:
        raise JournalError(f"Run {run!r} has a thread's key, but is not a turn of a graph.")
    turn: Turn = codec.load(args[1]["turn"])
    return turn


def snapshot_in(rows: Rows) -> Any:
    """The stored snapshot, if any, of what a run started or restarted from. `rows` begin there."""
    started = next((entry for entry, _ in rows if entry.kind is Kind.STARTED), None)
    match started and started.notes:
        case [[["snapshot", data]], *_]:
            return data
    return None
