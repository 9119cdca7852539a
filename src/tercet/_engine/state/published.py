"""A run's attributes and published status, as they follow from its journal.

Each change is a note on an entry: the first entry, one during which workflow code made the change,
or a `PUBLISHED` entry for a task's. The commit of that entry also copies the result to the run's
row and to a document, where others read it. A rewind works both out again.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from tercet._journal import codec, rewind
from tercet._journal.commands import digest
from tercet._journal.entries import Entry
from tercet._journal.payloads import PUBLISHED, Publication
from tercet._records import frozen
from tercet.stores._protocol import Operation, Put, SetAttributes


def status_document(run_id: str) -> str:
    return f"status/{digest(run_id, size=16)}"


def merged(older: Publication, newer: Publication) -> Publication:
    """One change with the effect of both."""
    both: Publication = older | newer
    if "attributes" in older and "attributes" in newer:
        both["attributes"] = older["attributes"] | newer["attributes"]
    return both


def changes_in(entry: Entry) -> list[Publication]:
    if dict not in map(type, entry.notes):
        return []
    return [note[PUBLISHED] for note in entry.notes if type(note) is dict and PUBLISHED in note]


@frozen
class Published:
    #: One change with the effect of all so far, in which no attribute is None.
    whole: Publication = attrs.Factory(Publication)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Published:
        void, _ = rewind.voided(entries)
        noted = (each for each in entries if each.notes and each.seq not in void)
        return cls().after(change for each in noted for change in changes_in(each))

    @property
    def attributes(self) -> dict[str, Any]:
        return self.whole.get("attributes", {})

    def after(self, changes: Iterable[Publication]) -> Published:
        whole = self.whole
        for change in changes:
            whole = merged(whole, change)
            if "attributes" in change:
                kept = whole["attributes"].items()
                whole["attributes"] = {name: value for name, value in kept if value is not None}
        return Published(whole)

    def operations(self, run_id: str, before: Published) -> list[Operation]:
        """The writes for a store that has `before`."""
        operations: list[Operation] = []
        # As text, because True equals 1.
        if repr(self.attributes) != repr(before.attributes):
            operations.append(SetAttributes(run_id, self.attributes))
        if self.whole.get("status") is not before.whole.get("status"):
            status = self.whole.get("status")
            text = None if status is None else codec.to_text(status)
            operations.append(Put(status_document(run_id), text, run=run_id))
        return operations
