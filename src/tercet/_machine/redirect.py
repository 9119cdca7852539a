"""Gives a function another meaning in one thread, however its callers came to hold it.

Replacing a module's attribute would miss `from time import time`, and a `default_factory` that
pydantic calls from Rust. So the function object itself is changed: its class becomes a subclass
whose `__call__` depends on the thread. Its identity, hash, name and C function stay as they were.
CPython's specialized calls all test for the exact class first, so none gets round this.

The class is changed only while some thread runs replayed code, unless the redirection is `lasting`.
Other threads reach the real function through C code alone, so they gain no frame.

This is the only file that touches CPython's internals.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import operator
import os
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

_WORD = ctypes.sizeof(ctypes.c_void_p)
_SUBCLASSABLE = 1 << 10
#: In a class, `tp_flags` comes after the object's header and 19 other fields.
_FLAGS_OFFSET = object.__basicsize__ + 19 * _WORD
_CLASS_OFFSET = object.__basicsize__ - _WORD


def _c_function(name: str, *signature: Any) -> Any:
    return ctypes.PYFUNCTYPE(*signature)((name, ctypes.pythonapi))


_keep_for_ever = _c_function("Py_IncRef", None, ctypes.py_object)
_thread_state = _c_function("PyThreadState_Get", ctypes.c_void_p)


def _find_tracing_offset() -> int:
    """Where a thread's state counts the trace and profile hooks that are running."""
    state = _thread_state()
    fields = (ctypes.c_int * 32).from_address(state)
    enter = _c_function("PyThreadState_EnterTracing", None, ctypes.c_void_p)
    leave = _c_function("PyThreadState_LeaveTracing", None, ctypes.c_void_p)
    enter(state)
    once = fields[:]
    enter(state)
    twice = fields[:]
    leave(state)
    leave(state)
    return list(map(operator.sub, twice, once)).index(1) * ctypes.sizeof(ctypes.c_int)


_TRACING_OFFSET = _find_tracing_offset()
#: Each has an attribute for every redirected function: what a call of it is to call.
REAL, REPLACED = types.SimpleNamespace(), types.SimpleNamespace()


class _Thread(threading.local):
    calls = REAL
    hooks: ctypes.c_int | None = None


thread = _Thread()
_numbers = itertools.count()
#: For each function that is not `lasting`: its class field, and the address to put there.
_changes: list[tuple[ctypes.c_void_p, int]] = []
_reversals: list[tuple[ctypes.c_void_p, int]] = []
_lock = threading.RLock()
_users = 0


def change_class(target: Any, methods: dict[str, Any], lasting: bool) -> None:
    """Give an object a class of its own, with these methods, though Python would not allow it.

    The object's class must be one of CPython's own. Cython's, for one, cannot be subclassed.
    """
    base = type(target)
    flags = ctypes.c_ulong.from_address(id(base) + _FLAGS_OFFSET)
    field = ctypes.c_void_p.from_address(id(target) + _CLASS_OFFSET)
    if flags.value != base.__flags__ or field.value != id(base):
        raise ImportError("tercet needs CPython, and this Python's objects are laid out otherwise.")
    # A class has these two of its own, and they would hide the object's.
    module = getattr(target, "__module__", None) or base.__module__
    namespace = {"__slots__": (), "__doc__": target.__doc__, "__module__": module, **methods}
    with _lock:
        missing = _SUBCLASSABLE & ~flags.value
        flags.value |= missing
        try:
            subclass = type(base.__name__, (base,), namespace)
        finally:
            flags.value &= ~missing
        _keep_for_ever(target)
        _keep_for_ever(subclass)
        if not lasting:
            _changes.append((field, id(subclass)))
            _reversals.append((field, id(base)))
        if lasting or _users:
            field.value = id(subclass)


def redirect(
    function: Any, replacement: Callable[..., Any], lasting: bool = False, method: str = "__call__"
) -> None:
    """Where `thread.calls` is `REPLACED`, call `replacement(real_function, ...)` instead."""
    name = f"function{next(_numbers)}"
    real = getattr(type(function), method).__get__(function)
    setattr(REAL, name, real)
    setattr(REPLACED, name, functools.partial(replacement, real))
    methods: dict[str, Any] = {
        "_thread": thread,
        method: property(operator.attrgetter(f"_thread.calls.{name}")),
    }
    if isinstance(function, types.MethodDescriptorType):
        # Its own `__get__` would make a new function, straight from the C code.
        methods["__get__"] = _bind_method
    elif isinstance(function, types.FunctionType):
        # `pickle` and `copy` know a function by its exact class.
        methods["__reduce__"] = lambda self: self.__qualname__
    change_class(function, methods, lasting)


def hook_depth() -> int:
    """How many trace, profile or monitoring hooks this thread is in."""
    if (hooks := thread.hooks) is None:
        hooks = thread.hooks = ctypes.c_int.from_address(_thread_state() + _TRACING_OFFSET)
    return hooks.value


def _bind_method(method: Any, instance: object, owner: type | None = None) -> Any:
    return method if instance is None else types.MethodType(method, instance)


def switch_on() -> None:
    global _users
    with _lock:
        if not _users:
            for field, address in _changes:
                field.value = address
        _users += 1


def switch_off() -> None:
    global _users
    with _lock:
        _users -= 1
        if not _users:
            for field, address in _reversals:
                field.value = address


@contextlib.contextmanager
def kept_on() -> Iterator[None]:
    """Change the classes once for all the steps in this block, which saves each some time."""
    switch_on()
    try:
        yield
    finally:
        switch_off()


def _forget_other_threads() -> None:
    global _lock, _users
    _lock, _users = threading.RLock(), 1 + (thread.calls is REPLACED)
    switch_off()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
