"""The versions of the application's code, and the order in which a store first saw them.

Code that lacks a stored field or patch may be older than it, or may have removed it on purpose. The
code alone cannot tell which. So one document, the `History`, has the time at which each version,
field and channel first came to the store. What came after this code did is newer than this code.
"""

from __future__ import annotations

import functools
import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import attrs

from tercet._dsl import sources
from tercet._dsl.bridge import call_in_thread
from tercet._dsl.channels import Channel
from tercet._dsl.options import checked_name
from tercet._dsl.primitives import LoopEvent
from tercet._dsl.workflows import Workflow
from tercet._engine.storage.access import StoreAccess
from tercet._errors import JournalError, StoreError, UsageError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.records import dump_record, load_record
from tercet.stores._protocol import HISTORY, Put, Store

_log = logging.getLogger("tercet")

#: The version of code that has no source file, as in a notebook, unless the user gives one.
UNKNOWN = "unknown"
#: The history keeps this many versions, the latest.
_MOST_VERSIONS = 2000
#: The digest of some sources, and their `Code.classes` and `Code.channels`.
_Description: TypeAlias = tuple[str, dict[str, list[type]], frozenset[str]]


def given_version(version: str | None) -> str | None:
    """The version that the user has given, as an argument or in the environment."""
    if version is not None:
        return checked_name(version, "a version")
    text = os.environ.get("TERCET_VERSION", "").strip()
    return checked_name(text, "$TERCET_VERSION") if text else None


def reset_history(store: Store) -> None:
    """Forget the order in which the versions came, if its record is damaged. It blocks."""
    for stored in store.documents(HISTORY):
        try:
            load_record(stored.text, History, HISTORY)
        except JournalError:
            store.write([[Put(HISTORY, None, stored.version)]])
        else:
            raise UsageError("The record of the versions is not damaged, so it has been kept.")


@attrs.frozen
class History:
    #: By the name of a version or the digest of its sources.
    versions: dict[str, float] = attrs.Factory(dict)
    #: By a name that the user gave: when the newest sources that had that name first came.
    sources: dict[str, float] = attrs.Factory(dict)
    #: By the name of a class, and then of a field.
    fields: dict[str, dict[str, float]] = attrs.Factory(dict)
    #: By the name of a channel.
    channels: dict[str, float] = attrs.Factory(dict)

    @functools.cached_property
    def newest_channel(self) -> float:
        return max(self.channels.values(), default=-math.inf)

    def adding(
        self, names: list[str], classes: Iterable[type], channels: Iterable[str], now: float
    ) -> History:
        """`names` has the digest of some sources, the name that they were given, or both."""
        # The order must hold even if this machine's clock is behind another's.
        now = max([now, *(math.nextafter(each, math.inf) for each in self.versions.values())])
        versions = self.versions | {name: now for name in names if name not in self.versions}
        fields = dict(self.fields)
        for cls in classes:
            name = codec.record_name(cls)
            fields[name] = dict.fromkeys(sorted(codec.field_names(cls)), now) | fields.get(name, {})
        ages = {name: max(versions[names[0]], self.sources.get(name, 0)) for name in names[1:]}
        versions = dict(list(versions.items())[-_MOST_VERSIONS:])
        kept = {name: at for name, at in (self.sources | ages).items() if name in versions}
        return History(versions, kept, fields, dict.fromkeys(sorted(channels), now) | self.channels)


@attrs.frozen
class Code:
    """One workflow's code, as it is in this process."""

    version: str
    #: When the store first saw these sources, under any name.
    since: float
    #: By qualified name, the classes with fields that its modules define.
    classes: dict[str, list[type]]
    #: The names of the channels that are global variables of its modules.
    channels: frozenset[str] = frozenset()

    @property
    def stamp(self) -> str:
        """What the entries that this code writes are marked with."""
        return "" if self.version == UNKNOWN else self.version


