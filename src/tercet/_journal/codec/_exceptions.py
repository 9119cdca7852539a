"""Exceptions to dumped data, and back.

An exception reports a failure, so storing it must not fail too: a part that cannot be stored
degrades, and the class is kept. As with records, no constructor of the user's runs on loading.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeVar

from tercet._errors import TaskFailed
from tercet._retry_after import STORED_WAIT, retry_after

from ._error_classes import MADE_UP, describe_class, find_error_class
from ._faults import Fault, OverLimit, too_deep
from ._names import Hinted, missing_class, module_of, qualified
from ._native_errors import allocate, native_state, restore
from ._records import hidden_fields
from ._redaction import redact, without_inputs
from ._tracebacks import recorded_traceback, traceback_text
from ._unstored import Unstored, dump_unstored, safe_text
from ._views import error_message, error_record, original_message
from ._wire import Json, dump_text, expect, from_text, load_text, to_text

T = TypeVar("T")

#: On a `TaskFailed`, the record that it stands in for, so that dumping it again loses nothing.
_ORIGINAL = "__tercet_original__"
#: On a subclass that exists only to keep an exception's message.
_PINNED = "__tercet_pinned__"
#: The most bytes of JSON that one character can take.
_WORST_CHARACTER = 12
#: Causes and members beyond this depth are dropped, so that any caller's stack has room.
_LINKS = 50
_BASE: Any = vars(BaseException)


class ValueEncoder(Protocol):
    """What dumping an exception needs of the encoder that has met it."""

    room: int
    hidden: list[Any]
    holders: tuple[BaseException, ...]

    def encode(self, value: Any, depth: int) -> Json: ...

    def mark_hidden(self, value: Any, data: Json) -> Json: ...


class ValueDecoder(Protocol):
    """What loading an exception needs of the decoder that has met it."""

    hinted: Hinted
    exact: bool

    def __init__(self, hinted: Hinted) -> None: ...

    def decode(self, data: Json, depth: int) -> Any: ...


def dump_exception(exc: BaseException, encoder: ValueEncoder, depth: int) -> Json:
    return _Dumper(encoder).dump(exc, depth, ())


class _Dumper:
    def __init__(self, encoder: ValueEncoder) -> None:
        self.encoder = encoder

    def dump(self, exc: BaseException, depth: int, above: tuple[int, ...]) -> Json:
        above = (*above, id(exc))
        may_link = depth > 1 and len(above) < _LINKS
        held = vars(exc)
        if _ORIGINAL in held:
            record = from_text(held[_ORIGINAL]) | {"stand_in": True}
            self.encoder.room -= len(held[_ORIGINAL])
        else:
            holders = self.encoder.holders
            self.encoder.holders = (*holders, exc)
            try:
                record = self._describe(exc, depth - 1)
            finally:
                self.encoder.holders = holders
            if isinstance(exc, BaseExceptionGroup) and may_link:
                members = self._while_room(exc.exceptions)
                record["members"] = [self.dump(member, depth - 1, above) for member in members]
        notes = held.get("__notes__")
        if isinstance(notes, list | tuple) and notes:
            record["notes"] = [self._text(safe_text(str, note)) for note in self._while_room(notes)]
        if text := traceback_text(exc.__traceback__):
            record["traceback"] = self._text(text)
        # `raise Wrapper(exc) from exc` would store each chain of causes many times over.
        cause = None if self.encoder.holders else exc.__cause__
        if cause is not None and id(cause) not in above and may_link and self.encoder.room > 0:
            record["cause"] = self.dump(cause, depth - 1, above)
        return {"~error": record}

    def _describe(self, exc: BaseException, depth: int) -> dict[str, Json]:
        cls = type(exc)
        record = describe_class(cls.__mro__[1] if _PINNED in vars(cls) else cls)
        self.encoder.room -= len(to_text(record)) + 30
        exc = without_inputs(exc)
        args, state = native_state(exc)
        if (wait := retry_after(exc)) is not None:
            state = state | {STORED_WAIT: wait}
        met = len(self.encoder.hidden)
        # A dataclass's fields are among its arguments too.
        declared = hidden_fields(cls)
        ids = {id(state[name]) for name in declared if name in state}
        record["args"] = [self._part(arg, depth, id(arg) in ids) for arg in self._while_room(args)]
        message = safe_text(str, exc)
        if record["args"] != [message]:
            record["message"] = self._text(message)
        for name in self._while_room(filter(str.isidentifier, state)):
            self.encoder.room -= len(name) + 4
            record.setdefault("state", {})[name] = self._part(state[name], depth, name in declared)
        if (shown := redact(message, self.encoder.hidden[met:])) != message:
            record["shown"] = self._text(shown)
        return record

    def _while_room(self, items: Iterable[T]) -> Iterator[T]:
        """The first item, and the rest until the room is used up."""
        for item in items:
            yield item
            self.encoder.room -= 1
            if self.encoder.room <= 0:
                return

    def _part(self, value: Any, depth: int, hidden: bool) -> Json:
        encoder = self.encoder
        before, met = encoder.room, len(encoder.hidden)
        # Give each part at most half of the remaining room, so that the later parts get some.
        encoder.room = share = max(before // 2, 0)
        try:
            data = encoder.encode(value, min(depth, _LINKS))
            size = len(to_text(data))
        except Exception:
            data, size = None, share + 1
        encoder.room = before
        if size > max(share, 20):
            if type(value) is str:
                data, size = self._text(value), 0
            else:
                data = dump_unstored(value)
                size = len(to_text(data))
                # The placeholder holds a repr, which may show what the walk found to be hidden.
                hidden = hidden or len(encoder.hidden) > met
        encoder.room -= size
        return encoder.mark_hidden(value, data) if hidden else data

    def _text(self, text: str) -> Json:
        share = max(self.encoder.room // 2, 200)
        if len(text) > share or len(to_text(text)) > share:
            text = text[: share // _WORST_CHARACTER] + "... (cut short)"
        data = dump_text(text)
        self.encoder.room -= len(to_text(data))
        return data


def load_exception(record: Json, decoder: ValueDecoder, depth: int) -> Exception:
    """`depth` is what is left for the exception's parts."""
    name = expect(expect(record, dict)["class"], str)
    message = original_message(record)
    # The code that met this exception first got a stand-in, so a replay must get one too.
    was_stand_in = decoder.exact and "stand_in" in record
    lenient = type(decoder)(decoder.hinted)
    if was_stand_in:
        decoder = lenient

    def linked(data: Json, decoder: ValueDecoder) -> Exception:
        if depth <= 0:
            raise too_deep()
        return load_exception(error_record(data), decoder, depth - 1)

    def part(data: Json) -> Any:
        try:
            return decoder.decode(data, depth)
        except OverLimit:
            raise
        except Fault:
            if decoder.exact:
                raise
            return Unstored(data)

    members = [linked(member, decoder) for member in expect(record.get("members", []), list)]
    args = tuple(part(arg) for arg in expect(record["args"], list))
    state = {n: part(item) for n, item in expect(record.get("state", {}), dict).items()}
    cls = None if was_stand_in else find_error_class(record, decoder.hinted)
    if cls is None and decoder.exact:
        alias = "if it has moved or has a new name, keep the old name there as an alias"
        raise Fault(missing_class(name, alias))
    exc = None
    if cls is not None and issubclass(cls, Exception):
        with contextlib.suppress(Exception):
            exc = _rebuild(cls, args, state, members, message)
    if exc is None:
        exc = _stand_in(record, error_message(record))
    if "notes" in record:
        vars(exc)["__notes__"] = [load_text(note) for note in expect(record["notes"], list)]
    if "traceback" in record:
        _BASE["__traceback__"].__set__(exc, recorded_traceback(load_text(record["traceback"])))
    if "cause" in record:
        # No `except` clause looks at a cause, whose library is often not loaded yet.
        _BASE["__cause__"].__set__(exc, linked(record["cause"], lenient))
    return exc


def _rebuild(
    cls: type[Exception],
    args: tuple[Any, ...],
    state: dict[str, Any],
    members: list[Exception],
    message: str,
) -> Exception:
    def build(cls: type[Exception]) -> Exception:
        exc: Exception = allocate(cls, state, members, message)
        restore(exc, args, state)
        return exc

    exc = build(cls)
    if safe_text(str, exc) != message:
        # The message came from something that was lost, and only a subclass can override it.
        names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__slots__": ()}
        with contextlib.suppress(Exception):
            space = names | {_PINNED: True, MADE_UP: True, "__str__": lambda _: message}
            exc = build(type(cls.__name__, (cls,), space))
    return exc


def _stand_in(record: Json, message: str) -> Exception:
    module, name = module_of(record["class"]), qualified(record["class"])
    if module != "builtins":
        name = f"{module}.{name}"
    exc = TaskFailed(f"{name}: {message}" if message else name)
    kept = {key: item for key, item in record.items() if key not in ("notes", "traceback", "cause")}
    vars(exc)[_ORIGINAL] = to_text(kept)
    return exc
