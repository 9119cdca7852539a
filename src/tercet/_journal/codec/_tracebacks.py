"""Tracebacks as text.

A rebuilt exception carries its text in one made-up frame, as that frame's name. It prints in the
right place, survives being raised again, and leaves the message, notes, cause and context alone.
"""

import traceback
from collections.abc import Iterator
from types import FunctionType, TracebackType

_FILE = "<recorded>"
_HEADING = "the original traceback:\n"
_FRAMES = 100
#: `outcome` carries an exception from a `def` task's thread.
_ENGINE = "tercet.", "outcome."


def _template() -> Iterator[None]:
    yield


def traceback_text(tb: TracebackType | None) -> str:
    """The innermost frames; for a rebuilt exception, the text that it came with."""
    if tb is None:
        return ""
    last = tb
    while last.tb_next is not None:
        last = last.tb_next
    code = last.tb_frame.f_code
    if code.co_filename == _FILE:
        return code.co_name.removeprefix(_HEADING)
    # The frames that lead from the engine to the user's function tell the user nothing.
    while tb.tb_next and str(tb.tb_frame.f_globals.get("__name__")).startswith(_ENGINE):
        tb = tb.tb_next
    return "".join(traceback.format_tb(tb, -_FRAMES)).rstrip("\n")


def recorded_traceback(text: str) -> TracebackType:
    code = _template.__code__.replace(co_filename=_FILE, co_name=_HEADING + text, co_firstlineno=1)
    # The frame of a generator that never starts has no caller to keep alive.
    frame = FunctionType(code, {})().gi_frame
    return TracebackType(None, frame, 0, 1)
