"""Which versions of the code may execute a run. It is stored as the text of `Lane.version`."""

from __future__ import annotations

import functools

from tercet._journal.records import dump_record, load_record
from tercet._records import frozen
from tercet.stores._protocol import Lane, Move, RunRow


@frozen
class Routing:
    #: The version that wrote the run's latest entry, if that is known.
    version: str = ""
    #: The versions that have found that they cannot continue the run.
    declined: tuple[str, ...] = ()
    #: Whether the run is to be pinned to the next version that executes it.
    to_pin: bool = False
    #: Whether only `version` may execute it.
    pinned: bool = False

    @staticmethod
    def of(lane: Lane) -> Routing:
        return _load(lane.version)

    def allows(self, version: str) -> bool:
        return version not in self.declined and (version == self.version or not self.pinned)

    def dump(self) -> str:
        return _dump(self)

    def moving(self, row: RunRow) -> list[Move]:
        """The operation that gives a run this routing, unless its row has it."""
        text = self.dump()
        return [] if text == row.lane.version else [Move(row.id, row.lane._replace(version=text))]


_dump = functools.lru_cache(256)(dump_record)


@functools.lru_cache(1024)
def _load(text: str) -> Routing:
    return load_record(text, Routing, "the version of a run")
