"""The one asyncio loop on which a process runs asyncio code for callers under trio.

It outlives every engine, because a library's client keeps its connections, and they work only on
the loop that opened them.
"""

from __future__ import annotations

import functools
import os
import threading

from tercet._dsl.bridge import SideLoop
from tercet._dsl.loop import Loop
from tercet._forks import fork_safe

_starting = fork_safe(threading.Lock())


def shared_asyncio_loop() -> Loop:
    with _starting:
        return _loop_of(os.getpid())


@functools.cache
def _loop_of(process: int) -> Loop:
    return SideLoop("asyncio").loop
