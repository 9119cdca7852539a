"""Dumping and loading values: encoding, decoding, type checks and limits put together.

These functions run at every step of every run, so a scalar with a simple hint takes a shortcut.
"""

import functools
from collections.abc import Iterable
from typing import Any

from tercet._limits import limits

from ._annotations import compile_hint
from ._decode import Decoder
from ._encode import Encoder
from ._exceptions import dump_exception
from ._faults import Fault, public, too_big
from ._hints import ANY, Hint, Walk, classes_in
from ._names import class_name
from ._redaction import without_inputs
from ._secrets import UNENCRYPTED, Secrecy
from ._unstored import safe_text
from ._views import error_record, preview
from ._wire import MAX_INT, Json, dump_text, to_text

#: The text of a value is never more than this many times what the encoder counted.
_UNDERCOUNT = 32
#: Decoders for values that have no hint, indexed by `exact`.
_UNHINTED = (Decoder({}), Decoder({}, exact=True))


def dump(value: Any, hint: Any = Any, secrecy: Secrecy = UNENCRYPTED) -> Json:
    """A snapshot of `value` as JSON. Raises `CodecError` or `LimitExceeded`."""
    cls = type(value)
    if hint is cls or hint is Any:
        if cls is int:
            if -MAX_INT <= value <= MAX_INT:
                return value
        elif cls is str:
            if value.isascii() and 6 * len(value) + 2 <= limits.value_bytes:
                return value
        elif value is None or cls is bool or (cls is float and value - value == 0):
            return value
    elif value is None and hint is None:
        return None
    return dump_with(Encoder(limits.value_bytes, secrecy), value, hint)


def dump_with(encoder: Encoder, value: Any, hint: Any = Any) -> Json:
    limit = encoder.room
    try:
        data = encoder.encode(value, limits.nesting)
        most = (limit - encoder.room - encoder.exact + 1) * _UNDERCOUNT + encoder.exact
        if most > limit and len(to_text(data)) > limit:
            raise too_big()
        # The hint is checked after encoding, which has shown that the value has no cycle.
        if hint is not Any:
            compile_hint(hint).fit(value, Walk(False))
    except Exception as exc:
        raise public(exc, "cannot store the value") from _origin(exc)
    return data


def are_plain(values: Iterable[Any]) -> bool:
    """Whether these are all scalars that dump and load as themselves, and are small together."""
    room = limits.value_bytes // _UNDERCOUNT
    for value in values:
        cls = type(value)
        if cls is str and value.isascii():
            room -= len(value)
        elif not (-MAX_INT <= value <= MAX_INT if cls is int else value is None or cls is bool):
            return False
        room -= 1
    return room > 0


def load(data: Json, hint: Any = Any, exact: bool = False) -> Any:
    """A fresh value from dumped data or, under a hint, from JSON that a person typed.

    `exact` applies to the exceptions in the value, as in `load_error`.
    """
    cls = type(data)
    if hint is cls or hint is Any:
        if cls is int or cls is str or data is None or cls is bool or cls is float:
            return data
    elif data is None and hint is None:
        return None
    try:
        if hint is Any or (check := compile_hint(hint)) is ANY:
            return _UNHINTED[exact].decode(data, limits.nesting)
        value = _decoder(check, exact).decode(data, limits.nesting)
        try:
            return check.fit(value, Walk(False))
        except Fault:
            pass
        return check.fit(value, Walk(True))
    except Exception as exc:
        raise public(exc) from _origin(exc)


def expect(hint: Any) -> None:
    """Let the classes in a hint be loaded under `Any`, even those that are local to a function."""
    for classes in classes_in(compile_hint(hint)).values():
        for cls in classes:
            class_name(cls)


def dump_error(exc: BaseException) -> Json:
    """Never raises: what cannot be stored is left out."""
    try:
        # Half the limit, since the last parts may overrun what room is left.
        encoder = Encoder(limits.value_bytes // 2)
        return dump_exception(exc, encoder, limits.nesting)
    except Exception:
        message = dump_text(safe_text(str, exc)[:1000])
        return {"~error": {"class": class_name(type(exc)), "args": [message]}}


def load_error(data: Json, exact: bool = False) -> BaseException:
    """A fresh exception; a `TaskFailed` if its class is not found, or is no `Exception`.

    With `exact`, a class that is not found raises `CodecError`. That is for code in a run, which
    would otherwise take another `except` branch than it took before.
    """
    try:
        error_record(data)
        error: BaseException = _UNHINTED[exact].decode(data, max(limits.nesting, 1))
    except Exception as exc:
        raise public(exc) from _origin(exc)
    return error


def safe_repr(value: Any, secrecy: Secrecy = UNENCRYPTED) -> str:
    """`repr` for a message. A value that holds anything hidden is shown as its preview."""
    if isinstance(value, BaseException):
        value = without_inputs(value)
    encoder = Encoder(limits.value_bytes, Secrecy(hidden_keys=secrecy.hidden_keys))
    # As inside an exception, what cannot be stored leaves a placeholder.
    encoder.holders = (Exception(),)
    try:
        data = encoder.encode(value, limits.nesting)
    except (Fault, RecursionError):
        return f"<{type(value).__name__}>"
    return preview(data, 2000) if encoder.hidden else safe_text(repr, value)


@functools.lru_cache(maxsize=2048)
def _decoder(hint: Hint, exact: bool) -> Decoder:
    return Decoder(classes_in(hint), exact)


def _origin(exc: Exception) -> BaseException | None:
    """What the user's own code raised, if that is what went wrong."""
    return exc.__cause__ if isinstance(exc, Fault) else None
