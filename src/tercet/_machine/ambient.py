"""What replayed code is given in place of its process's clock, chance and environment.

A machine has one `Ambient` for its workflow's code. A graph's reducer gets one for each update,
since it also runs where there is no machine. `clocks`, `chance`, `environment` and `effects`
redirect the standard library's functions to the ambient of the thread that calls them.
"""

from __future__ import annotations

import functools
import random
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from tercet._machine import gc_hooks, redirect

T = TypeVar("T")


class AmbientRun(Protocol):
    """What an ambient needs to know of the run that its code is part of."""

    @property
    def version(self) -> int:
        """The version of the machine's rules when the run's journal began."""

    @property
    def tolerates(self) -> bool:
        """Whether the code may use files and the like, since nothing will come of refusing it."""

    def recorded(self, name: str) -> str | None:
        """The fingerprint in the journal's marker with this name."""

    def record(self, name: str, fingerprint: Callable[[], str]) -> None:
        """Add a marker to the journal, if it is new and the code is running for the first time."""

    def stop(self, error: Exception) -> BaseException:
        """Report that the code cannot go on, and return the exception that is to stop it."""


class Ambient:
    #: How many trace hooks the thread was in when `call` began.
    hook_depth = 0
    #: How many times the code has drawn a value that follows from the seed. One draw more or fewer
    #: changes the values after it, so a machine journals this number and a replay compares it.
    draws = 0

    def __init__(
        self, run: AmbientRun, clock: Callable[[], float], seed: str, is_reducers: bool = False
    ) -> None:
        self.run = run
        #: Gives the Unix time.
        self.clock = clock
        self.is_reducers = is_reducers
        #: In version 1 a workflow drew from the process's generators, which its program may seed.
        self.shares_generators = run.version == 1 and not is_reducers
        self.reseed(seed)

    def reseed(self, seed: str) -> None:
        self.seed = seed
        self._random: random.Random | None = None
        #: Whatever is kept for this code alone, such as the state of a redirected function.
        self.kept: dict[object, Any] = {}

    @functools.cached_property
    def generators(self) -> weakref.WeakSet[Any]:
        """The generators that this code has made, or for numpy's their locks."""
        return weakref.WeakSet()

    @functools.cached_property
    def seeded_by_run(self) -> weakref.WeakSet[random.Random]:
        """Those of `generators` whose values follow from the run's seed. Their draws count."""
        return weakref.WeakSet()

    def new_generator(self, seed: str) -> random.Random:
        generator = random.Random(seed)
        self.generators.add(generator)
        self.seeded_by_run.add(generator)
        return generator

    def random(self) -> random.Random:
        """The source of every other random value."""
        if self._random is None:
            self._random = self.new_generator(f"ambient {self.seed}")
        return self._random

    def call(self, function: Callable[..., T], *args: Any) -> T:
        outer = thread.ambient
        gc_hooks.enable()
        self.hook_depth = redirect.hook_depth()
        if outer is None:
            redirect.switch_on()
        try:
            install(self)
            return function(*args)
        finally:
            install(outer)
            if outer is None:
                redirect.switch_off()


class _Thread(threading.local):
    #: Set while this thread runs replayed code.
    ambient: Ambient | None = None


thread = _Thread()


def install(ambient: Ambient | None) -> None:
    thread.ambient = ambient
    redirect.thread.calls = redirect.REAL if ambient is None else redirect.REPLACED


def unredirected(function: Callable[..., T], *args: Any) -> T:
    """Call a function as if this thread were not running replayed code."""
    ambient = thread.ambient
    try:
        install(None)
        return function(*args)
    finally:
        install(ambient)
