"""Starting a burst of calls no faster than the event loop can process them.

If thousands began at once, one pass of the loop would take seconds. Their leases would expire, and
they would spend their time claiming their runs again. A call waits here only for passes of the loop
and never for another call to end, so any number can be under way, and they may depend on one
another.
"""

from __future__ import annotations

import anyio
from anyio.lowlevel import RunVar

#: With this many calls under way, only one more starts in each pass of the loop.
MAX_UNPACED_CALLS = 100

_admission: RunVar[anyio.Lock] = RunVar("tercet graph calls")


async def admit(under_way: int) -> None:
    admission = _admission.get(None)
    # No call overtakes a waiting one, so calls on one thread keep their order.
    if under_way < MAX_UNPACED_CALLS and (admission is None or not admission.locked()):
        return
    if admission is None:
        _admission.set(admission := anyio.Lock())
    async with admission:
        pass
