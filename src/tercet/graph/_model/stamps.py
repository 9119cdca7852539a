"""Gives a reducer the same time and random numbers wherever it folds the same update.

An update is folded for a node's routers, in the run, in each replay, and by whoever reads the
thread. So an outcome whose updates go through the user's reducers is *stamped* with a time and a
seed, and those reducers run in an `Ambient` that is made from the stamp.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

import attrs

from tercet._dsl.runtime import info, unix_time
from tercet._journal.commands import digest
from tercet._journal.entries import FORMAT
from tercet._machine.ambient import Ambient, thread

T = TypeVar("T")
#: A Unix time and a seed.
Stamp: TypeAlias = list[Any]


def is_users(reducer: object) -> bool:
    """Whether a reducer may be the user's code, which `operator.add` and `add_messages` are not."""
    kind = type(reducer)
    return not (kind is types.BuiltinFunctionType or kind.__module__.startswith("tercet."))


def new_stamp(key: str) -> Stamp:
    """A stamp for the node run with this key, made in its task or in workflow code."""
    ambient = thread.ambient
    seed = str(info().idempotency_key) if ambient is None else ambient.seed
    return [round(unix_time(), 6), digest(seed, key, size=8)]


def stamp_at(now: float, key: str) -> Stamp:
    """A stamp from an entry's time. It need not be stored, since a reader can make it again."""
    return [now, f"{now} {key}"]


def is_stamping() -> bool:
    """False for the code of a run of version 1, whose reducers drew from its `tercet.random()`."""
    return thread.ambient is None or thread.ambient.run.version > 1


class _Stopped(BaseException):
    """Carries an error out of a reducer, past any `except Exception`."""


@attrs.frozen
class _NoMachine:
    """Stands for the run where an update is folded outside it. The run enforces the rules."""

    facts: Mapping[str, str]
    version: int = FORMAT["machine"]
    tolerates: bool = True

    def recorded(self, name: str) -> str | None:
        return self.facts.get(name)

    def record(self, name: str, fingerprint: Callable[[], str]) -> None:
        pass

    def stop(self, error: Exception) -> BaseException:
        return _Stopped(error)


class Ambients:
    """The `Ambient`s of one stamp: one for each key, since a reader skips some keys' reducers."""

    def __init__(self, stamp: Stamp, facts: Mapping[str, str]) -> None:
        """`facts` are what the run read from its environment, for a reader to check."""
        self.stamp = stamp
        self._run = _NoMachine(facts) if thread.ambient is None else thread.ambient.run
        self._by_key: dict[str, Ambient] = {}

    def call(self, key: str, function: Callable[..., T], *args: Any) -> T:
        if key not in self._by_key:
            now, seed = self.stamp
            self._by_key[key] = Ambient(self._run, lambda: now, f"{seed} {key}", is_reducers=True)
        try:
            return self._by_key[key].call(function, *args)
        except _Stopped as stopped:
            raise stopped.args[0] from None
