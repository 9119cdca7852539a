"""The state of an exception, with what classes written in C or Rust keep outside `__dict__`."""

import contextlib
from types import BuiltinFunctionType
from typing import Any

from ._names import loaded_class
from ._state import Slots, is_native, read_state, slots_of, write_state

_ARGS: Any = vars(BaseException)["args"]
_CORE = "pydantic_core"


def _slots(cls: type) -> Slots:
    slots = slots_of(cls)
    if issubclass(cls, BaseExceptionGroup):
        # Both are read-only, and set on allocation.
        del slots["message"], slots["exceptions"]
    if issubclass(cls, AttributeError):
        # This is the whole object that lacked the attribute.
        del slots["obj"]
    return slots


def native_state(exc: BaseException) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and the attributes."""
    args, slots = _ARGS.__get__(exc), _slots(type(exc))
    state = read_state(exc, slots)
    for name, slot in slots.items():
        # An unset native field reads as None, but setting it to None changes the message.
        if is_native(slot.__objclass__) and state.get(name) is None:
            state.pop(name, None)
    if isinstance(exc, BlockingIOError) and hasattr(exc, "characters_written"):
        state["characters_written"] = exc.characters_written
    if isinstance(exc, BaseExceptionGroup):
        state = {"message": exc.message} | state
        # The members are stored once, apart from the arguments.
        if len(args) == 2 and isinstance(args[1], list | tuple):
            args = args[:1] if tuple(args[1]) == exc.exceptions else args
    if isinstance(exc, loaded_class(_CORE, "ValidationError")):
        state |= _validation_state(exc)
    return args, state


def allocate(cls: Any, state: dict[str, Any], members: list[Exception], message: str) -> Any:
    if issubclass(cls, loaded_class(_CORE, "ValidationError")):
        return _validation_error(cls, state, message)
    if issubclass(cls, BaseExceptionGroup):
        return BaseExceptionGroup.__new__(cls, state["message"], members)
    # The nearest allocator that is not Python code; `__base__` follows the memory layout.
    base = cls
    while type(vars(base).get("__new__")) is not BuiltinFunctionType:
        base = base.__base__
    return base.__new__(cls)


def restore(exc: Exception, args: tuple[Any, ...], state: dict[str, Any]) -> None:
    state = dict(state)
    if isinstance(exc, BaseExceptionGroup):
        if args == (state.pop("message"),):
            args = (*args, list(exc.exceptions))
    elif isinstance(exc, loaded_class(_CORE, "ValidationError")):
        del state["title"], state["errors"]
    elif isinstance(exc, BlockingIOError) and "characters_written" in state:
        exc.characters_written = state.pop("characters_written")
    elif isinstance(exc, UnicodeDecodeError | UnicodeEncodeError | UnicodeTranslateError):
        # CPython indexes `object` without checking it when it prints one of these.
        wanted = bytes if isinstance(exc, UnicodeDecodeError) else str
        if type(state.get("object")) is not wanted or state.get("start", 0) < 0:
            state.pop("object", None)
    _ARGS.__set__(exc, args)
    write_state(exc, _slots(type(exc)), state)


def is_validation_error(exc: BaseException) -> bool:
    return isinstance(exc, loaded_class("pydantic_core", "ValidationError"))


def hide_inputs(exc: Any) -> Any:
    """A copy of a `ValidationError`, as if its model were set to `hide_input_in_errors`."""
    state = {"title": exc.title, "errors": exc.errors(include_url=False, include_input=False)}
    copy = _validation_error(type(exc), state, str(exc))
    # The arguments count in a fingerprint.
    copy.args = exc.args
    return copy.with_traceback(exc.__traceback__)


def _validation_state(exc: Any) -> dict[str, Any]:
    # A model that hides its input in errors must not leak it into a journal.
    errors = exc.errors(include_url=False, include_input="input_value=" in str(exc))
    return {"title": exc.title, "errors": errors}


def _validation_error(cls: Any, state: dict[str, Any], message: str) -> Exception:
    [custom] = loaded_class(_CORE, "PydanticCustomError")
    lines = []
    for error in state["errors"]:
        line = {"input": None} | error
        known = False
        with contextlib.suppress(KeyError, TypeError):
            known = bool(cls.from_exception_data("", [line]))
        if not known or f"/v/{error['type']}" not in message:
            line["type"] = custom(error["type"], error["msg"], error.get("ctx"))
        lines.append(line)
    hidden = not any("input" in error for error in state["errors"])
    exc: Exception
    for source in ("json", "python"):
        exc = cls.from_exception_data(state["title"], lines, source, hidden)
        if str(exc) == message:
            break
    return exc
