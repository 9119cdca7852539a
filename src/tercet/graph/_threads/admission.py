"""Letting a burst of calls in no faster than the event loop gets through them.

If thousands began at once, a turn of the loop would take seconds. Their leases would run out, and
they would spend their time taking their runs back. A call waits here only for turns of the loop and
never for another call to end, so any number can be under way, and they may depend on one another.
"""

from __future__ import annotations

import anyio
from anyio.lowlevel import RunVar

#: Calls under way, from which on the rest come in one to a turn of the loop.
CROWD = 100

_door: RunVar[anyio.Lock] = RunVar("tercet graph calls")


async def admit(under_way: int) -> None:
    door = _door.get(None)
    # Nobody overtakes those who wait, so calls on one thread keep their order.
    if under_way < CROWD and (door is None or not door.locked()):
        return
    if door is None:
        _door.set(door := anyio.Lock())
    async with door:
        pass
