"""Folding the updates of node runs, and the record by which others repeat a fold with no reducer.

A fold's **record** has the keys that it only appended to, and then a dict with a patch for each
other key that a reducer computed. Every other write replaces its key's value. A record with no
dict, as version 0.1 wrote, leaves every key that it does not list to its reducer.

Where a result has no patch, the dict has its fingerprint. A reader then calls the reducer, and
checks that it gives the same. Older turns have an empty one for a result that cannot be stored.
"""

from __future__ import annotations

import collections
import inspect
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from tercet._dsl.context import CURRENT, WorkflowContext
from tercet._errors import NondeterminismError
from tercet._journal import codec
from tercet._journal.commands import digest
from tercet._journal.entries import Entry
from tercet.graph._model.copy_on_read import ATOMS, stored_form
from tercet.graph._model.patches import Patch, patch_for, patched
from tercet.graph._model.schema import Fold, is_overwrite, written_value
from tercet.graph._types import Values

FoldRecord: TypeAlias = list[Any]

#: The first item of a note by a graph that a node has called. Then come the id of the outermost
#: node run, the graph's key, the number of notes that it has made before (-1 for an edit from
#: outside, or a preview), and the note itself.
CALLED = "$called"
#: The patch of a key that the reducer of a whole state has removed.
_REMOVED = ["removed"]
#: How many levels of a value that cannot be stored count towards its fingerprint.
_DEEPEST = 20


class Finished(Protocol):
    """A node run, as far as a fold goes."""

    @property
    def id(self) -> int: ...

    @property
    def updates(self) -> list[Values]: ...

    @property
    def outcome(self) -> Any: ...


class Preview(NamedTuple):
    """The record of a fold that has been shown and not yet made. See `_threads/previews.py`."""

    #: The checkpoint that it starts from, how many node runs it has, and a digest of their ids.
    step: int
    size: int
    name: str
    record: FoldRecord

    @staticmethod
    def name_of(done: Sequence[Finished]) -> str:
        return digest(*(str(each.id) for each in done), size=6)

    def begins(self, done: Sequence[Finished], together: bool) -> bool:
        """Whether the fold of these node runs is this one, and then that of any others."""
        if together and len(done) > self.size:
            values = (value for each in done for it in each.updates for value in it.values())
            if any(map(is_overwrite, values)):
                return False
        return self.name == self.name_of(done[: self.size])


def apply_all(
    fold: Fold, done: Sequence[Finished], together: bool, appends: Collection[str] = ()
) -> None:
    for node_run, update in _in_order(done, together):
        fold.apply(update, node_run, node_run.outcome.get("stamp"), appends)


def _in_order(done: Sequence[Finished], together: bool) -> Iterator[tuple[Finished, Values]]:
    forced: set[str] = set()
    for node_run in done:
        for update in node_run.updates:
            if together and len(done) > 1:
                update = {key: value for key, value in update.items() if key not in forced}
                forced.update(key for key, value in update.items() if is_overwrite(value))
            yield node_run, update


def _sources(old: Values, done: Sequence[Finished], keys: Collection[str]) -> dict[str, list[Any]]:
    sources = {key: [old.get(key)] for key in keys}
    for node_run in done:
        for update in node_run.updates:
            for key in update:
                if key in sources:
                    sources[key].append(written_value(update[key]))
    return sources


def record_of(fold: Fold, old: Values, done: Sequence[Finished]) -> FoldRecord:
    """`old` is what the fold started from."""
    new = fold.values
    if fold.schema.whole is not None:
        keys = {key for each in done for update in each.updates for key in update}
        keys.update(key for key in new if key not in old or new[key] is not old[key])
        whole = {
            key: (patch_for(new[key], sources) or _fingerprint(new[key]))
            if key in new
            else _REMOVED
            for key, sources in _sources(old, done, sorted(keys | old.keys() - new.keys())).items()
        }
        return [whole]
    if not fold.combined:
        return [{}]
    patches: dict[str, Patch | str] = {}
    if computed := sorted(fold.combined & fold.rewritten):
        sources = _sources(old, done, computed)
        patches = {
            key: patch_for(new[key], sources[key]) or _fingerprint(new[key]) for key in computed
        }
    return [*sorted(fold.combined - fold.rewritten), patches]