class Versions:
    def __init__(self, access: StoreAccess, given: str | None) -> None:
        self.given = given
        self._access = access
        self._history = History()
        self._codes: dict[frozenset[str], Code] = {}
        #: While one is being registered: set when that ends. A lock would wake callers singly.
        self._registered: LoopEvent | None = None
        #: The versions that the history has been read again for.
        self._asked: set[str] = set()

    async def first_seen(self) -> dict[str, float]:
        """When each version first came to the store."""
        await self._read()
        return self._history.versions

    def known(self, workflow: Workflow[..., Any]) -> Code | None:
        """What `register` has given for this workflow, if it has been called."""
        return self._codes.get(workflow._homes)

    async def register(self, workflow: Workflow[..., Any]) -> Code:
        """Work out the version of code that a worker is to execute, and add it to the history."""
        while (code := self.known(workflow)) is None:
            if self._registered is not None:
                await self._registered.wait()
                continue
            registered = self._registered = self._access.loop.library.Event()
            try:
                self._codes[workflow._homes] = await self._register(workflow._homes)
            finally:
                self._registered = None
                registered.set()
        return code

    async def stamp(self, workflow: Workflow[..., Any]) -> str:
        """The `Code.stamp` of a workflow, with no use of the store."""
        return self.given or (await self._describe(workflow._homes))[0]

    async def _describe(self, modules: frozenset[str]) -> _Description:
        if self._access.store.medium != "memory" and modules not in _described:
            await call_in_thread(lambda: _describe(modules))
        return _describe(modules)

    async def _register(self, modules: frozenset[str]) -> Code:
        access = self._access
        digest, classes, channels = await self._describe(modules)
        names = [name for name in (digest, self.given) if name and name != UNKNOWN]
        defined = [cls for each in classes.values() for cls in each] if names else []
        while True:
            number = await self._read()
            history = self._history.adding(
                names, defined, channels if names else (), access.clock()
            )
            if history == self._history:
                break
            if await access.write([Put(HISTORY, dump_record(history), number)]) is None:
                self._history = history
                break
        since = history.versions[names[0]] if names else sources.STARTED
        return Code(self.given or digest or UNKNOWN, since, classes, channels)

    async def _read(self) -> int:
        """Read the history, and return the number of its document's version."""
        for stored in await self._access.read(self._access.store.documents, HISTORY):
            try:
                self._history = load_record(stored.text, History, f"the document {HISTORY!r}")
            except JournalError as error:
                raise StoreError(
                    f"Cannot tell newer code from older: {error} If that cannot be mended, run "
                    "`tercet versions --reset`, and start the workers, oldest version first."
                ) from error
            return stored.version
        return 0

    async def learn(self, versions: Iterable[str]) -> None:
        """Read the history again, if any of these versions may have come since it was read."""
        if new := set(versions) - self._history.versions.keys() - self._asked - {"", UNKNOWN}:
            try:
                await self._read()
            except StoreError as error:
                if not isinstance(error.__cause__, JournalError):
                    raise
                # What was read before still holds, and any other version counts as newer.
                _log.error("%s", error)
            self._asked |= new

    # Comparing. A version that is not in the history came after that was read.

    def is_later(self, version: str, code: Code) -> bool:
        """Whether a version was deployed after this code's."""
        seen = self._history.versions
        is_other = version not in ("", UNKNOWN, code.version)
        return is_other and seen.get(version, math.inf) > seen.get(code.version, code.since)

    def is_newer(self, version: str, code: Code) -> bool:
        """Like `is_later`, except that old sources stay old when they return under a new name."""
        is_other = version not in ("", UNKNOWN, code.version)
        since = self._history.sources.get(version) or self._history.versions.get(version, math.inf)
        return is_other and since > code.since

    def has_newer(self, code: Code) -> bool:
        """Whether newer sources than this code's have come to the store."""
        return any(self.is_newer(version, code) for version in reversed(self._history.versions))

    def newer_channels(self, code: Code) -> list[str]:
        """The channels that this code lacks, and that no older code had."""
        if self._history.newest_channel <= code.since:
            return []
        seen = self._history.channels
        return [name for name, at in seen.items() if at > code.since and name not in code.channels]

    def newer_fields(self, data: Json, code: Code) -> Iterator[str]:
        """The fields in stored data that this code would drop, and that no older code had."""
        gains: list[tuple[type, dict[str, float], set[str]]] | None = None
        for each in codec.dicts_in(data):
            for cls, field in codec.dropped_fields(each, code.classes):
                if self._fields_of(cls).get(field, math.inf) > code.since:
                    yield f"{cls.__name__}.{field}"
            # Plain JSON names no class, so it is recognised by its keys.
            gains = self._gains(code) if gains is None else gains
            for cls, fields, gained in gains:
                if each.keys() <= fields.keys():
                    yield from (f"{cls.__name__}.{field}" for field in sorted(gained & each.keys()))

    def _fields_of(self, cls: type) -> dict[str, float]:
        return self._history.fields.get(codec.record_name(cls), {})

    def _gains(self, code: Code) -> list[tuple[type, dict[str, float], set[str]]]:
        """The classes of this code that have gained fields since: all the fields, and the new."""
        if max(self._history.versions.values(), default=0) <= code.since:
            return []
        found = []
        for cls in (cls for each in code.classes.values() for cls in each):
            fields, own = self._fields_of(cls), codec.field_names(cls)
            if gained := {name for name, at in fields.items() if at > code.since} - own:
                found.append((cls, fields, gained))
        return found


_described: dict[frozenset[str], _Description] = {}


def _describe(modules: frozenset[str]) -> _Description:
    """Describe the sources that these modules lead to. It reads files."""
    if modules not in _described:
        found = sources.sources_of(modules)
        classes: dict[str, list[type]] = {}
        channels = set()
        for name in sorted(found.modules):
            for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
                if issubclass(type(value), Channel):
                    channels.add(value.name)
                is_own = issubclass(type(value), type) and value.__module__ == name
                if is_own and codec.field_names(value):
                    classes.setdefault(value.__qualname__, []).append(value)
        _described[modules] = found.digest, classes, frozenset(channels)
    return _described[modules]
