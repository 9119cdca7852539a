"""What replayed code is given in place of its process's surroundings, and which thread has it."""

from __future__ import annotations

import threading
from collections.abc import Callable

import attrs

from tercet._errors import NotDurableError


@attrs.define(eq=False)
class Ambient:
    #: Reports a broken rule, and returns the exception that is to stop the code.
    stop: Callable[[NotDurableError], BaseException]


class _Thread(threading.local):
    #: Set while this thread runs replayed code.
    ambient: Ambient | None = None


thread = _Thread()
