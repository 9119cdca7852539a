"""Does for `numpy.random` what `chance` does for `random`, from whenever numpy is imported."""

from __future__ import annotations

import _imp
import functools
import sys
from collections.abc import Callable
from typing import Any

from tercet._machine.ambient import Ambient, unredirected
from tercet._machine.bystanders import callers_ambient, replace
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
