"""Errors inside the codec, and how they become the two that callers see.

A `Fault` gathers its path as it unwinds, so that a walk which succeeds pays nothing for paths.
"""

from typing import Self

from tercet._errors import CodecError, LimitExceeded
from tercet._limits import limits

_PATH_STEPS = 12


class Fault(Exception):
    def __init__(self, message: str, path: tuple[str, ...] = (), discreet: str = "") -> None:
        self.message = message
        self.path = path
        #: The message without anything that it quotes from the value.
        self.discreet = discreet or message

    def hide(self) -> Self:
        """Forget all that came from the value, because the value must not be shown."""
        self.message, self.path, self.__cause__ = self.discreet, (), None
        return self

    def at(self, step: str) -> Self:
        self.path = (step, *self.path)
        return self

    def at_key(self, key: object) -> Self:
        return self.at(f"[{brief(key)}]")


class OverLimit(Fault):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        #: The ids of the containers around the spot. One that repeats is a cycle.
        self.inside: list[int] = []


def too_deep() -> OverLimit:
    return OverLimit(f"the value is nested more than {limits.nesting} deep (tercet.limits.nesting)")


def too_big() -> OverLimit:
    return OverLimit(
        f"the value takes more than {limits.value_bytes} bytes (tercet.limits.value_bytes); "
        "keep it elsewhere and pass a reference"
    )


def brief(value: object) -> str:
    """A scalar's repr, cut short. Other values show their type, since a repr may do anything."""
    if type(value) is str:
        return repr(value if len(value) <= 40 else value[:37] + "...")
    if value is None or type(value) in (bool, float):
        return repr(value)
    if type(value) is int and value.bit_length() < 128:
        return repr(value)
    return f"<{type(value).__name__}>"


def mismatch(expected: str, value: object) -> Fault:
    found, shown = type(value).__name__, brief(value)
    if value is None:
        found = "None"
    elif found == expected:
        found = f"another class of that name, from {type(value).__module__}"
    elif not shown.startswith("<"):
        discreet = f"expected {expected}, found {found}"
        return Fault(f"{discreet} {shown}", discreet=discreet)
    return Fault(f"expected {expected}, found {found}")


def caused(start: str, exc: BaseException) -> Fault:
    """A fault whose message ends with another exception's, which may quote the value."""
    return Fault(f"{start} {explain(exc)}", discreet=f"{start} {type(exc).__name__}")


def explain(exc: BaseException) -> str:
    try:
        return f"{type(exc).__name__}: {str(exc)[:1000]}"
    except Exception:
        return type(exc).__name__


def public(exc: Exception, otherwise: str = "damaged data") -> CodecError | LimitExceeded:
    """What to raise for anything that went wrong in a walk."""
    if isinstance(exc, CodecError | LimitExceeded):
        return exc
    if isinstance(exc, RecursionError):
        return LimitExceeded("the value is nested too deep for Python (tercet.limits.nesting)")
    if not isinstance(exc, Fault):
        return CodecError(f"{otherwise}: {explain(exc)}")
    path = "".join(exc.path[:_PATH_STEPS]) + ("..." if len(exc.path) > _PATH_STEPS else "")
    where = f" (at ${path})" if path else ""
    if not isinstance(exc, OverLimit):
        return CodecError(exc.message + where)
    if len(set(exc.inside)) < len(exc.inside):
        return CodecError(f"cannot store a value that contains itself: it has a cycle{where}")
    return LimitExceeded(exc.message + where)
