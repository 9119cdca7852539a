"""Gives replayed code random values that follow from its run's seed, and refuses it secrets.

A generator that the code makes is seeded from the run, unless it is given a seed. One that the
process shares, such as that behind `random.choice`, is left alone: the code draws from a stand-in.
"""

from __future__ import annotations

import functools
import os
import random
import uuid
from collections.abc import Callable
from typing import Any

from tercet._machine.ambient import Ambient, thread
from tercet._machine.bystanders import callers_ambient, replace
from tercet._machine.effects import refuse
from tercet._machine.redirect import redirect

_Real = Callable[..., Any]
_NOT_SECRET = " Whoever can read a journal can work out its run's random values."


def _new_seed(ambient: Ambient) -> int:
    return ambient.random().getrandbits(128)


# The standard library's generators.


def _generator_for(generator: Any) -> Any:
    """The generator that is to serve one draw from `generator`. This counts the draw."""
    assert thread.ambient is not None
    if generator in thread.ambient.generators:
        thread.ambient.draws += generator in thread.ambient.seeded_by_run
        return generator
    # A subclass with a source of its own, such as `SystemRandom`, has no state to stand in for.
    if type(generator).random is not random.Random.random:
        return generator
    ambient = callers_ambient()
    if ambient is None or ambient.shares_generators:
        return generator
    ambient.draws += 1
    if generator not in ambient.kept:
        ambient.kept[generator] = random.Random(_new_seed(ambient))
    return ambient.kept[generator]


def _draw(real: _Real, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    return real(_generator_for(generator), *args, **kwargs)


def _seed(ambient: Ambient, real: _Real, generator: Any, a: Any = None, version: int = 2) -> None:
    is_new = not hasattr(generator, "gauss_next")
    if is_new:
        ambient.generators.add(generator)
        if a is None:
            ambient.seeded_by_run.add(generator)
    real(_generator_for(generator), _new_seed(ambient) if a is None else a, version)


def _draw_bound(bound: Any, real: _Real, *args: Any) -> Any:
    return getattr(bound.__self__, bound.__name__)(*args)


# Ids.


def _uuid4(ambient: Ambient, real: _Real) -> uuid.UUID:
    return uuid.UUID(int=_new_seed(ambient), version=4)


def _uuid1(
    ambient: Ambient, real: _Real, node: int | None = None, clock_seq: int | None = None
) -> uuid.UUID:
    """RFC 9562 allows a random node, with the multicast bit set, for the machine's address."""
    bits = ambient.random().getrandbits
    ticks = round(ambient.clock() * 1e6) * 10 + 0x01B21DD213814000
    time = (ticks & 0xFFFFFFFF) << 32 | (ticks >> 32 & 0xFFFF) << 16 | ticks >> 48
    # The clock stands still during a step, so a counter keeps the ids apart.
    count = ambient.kept["uuid1"] = ambient.kept.get("uuid1", bits(14)) + 1
    sequence = (count if clock_seq is None else clock_seq) & 0x3FFF
    node = bits(48) | 1 << 40 if node is None else node
    return uuid.UUID(int=time << 64 | sequence << 48 | node, version=1)


def _uuid7(ambient: Ambient, real: _Real) -> uuid.UUID:
    """The 42 bits after the time are a counter, so that a run's ids are in order."""
    bits = ambient.random().getrandbits
    count = ambient.kept["uuid7"] = ambient.kept.get("uuid7", bits(41)) + 1
    number = int(ambient.clock() * 1000) << 80 | count >> 30 << 64 | (count & 2**30 - 1) << 32
    return uuid.UUID(int=number | bits(32), version=7)


def install() -> None:
    for name in "random", "getrandbits", "gauss", "getstate", "setstate":
        redirect(getattr(random.Random, name), _draw)
    replace(random.Random.seed, _seed)
    # The module's other functions are written in Python, in terms of the methods above.
    for bound in random.random, random.getrandbits:
        redirect(bound, functools.partial(_draw_bound, bound))
    for name, replacement in {"uuid1": _uuid1, "uuid4": _uuid4, "uuid7": _uuid7}.items():
        if hasattr(uuid, name):
            replace(getattr(uuid, name), replacement)
    if hasattr(uuid, "uuid6"):
        refuse(uuid.uuid6, "called `uuid.uuid6`", " Or use `uuid.uuid7`.")
    for name in "urandom", "getrandom":
        if hasattr(os, name):
            refuse(getattr(os, name), "asked the system for secret random bytes", _NOT_SECRET)
