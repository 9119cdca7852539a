"""A small JSON value in the store that many workers read and replace, one at a time.

A document's version starts again when it is deleted, so a stale writer could match the version of
a later one. The value therefore lives in a document whose name is never used twice, beside an
empty one that keeps two workers from creating it at once.
"""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from tercet._engine.storage.access import StoreAccess
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import digest
from tercet.stores._protocol import Document, Operation, Put


@attrs.frozen
class VersionedValue:
    """The value as it was when last seen. With version 0 it did not exist."""

    folder: str
    life: str
    version: int = 0
    text: str = "null"

    @classmethod
    def absent(cls, access: StoreAccess, kind: str, *name: str) -> VersionedValue:
        return cls(f"{kind}/{digest(*name, size=16)}/", access.token(8))

    @property
    def value(self) -> Json:
        return codec.from_text(self.text)

    async def reread(self, access: StoreAccess) -> VersionedValue:
        found = values_in(await access.read(access.store.documents, self.folder))
        return found[0] if found else VersionedValue(self.folder, access.token(8))

    def change(
        self, access: StoreAccess, value: Json, run: str | None = None
    ) -> tuple[VersionedValue, list[Operation]]:
        """The result of storing `value`, or of deleting if that is None, and the batch for it.

        The write is refused with "changed" unless the value is still as it was seen.
        """
        name = self.folder + self.life
        if value is None:
            gone = VersionedValue(self.folder, access.token(8))
            return gone, [Put(name, None, self.version), Put(self.folder, None)]
        text = codec.to_text(value)
        marker = Put(self.folder, "", None if self.version else 0, run)
        changed = attrs.evolve(self, version=self.version + 1, text=text)
        return changed, [Put(name, text, self.version, run), marker]


def values_in(documents: Iterable[Document]) -> list[VersionedValue]:
    stored_values = []
    for document in documents:
        folder, _, life = document.name.rpartition("/")
        if life:
            stored_values.append(
                VersionedValue(f"{folder}/", life, document.version, document.text)
            )
    return stored_values
