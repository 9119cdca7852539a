"""Pickling code and arguments for an executor. Nothing that is stored is ever pickled.

What can be imported goes by name, and the rest by value, as cloudpickle decides. This adds what it
cannot know: that a decorated function is found behind its decorator, that executors stay behind,
and that the codec on each side must be able to find the other's classes.
"""

from __future__ import annotations

import contextlib
import io
import pickle
import sys
import types
import weakref
from concurrent.futures import Executor
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow
from tercet._engine.executors import dask_client
from tercet._errors import UsageError
from tercet._journal.codec import register_type
from tercet._journal.codec._names import adopt_name, class_name
from tercet._journal.codec._registry import by_class


def stay_here() -> None:
    """Stands for a pool in code that has left the pool's process. Its tasks run where they are."""


def _named(module: str, name: str) -> Any:
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _function_behind(module: str, name: str) -> Any:
    __import__(module)
    return _named(module, name).function


def _same(value: object) -> object:
    return value


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        #: The classes that go by value, and what the codec calls them.
        self.copied: list[tuple[type, str]] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.FunctionType):
            owner = _named(obj.__module__, obj.__qualname__)
            decorated = isinstance(owner, Task | Workflow) and owner.function is obj
            if decorated and _is_importable(obj.__module__):
                return _function_behind, (obj.__module__, obj.__qualname__)
        elif isinstance(obj, Task | Workflow):
            # Hints written as strings are resolved here, where the names that they use exist.
            _ = obj._signature.returns, obj._signature._parameters
        elif isinstance(obj, type):
            if not _is_importable(obj.__module__) or "<locals>" in obj.__qualname__:
                self.copied.append((obj, class_name(obj)))
        elif type(obj) is weakref.WeakKeyDictionary:
            # It is a cache that is keyed by this process's objects.
            return weakref.WeakKeyDictionary, ()
        elif dask_client.is_dask(obj):
            return dask_client.reduce(obj)
        elif isinstance(obj, Executor):
            return _same, (stay_here,)
        return super().reducer_override(obj)


def _is_importable(module: str) -> bool:
    return module != "__main__" and module not in cloudpickle.list_registry_pickle_by_value()


def _dump(value: object, kind: type[Pickler] = Pickler) -> bytes:
    file = io.BytesIO()
    pickler = kind(file)
    pickler.dump(value)
    pickler.dump(list(pickler.copied))
    return file.getvalue()


def _load(data: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    value = unpickler.load()
    for cls, name in unpickler.load():
        adopt_name(cls, name)
    return value


def pack(value: object, what: str, pickler: type[Pickler] = Pickler) -> list[bytes]:
    try:
        pickled = [_dump(value, pickler)]
    except Exception as error:
        raise UsageError(
            f"{what} cannot be sent to its executor: {error}. Code from a script or from inside a "
            "function is pickled with the variables that it uses. Move it to a module that the "
            "executor's workers can import, or have it open its own connections."
        ) from None
    for custom in list(by_class.values()):
        # One that cannot travel matters only if it is used, and the codec will then say so.
        with contextlib.suppress(Exception):
            pickled.append(_dump((custom.cls, custom.encode, custom.decode, custom.name)))
    return pickled


def unpack(pickled: list[bytes]) -> Any:
    value = _load(pickled[0])
    for registration in pickled[1:]:
        with contextlib.suppress(Exception):
            cls, *rest = _load(registration)
            if cls not in by_class:
                register_type(cls, *rest)
    return value
