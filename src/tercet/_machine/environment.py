"""Lets replayed code read environment variables and local time, and stops it if they have changed.

The first read leaves a marker in its entry. A variable's marker holds a salted scrypt hash, not its
value, so that each guess at a short secret costs as much as a guess at a stored password.
"""

from __future__ import annotations

import functools
import hashlib
import os
import time
from collections.abc import Callable
from typing import Any

from tercet._errors import NondeterminismError
from tercet._journal.entries import Entry
from tercet._machine.ambient import Ambient, unredirected
from tercet._machine.bystanders import callers, replace
from tercet._machine.effects import refuse
from tercet._machine.frames import running_at

_UNSET = "unset"
#: For each name and value, the fingerprint to record. One that a replay has checked is used again,
#: so that the workers of a store come to share a salt, and each hashes a value only once.
_fingerprints: dict[tuple[str, bytes], str] = {}
_CACHED = type(functools.cache(print))
#: For each cached function, the variables that it has read in replayed code.
_cached_reads: dict[Any, frozenset[str]] = {}


@functools.lru_cache(maxsize=4096)
def _hash(name: str, value: bytes, salt: str) -> str:
    salted = os.fsencode(f"{salt} {name}")
    return f"{salt}:{hashlib.scrypt(value, salt=salted, n=2**14, r=8, p=1, dklen=8).hex()}"


def _fingerprint(name: str, value: bytes | None) -> str:
    if value is None:
        return _UNSET
    if (name, value) not in _fingerprints:
        _fingerprints[name, value] = _hash(name, value, unredirected(os.urandom, 8).hex())
    return _fingerprints[name, value]


def _matches(name: str, value: bytes | None, fingerprint: str) -> bool:
    if value is None or fingerprint == _UNSET:
        return value is None and fingerprint == _UNSET
    if _hash(name, value, fingerprint.partition(":")[0]) != fingerprint:
        return False
    _fingerprints[name, value] = fingerprint
    return True


def _check_variable(environ: Any, ambient: Ambient, encode: Callable[[Any], Any], key: Any) -> Any:
    encoded = encode(key)
    name, value = os.fsdecode(encoded), environ._data.get(encoded)
    value = None if value is None else os.fsencode(value)
    marker = f"$environ {name}"
    recorded = ambient.run.recorded(marker)
    if recorded is not None and not _matches(name, value, recorded):
        was = "was not set" if recorded == _UNSET else "had another value"
        raise ambient.run.stop(
            NondeterminismError(
                f"The environment variable {name} {was} when the run first read it.\n"
                f"  at {running_at()}\n"
                "Put it back as it was, and the run goes on. Read a variable that may change in a "
                "@task, and await the task."
            )
        )
    ambient.run.record(marker, lambda: _fingerprint(name, value))
    _note_cached_callers(name)
    return encoded


def _note_cached_callers(name: str) -> None:
    """A `functools.cache` would hide this read from later runs, so have each call repeat it."""
    for frame in callers():
        function = frame.f_globals.get(frame.f_code.co_name)
        if issubclass(type(function), _CACHED):
            if function not in _cached_reads:
                replace(function, functools.partial(_call_cached, function))
            _cached_reads[function] = _cached_reads.get(function, frozenset()) | {name}


def _call_cached(
    function: Any, ambient: Ambient, real: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    for name in sorted(_cached_reads.get(function, ())):
        os.environ.get(name)
    return real(*args, **kwargs)


def check_time_zone(ambient: Ambient) -> None:
    """The code is about to use the process's time zone."""
    now = ambient.clock()
    # Offsets change only on a quarter of an hour.
    marker, offset = f"$zone {int(now // 900)}", str(unredirected(time.localtime, now).tm_gmtoff)
    recorded = ambient.run.recorded(marker)
    if recorded not in (None, offset):
        raise ambient.run.stop(
            NondeterminismError(
                f"The local time was {recorded} s ahead of UTC when the run first read it, and in "
                f"this process's time zone it is {offset} s.\n  at {running_at()}\n"
                "Set TZ as it was, and the run goes on. `datetime.now(UTC)` is the same everywhere."
            )
        )
    ambient.run.record(marker, lambda: offset)


def facts_in(entry: Entry) -> dict[str, str]:
    """The fingerprints in an entry's markers, by name."""
    return {call.name: call.fingerprint for call in entry.calls if call.kind == "patch"}


def install() -> None:
    # CPython may inline `__getitem__`, so a read is seen where it encodes its key.
    both: list[Any] = [os.environ, os.environb] if os.supports_bytes_environ else [os.environ]
    for environ in both:
        replace(environ.encodekey, functools.partial(_check_variable, environ))
    cls = type(os.environ)
    # Some variable or other differs in any two processes, so each replay would be held.
    advice = " Or read each variable by its name."
    refuse(cls.__iter__, "went through all the environment variables", advice)
    for method in cls.__setitem__, cls.__delitem__:
        refuse(method, "changed an environment variable")