def _fingerprint(value: Any) -> str:
    return codec.fingerprint(stored_form([value]) or _outline(value, {}))


def _outline(value: Any, seen: dict[int, object], depth: int = 0) -> str:
    """A digest of a value that cannot be stored, from its items and its public attributes."""
    if type(value) in ATOMS:
        return repr(value)
    if id(value) in seen or depth > _DEEPEST or callable(value) or inspect.ismodule(value):
        return ""
    if (data := stored_form([value])) is not None:
        return codec.fingerprint(data)
    state: Any = object.__getstate__(value) if type(value).__module__ != "builtins" else None
    attributes = [each for each in (state if type(state) is tuple else [state]) if each]
    parts: list[Any] = [pair for each in attributes for pair in each.items() if pair[0][0] != "_"]
    if isinstance(value, dict | list | tuple | set | frozenset | collections.deque):
        parts += value.items() if isinstance(value, dict) else value
    seen[id(value)] = value
    digests = [_outline(each, seen, depth + 1) for each in parts]
    return digest(*(sorted(digests) if isinstance(value, set | frozenset) else digests), size=8)


def repeat(fold: Fold, done: Sequence[Finished], together: bool, record: FoldRecord) -> None:
    """Fold as a record says, which is in its stored form."""
    if not record or type(record[-1]) is not dict:
        apply_all(fold, done, together, record)
        return
    *appends, patches = record
    results: dict[str, Any] = {}
    if patches := patches and codec.load(patches):
        for key, sources in _sources(fold.values, done, patches).items():
            if type(patches[key]) is list and patches[key] != _REMOVED:
                results[key] = patched(patches[key], sources)
    # The reducer of a whole state has to be given each whole update.
    needs_whole = fold.schema.whole is not None and str in map(type, patches.values())
    if needs_whole:
        apply_all(fold, done, together)
    for node_run, update in () if needs_whole else _in_order(done, together):
        for key, new in update.items():
            if key in appends or type(patches.get(key)) is str:
                fold.apply({key: new}, node_run, node_run.outcome.get("stamp"), appends)
            else:
                fold.replace(key, written_value(new))
    fold.combined.update(patches)
    for key, patch in patches.items():
        if key in results:
            fold.replace(key, results[key])
        elif patch == _REMOVED:
            fold.values.pop(key, None)
        elif patch and patch != _fingerprint(fold.values.get(key)):
            raise NondeterminismError(
                f"The reducer of {key!r} no longer gives the value that it gave for this thread, "
                "and that value was not stored, since it is large or of a kind that cannot be. Put "
                "the old reducer back, and give the new one a key of its own."
            )


def replayed_record(path: tuple[int, ...], numbers: list[int]) -> FoldRecord | None:
    """In a replay, the record that the current entry has of the fold of these node runs.

    `path` has the ids of the node runs that lead to their graph from its machine's own.
    """
    context = CURRENT.get()
    if not isinstance(context, WorkflowContext) or not context.machine.replaying:
        return None
    machine = context.machine
    # One entry may have the notes of a great many subgraphs, so they are gone through once.
    entry, records = machine.ambient.kept.get(_records_in, (None, {}))
    if entry is not machine.entry:
        records = _records_in(machine.entry, is_called=bool(machine.scope))
        machine.ambient.kept[_records_in] = machine.entry, records
    record: FoldRecord | None = records.get((path, *numbers))
    return record


def _records_in(entry: Entry, is_called: bool) -> dict[tuple[Any, ...], FoldRecord]:
    records: dict[tuple[Any, ...], FoldRecord] = {}
    for note in entry.notes:
        if type(note) is not list or is_called != (note[:1] == [CALLED]):
            continue
        items = note[4:] if is_called else note
        path = tuple(each for each in items if type(each) is int)
        for change in items:
            match change:
                case ["next", int(number), _, *record]:
                    records[path, number] = record
                case ["fold" | "step", list(numbers), *record]:
                    records[path, *numbers] = record
    return records
