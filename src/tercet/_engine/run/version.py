"""The version of the code that a loaded run executes on, and whether it may continue the run.

Code may not continue a run that has something from newer code which it would silently pass over: a
patch that it does not ask about, or a field that it would drop. The checks here raise
`NondeterminismError` for those, as a replay does for code that makes other calls.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import attrs

from tercet._engine.state.channels import ChannelMessage
from tercet._engine.state.routing import Routing
from tercet._engine.storage.access import StoreAccess
from tercet._engine.storage.journals import read_journal
from tercet._engine.storage.versions import Code, Versions
from tercet._errors import JournalError, NondeterminismError, NotDurableError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import REQUESTS
from tercet._journal.entries import Entry, Kind, Origin
from tercet._machine import Machine
from tercet.stores._protocol import Move, RunRow


def needs_other_code(error: Exception) -> bool:
    """Whether a run that this error has stopped may be able to go on with other code."""
    return isinstance(error, NondeterminismError | NotDurableError | JournalError)


def pinned_elsewhere(run_id: str, routing: Routing, code: Code) -> NondeterminismError:
    return NondeterminismError(
        f"Run {run_id!r} is pinned to version {routing.version} of its code, and this is version "
        f"{code.version}. Continue it on that version, or call `run.unpin()`."
    )


class RunVersion:
    def __init__(self, versions: Versions, row: RunRow, code: Code, pins: bool) -> None:
        self.code = code
        self.routing = Routing.of(row.lane)
        #: Whether the next entry is the first that this version writes.
        self.is_unstamped = False
        self._versions = versions
        self._row = row
        self._pins = (pins or self.routing.to_pin) and not self.routing.pinned
        self._stamped_at = -1
        #: For each entry that newer code wrote, by number: that code's version.
        self._newer: dict[int, str] = {}

    # Checking.

    def check_journal(self, entries: Sequence[Entry], is_own: bool) -> None:
        """`is_own` says that this process has just created the run."""
        code, routing = self.code, self.routing
        if routing.pinned and routing.version != code.version:
            raise pinned_elsewhere(self._row.id, routing, code)
        if self._pins and not code.stamp:
            raise NotDurableError(
                f"Run {self._row.id!r} cannot be pinned, because the version of its code cannot be "
                "derived: it has no source file, or the file has changed since it was imported. "
                "Pass `version=` to `open_engine`, or set $TERCET_VERSION."
            )
        writer, is_newer = "", False
        for entry in entries:
            if entry.version:
                writer, is_newer = entry.version, self._versions.is_newer(entry.version, code)
            if entry.kind is Kind.CREATED:
                if not is_own:
                    self.check_value(Origin.arguments_in(entry.data), entry.now, "its arguments")
                if is_newer and (kept := Origin.load(self._row.id, entry.data).kept):
                    self.check_value(kept, entry.now, "the results that it has kept")
            elif is_newer and entry.now >= code.since:
                self._newer[entry.seq] = writer
                self.check_value(entry.data, entry.now, f"entry {entry.seq}")
        self.is_unstamped = self._pins or code.stamp != writer or code.stamp != routing.version

    async def check_earlier_runs(self, access: StoreAccess, newest: RunRow | None) -> None:
        """Check what a run in a series goes on from: `newest`, and the runs before that.

        It stops at one that this code or older code has continued, since that was checked then.
        """
        while newest is not None:
            version = Routing.of(newest.lane).version
            if version == self.code.version or newest.updated < self.code.since:
                return
            await self._versions.learn([version])
            if not self._versions.is_newer(version, self.code):
                return
            for entry in (await access.call(read_journal, access.store, newest.id, True))[1]:
                data = Origin.arguments_in(entry.data) if entry.kind is Kind.CREATED else entry.data
                self.check_value(data, entry.now, f"what it continues from, run {newest.id!r}")
            before = await access.read(access.store.runs, key=newest.key, after=newest.id, limit=1)
            newest = next(iter(before), None)

    def check_patches(self, machine: Machine) -> None:
        """Call this once the machine has replayed."""
        for name, seq in machine.ignored_patches():
            if seq in self._newer:
                raise self._from_newer_code(
                    f"took the patch {name!r} at entry {seq}, on version {self._newer[seq]}",
                    "does not know that patch",
                )
        for name, seq in machine.missed_patches:
            # Newer code has removed the `if`, and either branch may be the one that it kept.
            if seq in self._newer:
                raise self._from_newer_code(
                    f"passed entry {seq} on version {self._newer[seq]}",
                    f"cannot tell which way it went at the patch {name!r}",
                )

    def check_value(self, data: Json, at: float, where: str) -> None:
        if at >= self.code.since and (fields := {*self._versions.newer_fields(data, self.code)}):
            named = ", ".join(sorted(fields)[:5])
            raise self._from_newer_code(f"has the field {named} in {where}", "would drop it")

    def check_messages(self, messages: Iterable[ChannelMessage], are_unfit: bool) -> None:
        """Check messages that are about to be read or, if they `are_unfit`, set aside."""
        for message in messages:
            if message.envelope is None or message.at < self.code.since:
                continue
            data, where = message.value, f"a message on {message.channel!r}"
            if message.channel == REQUESTS:
                where = "a call of a handler"
            self.check_value(data, message.at, where)
            for each in codec.dicts_in(data) if are_unfit else ():
                if name := codec.unknown_name(each, self.code.classes):
                    raise self._from_newer_code(f"has {name} in {where}", "does not know it")
                # The sender's class allowed the value, as it would if a `Literal` had grown.
                if "~object" in each and self._versions.has_newer(self.code):
                    raise self.unreadable(message)

    def unknown_channel(self, unread: Collection[str]) -> NondeterminismError | None:
        """The refusal, if any of these channels with unread messages is only in newer code."""
        is_pinned = self.routing.pinned or self._pins
        for name in self._versions.newer_channels(self.code) if unread and not is_pinned else ():
            if name in unread:
                return self._from_newer_code(f"has a message on {name!r}", "lacks that channel")
        return None

    def unreadable(self, message: ChannelMessage) -> NondeterminismError:
        return self._from_newer_code(f"has a message on {message.channel!r}", "cannot read it")

    def _from_newer_code(self, fact: str, problem: str) -> NondeterminismError:
        return NondeterminismError(
            f"Run {self._row.id!r} {fact}. That comes from newer code, and version "
            f"{self.code.version} {problem}. Nothing is lost, and the run goes on once the "
            "newer code is there to continue it."
            + (" It is pinned, so unpin and retry it." if self.routing.pinned else "")
        )

    # Recording.

    def restarted(self) -> None:
        """The run has a new journal, whose first entry needs the stamp."""
        self.is_unstamped = True
        self._newer.clear()

    def stamped(self, entry: Entry) -> tuple[Entry, list[Move]]:
        """The entry as it is to be stored, and the change to the run's row that goes with it."""
        self.is_unstamped, self._stamped_at = False, entry.seq
        if not self.code.stamp:
            return entry, []
        pinned = self.routing.pinned or self._pins
        moves = self._change(Routing(self.code.stamp, self.routing.declined, pinned=pinned))
        return attrs.evolve(entry, version=self.code.stamp), moves

    def declined(self, next_seq: int) -> list[Move]:
        """The change to the run's row that says that this version cannot continue it."""
        declined = tuple(sorted({*self.routing.declined, self.code.version}))
        routing = attrs.evolve(self.routing, declined=declined)
        if self._pins and routing.pinned and next_seq <= self._stamped_at + 2:
            # All that it has written is a step that failed, and the entry that makes that void.
            routing = attrs.evolve(routing, pinned=False, to_pin=True)
        return self._change(routing)

    def _change(self, routing: Routing) -> list[Move]:
        moves, self.routing = routing.moving(self._row), routing
        self._row = attrs.evolve(self._row, lane=self._row.lane._replace(version=routing.dump()))
        return moves
