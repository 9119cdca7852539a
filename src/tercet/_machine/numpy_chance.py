"""Does for `numpy.random` what `chance` does for `random`, from whenever numpy is imported."""

from __future__ import annotations

import _imp
import _thread
import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

from tercet._machine.ambient import Ambient, thread, unredirected
from tercet._machine.bystanders import callers_ambient, replace
from tercet._machine.frames import not_durable
from tercet._machine.heap import frozen_objects
from tercet._machine.redirect import redirect


class _SharedGenerator:
    """Every draw from it takes its lock. While replayed code holds that, the state is its own."""

    def __init__(self, mtrand: Any) -> None:
        self._generator, self._seeded = mtrand._rand, mtrand.RandomState
        #: How many times replayed code has taken the lock, which is reentrant.
        self._depth = 0
        lock = self._generator._bit_generator.lock
        replace(lock, self._enter, lasting=True, method="__enter__")
        replace(lock, self._exit, lasting=True, method="__exit__")

    def _enter(self, ambient: Ambient, acquire: Callable[[], Any]) -> None:
        acquire()
        self._depth += 1
        ambient.draws += not ambient.shares_generators
        self._swap_states(ambient)

    def _exit(self, ambient: Ambient, release: Callable[..., Any], *error: Any) -> None:
        try:
            self._swap_states(ambient)
        finally:
            self._depth -= 1
            release(*error)

    def _swap_states(self, ambient: Ambient) -> None:
        if self._depth > 1 or ambient.shares_generators:
            return
        other = ambient.kept.get(self) or self._seeded().get_state()
        ambient.kept[self] = unredirected(self._generator.get_state, False)
        unredirected(self._generator.set_state, other)


def _check_maker(ambient: Ambient, acquire: Callable[[], Any], lock: Any = None) -> Any:
    """Replayed code is about to draw from the generator with this lock. Only its maker may."""
    if lock not in ambient.generators and not (ambient.shares_generators or ambient.run.tolerates):
        raise not_durable(
            "drew from a numpy generator that was made outside it",
            advice=" Or make the generator in the workflow, with `numpy.random.default_rng()`.",
        )
    return acquire()


class _Lock(_thread.RLock):  # type: ignore[misc]
    """The lock of a numpy generator. Every draw takes it, and nothing else shows a draw."""

    def __init__(self) -> None:
        if (ambient := callers_ambient()) is not None:
            ambient.generators.add(self)

    def __enter__(self) -> Any:  # type: ignore[override]
        if thread.ambient is None or (ambient := callers_ambient()) is None:
            return self.acquire()
        return _check_maker(ambient, self.acquire, self)


def _guard_generators(seeding: Any, shared: Any) -> None:
    """Refuse replayed code the generators that it has not made, whose state a replay would lack."""
    for each in [*gc.get_objects(), *frozen_objects()]:
        # `isinstance` would run the `__class__` property of a lazy proxy.
        if issubclass(type(each), seeding.BitGenerator) and each is not shared:
            replace(each.lock, _check_maker, method="__enter__")
    seeding.RLock = seeding.Lock = _Lock


@functools.cache
def _redirect(mtrand: Any) -> None:
    _SharedGenerator(mtrand)
    # A generator that is given no seed asks for one here. It does so from C, so no frame would
    # tell that from a request for a secret.
    seeding: Any = sys.modules["numpy.random.bit_generator"]
    secret_bits = seeding.randbits

    def bits(count: int) -> Any:
        ambient = callers_ambient()
        return (secret_bits if ambient is None else ambient.random().getrandbits)(count)

    seeding.randbits = bits
    _guard_generators(seeding, mtrand._rand._bit_generator)


def notice() -> None:
    """Redirect numpy if it has been imported since the last call."""
    mtrand = sys.modules.get("numpy.random.mtrand")
    # Another thread may have half imported it.
    if mtrand is not None and hasattr(mtrand, "_rand"):
        _redirect(mtrand)


def _load_extension(real: Callable[[Any], Any], module: Any) -> Any:
    result = real(module)
    notice()
    return result


def install() -> None:
    # Replayed code may be the first to use `numpy.random`, which numpy imports only then.
    redirect(_imp.exec_dynamic, _load_extension)
